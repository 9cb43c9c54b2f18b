"""What each supported ufunc method and NumPy function adds to a trace."""

import contextlib
import inspect
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from safearray._core.bind import require_broadcast
from safearray._core.calls import require_boolean
from safearray._core.casts import as_dtype, warn_of_lost_parts
from safearray._core.folds import NO_VALUE, axes_for, dtype_for_out, require_start
from safearray._fuse.graph import Mapped, Reduced, Scattered, Value
from safearray._fuse.scalars import NUMBERS, Scalar, concrete, pinned
from safearray._fuse.trace import refusal
from safearray._fuse.tracer import (
    FUNCTIONS,
    OUTSIDE,
    UFUNC_METHODS,
    Tracer,
    active_trace,
    cast,
    operand_of,
    value_of,
    write,
)
from safearray._ir.dtypes import BOOL, DType, is_inexact
from safearray._ir.lowering import lower_overwrite, lower_part, lower_update
from safearray._ir.powers import POWER, refuse_negative
from safearray._ir.recipes import RECIPES, SPREADS, Recipe, lower_reduction
from safearray._ir.reduction import Reducer
from safearray._ir.rounding import lower_round, rounding_scale
from safearray._ir.table import OPS, WHERE, Op
from safearray._routines.mathematics.rounding import clipping


def _call(
    op: Op,
    inputs: Sequence[Any],
    out: tuple[Any, ...] | None = None,
    where: Any = True,
    dtype: Any = None,
    casting: str = "same_kind",
    **others: Any,
) -> Any:
    if others:
        raise refusal(f"it passes {', '.join(others)} to {op.name}", "leave that out")
    given = out or (None,) * op.function.nout
    dtypes = tuple(None if each is None else each.dtype for each in given)
    signature = dtype and (None,) * len(inputs) + (np.dtype(dtype),) * len(given)
    operands = list(map(operand_of, inputs))
    results = active_trace().call(op, operands, dtypes, signature, casting)
    warn_of_lost_parts(results[0].node.program)  # type: ignore[attr-defined]
    if where is not True:
        mask = _mask(where)
        results = [
            _masked(mask, result, each, operands)
            for result, each in zip(results, given, strict=True)
        ]
    for each, result in zip(given, results, strict=True):
        if each is not None:
            write(each, result)
    returned = [Tracer(r) if each is None else each for each, r in zip(given, results, strict=True)]
    return returned[0] if len(returned) == 1 else tuple(returned)


def _mask(where: Any) -> Value:
    if type(where) is Tracer:
        require_boolean(where.dtype)
    return cast(operand_of(where), BOOL)


def _masked(mask: Value, result: Value, out: Any, operands: Sequence[Any]) -> Value:
    """`where=` spares its own step, but the steps behind its operands count everywhere."""
    value = _select(mask, result, result.dtype.type(0) if out is None else value_of(out))
    computed = [x for x in operands if type(x) is Value and isinstance(x.node, Mapped)]
    if not computed:
        return value
    program = lower_overwrite(value.dtype, *(x.dtype for x in computed))
    return active_trace().apply(program, [value, *computed], None)[0]


def _select(condition: Value, x: Any, y: Any) -> Value:
    (value,) = active_trace().call(WHERE, [condition, x, y])
    value.node.selects = True  # type: ignore[attr-defined]
    return value


