"""Calls of a ufunc, by an operator or by name, with any options."""

from collections.abc import Callable, Sequence
from typing import Any, final

import numpy as np

from safearray._backends.protocol import Backend, MapPlan, Outcome
from safearray._backends.views import dtype_of, have_one_shape, ndim_of
from safearray._core.bind import (
    as_target,
    bind_on,
    can_write_later,
    device_mismatch,
    place,
    require_broadcast,
    shape_of,
)
from safearray._core.casts import as_order, convert_scalars, warn_of_lost_parts
from safearray._core.commit import commit, result_of
from safearray._core.defer.operations import Deferred, broadcast
from safearray._core.defer.recorder import admit, note_undeferred, recorder_of, with_conversions
from safearray._core.devices import CPU
from safearray._core.plans import Key, Lowered
from safearray._core.resolve import options_key, resolve
from safearray._core.storage import OPEN, Tracked, ready, tracked
from safearray._ir.dtypes import BOOL, DType, View
from safearray._ir.program import Program
from safearray._ir.table import OPS, Op
from safearray._native import Size, acyclic, pooled
from safearray._status.activity import count_call
from safearray._status.history import CLEAN, History, merge
from safearray._status.reactions import run_to_the_end

_TWO_RESULTS: set[Op] = {op for op in OPS.values() if op.function.nout > 1}


@final
@acyclic
@pooled
class Options:
    """A ufunc's keywords."""

    out: tuple[Any, ...]  # for each result an array or None
    mask: Any
    signature: Any
    casting: Any
    order: Any
    # Makes the plan, for a ufunc that the backends cannot run.
    planner: Callable[[Backend, Program], MapPlan] | None


def writing_to(out: tuple[Any, ...]) -> Options:
    options: Options = Options.__new__(Options)
    options.out, options.casting, options.order = out, "same_kind", "K"
    options.mask = options.signature = options.planner = None
    return options


def execute(op: Op, operands: list[Any], options: Options | None) -> Any:
    """Every elementwise call comes here. It uses up `operands`."""
    count_call()
    inputs: Size = len(operands)
    sources: Size = inputs
    asked: Key | None = None
    operation: Deferred | None
    if options is None:
        backend: Backend = place(operands)
        operation = admit(backend, operands, None)
        if operation is not None and _can_defer(op, operation):
            return _defer(operation, op, operands, None)
    else:
        operation = _admit_with_options(op, operands, options)
        if operation is not None:
            return _defer(operation, op, operands, options)
        sources += options.mask is not None
        asked = _add_mask_and_outputs(operands, options)
        backend = place(operands)
    bound = bind_on(backend, operands, inputs, sources, None)
    mask = operands[inputs] if sources > inputs else None
    outs: list[View] | None = None
    if len(operands) > inputs:
        operands, outs = operands[:inputs], operands[sources:]

    lowered = resolve(op, bound.key, operands, asked)
    own: History = convert_scalars(lowered, operands) if lowered.conversions else CLEAN
    if lowered.discards_imaginary:
        warn_of_lost_parts(lowered.program)
    if options is None:
        made = lowered.on(backend).run(operands, None, None, lowered.order)
    else:
        made = _run_with_options(lowered, backend, operands, outs, mask, options)

    own = made.history if own is CLEAN else merge(own, made.history)
    if options is not None and outs is not None:
        commit(options.out, bound.inherited, own)
        if len(options.out) == 1 and options.out[0] is not None:
            return options.out[0]
    if not made.others:
        return result_of(made.result, backend, bound.inherited, own)
    results = made.results()
    for position in range(len(results)):
        given = None if options is None else options.out[position]
        results[position] = (
            result_of(results[position], backend, bound.inherited, own) if given is None else given
        )
    return tuple(results)


def _can_defer(op: Op, operation: Deferred) -> bool:
    if op not in _TWO_RESULTS or (recorder_of(operation).in_function and not operation.is_urgent):
        return True
    note_undeferred(op.name)
    return False


def _admit_with_options(op: Op, operands: list[Any], options: Options) -> Deferred | None:
    """With an output, a statement's call is deferred only to end a chain."""
    if not OPEN:
        return None
    out = options.out[0]
    target = tracked(out)
    is_plain: bool = options.mask is None and options.planner is None and options.order == "K"
    if is_plain and len(options.out) == 1:
        if out is None:
            return admit(place(operands), operands, None)
        if target is not None and can_write_later(target):
            operands.append(target)
            backend = place(operands)
            operands.pop()
            if backend is target._home.backend:
                return admit(backend, operands, target)
    note_undeferred(op.name)
    for operand in operands:  # before the output is guarded against them
        x = tracked(operand)
        if x is not None:
            ready(x)
    return None


