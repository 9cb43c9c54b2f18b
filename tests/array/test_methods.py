"""The methods and attributes of an ndarray, and 0-d results as Python numbers."""

import copy
import math
import operator

import numpy as np
import pytest

import safearray as sa
from tests.assertions import assert_clean, assert_values, report

VALUES = np.array([[3.0, -1.5, 2.0], [0.5, 4.0, -2.5]])


def marked(values, device):
    """An array with these values, and a fault behind it."""
    x = sa.asarray(np.full_like(values, np.nan), device=device)
    sa.check_numerics(x)[...] = sa.asarray(values, device=device)
    return x


@pytest.mark.parametrize(
    "expression",
    """
    x.all() | x.any(0) | x.argmax() | x.argmin(axis=1,keepdims=True) | x.argsort() | x.clip(0)
    x.argpartition(1) | x.clip(max=1) | x.compress([0,1],0) | x.conj() | (x*1j).conjugate()
    (x>0).astype(int).choose([5,6]) | x.copy() | x.cumprod(1) | x.cumsum() | x.diagonal(1)
    x.dot(x.T) | x.flatten('F') | x.max(1) | x.mean() | x.min(initial=-9) | x.nonzero()[1]
    x.prod(0) | x.ravel() | x.repeat(2,0) | x.reshape(3,2) | x.round() | x[None].squeeze()
    x[1,:2].searchsorted(1) | x.std(ddof=1) | x.sum(1,keepdims=True) | x.swapaxes(0,1) | x.trace()
    x.take([4,0]) | x.transpose(1,0) | x.var(0) | x.view(np.int64) | x.view() | x.T | x[None].mT
    x.real | x.imag | (x*1j).imag | x.flat[4] | x.T.flat[-2] | x.T.flat[1:4] | x.flat[[5,0]]
    x.flat.copy() | x[1:].base[0,0]*0 | copy.copy(x) | copy.deepcopy([x])[0] | round(x[0,1]/4,1)
    """.replace("|", " ").split(),
)
def test_a_result_has_numpys_values_and_the_history(device, expression):
    x = marked(VALUES, device)
    result = eval(expression, {"x": x, "np": np, "copy": copy})
    assert_values(result, eval(expression, {"x": VALUES.copy(), "np": np, "copy": copy}), ulps=4)
    assert result.errors == x.errors


@pytest.mark.parametrize(
    "statement",
    [
        "x.sort()",
        "x.T.sort(0)",
        "x.partition(1)",
        "x.fill(2)",
        "x.fill(x[0, 1])",
        "x.put([0, 4], [8, 9])",
        "x.real = 1",
        "x.reshape(3, 2).view(complex).imag = 7",
        "x.flat = [1, 2, 3, 4]",
        "x.flat[::2] += 1",
        "x.flat[3] = 9",
        "x.flat[:2] = []",
        "x.flat[[1, 2]] = x[0, :1]",
        "x.T.flat[[1, 2, 3]] = [8, 9]",
        "x.flatten()[0] = 9",
        "x.flat[:][0] = 9",
    ],
)
def test_writing(device, statement):
    x, expected = sa.array(VALUES, device=device), VALUES.copy()
    exec(statement, {"x": x})
    exec(statement, {"x": expected})
    assert_clean(x, expected)


def test_writing_is_checked(device):
    x = sa.zeros((2, 2), np.float32, device=device)
    x.fill(1e300)
    x.T.flat[[9]] = 1
    assert [fault.kind for fault in x.errors] == [sa.Kind.OVERFLOW, sa.Kind.OUT_OF_BOUNDS]


