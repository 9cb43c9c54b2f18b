"""Where NumPy returns a scalar, the result is a 0-d SafeArray that behaves like one."""

import operator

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
