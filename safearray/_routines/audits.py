"""Looks for wraparound and underflow in functions that add and multiply: see `_core/shadows.py`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from safearray._backends.protocol import Outcome
from safearray._core.commit import commit
from safearray._core.shadows import underflow, wraparound
from safearray._ir.dtypes import is_inexact
from safearray._status.fault import NO_KINDS, Kind
from safearray._status.history import CLEAN, merge
from safearray._status.policy import detected_kinds, unrecorded

# Their integer steps are not checked one by one.
POLYNOMIALS = {
    *(np.convolve, np.correlate, np.cross, np.histogram, np.kron, np.polymul, np.polyval),
    *(np.linalg.cross, np.linalg.matrix_power, np.linalg.multi_dot),
}
_ARRAYS = {"a", "a1", "a2", "arrays", "b", "p", "v", "weights", "x"}


def audit_product(
    multiply: Callable[..., Any], name: str, factors: list[Any], made: Outcome
) -> None:
    """Add to the history of a sum of products, which `multiply` makes from a list of factors."""
    kinds, backend, dtype = detected_kinds() or NO_KINDS, factors[0]._backend, made.result.dtype
    if dtype.kind in "iu" and Kind.WRAPAROUND in kinds:
        with unrecorded():
            shadow = multiply([x.astype(np.float64) for x in factors])._view
        made.history = merge(made.history, wraparound(backend, name, made.result, shadow))
    elif is_inexact(dtype) and Kind.UNDERFLOW in kinds:
        with unrecorded():  # a 0 may also come of terms that cancel
            has_terms = multiply([(x != 0).astype(np.float32) for x in factors]) != 0
            shadow = (has_terms & (multiply([abs(x) for x in factors]) == 0))._view
        made.history = merge(made.history, underflow(backend, name, made.result, shadow))


def audited(function: Callable[..., Any], name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """Call one of `POLYNOMIALS`, whose arrays are its first two arguments and its weights."""
    result = function(*args, **kwargs)
    x = result[0] if isinstance(result, tuple) else result
    if x.dtype.kind in "iu" and Kind.WRAPAROUND in (detected_kinds() or NO_KINDS):
        with unrecorded():
            options = {
                k: _widened(v) if k in _ARRAYS else v for k, v in kwargs.items() if k != "out"
            }
            shadow = function(*map(_widened, args[:2]), *args[2:], **options)
        shadow = shadow[0] if isinstance(shadow, tuple) else shadow
        commit((x,), CLEAN, wraparound(x._backend, name, x._view, shadow._view))
    return result


def _widened(x: Any) -> Any:
    if isinstance(x, list | tuple):
        return [float(each) if type(each) is int else _widened(each) for each in x]
    return x.astype(np.float64) if getattr(x, "ndim", 0) and hasattr(x, "astype") else x
