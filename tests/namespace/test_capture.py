"""`capture`."""

import gc
import sys
import weakref

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from safearray._backends.cuda import graphs
from tests.assertions import assert_values, host
from tests.backends.cuda.support import always_waits, on_cuda
from tests.emulator import monitor
from tests.fuse.support import needs_local_variables
from tests.routines.cases_arrangement import anything
from tests.routines.harness import all_cases
from tests.routines.test_calls import bind, marks, tracked


def story(errors):
    return [(f.op, f.kind, f.lineno, f.index, repr(f.operands), f.occurrences) for f in errors]


def count_down(n, total):
    n -= 1
    for _ in range(2):
        total += 1 / n
    return np.log(n)


def test_replays_are_calls(device):
    def run(prepare):
        n, total = sa.asarray([3.0, 5.0], device=device), sa.zeros(2, device=device)
        step, seen = prepare(count_down, n, total), []
        assert (host(n).tolist(), host(total).tolist()) == ([3, 5], [0, 0])
        with sa.watch() as w:
            for _ in range(7):
                result = step()
                seen.append((repr(host(result)), repr(host(total)), story(result.errors)))
        return seen, story(total.errors), story(n.errors), story(w.errors)

    replayed = run(sa.capture)
    assert replayed == run(lambda function, *args: lambda: function(*args))
    assert [occurrences for *_, occurrences in replayed[-1]] == [4, 2, 4]


@on_cuda
def test_a_fault_names_its_replay_and_earlier_results_keep_their_history(device):
    n, total = sa.asarray([3.0], device=device), sa.zeros(1, device=device)
    step = sa.capture(count_down, n, total)
    first = step()
    taken = first + 0
    assert step() is step() is first
    assert (first.errors.first.first_call, total.errors.first.first_call) == (3, 5)
    assert not taken.errors


def test_histories_of_inputs_are_those_at_the_replay(device):
    x, other, target = (sa.ones(2, device=device) for _ in range(3))

    def function():
        target[:1] = x[1:]
        other.clear_errors()
        return x * 2, other * 2

    step = sa.capture(function)
    assert not sa.errors([step(), target])
    x /= 0
    other /= 0
    doubled, unrelated = step()
    assert doubled.errors == target.errors == x.errors and x.errors
    assert not unrelated.errors and not other.errors
    x.clear_errors()
    assert not step()[0].errors and target.errors


def test_the_controls_of_the_replay_apply(device):
    def function(x):
        x / 0  # safearray: ignore
        with sa.ignore("invalid"):
            np.log(-x)
        return np.exp(x * 1e3)

    with sa.strict(), sa.ignore("overflow"), np.errstate(all="raise"):
        step = sa.capture(function, sa.ones(1, device=device))
    with sa.watch() as w:
        step()
    assert [fault.op for fault in w.errors] == ["exp"]
    with sa.ignore("overflow"):
        assert not step().errors
    for control in (sa.strict(), np.errstate(over="raise")):
        with control, pytest.raises(sa.NumericsError, match="overflow in exp"):
            step()


@on_cuda
def test_many_checks_fused_functions_and_steps_within_steps(device, monkeypatch):
    monkeypatch.setattr(graphs, "_STAGED_SLOTS", 3)
    x = sa.asarray([1.0, 0.0], device=device)
    fused = sa.fuse(lambda x: np.log(x) + 1 / x)
    inner = sa.capture(fused, x)
    outer = sa.capture(lambda x: [inner() for _ in range(3)] + [x / x], x)
    *results, last = outer()
    assert [story(each.errors) for each in results] == [story(fused(x).errors)] * 3
    assert [fault.kind for fault in last.errors] == [Kind.INVALID]


@on_cuda
@needs_local_variables
def test_statements_fuse_at_once_and_only_in_the_graph(device):
    def function(x):
        return np.cbrt(np.log(x) / x - 3).sum()

    x = sa.asarray([2.0, 0.0], device=device)
    sa.fuse(function).clear_cache()
    with sa.log_kernels() as kernels:
        step = sa.capture(function, x)
        eager = function(x)
    ops = ["log", "divide", "subtract", "cbrt", "sum"]
    assert [list(kernel.ops) for kernel in kernels] == [ops, *[[op] for op in ops]]
    assert story(step().errors) == story(eager.errors) != []


@on_cuda
@pytest.mark.parametrize("shape", [(1,), (3, 43), (33, 31), (700, 300)])
def test_elementwise_work_of_any_size_replays_as_it_runs(device, shape):
    def function(x):
        ratio = x / x[::-1]
        return ratio, np.log(x.T), np.sqrt(x[..., -1:] - ratio)

    x = sa.asarray(np.arange(np.prod(shape), dtype="f4").reshape(shape) % 97, device=device)
    for replayed, eager in zip(sa.capture(function, x)(), function(x), strict=True):
        assert host(replayed).tobytes() == host(eager).tobytes()
        assert story(replayed.errors) == story(eager.errors) != []
        assert [f.count for f in replayed.errors] == [f.count for f in eager.errors]


