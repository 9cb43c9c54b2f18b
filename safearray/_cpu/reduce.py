"""Checked reductions. NumPy computes, and the inputs are looked at only if a result is suspect."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from safearray._cpu.blocks import blocks, memory_order, piece
from safearray._cpu.elementwise import elementwise
from safearray._cpu.flags import quietly
from safearray._cpu.tally import Finding, Tally
from safearray._cpu.verdicts import Verdict, all_finite
from safearray._ops.dtypes import Raw, Shape
from safearray._ops.program import Program
from safearray._ops.reduction import Parameters, Reducer, Reduction
from safearray._ops.table import CAST
from safearray._status.fault import Kind
from safearray._status.history import CLEAN, History, merge
from safearray._status.origin import Check


def reduce(
    reduction: Reduction, inputs: Sequence[Raw], axes: Shape, parameters: Parameters
) -> tuple[Raw, History]:
    (values, *conditions), mapped = _map(reduction.program, inputs)
    used = functools.reduce(np.logical_and, conditions) if conditions else True
    result, verdict = quietly(
        _REDUCERS[reduction.reducer], reduction, values, axes, used, parameters
    )
    if not verdict:
        return result, mapped
    tally, everywhere = Tally(), np.broadcast_to(True, result.shape)
    quietly(tally.add_findings, [Finding(0, verdict, result)], everywhere, _first)
    return result, merge(mapped, tally.history([Check(reduction.name, result.shape)]))


def _first(mask: Raw) -> int:
    return int(mask.argmax())


def _map(program: Program, inputs: Sequence[Raw]) -> tuple[Sequence[Raw], History]:
    """The values and conditions. A cast that cannot fault is left for NumPy to do as it goes."""
    if any(step.op is not CAST or step.rule for step in program.steps):
        return elementwise(program, inputs)
    source = {step.results[0]: step.args[0] for step in program.steps}
    return [inputs[source.get(value, value)] for value in program.outputs], CLEAN


Outcome = tuple[Raw, Verdict]


def _fold(reduction: Reduction, values: Raw, axes: Shape, used: Any, given: Parameters) -> Outcome:
    total = _total(reduction, values, axes, used, given.initial)
    result = total.astype(reduction.dtype, copy=False)
    if not reduction.checked or all_finite(result):
        return result, {}
    return result, _judge(result, values, axes, used, given.initial)


def _total(reduction: Reduction, values: Raw, axes: Shape, used: Any, initial: Any) -> Raw:
    assert reduction.op is not None
    fold = reduction.op.function.reduce
    return np.asarray(fold(values, axes, reduction.accumulator, initial=initial, where=used))


def _count(values: Raw, axes: Shape, used: Any) -> Raw:
    if used is True:
        return np.intp(math.prod(values.shape[axis] for axis in axes))
    return np.count_nonzero(np.broadcast_to(used, values.shape), axis=axes)


def _mean(reduction: Reduction, values: Raw, axes: Shape, used: Any, given: Parameters) -> Outcome:
    count = _count(values, axes, used)
    total = _total(reduction, values, axes, used, given.initial)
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
    count, dtype = _count(values, axes, used), reduction.accumulator
    total = np.add.reduce(values, axes, dtype, keepdims=True, where=used)
    mean = (total / np.reshape(count, total.shape if np.ndim(count) else ())).astype(dtype)
    gaps = np.asarray(np.subtract(values, mean, dtype=dtype, casting="unsafe"))
    squared = np.square(gaps, out=gaps) if dtype.kind != "c" else gaps.real**2 + gaps.imag**2
    squares = np.add.reduce(squared, axes, where=used)
    freedom = np.maximum(count - given.ddof, 0)
    variance = (squares / freedom).astype(squares.dtype)
    result = np.sqrt(variance) if reduction.reducer is Reducer.DEVIATION else variance
    result = np.asarray(result).astype(reduction.dtype, copy=False)
    if all_finite(result):
        return result, {}
    verdict = _judge(result, values, axes, used, 0)
    by_zero = (freedom == 0) & np.isfinite(squares)
    return result, {
        Kind.DIVIDE_BY_ZERO: by_zero & (squares != 0),
        Kind.INVALID: np.where(by_zero, squares == 0, verdict[Kind.INVALID]),
        Kind.OVERFLOW: verdict[Kind.OVERFLOW] & ~by_zero,
    }


def _position(reduction: Reduction, values: Raw, axes: Shape, used: Any, _: Parameters) -> Outcome:
    """`axes` is one axis or all of them."""
    highest = reduction.reducer is Reducer.ARGMAX
    axis = axes[0] if len(axes) == 1 else None
    if used is True:
        return np.asarray((np.argmax if highest else np.argmin)(values, axis)), {}
    best = (np.fmax if highest else np.fmin).reduce(values, axes, keepdims=True)
    result = np.asarray(np.argmax(values == best, axis))
    return result, {Kind.INVALID: np.asarray(~np.any(used, axes))}


def _judge(result: Raw, values: Raw, axes: Shape, used: Any, initial: Any) -> Verdict:
    nan = _anywhere(np.isnan, values, axes, used) | np.isnan(initial)
    inf = _anywhere(np.isinf, values, axes, used) | np.isinf(initial)
    return {
        Kind.INVALID: np.isnan(result) & inf & ~nan,
        Kind.OVERFLOW: ~np.isfinite(result) & ~inf & ~nan,
    }


def _anywhere(test: np.ufunc, values: Raw, axes: Shape, used: Any) -> Raw:
    found = np.zeros([1 if axis in axes else n for axis, n in enumerate(values.shape)], bool)
    used = np.broadcast_to(used, values.shape)
    for block in blocks(values.shape, memory_order(values)):
        kept = tuple(slice(None) if axis in axes else cut for axis, cut in enumerate(block))
        found[kept] |= np.any(test(piece(values, block)) & piece(used, block), axes, keepdims=True)
    return found.squeeze(axes)


_REDUCERS: dict[Reducer, Callable[..., Outcome]] = {
    Reducer.FOLD: _fold,
    Reducer.MEAN: _mean,
    Reducer.VARIANCE: _spread,
    Reducer.DEVIATION: _spread,
    Reducer.ARGMIN: _position,
    Reducer.ARGMAX: _position,
}
