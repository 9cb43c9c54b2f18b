"""Calls of a ufunc."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from safearray._core.casts import as_order, cast_scalar, warn_of_lost_parts
from safearray._core.creation import PYTHON_SCALARS
from safearray._core.devices import Backend
from safearray._core.operands import (
    as_target,
    device_mismatch,
    is_scalar,
    require_broadcast,
    shape_of,
    unwrap,
)
from safearray._core.tracked import Tracked, commit, deliver, wrap
from safearray._ir.dtypes import BOOL, DType, Raw, limits
from safearray._ir.lowering import Call, HostScalar, lower_call, resolve_loop
from safearray._ir.powers import POWER, refuse_negative, ufunc_shortcut
from safearray._ir.table import Op
from safearray._status.history import CLEAN, History, merge


def call(op: Op, operands: Sequence[Any]) -> Any:
    """A call with no keywords: the hot path."""
    backend, raws, inherited = unwrap(operands)
    lowered, converted = lower(op, raws)
    results, own = backend.elementwise(lowered.program, raws)
    if converted is not CLEAN:
        own = merge(converted, own)
    if len(results) == 1:
        return deliver(results[0], backend, inherited, own)
    return tuple(deliver(result, backend, inherited, own) for result in results)


def call_with_options(
    op: Op,
    operands: Sequence[Any],
    *,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    signature: Any = None,
    casting: str = "same_kind",
    order: Any = "K",
    subok: bool = True,
    engine: Any = None,
) -> Any:
    """`engine`, if given, takes the backend and stands in for its `elementwise`."""
    ufunc = op.function
    given = (None,) * ufunc.nout if out is None or out is ... else out
    targets = [as_target(each) for each in given if each is not None]
    masks = [] if where is True else [as_mask(where)]
    backend, raws, inherited = unwrap([*operands, *masks, *(_without_history(t) for t in targets)])
    for target in targets:
        if target._backend is not backend:
            raise device_mismatch(backend, target._backend)
    inputs, mask = raws[: len(operands)], raws[len(operands)] if masks else None
    written = iter(raws[len(operands) + len(masks) :])
    outs = [None if each is None else next(written) for each in given]

    if dtype is not None:
        signature = (None,) * ufunc.nin + (np.dtype(dtype),) * ufunc.nout
    out_dtypes = tuple(None if each is None else each.dtype for each in outs)
    lowered, own = lower(op, inputs, out_dtypes, signature, casting)
    program = lowered.program
    warn_of_lost_parts(program)
    elementwise = functools.partial(engine, backend) if engine else backend.elementwise
    if targets or masks:
        outs = _complete(backend, outs, program.output_dtypes, raws)
        results, found = elementwise(program, inputs, outs, mask)
    else:
        order = as_order(order, *(x for x in inputs if x.ndim))
        results, found = elementwise(program, inputs, order=order)

    own = merge(own, found)
    commit([each for each in given if each is not None], inherited, own)
    returned = tuple(
        deliver(result, backend, inherited, own) if each is None else each
        for each, result in zip(given, results, strict=True)
    )
    return returned if len(returned) > 1 else returned[0]


def _without_history(target: Tracked) -> Any:
    """An output without its history, which its sibling outputs must not inherit."""
    return wrap(target._data, target._backend)


def as_mask(where: Any) -> Any:
    """`where=` as NumPy takes it: an array must be boolean, and anything else is converted."""
    if not hasattr(where, "dtype") or isinstance(where, np.generic):
        mask = np.asarray(where, BOOL)
        return mask.tolist() if mask.size and mask.ndim else mask
    require_boolean(where.dtype)
    return where


def require_boolean(mask: DType) -> None:
    if mask != BOOL:
        raise TypeError(f"where must have dtype bool, got {mask}")


def _complete(backend: Backend, outs: list[Raw], dtypes: Any, raws: Sequence[Any]) -> list[Raw]:
    """Check the shapes of the given outputs, and make the others."""
    shape = next((out.shape for out in outs if out is not None), None)
    if shape is None:
        shape = np.broadcast_shapes(*map(shape_of, raws))
    for raw in raws:
        require_broadcast(shape_of(raw), shape)
    for position, out in enumerate(outs):
        if out is None:
            with backend.current():
                outs[position] = backend.xp.zeros(shape, dtypes[position])
        elif out.shape != shape:
            raise ValueError(f"outputs have different shapes, {shape} and {out.shape}")
    return outs


def lower(op: Op, raws: list[Any], *options: Any) -> tuple[Call, History]:
    """Resolve the call, and convert the scalars among `raws`, in place, to the loop's dtypes."""
    if op is POWER and is_scalar(raws[1]):
        op = _power_by_scalar(raws, options)
    types: list[Any] = []
    for x in raws:
        kind = type(x)
        if kind in PYTHON_SCALARS:
            if kind is int and op.compares:
                return _lower_comparison(op, raws, options)
            types.append(_HOST_BOOL if kind is bool else kind)
        else:
            types.append(HostScalar(x.dtype) if isinstance(x, np.generic) else x.dtype)
    return _convert(lower_call(op, tuple(types), *options), raws)


_HOST_BOOL = HostScalar(BOOL)


def _power_by_scalar(raws: list[Any], options: Any) -> Op:
    """The op for a power with a scalar exponent, which leaves `raws` if the op has it built in."""
    base, exponent = raws
    dtype = np.result_type(base) if type(base) in PYTHON_SCALARS else base.dtype
    has_signature = len(options) > 1 and options[1]
    if not has_signature and (shortcut := ufunc_shortcut(dtype, exponent)):
        del raws[1]
        return shortcut
    if type(exponent) is int and exponent < 0:
        refuse_negative(exponent, resolve_loop(POWER, (dtype, int), *options)[1])
    return POWER


def _convert(lowered: Call, raws: list[Any]) -> tuple[Call, History]:
    history = CLEAN
    for position, dtype in lowered.scalars:
        raws[position], converted = cast_scalar(raws[position], dtype)
        if converted is not CLEAN:
            history = merge(history, converted)
    return lowered, history


def _lower_comparison(op: Op, raws: list[Any], options: Any) -> tuple[Call, History]:
    """NumPy compares integers with a Python integer of any size."""
    position = 0 if type(raws[0]) is int else 1
    value, other = raws[position], raws[1 - position]
    dtype = np.asarray(other).dtype if type(other) in PYTHON_SCALARS else other.dtype
    history = CLEAN
    if dtype.kind == "O" or type(other) is int:
        raws[position], raws[1 - position] = np.int8((value > other) - (value < other)), np.int8(0)
    elif dtype.kind in "iu" and not limits(dtype)[0] <= value <= limits(dtype)[1]:
        raws[position] = np.float32(math.inf if value > 0 else -math.inf)
    else:
        types = (int, dtype) if position == 0 else (dtype, int)
        loop = lower_call(op, types, *options).scalars[0][1]
        raws[position], history = cast_scalar(value, loop)
    lowered, converted = lower(op, raws, *options)
    return lowered, merge(history, converted)
