"""Plans and runs the map-reduce loop of `reduce.cuh`."""

from collections.abc import Callable
from typing import Final, final

import numpy as np

from safearray._backends.cuda.argument import Argument
from safearray._backends.cuda.codegen import Kernel
from safearray._backends.cuda.geometry import (
    VECTOR_BYTES,
    Walk,
    broadcast_shape,
    ceil_divide,
    has_axis,
    power_of_two,
    take_walk,
    vector_width,
    walk_without,
)
from safearray._backends.cuda.kernels import REDUCE_THREADS, most_elements
from safearray._backends.cuda.launcher import Functions, Launcher
from safearray._backends.cuda.view import DeviceView, allocated
from safearray._backends.protocol import Backend, Outcome, ReducePlan, outcome
from safearray._ir.dtypes import DType, Shape, View
from safearray._ir.recipes import POSITIONS, SPREADS
from safearray._ir.reduction import Parameters, Reducer, Reduction
from safearray._native import Size, acyclic, pooled
from safearray._status.history import CLEAN, History
from safearray._status.origin import Name, checks_of

_THREADS: Final[Size] = REDUCE_THREADS
_PACKS: Final[Size] = 4
_BLOCKS_PER_PROCESSOR: Final[Size] = 8
_UNITS_ACROSS: Final[Size] = 32  # a block's width, in packs, when it reduces down columns
_STEPS_PER_LANE: Final[Size] = 4  # enough work for a thread to outweigh merging it with the others
_SCRATCH_BYTES: Final[Size] = 1 << 20
_SHORTEST_VECTOR_ROW: Final[Size] = 32
_BYTE = np.dtype(np.uint8)


