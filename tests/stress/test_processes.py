"""Forking, and ending, a process that has work behind it."""

import contextlib
import multiprocessing
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import safearray as sa
from safearray import Kind
from tests import emulator
from tests.assertions import report
from tests.backends.cuda.support import on_cuda
from tests.stress.support import PATIENCE, at_every_line

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")

BY_ZERO = (Kind.DIVIDE_BY_ZERO, "divide", 1, (0,))


def assert_passes_in_a_fork(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join(PATIENCE)
    exit_code = child.exitcode
    child.kill()
    child.join()
    assert exit_code == 0


@pytest.mark.parametrize("block", [contextlib.nullcontext, sa.watch])
def test_a_fork_does_not_inherit_another_threads_lock(block):
    x, faulty = sa.asarray([1.0]), sa.asarray([1.0]) / 0
    x += faulty
    zero = sa.zeros(1)
    paused, resumed = threading.Semaphore(0), threading.Semaphore(0)

    def pause():
        paused.release()
        resumed.acquire()

    def update(intrusion):
        with block(), intrusion:
            x.__iadd__(faulty if block is contextlib.nullcontext else 1 / zero)
        if not intrusion.happened:
            pause()

    def child():
        with sa.watch() as watch:
            assert report(sa.asarray([1.0]).__itruediv__(0)) == [BY_ZERO]
        assert report(watch) == [BY_ZERO]

    for intrusion in at_every_line(pause):
        thread = threading.Thread(target=update, args=(intrusion,), daemon=True)
        thread.start()
        assert paused.acquire(timeout=PATIENCE)
        try:
            assert_passes_in_a_fork(child)
        finally:
            resumed.release()
            thread.join()


@on_cuda
def test_a_copy_on_the_host_needs_no_gpu(device):
    """CUDA does not work in a fork, such as a data loader's."""
    x = (sa.asarray([1, 0], "float32", device=device)[:1] / 0).to_device("cpu")

    def child():
        waits = emulator.monitor.waits
        assert report(x + 1) == [BY_ZERO]
        assert emulator.monitor.waits == waits

    assert_passes_in_a_fork(child)


EMULATE = """
from safearray._core import devices
from tests import emulator
devices.gpus = devices.Gpus(emulator.load_platform)
"""
LEAVE_WORK_PENDING = """
import atexit, threading
import safearray as sa
atexit.register(lambda: print(x.errors.kinds, (ones / 0).errors.kinds))
x = ones = sa.asarray([1, 1], "float32", device="cuda")
thread = threading.Thread(target=lambda: ones / 0)
thread.start()
thread.join()
for _ in range(600):
    x = x / 0
unread = ones / 0
"""
WORK = """
import os, sys, threading
import safearray as sa
def work(x=sa.asarray([1, 0], "float32", device=sys.argv[1])):
    return (1 / x)[1:].sum()
work().errors
"""
IN_A_DAEMON_THREAD = """
def forever():
    while True:
        work()
        started.set()
started = threading.Event()
threading.Thread(target=forever, daemon=True).start()
started.wait()
"""
IN_A_FINALIZER = """
class Late:
    def __del__(self, work=work, write=os.write):
        write(1, b"%d" % work().errors.first.count)
late = Late()
late.cycle = late
"""


def output_of(script, xp, *arguments):
    """From a process that must end well, and in silence on stderr."""
    command = [sys.executable, "-c", EMULATE * (xp is emulator.cupy) + script, *arguments]
    root = Path(__file__).parents[2]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=PATIENCE)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@on_cuda
def test_the_interpreter_exits_quietly_with_pages_pending(device, xp):
    assert output_of(LEAVE_WORK_PENDING, xp).split() == ["Kind.DIVIDE_BY_ZERO"] * 2


def test_the_interpreter_exits_quietly_while_a_daemon_thread_computes(device, xp):
    assert output_of(WORK + IN_A_DAEMON_THREAD, xp, device) == ""


def test_a_finalizer_may_compute_while_the_interpreter_exits():
    assert output_of(WORK + IN_A_FINALIZER, None, "cpu") == "1"
