"""`out=`, `where=` and operands that overlap the output."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import safearray as sa
from safearray import Kind
from tests import reference
from tests.assertions import assert_clean, assert_outputs, assert_values, report
from tests.layouts import broadcastable, seeded, shapes, views
from tests.samples import special_grid, sprinkled


@pytest.mark.parametrize(
    ("ufunc", "dtype", "out_dtype", "masked"),
    [
        (np.divide, "float32", "float32", False),
        (np.divide, "float64", "float32", True),
        (np.floor_divide, "int32", "int32", True),
    ],
)
@seeded(30)
@given(data=st.data())
def test_any_layout_of_out_and_where(device, ufunc, dtype, out_dtype, masked, data):
    shape = data.draw(shapes)
    a, b = (data.draw(views(data.draw(broadcastable(shape)), dtype)) for _ in range(2))
    out = data.draw(views(shape, out_dtype))
    mask = np.array(np.random.default_rng(out.seed).random(data.draw(broadcastable(shape))) < 0.6)
    where = sa.asarray(mask, device=device) if masked else True
    host_base, base = out.base(), sa.asarray(out.base(), device=device)
    expected = reference.elementwise(
        ufunc, a.on_host(), b.on_host(), out=(out.on_host(),), where=mask if masked else True
    )

    result = ufunc(a.on(device), b.on(device), out=out.of(base), where=where)

    assert_outputs(result, expected)
    out.of(host_base)[...] = expected[0][0]
    assert_values(base, host_base)


@pytest.mark.parametrize(
    ("ufunc", "dtype", "out_dtype"),
    [
        (np.divide, "float64", "float32"),
        (np.multiply, "float32", "float16"),
        (np.multiply, "float16", "float64"),
        (np.add, "complex128", "complex64"),
        (np.add, "int32", "float16"),
        (np.floor_divide, "int64", "int8"),
        (np.floor_divide, "int8", "float32"),
        (np.less, "float32", "int8"),
    ],
)
def test_out_of_another_dtype(device, ufunc, dtype, out_dtype):
    a, b = special_grid(dtype, dtype)
    blank = np.ones(a.shape, out_dtype)
    out = sa.asarray(blank.copy(), device=device)
    assert ufunc(sa.asarray(a, device=device), sa.asarray(b, device=device), out=out) is out
    expected = reference.elementwise(ufunc, a, b, out=(blank,))
    assert_outputs(out, expected, inputs=[a, b])


def test_in_place_narrowing_records_under_the_name_of_the_ufunc(device):
    x = sa.asarray([1, 2], dtype="float32", device=device)
    x *= sa.asarray([1.0, 1e300], device=device)
    assert_values(x, np.array([1, np.inf], "float32"))
    assert report(x) == [(Kind.OVERFLOW, "multiply", 1, (1,))]


def test_an_unsafe_integer_out_saturates(device):
    x = sa.asarray([1.5, 100.0, np.nan], device=device)
    out = sa.asarray([7, 7, 7], dtype="int8", device=device)
    np.add(x, x, out=out, casting="unsafe")
    assert_values(out, [3, 127, 0])
    assert report(out) == [(Kind.INVALID, "add", 2, (1,))]


@pytest.mark.parametrize("supplied", [(True, True), (True, False), (False, True)])
def test_divmod_with_outputs(device, supplied):
    a, b = special_grid("float32", "float32")
    out = tuple(sa.asarray(np.ones_like(a), device=device) if s else None for s in supplied)
    result = np.divmod(sa.asarray(a, device=device), sa.asarray(b, device=device), out=out)
    assert_outputs(result, reference.elementwise(np.divmod, a, b))
    assert tuple(r is o for r, o in zip(result, out, strict=True)) == supplied


def test_divmod_into_its_own_operands(device):
    a, b = special_grid("int32", "int32")
    x, y = sa.asarray(a.copy(), device=device), sa.asarray(b.copy(), device=device)
    assert_outputs(np.divmod(x, y, out=(y, x)), reference.elementwise(np.divmod, a, b))


def test_plain_operands_into_a_safe_out_are_checked(device, xp):
    out = sa.asarray([7.0, 7.0], device=device)
    np.divide(1.0, 0.0, out=out)
    assert_values(out, [np.inf, np.inf])
    assert report(out) == [(Kind.DIVIDE_BY_ZERO, "divide", 2, (0,))]


def test_where_without_out_gives_zeros(device):
    d = sa.asarray([0.0, 4.0, 0.0], device=device)
    y = np.divide(2, d, where=[False, True, True])
    assert_values(y, [0, 0.5, np.inf])
    assert report(y) == [(Kind.DIVIDE_BY_ZERO, "divide", 1, (2,))]


def test_where_false_writes_and_checks_nothing(device):
    out = sa.asarray([np.nan, np.inf, 7.0], device=device)
    np.divide(sa.asarray([1.0, 1.0, 1.0], device=device), 0, out=out, where=False)
    assert_clean(out, [np.nan, np.inf, 7])


def test_where_masks_the_cast_of_an_operand(device):
    x = sa.asarray([1e300, 2.0], device=device)
    assert_clean(np.add(x, x, dtype="float32", where=[False, True]), np.array([0, 4], "float32"))


def test_where_takes_part_in_broadcasting(device):
    y = np.divide(1, sa.asarray([0.0, 2.0], device=device), where=[[False], [True]])
    assert_values(y, [[0, 0], [np.inf, 0.5]])
    assert report(y) == [(Kind.DIVIDE_BY_ZERO, "divide", 1, (1, 0))]


def test_a_mask_that_overlaps_out(device):
    a = np.arange(5000) % 3 == 0
    x = sa.asarray(a.copy(), device=device)
    np.equal(x[1:], False, out=x[1:], where=x[:-1])
    np.equal(a[1:], False, out=a[1:], where=a[:-1].copy())
    assert_clean(x, a)


# name: a function from a square base to (left, right, out)
OVERLAPS = {
    "out is left": lambda x: (x[0::2], x[1::2], x[0::2]),
    "out is right": lambda x: (x[0::2], x[1::2], x[1::2]),
    "all the same": lambda x: (x, x, x),
    "shifted forward": lambda x: (x[1:], x[:-1], x[1:]),
    "shifted back": lambda x: (x[:-1], x[1:], x[:-1]),
    "shifted by one": lambda x: (x.reshape(-1)[1:], x.reshape(-1)[:-1], x.reshape(-1)[1:]),
    "reversed": lambda x: (x, x[::-1, ::-1], x),
    "transposed": lambda x: (x, x.T, x),
    "own row": lambda x: (x, x[0], x),
    "own column": lambda x: (x, x[:, :1], x),
    "own corner": lambda x: (x, x[:1, :1], x),
}


@pytest.mark.parametrize("split", OVERLAPS.values(), ids=OVERLAPS)
def test_overlapping_operands_are_read_before_they_are_written(device, split):
    a = sprinkled(np.random.default_rng(2), (66, 66), "float32")
    base = sa.asarray(a.copy(), device=device)
    left, right, out = split(base)
    expected = reference.elementwise(np.divide, *split(a)[:2])

    assert_outputs(np.divide(left, right, out=out), expected)

    split(a)[2][...] = expected[0][0]
    assert_values(base, a)


@pytest.mark.parametrize("split", OVERLAPS.values(), ids=OVERLAPS)
def test_large_overlapping_operands(device, split):
    a = np.random.default_rng(3).integers(1, 9, (400, 400)).astype("float32")
    base = sa.asarray(a.copy(), device=device)
    for array in (a, base):
        left, right, out = split(array)
        np.divide(left, right, out=out)
    assert_clean(base, a)


def test_two_wrappers_of_one_buffer_overlap_too(device, xp):
    raw = xp.asarray(np.arange(1.0, 5001.0))
    x = sa.asarray(raw[1:])
    x -= sa.asarray(raw[:-1])
    assert_clean(x, np.ones(4999))


def test_a_plain_out_is_checked_and_warns(device, xp):
    x, out = sa.asarray([1.0, 0.0], device=device), xp.asarray(np.zeros(2))
    assert np.add(x, x, out=out) is out
    assert_values(sa.asarray(out), [2, 0])
    with pytest.warns(sa.NumericsWarning, match="divide by zero in divide") as caught:
        np.divide(1, x, out=out)
    assert [warning.filename for warning in caught] == [__file__]
    assert_values(sa.asarray(out), [1, np.inf])
    assert not x.errors


def test_an_in_place_operator_on_a_plain_array_warns():
    plain = np.ones(2)
    with pytest.warns(sa.NumericsWarning, match="divide by zero"):
        plain /= sa.asarray([2.0, 0.0])
    assert type(plain) is np.ndarray
    assert plain.tolist() == [0.5, np.inf]
