"""Functions that find the elements at which a condition holds."""

from typing import Any

import numpy as np

from safearray._core.calls import call
from safearray._core.creation import as_tracked
from safearray._ir.table import WHERE
from safearray._routines.arguments import ABSENT, truth
from safearray._routines.manipulation.shapes import ravel
from safearray._routines.registry import Group, implements, run
from safearray._routines.results import moved


@implements(Group.MOVEMENT, np.nonzero)
def nonzero(a: Any) -> Any:
    x = as_tracked(a)
    if not x.ndim:
        raise ValueError("Calling nonzero on 0d arrays is not allowed; use np.atleast_1d first")
    return moved(lambda xp, data: xp.nonzero(data), truth(x))


@implements(Group.MOVEMENT, np.flatnonzero)
def flatnonzero(a: Any) -> Any:
    return nonzero(ravel(truth(as_tracked(a))))[0]


@implements(Group.MOVEMENT, np.argwhere)
def argwhere(a: Any) -> Any:
    return moved(lambda xp, data: xp.argwhere(data), truth(as_tracked(a)))


@implements(Group.COMPOSED, np.where)
def where(condition: Any, x: Any = ABSENT, y: Any = ABSENT, /) -> Any:
    if x is ABSENT and y is ABSENT:
        return run(np.nonzero, condition)
    if y is ABSENT:
        raise ValueError("either both or neither of x and y should be given")
    result = call(WHERE, (condition, x, y))
    result._scalar = False
    return result
