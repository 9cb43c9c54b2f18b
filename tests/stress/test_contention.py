"""Many updates of one cell, through each way of updating a cell that can fail and retry."""

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from tests import emulator
from tests.assertions import assert_clean, assert_values, report

_TINY = float(np.finfo("float32").smallest_subnormal)
CELLS = 2**14  # too many for bins in shared memory

# The ufunc, the cell's first value, the update, and the cell's value after `n` updates.
PATHS = {
    "int8": (np.add, 1, 3, lambda n: (3 * n + 1 + 128) % 256 - 128),
    "uint16": (np.multiply, 1, 3, lambda n: pow(3, n, 2**16)),
    "float32": (np.add, 0, _TINY, lambda n: n * _TINY),  # which the hardware's addition flushes
    "int64": (np.multiply, 1, 3, lambda n: (pow(3, n, 2**64) + 2**63) % 2**64 - 2**63),
    "complex128": (np.add, 0, 1j, lambda n: n * 1j),  # under a lock
}


@pytest.fixture
def index(device, xp):
    updates = 2**10 if xp is emulator.cupy else 2**16 if device == "cpu" else 2**24
    return xp.ones(updates, "int32")


@pytest.mark.parametrize("dtype", PATHS)
def test_no_update_is_lost(xp, index, dtype):
    ufunc, first, update, after = PATHS[dtype]
    expected = np.full(CELLS, first, dtype)
    x = sa.asarray(xp.array(expected))
    ufunc.at(x, index, np.array(update, dtype))
    expected[1] = after(index.size)
    assert_clean(x, expected)


def test_only_the_update_that_overflows_is_a_fault(xp, index):
    x = sa.asarray(xp.ones(3, "float16"))
    np.multiply.at(x, index, np.float16(-2))
    assert_values(x, [1, np.inf, 1])
    assert report(x) == [(Kind.OVERFLOW, "multiply.at", 1, (1,))]


def test_every_update_that_faults_is_counted(xp, index):
    x = sa.asarray(xp.ones(3, "int32"))
    np.floor_divide.at(x, index, np.int32(0))
    assert_values(x, [1, 0, 1])
    assert report(x) == [(Kind.DIVIDE_BY_ZERO, "floor_divide.at", index.size, (1,))]
