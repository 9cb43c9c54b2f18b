"""Reductions whose order does not matter: their values and their faults."""

from math import inf, nan

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import safearray as sa
from safearray import Kind
from safearray._core.storage import wrap
from safearray._ir.program import Builder
from safearray._ir.recipes import RECIPES, default_parameters, end_in_reduction
from safearray._ir.table import OPS
from tests import layouts
from tests.assertions import assert_clean, assert_values, report
from tests.core.reductions import reference
from tests.core.reductions.support import assert_outcome, whole_numbers, without_emulator
from tests.samples import BFLOAT16, DTYPES

PLAIN = ["sum", "prod", "min", "max", "mean", "var", "std", "argmin", "argmax"]
NAMES = [*PLAIN, *(f"nan{name}" for name in PLAIN), "any", "all", "count_nonzero"]
HALVES = [np.dtype("f2"), *BFLOAT16]
BIG = float(np.finfo("f8").max)

ROWS = np.array(
    [
        [1, 2, 4],
        [BIG, BIG, BIG],
        [inf, 1, -inf],
        [nan, inf, -inf],
        [inf, 0, 2],
        [nan, 3, 5],
        [5, nan, nan],
        [nan, nan, nan],
    ]
)


@pytest.mark.parametrize("name", NAMES)
def test_each_output_is_judged_by_its_own_inputs(device, name):
    rows = np.delete(ROWS, -1, axis=0) if name.startswith("nanarg") else ROWS
    result = getattr(np, name)(sa.asarray(rows, device=device), axis=1)
    assert_outcome(result, reference.reduction(name, rows, 1), ulps=4)


@without_emulator
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_gives_numpy_s_result(device, dtype):
    array = np.array([[1, 2, 0, 3], [4, 1, 1, 2]]).astype(dtype)
    x = sa.asarray(array, device=device)
    for name in ("sum", "prod", "min", "nanmax", "mean", "nanstd", "argmax", "all"):
        assert_clean(getattr(np, name)(x, 1), getattr(np, name)(array, 1), ulps=4)


@pytest.mark.parametrize("name", ["sum", "var"])
@layouts.seeded(12)
@given(data=st.data())
def test_any_layout_and_axes(device, name, data):
    shape = data.draw(layouts.shapes)
    view = data.draw(layouts.views(shape, "f8"))
    axis = tuple(each for each in range(len(shape)) if data.draw(st.booleans()))
    base = whole_numbers(view.base_shape, special=4, seed=view.seed)
    result = getattr(np, name)(view.of(sa.asarray(base, device=device)), axis)
    assert_outcome(result, reference.reduction(name, view.of(base), axis), ulps=64)


@pytest.mark.parametrize("name", ["sum", "nanmean", "var", "argmax"])
@pytest.mark.parametrize(("shape", "axis"), [((5, 40_001), 1), ((30_000, 6), 0), ((3, 900, 8), 1)])
def test_long_axes_that_several_blocks_share(device, name, shape, axis):
    array = whole_numbers(shape, special=7, seed=3)
    result = getattr(np, name)(sa.asarray(array, device=device), axis)
    # NumPy adds down a column in a running sum, whose error is the larger.
    assert_outcome(result, reference.reduction(name, array, axis), ulps=10_000 * (name == "var"))


@without_emulator
@pytest.mark.parametrize("name", ["sum", "var", "argmax"])
@pytest.mark.parametrize("columns", [64, 66])
def test_columns_whose_parts_fill_a_second_launch(device, name, columns):
    array = whole_numbers((20_000, columns), "f4", special=7, seed=3)
    result = getattr(np, name)(sa.asarray(array, device=device), 0)
    assert_outcome(result, reference.reduction(name, array, 0), ulps=10_000 * (name == "var"))


@pytest.mark.parametrize("name", ["argmin", "argmax"])
def test_a_position_is_the_first_in_c_order(device, name):
    array = np.asfortranarray(whole_numbers((70, 90)))
    assert_clean(getattr(np, name)(sa.asarray(array, device=device)), getattr(np, name)(array))


@pytest.mark.parametrize("name", ["sum", "mean", "nanvar"])
def test_masked_elements_are_not_inputs(device, name):
    mask = np.array([[1, 1, 0], [1, 0, 0], [1, 1, 0], [0, 1, 1], [0] * 3, *[[1, 1, 1]] * 3], bool)
    x, where = (sa.asarray(each, device=device) for each in (ROWS, mask))
    expected = reference.reduction(name, ROWS, 1, where=mask)
    assert_outcome(getattr(np, name)(x, 1, where=where), expected, ulps=4)


@pytest.mark.parametrize("initial", [2.0, BIG, -inf, nan])
@pytest.mark.parametrize("on_device", [False, True])
def test_initial_is_an_input(device, initial, on_device):
    rows = np.array([[1, 2], [BIG, 0], [inf, 1]])
    start = sa.asarray(initial, device=device) if on_device else initial
    result = np.sum(sa.asarray(rows, device=device), 1, initial=start)
    assert_outcome(result, reference.reduction("sum", rows, 1, initial=initial))


@pytest.mark.parametrize("name", ["var", "std", "nanvar"])
@pytest.mark.parametrize("ddof", [1, 2, 2.5])
def test_no_degrees_of_freedom_follow_divide(device, name, ddof):
    rows = np.array([[1, 1], [1, 3], [nan, 2], [inf, 2]])
    result = getattr(np, name)(sa.asarray(rows, device=device), 1, ddof=ddof)
    assert_outcome(result, reference.reduction(name, rows, 1, ddof=ddof))


