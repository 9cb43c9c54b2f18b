"""The array class."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from safearray._dispatch import casts, creation, export, indexing, views
from safearray._dispatch.devices import backend_named
from safearray._dispatch.operands import is_foreign_type
from safearray._dispatch.protocols import apply_ufunc
from safearray._dispatch.tracked import Tracked
from safearray._functions.registry import run
from safearray._operators import Operators
from safearray._status.errors import Errors


class SafeArray(Operators):
    """A NumPy or CuPy array that remembers the faults in the computation behind it.

    Parameters
    ----------
    data : array_like
        A NumPy or CuPy array is wrapped, neither copied nor scanned. A SafeArray shares its
        data and its register. See `asarray` for more choices.
    """

    __slots__ = ()
    __array_priority__ = 1000  # above CuPy's, so that its operators give ours a turn

    def __init__(self, data: Any) -> None:
        x = creation.asarray(data)
        self._data, self._backend, self._register = x._data, x._backend, x._register
        self._scalar = False

    @property
    def errors(self) -> Errors:
        """The faults behind this array. On a GPU, reading them waits for the work so far."""
        return self._register.history.read()

    def clear_errors(self) -> None:
        """Empty the register, which views share. Earlier results keep their own history."""
        self._register.clear()

    def unwrap(self) -> Any:
        """The backing NumPy or CuPy array, with no copy, wait or warning."""
        return self._data

    @property
    def device(self) -> str:
        """``"cpu"`` or ``"cuda:N"``."""
        return self._backend.name

    def to_device(self, device: Any, /, *, stream: Any = None) -> SafeArray:
        """This array if it is on `device`, and otherwise a copy there with the same history."""
        if stream is not None:
            raise ValueError("stream must be None; the copy runs on CuPy's current stream")
        moved: SafeArray = creation.move(self, backend_named(device))
        return moved

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = self._data.dtype
        return dtype

    @property
    def shape(self) -> tuple[int, ...]:
        shape: tuple[int, ...] = self._data.shape
        return shape

    @property
    def ndim(self) -> int:
        return int(self._data.ndim)

    @property
    def size(self) -> int:
        return int(self._data.size)

    @property
    def T(self) -> Any:
        return views.transpose(self)

    def transpose(self, *axes: Any) -> Any:
        return views.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> Any:
        return views.reshape(self, shape[0] if len(shape) == 1 else shape, order, copy)

    def astype(
        self,
        dtype: Any,
        order: str = "K",
        casting: str = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> Any:
        return casts.astype(self, dtype, order, casting, copy)

    def copy(self, order: str = "C") -> Any:
        return casts.copy_of(self, order)

    def take(self, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise") -> Any:
        return indexing.take(self, indices, axis, out, mode)

    def item(self, *index: Any) -> Any:
        return export.to_host(self).item(*index)

    def tolist(self) -> Any:
        return export.to_host(self).tolist()

    __getitem__ = indexing.getitem
    __setitem__ = indexing.setitem

    def __len__(self) -> int:
        return len(self._data)

    def __iter__(self) -> Iterator[SafeArray]:
        return (self[position] for position in range(len(self)))

    def __copy__(self) -> Any:
        return casts.copy_of(self)

    def __deepcopy__(self, memo: Any) -> Any:
        return casts.copy_of(self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return apply_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if any(map(is_foreign_type, types)):
            return NotImplemented
        return run(function, *args, **kwargs)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return export.to_numpy(self, dtype, copy)

    def __bool__(self) -> bool:
        return bool(export.to_scalar(self))

    def __int__(self) -> int:
        return int(export.to_scalar(self))

    def __float__(self) -> float:
        return float(export.to_scalar(self))

    def __complex__(self) -> complex:
        return complex(export.to_scalar(self))

    def __index__(self) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            raise TypeError("only 0-d integer arrays can be used as an index")
        return operator.index(export.to_scalar(self))

    def __hash__(self) -> int:
        if not self._scalar:
            raise TypeError("unhashable type: 'SafeArray'")
        return hash(self.item())

    def __format__(self, spec: str) -> str:
        return format(export.to_host(self), spec) if spec or not self.ndim else str(self)

    def __str__(self) -> str:
        return str(self._backend.to_host(self._data))

    def __repr__(self) -> str:
        return export.describe(self)


Tracked._concrete = SafeArray
