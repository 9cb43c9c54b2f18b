"""NumPy 2 promotion, scalar operands and `dtype=`."""

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from tests import reference
from tests.assertions import assert_clean, assert_faults, assert_outputs, assert_values, report
from tests.reference import Expected
from tests.samples import BFLOAT16, special_grid, special_values

SCALAR_OVERFLOW = Expected(Kind.OVERFLOW, "cast", 1, (), (), inf=True)


@pytest.mark.parametrize(
    ("ufunc", "left", "right"),
    [
        (np.divide, "int8", "float16"),
        (np.divide, "float16", "float32"),
        (np.divide, "float32", "int64"),
        (np.divide, "float64", "bool"),
        (np.divide, "complex64", "float64"),
        (np.floor_divide, "int8", "uint8"),
        (np.floor_divide, "int32", "int64"),
        (np.floor_divide, "int64", "int8"),
        (np.floor_divide, "int64", "uint64"),
        (np.remainder, "uint32", "int16"),
        (np.add, "bool", "uint8"),
        (np.less, "int64", "uint64"),
        (np.equal, "uint64", "int64"),
        (np.greater_equal, "uint64", "int8"),
        (np.equal, "int64", "float32"),
        *[(np.divide, dtype, other) for dtype in BFLOAT16 for other in ("float32", "int8")],
    ],
)
def test_mixed_dtypes(device, ufunc, left, right):
    a, b = special_grid(left, right)
    result = ufunc(sa.asarray(a, device=device), sa.asarray(b, device=device))
    ulps = 4 if result.dtype.kind == "c" else 0
    assert_outputs(result, reference.elementwise(ufunc, a, b), ulps=ulps, inputs=[a, b])


@pytest.mark.parametrize(
    ("ufunc", "dtype", "scalars"),
    [
        (np.divide, "float32", [0, -0.0, 3, 0.1, 1e-40, 1e-60, 1e300, np.inf, np.nan, True]),
        (np.divide, "float32", [np.float32(0), np.float64(1e-300), np.int8(0), np.array(0.0)]),
        (np.divide, "float16", [0, 0.1, 65504, 65519.0, 65520.0, 70000]),
        (np.divide, "int16", [0, 3, 0.5]),
        (np.floor_divide, "int32", [0, -1, 7, -(2**31), np.int64(-1)]),
        (np.remainder, "uint64", [0, 7, 2**64 - 1]),
        (np.add, "float32", [1j, complex(1e300, 0)]),
        *[(np.multiply, dtype, [0, 2, 0.1, dtype.type(3)]) for dtype in BFLOAT16],
    ],
)
def test_a_scalar_on_either_side(device, ufunc, dtype, scalars):
    a = special_values(dtype)
    x = sa.asarray(a, device=device)
    for scalar in scalars:
        assert_outputs(
            ufunc(x, scalar), reference.elementwise(ufunc, a, scalar), inputs=[a, scalar]
        )
        assert_outputs(
            ufunc(scalar, x), reference.elementwise(ufunc, scalar, a), inputs=[scalar, a]
        )


@pytest.mark.parametrize("scalar", [3, 3.0, np.float64(3), np.array(3.0)], ids=repr)
def test_reflected_operator_with_a_scalar(device, scalar):
    y = scalar / sa.asarray([2.0, 0.0], device=device)
    assert_values(y, np.array([1.5, np.inf]))
    assert report(y) == [(Kind.DIVIDE_BY_ZERO, "divide", 1, (1,))]


def test_a_scalar_that_overflows_is_one_fault_whatever_the_result(device):
    x = sa.asarray([1, 2, 3], dtype="float32", device=device)
    for result, values in [
        (x < 1e300, [True] * 3),
        (x / 1e300, [0] * 3),
        (x * 1e300, [np.inf] * 3),
    ]:
        assert_values(result, values)
        assert_faults(result, [SCALAR_OVERFLOW])


def test_a_scalar_that_overflows_is_recorded_on_every_call(device):
    x = sa.asarray([1, 2, 3], dtype="float32", device=device)
    assert [len((x * scalar).errors) for scalar in (2.0, 1e300, 1e300, 2.0, np.inf)] == [
        0,
        1,
        1,
        0,
        0,
    ]


@pytest.mark.parametrize("scalar", [-1, 256, 2**70, -(2**70)])
def test_python_integers_outside_the_dtype(device, scalar):
    a = np.array([0, 1, 255], "uint8")
    x = sa.asarray(a, device=device)
    assert_clean(x < scalar, a < scalar)
    assert_clean(np.less(scalar, x), np.less(scalar, a))
    assert_clean(x == scalar, a == scalar)
    assert_clean(x / scalar, a / scalar)
    with pytest.raises(OverflowError):
        x + scalar


def test_a_zero_dimensional_array_is_not_a_weak_scalar(device):
    x = sa.asarray([1, 2], dtype="float32", device=device)
    assert_clean(x * sa.asarray(1e300, device=device), np.array([1e300, 2e300]))


@pytest.mark.parametrize(
    ("ufunc", "given", "dtype"),
    [
        (np.multiply, "float16", "float32"),
        (np.multiply, "int8", "int32"),
        (np.divide, "int8", "float16"),
        (np.floor_divide, "int64", "int8"),
        (np.floor_divide, "int32", "float64"),
    ],
)
def test_dtype_chooses_the_loop(device, ufunc, given, dtype):
    a, b = special_grid(given, given)
    result = ufunc(sa.asarray(a, device=device), sa.asarray(b, device=device), dtype=dtype)
    assert_outputs(result, reference.elementwise(ufunc, a, b, dtype=dtype), inputs=[a, b])


def test_an_array_narrowed_by_dtype_records_a_cast_in_the_shape_of_the_result(device):
    x = sa.asarray([[1.0], [1e300]], device=device)
    y = np.divide(x, sa.asarray([1.0, 0.0, 1e-60], device=device), dtype="float32")
    assert_values(y, np.array([[1, np.inf, np.inf], [np.inf] * 3], "float32"))
    assert report(y) == [
        (Kind.OVERFLOW, "cast", 3, (1, 0)),
        (Kind.DIVIDE_BY_ZERO, "divide", 2, (0, 1)),
    ]
    assert [fault.shape for fault in y.errors] == [(2, 3), (2, 3)]


def test_a_narrowed_operand_is_recorded_though_the_result_is_finite(device):
    x = sa.asarray([1.0, 1.0], device=device)
    y = np.divide(x, sa.asarray([2.0, 1e300], device=device), dtype="float32")
    assert_values(y, [0.5, 0])
    assert report(y) == [(Kind.OVERFLOW, "cast", 1, (1,))]


def test_unsafe_casting_of_an_operand_saturates(device):
    x = sa.asarray([1.5, np.nan, 1e30], device=device)
    y = np.add(x, 0, dtype="int32", casting="unsafe")
    assert_values(y, np.array([1, 0, 2**31 - 1], "int32"))
    assert report(y) == [(Kind.INVALID, "cast", 2, (1,))]


def test_equivalent_casting_takes_a_python_scalar_only_in_its_own_dtype():
    assert np.add(sa.asarray([1.0]), 3.0, casting="equiv").tolist() == [4.0]
    with pytest.raises(TypeError):
        np.add(sa.asarray([1.0], "f4"), 3.0, casting="equiv")
