"""Plans the loops that run along one axis, which share `lines.cuh`. Pure."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from safearray._backends.cuda.codegen import Kernel, c_type
from safearray._backends.cuda.geometry import (
    Layout,
    Locator,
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
    strides_of,
    vector_width,
    walk_constants,
)
from safearray._ir.chain import Chain
from safearray._ir.dtypes import DType, Shape, is_inexact
from safearray._ir.reduction import Reduction
from safearray._status.origin import Check, Name

THREADS = 256
ITEMS = 8  # the consecutive elements that a thread accumulates at a time
BLOCKS_PER_PROCESSOR = 8
_LINES_ACROSS = 32  # a block's width when it runs down columns
_LONGEST_UNSHARED = 32  # a line up to this long is one thread's
_STEPS_PER_SPLIT = 4
_TOTAL_BYTES = 32  # no total in `accumulate.cuh` is larger


class _Lines(NamedTuple):
    """The walk as [outer][length][columns], and a result that is dense in the same order."""

    sources: tuple[Source, ...]
    indices: Layout | None
    space: Space
    length: int
    columns: int
    segments: int
    units: int
    result: Layout
    result_order: tuple[int, ...]

    def constants(self, packs: int = 1, width: int = 1) -> tuple[tuple[str, int], ...]:
        own = ("RESULT_NDIM", self._results().ndim), ("SEGMENTED", self.indices is not None)
        return walk_constants(self.space, THREADS, packs, width) + own

    def lanes(self, useful: int) -> int:
        across = min(_LINES_ACROSS, _power_of_two(self.columns))
        return min(THREADS // across, _power_of_two(useful))

    def blocks(self, lanes: int) -> int:
        return ceil_divide(self.units, THREADS // lanes)

    def launch(
        self, kernel: Kernel, lanes: int = 1, splits: int = 1, span: int = 0, totals: bool = False
    ) -> Launch:
        index_stride = self.indices.strides[0] if self.indices else 0
        sizes = self.length, self.units, index_stride, lanes, splits, span, totals
        geometry = self.space.pack() + self._results().packed
        geometry += dividers(self.columns, self.segments) + words(*sizes)
        data = (*by_value(self.sources), *[False] * bool(self.indices), False, False, True, True)
        return Launch(kernel, self.blocks(lanes) * splits, THREADS, data, geometry)

    def plan(self, launches: Sequence[Launch], checks: Sequence[Name], scratch: int = 0) -> Plan:
        shape = self.result.shape
        results = (
            allocation(self.result.dtype, shape, self.result_order),
            Allocation(np.dtype(np.uint8), (scratch,), None),
        )
        named = tuple(Check(name, shape) for name in checks)
        return Plan(() if 0 in shape else tuple(launches), named, results)

    def _results(self) -> Locator:
        return locator(self.result.shape, dense_strides(self.result.shape), self.result_order)


def plan_lines(
    work: Reduction | Chain,
    sources: Sequence[Source],
    indices: Layout | None,
    axis: int | None,
    processors: int,
) -> Plan:
    """A chain, or else a reduction: of the segments that start at `indices`, or of each prefix."""
    if isinstance(work, Chain):
        return _plan_chain(work, sources, indices, axis)
    (source,) = sources
    assert isinstance(source, Layout)
    assert axis is not None
    if indices:
        return _plan_segments(work, source, indices, axis)
    return _plan_accumulate(work, source, axis, processors)


def _lay_out(
    sources: Sequence[Source],
    axis: int | None,
    dtype: DType,
    indices: Layout | None = None,
    cumulative: bool = False,
) -> _Lines:
    shape = broadcast_shape([source for source in sources if isinstance(source, Layout)])
    strides = [strides_of(source, shape) for source in sources]
    order = memory_order(len(shape), strides)
    result_shape, result_order = _result_layout(shape, order, axis, indices, cumulative)
    result = Layout(dtype, result_shape, dense_strides(result_shape, dtype.itemsize, result_order))
    unstrided = (0,) * len(shape)
    strides += [unstrided] * bool(indices)
    strides += [result.stretched(shape) if cumulative else unstrided, *[unstrided] * 3]
    inner = order if axis is None else order[order.index(axis) + 1 :]
    segments = indices.shape[0] if indices else 1
    return _Lines(
        tuple(sources),
        indices,
        Space(shape, tuple(strides)).permuted(order).coalesced(),
        length=1 if axis is None else shape[axis],
        columns=math.prod(shape[each] for each in inner),
        segments=segments,
        units=segments * math.prod(n for each, n in enumerate(shape) if each != axis),
        result=result,
        result_order=result_order,
    )


def _result_layout(
    shape: Shape, order: Shape, axis: int | None, indices: Layout | None, cumulative: bool
) -> tuple[Shape, Shape]:
    if axis is None or cumulative:
        return shape, order
    if indices:
        return (*shape[:axis], *indices.shape, *shape[axis + 1 :]), order
    kept = tuple(each - (each > axis) for each in order if each != axis)
    return shape[:axis] + shape[axis + 1 :], kept


def _plan_accumulate(reduction: Reduction, source: Layout, axis: int, processors: int) -> Plan:
    lines = _lay_out([source], axis, reduction.dtype, cumulative=True)
    checks = (*reduction.program.checks, reduction.name)
    if 0 in source.shape:
        return lines.plan((), checks)
    width = 1 if lines.columns > 1 else min(ITEMS, vector_width([source, lines.result]))
    assert reduction.op is not None
    scales = reduction.op.function is np.multiply and is_inexact(reduction.accumulator)
    read, written = bind(lines.space, [source, lines.result], ["v0", "out"])
    kernel = Kernel(
        loop="accumulate",
        args="LineArgs",
        program=reduction.program,
        constants=(*lines.constants(ITEMS // width, width), ("CHECKED", reduction.checked)),
        inputs=(read,),
        outputs=(written,),
        mask=" && ".join(f"v{value}" for value in reduction.program.outputs[1:]) or "true",
        members=(*_fold_members(reduction), "Result out;"),
        policy=f"{'ScaledProduct' if scales else 'PlainTotal'}<K, {c_type(reduction.accumulator)}>",
    )
    lanes, splits, span = _share_out(lines, processors)
    phases = (True, False) if splits > 1 else (False,)
    launches = [lines.launch(kernel, lanes, splits, span, totals) for totals in phases]
    return lines.plan(launches, checks, _TOTAL_BYTES * lines.units * splits * (splits > 1))


def _share_out(lines: _Lines, processors: int) -> tuple[int, int, int]:
    """The lanes for each line, the blocks for each line, and the length that each block takes."""
    wanted = processors * BLOCKS_PER_PROCESSOR
    fills_device = lines.columns >= _LINES_ACROSS and lines.blocks(1) >= wanted
    if fills_device or lines.length <= _LONGEST_UNSHARED:
        return 1, 1, lines.length
    lanes = lines.lanes(ceil_divide(lines.length, ITEMS))
    steps = ceil_divide(lines.length, lanes * ITEMS)
    splits = max(1, min(wanted // lines.blocks(lanes), steps // _STEPS_PER_SPLIT))
    steps_each = ceil_divide(steps, splits)
    return lanes, ceil_divide(steps, steps_each), steps_each * lanes * ITEMS


def _plan_segments(reduction: Reduction, source: Layout, indices: Layout, axis: int) -> Plan:
    lines = _lay_out([source], axis, reduction.dtype, indices)
    kernel = Kernel(
        loop="segments",
        args="LineArgs",
        program=reduction.program,
        constants=lines.constants(),
        inputs=bind(lines.space, [source], ["v0"]),
        members=_fold_members(reduction),
        policy=f"Fold<K, {c_type(reduction.accumulator)}, {int(reduction.checked)}>",
    )
    lanes = lines.lanes(lines.length // max(1, lines.segments) // ITEMS)
    return lines.plan([lines.launch(kernel, lanes)], [reduction.name])


def _plan_chain(
    chain: Chain, sources: Sequence[Source], indices: Layout | None, axis: int | None
) -> Plan:
    lines = _lay_out(sources, axis, chain.dtype, indices, chain.cumulative)
    seeded, masked = len(sources) > 1, len(sources) > 2
    element, *others = bind(lines.space, sources, ["v1", "initial", "mask"][: len(sources)])
    members = [f"using Result = {c_type(chain.dtype)};", "Result initial;", "bool mask;"]
    if seeded:  # it is read once, even where there is no element to read
        access = "REPEAT" if isinstance(sources[1], Layout) else "VALUE"
        members.append(f"using Initial = Operands<Operand<1, K, Result, &K::initial, {access}>>;")
    kernel = Kernel(
        loop="chain",
        args="LineArgs",
        program=chain.step,
        constants=(*lines.constants(), ("SEEDED", seeded), ("CUMULATIVE", chain.cumulative)),
        inputs=(element, *others[1:]),
        mask="mask" if masked else "true",
        members=tuple(members),
    )
    return lines.plan([lines.launch(kernel)], [chain.name])


def _fold_members(reduction: Reduction) -> tuple[str, ...]:
    assert reduction.op is not None
    held = c_type(reduction.accumulator)
    combine = (
        f"static {held} combine({held} a, {held} b) {{ return ops::{reduction.op.name}(a, b); }}"
    )
    return f"using Result = {c_type(reduction.dtype)};", combine


def _power_of_two(at_least: int) -> int:
    return 1 << max(0, at_least - 1).bit_length()