@final
@acyclic
@pooled
class _Split:
    """The walk as [outer][length][columns], and how threads cover it."""

    outer: Size
    length: Size
    columns: Size
    width: Size
    packs: Size
    units_across: Size
    lanes: Size  # the threads for each unit, which is one result or one pack of columns
    splits: Size  # the blocks for each unit
    split_length: Size  # the elements of `length` that each of those blocks takes

    def choose_packs(self, width: Size, most: Size, has_large_state: bool) -> None:
        if self.columns > 1:
            width = min(width, 4)  # each column of a pack has its own state
        elif self.length < _SHORTEST_VECTOR_ROW:
            width = 1
        packs: Size = min(_PACKS, 32 // width)
        if self.columns > 1 and self.columns % width:  # rows would start off the vectors' alignment
            width, packs = 1, 2 * _PACKS
        elif self.columns > 1 and has_large_state and width > 2:  # four would halve the occupancy
            width, packs = 2, 2 * _PACKS
        while packs * width > most:
            if packs > 1:
                packs //= 2
            else:
                width //= 2
        self.packs, self.width = packs, width
        self.units_across = ceil_divide(self.columns, width) if self.columns > 1 else 1

    def divide_work(self, processors: Size, most_splits: Size) -> None:
        step: Size = self.packs * (1 if self.columns > 1 else self.width)  # of one lane at a time
        steps: Size = max(1, ceil_divide(self.length, step))
        # Along a row, fewer than 8 lanes would not read whole cache lines together.
        fewest: Size = min(steps, 8 if self.columns == 1 else 1)
        self.lanes = self.lanes_for(max(steps // _STEPS_PER_LANE, fewest))
        wanted: Size = processors * _BLOCKS_PER_PROCESSOR // self.blocks()
        splits: Size = max(1, min(wanted, most_splits, steps // (self.lanes * _STEPS_PER_LANE)))
        split_steps: Size = ceil_divide(steps, splits * self.lanes) * self.lanes
        self.splits, self.split_length = ceil_divide(steps, split_steps), split_steps * step

    def gather_splits(self) -> None:
        """Plan the second launch, which merges the splits. Latency bounds it, so lanes are many."""
        short_turns: Size = min(_THREADS, power_of_two(self.splits // _STEPS_PER_LANE))
        self.lanes = max(self.lanes_for(self.splits), short_turns)
        self.splits, self.split_length = 1, 0

    def lanes_for(self, useful: Size) -> Size:
        across: Size = min(_UNITS_ACROSS, power_of_two(self.units_across))
        return min(_THREADS // across, power_of_two(useful))

    def blocks(self) -> Size:
        """Return the number of blocks for each split."""
        return ceil_divide(self.outer * self.units_across, _THREADS // self.lanes)

    def pack(self, argument: Argument, partials: Size) -> None:
        argument.divider(self.units_across)
        argument.word(self.outer)
        argument.word(self.length)
        argument.word(self.columns)
        argument.word(self.lanes)
        argument.word(self.splits)
        argument.word(self.split_length)
        argument.word(partials)


@final
class CudaReducePlan(ReducePlan):
    _launcher: Launcher
    _functions: Functions
    _dtype: DType
    _itemsize: Size
    _names: tuple[Name]
    _checks: tuple[Name, ...]
    _finds_position: bool
    _has_large_state: bool
    _keeps_c_order: bool  # in the result, as a product of matrices does
    _most_elements: Size
    _state_bytes: Size
    _width: Size  # of a pack, unless the inputs decide it

    def __init__(
        self,
        backend: Backend,
        launcher: Launcher,
        reduction: Reduction,
        describe: Callable[..., Kernel],
    ) -> None:
        self.backend, self._launcher = backend, launcher
        self._functions = Functions(launcher.runtime, describe)
        self._dtype, self._itemsize = reduction.dtype, reduction.dtype.itemsize
        self._names = (reduction.name,)
        self._checks = reduction.program.checks
        self._finds_position = reduction.reducer in POSITIONS
        self._has_large_state = self._finds_position or reduction.reducer in SPREADS
        self._keeps_c_order = reduction.reducer is Reducer.PRODUCTS
        self._most_elements = most_elements(reduction.program)
        self._width = VECTOR_BYTES // reduction.packed_as if reduction.packed_as else 0
        # No reducer's state is larger than this.
        largest = 3 * max(reduction.accumulator.itemsize, 4) + 8
        self._state_bytes = max(largest, reduction.dtype.itemsize)

    def stop_waiting(self) -> None:
        self._functions.waits = False

    def run(self, inputs: list[View], axes: Shape, parameters: Parameters) -> Outcome:
        launcher = self._launcher
        if not launcher.is_current():
            with self.backend.current():
                return self.run(inputs, axes, parameters)
        walk = take_walk(broadcast_shape(inputs), len(inputs) + 6)
        walk.add_all(inputs)
        walk.order_by_memory(0)
        if self._keeps_c_order:
            _sort_kept_axes(walk, axes)
        split = _group_axes(walk, axes, self._finds_position)
        results = walk_without(walk, axes)
        result = results.allocate(launcher.runtime, self._dtype, self._itemsize)
        history: History = CLEAN
        if result.size:
            history = self._launch(inputs, parameters, walk, split, results, result)
        results.release()
        walk.release()
        return outcome(result, history)

    def _launch(
        self,
        inputs: list[View],
        parameters: Parameters,
        walk: Walk,
        split: _Split,
        results: Walk,
        result: DeviceView,
    ) -> History:
        launcher = self._launcher
        width: Size = self._width or vector_width(inputs)
        split.choose_packs(width, self._most_elements, self._has_large_state)
        state_bytes: Size = result.size * self._state_bytes
        split.divide_work(launcher.processors, _SCRATCH_BYTES // state_bytes)
        states: DeviceView | None = None
        if split.splits > 1:
            states = allocated(launcher.runtime, _BYTE, 1, (state_bytes * split.splits,), None)
        last = checks_of(self._names, results.shape, None)
        context = launcher.begin(checks_of(self._checks, walk.shape, last))
        argument = context.argument
        argument.data(inputs)
        for operand in (result, states, parameters[0], parameters[1], parameters[2]):
            argument.datum(operand)
            walk.add_zero_row()
        after_data, rows = argument.length, walk.rows
        self._pack_walks(argument, inputs, walk, results, 1)
        argument.note(split.columns > 1)
        argument.note(split.packs)
        argument.note(split.width)
        function = context.function(self._functions)
        if function.least_rank:
            argument.length, walk.rows, results.rows = after_data, rows, 0
            self._pack_walks(argument, inputs, walk, results, function.least_rank)
        shared, partials = argument.length, split.splits
        split.pack(argument, 0)
        context.launch(function, split.blocks() * partials)
        if partials > 1:
            split.gather_splits()
            argument.length = shared
            split.pack(argument, partials)
            context.launch(function, split.blocks())
        return context.finish()

    def _pack_walks(
        self, argument: Argument, inputs: list[View], walk: Walk, results: Walk, least_rank: Size
    ) -> None:
        walk.pack(argument, inputs, least_rank)
        walk.pack_positions(argument, len(self._checks) > 0)
        results.pack_positions(argument, True)


def _sort_kept_axes(walk: Walk, axes: Shape) -> None:
    """Put the axes that are not reduced in C order, within the places that they have."""
    kept: Size = 0
    for place in range(walk.ndim):
        if not has_axis(axes, walk.order[place]):
            while has_axis(axes, kept):
                kept += 1
            walk.order[place], kept = kept, kept + 1


def _group_axes(walk: Walk, axes: Shape, in_c_order: bool) -> _Split:
    """Order the axes as [outer kept][reduced][inner kept], and return the three groups' sizes."""
    cut: Size = 0
    for place in range(walk.ndim):
        walk.spare[place] = walk.order[place]
        if walk.extents[walk.order[place]] > 1 and has_axis(axes, walk.order[place]):
            cut = place
    split: _Split = _Split.__new__(_Split)
    split.outer = split.length = split.columns = 1
    filled: Size = 0
    axis: Size
    for place in range(cut):
        axis = walk.spare[place]
        if not has_axis(axes, axis):
            walk.order[filled], filled = axis, filled + 1
            split.outer *= walk.extents[axis]
    for place in range(walk.ndim):
        axis = place if in_c_order else walk.spare[place]  # a position counts in C order
        if has_axis(axes, axis):
            walk.order[filled], filled = axis, filled + 1
            split.length *= walk.extents[axis]
    for place in range(cut, walk.ndim):
        axis = walk.spare[place]
        if not has_axis(axes, axis):
            walk.order[filled], filled = axis, filled + 1
            split.columns *= walk.extents[axis]
    return split