def _defer(operation: Deferred, op: Op, operands: list[Any], options: Options | None) -> Any:
    target: Tracked | None = None if options is None else options.out[0]
    asked: Key | None = None
    if options is not None:
        asked = options_key(options.signature, options.casting)
        asked = asked.then(None if target is None else dtype_of(target._form))
    bound = bind_on(operation.backend, operands, len(operands), len(operands), operation)
    lowered = resolve(op, bound.key, operands, asked)
    converted: History = convert_scalars(lowered, operands) if lowered.conversions else CLEAN
    if lowered.discards_imaginary:
        warn_of_lost_parts(lowered.program)
    if target is not None:
        for operand in operands:
            require_broadcast(shape_of(operand), target._form.shape)
    if converted is CLEAN:
        return _record(operation, lowered, operands, bound.inherited, CLEAN, target)
    # A scalar's fault counts only if the call goes ahead, and raises with the call's own.
    broadcast(operands)
    return run_to_the_end(
        _record, (operation, lowered, operands, bound.inherited, converted, target), {}
    )


def _record(
    operation: Deferred,
    lowered: Lowered,
    operands: list[Any],
    inherited: History,
    converted: History,
    target: Tracked | None,
) -> Any:
    recorder, history = recorder_of(operation), with_conversions(inherited, converted)
    if target is not None:
        recorder.write(operation, lowered, operands, history, target, target._form)
        return target
    if lowered.results > 1:
        return recorder.map_each(operation, lowered, operands, history)
    return recorder.map(operation, lowered, operands, lowered.order, history)


def _add_mask_and_outputs(operands: list[Any], options: Options) -> Key:
    """Let them help to pick the device. Gives the key of the options."""
    key: Key = options_key(options.signature, options.casting)
    if options.mask is not None:
        operands.append(options.mask)
    for out in options.out:
        if out is None:
            key = key.then(None)
        else:
            target = as_target(out)
            operands.append(target)
            key = key.then(dtype_of(target._form))
    return key


def _run_with_options(
    lowered: Lowered,
    backend: Backend,
    inputs: list[View],
    outs: list[View] | None,
    mask: View,
    options: Options,
) -> Outcome:
    order = "K"
    if outs is None:
        order = as_order(options.order, [x for x in inputs if x.ndim])
    else:
        _complete_outputs(lowered, backend, inputs, outs, mask, options)
    if options.planner is None:
        return lowered.on(backend).run(inputs, outs, mask, order)
    return options.planner(backend, lowered.program).run(inputs, outs, mask, order)


def _complete_outputs(
    lowered: Lowered,
    backend: Backend,
    inputs: list[View],
    outs: list[View],
    mask: View,
    options: Options,
) -> None:
    """Check the places and shapes of the given outputs, and insert the others."""
    for out in outs:
        if not backend.on_host and isinstance(out, np.ndarray):  # as a 0-d operand may be
            raise device_mismatch(backend, CPU)
    if len(outs) < len(options.out):
        shape = outs[0].shape if outs else np.broadcast_shapes(*[x.shape for x in (*inputs, mask)])
        for position, dtype in enumerate(lowered.program.output_dtypes):
            if options.out[position] is None:
                outs.insert(position, backend.zeros(shape, dtype, "C"))
    first = outs[0]
    for x in inputs:
        if ndim_of(x) and not have_one_shape(x, first):
            require_broadcast(x.shape, first.shape)
    if mask is not None:
        require_broadcast(shape_of(mask), first.shape)
    for out in outs:
        if out is not first and not have_one_shape(out, first):
            raise ValueError(f"outputs have different shapes, {first.shape} and {out.shape}")


def call(op: Op, operands: Sequence[Any]) -> Any:
    return execute(op, list(operands), None)


def call_with_options(
    op: Op,
    operands: Sequence[Any],
    *,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    signature: Any = None,
    casting: Any = "same_kind",
    order: Any = "K",
    subok: Any = True,
    planner: Any = None,
) -> Any:
    options = writing_to((None,) * op.function.nout if out is None or out is ... else tuple(out))
    if dtype is not None:
        signature = (None,) * op.function.nin + (np.dtype(dtype),) * op.function.nout
    options.mask = None if where is True else as_mask(where)
    options.signature, options.casting, options.order = signature, casting, order
    options.planner = planner
    return execute(op, list(operands), options)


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
