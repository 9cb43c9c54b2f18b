"""Plans and runs the loops that go along one axis, which share `lines.cuh`.

The device must be current.
"""

from typing import Any, Final, final

import numpy as np

from safearray._backends.cuda.geometry import (
    Space,
    broadcast_shape,
    ceil_divide,
    locator,
    memory_order,
    power_of_two,
    product_over,
    rows_of,
    still,
    vector_width,
    walk,
)
from safearray._backends.cuda.kernels import LINE_THREADS
from safearray._backends.cuda.launcher import Function, Functions, Launcher
from safearray._backends.cuda.view import DeviceView, allocated, dense_strides
from safearray._backends.protocol import Outcome, outcome
from safearray._ir.chain import Chain
from safearray._ir.dtypes import DType, View
from safearray._ir.reduction import Parameters, Reduction
from safearray._native import Size
from safearray._status.history import CLEAN
from safearray._status.origin import Name, checks_named

_THREADS: Final[Size] = LINE_THREADS
_ITEMS: Final[Size] = 8  # the consecutive elements that a thread accumulates at a time
_BLOCKS_PER_PROCESSOR: Final[Size] = 8
_LINES_ACROSS: Final[Size] = 32  # a block's width when it runs down columns
_LONGEST_UNSHARED: Final[Size] = 32  # a line up to this long is one thread's
_STEPS_PER_SPLIT: Final[Size] = 4
_TOTAL_BYTES: Final[Size] = 32  # no total in `accumulate.cuh` is larger
_BYTE = np.dtype(np.uint8)


@final
class _Lines:
    """The walk as [outer][length][columns], and a result that is dense in the same order."""

    launcher: Launcher
    sources: list[View]
    indices: DeviceView | None
    result: DeviceView
    space: Space
    results: Space
    length: Size
    columns: Size
    segments: Size
    units: Size
    lanes: Size  # for each line
    splits: Size  # the blocks for each line
    split_length: Size  # what each of those takes

    def __init__(
        self,
        launcher: Launcher,
        sources: list[View],
        indices: DeviceView | None,
        axis: int | None,
        dtype: DType,
        cumulative: bool,
    ) -> None:
        self.launcher, self.sources, self.indices = launcher, sources, indices
        shape = broadcast_shape(sources)
        rows = rows_of(sources, shape)
        order = memory_order(shape, rows)
        result_shape, result_order = shape, order
        if axis is not None and indices is not None:
            result_shape = shape[:axis] + indices.shape + shape[axis + 1 :]
        elif axis is not None and not cumulative:
            result_shape = shape[:axis] + shape[axis + 1 :]
            result_order = [each - (each > axis) for each in order if each != axis]
        self.result = allocated(launcher.runtime, dtype, result_shape, result_order)
        self.results = locator(result_shape, dense_strides(result_shape, 1, None), result_order)
        if indices is not None:
            rows.append(still(len(shape)))
        rows.append(self.result.strides if cumulative else still(len(shape)))
        self.space = walk(shape, rows, order)
        self.length = 1 if axis is None else shape[axis]
        self.columns = product_over(
            shape, order if axis is None else order[order.index(axis) + 1 :]
        )
        self.segments = 1 if indices is None else indices.size
        self.units = self.segments * product_over(shape, [each for each in order if each != axis])
        self.lanes, self.splits, self.split_length = 1, 1, 0

    def use_lanes(self, useful: Size) -> None:
        across: Size = min(_LINES_ACROSS, power_of_two(self.columns))
        self.lanes = min(_THREADS // across, power_of_two(useful))

    def blocks(self) -> Size:
        """For each split."""
        return ceil_divide(self.units, _THREADS // self.lanes)

    def share_out(self) -> None:
        wanted: Size = self.launcher.processors * _BLOCKS_PER_PROCESSOR
        self.split_length = self.length
        fills_device = self.columns >= _LINES_ACROSS and self.blocks() >= wanted
        if fills_device or self.length <= _LONGEST_UNSHARED:
            return
        self.use_lanes(ceil_divide(self.length, _ITEMS))
        steps = ceil_divide(self.length, self.lanes * _ITEMS)
        splits: Size = max(1, min(wanted // self.blocks(), steps // _STEPS_PER_SPLIT))
        each = ceil_divide(steps, splits)
        self.splits, self.split_length = ceil_divide(steps, each), each * self.lanes * _ITEMS

    def launch(self, function: Function, names: tuple[Name, ...], parameters: Any) -> Outcome:
        """Twice if the lines are split: for the totals of the parts, and then for the results."""
        scratch = None
        if self.splits > 1:
            size = _TOTAL_BYTES * self.units * self.splits
            scratch = allocated(self.launcher.runtime, _BYTE, (size,), None)
        desk = self.launcher.begin(checks_named(names, self.result.shape))
        argument, indices = desk.argument, [] if self.indices is None else [self.indices]
        for operand in [*self.sources, *indices, self.result, scratch, *parameters[:2]]:
            argument.datum(operand)
        self.space.pack_walk(argument, 3)
        self.results.pack_locator(argument, 0)
        argument.divider(self.columns)
        argument.divider(self.segments)
        argument.word(self.length)
        argument.word(self.units)
        argument.word(0 if self.indices is None else self.indices.strides[0])
        argument.word(self.lanes)
        argument.word(self.splits)
        argument.word(self.split_length)
        if self.splits > 1:
            argument.word(1)
            desk.launch(function, self.blocks() * self.splits)
            argument.length -= 1
        argument.word(0)
        desk.launch(function, self.blocks() * self.splits)
        return outcome(self.result, desk.finish())


def accumulate(
    launcher: Launcher,
    functions: Functions,
    reduction: Reduction,
    data: View,
    axis: int,
    parameters: Parameters,
) -> Outcome:
    lines = _Lines(launcher, [data], None, axis, reduction.dtype, True)
    if not lines.result.size:
        return outcome(lines.result, CLEAN)
    operands = [data, lines.result]
    width: Size = 1 if lines.columns > 1 else min(_ITEMS, vector_width(operands))
    pattern = [lines.space.ndim, lines.results.ndim, _ITEMS // width, width]
    lines.space.add_accesses(pattern, operands)
    lines.share_out()
    names = (*reduction.program.checks, reduction.name)
    return lines.launch(functions.get(pattern), names, parameters)


def reduce_segments(
    launcher: Launcher,
    functions: Functions,
    reduction: Reduction,
    data: View,
    indices: View,
    axis: int,
    parameters: Parameters,
) -> Outcome:
    lines = _Lines(launcher, [data], indices, axis, reduction.dtype, False)
    if not lines.result.size:
        return outcome(lines.result, CLEAN)
    pattern = [lines.space.ndim, lines.results.ndim, lines.space.access(0, data)]
    lines.use_lanes(lines.length // lines.segments // _ITEMS)
    return lines.launch(functions.get(pattern), (reduction.name,), parameters)


def run_chain(
    launcher: Launcher,
    functions: Functions,
    chain: Chain,
    operands: list[View],
    axis: int | None,
    indices: View | None,
) -> Outcome:
    lines = _Lines(launcher, operands, indices, axis, chain.dtype, chain.cumulative)
    if not lines.result.size:
        return outcome(lines.result, CLEAN)
    pattern = [lines.space.ndim, lines.results.ndim, indices is not None]
    lines.space.add_accesses(pattern, operands)
    return lines.launch(functions.get(pattern), (chain.name,), (None, None))
