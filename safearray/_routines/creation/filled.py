"""Arrays of a given shape."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from safearray._core import indexing
from safearray._core.casts import as_dtype
from safearray._core.creation import SEQUENCES, adopt, asarray
from safearray._core.devices import CPU, Backend
from safearray._core.hosted import destination
from safearray._core.operands import is_scalar
from safearray._core.tracked import wrap
from safearray._ir.dtypes import Shape, native
from safearray._routines.creation.like import creates
from safearray._status.origin import recorded_as

_NO_BYTES = np.dtype([])


def _as_shape(shape: Any, order: Any = "C") -> Shape:
    """Let NumPy read a shape and an order, and object to them, with nothing allocated."""
    checked: Shape = np.empty(shape, _NO_BYTES, order).shape
    return checked


def _make(backend: Backend, name: str, *args: Any, dtype: Any, **options: Any) -> Any:
    dtype = as_dtype(dtype) if backend is CPU else native(as_dtype(dtype))
    with backend.current():
        return wrap(getattr(backend.xp, name)(*args, dtype=dtype, **options), backend)


def _allocate(backend: Backend, name: str, shape: Any, dtype: Any, order: Any) -> Any:
    return _make(backend, name, _as_shape(shape, order), dtype=dtype, order=order or "C")


@creates(np.empty)
def empty(
    shape: Any, dtype: Any = None, order: str = "C", *, device: Any = None, like: Any = None
) -> Any:
    """As `numpy.empty`, on `device` or the default device."""
    return _allocate(destination(device, like), "empty", shape, dtype, order)


@creates(np.zeros)
def zeros(
    shape: Any, dtype: Any = None, order: str = "C", *, device: Any = None, like: Any = None
) -> Any:
    """As `numpy.zeros`, on `device` or the default device."""
    return _allocate(destination(device, like), "zeros", shape, dtype, order)


@creates(np.ones)
def ones(
    shape: Any, dtype: Any = None, order: str = "C", *, device: Any = None, like: Any = None
) -> Any:
    """As `numpy.ones`, on `device` or the default device."""
    return _allocate(destination(device, like), "ones", shape, dtype, order)


@creates(np.full)
def full(
    shape: Any,
    fill_value: Any,
    dtype: Any = None,
    order: str = "C",
    *,
    device: Any = None,
    like: Any = None,
) -> Any:
    """As `numpy.full`, on `device` or the default device. The conversion to `dtype` is checked."""
    if not is_scalar(fill_value) and not isinstance(fill_value, SEQUENCES):
        fill_value = adopt(fill_value)
    backend = destination(device, like, [fill_value])
    with recorded_as("full"):
        if not is_scalar(fill_value):
            fill_value = asarray(fill_value, dtype, backend.name)
        if dtype is None:
            dtype = (np.asarray(fill_value) if is_scalar(fill_value) else fill_value).dtype
        x = _allocate(backend, "empty", shape, dtype, order)
        indexing.setitem(x, ..., fill_value)
    return x


@creates(np.eye)
def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: Any = None,
    order: str = "C",
    *,
    device: Any = None,
    like: Any = None,
) -> Any:
    """As `numpy.eye`, on `device` or the default device."""
    shape, backend = _as_shape((N, N if M is None else M), order), destination(device, like)
    return _make(backend, "eye", *shape, operator.index(k), dtype=dtype, order=order)


@creates(np.identity)
def identity(n: int, dtype: Any = None, *, device: Any = None, like: Any = None) -> Any:
    """As `numpy.identity`, on `device` or the default device."""
    return eye(n, dtype=dtype, device=device, like=like)


@creates(np.tri)
def tri(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: Any = None,
    *,
    device: Any = None,
    like: Any = None,
) -> Any:
    """As `numpy.tri`, on `device` or the default device."""
    rows, columns = _as_shape((N, N if M is None else M))
    k = min(max(operator.index(k), -rows), columns)  # CuPy takes it in 32 bits
    return _make(destination(device, like), "tri", rows, columns, k, dtype=dtype)


@creates(np.fromfunction)
def fromfunction(
    function: Callable[..., Any], shape: Any, *, dtype: Any = float, like: Any = None, **kwargs: Any
) -> Any:
    """As `numpy.fromfunction`. The function is given SafeArrays, so its work is checked."""
    grids = _make(destination(None, like), "indices", _as_shape(shape), dtype=dtype)
    return function(*(asarray(grid, copy=True) for grid in grids), **kwargs)
