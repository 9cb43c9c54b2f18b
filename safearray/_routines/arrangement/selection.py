"""Functions that find elements, or pick them by an index or a condition."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from safearray._core.casts import astype
from safearray._core.creation import as_tracked
from safearray._core.indexing import copy_into, getitem
from safearray._core.storage import wrap
from safearray._routines.arrangement.arguments import (
    beside_host,
    colocated,
    common_dtype,
    moved,
    on_host,
    positions,
    truth,
)
from safearray._routines.arrangement.copies import open_grid
from safearray._routines.arrangement.joins import stack
from safearray._routines.arrangement.shapes import broadcast_arrays, moveaxis, ravel
from safearray._routines.arrangement.taking import as_positions, bounded, take
from safearray._routines.registry import Group, implements, run
from safearray._status.policy import recorded_as


@implements(Group.MOVEMENT, np.nonzero)
def nonzero(a: Any) -> Any:
    x = as_tracked(a)
    if not x.ndim:
        raise ValueError("Calling nonzero on 0d arrays is not allowed; use np.atleast_1d first")
    return moved(lambda xp, data: xp.nonzero(data), truth(x))


@implements(Group.MOVEMENT, np.flatnonzero)
def flatnonzero(a: Any) -> Any:
    return nonzero(ravel(truth(as_tracked(a))))[0]


@implements(Group.MOVEMENT, np.argwhere)
def argwhere(a: Any) -> Any:
    return moved(lambda xp, data: xp.argwhere(data), truth(as_tracked(a)))


@implements(Group.VIEW, np.trim_zeros)
def trim_zeros(filt: Any, trim: str = "fb", axis: Any = None) -> Any:
    x, ends = as_tracked(filt), trim.lower()
    if ends not in ("fb", "bf", "f", "b"):
        raise ValueError(f"trim must be 'f', 'b' or 'fb', got {trim!r}")
    key, mask = [slice(None)] * x.ndim, truth(x)
    for i in range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim):
        used = flatnonzero(run(np.any, moveaxis(mask, i, 0), tuple(range(1, x.ndim))))
        if used.size:
            first, last = (int(used._data[end]) for end in (0, -1))
            key[i] = slice(first if "f" in ends else None, last + 1 if "b" in ends else None)
        else:
            key[i] = slice(0)
    return getitem(x, (*key, ...))


def key_along_axis(x: Any, indices: Any, axis: Any) -> tuple[Any, ...]:
    """The index arrays that pair each of `indices` with its own line of `x`."""
    axis, index = normalize_axis_index(axis, x.ndim), colocated(x, indices)[1]
    if index.dtype.kind not in "iu":
        raise IndexError(f"`indices` must be an integer array, got dtype {index.dtype}")
    if index.ndim != x.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    grid = open_grid([positions(x, 0 if i == axis else n) for i, n in enumerate(x.shape)])
    return (*grid[:axis], index, *grid[axis + 1 :])


@implements(Group.COMPOSED, np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    x = ravel(arr) if axis is None else as_tracked(arr)
    return getitem(x, key_along_axis(x, indices, axis or 0), "take_along_axis")


@implements(Group.COMPOSED, np.compress)
def compress(condition: Any, a: Any, axis: Any = None, out: Any = None) -> Any:
    mask = beside_host(condition)
    if mask.ndim != 1:
        raise ValueError("condition must be a 1-d array")
    with recorded_as("compress"):
        return take(a, flatnonzero(mask), axis, out)


@implements(Group.COMPOSED, np.extract)
def extract(condition: Any, arr: Any) -> Any:
    mask, x = colocated(condition, arr)
    with recorded_as("extract"):
        return take(x, flatnonzero(mask))


@implements(Group.COMPOSED, np.choose)
def choose(a: Any, choices: Any, out: Any = None, mode: str = "raise") -> Any:
    if not (operands := list(choices)):
        raise ValueError("choose needs at least one choice")
    index, *options = colocated(a, *operands)
    dtype, count = common_dtype(operands, options), len(options)
    np.broadcast_shapes(index.shape, *(x.shape for x in options))
    with recorded_as("choose"):
        index = bounded(as_positions(index), count, mode)
        if mode == "raise" and index.dtype.kind == "i":  # it does not count from the end
            index = run(np.where, index < 0, np.intp(count), index)
        table = stack(broadcast_arrays(*(astype(x, dtype, copy=False) for x in options)))
        result = getitem(table, (index, *open_grid([positions(table, n) for n in table.shape[1:]])))
        return result if out is None else copy_into(out, result)


@implements(Group.COMPOSED, np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    count, operands = len(condlist), [*choicelist, default]
    if not count or count != len(choicelist):
        raise ValueError("select needs one or more conditions, and a choice for each")
    arrays = colocated(*condlist, *operands)
    conditions, choices = arrays[:count], arrays[count:]
    if any(condition.dtype.kind != "b" for condition in conditions):
        raise TypeError("every entry of condlist should be a boolean array")
    dtype = common_dtype(operands, choices)
    with recorded_as("select"):
        *choices, result = (astype(x, dtype, copy=False) for x in choices)
        for condition, choice in zip(conditions[::-1], choices[::-1], strict=True):
            result = run(np.where, condition, choice, result)
    return result


@implements(Group.VIEW, np.ix_)
def ix_(*args: Any) -> Any:
    vectors = colocated(*args)
    if any(x.ndim != 1 for x in vectors):
        raise ValueError("Cross index must be 1 dimensional")
    vectors = [flatnonzero(x) if x.dtype.kind == "b" else x for x in vectors]
    return tuple(open_grid([x if x.size else astype(x, np.intp) for x in vectors]))


def within(index: Any, low: int, high: int) -> Any:
    """`index` as intp, with 0 and an out-of-bounds fault for each entry outside [low, high)."""
    outside = (index < low) | (index >= high)
    with index._backend.current():
        only_zero = wrap(index._backend.xp.zeros(1, np.intp), index._backend)
    zeros = getitem(only_zero, astype(outside, np.uint8))
    return run(np.where, outside, zeros, astype(index, np.intp, copy=False))


def _as_coordinates(x: Any) -> Any:
    if x.dtype.kind not in "biu":
        raise TypeError(f"only int indices permitted, got dtype {x.dtype}")
    return as_positions(x)


def _axes_from_fastest(ndim: int, order: str) -> range:
    if order not in ("C", "F"):
        raise ValueError(f"order must be 'C' or 'F', got {order!r}")
    return range(ndim) if order == "F" else range(ndim)[::-1]


@implements(Group.COMPOSED, np.unravel_index)
def unravel_index(indices: Any, shape: Any, order: str = "C") -> Any:
    extents = np.broadcast_shapes(on_host(shape))
    if isinstance(indices, int | np.integer):
        np.unravel_index(indices, extents)  # as ever, an integer out of range raises at once
    with recorded_as("unravel_index"):
        rest = within(_as_coordinates(as_tracked(indices)), 0, int(np.prod(extents)))
    coordinates = {}
    for axis in _axes_from_fastest(len(extents), order):
        rest, coordinates[axis] = divmod(rest, extents[axis] or 1)
    return tuple(coordinates[axis] for axis in range(len(extents)))


@implements(Group.COMPOSED, np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> Any:
    extents = np.broadcast_shapes(on_host(dims))
    coordinates = [_as_coordinates(x) for x in broadcast_arrays(*multi_index)]
    modes = [mode] * len(extents) if isinstance(mode, str) else mode
    if not len(coordinates) == len(modes) == len(extents) > 0:
        raise ValueError(f"multi_index and mode must be sequences of length {len(extents)}")
    flat: Any = 0
    with recorded_as("ravel_multi_index"):
        for axis in _axes_from_fastest(len(extents), order)[::-1]:
            n = extents[axis]
            flat = flat * n + within(bounded(coordinates[axis], n, modes[axis]), 0, n)
    return flat
