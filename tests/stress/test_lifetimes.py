"""Compiled code counts its own references: no call may keep one, or drop one that is not its."""

import gc
import sys
import weakref
from functools import partial

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from safearray._loader import CORE
from tests.assertions import assert_clean, report
from tests.fuse.support import finish_compiling
from tests.stress.small_calls import STATEMENTS, operands, runner
from tests.stress.support import bytes_kept_by, bytes_kept_by_each, collect_garbage

SHARED = [sa.SafeArray, np.ndarray, np.float32, np.add, np.divide, Kind.DIVIDE_BY_ZERO]
SHARED += [None, True, False, ..., NotImplemented, (), *map(np.dtype, ["bool", "int32", "int64"])]


@pytest.fixture
def rounds(request):
    """Enough for a million calls, where they are fast."""
    is_fast = CORE == "compiled" and request.node.callspec.params["device"] != "emulated"
    return 10**6 // len(STATEMENTS) + 1 if is_fast else 200


def counts(objects):
    collect_garbage()
    return np.array([sys.getrefcount(each) for each in objects])


@pytest.mark.usefixtures("tiny_pages")
def test_reference_counts_and_blocks_stay_flat(device, rounds):
    names = operands(device)
    run = runner(names)
    backing = [names[name].unwrap() for name in ("a", "b", "c", "m", "index", "mask")]
    watched = [*names.values(), *backing, *SHARED]
    run(30)
    before, blocks = counts(watched), sys.getallocatedblocks()
    run(rounds)
    drift = abs(counts(watched) - before)
    # One statement that is wrong by one reference, or one block, drifts by `rounds`.
    most = min(rounds // 2, 500)
    assert sys.getallocatedblocks() - blocks < most
    assert [(each, n) for each, n in zip(watched, drift, strict=True) if n >= most] == []
    assert_clean(names["a"] * names["b"], [1, 2, 3, 4])
    assert report(names["faulty"]) == [(Kind.DIVIDE_BY_ZERO, "divide", 1, (1,))]


def test_no_container_or_buffer_grows():
    """Neither shows in the count of blocks."""
    run = runner(operands("cpu"))
    run(1)
    rounds = 500 if CORE == "compiled" else 100
    # A dict that is added to and taken from is rebuilt now and then. The first time, that would
    # pass for growth, since its old memory is from before the tracing.
    assert bytes_kept_by(partial(run, rounds), warm_up=partial(run, rounds)) < 2000


def test_no_call_keeps_an_operand_alive(device):
    """Not even until the next collection, since a GPU's memory cannot wait for that."""
    names = operands(device)
    run = runner(names)
    arrays = {name: x for name, x in names.items() if isinstance(x, sa.SafeArray | np.ndarray)}
    references = {name: weakref.ref(x) for name, x in arrays.items()}
    references |= {f"data of {name}": weakref.ref(names[name].unwrap()) for name in "abcdm"}
    gc.disable()
    try:
        run(2)
        run.__globals__.clear()
        del names, arrays
        assert [name for name, reference in references.items() if reference() is not None] == []
    finally:
        gc.enable()


def test_a_view_keeps_its_memory_and_faults_when_its_base_is_gone(device):
    view = (1 / sa.asarray([0, 1, 2, 4], "float32", device=device))[1:][::2]
    gc.collect()
    others = [sa.full(4, 7, "float32", device=device) for _ in range(100)]  # reuse what was freed
    assert (view + others[0][:2]).to_device("cpu").errors.kinds == Kind.DIVIDE_BY_ZERO
    view.clear_errors()
    assert_clean(view, [1, 0.25])


def test_a_long_chain_of_views_is_freed_without_recursion(device):
    x = sa.ones(2, "float32", device=device)
    for _ in range(200_000 if CORE == "compiled" else 5000):
        x = x[:]
    last = weakref.ref(x)
    del x
    assert last() is None


@pytest.mark.usefixtures("tiny_pages")
def test_the_plan_cache_does_not_grow_with_new_sizes_or_scalars(device):
    def work(sizes):
        for n in sizes:
            x, index = sa.ones((n, 3), "float32", device=device), sa.arange(n, device=device)
            x += x[:, :1] / (n + 0.5)
            x[n // 2 :] = n
            np.add.at(x, index, x[index])
            total = x.T.astype("float64").sum(axis=0) + x.reshape(-1).max() * n
            assert total.shape == (n,)
            assert not total.errors
        for _ in range(3):  # or a busy GPU would leave any number of pages on their way back
            assert not (total / 2).errors

    # A GPU has a few kernels for each call, among which size and alignment choose.
    seen, new = range(300, 900, 5), [n for n in range(301, 900) if n % 5]
    work(seen)
    if device != "cpu":
        finish_compiling()  # or the statements' kernels would arrive while memory is traced
        work(seen)
    # Whatever is kept for each size shows in both halves. The tracing also sees other threads, and
    # a table from before it that is rebuilt, but in one tracing those happen once.
    halves = new[::2], new[1::2]
    kept = bytes_kept_by_each([partial(work, half) for half in halves], partial(work, seen[:20]))
    assert min(size / len(half) for size, half in zip(kept, halves, strict=True)) < 8
