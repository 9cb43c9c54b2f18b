"""Checked reductions. NumPy computes, and the inputs are looked at only if a result is suspect."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from safearray._cpu.blocks import blocks, memory_order, piece
from safearray._cpu.elementwise import elementwise
from safearray._cpu.evaluate import evaluate
from safearray._cpu.flags import quietly
from safearray._cpu.tally import Finding, Tally
from safearray._cpu.verdicts import Verdict, all_finite
from safearray._ops.dtypes import BOOL, Raw, Shape, is_inexact
from safearray._ops.program import Program
from safearray._ops.recipes import zero_unless
from safearray._ops.reduction import Parameters, Reducer, Reduction
from safearray._ops.table import CAST
from safearray._status.fault import Kind
from safearray._status.history import CLEAN, History, merge
from safearray._status.origin import Check


def reduce(
    reduction: Reduction, inputs: Sequence[Raw], axes: Shape, parameters: Parameters
) -> tuple[Raw, History]:
    values, used, mapped = values_of(reduction, inputs)
    result, verdict = quietly(
        _REDUCERS[reduction.reducer], reduction, values, axes, used, parameters
    )
    return result, merge(mapped, history_of_verdict(reduction.name, result, verdict))


def history_of_verdict(name: str, result: Raw, verdict: Verdict) -> History:
    if not verdict:
        return CLEAN
    tally, everywhere = Tally(), np.broadcast_to(True, result.shape)
    quietly(tally.add_findings, [Finding(0, verdict, result)], everywhere, _first)
    return tally.history([Check(name, result.shape)])


def _first(mask: Raw) -> int:
    return int(mask.argmax())


def values_of(reduction: Reduction, inputs: Sequence[Raw]) -> tuple[Raw, Any, History]:
    """The values, maybe not yet in the accumulator's dtype, and where they are used, or True."""
    program, history = reduction.program, CLEAN
    if reduction.op or reduction.reducer in (Reducer.VARIANCE, Reducer.DEVIATION):
        program = _without_last_cast(program)
    if program.checks:
        (values, *conditions), history = elementwise(program, inputs)
    elif program.steps:
        values, *conditions = quietly(evaluate, program, inputs)[0]
    else:
        values, *conditions = (inputs[value] for value in program.outputs)
    if len(inputs) > 1:
        values = np.broadcast_to(values, np.broadcast_shapes(*(x.shape for x in inputs)))
    conditions = [condition for condition in conditions if not condition.all()]
    return values, functools.reduce(np.logical_and, conditions) if conditions else True, history


@functools.lru_cache(1024)
def _without_last_cast(program: Program) -> Program:
    """NumPy makes a cast as it goes, with no copy, so leave it one that cannot fault."""
    if not program.steps:
        return program
    *steps, last = program.steps
    if last.op is not CAST or last.rule or last.results != program.outputs[:1]:
        return program
    if last.results[0] in program.outputs[1:] or program.dtypes[last.args[0]].kind == "c":
        return program
    outputs = last.args + program.outputs[1:]
    return dataclasses.replace(program, steps=tuple(steps), outputs=outputs)


Outcome = tuple[Raw, Verdict]


def _fold(reduction: Reduction, values: Raw, axes: Shape, used: Any, given: Parameters) -> Outcome:
    total = _total(reduction, values, axes, used, given.initial)
    result = total.astype(reduction.dtype, copy=False)
    if reduction.reducer is Reducer.EXTREME and not all_finite(result):
        return result, {Kind.INVALID: np.isnan(result)}
    if not reduction.checked or all_finite(result):
        return result, {}
    return result, _judge(result, values, axes, used, given.initial)


def _total(reduction: Reduction, values: Raw, axes: Shape, used: Any, initial: Any) -> Raw:
    assert reduction.op is not None
    ufunc, dtype = reduction.op.function, reduction.accumulator
    if ufunc is not np.add or (used is not True and used.size < values.size):
        return np.asarray(ufunc.reduce(values, axes, dtype, initial=initial, where=used))
    if values.dtype == BOOL and dtype == np.intp and used is True and len(axes) == values.ndim:
        return np.asarray(initial + np.count_nonzero(values))
    return np.asarray(np.add.reduce(_zeroed(values, used), axes, dtype, initial=initial))


def _zeroed(values: Raw, used: Any) -> Raw:
    """Given a fine-grained `where=`, NumPy adds in a running sum: slower and less accurate."""
    return values if used is True else zero_unless(values, used)


def _count(values: Raw, axes: Shape, used: Any) -> Raw:
    if used is True:
        return np.intp(math.prod(values.shape[axis] for axis in axes))
    return np.count_nonzero(np.broadcast_to(used, values.shape), axis=axes)


