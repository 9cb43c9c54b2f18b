"""What a comparison with NumPy's own call cannot show about moving and overwriting values."""

import io
import itertools
from math import inf, nan

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from safearray._routines.registry import run
from tests.assertions import assert_clean, assert_values, host, report
from tests.samples import BFLOAT16, DTYPES

READS = {
    "take_along_axis": (lambda x, i: np.take_along_axis(x, i, 0), [20, nan, 30]),
    "compress": (lambda x, i: np.compress([1, 0, 0, 1], x), [10, nan]),
    "extract": (lambda x, i: np.extract([1, 0, 0, 1], x), [10, nan]),
    "delete": (lambda x, i: np.delete(x, i), [10]),
    "insert": (lambda x, i: np.insert(x, i, [1, 2, 3]), [2, 10, 1, 20, 3, 30]),
}


@pytest.mark.parametrize("name", READS)
def test_an_index_out_of_range_is_recorded_under_the_functions_name(device, name):
    function, expected = READS[name]
    result = function(*(sa.asarray(a, device=device) for a in ([10.0, 20, 30], [1, 7, -1])))
    assert_values(result, expected)
    assert report(result) == [(Kind.OUT_OF_BOUNDS, name, 1, (1,))]


@pytest.mark.parametrize(
    ("name", "function", "expected"),
    [
        ("choose", lambda i: np.choose(i, [1.0, 2.0]), [2, nan, nan]),
        ("unravel_index", lambda i: np.unravel_index(i, (2, 3))[1], [1, 0, 0]),
        ("ravel_multi_index", lambda i: np.ravel_multi_index((i, 1), (2, 3)), [4, 1, 1]),
    ],
)
def test_a_negative_index_is_out_of_range_where_numpy_refuses_it(device, name, function, expected):
    result = function(sa.asarray([1, 7, -1], device=device))
    assert_values(result, expected)
    assert report(result) == [(Kind.OUT_OF_BOUNDS, name, 2, (1,))]


def test_a_sorter_is_checked(device):
    x, sorter = sa.asarray([1.0, 2], device=device), sa.asarray([0, 5], device=device)
    found = np.searchsorted(x, 0, sorter=sorter)
    assert report(found) == [(Kind.OUT_OF_BOUNDS, "searchsorted", 1, (1,))]


@pytest.mark.parametrize("name", ["put", "put_along_axis"])
def test_a_write_out_of_range_is_skipped(device, name):
    base = sa.asarray(np.zeros(4), device=device)
    axis = [0] * (name != "put")
    getattr(np, name)(base[:3], sa.asarray([1, 3, -1], device=device), [1, 2, 3], *axis)
    assert_values(base, [0, 1, 3, 0])
    assert report(base) == [(Kind.OUT_OF_BOUNDS, name, 1, (1,))]


def test_a_fault_in_a_join_names_its_place_in_the_result(device):
    x, y = (sa.asarray(a, device=device) for a in ([1.0, 1e300], [1e300, 2.0]))
    assert report(np.stack([x, y], dtype="f4")) == [(Kind.OVERFLOW, "stack", 2, (0, 1))]


def test_a_nan_written_into_integers_is_invalid(device):
    x = sa.asarray([1, 2], device=device)
    assert report(np.full_like(x, nan))[0][:2] == (Kind.INVALID, "full_like")
    assert report(np.pad(x, 1, constant_values=nan))[0][:2] == (Kind.INVALID, "pad")


def test_writing_into_a_plain_array_warns_of_the_history():
    plain = np.zeros(2)
    np.copyto(plain, sa.asarray([1.0, 2], device="cpu"))
    with pytest.warns(sa.NumericsWarning, match="divide by zero"):
        np.copyto(plain, sa.asarray([1.0, 2], device="cpu") / 0, where=[True, False])
    assert plain.tolist() == [inf, 2]


@pytest.mark.parametrize(
    ("values", "order"),
    [([1, nan, 3, 1, -inf], [2, 0, 3, 4, 1]), ([0, -(2**63), 5, 0], [2, 0, 3, 1])],
)
def test_a_descending_sort_is_stable_and_puts_nan_last(device, values, order):
    x = sa.asarray(values, device=device)
    assert_clean(run(np.argsort, x, stable=True, descending=True), order)
    assert_clean(run(np.sort, x, descending=True), np.array(values)[order])


