"""Writes and updates through index arrays."""

import contextlib
import functools
import math
import operator
from collections.abc import Callable, Sequence

import numpy as np

from safearray._backends.cpu.blocks import blocks, memory_order, piece
from safearray._backends.cpu.bounds import key_of, numpy_checks_bounds, out_of_bounds, without
from safearray._backends.cpu.elementwise import run_block, stretched
from safearray._backends.cpu.evaluate import block_size, evaluate, trusts_flags
from safearray._backends.cpu.flags import FLAGGED, WATCHING, quietly
from safearray._backends.cpu.replay import replay
from safearray._backends.cpu.tally import Tally, first_in_block
from safearray._ir.dtypes import Raw, is_inexact, limits
from safearray._ir.lowering import Update
from safearray._ir.selection import Selection
from safearray._status.fault import Kind
from safearray._status.history import CLEAN, History, merge
from safearray._status.origin import Check, Count


def scatter(update: Update, selection: Selection, values: Sequence[Raw]) -> History:
    if selection.mask is not None:
        if update.op is None and not update.program.steps:
            np.copyto(selection.view, values[0], where=selection.mask)
            return CLEAN
        selection, values = _mask_as_indices(selection, values)
    tally, of_source = Tally(), CLEAN
    if update.source is None:
        _scatter_within_bounds(update, selection, values, tally)
    else:
        of_source = _scatter_from_source(update, selection, values, tally)
    checks = [Check(name, selection.cells.shape) for name in update.program.checks]
    return merge(of_source, tally.history([*checks, Check(update.name, selection.index_shape)]))


