"""Running sums and products, which count only the element at which a fault arises."""

from math import inf, nan

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import safearray as sa
from safearray import Kind
from tests import layouts
from tests.assertions import assert_clean, assert_values, host, report
from tests.core.reductions import reference
from tests.core.reductions.support import assert_outcome, whole_numbers, without_emulator
from tests.samples import DTYPES, FLOATS, finfo, special_grid

# Rows and columns, either side of what one thread, one block and several blocks take.
LONG = [
    ((3, 33), 1),
    ((5, 2049), 1),
    ((50_001,), 0),
    ((2, 20_480), 1),
    ((9001, 3), 0),
    ((2, 700, 40), 1),
]


@pytest.mark.parametrize("name", ["cumsum", "cumprod", "nancumsum", "nancumprod"])
def test_special_values(device, name):
    values = np.array([1, 0, -2, 1e-310, 1e308, -1e308, inf, -inf, nan])
    rows = np.stack(np.meshgrid(values, values, values), -1).reshape(-1, 3)
    result = getattr(np, name)(sa.asarray(rows, device=device), 1)
    assert_outcome(result, reference.cumulative(name, rows, 1))


@without_emulator
@pytest.mark.parametrize("dtype", [*FLOATS, np.dtype("c8")], ids=str)
def test_every_pair_of_special_values(device, dtype):
    rows = np.stack(special_grid(dtype, dtype), -1)
    result = np.cumsum(sa.asarray(rows, device=device), 1)
    assert_outcome(result, reference.cumulative("cumsum", rows, 1))


@without_emulator
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_gives_numpy_s_result(device, dtype):
    array = np.tile([[1, 1, 2], [3, 0, 1]], 14).astype(dtype)
    for function in (np.cumsum, np.cumprod):
        assert_clean(function(sa.asarray(array, device=device), 1), function(array, 1))


@layouts.seeded(20)
@given(data=st.data())
def test_any_layout_and_axis(device, data):
    shape = data.draw(layouts.shapes.filter(len))
    view, axis = data.draw(layouts.views(shape, "f4")), data.draw(st.integers(0, len(shape) - 1))
    base = whole_numbers(view.base_shape, "f4", special=4, seed=view.seed)
    result = np.cumsum(view.of(sa.asarray(base, device=device)), axis)
    assert_outcome(result, reference.cumulative("cumsum", view.of(base), axis))


@pytest.mark.parametrize(("shape", "axis"), LONG)
@pytest.mark.parametrize("special", [0, 5])
def test_long_lines(device, shape, axis, special):
    array = whole_numbers(shape, "f4", special, seed=1)
    result = np.cumsum(sa.asarray(array, device=device), axis)
    assert_outcome(result, reference.cumulative("cumsum", array, axis))


@pytest.mark.parametrize("at", [7, 8, 2047, 2048, 10_239, 10_240, 20_479])
def test_an_overflow_counts_once_wherever_threads_and_blocks_meet(device, at):
    array = np.zeros(20_480, "f4")
    array[[1, at]] = finfo("f4").max
    result = np.cumsum(sa.asarray(array, device=device))
    assert_outcome(result, reference.cumulative("cumsum", array, 0))
    assert report(result) == [(Kind.OVERFLOW, "cumsum", 1, (at,))]


@pytest.mark.parametrize("dtype", ["f4", "c8"])
def test_a_product_does_not_overflow_in_a_part_of_the_line(device, dtype):
    doubling = np.full((2, 20_480), 2, dtype)
    doubling[0, 0] = 0
    doubling[1, 0], doubling[1, 220:] = 2.0**-120, 1
    result = np.cumprod(sa.asarray(doubling, device=device), 1)
    assert_clean(result, np.cumprod(doubling, 1), signed_zeros=False)


@pytest.mark.parametrize("dtype", ["f4", "c8"])
def test_a_long_product_overflows_once(device, dtype):
    result = np.cumprod(sa.asarray(np.full(5000, 2, dtype), device=device))
    assert report(result)[-1] == (Kind.OVERFLOW, "cumprod", 1, (127,))
    assert all(fault.count == 1 for fault in result.errors)
    assert not np.isfinite(host(result)[127:]).any()


def test_float16_accumulates_in_float32_and_overflows_in_its_own_dtype(device):
    ones = np.ones(4096, "f2")
    assert_clean(np.cumsum(sa.asarray(ones, device=device)), np.arange(1, 4097).astype("f2"))
    result = np.cumsum(sa.asarray(np.array([6e4, 6e4, 0, -6e4, 6e4], "f2"), device=device))
    assert_values(result, [6e4, inf, inf, 6e4, inf])
    assert report(result) == [(Kind.OVERFLOW, "cumsum", 2, (1,))]


def test_a_negative_zero_keeps_its_sign(device):
    zeros = np.full(100, -0.0, "f4")
    assert_clean(np.cumsum(sa.asarray(zeros, device=device)), zeros)


def test_a_cast_to_dtype_is_checked(device):
    result = np.nancumsum(sa.asarray([1, nan, inf, 2], device=device), dtype="i4")
    assert report(result) == [(Kind.INVALID, "cast", 1, (2,))]


def test_an_index_counts_the_initial_element(device):
    result = np.cumulative_sum(sa.asarray([1e308, 1e308], device=device), include_initial=True)
    assert_values(result, [0, 1e308, inf])
    assert report(result) == [(Kind.OVERFLOW, "cumulative_sum", 1, (2,))]
