"""Matrix products and their kin: the sum rule, by each output's row and column."""

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from tests.assertions import assert_clean, assert_values, host, report

NAN, INF = np.nan, np.inf

# Row 0 passes a NaN through, row 1 overflows in column 1, and row 2 makes a NaN in column 0.
LEFT = np.array([[NAN, 1], [1e200, 1], [INF, 1], [1, 2]])
RIGHT = np.array([[0, 1e200, 1], [1, 1, 1]])

FORMS = {
    "matmul": lambda a, b: a @ b,
    "dot": np.dot,
    "inner": lambda a, b: np.inner(a, b.T),
    "tensordot": lambda a, b: np.tensordot(a.T, b, (0, 0)),
    "vecdot": lambda a, b: np.vecdot(a[:, None], b.T),
    "matvec": lambda a, b: np.matvec(a, b.T, axes=[(-2, -1), -1, 0]),
    "vecmat": lambda a, b: np.vecmat(a, b),
    "einsum": lambda a, b: np.einsum("ji,kj->ik", a.T, b.T),
}


@pytest.mark.parametrize("op", FORMS)
def test_a_nan_in_one_row_hides_no_fault_in_another(device, op):
    result = FORMS[op](sa.asarray(LEFT, device=device), sa.asarray(RIGHT, device=device))
    assert_values(result, [[NAN] * 3, [1, INF, 1e200], [NAN, INF, INF], [2, 1e200, 3]], ulps=1)
    assert report(result) == [(Kind.INVALID, op, 1, (2, 0)), (Kind.OVERFLOW, op, 1, (1, 1))]
    assert {fault.filename for fault in result.errors} == {__file__}


def test_a_nan_in_one_column_hides_no_fault_in_another(device):
    result = sa.asarray(RIGHT.T, device=device) @ sa.asarray(LEFT.T, device=device)
    assert [fault.index for fault in result.errors] == [(0, 2), (1, 1)]


def test_each_matrix_of_a_stack_is_judged_alone(device):
    stack = sa.asarray([[[NAN, 1.0]], [[1e200, 1.0]]], device=device)
    assert report(stack @ sa.asarray(RIGHT, device=device)) == [
        (Kind.OVERFLOW, "matmul", 1, (1, 0, 1))
    ]


@pytest.mark.parametrize("function", [np.matmul, np.dot, np.vdot, np.inner, np.vecdot])
def test_two_vectors_give_a_scalar(device, function):
    x = sa.asarray([1e200, 1.0], device=device)
    result = function(x, x)
    assert_values(result, INF)
    assert result._scalar
    assert report(result) == [(Kind.OVERFLOW, function.__name__, 1, ())]


def test_float16_accumulates_in_float32_and_overflows_in_its_own_range(device):
    x = sa.asarray([300, 300], dtype=np.float16, device=device)
    assert_clean(x @ sa.asarray([300, -300], dtype=np.float16, device=device), np.float16(0))
    assert report(x @ x) == [(Kind.OVERFLOW, "matmul", 1, ())]


def test_an_integer_operand_counts_as_finite(device):
    a, b = (
        sa.asarray([[0, 1], [2, 2]], device=device),
        sa.asarray([[INF, 1e308]] * 2, device=device),
    )
    for result, op in (a @ b, "matmul"), (np.dot(a, b), "dot"):
        assert report(result) == [(Kind.INVALID, op, 1, (0, 0)), (Kind.OVERFLOW, op, 1, (1, 1))]


@pytest.mark.parametrize(("size", "count"), [(1e150, 0), (9e153, 0), (1e154, 30), (NAN, 0)])
def test_large_factors_overflow_only_where_their_sums_do(device, size, count):
    a, b = (sa.asarray(np.full(shape, size), device=device) for shape in ((6, 2), (2, 5)))
    assert report(a @ b) == [(Kind.OVERFLOW, "matmul", count, (0, 0))] * bool(count)


def test_one_large_factor_is_enough_to_overflow(device):
    a, b = (sa.asarray(np.full(shape, 2.0), device=device) for shape in ((6, 2), (2, 5)))
    b[1, 3] = 1e308
    assert report(a @ b) == [(Kind.OVERFLOW, "matmul", 6, (0, 3))]
    assert report(b.T @ a.T) == [(Kind.OVERFLOW, "matmul", 6, (3, 0))]


