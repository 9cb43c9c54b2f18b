"""Problems reported against other libraries, each cut down to a small input."""

from functools import partial
from math import inf, nan

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from tests.assertions import assert_clean, assert_values, report


@pytest.fixture
def array(device):
    return partial(sa.asarray, device=device)


def test_float_division_by_zero_is_not_silent(array):
    """https://github.com/cupy/cupy/issues/851"""
    y = array([6.0, 0, -2, 9]) / array([0, 0, 0, 3])
    assert_values(y, [inf, nan, -inf, 3])
    assert report(y) == [
        (Kind.DIVIDE_BY_ZERO, "divide", 2, (0,)),
        (Kind.INVALID, "divide", 1, (1,)),
    ]


def test_integer_division_by_zero(array):
    """https://github.com/pytorch/pytorch/issues/135330"""
    y = array([9, 5, -7]) // array([2, 0, 2])
    assert_values(y, [4, 0, -4])
    assert report(y) == [(Kind.DIVIDE_BY_ZERO, "floor_divide", 1, (1,))]


def test_integer_remainder_by_zero(array):
    """https://github.com/tensorflow/tensorflow/issues/79162"""
    y = array([9, 5, -7]) % array([2, 0, 2])
    assert_values(y, [1, 0, 1])
    assert report(y) == [(Kind.DIVIDE_BY_ZERO, "remainder", 1, (1,))]


def test_floor_division_is_not_the_floor_of_the_quotient(array):
    """https://github.com/cupy/cupy/issues/7737"""
    assert_clean(array([1.0, -1]) // array([0.1, inf]), [9, -1])


def test_float_floor_division_and_remainder_by_zero(array):
    """https://github.com/numpy/numpy/issues/14900"""
    x = array([3.0, 0])
    assert_values(x // 0, [inf, nan])
    assert report(x // 0) == [
        (Kind.DIVIDE_BY_ZERO, "floor_divide", 1, (0,)),
        (Kind.INVALID, "floor_divide", 1, (1,)),
    ]
    assert_values(x % 0, [nan, nan])
    assert report(x % 0) == [(Kind.INVALID, "remainder", 2, (0,))]


def test_the_lowest_integer_by_minus_one(array):
    """https://github.com/numpy/numpy/issues/21506"""
    x = array([-(2**31), 8], dtype="int32")
    assert_values(x // -1, [-(2**31), -8])
    assert report(x // -1) == [(Kind.OVERFLOW, "floor_divide", 1, (0,))]
    assert_clean(x % -1, [0, 0])


def test_casting_nan_to_an_integer(array):
    """https://github.com/numpy/numpy/issues/14412"""
    y = array([4.9, nan, inf, 3e10]).astype("int32")
    assert_values(y, [4, 0, 2**31 - 1, 2**31 - 1])
    assert report(y) == [(Kind.INVALID, "cast", 3, (1,))]


def test_subnormals_are_not_flushed(array):
    """https://github.com/cupy/cupy/issues/8382"""
    x = array([2.0**-126], dtype="float32") / 4
    assert_clean(x, [2.938736e-39])
    assert_clean(x / x, [1])


def test_reading_out_of_bounds(array):
    """https://github.com/jax-ml/jax/issues/278"""
    y = array([10, 20, 30])[[0, 4, -3, -4]]
    assert_values(y, [10, 0, 10, 0])
    assert report(y) == [(Kind.OUT_OF_BOUNDS, "getitem", 2, (1,))]


def test_scattering_out_of_bounds(array):
    """https://github.com/tensorflow/tensorflow/issues/13687"""
    x = array(np.zeros(3))
    np.add.at(x, [0, 5, 2], [1, 2, 4])
    assert_values(x, [1, 0, 4])
    assert report(x) == [(Kind.OUT_OF_BOUNDS, "add.at", 1, (1,))]


def test_multiply_at_and_divide_at(array):
    """https://github.com/cupy/cupy/issues/7082"""
    x, y = array([2.0, 3]), array([8.0, 3])
    np.multiply.at(x, [0, 0, 1], [4, 5, 2])
    np.divide.at(y, [0, 0, 1], [2, 2, 0])
    assert_clean(x, [40, 6])
    assert_values(y, [2, inf])
    assert report(y) == [(Kind.DIVIDE_BY_ZERO, "divide.at", 1, (1,))]


def test_numpy_add_at_reaches_a_device_array(array):
    """https://github.com/cupy/cupy/issues/7561"""
    x = array(np.zeros(2))
    np.add.at(x, [1, 1, 0], [2, 5, 1])
    assert_clean(x, [1, 7])


def test_negative_indices_are_not_rewritten(array):
    """https://github.com/numpy/numpy/issues/24147"""
    x, index = array(np.zeros(3)), array([-1, -1, 0])
    np.add.at(x, index, 2)
    assert_clean(x, [2, 0, 4])
    assert_clean(index, [-1, -1, 0])


def test_maximum_at_keeps_nan(array):
    """https://github.com/tensorflow/tensorflow/issues/106602"""
    x = array(np.zeros(2))
    np.maximum.at(x, [0, 0, 1], [nan, 5, 3])
    assert_clean(x, [nan, 3])


def test_deliberate_nan_and_inf_raise_no_alarm(array):
    """https://github.com/jax-ml/jax/issues/7510"""
    assert_clean(np.exp(array([0, -inf])), [1, 0])
    assert_clean(array([nan, 1]) + 1, [nan, 2])


def test_the_origin_of_a_nan_comes_first(array):
    """https://github.com/pytorch/pytorch/issues/160016"""
    e = np.exp(array([100, 0], dtype="float32"))
    y = e / (e[0] + e[1])
    assert_values(y, [nan, 0])
    assert report(y) == [(Kind.OVERFLOW, "exp", 1, (0,)), (Kind.INVALID, "divide", 1, (0,))]


def test_a_guarded_division_is_clean(array):
    """https://github.com/slaue/genosolver/issues/3"""
    d = array([0.0, 4])
    assert_clean(np.divide(array([2.0, 2]), d, out=array(np.zeros(2)), where=d != 0), [0, 0.5])