def _mean(reduction: Reduction, values: Raw, axes: Shape, used: Any, given: Parameters) -> Outcome:
    count = _count(values, axes, used)
    total = _total(reduction, values, axes, used, given.initial)
    if not is_inexact(total.dtype):
        result = np.asarray(total / np.maximum(count, 1)).astype(reduction.dtype)
        return result, {Kind.INVALID: np.asarray(count == 0)}
    result = np.asarray(total / count).astype(reduction.dtype, copy=False)
    if all_finite(result):
        return result, {}
    verdict = _judge(result, values, axes, used, 0)
    return result, {
        Kind.INVALID: verdict[Kind.INVALID] | (count == 0),
        Kind.OVERFLOW: verdict[Kind.OVERFLOW] & (count != 0),
    }


def _spread(
    reduction: Reduction, values: Raw, axes: Shape, used: Any, given: Parameters
) -> Outcome:
    count = _count(values, axes, used)
    squares = _sum_of_squares(reduction, values, axes, used, count)
    freedom = np.maximum(count - given.ddof, 0)
    divisor = np.where(freedom == 0, np.nan, freedom) if reduction.needs_freedom else freedom
    variance = (squares / divisor).astype(squares.dtype)
    result = np.sqrt(variance) if reduction.reducer is Reducer.DEVIATION else variance
    result = np.asarray(result).astype(reduction.dtype, copy=False)
    if all_finite(result):
        return result, {}
    verdict = _judge(result, values, axes, used, 0)
    by_zero = (freedom == 0) & np.isfinite(squares)
    return result, {
        Kind.DIVIDE_BY_ZERO: by_zero & np.isinf(result),
        Kind.INVALID: np.where(by_zero, np.isnan(result), verdict[Kind.INVALID]),
        Kind.OVERFLOW: verdict[Kind.OVERFLOW] & ~by_zero,
    }


def _sum_of_squares(reduction: Reduction, values: Raw, axes: Shape, used: Any, count: Raw) -> Raw:
    dtype = reduction.accumulator
    mean: Raw = dtype.type(0)
    if not reduction.centred:
        total = np.add.reduce(_zeroed(values, used), axes, dtype, keepdims=True)
        mean = (total / np.reshape(count, total.shape if np.ndim(count) else ())).astype(dtype)
    gaps = np.asarray(np.subtract(values, mean, dtype=dtype, casting="unsafe"))
    if used is not True:
        np.copyto(gaps, 0, where=~used)
    squared = np.square(gaps, out=gaps) if dtype.kind != "c" else gaps.real**2 + gaps.imag**2
    return np.add.reduce(squared, axes)


def _position(reduction: Reduction, values: Raw, axes: Shape, used: Any, _: Parameters) -> Outcome:
    """`axes` is one axis or all of them, and the elements that are not used are NaN."""
    highest = reduction.reducer is Reducer.ARGMAX
    axis = axes[0] if len(axes) == 1 else None
    if used is True:
        return np.asarray((np.argmax if highest else np.argmin)(values, axis)), {}
    best = (np.fmax if highest else np.fmin).reduce(values, axes, keepdims=True)
    if np.isnan(best).any():
        raise ValueError("All-NaN slice encountered")
    return np.asarray(np.argmax(values == best, axis)), {}


def _judge(result: Raw, values: Raw, axes: Shape, used: Any, initial: Any) -> Verdict:
    suspect = ~np.isfinite(result) & ~np.isnan(initial)
    suspect &= ~_anywhere(np.isnan, values, axes, used, suspect)
    inf = _anywhere(np.isinf, values, axes, used, suspect) | np.isinf(initial)
    return {Kind.INVALID: suspect & inf & np.isnan(result), Kind.OVERFLOW: suspect & ~inf}


def _anywhere(test: np.ufunc, values: Raw, axes: Shape, used: Any, wanted: Raw) -> Raw:
    """Whether an output's inputs pass `test`. It is true, unlooked at, where not `wanted`."""
    found = np.expand_dims(~wanted, axes)
    for block in blocks(values.shape, memory_order(values)):
        kept = tuple(slice(None) if axis in axes else cut for axis, cut in enumerate(block))
        if not found[kept].all():
            passed = test(piece(values, block))
            if used is not True:
                passed &= piece(np.broadcast_to(used, values.shape), block)
            found[kept] |= passed.any(axes, keepdims=True)
    return found.squeeze(axes)


_REDUCERS: dict[Reducer, Callable[..., Outcome]] = {
    Reducer.FOLD: _fold,
    Reducer.EXTREME: _fold,
    Reducer.MEAN: _mean,
    Reducer.VARIANCE: _spread,
    Reducer.DEVIATION: _spread,
    Reducer.ARGMIN: _position,
    Reducer.ARGMAX: _position,
}
