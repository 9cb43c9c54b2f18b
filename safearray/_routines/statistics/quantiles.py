"""Medians, quantiles and percentiles, with and without NaN, by sorting."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from safearray._core.creation import as_tracked, move
from safearray._core.indexing import copy_into
from safearray._core.storage import Tracked
from safearray._ir.dtypes import DType, is_inexact
from safearray._routines.arguments import device_of, is_literal, placed, staged
from safearray._routines.hints import Array, Axes, Casting
from safearray._routines.judging import conclude, invalid_where, vetted
from safearray._routines.registry import Function, judged, run
from safearray._routines.results import created, scalar_if_0d
from safearray._routines.statistics.averages import aligned_weights
from safearray._routines.statistics.ranks import locate
from safearray._status.callsite import is_called_from
from safearray._status.policy import unrecorded
from safearray._status.silences import EXPECT_EMPTY_SLICES


class _Lanes:
    """An array's lanes, the sets of elements that each reduce to one value, as sorted rows.

    `count`, and all else that has one value for each lane, has the shape of the reduced array.
    """

    def __init__(
        self, a: Array, axis: Axes, keepdims: bool, skip_nan: bool, weights: Array | None
    ) -> None:
        axes = normalize_axis_tuple(range(a.ndim) if axis is None else axis, a.ndim)
        self.length = math.prod(a.shape[axis] for axis in axes)
        kept = (1 if i in axes else n for i, n in enumerate(a.shape) if keepdims or i not in axes)
        self.shape = tuple(kept)
        self.skips_nan = skip_nan and is_inexact(a.dtype)
        self._numbers = created(a, "arange", math.prod(self.shape)).reshape(self.shape)

        def flattened(x: Any) -> Any:
            x = np.moveaxis(np.broadcast_to(x, a.shape), sorted(axes), range(-len(axes), 0))
            return x.reshape(self._numbers.size, self.length)

        if weights is None:
            self.values: Any = np.sort(flattened(a))
        else:
            weights = aligned_weights(weights, a, None if axis is None else axes)
            order = np.argsort(values := flattened(a))
            self.values = np.take_along_axis(values, order, 1)
            self.weights = np.take_along_axis(flattened(weights), order, 1)
        self.count: Any = self.length
        if self.skips_nan:
            self.count = self.length - np.isnan(self.values).sum(1).reshape(self.shape)

    def on_device(self, x: object) -> Any:
        return move(x, self.values._backend) if isinstance(x, Tracked) else x

    def pick(self, table: Array, index: object) -> Any:
        """Return each lane's entry at `index`, from a table that has the shape of `values`."""
        return table[self._numbers, index]

    def at(self, rank: Any) -> Any:
        """Return each lane's value at `rank`, clipped. A NaN that is not skipped spoils it."""
        rank = np.maximum(np.minimum(rank, self.count - 1), 0)
        values = self.pick(self.values, self.on_device(rank))
        if self.skips_nan or not is_inexact(values.dtype):
            return values
        last = self.values[:, -1].reshape(self.shape)
        return np.where(np.isnan(last), last, values)

    def finish(self, result: Array, out: object, casting: Casting = "unsafe") -> Any:
        if self.skips_nan and not is_called_from(
            EXPECT_EMPTY_SLICES
        ):  # a lane may have been all NaN
            result = invalid_where(result, self.count == 0)
        return scalar_if_0d(result) if out is None else copy_into(out, result, casting)


