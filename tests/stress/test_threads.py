"""Threads and streams lose no fault and no update."""

import gc
import sys

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from tests.assertions import assert_values, report
from tests.backends.cuda.support import keep_busy, on_cuda, on_gpu
from tests.stress.support import at_every_line, in_threads

THREADS = 8


@pytest.fixture(autouse=True)
def restless_threads():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


def zero_at(position, device):
    return sa.asarray(np.arange(THREADS) != position, "float32", device=device)


def by_zero(position):
    return Kind.DIVIDE_BY_ZERO, "divide", 1, (position,)


def test_threads_that_share_operands_keep_their_own_faults(device):
    shared = 1 / zero_at(0, device)
    ones = zero_at(None, device)

    def work(n):
        total, divisor = shared, zero_at(n, device)
        for step in range(600):  # past the end of a page
            total = total * (ones / divisor) if step == 70 * n else total * ones
            if step % 100 == n:
                assert report(shared) == [by_zero(0)]
        return total

    for n, total in enumerate(in_threads(work, THREADS)):
        assert report(total) == [by_zero(0), by_zero(n)]
    assert not ones.errors


@pytest.mark.usefixtures("tiny_pages")
def test_threads_that_update_one_array_lose_nothing(device):
    """Each has cells of its own, as it would need with NumPy. All share the register."""
    rounds = 40
    x = sa.asarray(np.ones(3 * THREADS), "float32", device=device)
    source = """
np.add.at(x, counter, one)
x[cell] = 1; np.divide.at(x, cell, zero)
view[...] = 1; view /= zero
np.add.at(x, outside, one)
x.errors
"""

    def work(n):
        names = {"np": np, "x": x, "view": x[3 * n + 2 : 3 * n + 3]}
        for name, entry in [("counter", 3 * n), ("cell", 3 * n + 1), ("outside", 99)]:
            names[name] = sa.asarray([entry], "int32", device=device)
        names["zero"], names["one"] = np.float32([0, 1])
        code = compile(source, f"thread{n}", "exec")
        for _ in range(rounds):
            exec(code, names)

    in_threads(work, THREADS)
    assert_values(x, [1 + rounds, np.inf, np.inf] * THREADS)
    for n in range(THREADS):
        faults = [(f.op, f.index) for f in x.errors if f.filename == f"thread{n}"]
        assert faults == [("divide.at", (3 * n + 1,)), ("divide", (0,)), ("add.at", (0,))]


@pytest.mark.parametrize("size", [THREADS, 4096], ids=["small", "NumPy releases the lock"])
def test_threads_that_share_a_plan_keep_their_own_scalars_and_flags(device, size):
    """Compiled code lets another thread in only where it calls NumPy, the driver or Python."""
    ones = sa.ones(size, "float32", device=device)

    def work(n):
        divisor = sa.asarray(np.arange(size) != n, "float32", device=device) if n % 2 else ones
        return [((ones * (n + 0.5)) / divisor).sum() for _ in range(300 if device == "cpu" else 40)]

    for n, totals in enumerate(in_threads(work, THREADS)):
        for total in totals:
            assert_values(total, np.inf if n % 2 else size * (n + 0.5))
            assert report(total) == [by_zero(n)] * (n % 2)


@pytest.mark.parametrize("updates", [1, 5], ids=["few updates", "many updates"])
def test_a_faulty_scatter_undoes_no_write_to_another_cell(updates):
    data, index = np.ones(3), sa.asarray([0] * updates)
    np.divide.at(sa.asarray(data), index, 1.0)
    for intrusion in at_every_line(lambda: data.put(2, 5)):
        data[:] = 1
        x = sa.asarray(data)
        with intrusion:
            np.divide.at(x, index, 0.0)
        assert_values(x, [np.inf, 1, 5 if intrusion.happened else 1])


@on_cuda
@pytest.mark.parametrize("stream", ["non_blocking", "ptds"])
def test_errors_outlive_their_thread_and_stream(device, xp, stream):
    # Made here: CuPy may give what a dead thread freed to a new one before its kernels have run.
    divisors = [zero_at(n, device) for n in range(THREADS)]
    xp.cuda.Device().synchronize()

    def work(n):
        with xp.cuda.Stream(**{stream: True}):
            return 1 / divisors[n]

    early, late = in_threads(work, THREADS), in_threads(work, THREADS)
    gc.collect()
    expected = [[by_zero(n)] for n in range(THREADS)]
    assert in_threads(lambda n: report(late[n - 1]), THREADS) == expected[-1:] + expected[:-1]
    last = in_threads(work, THREADS)  # their new pages move the abandoned ones along
    assert list(map(report, early)) == list(map(report, last)) == expected
    for n, y in enumerate(early):
        assert_values(y, np.where(np.arange(THREADS) == n, np.inf, 1).astype("float32"))


@on_cuda
def test_one_register_gathers_from_more_streams_than_have_open_pages(device, xp):
    streams = 40
    x = sa.asarray(np.ones((streams, THREADS)), "float32", device=device)
    divisors = [zero_at(n % THREADS, device) for n in range(streams)]
    xp.cuda.Device().synchronize()
    for n in range(streams):
        with xp.cuda.Stream(non_blocking=True):
            exec(compile("row /= d", f"stream{n}", "exec"), {"row": x[n], "d": divisors[n]})
    gc.collect()
    assert in_threads(lambda _: report(x)) == [[by_zero(n % THREADS) for n in range(streams)]]


@on_gpu
@pytest.mark.parametrize("stream", ["non_blocking", "ptds"])
def test_errors_wait_for_a_busy_stream_that_is_gone(device, xp, stream):
    divisor = zero_at(3, device)
    assert (1 / divisor).errors

    def work(_):
        with xp.cuda.Stream(**{stream: True}):
            keep_busy(xp, seconds=0.3)
            return 1 / divisor

    (y,) = in_threads(work)
    gc.collect()
    assert report(y) == [by_zero(3)]
