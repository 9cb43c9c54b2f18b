"""Reading through index arrays: `x[idx]` and `take`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import safearray as sa
from safearray import Kind
from tests import reference
from tests.assertions import assert_clean, assert_faults, assert_values, host, report
from tests.layouts import index_arrays, seeded, views
from tests.reference import Expected
from tests.samples import DTYPES, special_values


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(device, dtype):
    a = special_values(dtype)
    x, index = sa.asarray(a, device=device), np.arange(-a.size, a.size)
    assert_clean(x[index], a[index])

    y = x[[0, a.size, -a.size - 1]]

    fills_nan = dtype.kind not in "biu"
    assert (np.isnan(host(y)) if fills_nan else host(y) == 0).tolist() == [False, True, True]
    assert_faults(y, [Expected(Kind.OUT_OF_BOUNDS, "getitem", 2, (1,), (3,), nan=fills_nan)])
    assert not x.errors


@pytest.mark.parametrize("dtype", ["float32", "int16"])
@seeded(50)
@given(data=st.data())
def test_any_layout(device, dtype, data):
    shape = tuple(data.draw(st.lists(st.integers(1, 5), min_size=1, max_size=4)))
    source, indices = data.draw(views(shape, dtype)), data.draw(index_arrays(shape))
    values, faults = reference.gather(source.on_host(), indices)
    result = source.on(device)[tuple(sa.asarray(index, device=device) for index in indices)]
    assert_values(result, values)
    assert_faults(result, faults)


def test_a_long_index(device):
    index = np.arange(150_001) % 100
    index[[70_001, 150_000]] = 100, -101
    y = sa.asarray(np.arange(100.0), device=device)[index]
    assert_values(y, np.where(abs(index) < 100, index, np.nan))
    assert report(y) == [(Kind.OUT_OF_BOUNDS, "getitem", 2, (70_001,))]


def test_a_gather_is_a_copy(device):
    x = sa.asarray([1.0, 2.0], device=device)
    y = x[[0, 1]]
    y /= 0
    assert_clean(x, [1, 2])


@pytest.mark.parametrize("axis", [None, 0, 1, -1])
@pytest.mark.parametrize("index", [1, [1, -2, 0], [[0, 1], [1, 1]], []], ids=str)
def test_take(device, index, axis):
    a = np.arange(24.0).reshape(2, 3, 4).T
    x = sa.asarray(a.T, device=device).T
    assert_clean(np.take(x, index, axis=axis), np.take(a, index, axis=axis))
    assert_clean(x.take(index, axis), a.take(index, axis))


def test_take_counts_positions_in_the_index(device):
    y = np.take(sa.asarray([[1.0, 2.0], [3.0, 4.0]], device=device), [1, 2, -1], axis=1)
    assert_values(y, [[2, np.nan, 2], [4, np.nan, 4]])
    assert_faults(y, [Expected(Kind.OUT_OF_BOUNDS, "take", 1, (1,), (3,), nan=True)])


@pytest.mark.parametrize("mode", ["wrap", "clip"])
@pytest.mark.parametrize("index", [[0, 3, -1, -4, 100, -100], 7], ids=str)
def test_an_explicit_mode_is_clean(device, index, mode):
    a = np.array([10.0, 20.0, 30.0])
    assert_clean(np.take(sa.asarray(a, device=device), index, mode=mode), a.take(index, mode=mode))


def test_take_into_out(device):
    out = sa.asarray([0.0, 0.0], device=device)
    assert np.take(sa.asarray([1.0, 2.0], device=device), [1, 2], out=out) is out
    assert_values(out, [2, np.nan])
    assert report(out) == [(Kind.OUT_OF_BOUNDS, "take", 1, (1,))]


def test_take_reads_booleans_as_integers(device):
    assert_clean(np.take(sa.asarray([10.0, 20.0], device=device), [True, False]), [20, 10])


def test_take_with_a_python_integer_out_of_range_raises(device):
    with pytest.raises(IndexError):
        np.take(sa.asarray([1.0, 2.0], device=device), 2)
