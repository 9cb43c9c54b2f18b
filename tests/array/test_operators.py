"""Python's operators, and the special cases of powers."""

import operator

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from tests import reference
from tests.accuracy import tolerance
from tests.assertions import assert_clean, assert_outputs, assert_values, report
from tests.samples import special_grid, special_values

OPERATORS = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.divide,
    operator.floordiv: np.floor_divide,
    operator.mod: np.remainder,
    operator.pow: np.power,
    operator.and_: np.bitwise_and,
    operator.or_: np.bitwise_or,
    operator.xor: np.bitwise_xor,
    operator.lshift: np.left_shift,
    operator.rshift: np.right_shift,
    divmod: np.divmod,
    operator.eq: np.equal,
    operator.ne: np.not_equal,
    operator.lt: np.less,
    operator.le: np.less_equal,
    operator.gt: np.greater,
    operator.ge: np.greater_equal,
}
IN_PLACE_OPERATORS = {
    getattr(operator, name): ufunc
    for function, ufunc in OPERATORS.items()
    if hasattr(operator, name := f"i{function.__name__.rstrip('_')}")
}


def operands_for(ufunc):
    dtype = np.dtype("float64" if any("dd" in loop for loop in ufunc.types) else "int64")
    return *special_grid(dtype, dtype), tolerance(ufunc.__name__, dtype)


@pytest.mark.parametrize("function", OPERATORS, ids=lambda f: f.__name__)
def test_operators_with_a_plain_array_on_either_side(device, xp, function):
    a, b, limits = operands_for(OPERATORS[function])
    x, y = sa.asarray(a, device=device), sa.asarray(b, device=device)
    expected = reference.elementwise(OPERATORS[function], a, b)
    assert_outputs(function(x, y), expected, **limits)
    assert_outputs(function(x, xp.asarray(b)), expected, **limits)
    assert_outputs(function(xp.asarray(a), y), expected, **limits)


@pytest.mark.parametrize("function", OPERATORS, ids=lambda f: f.__name__)
def test_operators_with_a_python_scalar_on_the_left(function):
    a = np.array([1, 2, 3], np.int16)
    assert_outputs(function(7, sa.asarray(a)), (np.array(function(7, a), ndmin=2), []))


@pytest.mark.parametrize("function", IN_PLACE_OPERATORS, ids=lambda f: f.__name__)
def test_in_place_operators(device, function):
    a, b, limits = operands_for(IN_PLACE_OPERATORS[function])
    x = sa.asarray(a.copy(), device=device)
    assert function(x, sa.asarray(b, device=device)) is x
    assert_outputs(x, reference.elementwise(IN_PLACE_OPERATORS[function], a, b), **limits)


@pytest.mark.parametrize("function", [operator.neg, operator.pos, abs, operator.invert])
def test_unary_operators(device, function):
    a = special_values("int64")
    assert_clean(function(sa.asarray(a, device=device)), function(a))


def test_the_matmul_operators(device):
    a = np.array([[1.0, 2], [3, 4]])
    x = alias = sa.asarray(a.copy(), device=device)
    assert_clean(x @ [1.0, 2], a @ [1.0, 2])
    assert_clean([1.0, 2] @ x, [1.0, 2] @ a)
    with pytest.raises(ValueError, match="two dimensions"):
        x @= x[0]
    x @= x
    assert_clean(alias, a @ a)


@pytest.mark.parametrize("exponent", [2, 2.0, 0.5, np.float32(0.5), -1, -1.0, 1, 0, 3], ids=repr)
@pytest.mark.parametrize("function", [operator.pow, operator.ipow, np.power])
def test_a_power_with_a_python_exponent(device, function, exponent):
    a = special_values("float64")
    result = function(sa.asarray(a.copy(), device=device), exponent)
    expected = reference.elementwise(np.power, a, exponent)
    assert_outputs(result, expected, ulps=tolerance("power", a.dtype)["ulps"] * (exponent == 3))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "float16", "complex64"])
@pytest.mark.parametrize("exponent", [2, 2.0, 0.5, np.float64(2)], ids=repr)
@pytest.mark.parametrize("function", [operator.pow, np.power])
def test_the_special_powers_keep_numpys_dtypes(function, exponent, dtype):
    a = np.array([0, 1, 4, 100], dtype)
    assert_clean(function(sa.asarray(a), exponent), function(a, exponent))


def test_a_special_power_obeys_dtype(device):
    x = sa.asarray([1e30], dtype="float32", device=device)
    assert report(np.power(x, 2)) == [(Kind.OVERFLOW, "power", 1, (0,))]
    assert_clean(np.power(x, 2, dtype="float64"), np.float32([1e30]).astype(float) ** 2, ulps=6)


@pytest.mark.parametrize(
    "function", [operator.pow, operator.ipow, np.power, lambda x, n: np.power.at(x, [0], n)]
)
def test_an_integer_to_a_negative_python_exponent_raises(device, function):
    x = sa.asarray([1, 2], device=device)
    with pytest.raises(ValueError, match="negative integer powers"):
        function(x, -1)
    assert_clean(x, [1, 2])


@pytest.mark.parametrize("dtype", ["int64", "int8"])
def test_an_integer_to_a_negative_exponent_in_an_array_is_invalid(device, dtype):
    exponents = sa.asarray([3, -1, 0, -2], dtype=dtype, device=device)
    for result in 2**exponents, sa.asarray([2] * 4, device=device) ** exponents:
        assert_values(result, [8, 0, 1, 0])
        assert report(result) == [(Kind.INVALID, "power", 2, (1,))]
