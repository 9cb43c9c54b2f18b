"""Finds the functions of `scipy.special` for a GPU, and composes some that CuPy lacks."""

import functools
from collections.abc import Callable
from typing import Any

from safearray._dispatch import devices
from safearray._ops.dtypes import Raw


def special_on_gpu(xp: Any, name: str) -> Callable[..., Raw]:
    """The function of that name, for CuPy's arrays."""
    if name in _COMPOSED:
        return functools.partial(_in_double_precision, _COMPOSED[name], xp)
    return _from_cupy(name)


def _from_cupy(name: str) -> Any:
    if function := devices.gpus.platform.special_function(name):
        return function
    raise NotImplementedError(
        f'CuPy has no version of {name}; move the operands with to_device("cpu")'
    )


def _in_double_precision(function: Callable[..., Raw], xp: Any, *args: Raw) -> Raw:
    return function(xp, *(x.astype(float, copy=False) for x in args))


def _upper_beta(xp: Any, a: Raw, b: Raw, x: Raw, rest: Raw) -> Raw:
    """One minus the incomplete beta function, without cancellation. `rest` is 1 - x."""
    betainc = _from_cupy("betainc")
    lower = betainc(a, b, x)
    return xp.where(lower < 0.5, 1 - lower, betainc(b, a, rest))


def _betaincc(xp: Any, a: Raw, b: Raw, x: Raw) -> Raw:
    return _upper_beta(xp, a, b, x, 1 - x)


def _stdtr(xp: Any, df: Raw, t: Raw) -> Raw:
    finite_df = xp.where(xp.isinf(df), 1.0, df)
    ratio = t * t / finite_df
    tail = _upper_beta(xp, 0.5, finite_df / 2, 1 / (1 + 1 / ratio), 1 / (1 + ratio)) / 2
    result = xp.where(xp.isinf(df), _from_cupy("ndtr")(t), xp.where(t < 0, tail, 1 - tail))
    return xp.where((df > 0) & ~xp.isnan(t), result, xp.nan)


def _stdtrit(xp: Any, df: Raw, p: Raw) -> Raw:
    betaincinv, tails = _from_cupy("betaincinv"), 2 * xp.minimum(p, 1 - p)
    finite_df = xp.where(xp.isinf(df), 1.0, df)
    far, near = betaincinv(finite_df / 2, 0.5, tails), betaincinv(0.5, finite_df / 2, 1 - tails)
    size = xp.sqrt(finite_df * xp.where(tails < 0.5, (1 - far) / far, near / (1 - near)))
    result = xp.where(xp.isinf(df), _from_cupy("ndtri")(p), xp.where(p < 0.5, -size, size))
    return xp.where((df > 0) & (tails >= 0), result, xp.nan)


# The p-values and confidence intervals of scipy.stats need these.
_COMPOSED: dict[str, Callable[..., Raw]] = {
    "betaincc": _betaincc,
    "stdtr": _stdtr,
    "stdtrit": _stdtrit,
}
