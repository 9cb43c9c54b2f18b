"""Finds the functions of `scipy.special` for a GPU, and composes some that CuPy lacks."""

import functools
from collections.abc import Callable
from typing import Any

from safearray._core import devices
from safearray._ir.dtypes import Raw


def special_on_gpu(xp: Any, name: str) -> Callable[..., Raw]:
    """The function of that name, for CuPy's arrays."""
    if name in _COMPOSED:
        return functools.partial(_in_double_precision, _COMPOSED[name], xp)
    return functools.partial(_ADAPTED[name], xp) if name in _ADAPTED else _from_cupy(name)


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
    upper = 1 - betainc(a, b, x)
    return xp.where(upper > x, upper, betainc(b, a, rest))


def _betaincc(xp: Any, a: Raw, b: Raw, x: Raw) -> Raw:
    return _upper_beta(xp, a, b, x, 1 - x)


def _usable(xp: Any, df: Raw) -> Raw:
    """Degrees of freedom that the beta functions take. The others get their results apart."""
    return xp.where((df > 0) & xp.isfinite(df), df, 1.0)


def _stdtr(xp: Any, df: Raw, t: Raw) -> Raw:
    finite_df = _usable(xp, df)
    ratio = t * t / finite_df
    tail = _upper_beta(xp, 0.5, finite_df / 2, 1 / (1 + 1 / ratio), 1 / (1 + ratio)) / 2
    result = xp.where(xp.isinf(df), _from_cupy("ndtr")(t), xp.where(t < 0, tail, 1 - tail))
    return xp.where((df > 0) & ~xp.isnan(t), result, xp.nan)


def _stdtrit(xp: Any, df: Raw, p: Raw) -> Raw:
    betaincinv, finite_df = _from_cupy("betaincinv"), _usable(xp, df)
    is_probability = (p >= 0) & (p <= 1)
    tails = xp.where(is_probability, 2 * xp.minimum(p, 1 - p), 1.0)
    far, near = betaincinv(finite_df / 2, 0.5, tails), betaincinv(0.5, finite_df / 2, 1 - tails)
    size = xp.sqrt(finite_df * xp.where(tails < 0.5, (1 - far) / far, near / (1 - near)))
    result = xp.where(xp.isinf(df), _from_cupy("ndtri")(p), xp.where(p < 0.5, -size, size))
    return xp.where((df > 0) & is_probability, result, xp.nan)


def _polygamma(xp: Any, n: Any, x: Any) -> Raw:
    arrays = (each if devices.is_device_array(each) else xp.full((), each) for each in (n, x))
    return _from_cupy("polygamma")(*arrays)


def _zeta(xp: Any, x: Any, q: Any = None) -> Raw:
    return _from_cupy("zetac")(x) + 1 if q is None else _from_cupy("zeta")(x, q)


# CuPy's own take fewer forms of arguments than SciPy's.
_ADAPTED: dict[str, Callable[..., Raw]] = {"polygamma": _polygamma, "zeta": _zeta}
# The p-values and confidence intervals of scipy.stats need these.
_COMPOSED: dict[str, Callable[..., Raw]] = {
    "betaincc": _betaincc,
    "stdtr": _stdtr,
    "stdtrit": _stdtrit,
}
