"""`ufunc.at` and assignment through index arrays."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import safearray as sa
from safearray import Kind
from tests import reference
from tests.assertions import assert_clean, assert_faults, assert_values, report
from tests.layouts import broadcastable, index_arrays, seeded, views
from tests.reference import Expected
from tests.samples import BOOL, DTYPES, special_grid, special_values

UFUNCS = [np.add, np.subtract, np.multiply, np.divide, np.minimum, np.maximum]


def scatter(ufunc, target, key, updates):
    if ufunc is None:
        target[key] = updates
    else:
        ufunc.at(target, key, updates)


def check_scatter(device, ufunc, target, indices, updates, **tolerance):
    x = sa.asarray(target.copy(), device=device)
    key = tuple(sa.asarray(index, device=device) for index in indices)
    is_array = isinstance(updates, np.ndarray)
    scatter(ufunc, x, key, sa.asarray(updates, device=device) if is_array else updates)
    values, faults = reference.scatter(ufunc, target, indices, updates)
    assert_values(x, values, **tolerance)
    assert_faults(x, faults)


@pytest.mark.parametrize(
    ("ufunc", "dtype"),
    [
        pytest.param(ufunc, dtype, id=f"{ufunc.__name__}-{dtype}")
        for ufunc in UFUNCS
        for dtype in DTYPES
        if (ufunc, dtype) != (np.subtract, BOOL)
    ],
)
def test_special_values(device, ufunc, dtype):
    old, updates = special_grid(dtype, dtype)
    if dtype.kind == "c":
        # A thinner grid, with no product that depends on whether NumPy was built with FMA.
        keep = np.flatnonzero((updates.imag == 0) | (ufunc is not np.multiply))[::3]
        old, updates = old[keep], updates[keep]
    if ufunc is np.divide and dtype.kind in "biu":
        old, updates = old[updates != 0], updates[updates != 0]
    order = np.random.default_rng(0).permutation(old.size)
    check_scatter(
        *(device, ufunc, old, (order,), updates[order]),
        ulps=4 if dtype.kind == "c" and ufunc in (np.multiply, np.divide) else 0,
        signed_zeros=ufunc not in (np.minimum, np.maximum),
        inputs=[old, updates],
    )


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_assignment_of_every_dtype(device, dtype):
    updates = special_values(dtype)
    index = np.arange(updates.size)[::-1] * 2
    index[0] = 1000
    check_scatter(device, None, np.ones(2 * updates.size, dtype), (index,), updates)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_no_duplicate_update_is_lost(device, dtype):
    """Neighbouring narrow cells share a word, and an odd length leaves the last word partial."""
    index = np.random.default_rng(1).integers(0, 37, 3000)
    x = sa.asarray(np.zeros(37, dtype), device=device)
    np.add.at(x, index, sa.asarray(np.ones(3000, dtype), device=device))
    assert_clean(x, np.bincount(index).astype(dtype))


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda f: f.__name__)
def test_duplicates_under_every_ufunc(device, ufunc):
    rng = np.random.default_rng(2)
    updates = rng.choice([0.5, 2.0, -1.0, 4.0], 600)
    check_scatter(device, ufunc, np.ones(23), (rng.integers(-23, 23, 600),), updates)


@pytest.mark.parametrize("dtype", ["float32", "int64"])
@pytest.mark.parametrize("cells", [1, 256, 4096, 4097, 70_001])
def test_many_updates(device, cells, dtype):
    rng = np.random.default_rng(3)
    index, updates = rng.integers(-cells, cells, 150_001), rng.integers(-9, 9, 150_001)
    expected = 5 + np.bincount(index % cells, updates, cells)
    bad = [70_000, 70_001, 150_000]
    np.subtract.at(expected, index[bad], updates[bad])
    index[bad] = [cells, -cells - 1, 2**40]
    x = sa.asarray(np.full(cells, 5, dtype), device=device)

    np.add.at(x, index, sa.asarray(updates.astype(dtype), device=device))

    assert_values(x, expected.astype(dtype))
    assert_faults(x, [Expected(Kind.OUT_OF_BOUNDS, "add.at", 3, (70_000,), (150_001,))])


@pytest.mark.parametrize("cells", [16, 70_001])
@pytest.mark.parametrize(
    ("old", "special", "stored", "kind"),
    [
        (0, [3e38, 3e38], np.inf, Kind.OVERFLOW),
        (3e38, [0, 3e38], np.inf, Kind.OVERFLOW),
        (np.finfo("float32").max, [0, 2.0**103], np.inf, Kind.OVERFLOW),
        (np.finfo("float32").max, [0, 2.0**102], np.finfo("float32").max, None),
        (0, [np.inf, -np.inf], np.nan, Kind.INVALID),
        (np.inf, [0, -np.inf], np.nan, Kind.INVALID),
        (0, [np.inf, np.inf], np.inf, None),
        (0, [np.nan, 1], np.nan, None),
        (np.nan, [np.inf, 1], np.nan, None),
    ],
)
def test_a_fault_among_many_updates(device, cells, old, special, stored, kind):
    target, updates = np.zeros(cells, "float32"), np.zeros(140_003, "float32")
    index = np.arange(updates.size) % cells
    target[[3, 7]] = np.nan, old
    index[[50, 139_000]], updates[[50, 139_000]] = 7, special
    x = sa.asarray(target.copy(), device=device)

    np.add.at(x, index, sa.asarray(updates, device=device))

    target[7] = stored
    assert_values(x, target)
    assert report(x) == ([(kind, "add.at", 1, (7,))] if kind else [])


@pytest.mark.parametrize("width", [1, 3, 4, 128, 131])
@pytest.mark.parametrize("ufunc", [np.add, None], ids=["add.at", "setitem"])
def test_rows(device, ufunc, width):
    rng = np.random.default_rng(4)
    target = rng.integers(0, 9, (9, width)).astype("float32")
    updates = rng.integers(0, 9, (6, width)).astype("float32")
    target[[8, 2], -1] = updates[[0, 4], -1] = 3e38
    check_scatter(device, ufunc, target, (np.array([-1, 9, 0, 5, 2, -10]),), updates)


@pytest.mark.parametrize(("ufunc", "dtype"), [(np.add, "int16"), (np.maximum, "float32")])
@seeded(40)
@given(data=st.data())
def test_any_layout(device, ufunc, dtype, data):
    shape = tuple(data.draw(st.lists(st.integers(1, 5), min_size=1, max_size=3)))
    target, indices = data.draw(views(shape, dtype)), data.draw(index_arrays(shape))
    selected = np.broadcast_shapes(*(i.shape for i in indices)) + shape[len(indices) :]
    updates = data.draw(views(data.draw(broadcastable(selected)), dtype))
    host_base, base = target.base(), sa.asarray(target.base(), device=device)
    values, faults = reference.scatter(ufunc, target.on_host(), indices, updates.on_host())

    ufunc.at(target.of(base), indices, updates.on(device))

    target.of(host_base)[...] = values
    assert_values(base, host_base, signed_zeros=False)
    assert_faults(base, faults)


def test_an_arithmetic_fault_counts_updates_and_names_the_lowest_cell(device):
    x = sa.asarray([[1.0, 1.0], [1.0, 0.0], [1.0, 1.0]], device=device)
    np.divide.at(x, ([2, 1, 0, 3, 0], [0, 1, 1, 0, 1]), 0.0)
    assert_values(x, [[1, np.inf], [1, np.nan], [np.inf, 1]])
    assert_faults(
        x,
        [
            Expected(Kind.DIVIDE_BY_ZERO, "divide.at", 2, (0, 1), (3, 2), inf=True),
            Expected(Kind.INVALID, "divide.at", 1, (1, 1), (3, 2), nan=True),
            Expected(Kind.OUT_OF_BOUNDS, "divide.at", 1, (3,), (5,)),
        ],
    )


@pytest.mark.parametrize(
    ("ufunc", "dtype", "updates"),
    [
        (np.add, "float32", np.array([0.1, 1e300, np.nan, -1e39])),
        (np.add, "float32", 1e300),
        (np.multiply, "float16", 30000),
        (np.add, "int8", 300),
        (np.add, "uint8", -1),
        (np.add, "int32", np.array([0.9, np.nan, 1e30, -7.5])),
        (np.maximum, "int8", np.array([0, 300, -300, 7])),
        (np.add, "float64", np.array([True, False, True, True])),
        (None, "float32", np.array([0.1, 1e300, np.nan, -1e39])),
        (None, "int32", np.array([0.9, np.nan, 1e30, -7.5])),
    ],
)
def test_updates_of_another_dtype(device, ufunc, dtype, updates):
    target = np.array([1, 2, 3, 4, 5], dtype)
    check_scatter(device, ufunc, target, (np.array([4, 3, 0, 1]),), updates)


def test_the_cast_back_follows_each_update(device):
    x = sa.asarray([0, 0], dtype="int32", device=device)
    np.add.at(x, [0, 0, 0, 1, 1], sa.asarray([0.5, 0.5, 0.5, 1.5, 1.5], device=device))
    assert_clean(x, [0, 2])


def test_dividing_an_integer_target_by_zero(device):
    x = sa.asarray([7, 7], dtype="int32", device=device)
    np.divide.at(x, [0, 1], sa.asarray([2, 0], dtype="int32", device=device))
    assert_values(x, [3, 2**31 - 1])
    assert report(x) == [
        (Kind.DIVIDE_BY_ZERO, "divide.at", 1, (1,)),
        (Kind.INVALID, "divide.at", 1, (1,)),
    ]


def test_a_skipped_update_makes_no_other_fault(device):
    x = sa.asarray([1, 1], dtype="float32", device=device)
    np.add.at(x, [0, 2], sa.asarray([1.0, 1e300], device=device))
    assert_values(x, [2, 1])
    assert report(x) == [(Kind.OUT_OF_BOUNDS, "add.at", 1, (1,))]


def test_a_duplicate_assignment_stores_one_of_the_values(device):
    x = sa.asarray([0.0, 0.0], device=device)
    x[[1, 1, 1]] = [3.0, 4.0, 5.0]
    assert float(x[0]) == 0
    assert float(x[1]) in (3, 4, 5)


@pytest.mark.parametrize("ufunc", [np.add, None], ids=["add.at", "setitem"])
def test_updates_that_alias_the_target_are_read_first(device, ufunc):
    a = np.arange(5000.0)
    x = sa.asarray(a.copy(), device=device)
    index = np.roll(np.arange(5000), -1)
    scatter(ufunc, x, index, x)
    scatter(ufunc, a, index, a.copy())
    assert_clean(x, a)


@pytest.mark.parametrize("ufunc", [np.add, None], ids=["add.at", "setitem"])
def test_an_index_that_aliases_the_target_is_read_first(device, ufunc):
    a = np.roll(np.arange(5000), -1)
    x = sa.asarray(a.copy(), device=device)
    scatter(ufunc, x, x, 10_000)
    scatter(ufunc, a, a.copy(), 10_000)
    assert_clean(x, a)


def test_a_plain_target_is_checked_and_warns(device, xp):
    target = xp.asarray(np.zeros(3))
    at = np.add.at if device == "cpu" else sa.add.at  # NumPy's would hand the call to CuPy
    at(target, [0, 0], sa.asarray([1.0, 2.0], device=device))
    with pytest.warns(sa.NumericsWarning, match=r"add\.at"):
        at(target, [1, 3], sa.asarray([4.0, 8.0], device=device))
    with pytest.warns(sa.NumericsWarning, match=r"add\.at"):
        at(target, sa.asarray([2, -4], device=device), 5.0)
    assert_clean(sa.asarray(target), [3, 4, 5])
