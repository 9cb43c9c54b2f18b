"""Plans the map-reduce loop of `reduce.cuh`. Pure."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from safearray._backends.cuda.codegen import Kernel, c_type
from safearray._backends.cuda.geometry import (
    Layout,
    Space,
    broadcast_shape,
    ceil_divide,
    dense_strides,
    dividers,
    locator,
    memory_order,
    words,
)
from safearray._backends.cuda.plan import (
    Allocation,
    Launch,
    Plan,
    Source,
    allocation,
    bind,
    by_value,
    fit_to_program,
    strides_of,
    vector_width,
    walk_constants,
)
from safearray._ir.dtypes import Shape
from safearray._ir.reduction import Reducer, Reduction
from safearray._status.origin import Check

THREADS = 256
PACKS = 4
BLOCKS_PER_PROCESSOR = 8
UNITS_ACROSS = 32  # a block's width, in packs, when it reduces down columns
STEPS_PER_LANE = 4  # enough work for a thread to outweigh merging it with the others
_SCRATCH_BYTES = 1 << 20
_SHORTEST_VECTOR_ROW = 32


class _Split(NamedTuple):
    """The walk as [outer][length][columns], and how threads cover it."""

    outer: int
    length: int
    columns: int
    width: int
    packs: int

    @property
    def units_across(self) -> int:
        return ceil_divide(self.columns, self.width) if self.columns > 1 else 1

    @property
    def step(self) -> int:
        """How far one lane advances along the reduced axis at a time."""
        return self.packs * (1 if self.columns > 1 else self.width)

    def blocks(self, lanes: int) -> int:
        return ceil_divide(self.outer * self.units_across, THREADS // lanes)

    def lanes(self, useful: int) -> int:
        across = min(UNITS_ACROSS, _power_of_two(self.units_across)) if self.columns > 1 else 1
        return min(THREADS // across, _power_of_two(useful))

    def pack(self, lanes: int, splits: int, split_length: int, partials: int) -> bytes:
        sizes = self.outer, self.length, self.columns, lanes, splits, split_length, partials
        return dividers(self.units_across) + words(*sizes)


def plan_reduce(
    reduction: Reduction, sources: Sequence[Source], axes: tuple[int, ...], processors: int
) -> Plan:
    """The results are the reduced array, without `axes`, and any scratch for partial states."""
    shape = broadcast_shape([source for source in sources if isinstance(source, Layout)])
    strides = [strides_of(source, shape) for source in sources]
    outer, reduced, columns = _group_axes(reduction, shape, memory_order(len(shape), strides), axes)
    kept = sorted(outer + columns)
    result_shape = tuple(shape[axis] for axis in kept)
    result_order = [kept.index(axis) for axis in outer + columns]
    result = allocation(reduction.dtype, result_shape, result_order)
    checks = (
        *(Check(name, shape) for name in reduction.program.checks),
        Check(reduction.name, result_shape),
    )
    if 0 in result_shape:
        return Plan((), checks, (result,))

    walk = outer + reduced + columns
    unstrided = [(0,) * len(shape)] * 5  # the result, the scratch space and three parameters
    space = Space(shape, (*strides, *unstrided)).permuted(walk).coalesced()
    sizes = [math.prod(shape[axis] for axis in group) for group in (outer, reduced, columns)]
    split = _choose_split(sizes[0], sizes[1], sizes[2], vector_width(sources))
    packs, width = fit_to_program(reduction.program, split.packs, split.width)
    split = split._replace(packs=packs, width=width)
    inputs = locator(shape, dense_strides(shape), walk if reduction.program.checks else ())
    results = locator(result_shape, dense_strides(result_shape), result_order)
    constants = (
        ("POSITION_NDIM", inputs.ndim),
        ("RESULT_NDIM", results.ndim),
        ("COLUMNS", sizes[2] > 1),
    )
    kernel = _kernel(reduction, space, sources, split, constants)

    def launch(lanes: int, splits: int, split_length: int, partials: int) -> Launch:
        geometry = space.pack() + inputs.packed + results.packed
        geometry += split.pack(lanes, splits, split_length, partials)
        scratch = False if splits > 1 or partials else None
        data = (*by_value(sources), False, scratch, True, True, True)
        return Launch(kernel, split.blocks(lanes) * splits, THREADS, data, geometry)

    # No reducer's state is larger than this.
    state_bytes = math.prod(result_shape) * (3 * max(reduction.accumulator.itemsize, 4) + 8)
    lanes, splits, split_length = _share_out(split, processors, _SCRATCH_BYTES // state_bytes)
    first = launch(lanes, splits, split_length, 0)
    if splits == 1:
        return Plan((first,), checks, (result,))
    states = Allocation(np.dtype(np.uint8), (state_bytes * splits,), None)
    return Plan((first, launch(split.lanes(splits), 1, 0, splits)), checks, (result, states))


def _group_axes(
    reduction: Reduction, shape: Shape, order: Sequence[int], axes: tuple[int, ...]
) -> tuple[list[int], list[int], list[int]]:
    """The kept axes outside the innermost reduced one, the reduced ones, and the rest."""
    reduced = [axis for axis in order if axis in axes]
    long = [position for position, axis in enumerate(order) if axis in axes and shape[axis] > 1]
    cut = long[-1] if long else 0
    if reduction.reducer in (Reducer.ARGMIN, Reducer.ARGMAX):
        reduced.sort()  # the answer is a position in C order
    outer = [axis for axis in order[:cut] if axis not in axes]
    return outer, reduced, [axis for axis in order[cut:] if axis not in axes]


def _choose_split(outer: int, length: int, columns: int, width: int) -> _Split:
    if columns > 1:
        width = min(width, 4)  # each column of a pack has its own state
        if columns % width:  # rows would start off the vectors' alignment
            return _Split(outer, length, columns, 1, 2 * PACKS)
    elif length < _SHORTEST_VECTOR_ROW:
        width = 1
    return _Split(outer, length, columns, width, min(PACKS, 32 // width))


def _share_out(split: _Split, processors: int, most_splits: int) -> tuple[int, int, int]:
    """The lanes for each unit, the blocks for each unit, and the length that each block takes."""
    steps = max(1, ceil_divide(split.length, split.step))
    # Along a row, fewer than 8 lanes would not read whole cache lines together.
    lanes = split.lanes(max(steps // STEPS_PER_LANE, min(steps, 8 if split.columns == 1 else 1)))
    wanted = processors * BLOCKS_PER_PROCESSOR // split.blocks(lanes)
    splits = max(1, min(wanted, most_splits, steps // (lanes * STEPS_PER_LANE)))
    split_steps = ceil_divide(steps, splits * lanes) * lanes
    return lanes, ceil_divide(steps, split_steps), split_steps * split.step


def _power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()


def _kernel(
    reduction: Reduction,
    space: Space,
    sources: Sequence[Source],
    split: _Split,
    constants: tuple[tuple[str, int], ...],
) -> Kernel:
    program, accumulator = reduction.program, c_type(reduction.accumulator)
    members = [f"using Result = {c_type(reduction.dtype)};"]
    if reduction.op:
        signature = f"static {accumulator} combine({accumulator} a, {accumulator} b)"
        members.append(f"{signature} {{ return ops::{reduction.op.name}(a, b); }}")
    spread = f"{int(reduction.centred)}, {int(reduction.needs_freedom)}"
    policies = {
        Reducer.FOLD: f"Fold<K, {accumulator}, {int(reduction.checked)}>",
        Reducer.EXTREME: f"Extreme<K, {accumulator}>",
        Reducer.MEAN: f"Mean<K, {accumulator}>",
        Reducer.VARIANCE: f"Variance<K, {accumulator}, false, {spread}>",
        Reducer.DEVIATION: f"Variance<K, {accumulator}, true, {spread}>",
        Reducer.ARGMIN: f"Position<K, {accumulator}, false>",
        Reducer.ARGMAX: f"Position<K, {accumulator}, true>",
    }
    return Kernel(
        loop="reduce",
        args="ReduceArgs",
        program=program,
        constants=walk_constants(space, THREADS, split.packs, split.width) + constants,
        inputs=bind(space, sources, [f"v{value}" for value in range(program.inputs)]),
        mask=" && ".join(f"v{value}" for value in program.outputs[1:]) or "true",
        members=tuple(members),
        policy=policies[reduction.reducer],
    )
