"""The forms an index can take, and its bounds, alike for reading, assigning and `ufunc.at`."""

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from tests import reference
from tests.assertions import assert_clean, assert_faults, assert_values, report
from tests.reference import Expected
from tests.samples import INTEGERS

CUBE = np.arange(60.0).reshape(3, 4, 5)

# No key selects a cell twice, so that assignment has one right answer.
KEYS = {
    "list": [2, -3],
    "nested list": [[0], [2]],
    "tuple in a tuple": ((0, 2),),
    "array": np.array([1, 0]),
    "byte-swapped array": np.array([1, 0], np.dtype("int32").newbyteorder()),
    "reversed array": np.arange(3)[::-1],
    "range": range(2),
    "empty list": [],
    "empty array": np.zeros((0, 2), "int64"),
    "points": ([0, 2], [1, -1], [4, 0]),
    "mixed index dtypes": (np.array([0, 2], "uint8"), np.array([1, -1], "int16")),
    "outer": np.ix_([0, 2], [3, 1, 0]),
    "second axis": np.s_[:, [3, 0]],
    "last axis": np.s_[..., [4, 1]],
    "adjacent": np.s_[::-1, [0, 1], [2, 3]],
    "separated": np.s_[[0, 1], 1:, [2, 3]],
    "separated by an empty ellipsis": np.s_[:, [0, 1], ..., [2, 3]],
    "separated by a new axis": np.s_[:, [0, 1], None, [2, 3]],
    "integer beside": np.s_[:, 1, [2, 3]],
    "integer apart": np.s_[1, :, [2, 3]],
    "new axis first": np.s_[None, [1, 2], ::2],
    "full mask": CUBE % 7 == 0,
    "mask of rows": [True, False, True],
    "mask of two axes": CUBE[..., 0] % 2 == 0,
    "mask of later axes": np.s_[:, CUBE[0] % 3 == 0],
    "mask and list": ([True, False, True], [1, 3]),
    "mask of nothing": CUBE < 0,
    "true": True,
    "false": False,
    "integer": 1,
    "element": (1, -1, np.int8(2)),
    "slices": np.s_[1:, ::-2, None],
    "ellipsis": ...,
}
every_key = pytest.mark.parametrize("key", KEYS.values(), ids=KEYS)


@every_key
def test_read(device, key):
    assert_clean(sa.asarray(CUBE, device=device)[key], CUBE[key])


@every_key
@pytest.mark.parametrize("scalar", [True, False], ids=["scalar", "array"])
def test_assign(device, key, scalar):
    a, x = CUBE.copy(), sa.asarray(CUBE.copy(), device=device)
    value = -1.0 if scalar else -1 - CUBE[key]
    a[key] = value
    x[key] = value if scalar else sa.asarray(value, device=device)
    assert_clean(x, a)


@every_key
def test_at(device, key):
    a, x = CUBE.copy(), sa.asarray(CUBE.copy(), device=device)
    a[key] += 100 + CUBE[key]
    np.add.at(x, key, sa.asarray(100 + CUBE[key], device=device))
    assert_clean(x, a)


@every_key
def test_a_fault_names_the_cell_of_the_target(device, key):
    x = sa.asarray(CUBE + 1, device=device)
    np.divide.at(x, key, 0.0)
    hit = np.zeros(CUBE.shape, bool)
    hit[key] = True
    assert_faults(
        x,
        [
            Expected(Kind.DIVIDE_BY_ZERO, "divide.at", hit.sum(), tuple(cell), (3, 4, 5), inf=True)
            for cell in np.argwhere(hit)[:1]
        ],
    )


def test_a_mask_on_the_device(device):
    x = sa.asarray([1.0, np.nan, 3.0, np.nan], device=device)
    assert_clean(x[np.isfinite(x)], [1, 3])
    x[np.isnan(x)] = [5, 6]
    x[x > 4] *= 2
    x[x < 2] = 0
    np.add.at(x, x > 11, 1.0)
    assert_clean(x, [0, 10, 3, 13])


