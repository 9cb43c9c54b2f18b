"""Checked reductions. NumPy computes, and the inputs are looked at only if a result is suspect."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from safearray._backends.cpu.elements import Elements, Streamed, Whole
from safearray._backends.cpu.elementwise import elementwise
from safearray._backends.cpu.evaluate import evaluate
from safearray._backends.cpu.flags import quietly
from safearray._backends.cpu.tally import Finding, Tally
from safearray._backends.cpu.verdicts import Verdict, all_finite
from safearray._ir.dtypes import Raw, Shape, is_inexact
from safearray._ir.program import Program
from safearray._ir.reduction import Parameters, Reducer, Reduction
from safearray._ir.table import CAST
from safearray._status.fault import Kind
from safearray._status.history import CLEAN, History, merge
from safearray._status.origin import Check, Name


def reduce(
    reduction: Reduction, inputs: Sequence[Raw], axes: Shape, parameters: Parameters
) -> tuple[Raw, History]:
    reducer = _REDUCERS[reduction.reducer]
    if reduction.program.guards is None or not reduction.program.steps:
        values, used, mapped = values_of(reduction, inputs)
        result, verdict = quietly(
            reducer, reduction, Whole(reduction, values, axes, used), parameters
        )
    else:
        streamed = Streamed(reduction, inputs, axes, parameters.neutral)
        result, verdict = quietly(reducer, reduction, streamed, parameters)
        mapped = streamed.history()
    return result, merge(mapped, history_of_verdict(reduction.name, result, verdict))


def history_of_verdict(name: Name, result: Raw, verdict: Verdict) -> History:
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


def _fold(reduction: Reduction, elements: Elements, given: Parameters) -> Outcome:
    total = elements.total(given.initial)
    result = total.astype(reduction.dtype, copy=False)
    if reduction.reducer is Reducer.EXTREME and not all_finite(result):
        return result, {Kind.INVALID: np.isnan(result)}
    if not reduction.checked or all_finite(result):
        return result, {}
    return result, _judge(result, elements, given.initial)


def _mean(reduction: Reduction, elements: Elements, given: Parameters) -> Outcome:
    count = elements.count()
    total = elements.total(given.initial)
    if not is_inexact(total.dtype):
        result = np.asarray(total / np.maximum(count, 1)).astype(reduction.dtype)
        return result, {Kind.INVALID: np.asarray(count == 0)}
    result = np.asarray(total / count).astype(reduction.dtype, copy=False)
    if all_finite(result):
        return result, {}
    verdict = _judge(result, elements, 0)
    return result, {
        Kind.INVALID: verdict[Kind.INVALID] | (count == 0),
        Kind.OVERFLOW: verdict[Kind.OVERFLOW] & (count != 0),
    }


def _spread(reduction: Reduction, elements: Elements, given: Parameters) -> Outcome:
    count = elements.count()
    squares = elements.sum_of_squares(count)
    freedom = np.maximum(count - given.ddof, 0)
    divisor = np.where(freedom == 0, np.nan, freedom) if reduction.needs_freedom else freedom
    variance = (squares / divisor).astype(squares.dtype)
    result = np.sqrt(variance) if reduction.reducer is Reducer.DEVIATION else variance
    result = np.asarray(result).astype(reduction.dtype, copy=False)
    if all_finite(result):
        return result, {}
    verdict = _judge(result, elements, 0)
    by_zero = (freedom == 0) & np.isfinite(squares)
    return result, {
        Kind.DIVIDE_BY_ZERO: by_zero & np.isinf(result),
        Kind.INVALID: np.where(by_zero, np.isnan(result), verdict[Kind.INVALID]),
        Kind.OVERFLOW: verdict[Kind.OVERFLOW] & ~by_zero,
    }


def _position(reduction: Reduction, elements: Elements, _: Parameters) -> Outcome:
    return np.asarray(elements.position(reduction.reducer is Reducer.ARGMAX)), {}


def _judge(result: Raw, elements: Elements, initial: Any) -> Verdict:
    suspect = ~np.isfinite(result) & ~np.isnan(initial)
    suspect &= ~elements.anywhere(np.isnan, suspect)
    inf = elements.anywhere(np.isinf, suspect) | np.isinf(initial)
    return {Kind.INVALID: suspect & inf & np.isnan(result), Kind.OVERFLOW: suspect & ~inf}


_REDUCERS: dict[Reducer, Callable[..., Outcome]] = {
    Reducer.FOLD: _fold,
    Reducer.EXTREME: _fold,
    Reducer.MEAN: _mean,
    Reducer.VARIANCE: _spread,
    Reducer.DEVIATION: _spread,
    Reducer.ARGMIN: _position,
    Reducer.ARGMAX: _position,
}
