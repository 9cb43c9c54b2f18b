"""CuPy's reductions and products. Our kernels may compute these, though rounding may differ."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from safearray._backends.protocol import Backend
from safearray._core.storage import Tracked
from safearray._ir.as_cupy import PLAIN_DTYPES
from safearray._ir.dtypes import DType, Shape
from safearray._native import Size, unchecked
from safearray._routines.linalg.contraction import matrix_product
from safearray._routines.registry import run
from safearray._runner.device.arrays import (
    NO_OPTIONS,
    as_array,
    as_operand,
    call_settled,
    checking_backend,
    dtype_of_plain,
    enclosed,
    launching_backend,
)
from safearray._runner.device.cupy_api import Method
from safearray._runner.device.functions import Handler, Judged
from safearray._runner.device.links import Link
from safearray._runner.device.repeats import Repeater
from safearray._runner.device.ufuncs import Route, by_our_kernel

_MOST_AXES = 16
_NORM_OPTIONS: dict[str, object] = {"ord": None, "axis": None, "keepdims": False}
_EUCLIDEAN = (1, int, 2), (2, str, "fro")  # a norm's number of axes, and its order with its type
_DEFAULTS: dict[str, object] = {"keepdims": False, "ddof": 0}  # the other options default to None


class Served(Handler):
    """A function whose plain calls the library computes. CuPy computes the others."""

    _real: Method
    _by_cupy: Judged | None  # None if the function cannot fault
    _repeater: Repeater

    def __init__(self, real: Method, by_cupy: Judged | None) -> None:
        self._real, self._by_cupy = real, by_cupy
        self._repeater = Repeater(partial(_by_library, self), False, False)

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
        backend = checking_backend()
        if backend is not None and args:
            result = self._repeater.run(backend, args, kwargs)
            if result is not None:
                return result
        if self._by_cupy is None:
            return call_settled(self._real, args, kwargs)
        return self._by_cupy.run(args, kwargs)

    def compute(self, backend: Backend, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Return the library's result, or None for a call that is not plain."""
        raise NotImplementedError


