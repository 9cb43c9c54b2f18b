"""Repeats a call on operands of known dtypes, where a cheap test proves it clean."""

import cmath
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from safearray._backends.cpu.blocks import BLOCK
from safearray._backends.cpu.elementwise import elementwise, run_blocks
from safearray._backends.cpu.evaluate import find_shortcut, trusts_flags
from safearray._backends.cpu.flags import FLAGGED, WATCHING, quietly
from safearray._backends.cpu.reduce import reduce
from safearray._backends.cpu.verdicts import all_finite
from safearray._ir.dtypes import Raw, Runner, Shape
from safearray._ir.lowering import Update
from safearray._ir.program import Program
from safearray._ir.reduction import Parameters, Reducer, Reduction
from safearray._ir.selection import Selection
from safearray._status.history import CLEAN, History

# Elements computed in vain, at most, when an operand broadcasts beyond its target.
_LARGEST_MISFIT = 1 << 23
_WRITTEN: Any = (), CLEAN
_watching = WATCHING.copy


def bind_elementwise(program: Program, _: Sequence[Raw], in_place: bool) -> Runner | None:
    shortcut = find_shortcut(program)
    if shortcut is None or (shortcut.rule and not shortcut.by_flags):
        return None if in_place else lambda raws: elementwise(program, raws)
    function, can_fault = shortcut.function, shortcut.rule is not None

    def run(raws: list[Raw]) -> Any:
        context = _watching()
        result = context.run(function, *raws)
        results = (result if type(result) is np.ndarray else np.asarray(result),)
        if can_fault and FLAGGED in context:
            return results, run_blocks(program, None, raws, results, None)
        return results, CLEAN

    def run_in_place(raws: list[Raw]) -> Any:
        target, other = raws
        if (size := target.size) > BLOCK or not target.flags.writeable:
            return None
        if size * other.size > _LARGEST_MISFIT and other.shape != target.shape:
            return None
        context = _watching()
        result = context.run(function, *raws)
        if (can_fault and FLAGGED in context) or result.shape != target.shape:
            return None
        target[...] = result
        return _WRITTEN

    return run_in_place if in_place else run


def bind_scatter(update: Update, selection: Selection, _: Raw) -> Runner | None:
    """The runner takes the target, one index array for its first axis, and the values."""
    assert update.op is not None
    program, at = update.program, update.op.function.at
    checked = [step for step in program.steps if step.rule]
    if selection.indices[0].dtype.kind == "u" or not all(trusts_flags(program, s) for s in checked):
        return None

    def run(raws: list[Raw]) -> Any:
        target, index, value = raws
        if not (0 < target.size <= BLOCK and target.flags.writeable):
            return None
        saved, context = target.copy(), _watching()
        try:
            context.run(at, target, index, value)
        except (IndexError, ValueError):  # raised before anything is written
            return None
        if checked and FLAGGED in context:
            # Other cells may be other threads'. An index within the target has changed with it.
            key = ... if np.may_share_memory(index, target) else index
            target[key] = saved[key]
            return None
        return _WRITTEN

    return run


def bind_reduce(
    reduction: Reduction, _: Any, axes: Shape, parameters: Parameters
) -> Callable[[Raw], tuple[Raw, History]]:
    def general(data: Raw) -> tuple[Raw, History]:
        return reduce(reduction, [data], axes, parameters)

    is_plain_fold = reduction.reducer is Reducer.FOLD and not reduction.program.steps
    if not is_plain_fold or reduction.accumulator != reduction.dtype:
        return general
    assert reduction.op is not None
    options = {"axis": axes, "dtype": reduction.dtype, "initial": parameters.initial}
    fold, checked = functools.partial(reduction.op.function.reduce, **options), reduction.checked

    def run(data: Raw) -> tuple[Raw, History]:
        if data.size <= BLOCK:  # small enough to do again if it is not clean
            result = quietly(fold, data)
            if not checked or (all_finite(result) if result.ndim else cmath.isfinite(result)):
                return np.asarray(result), CLEAN
        return general(data)

    return run
