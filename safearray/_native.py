"""The C types of the compiled core, and the few primitives that have no Python spelling in C.

This is what they mean when the core runs interpreted. `_native.pxd` has them for Cython.
"""

import ctypes
import itertools
import os
import sys
import threading
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")
_thread, _serials = threading.local(), itertools.count()

# A size, stride, address or other integer that fits 64 bits. A plain `int` stays unbounded.
Size = int
# 64-bit integers in memory that something else keeps alive. Compiled code checks no bounds.
Words = Any


def acyclic(cls: T) -> T:
    """Marks a class whose instances are in no reference cycle, so the collector can skip them."""
    return cls


def pooled(cls: T) -> T:
    """Marks a class whose instances come and go with every call, so their memory is reused."""
    return cls


def inline(function: T) -> T:
    """Marks a function so small that calling it in another module would cost more than it does."""
    return function


def python_methods(cls: T) -> T:
    """Marks a class that C code calls no method of, so that its methods stay Python's."""
    return cls


def new_instance(cls: type) -> Any:
    """An instance whose `__init__` has not run."""
    return object.__new__(cls)


def offer_buffer(cls: type) -> None:
    """Have its `__buffer__` called. From 3.12, Python does that for an interpreted class."""


def set_field(instance: Any, name: str, value: Any) -> None:
    """Set an attribute, even of a frozen dataclass."""
    object.__setattr__(instance, name, value)


def value_of(variable: ContextVar[Any]) -> Any:
    """Its value in the current context, or None."""
    return variable.get(None)


def words_at(address: Size, count: Size) -> Words:
    return (ctypes.c_int64 * count).from_address(address)


def environment_variable(name: bytes) -> str:
    """Its value, or the empty string. `os.environ` costs more than a small array does."""
    return os.environ.get(name.decode(), "")


def unchecked(cls: type[T], value: Any) -> T:
    """A value that is known to be of that class, or None. Compiled code does not look again."""
    return value  # type: ignore[no-any-return]


# Compiled, these read the array's struct, so they must be given nothing but an ndarray.


def ndarray_dtype(array: np.ndarray[Any, Any]) -> np.dtype[Any]:
    dtype: np.dtype[Any] = array.dtype
    return dtype


def ndarray_ndim(array: np.ndarray[Any, Any]) -> Size:
    return array.ndim


def ndarray_extent(array: np.ndarray[Any, Any], axis: Size) -> Size:
    return int(array.shape[axis])


def ndarray_stride(array: np.ndarray[Any, Any], axis: Size) -> Size:
    return array.strides[axis]


def ndarray_is_writeable(array: np.ndarray[Any, Any]) -> bool:
    return array.flags.writeable


def ndarray_is_owner(array: np.ndarray[Any, Any]) -> bool:
    return array.flags.owndata


def ndarray_is_dense(array: np.ndarray[Any, Any]) -> bool:
    return array.flags.c_contiguous


def ndarray_is_contiguous(array: np.ndarray[Any, Any]) -> bool:
    """In either order, and aligned."""
    return array.flags.forc and array.flags.aligned


def ndarray_is_finite(array: np.ndarray[Any, Any], count: Size, size: Size) -> bool:
    """Of a contiguous array that holds `count` native floats of 4 or 8 bytes."""
    return bool(np.isfinite(array).all())


def ndarray_excuse(
    suspect: Any, lines: Any, notes: Any, itemsize: Size, size: Size, infinity: Size, by_nan: bool
) -> None:
    """Clear each suspect whose line holds a NaN, or else an Inf.

    The lines' first axes broadcast to the suspects' shape, and are that of `notes`, which are bytes
    of zero. Their real parts have that size, and those bits for Inf. C reads only the lines that it
    needs, once each, and no further than the first find.
    """
    found = np.isnan(lines) if by_nan else np.isinf(lines)
    suspect &= ~found.any(tuple(range(suspect.ndim, lines.ndim)))


def ndarray_move(target: np.ndarray[Any, Any], source: np.ndarray[Any, Any], size: Size) -> None:
    """Copy between dense arrays of one shape, dtype and size in bytes, which may overlap."""
    target[...] = source


def copy_bytes(words: Words, index: Size, source: Any, most: Size) -> None:
    """Copy a buffer of at most that many bytes, such as a NumPy scalar, to a word's address."""
    data = bytes(memoryview(source))[:most]
    ctypes.memmove(ctypes.addressof(words) + 8 * index, data, len(data))


def running_frame() -> Any:
    """The innermost frame of Python code, or None. Compiled code has no frames."""
    return sys._getframe(1)


def frame_back(frame: Any) -> Any:
    return frame.f_back


def frame_code(frame: Any) -> Any:
    return frame.f_code


def frame_offset(frame: Any) -> Size:
    return int(frame.f_lasti)


def frame_variable(frame: Any, name: str, index: Size, is_cell: bool, default: Any) -> Any:
    """A local variable's value, or `default` if it has none or that cannot be told.

    Before Python 3.13 `f_locals` would keep every variable's value alive, so only C can tell.
    """
    return frame.f_locals.get(name, default) if sys.version_info >= (3, 13) else default


def references_to(value: Any) -> Size:
    """It includes some that the call itself holds."""
    return sys.getrefcount(value)


def magnitude(value: Size) -> Size:
    """`abs`, which Cython would apply to a Python integer."""
    return abs(value)


def thread_serial() -> Size:
    """Unlike a thread's ident, it never passes to a later thread."""
    serial: Size = vars(_thread).setdefault("serial", next(_serials))
    return serial
