"""Evenly spaced values."""

import math
from typing import Any

import numpy as np

from safearray._backends.cpu.flags import quietly
from safearray._backends.protocol import Backend
from safearray._core.casts import as_dtype
from safearray._core.commit import deliver
from safearray._core.hosted import destination, history_behind, on_host
from safearray._core.witnesses import judge
from safearray._ir.dtypes import DType, Raw, native, require_supported
from safearray._ir.rules import Family
from safearray._routines.creation.like import creates

_LONGEST = 2**62


@creates(np.arange)
def arange(
    start: Any = None,
    stop: Any = None,
    step: Any = 1,
    dtype: Any = None,
    *,
    device: Any = None,
    like: Any = None,
) -> Any:
    """As `numpy.arange`, on `device` or the default device. A bound on a GPU is waited for."""
    if start is None and stop is None:
        raise TypeError("arange() requires stop to be specified.")
    if stop is None or start is None:
        start, stop = 0, start if stop is None else stop
    given = start, stop, 1 if step is None else step
    backend, bounds = destination(device, like, given), [*map(on_host, given)]
    dtype = np.result_type(np.intp, *map(np.asarray, bounds)) if dtype is None else as_dtype(dtype)
    require_supported(dtype)
    data = _range(backend, *bounds, dtype=dtype)
    own = judge(backend, data, tuple, Family.LIBRARY, "arange")
    return deliver(data, backend, history_behind(given), own)


def _range(backend: Backend, start: Any, stop: Any, step: Any, *, dtype: DType) -> Raw:
    plain = dtype.kind in "iu" or dtype in (np.float32, np.float64)
    if backend.on_host or not plain or not 2 < (steps := _steps(start, stop, step)) < _LONGEST:
        return backend.from_host(quietly(np.arange, start, stop, step, dtype=dtype))
    # NumPy steps by the difference between the first two values, as `dtype` holds them.
    first, second = quietly(np.array, [start, start + step], native(dtype))
    with backend.current():
        data = backend.xp.arange(math.ceil(steps), dtype=first.dtype)
        if (first, second) != (0, 1):
            data *= quietly(np.subtract, second, first)
            data += first
    return data


def _steps(start: Any, stop: Any, step: Any) -> float:
    return float(quietly(lambda: (stop - start) / step))