def test_array_refuses_lists_nested_deeper_than_ndmax():
    assert run(np.array, [[1]], ndmax=2).shape == (1, 1)
    with pytest.raises(ValueError, match="ndmax is 1"):
        run(np.array, [[1]], ndmax=1)


def test_pad_takes_widths_by_axis(device):
    assert_clean(np.pad(sa.asarray([[1.0]], device=device), {-1: (1, 2)}), [[0, 1, 0, 0]])


@pytest.mark.parametrize("device", ["cpu", "gpu"], indirect=True)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_can_be_moved(device, dtype):
    values = np.array([[3, 0, 1], [0, 3, 2]]).astype(dtype)
    reference = values.astype("f4") if dtype in BFLOAT16 else values
    x = sa.asarray(values, device=device)
    for function in [
        np.diagflat,
        np.imag,
        np.ones_like,
        np.sort,
        np.tril,
        np.unique,
        np.zeros_like,
        lambda a: np.concatenate([a, a] * 5),
        lambda a: np.intersect1d(a[0], a[1]),
        lambda a: np.pad(a, 1, "reflect"),
        lambda a: np.repeat(np.tile(np.roll(a, 1), 2), 2),
    ]:
        assert_clean(function(x), function(reference).astype(function(values).dtype))
    for function in [np.argwhere, np.lexsort, lambda a: np.isin(a, a[0])]:
        assert_clean(function(x), function(reference))


def test_memory_is_compared_by_address(device):
    x = sa.asarray(np.arange(6.0), device=device)
    assert np.may_share_memory(x[::2], x[1::2])
    assert not np.shares_memory(x[::2], x[1::2])
    assert np.shares_memory(x[::-2], x[3:4])
    assert not np.may_share_memory(x[:3], x[3:])


def test_saved_values_can_be_loaded(device):
    x, file, text = sa.asarray([1.5, nan], device=device), io.BytesIO(), io.StringIO()
    np.savez(file, x, named=x[:1])
    np.savetxt(text, x, fmt="%g")
    file.seek(0)
    with np.load(file) as loaded:
        np.testing.assert_array_equal(loaded["arr_0"], host(x))
        assert loaded["named"].tolist() == [1.5]
    assert text.getvalue() == "1.5\nnan\n"


def test_lists_follow_the_arrays_beside_them_or_else_the_default_device(emulator):
    x = sa.asarray([1.0, 2], device="cpu")
    with sa.default_device("cuda"):
        assert run(np.concatenate, [[1.0], [2.0]]).device == "cuda:0"
        assert np.append(x, [3]).device == np.pad(x, 1, constant_values=(1, 2)).device == "cpu"
    assert np.zeros_like(x, device="cuda:1").device == "cuda:1"
    assert np.roll(x.to_device("cuda:1"), 1).device == "cuda:1"
    with pytest.raises(ValueError, match="different devices"):
        np.stack([x, x.to_device("cuda")])


@pytest.mark.parametrize("axis", [0, 1])
def test_delete_takes_any_slice(device, axis):
    data = np.arange(42, dtype="f4").reshape(7, 6)
    x = sa.asarray(data, device=device)
    for start, stop, step in itertools.product(
        [None, 1, -2, 9], [None, 4, -1], [1, 2, 3, -1, -2, 9]
    ):
        cut = slice(start, stop, step)
        result = np.delete(x, cut, axis).to_device("cpu").unwrap()
        np.testing.assert_array_equal(result, np.delete(data, cut, axis))


@pytest.mark.parametrize("function", [np.tril_indices_from, np.triu_indices_from])
@pytest.mark.parametrize("shape", [(3, 5), (5, 3), (0, 2)])
def test_the_indices_of_any_triangle(device, function, shape):
    for k in range(-6, 7):
        found = function(sa.zeros(shape, device=device), k)
        assert [x.tolist() for x in found] == [x.tolist() for x in function(np.zeros(shape), k)]
