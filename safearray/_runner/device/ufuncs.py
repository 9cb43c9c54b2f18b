"""Runs a ufunc of CuPy's: by our kernel where that gives the same bits, or else by CuPy's."""

from collections.abc import Callable
from functools import partial
from typing import Any, final

import numpy as np

from safearray._backends.protocol import Backend
from safearray._core.bind import bind, require_broadcast
from safearray._core.calls import Options, execute, writing_to
from safearray._core.casts import convert_scalars
from safearray._core.defer.sites import may_defer
from safearray._core.plans import NO_PARTS, Key, Lowered
from safearray._core.resolve import resolve
from safearray._core.storage import OPEN, Tracked, ready
from safearray._ir.as_cupy import FOLLOWING, PLAIN_DTYPES, computing_in, follows_in
from safearray._ir.dtypes import PYTHON_SCALARS
from safearray._ir.lowering import resolve_loop
from safearray._ir.table import Op
from safearray._native import Size, identity
from safearray._runner.device.arrays import (
    CUPY,
    NO_OPTIONS,
    as_array,
    as_operand,
    call_settled,
    checking_backend,
    enclosed,
    flush_statement,
    has_temporary,
    is_enclosed,
    launching_backend,
    settled,
)
from safearray._runner.device.copies import copy_into
from safearray._runner.device.cupy_api import Method
from safearray._runner.device.links import Outlines, add
from safearray._runner.device.repeats import Repeater, is_being_taped
from safearray._runner.device.unchecked import run_unchecked
from safearray._runner.device.verdicts import Verdicts
from safearray._status.callsite import calling_frame
from safearray._status.history import CLEAN

_scalar_types: dict[type, None] = dict.fromkeys([*PYTHON_SCALARS, *[d.type for d in PLAIN_DTYPES]])
_python_numbers: dict[type, None] = dict.fromkeys([int, float, complex])
# By the usual ways to spell them.
_inexact_dtypes: dict[object, Any] = {
    spelling: np.dtype(spelling)
    for dtype in map(np.dtype, "fdFD")
    for spelling in (dtype, dtype.type, dtype.name, dtype.char, dtype.str[1:], float, complex)
}
_LARGEST_FLOAT32: float = float(np.finfo(np.float32).max)


@final
class Route:
    """The ways to run one of CuPy's ufuncs: by our kernel, or by CuPy's with a verdict."""

    real: Method  # CuPy's own call
    name: str  # the name in its faults
    inputs: Size
    op: Op | None  # our op, which gives CuPy's bits for some dtypes
    kinds: Key  # a tree of operand types. Each `plan` is the result's dtype, or False for CuPy.
    is_cast: bool
    by_cupy: Verdicts
    new: Repeater
    into: Repeater  # with an output
    cast_into: Repeater  # with an output and ``casting="unsafe"``
    new_step: Repeater  # this and the next are for enclosed calls, which need no check
    step_into: Repeater
    outlines: Outlines
    _by_dtype: dict[Any, "Route"]

    def __init__(self, real: Method, name: str, inputs: Size, is_numpys: bool) -> None:
        self.real, self.name, self.inputs, self.kinds = real, name, inputs, Key(None, None)
        self.op, self.is_cast = FOLLOWING.get(name) if is_numpys else None, name == "cast"
        self.by_cupy = Verdicts(real, name, inputs)
        self.new = Repeater(partial(_run, self, "same_kind"), True, False)
        self.into = Repeater(partial(_run, self, "same_kind"), True, True)
        self.cast_into = Repeater(partial(_run, self, "unsafe"), True, True)
        self.new_step = Repeater(partial(_run_step, self), True, False)
        self.step_into = Repeater(partial(_run_step, self), True, True)
        self.outlines = Outlines(partial(_lower, self), self.by_cupy)
        self._by_dtype = {}

    def with_dtype(self, spelling: object) -> "Route | None":
        """The route of the calls that have this ``dtype=``, or None if they are left to CuPy."""
        is_plain: bool = type(spelling) in (str, type) or isinstance(spelling, np.dtype)
        dtype = _inexact_dtypes.get(spelling) if is_plain else None
        if dtype is None or self.op is None:
            return None
        route: Route | None = self._by_dtype.get(dtype)
        if route is None:
            route = Route(partial(self.real, dtype=dtype), self.name, self.inputs, False)
            route.op, self._by_dtype[dtype] = computing_in(self.op, dtype), route
        return route


