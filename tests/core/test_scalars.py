"""Where NumPy returns a scalar, the result is a 0-d SafeArray that behaves like one."""

import itertools
import numbers
import operator
import pickle
import warnings
from fractions import Fraction

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from tests.assertions import assert_clean, assert_faults, assert_values
from tests.reference import Expected


@pytest.fixture
def x(device):
    return sa.asarray([1.0, 2.0, 4.0], device=device)


def test_an_element_is_a_zero_dimensional_array_with_history(x):
    element = (x / 0)[1]
    assert_values(element, np.float64(np.inf))
    assert element.device == x.device
    assert Kind.DIVIDE_BY_ZERO in element.errors


def test_a_fault_in_a_scalar(x):
    assert_faults(x[0] / 0, [Expected(Kind.DIVIDE_BY_ZERO, "divide", 1, (), (), inf=True)])


def test_an_element_is_a_copy(x):
    element = x[0]
    x /= 0
    assert_clean(element, 1)


def test_in_place_operators_rebind(x):
    for total in (x[0], x[0] * 1):
        previous = total
        total += x[1]
        total /= 0
        assert_clean(previous, 1)
        assert_values(total, np.inf)
    assert_clean(x, [1, 2, 4])


def test_rebinding_may_change_dtype_and_shape(device, x):
    total = sa.asarray([3], device=device)[0]
    total /= 2
    assert_clean(total, np.float64(1.5))
    total += x
    assert_clean(total, [2.5, 3.5, 5.5])


def test_a_zero_dimensional_view_is_updated_in_place(x):
    view = x[1, ...]
    view += 1
    assert_clean(x, [1, 3, 4])


def test_swap(x):
    x[0], x[1] = x[1], x[0]
    assert_clean(x, [2, 1, 4])


def test_updating_an_element_records_on_the_array(x):
    x[1] /= 0
    assert_values(x, [1, np.inf, 4])
    assert [fault.kind for fault in x.errors] == [Kind.DIVIDE_BY_ZERO]


def test_item_assignment_works(x):
    element = x[0]
    element[...] = 5
    assert_clean(element, 5)
    element[()] = 6
    element[element > 0] = 7
    assert_clean(element, 7)
    assert_clean(x, [1, 2, 4])


def test_a_scalar_hashes_as_its_value(x):
    assert hash(x[1]) == hash(2.0)
    assert {2.0: "two"}[x[1]] == "two"
    with pytest.raises(TypeError):
        hash(x)


def test_conversion_to_python(device, x):
    assert (float(x[1]), int(x[1]), complex(x[1]), x[1].item()) == (2.0, 2, 2 + 0j, 2.0)
    assert (bool(x[0] < 2), bool(x[1] < 2)) == (True, False)
    assert "abc"[sa.asarray([2], device=device)[0]] == "c"
    assert f"{x[1]:.2f} {x[1]}" == "2.00 2.0"
    assert [float(element) for element in x] == x.tolist() == [1, 2, 4]


def test_conversions_that_numpy_refuses(x):
    with pytest.raises(ValueError, match="ambiguous"):
        bool(x)
    for convert, argument in [(float, x), (operator.index, x[0]), (len, x[0]), (list, x[0])]:
        with pytest.raises(TypeError):
            convert(argument)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", "float64", "complex64"])
def test_a_scalar_is_the_kind_of_number_that_numpys_is(device, dtype):
    x = sa.ones(2, dtype, device=device)
    for kind in (numbers.Number, numbers.Complex, numbers.Real, numbers.Integral):
        assert isinstance(x[0], kind) == isinstance(np.ones(2, dtype)[0], kind)
        assert not isinstance(x, kind) and not isinstance(x[0, ...], kind)
    assert type(x[0]) is sa.SafeArray and type(pickle.loads(pickle.dumps(x[0]))) is sa.SafeArray


def test_the_standard_library_takes_scalars(device, x):
    count = sa.asarray([3], device=device)[0]
    assert Fraction(count, 6) == Fraction(*(x[0] / 2).as_integer_ratio()) == Fraction(1, 2)
    assert not hasattr(x, "numerator") and not hasattr(x[0], "denominator")


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64", "uint64"])
@pytest.mark.parametrize(
    "function", [operator.add, operator.sub, operator.mul, operator.neg, operator.abs]
)
def test_integer_overflow_is_a_fault_where_numpy_warns(device, function, dtype):
    lowest, highest = np.iinfo(dtype).min, np.iinfo(dtype).max
    edges = {lowest, lowest + 1, max(lowest, -1), 0, 1, 2, highest // 2 + 1, highest}
    values = np.array(sorted(edges), dtype)
    ours, count = sa.asarray(values, device=device), 1 + (function.__name__ not in ("neg", "abs"))
    results, expected = [], []
    for places in itertools.product(range(len(values)), repeat=count):
        with warnings.catch_warnings(record=True, action="always") as caught:
            value = function(*values[list(places)])
        expected.append((value, [Kind.OVERFLOW] * len(caught)))
        results.append(function(*[ours[place] for place in places]))
    got = [([fault.kind for fault in each.errors], each.item())[::-1] for each in results]
    assert got == expected
    assert not function(*[ours] * count).errors


@pytest.mark.parametrize("wrap", [lambda f: f, sa.fuse], ids=["eager", "fused"])
def test_which_operands_make_an_overflow_a_fault(device, wrap):
    x = sa.asarray([100, 1], "int8", device=device)
    faulty = [
        lambda x: x[0] + 100,
        lambda x: np.int8(2) * x[0] * x[1],
        lambda x: x.max() * 2 + x,
        lambda x: x[0] * sa.asarray(np.int16([1000]), device=device)[0],
    ]
    clean = [lambda x: np.add(x[0], x[0]), lambda x: x[0] ** 2, lambda x: x[0, ...] + x[0]]
    clean.append(lambda x: sa.multiply(np.int8(2), x[0]) | np.add(np.int8(99), x[0]))
    for function in faulty:
        assert [(f.kind, f.count) for f in wrap(function)(x).errors] == [(Kind.OVERFLOW, 1)]
    for function in [*clean, lambda x: (x[0] > 0) + (x[1] > 0)]:
        assert not wrap(function)(x).errors
