"""The methods that turn a SafeArray into plain data, which has no register."""

import math
import operator
from typing import Any

import numpy as np

from safearray._array.flat import Flat
from safearray._core import export, indexing
from safearray._core.tracked import Tracked
from safearray._routines.registry import run


class Conversions(Tracked):
    __slots__ = ()

    def item(self, *index: Any) -> Any:
        if len(index) == 1 and isinstance(index[0], tuple):
            index = index[0]
        if not index:
            return export.to_scalar(self).item()
        key = tuple(map(operator.index, index))
        if len(key) not in (1, self._data.ndim):
            raise ValueError("incorrect number of indices for array")
        element = Flat(self)[key[0]] if len(key) == 1 else indexing.getitem(self, key)
        return export.to_host(element).item()

    def tolist(self) -> Any:
        return export.to_host(self).tolist()

    def tobytes(self, order: Any = "C") -> bytes:
        return bytes(export.to_host(self).tobytes(order))

    def tofile(self, fid: Any, /, sep: str = "", format: str = "%s") -> None:
        export.to_host(self).tofile(fid, sep, format)

    def get(self, *, order: Any = "C") -> Any:
        """A copy of the values as a NumPy array, as CuPy's arrays give. It has no register."""
        host = export.to_host(self)
        return np.array(host, order=order, copy=True if host is self._data else None)

    def to_numpy(self) -> Any:
        """As ``np.asarray(x)``. Without it, matplotlib would take rows for data sets."""
        return export.to_numpy(self, None, None)

    def is_integer(self) -> bool:
        return float(self).is_integer()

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
        if self._data.ndim or self._data.dtype.kind not in "iu":
            raise TypeError("only 0-d integer arrays can be used as an index")
        return operator.index(export.to_scalar(self))

    def __round__(self, ndigits: int | None = None) -> Any:
        if ndigits is None or self._data.ndim:
            return round(self._number())
        return run(np.round, self, ndigits)

    def __trunc__(self) -> int:
        return math.trunc(self._number())

    def __floor__(self) -> int:
        return math.floor(self._number())

    def __ceil__(self) -> int:
        return math.ceil(self._number())

    def __hash__(self) -> int:
        if not self._scalar:
            raise TypeError("unhashable type: 'SafeArray'")
        return hash(self.item())

    def __format__(self, spec: str) -> str:
        return format(export.to_host(self), spec) if spec or not self._data.ndim else str(self)

    def _number(self) -> float:
        if self._data.ndim:
            raise TypeError("only 0-d arrays can be rounded to a Python number; use numpy.round")
        number: float = self.item()
        return number