def call(route: Route, args: tuple[Any, ...], kwargs: dict[str, Any] = NO_OPTIONS) -> object:
    if route.is_cast:
        return _copy(route, args, kwargs)
    backend = launching_backend()
    if backend is None:
        return call_settled(route.real, args, kwargs)
    out = args[route.inputs] if len(args) > route.inputs else None
    casts_freely: bool = False
    ours: Route | None = route
    is_plain: bool = route.inputs <= len(args) <= route.inputs + 1
    for name in kwargs:
        value = kwargs[name]
        if name == "out" and len(args) == route.inputs:
            out = value[0] if type(value) is tuple and len(value) == 1 else value
        elif name == "casting" and type(value) is str and value == "unsafe":
            casts_freely = True
        elif name != "dtype":
            is_plain = False
        elif value is not None:
            ours = route.with_dtype(value)
    if is_plain and ours is not None:
        result = by_our_kernel(ours, backend, args, out, casts_freely)
        if result is not None:
            return result
    if is_enclosed():
        return call_settled(route.real, args, kwargs)
    return route.by_cupy.run(backend, args, kwargs)


def by_our_kernel(
    route: Route, backend: Backend, args: tuple[Any, ...], out: object, casts_freely: bool
) -> object:
    """Run a ufunc with our kernel. Returns None if CuPy must run it, or raise its own error."""
    if route.op is None:
        return None
    for position in range(route.inputs):
        if type(args[position]) in _python_numbers and not _is_ordinary_number(args[position]):
            return None
    if len(args) != route.inputs + (out is not None) or (out is not None and args[-1] is not out):
        args = args[: route.inputs] if out is None else (*args[: route.inputs], out)
    repeater: Repeater
    if is_enclosed():
        repeater = route.new_step if out is None else route.step_into
        return None if OPEN else repeater.run(backend, args)
    frame, takes_temporary = calling_frame(), has_temporary(args)
    if takes_temporary or (out is None and may_defer(frame)):
        result = add(route.outlines, backend, args, out, frame)
        if result is not None:
            return result
        if takes_temporary:
            args = tuple([settled(value) for value in args])
    if out is None:
        return route.new.run(backend, args)
    flush_statement()
    repeater = route.cast_into if casts_freely else route.into
    return repeater.run(backend, args)


def _lower(route: Route, kinds: list[Any]) -> Lowered | None:
    """The program for operands of these dtypes and types, if it gives CuPy's bits."""
    assert route.op is not None
    is_array = [isinstance(kind, np.dtype) for kind in kinds]
    is_plain = [
        kind in (PLAIN_DTYPES if isinstance(kind, np.dtype) else _scalar_types) for kind in kinds
    ]
    if (
        not any(is_array)
        or not all(is_plain)
        or _result_dtype(route.op, route.real, kinds) is False
    ):
        return None
    key: Key = NO_PARTS
    for kind in kinds:
        key = key.then(kind)
    samples = [np.empty(0, kind) if isinstance(kind, np.dtype) else kind(1) for kind in kinds]
    lowered = resolve(route.op, key, samples, None)
    return None if lowered.discards_imaginary else lowered


def _bind_operands(
    route: Route, backend: Backend, args: tuple[Any, ...], operands: list[Any]
) -> Key | None:
    """Fill `operands` and return the key of their types, or None unless our op matches CuPy's."""
    assert route.op is not None
    key: Key = route.kinds
    has_array: bool = False
    for position in range(route.inputs):
        value = args[position]
        x: Tracked | None = None if type(value) is float else as_operand(value, backend)
        if x is not None:
            key, has_array = key.then(x._lazy_view.dtype), True
        elif type(value) in _scalar_types:
            key = key.then(type(value))
        else:
            return None
        operands.append(value if x is None else x)
    if key.plan is None:
        key.plan = has_array and _result_dtype(route.op, route.real, key.parts())
    return None if key.plan is False else key


