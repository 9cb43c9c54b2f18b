"""The dtypes under test, and the values at which arithmetic on them goes wrong."""

from math import inf, nan

import numpy as np

try:
    from ml_dtypes import bfloat16, finfo

    BFLOAT16 = [np.dtype(bfloat16)]
except ImportError:
    from numpy import finfo

    BFLOAT16 = []

BOOL = np.dtype(bool)
INTEGERS = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = [np.dtype(f"float{bits}") for bits in (16, 32, 64)] + BFLOAT16
COMPLEXES = [np.dtype("complex64"), np.dtype("complex128")]
DTYPES = [BOOL, *INTEGERS, *FLOATS, *COMPLEXES]


def _integers(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = [3, 0, 1, 2, 7, 12, 100, high // 2 + 1, high - 1, high]
    return values + ([-1, -2, -7, low + 1, low] if low else [])


def _floats(dtype):
    info = finfo(dtype)
    extremes = [info.smallest_subnormal, info.smallest_normal, float(info.max) / 2, info.max]
    either_side_of_exp_overflow = [11, 12, 88, 89, 704, 712]
    positive = [3, 0.0, 0.1, 0.5, 1, 2, 7.5, *either_side_of_exp_overflow, *extremes, inf]
    return [sign * float(value) for value in positive for sign in (1, -1)] + [nan]


def _complexes(dtype):
    info = finfo(dtype)
    parts = [1, 0.0, -0.0, -2.5, float(info.smallest_normal), float(info.max), inf, -inf, nan]
    return [complex(re, im) for re in parts for im in parts] + [
        3 + 4j,
        0.1 - 7j,
        100 + 1j,
        800 + 1j,
    ]


def special_values(dtype):
    """Zeros, extremes, non-finite values and a few ordinary ones, as a 1-D array."""
    dtype = np.dtype(dtype)
    if dtype == BOOL:
        return np.array([True, False])
    values = {"i": _integers, "u": _integers, "c": _complexes}.get(dtype.kind, _floats)
    return np.array(values(dtype), dtype)


def special_grid(*dtypes):
    """One flat array per dtype, which together hold every combination of special values."""
    return [axis.ravel() for axis in np.meshgrid(*map(special_values, dtypes), indexing="ij")]


def sprinkled(rng, shape, dtype):
    """Small non-zero whole numbers, with a special value in about one place in eight."""
    values = np.array(rng.integers(1, 100, shape)).astype(dtype)
    special = np.array(rng.random(shape) < 1 / 8)
    values[special] = rng.choice(special_values(dtype), special.sum())
    return values