@on_cuda
def test_a_librarys_result_is_judged_anew(device):
    a, b = (sa.ones(shape, "f4", device=device) for shape in [(64, 300), (300, 64)])
    step = sa.capture(np.matmul, a, b)
    for value, kinds in [(1, []), (np.nan, []), (3e38, [Kind.OVERFLOW]), (np.inf, [])]:
        a[0] = value
        assert [fault.kind for fault in step().errors] == kinds
        assert_values(step(), host(a @ b))


@on_cuda
def test_it_keeps_its_memory_alive(device, xp):
    held = [sa.ones(1000, device=device), xp.ones(1000)]
    step = sa.capture(lambda x: sa.add(held.pop(), held.pop()) * x + 1, sa.ones(1, device=device))
    gc.collect()
    others = [xp.zeros(1000) for _ in range(8)]
    assert_values(step(), np.full(1000, 3.0))
    assert not any(each.any() for each in others)
    result = weakref.ref(step())
    del step
    gc.collect()
    assert result() is None


@on_cuda
def test_replay_never_waits_and_stays_small(device, xp):
    x = sa.zeros(1, device=device)
    step = sa.capture(lambda x: [x.__iadd__(1 / (x - x)) for _ in range(30)] and x.fill(0), x)
    waits = monitor.waits
    for _ in range(400):
        step()
    assert monitor.waits == waits
    assert xp is not sys.modules.get("cupy") or not always_waits(xp, lambda: step)
    xp.cuda.Device().synchronize()
    for _ in range(100):
        step()
    gc.collect()
    assert len(x._storage.history.pending()) <= 4
    assert x.errors.first.occurrences >= 500


@on_cuda
@pytest.mark.parametrize(
    "line",
    [
        "float(x[0])",
        "x[x > 0]",
        "(x / x).errors",
        "x.errors",
        "x + [1.0, 2.0]",
        "sa.strict(np.log)(x)",
        "xp.cuda.Device().synchronize()",
        "with xp.cuda.Stream(): x += 1",
        "x / on_cpu",
    ],
)
def test_what_cannot_be_captured_is_named_and_harms_nothing(device, xp, line):
    x = sa.ones(2, device=device) / 0
    x[:], scope = 1, {"np": np, "sa": sa, "xp": xp, "on_cpu": sa.zeros(())}
    exec(compile(f"def f(x):\n    x += 1\n    {line}", "step.py", "exec"), scope)
    before = x.errors
    with pytest.raises(RuntimeError, match=r"cannot capture .*step\.py:3"):
        sa.capture(scope["f"], x)
    assert x.errors == before
    assert_values(sa.capture(np.negative, x)(), np.full(2, -1.0))


@on_cuda
def test_a_closure_is_captured_and_the_stream_stays_current(device, xp):
    x, calls, stream = sa.ones(2, device=device), [], xp.cuda.Stream()
    stream.use()
    try:
        step = sa.capture(lambda: calls.append(1) or np.stack([x] * 9))
        assert xp.cuda.get_current_stream() is stream
        assert step() is step() and calls == [1]
        assert_values(step(), np.ones((9, 2)))
    finally:
        xp.cuda.Stream.null.use()


@pytest.mark.parametrize("device", ["gpu"], indirect=True)
def test_a_dropped_step_gives_its_memory_back(device):
    x = sa.ones(2**20, device=device)
    for _ in range(3):
        step = sa.capture(lambda x: np.cumsum(x * 2)[-1].copy(), x)
        pool = step._captured._graph._pool
        assert step() == 2**21 and pool.total_bytes() >= 2**23
        del step
        gc.collect()
        x._backend.runtime._empty_retired_pools()
        assert pool.total_bytes() == 0


def test_other_errors_pass_through(device):
    with pytest.raises(TypeError, match="takes a function"):
        sa.capture(1)
    with pytest.raises(ValueError, match="broadcast"):
        sa.capture(np.add, sa.ones(2, device=device), sa.ones(3, device=device))()


def replayed(case):
    """The faults and inherited marks of a call, and its values, must be those of the eager one."""

    def outcome(result, arrays):
        outputs = tracked(result) + arrays
        values = [host(x).tobytes() for x in outputs if case.expected.compare is not anything]
        return values, [(marks(x), {(f.kind, f.op) for f in x.errors}) for x in outputs]

    call, arrays = bind(case, "cuda", marked=True)
    try:
        with sa.default_device("cuda"):
            step = sa.capture(lambda: call())
    except RuntimeError as error:
        assert "cannot capture" in str(error)
        return "refused"
    again, others = bind(case, "cuda", marked=True)
    with sa.default_device("cuda"):
        return "alike" if outcome(step(), arrays) == outcome(again(), others) else "differently"


@on_cuda
@pytest.mark.parametrize("part", range(16))
def test_numpys_functions_replay_as_they_run(device, xp, part):
    cases = [
        case
        for case in all_cases()[part :: 16 if xp is sys.modules.get("cupy") else 16 * 7]
        if not (case.expected.raises or case.expected.waits or case.expected.cpu_only)
        and case.expected.emulated
    ]
    outcomes = {f"{number}: {case}": replayed(case) for number, case in enumerate(cases)}
    assert [name for name in outcomes if outcomes[name] == "differently"] == []
    assert list(outcomes.values()).count("alike") >= len(cases) / 3