def _at(op: Op, inputs: Sequence[Any]) -> None:
    trace, (target, key, *operands) = active_trace(), inputs
    if type(target) is not Tracer or target._number is None or target._views:
        raise refusal("the target of ufunc.at is not an argument", "pass that array itself")
    if target._number in trace.first_write and not target._scattered:
        raise refusal("ufunc.at updates an array that has been updated in place", OUTSIDE)
    if op.function.nout != 1 or len(operands) != op.function.nin - 1:
        raise refusal(f"{op.name}.at cannot take these operands", "see its documentation")
    keys = key if type(key) is tuple else (key,)
    is_array = [type(each) is not slice and each is not None and each is not ... for each in keys]
    indices = list(map(value_of, keys)) if all(is_array) else []
    if not 0 < len(indices) <= target.ndim or any(i.dtype.kind not in "iu" for i in indices):
        raise refusal("ufunc.at takes only integer arrays, for the leading axes", OUTSIDE)
    if op is POWER:
        refuse_negative(pinned(operands[0]), np.promote_types(target.dtype, np.int64))
    values = list(map(value_of, operands))
    shape = np.broadcast_shapes(*(i.shape for i in indices)) + target._value.shape[len(indices) :]
    for value in values:
        require_broadcast(value.shape, shape)
    warn_of_lost_parts(lower_update(op, target.dtype, *(value.dtype for value in values)).program)
    args = (target._value, *indices, *values)
    details: Any = {"place": trace.next_place(), "indices": len(indices), "selected": shape}
    node = Scattered(target._value.shape, args, op=op, **details)
    trace.scatters.append(node)
    trace.first_write.setdefault(target._number, trace.steps)
    (target._value,), target._scattered = node.giving(target.dtype), True