def test_assignment_drops_leading_axes_of_length_one(device):
    x = sa.asarray([0.0, 0.0, 0.0], device=device)
    x[[2, 0]] = sa.asarray([[[1.0, 2.0]]], device=device)
    x[1:2] = sa.asarray([[3.0]], device=device)
    assert_clean(x, [2, 3, 1])


@pytest.mark.parametrize("length", [5, 200])
@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_bounds_are_tested_in_the_dtype_of_the_index(device, dtype, length):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    entries = [0, length - 1, length, -2, -length - 1, low + 1, high, 2**32 + 1, 2**63 + 2]
    index = np.array([entry for entry in entries if low <= entry <= high], dtype)
    a = np.arange(float(length))
    x, key = sa.asarray(a.copy(), device=device), sa.asarray(index.copy(), device=device)

    values, faults = reference.gather(a, (index,))
    assert_values(x[key], values)
    assert_faults(x[key], faults)

    np.add.at(x, key, 1.0)
    values, faults = reference.scatter(np.add, a, (index,), 1.0)
    assert_values(x, values)
    assert_faults(x, faults)
    assert_clean(key, index)


def test_bounds_are_per_axis_and_count_each_position_once(device):
    x = sa.asarray(np.zeros((3, 3)), device=device)
    x[[[0], [3]], [0, 3, -4]] = 1
    assert_values(x, [[1, 0, 0], [0, 0, 0], [0, 0, 0]])
    assert_faults(x, [Expected(Kind.OUT_OF_BOUNDS, "setitem", 5, (0, 1), (2, 3))])


def test_sliced_axes_do_not_multiply_the_count(device):
    x = sa.asarray(CUBE.copy(), device=device)
    assert report(x[:, [0, 4, 1]]) == [(Kind.OUT_OF_BOUNDS, "getitem", 1, (1,))]
    x[..., [0, 1, 5]] = 0
    assert_faults(x, [Expected(Kind.OUT_OF_BOUNDS, "setitem", 1, (2,), (3,))])


def test_bounds_are_those_of_the_view(device):
    base = sa.asarray(np.zeros(6), device=device)
    base[2:4][[2, -3, 1]] = 1
    assert_values(base, [0, 0, 0, 1, 0, 0])
    assert report(base) == [(Kind.OUT_OF_BOUNDS, "setitem", 2, (0,))]


def test_every_index_into_an_empty_axis_is_out_of_bounds(device):
    x = sa.asarray(np.zeros(0), device=device)
    assert_values(x[[0, -1]], [np.nan, np.nan])
    assert report(x[[0, -1]]) == [(Kind.OUT_OF_BOUNDS, "getitem", 2, (0,))]
    np.add.at(x, [0], 1.0)
    assert report(x) == [(Kind.OUT_OF_BOUNDS, "add.at", 1, (0,))]


def test_a_bad_index_is_recorded_though_its_row_is_empty(device):
    y = sa.asarray(np.zeros((2, 0)), device=device)[[0, 2]]
    assert y.shape == (2, 0)
    assert report(y) == [(Kind.OUT_OF_BOUNDS, "getitem", 1, (1,))]


def test_a_zero_dimensional_safearray_is_an_index_array(device):
    x = sa.asarray([1.0, 2.0], device=device)
    assert_clean(x[sa.asarray(-1, device=device)], 2)
    y = x[sa.asarray(2, device=device)]
    assert_values(y, np.nan)
    assert_faults(y, [Expected(Kind.OUT_OF_BOUNDS, "getitem", 1, (), (), nan=True)])
    x[sa.asarray(2, device=device)] = 9
    assert_values(x, [1, 2])
    assert report(x) == [(Kind.OUT_OF_BOUNDS, "setitem", 1, ())]


@pytest.mark.parametrize("key", [3, -4, np.int64(3), np.uint8(3), (0, 4), ([0, 1], 4)], ids=repr)
def test_an_integer_out_of_range_raises_at_once(device, key):
    x = sa.asarray(CUBE.copy(), device=device)
    with pytest.raises(IndexError):
        x[key]
    with pytest.raises(IndexError):
        x[key] = 0
    with pytest.raises(IndexError):
        np.add.at(x, key, 1.0)
    assert_clean(x, CUBE)
