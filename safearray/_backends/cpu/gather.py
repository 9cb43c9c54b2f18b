"""Reads through index arrays, and finds their entries that are out of bounds."""

from typing import Any

import numpy as np

from safearray._backends.cpu.tally import Tally
from safearray._backends.protocol import Outcome, outcome
from safearray._ir.dtypes import Raw, is_inexact
from safearray._ir.selection import Selection
from safearray._status.fault import Kind
from safearray._status.history import CLEAN, History
from safearray._status.origin import Count, Name, checks_of


def gather(selection: Selection, op: Name) -> Outcome:
    view = selection.view
    if numpy_checks_bounds(selection):
        try:
            result = view[key_of(selection)]
        except IndexError:
            pass
        else:
            # NumPy takes a 0-d index array for an integer, which may give a view.
            is_view = not selection.index_shape and len(selection.shape) > 0
            return outcome(result.copy() if is_view else result, CLEAN)
    bad = out_of_bounds(selection)
    inexact = is_inexact(view.dtype)
    result = np.full(selection.shape, np.nan if inexact else 0, view.dtype)
    result[(*[slice(None)] * selection.axis, ~bad)] = view[key_of(without(selection, bad))]
    return outcome(result, report(selection, bad, op, nan=inexact and result.size > 0))


def numpy_checks_bounds(selection: Selection) -> bool:
    """Whether NumPy would raise, before writing, for every bad index of this selection.

    It reads a huge uint64 as negative, and does not look at indices that select nothing.
    """
    for index in selection.indices:
        if index.dtype.kind == "u" and index.itemsize == 8:
            return False
    return 0 not in selection.shape


def out_of_bounds(selection: Selection) -> Raw:
    """A mask over the index shape."""
    bad = np.zeros(selection.index_shape, bool)
    extents = selection.view.shape[selection.indexed()]
    for index, extent in zip(selection.indices, extents, strict=True):
        bad |= (index < -extent) | (index >= extent)
    return bad


def count_bad(selection: Selection, bad: Raw, nan: bool, places: Any = None) -> Count:
    """Some entries are `bad`. `places` gives their positions, if the selection is only a block."""
    first = int(bad.argmax())
    extents = selection.view.shape[selection.indexed()]
    entry = [np.broadcast_to(index, bad.shape).item(first) for index in selection.indices]
    outside = [(i, n) for i, n in zip(entry, extents, strict=True) if not -n <= i < n]
    position = first if places is None else places(first)
    return Count(Kind.OUT_OF_BOUNDS, int(np.count_nonzero(bad)), position, nan, False, outside[0])


def report(selection: Selection, bad: Raw, op: Name, nan: bool = False) -> History:
    tally = Tally()
    if bad.any():
        tally.add(0, count_bad(selection, bad, nan))
    return tally.history(checks_of((op,), bad.shape, None))


def check_bounds(selection: Selection, op: Name) -> History:
    """The faults of the indices alone, with nothing read or written."""
    return report(selection, out_of_bounds(selection), op)


def key_of(selection: Selection) -> tuple[Raw, ...]:
    """The selection as an index into its view."""
    if not selection.axis:
        return selection.indices or (...,)
    return (slice(None),) * selection.axis + selection.indices


def without(selection: Selection, bad: Raw) -> Selection:
    """The selection's good entries, along one axis."""
    indices = tuple(np.broadcast_to(index, bad.shape)[~bad] for index in selection.indices)
    return selection.with_indices(indices, indices[0].shape)
