"""The methods through which a `HostArray` has its calls served. The rest are NumPy's own."""

import functools
import operator
from typing import Any

import numpy as np
from numpy import ndarray

from safearray._array import SafeArray
from safearray._array.protocols import apply_ufunc
from safearray._routines.registry import run
from safearray._runner.boundary import LEFT_TO_NUMPY, Route, serve
from safearray._runner.callers import calling_library
from safearray._runner.coverage import name_of, note_exit
from safearray._runner.host import HostArray, plain_view
from safearray._runner.plain import Call, call_real

__tracebackhide__ = True  # from pytest

# The others cannot fault, or call a ufunc.
_METHODS = "__setitem__ astype clip cumprod cumsum dot fill mean prod put round std sum trace var"
_OPERATORS = """
    add and divmod eq floordiv ge gt le lshift lt matmul mod mul ne or pow rshift sub truediv xor
"""
_MOST_ROUTES = 4096
_routes: dict[Any, Route] = {}


def _route(route: Route, real: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    library = calling_library()
    if library is None:
        return serve(route, real, args, kwargs)
    return call_real(real, args, kwargs, _unless_testing(library), False, False)


def _unless_testing(library: str) -> Any:
    return None if library.startswith("numpy.testing") else library


def plain_for_library(x: Any) -> Any:
    """For a function that converts its argument, and so calls none of its methods."""
    library = calling_library() if type(x) is HostArray else None
    if library is None:
        return x
    if _unless_testing(library):
        note_exit(library)
    return plain_view(x)


def _remembered(key: Any, route: Route) -> Route:
    if len(_routes) >= _MOST_ROUTES:
        _routes.clear()
    _routes[key] = route
    return route


def _call_ufunc(function: Any, method: str, /, *inputs: Any, **options: Any) -> Any:
    return apply_ufunc(function, method, inputs, options)


def _array_ufunc(self: Any, function: Any, method: str, /, *inputs: Any, **options: Any) -> Any:
    real = function if method == "__call__" else getattr(function, method)
    route = _routes.get(real)
    if route is None:
        name = f"{name_of(function)}.{method}".removesuffix(".__call__")
        ours = functools.partial(_call_ufunc, function, method)
        route = _remembered(real, Route(real, ours, name))
    return _route(route, real, inputs, options)


def _undispatched(function: Any, x: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Some of the program's arrays may lie in containers that we leave alone."""
    return plain_view(x).__array_function__(function, (ndarray,), args, kwargs)


def _array_function(self: Any, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
    real: Any = functools.partial(_undispatched, function, self)
    if [kind for kind in types if kind is not HostArray and kind is not ndarray]:
        real, call = function, Call(False)
        call.arguments((args, tuple(kwargs.values())), False)
        if not call.has_ours:  # so NumPy would come back here
            return NotImplemented
    if function in LEFT_TO_NUMPY and calling_library() is None:
        return call_real(real, args, kwargs, None, True, False)
    route = _routes.get(function)
    if route is None:
        ours = functools.partial(run, function)
        route = _remembered(function, Route(function, ours, name_of(function)))
    return _route(route, real, tuple(args), kwargs)


def _method(name: str) -> Any:
    real = getattr(np.ndarray, name)
    route = Route(real, getattr(SafeArray, name), f"numpy.ndarray.{name}")

    def method(*args: Any, **kwargs: Any) -> Any:
        return _route(route, real, args, kwargs)

    method.__name__, method.__doc__ = name, real.__doc__
    return method


def _operator(name: str) -> Any:
    inherited, of_plain = getattr(np.ndarray, name), getattr(operator, name, divmod)

    def method(self: Any, other: Any) -> Any:
        """Python gives another subclass the first turn only beside a plain array."""
        if type(other) is HostArray or type(other) is ndarray or not isinstance(other, ndarray):
            return inherited(self, other)
        return call_real(of_plain, (self, other), {}, name_of(type(other)), True, False)

    return method


def _reduce_ex(self: Any, protocol: Any) -> Any:
    """It loads as a plain array."""
    return plain_view(plain_for_library(self)).__reduce_ex__(protocol)


_methods = {name: _method(name) for name in _METHODS.split()}
_methods |= {"__array_ufunc__": _array_ufunc, "__array_function__": _array_function}
_methods |= {f"__{name}__": _operator(f"__{name}__") for name in _OPERATORS.split()}
_methods |= {"__reduce_ex__": _reduce_ex}
for _name in _methods:
    setattr(HostArray, _name, _methods[_name])