class Reduction(Served):
    """Serves a method, or the function that takes the array as its first argument."""

    _name: str
    _parameters: list[str]  # those after the array
    _kinds: str  # the dtype kinds for which our result matches CuPy's

    def __init__(
        self, name: str, real: Method, parameters: list[str], kinds: str, judges: bool
    ) -> None:
        Served.__init__(self, real, Judged(real, name, ["a", *parameters], []) if judges else None)
        self._name, self._parameters, self._kinds = name, parameters, kinds

    def compute(self, backend: Backend, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        x = as_operand(args[0], backend)
        options = None if x is None else self._options(args[0].dtype, args[0].shape, args, kwargs)
        if x is None or options is None:
            return None
        if not _has_our_layout(args[0], options.get("axis"), "keepdims" in options):
            return None
        return _reduce(self._name, options, x)

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
        if args and isinstance(args[0], Link):
            link = unchecked(Link, args[0])
            result = self._fused(link, args, kwargs) if link.is_worth_handing_over() else None
            if result is not None:
                return result
            args = (link.finish(), *args[1:])
        return Served.run(self, args, kwargs)

    def _fused(self, link: Link, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
        shape = link.result_shape()
        options = self._options(link.result_dtype(), shape, args, kwargs)
        if options is None:
            return None
        try:
            normalize_axis_tuple(options.get("axis", ()), len(shape))
        except (IndexError, TypeError, ValueError):  # CuPy will raise its own error
            return None
        return link.reduce(partial(_reduce, self._name, options))

    def _options(
        self, dtype: Any, shape: Shape, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> dict[str, Any] | None:
        """The options for our reduction, or None for a call that is left to CuPy."""
        given: Size = len(args) - 1
        ndim: Size = len(shape)
        if dtype.kind not in self._kinds or not ndim or given > len(self._parameters):
            return None
        options: dict[str, Any] = {}
        for name, value in [*zip(self._parameters, args[1:], strict=False), *kwargs.items()]:
            if name not in self._parameters[given if name in kwargs else 0 :]:
                return None
            names_axes: bool = name == "axis" and _names_axes(value)
            widens: bool = name == "dtype" and _widens(dtype, value)
            # Whichever axes are reduced, some freedom is left.
            is_spare: bool = name == "ddof" and type(value) is int and 0 < value < min(shape)
            if names_axes or widens or is_spare or (name == "keepdims" and value is True):
                options[name] = value
            elif value is not _DEFAULTS.get(name):
                return None
        # CUB returns a view if all axes are reduced and kept.
        return (
            None if "keepdims" in options and not _axes_left(ndim, options.get("axis")) else options
        )


def _widens(dtype: DType, wanted: Any) -> bool:
    """Whether a reduction's `dtype` option names floats that hold each value of its array."""
    if type(wanted) not in (str, type) and not isinstance(wanted, np.dtype):
        return False
    try:
        wider = np.dtype(wanted)
    except TypeError:
        return False
    is_alike: bool = wider.kind == "f" or wider.kind == dtype.kind == "c"
    return wider in PLAIN_DTYPES and is_alike and np.can_cast(dtype, wider)


def _names_axes(axis: Any) -> bool:
    return type(axis) is int or (type(axis) is tuple and set(map(type, axis)) == {int})


def _axes_left(ndim: Size, axis: Any) -> Size:
    return 0 if axis is None else ndim - (1 if type(axis) is int else len(axis))


def _has_our_layout(array: Any, axis: object, keeps_axes: bool) -> bool:
    """Whether CuPy's result would have our layout. CUB keeps an input's Fortran order."""
    if _axes_left(array.ndim, axis) < 2 and not keeps_axes:
        return True
    return bool(array.flags.c_contiguous or not array.flags.f_contiguous)


def _by_library(
    handler: Served, backend: Backend, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> object:
    try:
        result = handler.compute(backend, args, kwargs)
    except (IndexError, TypeError, ValueError):  # CuPy will raise its own error
        return None
    return None if result is None else as_array(result)


def _reduce(name: str, options: dict[str, Any], x: Tracked) -> Any:
    return getattr(x, name)(**options)


class Norm(Served):
    """Serves `linalg.norm`, where that is the root of a sum of squares."""

    def __init__(self, real: Method) -> None:
        Served.__init__(self, real, Judged(real, "norm", [], []))

    def compute(self, backend: Backend, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        x, given = as_operand(args[0], backend), dict(zip(_NORM_OPTIONS, args[1:], strict=False))
        if x is None or args[0].dtype.kind not in "fc" or not args[0].ndim:
            return None
        if len(given) < len(args) - 1 or kwargs.keys() - (_NORM_OPTIONS.keys() - given.keys()):
            return None
        order, axis, keeps = (_NORM_OPTIONS | given | kwargs).values()
        if type(keeps) is not bool or not (type(axis) is int or (axis is None and not keeps)):
            return None
        axes: Size = args[0].ndim if axis is None else 1
        if order is not None and (axes, type(order), order) not in _EUCLIDEAN:
            return None
        if axis is not None and not _has_our_layout(args[0], axis, keeps):
            return None
        return enclosed(run, [np.linalg.norm, x, order, axis, keeps])


class Product(Served):
    """Serves `dot` and its kin, for plain calls on floats of one dtype."""

    _ours: Method
    _most_axes: Size

    def __init__(self, name: str, real: Method) -> None:
        parameters = ["a", "b", "out"] if name in ("dot", "matmul") else []
        Served.__init__(self, real, Judged(real, name, parameters, []))
        self._most_axes = _MOST_AXES if name in ("matmul", "tensordot") else 2
        self._ours = getattr(np, name)

    def compute(self, backend: Backend, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        axes: list[Any] = []
        if self._ours is np.tensordot and len(args) + len(kwargs) == 3 and set(kwargs) <= {"axes"}:
            axes, args, kwargs = [kwargs.get("axes", args[-1])], args[:2], NO_OPTIONS
        operands = self._plain_operands(backend, args, kwargs)
        if operands is None or (axes and not isinstance(axes[0], (int, list, tuple))):
            return None
        if self._ours is np.matmul:
            return enclosed(matrix_product, operands)
        return enclosed(run, [self._ours, *operands, *axes])

    def _plain_operands(
        self, backend: Backend, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> list[Tracked] | None:
        """The operands, or None for a call left to CuPy: in a capture it must refuse cuBLAS."""
        if len(args) < 2 or backend.is_recording():
            return None
        extras = [*args[2:], *kwargs.values()]
        takes_out: bool = self._ours is np.dot and set(kwargs) <= {"out"}
        if extras and not (takes_out and len(extras) == 1 and extras[0] is None):
            return None
        operands: list[Tracked] = []
        for value in args[:2]:
            x = as_operand(value, backend)
            if x is None or not 0 < len(x._lazy_view.shape) <= self._most_axes:
                return None
            dtype = x._lazy_view.dtype
            if dtype.kind not in "fc" or (operands and dtype != operands[0]._lazy_view.dtype):
                return None
            operands.append(x)
        return operands


class Elementwise(Handler):
    """Serves a function that only calls a ufunc, such as `where`, so that its statement fuses."""

    _route: Route

    def __init__(self, route: Route) -> None:
        self._route = route

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
        route, backend, result = self._route, launching_backend(), None
        if backend is not None and len(args) == route.inputs and not kwargs:
            dtype = dtype_of_plain(args[0])
            if dtype is not None and (route.name != "where" or dtype.kind == "b"):
                result = by_our_kernel(route, backend, args, None, False)
        return call_settled(route.real, args, kwargs) if result is None else result


def as_method(make: Callable[[Method], Handler], real: Method) -> Method:
    """Wrap ``make(real)`` in a function, which binds to its array as a handler would not."""
    handler: Handler = make(real)

    def method(*args: object, **kwargs: object) -> object:
        return handler.run(args, kwargs)

    return method
