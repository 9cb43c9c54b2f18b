"""Routes NumPy's `__array_function__` calls."""

from collections.abc import Callable
from typing import Any

import numpy as np

from safearray._dispatch import casts, indexing, views
from safearray._dispatch.scans import as_tracked

_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.astype: lambda x, dtype, /, *, copy=True: casts.astype(x, dtype, copy=copy),
    np.reshape: views.reshape,
    np.transpose: views.transpose,
    np.take: lambda a, *args, **kwargs: indexing.take(as_tracked(a), *args, **kwargs),
}


def apply_function(function: Any, types: Any, args: Any, kwargs: Any) -> Any:
    if function not in _FUNCTIONS:
        raise TypeError(f"safearray does not support numpy.{function.__name__}")
    return _FUNCTIONS[function](*args, **kwargs)
