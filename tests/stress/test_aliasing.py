"""Writes whose operands are views of their target read the values from before the write."""

import numpy as np

import safearray as sa
from safearray import Kind
from tests.assertions import assert_clean, assert_values, report


def test_spreading_a_vector_over_itself(device):
    x = sa.asarray(np.arange(5), "float32", device=device)
    x[::2] = x[:3]
    assert_clean(x, [0, 1, 1, 3, 2])


def test_a_faulty_scatter_through_an_index_within_its_target(device):
    for _ in range(2):  # the second call finds its plan cached
        x = sa.asarray([1, 3, 7, 8, 9], "int32", device=device)
        np.floor_divide.at(x, x[:2], np.int32(0))
        assert_values(x, [1, 0, 7, 0, 9])
        assert report(x) == [(Kind.DIVIDE_BY_ZERO, "floor_divide.at", 2, (1,))]
