"""An allocation that fails raises MemoryError, and costs no fault and no later operation."""

import contextlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from safearray._core.devices import backend_named
from tests.assertions import assert_clean, assert_values, report
from tests.backends.cuda.support import on_cuda
from tests.stress.support import PATIENCE

BY_ZERO = (Kind.DIVIDE_BY_ZERO, "divide", 1, (1,))

FAIL_EACH_ALLOCATION = """
import _testcapi
import safearray as sa
from tests.stress.test_out_of_memory import assert_working, divisor

def work():
    x[1:] * 2.5
    x[0] + x[1]
    x.reshape(2, 1).T
    y[:1] = x[1:]
    (faulty + x).errors

x, y, faulty, failures = divisor("cpu"), divisor("cpu"), 1 / divisor("cpu"), 0
work()
for spared in range(300):
    try:
        _testcapi.set_nomemory(spared, spared + 1)
        try:
            work()
        finally:
            _testcapi.remove_mem_hooks()
    except (MemoryError, SystemError):  # NumPy does not always set the first
        failures += 1
    assert_working("cpu")
    assert faulty.errors and not x.errors
print(failures)
"""


def divisor(device):
    return sa.asarray([1, 0], "float32", device=device)


def assert_working(device):
    x = divisor(device)
    for _ in range(3):
        assert report(1 / x) == [BY_ZERO]
        assert_clean(x * x, [1, 0])


def test_a_result_larger_than_any_memory(device):
    x = 1 / divisor(device)
    column = np.broadcast_to(x[:1], (2**24, 1))
    with sa.watch() as watch, pytest.raises(MemoryError):
        column / column.T
    assert not watch.errors
    assert report(x) == [BY_ZERO]
    assert_working(device)


@contextlib.contextmanager
def all_memory_from(pool, xp):
    """The pages of status too, which otherwise have a pool of their own."""
    with pytest.MonkeyPatch.context() as patch, xp.cuda.using_allocator(pool.malloc):
        patch.setattr(backend_named("cuda").runtime, "_own_pool", pool)
        yield


@on_cuda
@pytest.mark.usefixtures("tiny_pages")
def test_the_pool_runs_dry_at_each_allocation_in_turn(device, xp):
    x, failures = divisor(device), 0
    for limit in range(256, 2**16, 512):
        pool, earlier = xp.cuda.MemoryPool(), 1 / x
        pool.set_limit(size=limit)
        try:
            with all_memory_from(pool, xp):
                quotient = 1 / x  # a statement of its own, since one kernel would need less
                total = quotient.sum()
            break
        except MemoryError:
            failures += 1
        assert_working(device)
        assert report(earlier) == [BY_ZERO]
    assert failures >= 4  # two results and two pages
    assert_values(total, np.inf)
    assert report(total) == [BY_ZERO]


@on_cuda
def test_an_update_with_no_room_for_its_status_writes_nothing(device, xp):
    x, d, pool = divisor(device) + 1, divisor(device), xp.cuda.MemoryPool()
    pool.set_limit(size=512)
    with xp.cuda.Stream(), all_memory_from(pool, xp), pytest.raises(MemoryError):
        x /= d
    assert_clean(x, [2, 1])
    x /= d
    assert report(x) == [BY_ZERO]


@on_cuda
@pytest.mark.usefixtures("tiny_pages")
def test_pinned_memory_runs_out(device, monkeypatch):
    def refuse(*args):
        raise MemoryError

    x = divisor(device)
    earlier = 1 / x
    with monkeypatch.context() as patch:
        patch.setattr(x._backend.runtime, "empty_pinned", refuse)
        with pytest.raises(MemoryError):
            1 / x
    assert_working(device)
    assert report(earlier) == [BY_ZERO]


def test_each_of_pythons_own_allocations_fails_in_turn():
    """In a process of its own, since compiled code that missed a failure would crash."""
    pytest.importorskip("_testcapi")
    command, root = [sys.executable, "-c", FAIL_EACH_ALLOCATION], Path(__file__).parents[2]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=PATIENCE)
    assert (done.returncode, done.stderr) == (0, "")
    assert int(done.stdout) >= 5
