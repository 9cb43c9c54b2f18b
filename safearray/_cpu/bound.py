"""Repeats a call on operands of known dtypes, where NumPy's flags prove it clean."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from safearray._cpu.blocks import BLOCK
from safearray._cpu.elementwise import elementwise, run_blocks
from safearray._cpu.evaluate import find_shortcut, trusts_flags
from safearray._cpu.flags import FLAGGED, WATCHING
from safearray._ops.dtypes import Raw, Runner
from safearray._ops.lowering import Update
from safearray._ops.program import Program
from safearray._ops.selection import Selection
from safearray._status.history import CLEAN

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
        target = raws[0]
        if target.size > BLOCK or raws[1].size > BLOCK or not target.flags.writeable:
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
            target[...] = saved
            return None
        return _WRITTEN

    return run