def _run_step(route: Route, backend: Backend, args: tuple[Any, ...], _: object) -> object:
    """Run an enclosed ufunc with no check, but only while taping. Otherwise return None."""
    operands: list[Any] = []
    key = _bind_operands(route, backend, args, operands) if is_being_taped() else None
    if key is None or route.op is None:
        return None
    out = args[route.inputs] if len(args) > route.inputs else None
    target = None if out is None else as_operand(out, backend)
    if out is not None and (target is None or out.dtype != key.plan):
        return None
    try:
        lowered = resolve(route.op, bind(operands, route.inputs, 0).kinds, operands, None)
        if convert_scalars(lowered, operands) is not CLEAN:
            return None
        for operand in operands:
            if target is not None:
                require_broadcast(operand.shape, target._lazy_view.shape)
        view = run_unchecked(
            backend, lowered.program, operands, None if target is None else target._lazy_view
        )
    except (OverflowError, TypeError, ValueError):
        return None
    return backend.owning_array(view) if out is None else out


def _run(route: Route, casting: str, backend: Backend, args: tuple[Any, ...], _: object) -> object:
    """Run a checked ufunc on `args`: its inputs, then any output. None leaves it to CuPy."""
    operands: list[Any] = []
    key = _bind_operands(route, backend, args, operands)
    if key is None or route.op is None:
        return None
    out = args[route.inputs] if len(args) > route.inputs else None
    options: Options | None = None
    if out is not None:
        target = as_operand(out, backend) if type(out) is CUPY.ndarray else None
        if target is None or (key.plan.kind == "c" and out.dtype.kind != "c"):
            return None
        options = writing_to((target,))
        options.casting = casting
    try:
        result: Tracked = execute(route.op, operands, options)
    except (OverflowError, TypeError, ValueError):
        return None
    if out is None:
        return as_array(result)
    ready(result)
    return out


def _is_ordinary_number(value: Any) -> bool:
    """Whether a Python number is in a safe range. CuPy has its own rules for larger ones."""
    if type(value) is float:
        return -_LARGEST_FLOAT32 <= value <= _LARGEST_FLOAT32 or value - value != 0
    if type(value) is int:
        return bool(-(2**53) <= value <= 2**53)
    return _is_ordinary_number(value.real) and _is_ordinary_number(value.imag)


def _result_dtype(op: Op, real: Method, kinds: list[Any]) -> Any:
    """The result's dtype if our op matches CuPy's for these operand types, or else False."""
    is_weak = [kind is int or kind is float or kind is complex for kind in kinds]
    types = tuple([kinds[i] if is_weak[i] else np.dtype(kinds[i]) for i in range(len(kinds))])
    samples = [kind(1) if type(kind) is type else CUPY.ndarray((0,), kind) for kind in kinds]
    try:
        loop = resolve_loop(op, types)
        theirs = enclosed(real, samples).dtype
    except (TypeError, ValueError):
        return False
    return theirs if theirs == loop[-1] and follows_in(op, loop[:-1], types) else False


def _copy(route: Route, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
    """Handle CuPy's copying ufunc, from a source to a target, which is behind all its casts."""
    if len(args) != 2 or not isinstance(args[0], CUPY.ndarray):
        return call_settled(route.real, args, kwargs)
    if not kwargs and copy_into(args[0], args[1]):
        return args[1]
    is_cast: bool = getattr(args[1], "dtype", args[0].dtype) != args[0].dtype
    backend = checking_backend() if is_cast else None
    if backend is None:
        return call_settled(route.real, args, kwargs)
    return route.by_cupy.run(backend, args, kwargs)


def dispatching(
    routes: dict[int, tuple[object, Route]], add_route: Callable[[object, bool], Route]
) -> Method:
    """Make the `__call__` of all of CuPy's ufuncs. `routes` is keyed by each ufunc's id."""

    def __call__(ufunc: object, /, *args: object, **kwargs: object) -> object:
        entry: tuple[object, Route] | None = routes.get(identity(ufunc))
        return call(add_route(ufunc, False) if entry is None else entry[1], args, kwargs)

    return __call__
