"""Finds the entries of index arrays that are out of bounds."""

import numpy as np

from safearray._backends.cpu.tally import Tally
from safearray._ir.dtypes import Raw
from safearray._ir.selection import Selection
from safearray._status.fault import Kind
from safearray._status.history import History
from safearray._status.origin import Check, Count, Name


def numpy_checks_bounds(selection: Selection) -> bool:
    """Whether NumPy would raise, before writing, for every bad index of this selection.

    It reads a huge uint64 as negative, and does not look at indices that select nothing.
    """
    wraps = any(index.dtype.kind == "u" and index.itemsize == 8 for index in selection.indices)
    return not wraps and 0 not in selection.shape


def out_of_bounds(selection: Selection) -> Raw:
    """A mask over the index shape."""
    bad = np.zeros(selection.index_shape, bool)
    extents = selection.view.shape[selection.indexed]
    for index, extent in zip(selection.indices, extents, strict=True):
        bad |= (index < -extent) | (index >= extent)
    return bad


def report(bad: Raw, op: Name, nan: bool = False) -> History:
    tally = Tally()
    if count := int(np.count_nonzero(bad)):
        tally.add(0, Count(Kind.OUT_OF_BOUNDS, count, int(bad.argmax()), nan, False))
    return tally.history([Check(op, bad.shape)])


def check_bounds(selection: Selection, op: Name) -> History:
    """The faults of the indices alone, with nothing read or written."""
    return report(out_of_bounds(selection), op)


def key_of(selection: Selection) -> tuple[Raw, ...]:
    """The selection as an index into its view."""
    return (*[slice(None)] * selection.axis, *selection.indices) or (...,)


def without(selection: Selection, bad: Raw) -> Selection:
    """The selection's good entries, along one axis."""
    indices = tuple(np.broadcast_to(index, bad.shape)[~bad] for index in selection.indices)
    return selection._replace(indices=indices, index_shape=indices[0].shape)
