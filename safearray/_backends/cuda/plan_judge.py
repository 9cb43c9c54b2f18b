"""Plans and runs `judge.cuh`: one launch, which reads no witness if the result is finite."""

from functools import partial
from typing import Final, final

import numpy as np

from safearray._backends.cuda.argument import Argument
from safearray._backends.cuda.geometry import ceil_divide, take_walk, vector_width
from safearray._backends.cuda.kernels import TABLE_STEP, judge_kernel
from safearray._backends.cuda.launcher import Functions, Launcher
from safearray._backends.cuda.view import DeviceView, allocated, on_device
from safearray._ir.dtypes import DType, Shape
from safearray._ir.rules import Family
from safearray._ir.witness import Witness
from safearray._native import Size
from safearray._status.history import CLEAN, History
from safearray._status.origin import checks_of

_SEEN_NAN: Final[Size] = 1  # as in rules.cuh
_SEEN_INF: Final[Size] = 2
_TABLE_STEP: Final[Size] = TABLE_STEP
_SHORT_LINE: Final[Size] = 64
_SMALLEST_CHUNK: Final[Size] = 4096
_MOST_CHUNKS: Final[Size] = 512
# Each dtype's `Format` in judge.cuh, and its number of real parts. Any other is bfloat16.
_FORMATS: dict[DType, tuple[int, int]] = {
    np.dtype(code): entry
    for code, entry in zip("efdFD", [(0, 1), (2, 1), (3, 1), (2, 2), (3, 2)], strict=True)
}
_BFLOAT16 = 1, 1
_WORD = np.dtype(np.uint64)


@final
class JudgePlan:
    _launcher: Launcher
    _functions: Functions

    def __init__(self, launcher: Launcher, dtype: DType, family: Family) -> None:
        self._launcher = launcher
        self._functions = Functions(launcher.runtime, partial(judge_kernel, dtype, family))

    def run(self, result: DeviceView, witnesses: list[Witness], name: str) -> History:
        seen: Size = 0
        lines: list[Witness] = []
        witness: Witness
        for witness in witnesses:
            view = on_device(witness.view)
            if view is None and not np.isfinite(witness.view):
                seen |= _SEEN_NAN if np.isnan(witness.view) else _SEEN_INF
            elif view is not None and view.size:
                lines.append(witness)
        if seen & _SEEN_NAN:
            return CLEAN
        operands = [result]
        walk = take_walk(result.shape, 2)
        walk.add(result)
        walk.order_by_memory(0)
        context = self._launcher.begin(checks_of((name,), result.shape, None))
        argument = context.argument
        argument.datum(result)
        walk.pack(argument, operands)
        walk.pack_positions(argument, True)
        place_of_notes = argument.length
        argument.word(0)
        argument.stamp()
        argument.word(seen)
        argument.word(len(lines))
        table_start = argument.length
        notes: Size = 0
        for witness in lines:
            notes += _pack_witness(argument, witness, result.shape, notes)
        scratch: DeviceView
        if notes:
            scratch = allocated(self._launcher.runtime, _WORD, 8, (notes,), None)
            argument.point(place_of_notes, scratch)
            if self._launcher.is_recording():  # every replay has the same stamp
                scratch.clear()
        steps = max(1, ceil_divide(argument.length - table_start, _TABLE_STEP))
        argument.pad(table_start + steps * _TABLE_STEP)
        argument.note(steps)
        argument.note(vector_width(operands))
        function = context.function(self._functions)
        context.launch(function, ceil_divide(walk.size, function.tile))
        walk.release()
        return context.finish()


def _pack_witness(argument: Argument, witness: Witness, shape: Shape, first_note: Size) -> Size:
    """Write a `WitnessHeader` and its axes. Gives the number of notes that it needs."""
    view: DeviceView = witness.view
    outer: Size = view.ndim - witness.depth
    header = argument.length
    code, parts = _FORMATS.get(view.dtype, _BFLOAT16)
    argument.address(view)
    argument.word(code)
    argument.word(parts)
    argument.words(0, 0, 0)
    argument.word(0)
    argument.word(first_note)
    lines: Size = 1
    divisor: Size = 1
    axes: Size = 0
    for back in range(1, outer + 1):
        count: Size = view.shape[outer - back]
        stride: Size = view.strides[outer - back]
        extent: Size = shape[len(shape) - back]
        is_stretch: bool = witness.axis == -back
        if is_stretch or (count > 1 and stride):
            argument.words(divisor, extent, witness.start if is_stretch else 0)
            argument.word(count)
            argument.word(stride)
            lines, axes = lines * count, axes + 1
        divisor *= extent
    before_line = argument.length
    length = _pack_line(argument, view, outer)
    chunks: Size = 0
    if length > _SHORT_LINE:
        chunks = min(ceil_divide(length, _SMALLEST_CHUNK), _MOST_CHUNKS)
    argument.rewrite(header + 3, length)
    argument.rewrite(header + 4, axes)
    argument.rewrite(header + 5, (argument.length - before_line) // 2)
    argument.rewrite(header + 6, chunks)
    return lines * (1 + chunks) if chunks else 0


def _pack_line(argument: Argument, view: DeviceView, outer: Size) -> Size:
    """Write the fewest `LineAxis` that cover the axes from `outer` on. Gives the line's length."""
    axes: list[tuple[int, int, int]] = []
    for axis in range(outer, view.ndim):
        if view.shape[axis] > 1 and view.strides[axis]:
            axes.append((abs(view.strides[axis]), view.strides[axis], view.shape[axis]))
    axes.sort()
    length: Size = 1
    run: Size = 0
    step: Size = 0
    stride: Size
    extent: Size
    for _, stride, extent in axes:
        if run and stride == run * step:
            run *= extent
            argument.rewrite(argument.length - 2, run)
        else:
            run, step = extent, stride
            argument.word(run)
            argument.word(step)
        length *= extent
    return length
