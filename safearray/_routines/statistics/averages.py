"""Weighted means, covariance and correlation."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from safearray._core.witnesses import along
from safearray._ir.dtypes import Shape, is_inexact
from safearray._ir.rules import Family
from safearray._routines.arguments import placed, together_if_given
from safearray._routines.hints import Array, Axes, DTypeLike
from safearray._routines.judging import conclude, vetted
from safearray._routines.registry import judged, run
from safearray._routines.results import created, inheriting, scalar_if_0d
from safearray._status.policy import unrecorded


def aligned_weights(weights: Any, a: Array, axes: Shape | None) -> Any:
    """Make `weights`, which have the shape of `a` or of its `axes`, broadcast against `a`."""
    if weights.shape == a.shape:
        return weights
    if axes is None:
        raise TypeError(f"weights of shape {weights.shape} for shape {a.shape} need an axis")
    if weights.shape != (wanted := tuple(a.shape[axis] for axis in axes)):
        raise ValueError(f"weights must have shape {a.shape} or {wanted}, got {weights.shape}")
    padded = weights.reshape(weights.shape + (1,) * (a.ndim - len(axes)))
    return np.moveaxis(padded, range(len(axes)), axes)


def _no_weight() -> Exception:
    return ZeroDivisionError("the weights sum to zero")


@judged(np.average)
def average(
    a: Any,
    axis: Axes = None,
    weights: Any = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    a, weights = together_if_given(a, weights)
    axes = None if axis is None else normalize_axis_tuple(axis, a.ndim, "axis")
    if weights is None:
        mean = a.mean(axes, keepdims=keepdims)
        if not returned:
            return mean
        count = a.size if axes is None else math.prod(a.shape[axis] for axis in axes)
        total: Any = np.broadcast_to(placed(count, a._backend), mean.shape).astype(mean.dtype)
        return mean, scalar_if_0d(inheriting(total, a))
    weights = aligned_weights(weights, a, axes)
    mean, total = _weighted_mean(a, weights, axes, keepdims)
    return (mean, scalar_if_0d(inheriting(total.copy(), a))) if returned else mean


def _weighted_mean(a: Array, weights: Array, axes: Shape | None, keepdims: bool) -> tuple[Any, Any]:
    axes = tuple(range(a.ndim)) if axes is None else axes
    dtype = np.result_type(a.dtype, weights.dtype, a.dtype if is_inexact(a.dtype) else float)
    with unrecorded():
        moment = run(np.sum, np.multiply(a, weights, dtype=dtype), axes, keepdims=keepdims)
        total = np.broadcast_to(weights.sum(axes, dtype, keepdims=keepdims), moment.shape)
    total = conclude(total, [weights], lambda: [along(weights, axes, keepdims)])
    moment = conclude(
        moment, [a, weights], lambda: [along(x, axes, keepdims) for x in (a, weights)]
    )
    return moment / vetted(total, total == 0, _no_weight()), total


@judged(np.cov)
def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: DTypeLike = None,
) -> Any:
    if ddof is not None and ddof != int(ddof):
        raise ValueError(f"ddof must be an integer, got {ddof}")
    ddof = int(not bias if ddof is None else ddof)
    m, y, fweights, aweights = together_if_given(m, y, fweights, aweights)
    rows = _variables(m, y, rowvar, dtype)
    if not len(rows):
        return inheriting(created(m, "empty", (0, 0)), m, y, fweights, aweights)
    weights, freedom = _weights_and_freedom(rows.shape[1], ddof, fweights, aweights)
    scatter = _scatter(rows, weights)
    # With no degrees of freedom this divides by zero, as `var` does.
    np.divide(scatter, np.maximum(freedom, 0.0), out=scatter)
    return np.squeeze(scatter)


def _variables(m: Array, y: Array | None, rowvar: bool, dtype: DTypeLike) -> Any:
    """Return `m` and `y` as one matrix, with a variable in each row."""
    given = [m] if y is None else [m, y]
    if any(x.ndim > 2 for x in given):
        raise ValueError(f"the data can have at most 2 axes, got {[x.shape for x in given]}")
    dtype = np.result_type(*(x.dtype for x in given), float) if dtype is None else dtype
    rows = np.atleast_2d(m if rowvar else m.T).astype(dtype, copy=False)
    if y is None or not len(rows):
        return rows
    more = np.atleast_2d(y).astype(dtype, copy=False)
    return np.concatenate([rows, more if rowvar or len(more) == 1 else more.T])


def _weights_and_freedom(
    count: int, ddof: int, fweights: Array | None, aweights: Array | None
) -> tuple[Any, Any]:
    """Return the weight of each observation, or None, and the degrees of freedom."""
    if fweights is None and aweights is None:
        return None, count - ddof
    if fweights is not None:
        fweights = _observation_weights(fweights, count, "fweights")
        error = TypeError("fweights must be whole numbers")
        weights = fweights = vetted(fweights, fweights != np.rint(fweights), error)
    if aweights is not None:
        aweights = _observation_weights(aweights, count, "aweights")
        weights = aweights if fweights is None else fweights * aweights
    total = weights.sum()
    weights = vetted(weights, total == 0, _no_weight())
    if aweights is None or not ddof:
        return weights, total - ddof
    return weights, total - ddof * (weights * aweights).sum() / total


def _observation_weights(weights: Array, count: int, name: str) -> Any:
    if weights.shape != (count,):
        raise RuntimeError(f"{name} must have shape {(count,)}, got {weights.shape}")
    weights = weights.astype(float, copy=False)
    return vetted(weights, weights < 0, ValueError(f"{name} must not be negative"))


def _scatter(rows: Array, weights: Array | None) -> Any:
    """Return the scatter matrix: the sums of products of deviations from the mean."""
    with unrecorded():
        mean = rows.mean(1) if weights is None else (rows * weights).sum(1) / weights.sum()
        deviations = np.subtract(rows, mean[:, None], out=np.empty_like(rows))
        weighted = deviations if weights is None else deviations * weights
        result = np.matmul(
            deviations, np.conj(weighted.T) if rows.dtype.kind == "c" else weighted.T
        )

    def witnesses() -> list[Any]:
        lines = [along(rows, [1], trailing=1), along(rows, [1])]
        return lines if weights is None else [*lines, along(weights, [0])]

    return conclude(result, [rows, weights], witnesses)


@judged(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: DTypeLike = None) -> Any:
    c = cov(x, y, rowvar, dtype=dtype)
    if not c.ndim:
        return c / c
    with unrecorded():
        spread = np.sqrt(np.diagonal(c).real)
        result = c / spread[:, None] / spread
        for values in (result.real, result.imag) if c.dtype.kind == "c" else (result,):
            np.clip(values, -1, 1, out=values)
    return conclude(result, [c], lambda: [c, spread[:, None], spread], Family.LIBRARY)
