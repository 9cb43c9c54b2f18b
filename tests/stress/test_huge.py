"""A fault in the last of more elements than 32 bits can count.

On the CPU these take minutes, and run only if SAFEARRAY_STRESS_HOST_GIB grants them the memory.
On a GPU they are one test, so that parallel workers never hold several such arrays at once.
"""

import os
import tracemalloc

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from safearray._backends.cpu.blocks import BLOCK
from tests.assertions import assert_values, report
from tests.backends.cuda.support import on_gpu

SIZES = {"2^31": 2**31 + 6, "2^32": 2**32 + 6}
LARGEST = 65504  # of float16


def elementwise(xp, n):
    x = sa.asarray(xp.ones(n, "int8"))
    x[-1] = 0
    y = 7 // x
    assert report(y) == [(Kind.DIVIDE_BY_ZERO, "floor_divide", 1, (n - 1,))]
    assert y[-2:].tolist() == [7, 0]
    del y
    assert report(x[::-1] // x[::-1]) == [(Kind.DIVIDE_BY_ZERO, "floor_divide", 1, (0,))]
    x //= 0
    assert report(x) == [(Kind.DIVIDE_BY_ZERO, "floor_divide", n, (0,))]


def reduction(xp, n):
    x = sa.asarray(xp.zeros(n, "float16"))
    x[-2:] = LARGEST
    assert report(x.sum()) == [(Kind.OVERFLOW, "sum", 1, ())]
    assert report(x.reshape(2, -1).sum(1)) == [(Kind.OVERFLOW, "sum", 1, (1,))]
    x[-2] = 0
    assert not x.sum().errors


def position(xp, n):
    x = sa.asarray(xp.zeros(n, "float16"))
    x[-1] = 1
    assert int(x.argmax()) == n - 1


def reduction_to_as_many(xp, n):
    x = sa.asarray(xp.zeros(n, "float16"))
    x[-1] = LARGEST
    assert report(np.broadcast_to(x, (2, n)).sum(0)) == [(Kind.OVERFLOW, "sum", 1, (n - 1,))]


def cumulative(xp, n):
    dtype = "float32" if xp is np else "float16"  # the CPU would keep a float32 copy of the latter
    x = sa.asarray(xp.zeros(n, dtype))
    x[-2:] = np.finfo(dtype).max
    assert report(np.cumsum(x)) == [(Kind.OVERFLOW, "cumsum", 1, (n - 1,))]


def scatter_scan_and_gather(xp, n):
    x = sa.asarray(xp.zeros(n, "float16"))
    x[-1] = 1
    np.divide.at(x, [n - 1, n], np.float16(0))
    assert report(sa.check_numerics(x)) == [
        (Kind.DIVIDE_BY_ZERO, "divide.at", 1, (n - 1,)),
        (Kind.OUT_OF_BOUNDS, "divide.at", 1, (1,)),
        (Kind.INF_FOUND, "check_numerics", 1, (n - 1,)),
    ]
    assert sa.contains_inf(x)
    assert x[[n - 2, -1]].tolist() == [0, np.inf]


def bad_entry_of_an_index(xp, n):
    index, x = xp.zeros(n, "int8"), sa.asarray(xp.zeros(2, "int64"))
    index[-1] = 2
    np.add.at(x, index, 1)
    assert_values(x, [n - 1, 0])
    assert report(x) == [(Kind.OUT_OF_BOUNDS, "add.at", 1, (n - 1,))]


# The bytes for each element that a check takes on the host, where untouched zeros are free.
CHECKS = {
    elementwise: 3,
    reduction: 1,
    position: 5,
    reduction_to_as_many: 11,
    cumulative: 5,
    scatter_scan_and_gather: 2,
    bad_entry_of_an_index: 13,
}


@on_gpu
def test_on_a_gpu(device, xp):
    if xp.cuda.Device().mem_info[0] < 5 * max(SIZES.values()):
        pytest.skip("needs 20 GiB of device memory")
    for n in SIZES.values():
        for check in CHECKS:
            check(xp, n)
            xp.get_default_memory_pool().free_all_blocks()


@pytest.mark.parametrize("n", SIZES.values(), ids=SIZES)
@pytest.mark.parametrize("check", CHECKS)
def test_on_the_cpu(check, n):
    if CHECKS[check] * n > float(os.environ.get("SAFEARRAY_STRESS_HOST_GIB", 0)) * 2**30:
        pytest.skip("needs more memory than SAFEARRAY_STRESS_HOST_GIB grants")
    check(np, n)


@pytest.mark.parametrize("check", CHECKS)
def test_the_same_checks_on_a_few_blocks(check):
    check(np, 2**16 + 6)


@pytest.mark.parametrize(("check", "arrays"), [(cumulative, 8), (scatter_scan_and_gather, 2)])
def test_finding_a_fault_on_the_cpu_takes_little_memory(check, arrays):
    """`arrays` is the bytes for each element that the check's operand and result take."""
    n = 2**22
    tracemalloc.start()
    try:
        check(np, n)
        assert tracemalloc.get_traced_memory()[1] < (arrays + 1.5) * n
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("step", [BLOCK - 1, BLOCK, BLOCK + 1])
def test_a_running_sum_faults_once_across_the_cpus_blocks(order, step):
    values = np.zeros((2, 2 * BLOCK + 1), "float32", order)
    values[1, [0, step]] = 3e38
    assert report(np.cumsum(sa.asarray(values), 1)) == [(Kind.OVERFLOW, "cumsum", 1, (1, step))]