def _scatter_from_source(
    update: Update, selection: Selection, inputs: Sequence[Raw], tally: Tally
) -> History:
    """Compute and apply the updates for a few entries of the index at a time, in their order."""
    source, view, shape = update.source, selection.view, selection.shape
    assert source is not None and selection.axis == 0
    index_shape, rank = selection.index_shape, len(selection.index_shape)
    inputs, indices = (
        [stretched(x.copy() if np.may_share_memory(x, view) else x, to) for x in arrays]
        for arrays, to in ((inputs, shape), (selection.indices, index_shape))
    )
    row = tuple(slice(0, extent) for extent in shape[rank:])
    entries = max(1, block_size(source) // max(1, math.prod(shape[rank:])))
    found, everywhere = Tally(), np.broadcast_to(True, shape)
    for block in blocks(index_shape, range(rank), entries):
        mask = piece(everywhere, block + row)
        args = [piece(x, block + row) for x in inputs]
        values = run_block(source, args, found, mask, shape, block + row)
        part = tuple(piece(index, block) for index in indices)
        first = functools.partial(first_in_block, index_shape, block)
        some = selection._replace(indices=part, index_shape=mask.shape[:rank])
        _scatter_within_bounds(update, some, values, tally, first)
    return found.history([Check(name, shape) for name in source.checks])


def _scatter_within_bounds(
    update: Update,
    selection: Selection,
    values: Sequence[Raw],
    tally: Tally,
    first: Callable[[Raw], int] = lambda bad: int(bad.argmax()),
) -> None:
    """Bad indices are tallied in the check that follows the program's."""
    if numpy_checks_bounds(selection):
        with contextlib.suppress(IndexError):
            return _apply(update, selection, values, tally)
    bad = out_of_bounds(selection)
    if count := int(np.count_nonzero(bad)):
        skipped = Count(Kind.OUT_OF_BOUNDS, count, first(bad), False, False)
        tally.add(len(update.program.checks), skipped)
        good = (*[slice(None)] * selection.axis, ~bad)
        values = [np.broadcast_to(value, selection.shape)[good] for value in values]
        selection = without(selection, bad)
    return _apply(update, selection, values, tally)


def _mask_as_indices(selection: Selection, values: Sequence[Raw]) -> tuple[Selection, list[Raw]]:
    assert selection.mask is not None
    mask = np.broadcast_to(selection.mask, selection.view.shape)
    indices = np.nonzero(mask)
    values = [np.broadcast_to(value, mask.shape)[mask] for value in values]
    return Selection(selection.view, 0, indices, indices[0].shape, selection.cells), values


def _apply(update: Update, selection: Selection, values: Sequence[Raw], tally: Tally) -> None:
    """Make the updates, or raise IndexError with nothing written."""
    if 0 in selection.shape:
        return
    if update.op is None:
        quietly(_assign, update, selection, values[0], tally)
    elif not _try_numpy(update, selection, values):
        quietly(_replay, update, selection, values, tally)


def _assign(update: Update, selection: Selection, value: Raw, tally: Tally) -> None:
    (value,), findings = evaluate(update.program, [None, value])
    positions: Raw = _positions(selection) if findings else None  # the write may change an index
    selection.view[key_of(selection)] = value
    if findings:
        everywhere = np.broadcast_to(True, selection.shape)
        tally.add_findings(findings, everywhere, lambda mask: int(positions[mask].min()))


def _try_numpy(update: Update, selection: Selection, values: Sequence[Raw]) -> bool:
    """Use `ufunc.at` if that is, or turns out to be, free of faults. Else change nothing."""
    assert update.op is not None
    program, view, key = update.program, selection.view, key_of(selection)
    if program.discards_imaginary:
        return False  # NumPy would warn a second time
    run = functools.partial(update.op.function.at, view, key, *values)
    if not program.checks or quietly(_is_harmless, update, view, values):
        quietly(run)
        return True
    checked = [step for step in program.steps if step.rule]
    if len(checked) > 1 or not trusts_flags(program, checked[0]):
        return False
    if any(np.may_share_memory(index, view) for index in selection.indices):
        return False  # the updates would change the index that undoing them needs
    is_sparse = math.prod(selection.shape) < view.size
    saved = (view[key] if is_sparse else view).copy()
    context = WATCHING.copy()
    context.run(run)
    if FLAGGED in context:
        view[key] = saved if is_sparse else saved[key]  # other cells may be other threads'
    return FLAGGED not in context


def _is_harmless(update: Update, view: Raw, values: Sequence[Raw]) -> bool:
    """Whether these are additions too small to push even the largest float to infinity."""
    assert update.op is not None
    if update.op.function not in (np.add, np.subtract) or not is_inexact(view.dtype):
        return False
    # Half an ulp of the largest value is at least this, from float16's 11 bits on.
    bound = limits(view.dtype)[1] * 2.0 ** (-54 if limits(view.dtype)[1] > 1e39 else -25)
    value = np.asarray(values[0])
    if value.dtype.char in "fd" and value.flags.forc:
        flat = value.ravel("K")
        return math.sqrt(flat @ flat) < bound / 2  # one pass, where min and max take two
    cuts = blocks(value.shape, memory_order(value))
    return all(float(np.abs(piece(value, cut) * 1.0).max()) < bound for cut in cuts)


def _positions(selection: Selection) -> Raw:
    """For each selected element, its flat position in the array that the user indexed."""
    _, offset, strides = selection.cells
    steps = map(operator.mul, _coordinates(selection), strides)
    return sum(steps, start=np.full(selection.shape, offset))


def _coordinates(selection: Selection) -> list[Raw]:
    """For each axis of the view, each selected element's coordinate. They broadcast together."""
    shape, indexed, rank = selection.view.shape, selection.indexed, len(selection.index_shape)
    before, after = shape[: indexed.start], shape[indexed.stop :]
    grids = np.indices((*before, *[1] * rank, *after), sparse=True)
    entries = [
        (index.astype(np.intp) % extent).reshape(index.shape + (1,) * len(after))
        for index, extent in zip(selection.indices, shape[indexed], strict=True)
    ]
    return [*grids[: len(before)], *entries, *grids[len(before) + rank :]]


def _replay(update: Update, selection: Selection, values: Sequence[Raw], tally: Tally) -> None:
    view, key = selection.view, key_of(selection)
    positions = _positions(selection).ravel()
    flat = [np.broadcast_to(value, selection.shape).ravel() for value in values]
    results = replay(update, positions, np.ravel(view[key]), flat, tally)
    view[key] = results.reshape(selection.shape)
