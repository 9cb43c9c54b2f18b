"""The operators of CuPy's arrays and of temporaries, which call their ufunc directly.

CuPy's own operators send a call with a number through NumPy, which hands it back.
"""

import operator
from typing import Any

from safearray._ir.dtypes import SCALAR_TYPES
from safearray._runner.device.arrays import CUPY, Temporary, dtype_of_plain, settled
from safearray._runner.device.cupy_api import Method
from safearray._runner.device.ufuncs import Route, call

_scalar_types: dict[type, None] = dict.fromkeys(SCALAR_TYPES)


def _is_plain(value: object) -> bool:
    kind = type(value)
    return kind is CUPY.ndarray or kind in _scalar_types or kind is CUPY.temporary


def binary(route: Route, real: Method, of_values: Method) -> Method:
    """Make a binary operator. `of_values`, such as `operator.add`, serves a foreign operand."""

    def method(self: object, other: object) -> object:
        if _is_plain(self) and _is_plain(other):
            return call(route, (self, other))
        if isinstance(self, Temporary):
            return of_values(settled(self), other)
        return real(self, settled(other))

    return method


def reflected(route: Route, real: Method, of_values: Method) -> Method:
    def method(self: object, other: object, *modulus: object) -> object:
        if not modulus and _is_plain(self) and _is_plain(other):
            return call(route, (other, self))
        if isinstance(self, Temporary):
            return of_values(other, settled(self))
        return real(self, other, *modulus)

    return method


def in_place(route: Route, real: Method) -> Method:
    def method(self: object, other: object) -> object:
        if type(self) is CUPY.ndarray and _is_plain(other):
            return call(route, (self, other, self))
        return real(self, settled(other))

    return method


def unary(route: Route) -> Method:
    def method(self: object) -> object:
        return call(route, (self,))

    return method


def power(route: Route, real: Method, shortcuts: dict[tuple[type, Any], Route]) -> Method:
    """Make `__pow__`. `shortcuts` are the ufuncs that CuPy uses for some exponents of floats."""

    def method(self: object, exponent: object, modulus: object = None) -> object:
        if modulus is None and _is_plain(self) and _is_plain(exponent):
            is_literal: bool = type(exponent) is int or type(exponent) is float
            shortcut = shortcuts.get((type(exponent), exponent)) if is_literal else None
            if shortcut is None:
                return call(route, (self, exponent))
            if dtype_of_plain(self).kind in "fc":
                return call(shortcut, (self,))
        if isinstance(self, Temporary):
            return operator.pow(settled(self), exponent)
        return real(self, settled(exponent), *[modulus] * (modulus is not None))

    return method


def from_numpy(routes: dict[Method, Route], real: Method) -> Method:
    """Make `__array_ufunc__`, which gets each operator that has a NumPy scalar on its left."""

    def method(self: object, ufunc: Method, name: str, *inputs: object, **kwargs: object) -> object:
        route: Route | None = routes.get(ufunc) if name == "__call__" and not kwargs else None
        if route is not None and inputs and _is_plain(inputs[0]) and _is_plain(inputs[-1]):
            return call(route, inputs)
        return real(self, ufunc, name, *inputs, **kwargs)

    return method


def after_settling(of_value: Method) -> Method:
    def method(self: object) -> object:
        return of_value(settled(self))

    return method