@pytest.mark.parametrize("name", ["sum", "prod", "mean", "var", "any", "all"])
@pytest.mark.parametrize("shape", [(2, 0), (0, 3), (0, 0)])
def test_empty_axes(device, name, shape):
    result = getattr(np, name)(sa.asarray(np.ones(shape), device=device), 1)
    assert_outcome(result, reference.reduction(name, np.ones(shape), 1))


def test_the_integer_mean_of_nothing_is_zero_and_invalid(device):
    result = np.mean(sa.asarray(np.ones(0, "i4"), device=device), dtype="i4")
    assert_values(result, np.int32(0))
    assert report(result) == [(Kind.INVALID, "mean", 1, ())]


def test_the_position_among_only_nan_raises_on_the_cpu_and_is_invalid_on_a_gpu(device):
    x = sa.asarray(ROWS, device=device)
    if device == "cpu":
        with pytest.raises(ValueError, match="All-NaN"):
            np.nanargmax(x, 1)
    else:
        assert report(np.nanargmax(x, 1)) == [(Kind.INVALID, "nanargmax", 1, (7,))]


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_16_bit_floats_accumulate_in_float32(device, dtype):
    ones = sa.asarray(np.ones((8192, 2), dtype), device=device)
    assert_clean(np.sum(ones, 0), np.full(2, 8192, dtype))


def test_a_sum_overflows_in_the_dtype_of_its_result(device):
    x = sa.asarray(np.array([[6e4, 6e4, -6e4], [6e4, 6e4, 1]], "f2"), device=device)
    assert_values(np.sum(x, 1), [6e4, inf])
    assert report(np.sum(x, 1)) == [(Kind.OVERFLOW, "sum", 1, (1,))]
    assert_clean(np.mean(x, 1), [2e4, 4e4])


def test_a_long_float32_sum_is_not_a_running_sum(device):
    x = sa.asarray(np.full(1 << 19, 0.1, "f4"), device=device)
    assert_clean(np.sum(x), np.float32(0.1) * (1 << 19), ulps=8)


def test_the_variance_of_values_far_from_zero(device):
    array = whole_numbers(5000) + 1e9
    assert_clean(np.var(sa.asarray(array, device=device)), np.var(array - 1e9), ulps=1e9)


def test_a_cast_to_dtype_faults_only_where_an_element_is_used(device):
    x = sa.asarray([1e300, 2, nan, 1e300], device=device)
    result = np.nansum(x, dtype="f4", where=sa.asarray([False, True, True, True], device=device))
    assert report(result) == [(Kind.OVERFLOW, "cast", 1, (3,))]
    assert_clean(np.nansum(x[1:3], dtype="i4"), np.int32(2))


def test_a_narrow_out_can_overflow(device):
    out = sa.asarray(np.zeros((), "f4"), device=device)
    assert np.sum(sa.asarray([1e300, 1], device=device), out=out) is out
    assert report(out) == [(Kind.OVERFLOW, "sum", 1, ())]


def test_a_given_mean_is_an_input(device):
    x = sa.asarray([[1, 2], [1, 2], [BIG, 0], [1e200, 0]], device=device)
    result = np.var(x, 1, mean=sa.asarray([[0], [nan], [0], [0]], device=device))
    assert_values(result, [2.5, nan, inf, inf])
    assert report(result) == [(Kind.OVERFLOW, "var", 2, (2,))]


def test_a_ufunc_s_reduce_records_under_its_own_name(device):
    x = sa.asarray([[3, 4], [BIG, BIG], [inf, 1]], device=device)
    assert report(np.add.reduce(x, 1)) == [(Kind.OVERFLOW, "add.reduce", 1, (1,))]
    assert report(np.hypot.reduce(x, 1)) == [(Kind.OVERFLOW, "hypot.reduce", 1, (1,))]


def test_ptp_records_under_its_own_name(device):
    result = np.ptp(sa.asarray([[BIG, -BIG], [inf, inf], [nan, 1]], device=device), 1)
    assert report(result) == [(Kind.INVALID, "ptp", 1, (1,)), (Kind.OVERFLOW, "ptp", 1, (0,))]


def test_numpy_s_own_default_for_a_missing_argument_is_understood():
    missing = np._NoValue
    result = np.max(sa.asarray([1, 2]), keepdims=missing, initial=missing, where=missing)
    assert_clean(result, np.int64(2))


def test_byte_order_does_not_matter():
    array = whole_numbers((3, 4), ">f4")
    for function in (np.sum, np.nanvar, np.argmax, np.cumsum, np.subtract.reduce):
        assert_clean(function(sa.asarray(array), 1), function(array.astype("f4"), 1), ulps=4)


def test_the_faults_of_earlier_steps_count_though_their_elements_are_dropped(device):
    x, double = sa.asarray([0.0, 2, 3], device=device), np.dtype("f8")
    builder = Builder([double])
    (quotient,) = builder.call(OPS[np.divide], [0, 0], [double] * 3, "divide")
    reduction = end_in_reduction(builder, quotient, RECIPES["nansum"])
    parameters = default_parameters(reduction.op, reduction.accumulator)
    data, history = x._backend.reduce(reduction, [x.unwrap()], (0,), parameters)
    result = wrap(data, x._backend, history)
    assert_values(result, 2)
    assert report(result) == [(Kind.INVALID, "divide", 1, (0,))]