def test_in_place_product_is_judged_by_the_values_before_it(device):
    x = sa.asarray([[1e200, 0], [0, 1]], device=device)
    view = x[1]
    x @= x
    assert_values(x, [[INF, 0], [0, 1]])
    assert report(view) == [(Kind.OVERFLOW, "matmul", 1, (0, 0))]


def test_a_narrow_out_overflows(device):
    x = sa.asarray([[1.0, 0], [0, 1e30]], device=device)
    out = sa.asarray(np.zeros((2, 2), np.float32), device=device)
    assert np.matmul(x, x, out=out) is out
    assert report(out) == [(Kind.OVERFLOW, "matmul", 1, (1, 1))]


def test_a_chain_is_judged_by_its_outer_rows_and_columns(device):
    a, b, c = (sa.asarray(x, device=device) for x in (LEFT[:2], np.ones((2, 2)), RIGHT))
    assert report(np.linalg.multi_dot([a, b, c])) == [(Kind.OVERFLOW, "multi_dot", 1, (1, 1))]


def test_einsum_ignores_what_is_off_the_diagonal(device):
    x = sa.asarray([[1e308, NAN], [NAN, 1e308]], device=device)
    assert report(np.einsum("ii", x)) == [(Kind.OVERFLOW, "einsum", 1, ())]


def test_einsum_broadcasts_its_witnesses_over_an_ellipsis(device):
    a = sa.asarray([[[NAN, 1.0]], [[1e200, 1.0]]], device=device)
    result = np.einsum(a, [..., 0], sa.asarray(RIGHT.T, device=device), [..., 0])
    assert report(result) == [(Kind.OVERFLOW, "einsum", 1, (1, 1))]


def test_a_nan_spoils_only_its_own_part_of_a_convolution(device):
    a = sa.asarray([NAN, 1, 1, 1e308, 1], device=device)
    result = np.convolve(a, sa.asarray([1.0, 2.0], device=device))
    assert_values(result, [NAN, NAN, 3, 1e308, INF, 2])
    assert report(result) == [(Kind.OVERFLOW, "convolve", 1, (4,))]


def test_correlation_locates_a_fault_when_the_second_array_is_longer(device):
    a, v = np.array([1.0, 2.0]), np.array([NAN, 1, 1, 1e308, 1])
    result = np.correlate(sa.asarray(a, device=device), sa.asarray(v, device=device), "full")
    assert_values(result, np.correlate(a, v, "full"))
    assert report(result) == [(Kind.OVERFLOW, "correlate", 1, (2,))]


def test_the_ends_of_a_convolution_multiply_no_padding(device):
    result = np.convolve(sa.asarray([1.0, 2, 3], device=device), [INF, 1.0])
    assert report(result) == []
    assert host(result)[-1] == 3


def test_a_tap_that_hangs_over_the_end_excuses_nothing(device):
    a, v = sa.asarray([2.2, -3.1, 3.9], device=device), [NAN, 1.6e308, -0.2]
    assert report(np.correlate(a, v, "same")) == [(Kind.OVERFLOW, "correlate", 1, (0,))]


@pytest.mark.parametrize("optimize", [True, ["einsum_path", (1, 2), (0, 1)]])
def test_einsum_sums_in_the_order_that_it_is_asked_to(device, optimize):
    m, v = sa.full((3, 3), 1e200, device=device), sa.full(3, 1e-200, device=device)
    assert_clean(np.einsum("ij,jk,k", m, m, v, optimize=optimize), [9e200] * 3, ulps=4)


def test_a_norms_fault_is_placed_in_the_result(device):
    x = sa.asarray([[1, 1], [1e308, 1e308]], device=device)
    assert report(np.linalg.norm(x, axis=1, keepdims=True)) == [(Kind.OVERFLOW, "norm", 1, (1, 0))]


@pytest.mark.parametrize("place", [0, 1, 4])
def test_an_autocorrelation_passes_a_nan_through(device, place):
    x = sa.ones(5, device=device)
    x[place] = NAN
    assert report(np.correlate(x, x, "full")) == []
