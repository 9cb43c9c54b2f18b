"""Each family of kernels, on buffers of odd sizes with no padding, faulty at either end.

This is the file to run under compute-sanitizer, which sees overruns since CuPy's pool is off:

    compute-sanitizer --tool memcheck python -m pytest tests/stress/test_edges.py -k gpu
"""

import contextlib

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from tests import reference
from tests.assertions import assert_faults, assert_outputs, assert_values, report
from tests.core.reductions import reference as reductions

SIZE = 1031
LARGEST = 65504  # of float16


@pytest.fixture
def put(device, xp):
    """Copies a NumPy array into an allocation of exactly its size."""
    with contextlib.nullcontext() if device == "cpu" else xp.cuda.using_allocator(None):
        yield lambda values: sa.asarray(values, device=device, copy=True)


@pytest.fixture(params=[False, True], ids=["clean", "faulty"])
def vector(request):
    """Makes ones, with `bad` at both ends if the test is of faulty data."""

    def make(bad, size=SIZE, dtype="float16"):
        values = np.ones(size, dtype)
        if request.param:
            values[[0, 1, -2, -1]] = bad
        return values

    return make


def assert_outcome(x, expected):
    assert_values(x, expected[0])
    assert_faults(x, expected[1])


@pytest.mark.parametrize("key", [np.s_[:], np.s_[1:], np.s_[::-2]], ids=["whole", "offset", "step"])
def test_map(put, vector, key):
    d = vector(0)
    assert_outputs(1 / put(d)[key], reference.elementwise(np.divide, 1, d[key]))


def test_tiled_map(put, vector):
    d = vector(0, 35 * 35).reshape(35, 35)
    assert_outputs(put(d) / put(d).T, reference.elementwise(np.divide, d, d.T))


@pytest.mark.parametrize("size", [1, 2, 7, 9, 15, 17, 33])
def test_misaligned_views_leave_their_neighbours_alone(put, size):
    for start in range(9):
        values = np.ones(start + size + 1, "float16")
        x, d = put(values), put(np.append(values[2:], np.float16(0)))
        x[start:-1] /= d[start:]
        values[-2] = np.inf
        assert_values(x, values)
        assert report(x) == [(Kind.DIVIDE_BY_ZERO, "divide", 1, (size - 1,))]


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_reduce(put, vector, axis):
    x = vector(LARGEST, 2731 * 3).reshape(-1, 3)
    x[2:-2] = 0
    x[1], x[-2] = x[0], x[-1]
    assert_outcome(put(x).sum(axis), reductions.reduction("sum", x, axis))


def test_accumulate(put, vector):
    x = vector(3e38, 20001, "float32")
    assert_outcome(np.cumsum(put(x)), reductions.cumulative("cumsum", x, 0))


def test_segments(put, vector):
    x, starts = vector(LARGEST), np.array([0, 5, SIZE - 3])
    assert_outcome(np.add.reduceat(put(x), put(starts)), reductions.segment_sums(x, starts, 0))


def test_chain(put, vector):
    x = vector(0, 33, "int8").reshape(11, 3)
    expected = reductions.chain(np.floor_divide, "accumulate", x, 1)
    assert_outcome(np.floor_divide.accumulate(put(x), 1), expected)


def test_scan_and_summary(put, vector):
    x = vector(np.nan)
    nans = int(np.isnan(x).sum())
    expected = [(Kind.NAN_FOUND, "check_numerics", nans, (0,))] if nans else []
    assert report(sa.check_numerics(put(x))) == expected
    assert sa.summarize(put(x)).nan == nans


def test_fused(put, vector):
    x = vector(0)
    function = sa.fuse(lambda x: np.sqrt(x - 1) + 1 / x)
    zeros = int((x == 0).sum())
    expected = [(Kind.INVALID, "sqrt", zeros, (0,)), (Kind.DIVIDE_BY_ZERO, "divide", zeros, (0,))]
    y = function(put(x))
    assert report(y) == (expected if zeros else [])
    assert_values(y, np.where(x == 0, np.nan, x))


def at_both_ends(vector, size):
    """An index of the first and last of 7 cells, maybe with some entries out of bounds."""
    index = vector(7, size, "int32")
    index[2:-2:2], index[3:-2:2] = 0, -1
    return index


def test_gather(put, vector):
    x, index = np.arange(7, dtype="float16"), at_both_ends(vector, SIZE)
    assert_outcome(put(x)[put(index)], reference.gather(x, (index,)))


def test_assignment(put, vector):
    values, index = np.zeros(7, "int8"), at_both_ends(vector, 37)
    x = put(values)
    x[put(index)] = 1
    assert_outcome(x, reference.scatter(None, values, (index,), np.int8(1)))


@pytest.mark.parametrize("updates", [37, 2**14 + 1], ids=["atomics", "bins"])
def test_adding(put, vector, updates):
    x, index = put(np.zeros(7, "float32")), at_both_ends(vector, updates)
    np.add.at(x, put(index), np.float32(1))
    assert_values(x, np.bincount(index[index < 7] % 7).tolist())
    assert report(x) == [(Kind.OUT_OF_BOUNDS, "add.at", 4, (0,))] * int(index[0] == 7)


@pytest.mark.parametrize(
    ("dtype", "cells"),
    [("int8", 6), ("int8", 7), ("float16", 7), ("complex128", 7)],
    ids=["8 bits of 6 bytes", "8 bits of 7 bytes", "16 bits of 14 bytes", "locked"],
)
def test_swapping(put, vector, dtype, cells):
    values, index = np.ones(cells, dtype), at_both_ends(vector, 37)
    ufunc = np.floor_divide if dtype == "int8" else np.divide
    x, update = put(values), np.array(0 if index[0] == 7 else -1, dtype)
    ufunc.at(x, put(index), update)
    expected, faults = reference.scatter(ufunc, values, (index,), update)
    assert_values(x, expected, signed_zeros=False)
    assert_faults(x, faults)
