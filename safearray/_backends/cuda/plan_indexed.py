"""Plans and runs the loops of `gather.cuh` and `scatter.cuh`.

Both walk the selection's shape. Their first operand is the indexed array, standing still along
the axes of the index shape; the kernel adds the indices to its address.
"""

from functools import partial
from typing import Any, Final, final

import numpy as np

from safearray._backends.cuda.geometry import (
    NO_LOCATOR,
    ceil_divide,
    locator,
    memory_order,
    row_of,
    rows_of,
    still,
    walk,
)
from safearray._backends.cuda.kernels import indexed_kernel
from safearray._backends.cuda.launcher import Functions, Launcher
from safearray._backends.cuda.overlap import reach
from safearray._backends.cuda.view import DeviceView, allocated, dense_strides, size_of
from safearray._backends.protocol import Outcome, outcome
from safearray._ir.dtypes import View
from safearray._ir.lowering import Update
from safearray._ir.program import Program
from safearray._ir.selection import Selection
from safearray._ir.table import CAST
from safearray._native import Size
from safearray._status.history import CLEAN, History
from safearray._status.origin import Check, Name, checks_named

_BIN_BYTES: Final[Size] = 32768  # as in scatter.cuh
# Binning pays once a block has this many updates for each bin that it must clear and flush.
_UPDATES_PER_BIN: Final[Size] = 4
_FEWEST_BINNED_UPDATES: Final[Size] = 1 << 14
_BINNING_BLOCKS_PER_PROCESSOR: Final[Size] = 3
_FEW_STEPS = 32  # in a program that is quick to compile twice

# Threads, packs and width.
_GATHERING = 256, 1, 4
_ROWS = 128, 1, 4
_ELEMENTS = 256, 1, 1
_COMPUTED_ELEMENTS = 256, 2, 1  # the second load hides the first's arithmetic
_BINNING = 512, 1, 4


class IndexedPlan:
    _launcher: Launcher
    _functions: Functions
    _cell_checks: tuple[Name, ...]
    _source_checks: tuple[Name, ...]

    def __init__(self, launcher: Launcher, program: Program, source: Program | None) -> None:
        self._launcher = launcher
        self._functions = Functions(launcher.runtime, partial(indexed_kernel, program, source))
        self._cell_checks, self._source_checks = program.checks, source.checks if source else ()

    def launch(
        self, selection: Selection, values: list[View], name: Name, pattern: list[Any], bins: Size
    ) -> History:
        """`values` broadcast against the selection. `pattern` has the policy and the tiling."""
        view: DeviceView = selection.view
        shape, index_shape, cells = selection.shape, selection.index_shape, selection.cells()
        standing = still(len(index_shape))
        rows = [_spliced(selection, view.strides, standing)]
        for index in selection.indices:
            rows.append(_along_entries(selection, row_of(index, index_shape)))
        rows += rows_of(values, shape)
        axes = memory_order(shape, rows)
        space, places, updates = walk(shape, rows, axes), NO_LOCATOR, NO_LOCATOR
        of_entries = _along_entries(selection, dense_strides(index_shape, 1, None))
        entries = locator(shape, of_entries, axes)
        if self._cell_checks:
            places = locator(shape, _spliced(selection, cells.strides, standing), axes)
        if self._source_checks:
            updates = locator(shape, dense_strides(shape, 1, None), axes)
        operands = [view, *selection.indices, *values]
        pattern += selection.mask is not None, tuple([index.dtype for index in selection.indices])
        pattern += space.ndim, entries.ndim, places.ndim, updates.ndim
        space.add_accesses(pattern, operands)
        function = self._functions.get(pattern)
        blocks = ceil_divide(space.size, function.tile)
        if bins:
            most: Size = self._launcher.processors * _BINNING_BLOCKS_PER_PROCESSOR
            blocks = min(blocks, most, space.size // (bins * _UPDATES_PER_BIN))

        checks = checks_named(self._cell_checks, cells.shape)
        checks.append(Check(name, index_shape))
        desk = self._launcher.begin(checks + checks_named(self._source_checks, shape))
        argument = desk.argument
        for operand in operands:
            argument.datum(operand)
        space.pack_walk(argument, 0)
        entries.pack_locator(argument, 0)
        places.pack_locator(argument, cells.offset)
        updates.pack_locator(argument, 0)
        argument.word(bins)
        argument.word(max(0, reach(view, False)))
        for axis in range(selection.axis, selection.axis + len(selection.indices)):
            argument.word(view.shape[axis])
            argument.word(view.strides[axis])
            argument.word(cells.strides[axis])
        desk.launch(function, blocks)
        return desk.finish()


@final
class GatherPlan(IndexedPlan):
    """Its program copies. The device must be current."""

    def run(self, selection: Selection, op: Name) -> Outcome:
        result = allocated(self._launcher.runtime, selection.view.dtype, selection.shape, None)
        if not result.size:
            return outcome(result, CLEAN)
        return outcome(result, self.launch(selection, [result], op, ["", _GATHERING], 0))


@final
class ScatterPlan(IndexedPlan):
    """The device must be current, the selection not empty, and no operand may overlap it."""

    _name: Name
    _policy: str
    _binned_policy: str
    _takes_rows: bool
    _elements: tuple[int, int, int]

    def __init__(self, launcher: Launcher, update: Update) -> None:
        source = update.source
        IndexedPlan.__init__(self, launcher, update.program, source)
        self._name = update.name
        self._policy, self._binned_policy = _policy(update, False), _policy(update, True)
        self._takes_rows = not self._policy.startswith("Swapping")
        is_short = source is not None and len(source.steps) < _FEW_STEPS
        self._elements = _COMPUTED_ELEMENTS if is_short else _ELEMENTS

    def run(self, selection: Selection, values: list[View]) -> History:
        if selection.mask is not None:
            values = [*values, selection.mask]
        bins = _bins(selection) if self._binned_policy != self._policy else 0
        if bins:
            return self.launch(selection, values, self._name, [self._binned_policy, _BINNING], bins)
        count: Size = len(selection.indices)
        has_rows = not count or selection.axis + count < selection.view.ndim
        tiling = _ROWS if has_rows and self._takes_rows else self._elements
        return self.launch(selection, values, self._name, [self._policy, tiling], 0)


def _bins(selection: Selection) -> Size:
    """How many bins would cover the target's memory, or 0 if they would not fit or pay."""
    view: DeviceView = selection.view
    updates = size_of(selection.shape)
    if not selection.indices or updates < _FEWEST_BINNED_UPDATES:
        return 0
    for step in view.strides:
        if step < 0 or step % view.itemsize:
            return 0
    span = reach(view, False)
    bins: Size = span // view.itemsize
    return bins if 0 < span <= _BIN_BYTES and updates >= 4 * _UPDATES_PER_BIN * bins else 0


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


def _spliced(
    selection: Selection, of_view: tuple[int, ...], of_entries: tuple[int, ...]
) -> tuple[int, ...]:
    """Strides over the selection's shape, from some over the view's and the index shape."""
    if len(of_view) == len(selection.indices):
        return of_entries
    return (
        of_view[: selection.axis] + of_entries + of_view[selection.axis + len(selection.indices) :]
    )


def _along_entries(selection: Selection, strides: tuple[int, ...]) -> tuple[int, ...]:
    return _spliced(selection, still(selection.view.ndim), strides)
