"""`check_range` records the values that are not between two bounds."""

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from tests.assertions import report


@pytest.mark.parametrize(
    ("values", "low", "high", "outside"),
    [
        (np.float32([0, 1, 1.5, -1]), 0, 1, [2, 3]),
        (np.float32([0, np.nan]), 0, 1, [1]),
        (np.float32([0.1, 0.2]), None, 0.1, [1]),
        (np.float32([3e38, np.inf]), None, 1e300, [1]),
        (np.float32([3e38, np.inf]), 0, np.inf, []),
        (np.float16([0, 6e-8]), 1e-8, None, [0]),
        (np.float16([0, -6e-8]), None, -1e-8, [0]),
        (np.float16([65504, np.inf]), 1e6, None, [0]),
        (np.int8([-128, 127]), -1000, 10**30, []),
        (np.int8([-128, 127]), 1000, None, [0, 1]),
        (np.int8([0, 1, 2]), 0.5, 1.5, [0, 2]),
        (np.int64([2**62, 2**62 + 1]), None, 2**62, [1]),
        (np.uint64([0, 2**63]), np.int64(-1), np.int64(2**63 - 1), [1]),
        (np.array([False, True]), 1, None, [0]),
        (np.float32([1, 2, 3]), 0, [3, 1, 3], [1]),
        (np.float32([]), 0, 1, []),
    ],
)
def test_values_outside(device, values, low, high, outside):
    x = sa.asarray(values, device=device)
    assert sa.check_range(x, low, high) is x
    expected = [(Kind.OUT_OF_RANGE, "check_range", len(outside), (i,)) for i in outside[:1]]
    assert report(x) == expected


def test_the_value_and_the_message_of_each_array_in_a_container(device):
    state = {"p": sa.asarray([[0.5, 1.25]], "f4", device=device)}
    assert sa.check_range(state, min=0, max=1, message="odds") is state
    fault = state["p"].errors.first
    assert (fault.index, fault.operands) == ((0, 1), (1.25,))
    assert fault.message.startswith("odds: ") and "'p'" in fault.message


def test_masked_elements_do_not_count():
    state = {"m": np.ma.array([1.0, -2, -3], mask=[0, 1, 0])}
    with pytest.warns(sa.NumericsWarning, match=r"1 of 3 elements, first at \(2,\)"):
        sa.check_range(state, [0, 0, 0])


def test_it_is_one_launch(emulator):
    x = sa.asarray([1, 2], "f4", device="cuda")
    emulator.launches = emulator.waits = 0
    sa.check_range(x, 0, 1)
    assert (emulator.launches, emulator.waits) == (1, 0)


def test_strict_and_plain_data():
    assert sa.check_range(np.array(2.0), max=1).errors.kinds == Kind.OUT_OF_RANGE
    with sa.strict(), pytest.raises(sa.NumericsError, match="value out of range"):
        sa.check_range([2], max=1)


@pytest.mark.parametrize(
    ("values", "bounds", "error", "words"),
    [
        ([1], (), ValueError, "min, max or both"),
        ([1], (2, 1), ValueError, "above max"),
        ([1], (np.nan,), ValueError, "min is NaN"),
        ([1], (0, 1j), TypeError, "max must be real"),
        ([1j], (0,), TypeError, "no order"),
        ([1], ([0, 0],), ValueError, "broadcast"),
        ([1], ("0",), TypeError, "dtype|support"),
        ([1], (0, 1, 2), TypeError, "message"),
    ],
)
def test_bad_arguments(values, bounds, error, words):
    with pytest.raises(error, match=words):
        sa.check_range(values, *bounds)
