"""Plans the loops of `gather.cuh` and `scatter.cuh`. Pure.

Both walk the selection's shape. Their first operand is the indexed array, standing still along
the axes of the index shape; the kernel adds the indices to its address.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from safearray._backends.cuda.codegen import Binding, Kernel, c_type
from safearray._backends.cuda.geometry import (
    Layout,
    Space,
    Strides,
    ceil_divide,
    dense_strides,
    locator,
    memory_order,
    words,
)
from safearray._backends.cuda.plan import (
    Allocation,
    Launch,
    Plan,
    Source,
    bind,
    by_value,
    strides_of,
    walk_constants,
)
from safearray._ir.lowering import Update, lower_cast
from safearray._ir.program import Program
from safearray._ir.selection import Selection
from safearray._ir.table import CAST
from safearray._status.origin import Check, Name

BIN_BYTES = 32768  # as in scatter.cuh
# Binning pays once a block has this many updates for each bin that it must clear and flush.
_UPDATES_PER_BIN = 4
_FEWEST_BINNED_UPDATES = 1 << 14
BINNING_BLOCKS_PER_PROCESSOR = 3
_FEW_STEPS = 32  # in a program that is quick to compile twice


class Tiling(NamedTuple):
    threads: int
    packs: int
    width: int

    def blocks(self, size: int) -> int:
        return ceil_divide(size, math.prod(self))


GATHERING = Tiling(256, 1, 4)
ROWS = Tiling(128, 1, 4)
ELEMENTS = Tiling(256, 1, 1)
COMPUTED_ELEMENTS = Tiling(256, 2, 1)  # the second load hides the first's arithmetic
BINNING = Tiling(512, 1, 4)


def plan_gather(selection: Selection, op: Name) -> Plan:
    """The arrays of `selection` are given as sources."""
    dtype, shape = selection.view.dtype, selection.shape
    checks = (Check(op, selection.index_shape),)
    results = (Allocation(dtype, shape, None),)
    if 0 in shape:
        return Plan((), checks, results)
    out = Layout(dtype, shape, dense_strides(shape, dtype.itemsize))
    launch = _launch(selection, lower_cast(dtype, dtype), [(out, "v0")], GATHERING, "")
    return Plan((launch,), checks, results)


def plan_scatter(
    update: Update, selection: Selection, values: Sequence[Source], processors: int
) -> Plan:
    checks = [Check(name, selection.cells.shape) for name in update.program.checks]
    checks.append(Check(update.name, selection.index_shape))
    source = update.source
    checks += [Check(name, selection.shape) for name in source.checks] if source else []
    operands = [(value, f"source{i}" if source else "v1") for i, value in enumerate(values)]
    if selection.mask is not None:
        operands.append((selection.mask, "mask"))
    size, bins = math.prod(selection.shape), _bins(selection)
    policy = _policy(update, binned=bins > 0)
    if policy.startswith("Binning"):
        launch = _launch(selection, update.program, operands, BINNING, policy, source, bins)
        most = min(processors * BINNING_BLOCKS_PER_PROCESSOR, size // (bins * _UPDATES_PER_BIN))
        launch = launch._replace(blocks=min(launch.blocks, most))
    else:
        has_rows = selection.indexed.stop < len(selection.view.shape) or not selection.indices
        elements = COMPUTED_ELEMENTS if source and len(source.steps) < _FEW_STEPS else ELEMENTS
        tiling = ROWS if has_rows and not policy.startswith("Swapping") else elements
        launch = _launch(selection, update.program, operands, tiling, policy, source)
    return Plan((launch,), tuple(checks))


def _bins(selection: Selection) -> int:
    """How many bins would cover the target's memory, or 0 if they would not fit or pay."""
    dtype, _, strides = selection.view
    if not selection.indices or any(step < 0 or step % dtype.itemsize for step in strides):
        return 0
    span = _reach(selection.view)
    bins = int(span // dtype.itemsize)
    enough = max(_FEWEST_BINNED_UPDATES, 4 * _UPDATES_PER_BIN * bins)
    return bins if 0 < span <= BIN_BYTES and math.prod(selection.shape) >= enough else 0


def _reach(view: Layout) -> int:
    """The bytes from the array's address to the end of its last cell in memory."""
    ahead = ((n - 1) * step for n, step in zip(view.shape, view.strides, strict=True) if step > 0)
    return max(0, sum(ahead) + view.dtype.itemsize)


def _policy(update: Update, binned: bool) -> str:
    if update.op is None:
        return "Storing<K>"
    program, ufunc = update.program, update.op.function
    step = next(step for step in program.steps if step.op is not CAST)
    cell, loop = program.dtypes[0], program.dtypes[step.args[0]]
    if cell.itemsize < 4 or cell.kind not in "iuf":
        return "Swapping<K>"
    if ufunc in (np.add, np.subtract) and loop.kind in ("f" if cell.kind == "f" else "iu"):
        return f"{'Binning' if binned else 'Adding'}<K, {int(ufunc is np.subtract)}>"
    if ufunc in (np.minimum, np.maximum) and loop == cell and cell.kind != "f":
        return f"Bounding<K, {int(ufunc is np.maximum)}>"
    return "Swapping<K>"


def _launch(
    selection: Selection,
    program: Program,
    operands: Sequence[tuple[Source, str]],
    tiling: Tiling,
    policy: str,
    source: Program | None = None,
    bins: int = 0,
) -> Launch:
    """A gather if there is no policy. `operands` broadcast against the selection's shape."""
    view, shape, index_shape = selection.view, selection.shape, selection.index_shape
    still = (0,) * len(index_shape)
    strides = [
        _spliced(selection, view.strides, still),
        *(_along_entries(selection, strides_of(i, index_shape)) for i in selection.indices),
        *(strides_of(operand, shape) for operand, _ in operands),
    ]
    axes = memory_order(len(shape), strides)
    space = Space(shape, tuple(strides)).permuted(axes).coalesced()
    entries = locator(shape, _along_entries(selection, dense_strides(index_shape)), axes)
    _, offset, cell_strides = selection.cells
    walked = axes if program.checks else ()
    cells = locator(shape, _spliced(selection, cell_strides, still), walked, offset)
    updates = locator(shape, dense_strides(shape), axes if source and source.checks else ())
    locators = {"ENTRY_NDIM": entries, "CELL_NDIM": cells, "UPDATE_NDIM": updates}

    sources = [view, *selection.indices, *(operand for operand, _ in operands)]
    indices = [f"index{i}" for i in range(len(selection.indices))]
    fields = ["cell", *indices, *(field for _, field in operands)]
    bindings = (Binding(0, "cell", "ADDRESS"), *bind(space, sources, fields)[1:])
    constants = ("INDICES", len(indices)), *((name, each.ndim) for name, each in locators.items())
    kernel = Kernel(
        loop="scatter" if policy else "gather",
        args="IndexedArgs",
        program=program,
        constants=walk_constants(space, *tiling) + constants,
        inputs=bindings if policy else bindings[:-1],
        outputs=() if policy else bindings[-1:],
        mask="true" if selection.mask is None else "mask",
        members=_members(selection, indices) + _source_members(source),
        policy=policy,
        source=source,
    )
    indexed = selection.indexed
    each_axis = zip(view.shape[indexed], view.strides[indexed], cell_strides[indexed], strict=True)
    indexed_axes = b"".join(words(*axis) for axis in each_axis) or words(0, 0, 0)
    geometry = space.pack() + b"".join(each.packed for each in locators.values())
    geometry += words(bins, _reach(view)) + indexed_axes
    blocks = tiling.blocks(math.prod(shape))
    return Launch(kernel, blocks, tiling.threads, by_value(sources), geometry)


def _spliced(selection: Selection, of_view: Strides, of_entries: Strides) -> Strides:
    """Strides over the selection's shape, from some over the view's and the index shape."""
    return of_view[: selection.axis] + of_entries + of_view[selection.indexed.stop :]


def _along_entries(selection: Selection, strides: Strides) -> Strides:
    return _spliced(selection, (0,) * len(selection.view.shape), strides)


def _members(selection: Selection, names: Sequence[str]) -> tuple[str, ...]:
    dtypes = [index.dtype if isinstance(index, Layout) else index for index in selection.indices]
    visits = " ".join(f"visit({i}, {name});" for i, name in enumerate(names))
    return (
        f"{c_type(selection.view.dtype)}* cell;",
        "bool mask;",
        *(f"{c_type(dtype)} {name};" for dtype, name in zip(dtypes, names, strict=True)),
        f"template <class F> void each_index(F visit) const {{ {visits} }}",
    )


def _source_members(source: Program | None) -> tuple[str, ...]:
    """Fields for the source's inputs, and what `prepare_pack` in scatter.cuh calls."""
    if source is None:
        return "bool prepare() { return false; }", "void report_source(Slot*, uint64) const {}"
    inputs = range(source.inputs)
    given = f"{{{', '.join(f'source{i}' for i in inputs)}}}"
    return (
        *(f"{c_type(source.dtypes[i])} source{i};" for i in inputs),
        f"bool prepare() {{ Source s; s.take({given}, nullptr); "
        "bool suspect = compute_and_screen(s); "
        "v1 = s.result(); return suspect; }",
        "void report_source(Slot* slots, uint64 position) const { "
        f"report_element<Source>(slots, {given}, nullptr, position); }}",
    )
