"""Memory stays flat in a long loop that never reads its faults.

SAFEARRAY_STRESS_OPERATIONS sets the length: by default a million on a real GPU, else a few pages.
"""

import contextlib
import gc
import os
import sys
from pathlib import Path

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from safearray._backends.cuda.pages import SLOTS
from tests.assertions import report

_STATM = Path("/proc/self/statm")


def resident_bytes():
    """Shows what Python's count of blocks cannot: growing containers, and pinned memory."""
    return int(_STATM.read_text().split()[1]) * os.sysconf("SC_PAGESIZE") if _STATM.exists() else 0


@pytest.fixture
def operations(request):
    usual = 10**6 if request.node.callspec.params["device"] == "gpu" else 2 * SLOTS
    return int(os.environ.get("SAFEARRAY_STRESS_OPERATIONS", usual))


@pytest.fixture
def pool(device, xp):
    """The test's device memory, apart from that of earlier tests."""
    if device == "cpu":
        yield None
        return
    pool = xp.cuda.MemoryPool()
    with xp.cuda.using_allocator(pool.malloc), xp.cuda.Stream() as stream:
        yield pool
        stream.synchronize()


@pytest.mark.parametrize("divisor", [1, 0], ids=["clean", "faulty"])
@pytest.mark.parametrize("form", ["new result", "in place", "watched"])
def test_memory_is_flat(device, xp, pool, operations, form, divisor):
    x, d = (sa.asarray([1, value], "int32", device=device) for value in (1, divisor))
    watch = sa.watch()

    def run(pages):
        nonlocal x
        for _ in range(pages * SLOTS):
            if form == "in place":
                x //= d
            else:
                x = x // d

    def after_a_page():
        run(1)
        if pool:
            xp.cuda.Device().synchronize()
        gc.collect()
        return sys.getallocatedblocks(), resident_bytes(), pool.used_bytes() if pool else 0

    def footprint():
        """The highest in a cycle: a GPU's status comes by the page, and a watch keeps a few."""
        after_a_page()
        cycle = 5 if pool and form == "watched" else 1
        return np.max([after_a_page() for _ in range(cycle)], axis=0)

    with watch if form == "watched" else contextlib.nullcontext():
        run(operations // SLOTS // 10)  # lets the driver's queues and the pools reach their size
        early = footprint()
        run(-(-operations // SLOTS))
        blocks, resident, on_device = footprint() - early
    assert blocks < 500
    assert resident < 6 << 20
    assert on_device <= 0
    assert not pool or pool.total_bytes() < 4 << 20  # its peak
    expected = [] if divisor else [(Kind.DIVIDE_BY_ZERO, "floor_divide", 1, (1,))]
    assert report(x) == expected
    assert report(watch) == (expected if form == "watched" else [])