def _traces(*functions: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(implementation: Callable[..., Any]) -> Callable[..., Any]:
        FUNCTIONS.update(dict.fromkeys(functions, implementation))
        return implementation

    return register


@contextlib.contextmanager
def _recorded_as(name: str) -> Iterator[None]:
    trace = active_trace()
    trace.function = name
    try:
        yield
    finally:
        trace.function = ""


def _reduce(
    recipe: Recipe,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = NO_VALUE,
    where: Any = True,
    ddof: Any = 0,
) -> Any:
    args = [value_of(a)]
    if where is not True and where is not NO_VALUE:
        require_start(recipe.ufunc, initial)
        args.append(_mask(where))
        require_broadcast(args[1].shape, args[0].shape)
    (target,) = out if type(out) is tuple else (out,)
    if dtype is not None:
        dtype = as_dtype(dtype)
    elif target is not None:
        dtype = dtype_for_out(recipe, args[0].dtype, target.dtype)
    if recipe.reducer in SPREADS and dtype is not None and not is_inexact(dtype):
        raise refusal(f"{recipe.name} needs a floating-point dtype", OUTSIDE)
    if initial is not NO_VALUE and not isinstance(initial, NUMBERS):
        raise refusal("initial is not a number", OUTSIDE)
    axis, keepdims = pinned(axis), keepdims is not NO_VALUE and bool(keepdims)
    axes = axes_for(recipe.reducer, axis, len(args[0].shape))
    extents = enumerate(args[0].shape)
    shape = tuple(1 if i in axes else n for i, n in extents if keepdims or i not in axes)
    options = {"axis": axis, "keepdims": keepdims, "initial": initial, "ddof": ddof}
    place = active_trace().next_place()
    node = Reduced(shape, tuple(args), recipe=recipe, place=place, dtype=dtype, options=options)
    (result,) = node.giving(lower_reduction(recipe, args[0].dtype, dtype, len(args) > 1).dtype)
    if target is None:
        return Tracer(result)
    if type(target) is Tracer and target._value.shape != shape:
        raise refusal(f"out has another shape than {shape}", "pass one that fits", ValueError)
    with _recorded_as(recipe.name):
        write(target, cast(result, target.dtype))
    return target


def _reduce_by_ufunc(op: Op, inputs: Sequence[Any], axis: Any = 0, **options: Any) -> Any:
    recipe = Recipe(f"{op.name}.reduce", Reducer.FOLD, op.function)
    return _reduce(recipe, inputs[0], axis, **options)


def _reduction(function: Any, name: str) -> Callable[..., Any]:
    def reduction(*args: Any, **kwargs: Any) -> Any:
        options = inspect.signature(function).bind(*args, **kwargs).arguments
        if options.pop("mean", NO_VALUE) is not NO_VALUE:
            raise refusal(f"it passes mean to {name}", "subtract the mean first")
        if (correction := options.pop("correction", NO_VALUE)) is not NO_VALUE:
            options["ddof"] = correction
        return _reduce(RECIPES[name], **options)

    return reduction


UFUNC_METHODS.update({"__call__": _call, "at": _at, "reduce": _reduce_by_ufunc})
FUNCTIONS.update({getattr(np, name): _reduction(getattr(np, name), name) for name in RECIPES})
FUNCTIONS.update({np.amin: FUNCTIONS[np.min], np.amax: FUNCTIONS[np.max]})
FUNCTIONS.update({np.astype: Tracer.astype, np.copy: Tracer.copy})
FUNCTIONS.update({f: operator.attrgetter(f.__name__) for f in (np.shape, np.ndim, np.size)})


@_traces(np.where)
def _where(condition: Any, x: Any, y: Any, /) -> Tracer:
    return Tracer(
        _select(cast(operand_of(condition), BOOL), operand_of(x), operand_of(y)), scalar=False
    )


@_traces(np.clip)
@_recorded_as("clip")
def _clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Any:
    value = value_of(a)
    low, high = (a_min if min is None else min), (a_max if max is None else max)
    if value.dtype.kind in "iu":  # whether an integer is too large to matter picks the op
        low, high = _idle_as_none(low, value.dtype, 0), _idle_as_none(high, value.dtype, 1)
    op, bounds = clipping(value.dtype, low, high)
    return _call(op, [Tracer(value), *bounds], None if out is None else (out,))


def _idle_as_none(bound: Any, dtype: DType, side: int) -> Any:
    def is_idle(value: Any) -> bool:
        return not clipping(dtype, *((value, None), (None, value))[side])[1]

    return None if type(bound) is Scalar and bound._tape.decide(is_idle, bound) else bound


@_traces(np.round, np.around)
@_recorded_as("round")
def _round(a: Any, decimals: Any = 0, out: None = None) -> Any:
    decimals = operator.index(decimals)
    if out is not None or (decimals and a.dtype.kind in "bc"):
        raise refusal("round has out, or booleans or complex numbers with decimals", OUTSIDE)
    if a.dtype.kind in "iu" and decimals >= 0:
        return a.copy()
    if not decimals:
        return _call(OPS[np.rint], [a])
    program = lower_round(a.dtype, decimals > 0)
    args = [value_of(a), cast(rounding_scale(decimals), program.dtypes[1])]
    return Tracer(active_trace().apply(program, args, active_trace().next_place())[0])


@_traces(np.fix)
@_recorded_as("fix")
def _fix(x: Any) -> Any:
    return _call(OPS[np.trunc], [x])


@_traces(np.real)
def _real(val: Tracer) -> Tracer:
    return _part(val, np.real) if val.dtype.kind == "c" else val


@_traces(np.imag)
def _imag(val: Tracer) -> Tracer:
    return _part(val, np.imag) if val.dtype.kind == "c" else _full_like(val, 0)


def _part(x: Tracer, part: Callable[..., Any]) -> Tracer:
    whole = value_of(x)
    result = Tracer(active_trace().apply(lower_part(part, x.dtype), [whole], None)[0])
    result._scalar, result._part_of = x._scalar, (x, whole)
    return result


@_traces(np.full_like)
@_recorded_as("full_like")
def _full_like(a: Any, fill_value: Any, dtype: Any = None) -> Tracer:
    like = value_of(a)
    fill = cast(operand_of(fill_value), like.dtype if dtype is None else as_dtype(dtype))
    require_broadcast(fill.shape, like.shape)
    lenders = active_trace().shape_of(like)
    program = lower_overwrite(fill.dtype, *(each.dtype for each in lenders))
    node = Mapped(like.shape, (fill, *lenders), program=program)
    return Tracer(node.giving(fill.dtype)[0], scalar=False)


@_traces(np.zeros_like, np.empty_like)
def _zeros_like(a: Any, dtype: Any = None) -> Any:
    return _full_like(a, 0, dtype)


@_traces(np.ones_like)
def _ones_like(a: Any, dtype: Any = None) -> Any:
    return _full_like(a, 1, dtype)


@_traces(np.result_type)
def _result_type(*arrays_and_dtypes: Any) -> DType:
    return np.result_type(
        *(x.dtype if type(x) is Tracer else concrete(x) for x in arrays_and_dtypes)
    )
