"""Functions that copy an array's elements, to other places or more than once."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from safearray._core import casts
from safearray._core.creation import as_tracked, asarray
from safearray._core.views import reshape
from safearray._ir.dtypes import Raw
from safearray._routines.arrangement.arguments import (
    colocated,
    inheriting,
    is_array,
    moved,
    peek,
)
from safearray._routines.arrangement.shapes import broadcast_arrays, diagonal, ravel
from safearray._routines.arrangement.taking import take
from safearray._routines.registry import Group, implements, run


@implements(Group.COMPOSED, np.astype)
def astype(x: Any, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Any:
    converted = casts.astype(as_tracked(x), dtype, copy=copy)
    return converted if device is None else asarray(converted, device=device)


@implements(Group.MOVEMENT, np.copy)
def copy(a: Any, order: Any = "K", subok: bool = False) -> Any:
    return asarray(a, copy=True, order=order)


@implements(Group.MOVEMENT, np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    x = as_tracked(a)
    if is_array(shift) and not as_tracked(shift)._backend.on_host:
        steps = casts.astype(as_tracked(shift), np.intp, copy=False)
        return moved(lambda xp, data, by: xp.roll(data, by, axis), x, steps)
    return inheriting(moved(lambda xp, data: xp.roll(data, peek(shift), axis), x), shift)


def _half_turn(x: Any, axes: Any, sign: int) -> Any:
    array = as_tracked(x)
    axes = tuple(range(array.ndim) if axes is None else np.atleast_1d(axes).tolist())
    return roll(array, [sign * (array.shape[i] // 2) for i in axes], axes) if axes else copy(array)


@implements(Group.MOVEMENT, np.fft.fftshift)
def fftshift(x: Any, axes: Any = None) -> Any:
    return _half_turn(x, axes, 1)


@implements(Group.MOVEMENT, np.fft.ifftshift)
def ifftshift(x: Any, axes: Any = None) -> Any:
    return _half_turn(x, axes, -1)


@implements(Group.MOVEMENT, np.tile)
def tile(A: Any, reps: Any) -> Any:
    counts = np.broadcast_shapes(peek(reps))
    return inheriting(moved(lambda xp, data: xp.tile(data, counts), A), reps)


@implements(Group.MOVEMENT, np.repeat)
def repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    x = as_tracked(a)
    if axis is None or not x.ndim:
        x = ravel(x)
    axis = normalize_axis_index(axis or 0, x.ndim)
    if is_array(repeats) and not as_tracked(repeats)._backend.on_host:
        return moved(lambda xp, data, counts: xp.repeat(data, counts, axis), x, repeats)
    counts = peek(repeats)
    if x._backend.on_host or type(counts) is int:
        return inheriting(moved(lambda xp, data: xp.repeat(data, counts, axis), x), repeats)
    # CuPy would upload the counts, and then wait for their sum.
    return inheriting(take(x, np.repeat(np.arange(x.shape[axis]), counts), axis), repeats)


@implements(Group.MOVEMENT, np.resize)
def resize(a: Any, new_shape: Any) -> Any:
    flat, shape = ravel(a), np.broadcast_shapes(peek(new_shape))
    size = math.prod(shape)
    if not flat.size or not size:
        result = moved(lambda xp, data: xp.zeros(shape, data.dtype), flat)
    else:
        result = reshape(tile(flat[:size], -(-size // flat.size))[:size], shape)
    return inheriting(result, new_shape)


@implements(Group.MOVEMENT, np.diag)
def diag(v: Any, k: Any = 0) -> Any:
    x, offset = as_tracked(v), int(k)
    if x.ndim == 2:
        return diagonal(x, offset)
    if x.ndim != 1:
        raise ValueError("Input must be 1- or 2-d.")

    def spread(xp: Any, data: Raw) -> Raw:
        n = data.size + abs(offset)
        flat = xp.zeros(n * n, data.dtype)
        flat[offset if offset >= 0 else -offset * n :: n + 1][: data.size] = data
        return flat.reshape(n, n)

    return moved(spread, x)


@implements(Group.MOVEMENT, np.diagflat)
def diagflat(v: Any, k: Any = 0) -> Any:
    return diag(ravel(v), k)


def _below(x: Any, k: int) -> Raw:
    """Where a matrix's elements are on or below its diagonal `k`."""
    with x._backend.current():
        return x._backend.xp.tri(*x.shape[-2:], k=k, dtype=bool)


@implements(Group.MOVEMENT, np.tril)
def tril(m: Any, k: Any = 0) -> Any:
    x = as_tracked(m)
    return run(np.where, _below(x, int(k)), x, x.dtype.type(0))


@implements(Group.MOVEMENT, np.triu)
def triu(m: Any, k: Any = 0) -> Any:
    x = as_tracked(m)
    return run(np.where, _below(x, int(k) - 1), x.dtype.type(0), x)


def open_grid(vectors: list[Any]) -> list[Any]:
    """Each array, flattened and laid along an axis of its own."""
    ndim = len(vectors)
    return [
        reshape(x, [x.size if axis == place else 1 for axis in range(ndim)])
        for place, x in enumerate(vectors)
    ]


@implements(Group.MOVEMENT, np.meshgrid)
def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing must be 'xy' or 'ij', got {indexing!r}")
    grids = open_grid(colocated(*xi))
    if indexing == "xy" and len(grids) > 1:
        grids = [run(np.swapaxes, grid, 0, 1) for grid in grids]
    full = grids if sparse else broadcast_arrays(*grids)
    return tuple(casts.copy_of(grid, "C") if copy else grid for grid in full)
