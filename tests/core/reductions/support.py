"""Inputs whose sums do not depend on their order, and a comparison with the reference."""

import numpy as np
import pytest

from tests.assertions import assert_faults, assert_values

# A sweep over dtypes would cost the emulator a kernel for each.
without_emulator = pytest.mark.parametrize("device", ["cpu", "gpu"], indirect=True)


def whole_numbers(shape, dtype="f8", special=0, seed=0):
    """Small whole numbers, among which are up to `special` NaN and Inf."""
    rng = np.random.default_rng(seed)
    values = np.array(rng.integers(-3, 6, shape)).astype(dtype)
    if special and values.size:
        places = rng.integers(0, values.size, special)
        values.flat[places] = rng.choice([np.nan, np.inf, -np.inf, np.inf, -np.inf], special)
    return values


def assert_outcome(result, expected, ulps=0):
    values, faults = expected
    assert_values(result, values, ulps=ulps, signed_zeros=False)
    assert_faults(result, faults)