def _median_of(skip_nan: bool) -> Function:
    def median(
        a: Any,
        axis: Axes = None,
        out: Any = None,
        overwrite_input: bool = False,
        keepdims: bool = False,
    ) -> Any:
        a = as_tracked(a)
        if not a.size:
            return run(np.mean, a, axis, out=out, keepdims=keepdims)
        lanes = _Lanes(a, axis, keepdims, skip_nan, None)
        middles = [lanes.at((lanes.count - 1) // 2)]
        if lanes.skips_nan or lanes.length % 2 == 0:
            middles.append(lanes.at(lanes.count // 2))
        with unrecorded():
            result = np.stack(middles).mean(0)
            if lanes.skips_nan:
                result = np.where(lanes.count % 2 == 1, middles[0], result)
        return lanes.finish(conclude(result, middles), out)

    return median


def _quantile_of(function: Function, whole: int, skip_nan: bool) -> Function:
    def quantile(
        a: Any,
        q: Any,
        axis: Axes = None,
        out: Any = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
        *,
        weights: Any = None,
    ) -> Any:
        backend = device_of(a, q, weights)
        a, weights = placed(a, backend), None if weights is None else placed(weights, backend)
        dtype = _result_dtype(function, a, q, method, weights)
        if skip_nan and not a.size:
            return run(np.mean, a, axis, out=out, keepdims=keepdims)
        lanes = _Lanes(a, axis, keepdims, skip_nan, weights)
        if not lanes.length:
            raise IndexError("an axis of length 0 has no quantiles")
        q = staged(q) if whole == 1 else staged(q) / whole
        q = q.reshape(q.shape + (1,) * len(lanes.shape))
        outside = ~((q >= 0) & (q <= 1))
        if weights is not None or lanes.skips_nan:  # otherwise the ranks are found where `q` is
            q = q.to_device(backend.name)
        result = _unweighted(lanes, q, method, dtype) if weights is None else _weighted(lanes, q)
        result = vetted(result, outside, ValueError(f"q must be in the range [0, {whole}]"))
        return lanes.finish(result, out, "unsafe" if skip_nan else "same_kind")

    return quantile


def _result_dtype(
    function: Function, a: Array, q: Any, method: str, weights: Array | None
) -> DType:
    """Find the result's dtype by a trial on one element, in which NumPy also raises its errors."""
    if not is_literal(q):
        q = as_tracked(q)
        q = np.zeros((1,) * q.ndim, q.dtype)
    trial = function(
        np.zeros(1, a.dtype), q, method=method, weights=None if weights is None else np.ones(1)
    )
    dtype: DType = trial.dtype
    return dtype


def _unweighted(lanes: _Lanes, q: Array, method: str, dtype: DType) -> Any:
    with unrecorded():
        if not is_inexact(q.dtype):  # 0 or 1
            q, method = q.astype(float), "lower" if method == "linear" else method
        count = lanes.count.astype(q.dtype) if lanes.skips_nan else lanes.count
        rank, fraction = locate(method, q, count)
        rank = rank.astype(np.intp)
        below = lanes.at(rank)
        if fraction is None:
            return conclude(below, [lanes.values, q], lambda: [below])
        above = lanes.at(rank + 1)
        # From the nearer end, which makes the result exact at both.
        upper = fraction >= 0.5
        offset = (above - below) * lanes.on_device(
            np.where(upper, fraction - 1, fraction).astype(dtype)
        )
        result = (np.where(lanes.on_device(upper), above, below) + offset).astype(dtype, copy=False)
    return conclude(result, [lanes.values, q], lambda: [below, above, lanes.on_device(q)])


def _weighted(lanes: _Lanes, q: Array) -> Any:
    """Return the lowest value at which the running sum of weights reaches `q` of their total."""
    with unrecorded():
        negative = np.any(lanes.weights < 0, 1)
        weights = lanes.weights.astype(float)
        if lanes.skips_nan:
            weights = np.where(np.isnan(lanes.values), 0, weights)
        running = run(np.cumsum, weights, 1)
        shares = (running / running[:, -1:]).astype(q.dtype if is_inexact(q.dtype) else float)
        unusable = (negative | np.isnan(shares[:, -1])).reshape(lanes.shape) & (lanes.count > 0)
        rank: Any = np.zeros_like(q, np.intp)
        for bit in reversed(range(lanes.length.bit_length())):  # a binary search in every lane
            trial = np.minimum(rank + (1 << bit), lanes.length)
            share = lanes.pick(shares, trial - 1)
            rank = np.where((share < q) | (share == 0), trial, rank)
        result = lanes.at(rank)
    error = ValueError("weights must be finite, not negative and not all zero")
    return vetted(
        conclude(result, [lanes.values, lanes.weights, q], lambda: [result]), unusable, error
    )


judged(np.median)(_median_of(skip_nan=False))
judged(np.nanmedian)(_median_of(skip_nan=True))
judged(np.quantile)(_quantile_of(np.quantile, 1, skip_nan=False))
judged(np.nanquantile)(_quantile_of(np.nanquantile, 1, skip_nan=True))
judged(np.percentile)(_quantile_of(np.percentile, 100, skip_nan=False))
judged(np.nanpercentile)(_quantile_of(np.nanpercentile, 100, skip_nan=True))
