"""Functions that dispatch implements for SafeArray's own methods."""

from typing import Any

import numpy as np

from safearray._dispatch import casts, indexing, views
from safearray._dispatch.creation import as_tracked, asarray
from safearray._functions.registry import Group, implements


@implements(Group.COMPOSED, np.astype)
def astype(x: Any, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Any:
    converted = casts.astype(as_tracked(x), dtype, copy=copy)
    return converted if device is None else asarray(converted, device=device)


@implements(Group.VIEW, np.reshape)
def reshape(a: Any, /, shape: Any, order: Any = "C", *, copy: bool | None = None) -> Any:
    return views.reshape(as_tracked(a), shape, order, copy)


@implements(Group.VIEW, np.transpose)
def transpose(a: Any, axes: Any = None) -> Any:
    return views.transpose(as_tracked(a), axes)


@implements(Group.COMPOSED, np.take)
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise") -> Any:
    return indexing.take(as_tracked(a), indices, axis, out, mode)
