"""The attributes that a SafeArray has in common with an ndarray."""

from typing import Any

import numpy as np

from safearray._array.flat import Flat
from safearray._core import devices, indexing, views
from safearray._core.tracked import Tracked, view_of
from safearray._ir.dtypes import is_supported
from safearray._routines.registry import run


class Attributes(Tracked):
    __slots__ = ()

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = self._data.dtype
        return dtype

    @property
    def shape(self) -> tuple[int, ...]:
        shape: tuple[int, ...] = self._data.shape
        return shape

    @property
    def strides(self) -> tuple[int, ...]:
        strides: tuple[int, ...] = self._data.strides
        return strides

    @property
    def ndim(self) -> int:
        return int(self._data.ndim)

    @property
    def size(self) -> int:
        return int(self._data.size)

    @property
    def itemsize(self) -> int:
        return int(self._data.itemsize)

    @property
    def nbytes(self) -> int:
        return int(self._data.nbytes)

    @property
    def flags(self) -> Any:
        """The backing array's flags."""
        return self._data.flags

    @property
    def base(self) -> Any:
        """What owns the memory, or None if this array does. An array shares this one's register."""
        base = self._data.base
        is_array = isinstance(base, np.ndarray) or devices.is_device_array(base)
        return view_of(self, base) if is_array and is_supported(base.dtype) else base

    @property
    def T(self) -> Any:
        return views.transpose(self)

    @property
    def mT(self) -> Any:
        if self.ndim < 2:
            raise ValueError("matrix transpose with ndim < 2 is undefined")
        return views.rearranged(self, lambda data: data.swapaxes(-1, -2))

    @property
    def real(self) -> Any:
        return run(np.real, self)

    @real.setter
    def real(self, value: Any) -> None:
        indexing.setitem(self.real, ..., value)

    @property
    def imag(self) -> Any:
        return run(np.imag, self)

    @imag.setter
    def imag(self, value: Any) -> None:
        if self.dtype.kind != "c":
            raise TypeError("array does not have imaginary part to set")
        indexing.setitem(self.imag, ..., value)

    @property
    def flat(self) -> Flat:
        return Flat(self)

    @flat.setter
    def flat(self, value: Any) -> None:
        Flat(self)[:] = value
