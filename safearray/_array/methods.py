"""The methods that a SafeArray has in common with an ndarray. Most are NumPy's functions."""

import functools
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from safearray._core import casts, export, indexing, views
from safearray._core.operands import is_foreign
from safearray._core.tracked import Tracked
from safearray._interop.dask.protocols import Shard
from safearray._interop.dask.stack import is_cutting_shards
from safearray._routines.registry import run


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    """The method that passes its array to `function` as the first argument."""

    def method(self: Tracked, /, *args: Any, **kwargs: Any) -> Any:
        if args and any(map(is_foreign, args)):
            return function(self, *args, **kwargs)
        return run(function, self, *args, **kwargs)

    method.__name__ = function.__name__
    method.__qualname__ = f"SafeArray.{method.__name__}"
    method.__doc__ = f"As `numpy.ndarray.{method.__name__}`."
    return method


def _position_method(function: Callable[..., Any]) -> Callable[..., Any]:
    """As `_method`, and takes the ``dtype=None`` that CuPy's function passes."""
    plain = _method(function)

    @functools.wraps(plain)
    def method(self: Tracked, /, *args: Any, dtype: Any = None, **kwargs: Any) -> Any:
        if dtype is not None:
            raise TypeError(f"{function.__name__} takes no dtype; convert its result with astype")
        return plain(self, *args, **kwargs)

    return method


class Methods(Tracked):
    __slots__ = ()

    all = _method(np.all)
    any = _method(np.any)
    argmax = _position_method(np.argmax)
    argmin = _position_method(np.argmin)
    argpartition = _method(np.argpartition)
    argsort = _method(np.argsort)
    choose = _method(np.choose)
    cumprod = _method(np.cumprod)
    cumsum = _method(np.cumsum)
    diagonal = _method(np.diagonal)
    dot = _method(np.dot)
    max = _method(np.max)
    mean = _method(np.mean)
    min = _method(np.min)
    nonzero = _method(np.nonzero)
    prod = _method(np.prod)
    ravel = _method(np.ravel)
    repeat = _method(np.repeat)
    round = _method(np.round)
    searchsorted = _method(np.searchsorted)
    squeeze = _method(np.squeeze)
    std = _method(np.std)
    sum = _method(np.sum)
    swapaxes = _method(np.swapaxes)
    trace = _method(np.trace)
    var = _method(np.var)

    def astype(
        self,
        dtype: Any,
        order: str = "K",
        casting: str = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> Any:
        return casts.astype(self, dtype, order, casting, copy)

    def clip(self, min: Any = None, max: Any = None, out: Any = None, **options: Any) -> Any:
        clip: Any = np.clip
        return clip(self, min, max, out, **options)

    def compress(self, condition: Any, axis: Any = None, out: Any = None) -> Any:
        return run(np.compress, condition, self, axis, out)

    def conjugate(self) -> Any:
        conjugate: Any = np.conjugate
        return conjugate(self) if self._data.dtype.kind == "c" else self

    conj = conjugate

    def copy(self, order: str = "C") -> Any:
        copy = casts.copy_of(self, order)
        sent = "distributed" in sys.modules and is_cutting_shards(sys._getframe(1))
        return Shard(copy) if sent else copy

    def fill(self, value: Any) -> None:
        if np.ndim(value):
            raise ValueError("setting an array element with a sequence.")
        indexing.setitem(self, ..., value)

    def flatten(self, order: str = "C") -> Any:
        flat = run(np.ravel, self, order)
        return casts.copy_of(flat) if flat._register is self._register else flat

    def partition(self, kth: Any, axis: int = -1, *args: Any, **kwargs: Any) -> None:
        arranged = run(np.partition, self, kth, operator.index(axis), *args, **kwargs)
        indexing.setitem(self, ..., arranged)

    def put(self, indices: Any, values: Any, mode: str = "raise") -> None:
        run(np.put, self, indices, values, mode)

    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> Any:
        return views.reshape(self, shape[0] if len(shape) == 1 else shape, order, copy)

    def setflags(self, write: bool | None = None) -> None:
        if not isinstance(self._data, np.ndarray):
            raise NotImplementedError("CuPy has no read-only arrays, so setflags needs the CPU")
        self._data.setflags(write=write)

    def sort(self, axis: int = -1, *args: Any, **kwargs: Any) -> None:
        indexing.setitem(self, ..., run(np.sort, self, operator.index(axis), *args, **kwargs))

    def take(self, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise") -> Any:
        return run(np.take, self, indices, axis, out, mode)

    def transpose(self, *axes: Any) -> Any:
        return views.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def view(self, dtype: Any = None, type: Any = None) -> Any:
        """The same memory, read as `dtype`. With NumPy's class as `type`, a plain array."""
        if _is_array_class(dtype):
            dtype, type = None, dtype
        dtype = self._data.dtype if dtype is None else casts.as_dtype(dtype)
        view = views.rearranged(self, lambda data: data.view(dtype))
        if type is None or issubclass(type, Tracked):
            return view
        return export.to_numpy(view, None, None).view(type)


def _is_array_class(obj: object) -> bool:
    return isinstance(obj, type) and issubclass(obj, np.ndarray | Tracked)
