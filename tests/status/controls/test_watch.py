"""`watch`."""

import asyncio
import contextvars
import gc
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from safearray._backends.cuda.pages import SLOTS, DevicePage
from safearray._status.fault import Fault
from safearray._status.history import History
from tests.stress.support import collect_garbage


@pytest.fixture
def x(device):
    return sa.asarray([1.0], device=device)


def counts(w):
    return [fault.count for fault in w.errors]


def fault_of(count, device):
    """A fault that its count tells apart, from a line of its own."""
    code = compile("x / 0", f"<{count}>", "eval")
    return eval(code, {"x": sa.ones(count, device=device)})


def test_it_sees_temporaries_and_cleared_arrays_but_nothing_inherited(x):
    old = x / 0
    with sa.watch() as w:
        old / 1
        assert not w.errors
        x / 0
        (old / old).clear_errors()
    x / 0
    assert isinstance(w.errors, sa.Errors)
    assert [fault.kind for fault in w.errors] == [Kind.DIVIDE_BY_ZERO, Kind.INVALID]


def test_watches_nest(device):
    with sa.watch() as outer:
        fault_of(1, device)
        with sa.watch() as inner, sa.ignore(Kind.INVALID):
            fault_of(2, device)
        so_far = outer.errors
        fault_of(3, device)
    assert (counts(outer), counts(inner), len(so_far)) == ([1, 2, 3], [2], 2)


def test_it_keeps_its_faults_through_an_exception_and_can_be_reopened(device):
    with pytest.raises(KeyError), sa.watch() as w:
        fault_of(1, device)
        raise KeyError
    fault_of(2, device)
    with w:
        fault_of(3, device)
    assert counts(w) == [1, 3]


def test_a_fault_read_through_a_watch_is_not_warned_of(x):
    with sa.watch() as w:
        y = x / 0
    assert w.errors
    assert y.item() > 0


def test_each_thread_has_its_own(device):
    barrier = threading.Barrier(3, timeout=60)

    def work(count):
        with sa.watch() as w:
            barrier.wait()
            fault_of(count, device)
            barrier.wait()
        return counts(w)

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(work, [1, 2, 3])) == [[1], [2], [3]]


def test_threads_that_are_given_the_context_share_it(x):
    def work(count):
        for step in range(600):
            fault_of(count, x.device) if step == 150 * count else x / 1

    with sa.watch() as w, ThreadPoolExecutor(3) as pool:
        for future in [pool.submit(contextvars.copy_context().run, work, n) for n in (1, 2, 3)]:
            future.result()
    assert sorted(counts(w)) == [1, 2, 3]


def test_it_covers_the_tasks_that_its_block_starts_until_the_block_ends(device):
    async def work(count, go):
        await go.wait()
        fault_of(count, device)

    async def main():
        now, later = asyncio.Event(), asyncio.Event()
        stranger = asyncio.create_task(work(1, now))
        with sa.watch() as w:
            child, survivor = asyncio.create_task(work(2, now)), asyncio.create_task(work(3, later))
            now.set()
            await asyncio.gather(stranger, child)
        later.set()
        await survivor
        return counts(w)

    assert asyncio.run(main()) == [2]


def test_nothing_waits_until_it_is_read(emulator):
    x = sa.asarray([1.0], device="cuda")
    with emulator.hold_events(), sa.watch() as w:
        for _ in range(5 * SLOTS):
            x / 0
    assert emulator.waits == 0
    assert counts(w) == [1]
    assert emulator.waits > 0


def test_it_stays_small_and_holds_no_array(x):
    def census():
        """Compiled, a history is hidden from the collector, and shows only among the blocks."""
        collect_garbage()
        kinds = list(map(type, gc.get_objects()))
        counted = [kinds.count(kind) for kind in (DevicePage, History, Fault)]
        return [*counted, sys.getallocatedblocks()]

    before = census()
    with sa.watch() as w:
        temporary = weakref.ref(x / 0)
        for _ in range(40 * SLOTS):
            x / 0
        pages, histories, faults, blocks = (b - a for a, b in zip(before, census(), strict=True))
    assert pages <= 12
    assert max(histories, faults) <= 12 * SLOTS
    assert blocks < 20 * SLOTS  # one for every other operation
    assert temporary() is None
    assert counts(w) == [1, 1]


def test_numpys_events_join_on_request():
    with pytest.warns(RuntimeWarning, match="divide by zero") as warned:
        with sa.watch() as without:
            np.ones(2) / 0
        with sa.watch(numpy=True) as w:
            np.ones(2) / 0
            line = sys._getframe().f_lineno - 1
    assert not without.errors and np.geterrcall() is None
    assert [(f.kind, f.lineno, f.count) for f in w.errors] == [(sa.Kind.DIVIDE_BY_ZERO, line, 0)]
    assert (warned[1].filename, warned[1].lineno) == (__file__, line)


def test_a_callback_hears_of_each_fault_once(x):
    heard = []
    with sa.watch(callback=heard.append):
        for _ in range(3 * SLOTS):
            x / 0
        np.log(x * 0)
    assert [fault.op for fault in heard] == ["divide", "log"]
    with pytest.raises(TypeError, match="callback must be callable"):
        sa.watch(callback=1)


def test_a_callback_hears_of_a_gpus_faults_with_no_wait(emulator):
    x, heard = sa.asarray([1.0], device="cuda"), []
    with sa.watch(callback=heard.append):
        for _ in range(4 * SLOTS):
            x / 0
        assert (len(heard), emulator.waits) == (1, 0)
