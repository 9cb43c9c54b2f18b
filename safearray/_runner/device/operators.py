"""The operators of CuPy's arrays and of temporaries, which go to a ufunc with no detour.

CuPy sends an operator with a number through NumPy, which hands it back.
"""

import operator
from collections.abc import Callable
from typing import Any

from safearray._ir.dtypes import SCALAR_TYPES
from safearray._runner.device.arrays import CUPY, Temporary, dtype_of_plain, settled
from safearray._runner.device.ufuncs import Route, call

Method = Callable[..., Any]
_scalar_types: dict[Any, None] = dict.fromkeys(SCALAR_TYPES)
_NO_OPTIONS: dict[str, Any] = {}


def _is_plain(value: Any) -> bool:
    kind = type(value)
    return kind is CUPY.ndarray or kind in _scalar_types or kind is CUPY.temporary


def binary(route: Route, real: Method, of_values: Method) -> Method:
    """`of_values` is the operator itself, which gives the other operand its turn."""

    def method(self: Any, other: Any) -> Any:
        if _is_plain(self) and _is_plain(other):
            return call(route, (self, other), _NO_OPTIONS)
        if isinstance(self, Temporary):
            return of_values(settled(self), other)
        return real(self, settled(other))

    return method


def reflected(route: Route, real: Method, of_values: Method) -> Method:
    def method(self: Any, other: Any, *modulus: Any) -> Any:
        if not modulus and _is_plain(self) and _is_plain(other):
            return call(route, (other, self), _NO_OPTIONS)
        if isinstance(self, Temporary):
            return of_values(other, settled(self))
        return real(self, other, *modulus)

    return method


def in_place(route: Route, real: Method) -> Method:
    def method(self: Any, other: Any) -> Any:
        if type(self) is CUPY.ndarray and _is_plain(other):
            return call(route, (self, other, self), _NO_OPTIONS)
        return real(self, settled(other))

    return method


def unary(route: Route) -> Method:
    def method(self: Any) -> Any:
        return call(route, (self,), _NO_OPTIONS)

    return method


def power(route: Route, real: Method, shortcuts: dict[tuple[type, Any], Route]) -> Method:
    """`shortcuts` are the ufuncs that CuPy uses for some exponents of floats."""

    def method(self: Any, exponent: Any, modulus: Any = None) -> Any:
        if modulus is None and _is_plain(self) and _is_plain(exponent):
            is_literal: bool = type(exponent) is int or type(exponent) is float
            shortcut = shortcuts.get((type(exponent), exponent)) if is_literal else None
            if shortcut is None:
                return call(route, (self, exponent), _NO_OPTIONS)
            if dtype_of_plain(self).kind in "fc":
                return call(shortcut, (self,), _NO_OPTIONS)
        if isinstance(self, Temporary):
            return operator.pow(settled(self), exponent)
        return real(self, settled(exponent), *[modulus] * (modulus is not None))

    return method


def after_settling(of_value: Method) -> Method:
    def method(self: Any) -> Any:
        return of_value(settled(self))

    return method
