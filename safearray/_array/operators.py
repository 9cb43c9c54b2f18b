"""Python's operators, each of which is a ufunc call."""

from collections.abc import Callable
from typing import Any

import numpy as np

from safearray._core import direct
from safearray._core.operands import is_foreign
from safearray._core.routes import call
from safearray._core.tracked import Tracked
from safearray._core.ufuncs import call_with_options
from safearray._ir.powers import operator_shortcut
from safearray._ir.table import OPS

Binary = Callable[[Any, Any], Any]

_FAMILIAR = (Tracked, float, int)


def _defer(ufunc: np.ufunc, *operands: Any, **options: Any) -> Any:
    """Let NumPy find the other library's implementation, unless that opts out of ufuncs."""
    if any(getattr(x, "__array_ufunc__", True) is None for x in operands):
        return NotImplemented
    return ufunc(*operands, **options)


def _unary(ufunc: np.ufunc) -> Callable[[Any], Any]:
    op = OPS[ufunc]
    return direct.unary(op, lambda self: call(op, (self,)))


def _forward(ufunc: np.ufunc) -> Binary:
    op = OPS[ufunc]

    def operator(self: Tracked, other: Any) -> Any:
        if not isinstance(other, _FAMILIAR) and is_foreign(other):
            return _defer(ufunc, self, other)
        return call(op, (self, other))

    return direct.binary(op, operator)


def _reflected(ufunc: np.ufunc) -> Binary:
    op = OPS[ufunc]

    def operator(self: Tracked, other: Any) -> Any:
        if not isinstance(other, _FAMILIAR) and is_foreign(other):
            return _defer(ufunc, other, self)
        return call(op, (other, self))

    return operator


def _in_place(ufunc: np.ufunc) -> Binary:
    op, forward = OPS[ufunc], _forward(ufunc)

    def operator(self: Tracked, other: Any) -> Any:
        if self._scalar:  # rebinds, as a NumPy scalar does
            return forward(self, other)
        if not isinstance(other, _FAMILIAR) and is_foreign(other):
            return _defer(ufunc, self, other, out=(self,))
        return call_with_options(op, (self, other), out=(self,))

    return direct.binary(op, operator, in_place=True)


def _arithmetic(ufunc: np.ufunc) -> tuple[Binary, Binary, Binary]:
    return _forward(ufunc), _reflected(ufunc), _in_place(ufunc)


def _equality(ufunc: np.ufunc) -> Binary:
    """Arrays get compared with anything, as in ``x in [None, "auto"]``."""
    forward = _forward(ufunc)

    def operator(self: Tracked, other: Any) -> Any:
        numeric = isinstance(other, int | float | complex | list | tuple | range)
        return forward(self, other) if numeric or hasattr(other, "__array__") else NotImplemented

    return operator


_power, _reflected_power, _power_in_place = _arithmetic(np.power)


class Operators(Tracked):
    __slots__ = ()

    __add__, __radd__, __iadd__ = _arithmetic(np.add)
    __sub__, __rsub__, __isub__ = _arithmetic(np.subtract)
    __mul__, __rmul__, __imul__ = _arithmetic(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic(np.floor_divide)
    __mod__, __rmod__, __imod__ = _arithmetic(np.remainder)
    __divmod__, __rdivmod__ = _forward(np.divmod), _reflected(np.divmod)
    __eq__, __ne__ = _equality(np.equal), _equality(np.not_equal)
    __lt__, __le__ = _forward(np.less), _forward(np.less_equal)
    __gt__, __ge__ = _forward(np.greater), _forward(np.greater_equal)
    __and__, __rand__, __iand__ = _arithmetic(np.bitwise_and)
    __or__, __ror__, __ior__ = _arithmetic(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _arithmetic(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _arithmetic(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _arithmetic(np.right_shift)
    __neg__, __pos__ = _unary(np.negative), _unary(np.positive)
    __abs__, __invert__ = _unary(np.absolute), _unary(np.invert)
    __rpow__ = _reflected_power

    def __pow__(self, exponent: Any) -> Any:
        if shortcut := operator_shortcut(self._data.dtype, exponent):
            return call(shortcut, (self,))
        return _power(self, exponent)

    def __ipow__(self, exponent: Any) -> Any:
        if not self._scalar and (shortcut := operator_shortcut(self._data.dtype, exponent)):
            return call_with_options(shortcut, (self,), out=(self,))
        return _power_in_place(self, exponent)

    def __matmul__(self, other: Any) -> Any:
        return _defer(np.matmul, self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return _defer(np.matmul, other, self)

    def __imatmul__(self, other: Any) -> Any:
        if (other.ndim if hasattr(other, "ndim") else np.ndim(other)) < 2:
            raise ValueError("x @= y needs y to have at least two dimensions")
        return _defer(np.matmul, self, other, out=(self,))