@pytest.mark.parametrize(
    "expression",
    """
    x.shape | x.strides | x.ndim | x.size | x.itemsize | x.nbytes | x.T.flags.f_contiguous | len(x)
    x.item(4) | x.item(1,2) | x.item((0,1)) | x[:1,:1].item() | x.tolist() | x.T.tobytes()
    x.tobytes('F') | len(x.flat) | list(map(float,x.T.flat)) | [r.tolist()for(r)in(reversed(x))]
    x.__contains__(4) | x.__contains__(5) | x.__contains__(None) | int(x[0,1]) | complex(x[0,1])
    round(x[1,2]) | math.floor(x[0,1]) | math.ceil(x[0,1]) | math.trunc(x[0,1]) | bool(x[0,0])
    f'{x[0,1]:.2f}' | f'{x.argmax():03d}' | f'{x[0,0]}' | 'abcde'[x.argmax()] | x[0,0].is_integer()
    """.replace("|", " ").split(),
)
def test_plain_results(device, expression):
    x = sa.array(VALUES, device=device)
    got, expected = (eval(expression, {"x": each, "math": math}) for each in (x, VALUES))
    assert (type(got), got) == (type(expected), expected)


@pytest.mark.parametrize(
    ("statement", "error"),
    [
        ("x.item()", ValueError),
        ("x.item(6)", IndexError),
        ("x.item(0, 0, 0)", ValueError),
        ("x.flat[-7]", IndexError),
        ("x.fill([1, 2, 3])", ValueError),
        ("x.sort(None)", TypeError),
        ("x.imag = 1", TypeError),
        ("x[0].mT", ValueError),
        ("x.view(complex)", ValueError),
        ("round(x)", TypeError),
        ("iter(x.sum())", TypeError),
        ("x.sum(axes=0)", TypeError),
    ],
)
def test_bad_input_raises_as_in_numpy(device, statement, error):
    x = sa.array(VALUES, device=device)
    for each in (VALUES.copy(), x):
        with pytest.raises(error):
            exec(statement, {"x": each})
    assert_clean(x, VALUES)


def test_get_and_tofile_give_independent_host_data(device, tmp_path):
    x = sa.array(VALUES, device=device)
    x.get()[0] = sa.asnumpy(x)[0] = 0
    x.tofile(tmp_path / "x")
    assert type(x.get()) is np.ndarray
    assert_clean(sa.fromfile(tmp_path / "x"), VALUES.ravel())


def test_setflags_protects_a_cpu_array():
    x = sa.zeros(2)
    x.setflags(write=False)
    with pytest.raises(ValueError, match="read-only"):
        x.fill(1)
    assert (x.base, report(x)) == (None, [])


@pytest.mark.parametrize(
    "convert",
    [
        *(bool, int, float, complex, round, math.floor, operator.index, hash, np.asarray),
        *map(operator.methodcaller, ["item", "tolist", "tobytes", "get"]),
        lambda x: f"{x:d}",
        lambda x: x.item(0),
        lambda x: x.view(np.ndarray),
        lambda x: np.asarray(x.flat),
        sa.asnumpy,
    ],
)
def test_every_conversion_warns_of_the_history_once(convert):
    x = (sa.asarray([1]) // 0)[0]
    repr(x), str(x)
    with pytest.warns(sa.NumericsWarning, match="divide by zero in floor_divide") as caught:
        convert(x)
    assert len(caught) == 1


def test_a_shape_is_assigned_with_no_copy(device):
    x = sa.arange(6.0, device=device) / 0
    view, earlier = x[:], x.errors
    x.shape = 2, -1
    x[1, 0] = 7
    assert (x.shape, view.shape, float(view[3].unwrap())) == ((2, 3), (6,), 7)
    assert x.errors == earlier
    x.shape = 6
    assert x.shape == (6,)


def test_a_shape_that_cannot_be_assigned_changes_nothing(device):
    x = sa.zeros((2, 3), device=device).T
    with pytest.raises(AttributeError, match="in-place"):
        x.shape = 6
    with pytest.raises(ValueError, match="size"):
        x.shape = 4
    with pytest.raises(AttributeError, match="scalar"):
        x[0, 0].shape = 1
    assert x.shape == (3, 2)
