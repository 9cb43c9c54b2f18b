"""Reads through index arrays."""

import contextlib

import numpy as np

from safearray._backends.cpu.bounds import (
    key_of,
    numpy_checks_bounds,
    out_of_bounds,
    report,
    without,
)
from safearray._ir.dtypes import Raw, is_inexact
from safearray._ir.selection import Selection
from safearray._status.history import CLEAN, History


def gather(selection: Selection, op: str) -> tuple[Raw, History]:
    view = selection.view
    if numpy_checks_bounds(selection):
        with contextlib.suppress(IndexError):
            result = np.asarray(view[key_of(selection)])
            # NumPy takes a 0-d index array for an integer, which may give a view.
            return result if selection.index_shape else result.copy(), CLEAN
    bad = out_of_bounds(selection)
    inexact = is_inexact(view.dtype)
    result = np.full(selection.shape, np.nan if inexact else 0, view.dtype)
    result[(*[slice(None)] * selection.axis, ~bad)] = view[key_of(without(selection, bad))]
    return result, report(bad, op, nan=inexact and result.size > 0)
