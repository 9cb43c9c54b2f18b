"""The register is the history of the computation behind a buffer."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from tests.assertions import assert_clean, assert_values, report

MARK = (Kind.OUT_OF_BOUNDS, "setitem", 1, (0,))


def marked(values, device):
    """An array with ordinary values and one fault in its history."""
    x = sa.asarray(values, device=device)
    x[[1000]] = x[0]
    return x


def test_wrapping_does_not_scan(device):
    assert_clean(sa.asarray([np.nan, np.inf], device=device), [np.nan, np.inf])


def test_a_result_inherits_and_then_adds(device):
    x = marked([1.0, 0.0], device)
    assert report(1 / x) == [MARK, (Kind.DIVIDE_BY_ZERO, "divide", 1, (1,))]
    assert report(x) == [MARK]


def test_faults_are_oldest_first_whatever_the_order_of_operands(device):
    x = sa.asarray([-1.0, 1000.0], device=device)
    first = np.exp(x)
    second = np.sqrt(x)
    third = x / 0
    for total in (first + second + third, third + second + first, second + (third + first)):
        assert [fault.op for fault in total.errors] == ["exp", "sqrt", "divide"]


def test_reading_an_operand_does_not_change_the_order(device):
    x = sa.asarray([-1.0, 1000.0], device=device)
    first = np.exp(x)
    second = np.sqrt(x)
    assert second.errors
    assert [fault.op for fault in (second + first).errors] == ["exp", "sqrt"]


READERS = {
    "left operand": lambda x, m: m([1.0, 2.0]) + x,
    "right operand": lambda x, m: x + m([1.0, 2.0]),
    "comparison": lambda x, m: x < m([1.0, 2.0]),
    "second output": lambda x, m: divmod(x, m([1.0, 2.0]))[1],
    "element": lambda x, m: x * m([1.0, 2.0])[0],
    "empty operand": lambda x, m: x[:0] + m([1.0, 2.0])[:0],
    "cast": lambda x, m: m([1.0, 2.0]).astype("float32"),
    "where": lambda x, m: np.add(x, x, where=m([True, False])),
    "gathered array": lambda x, m: m([1.0, 2.0])[[0]],
    "index": lambda x, m: x[m([1, 0])],
    "index in a tuple": lambda x, m: x[None, m([1, 0])],
    "0-d index": lambda x, m: x[m([1, 0])[0]],
    "mask": lambda x, m: x[m([True, False])],
    "index of take": lambda x, m: np.take(x, m([1, 0])),
}
WRITERS = {
    "in place": lambda x, m: x.__iadd__(m([1.0, 2.0])),
    "out": lambda x, m: np.negative(m([1.0, 2.0]), out=x),
    "where": lambda x, m: np.add(x, x, out=x, where=m([True, False])),
    "slice": lambda x, m: x.__setitem__(slice(None), m([1.0, 2.0])),
    "element": lambda x, m: x.__setitem__(0, m([1.0, 2.0])[1]),
    "scattered value": lambda x, m: x.__setitem__([1, 0], m([1.0, 2.0])),
    "index": lambda x, m: x.__setitem__(m([1, 0]), 3.0),
    "mask": lambda x, m: x.__setitem__(m([True, False]), 3.0),
    "update of at": lambda x, m: np.add.at(x, [1, 0], m([1.0, 2.0])),
    "index of at": lambda x, m: np.add.at(x, m([1, 0]), 3.0),
}


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_every_operand_passes_on_its_history(device, read):
    x = sa.asarray([3.0, 4.0], device=device)
    assert report(read(x, lambda values: marked(values, device))) == [MARK]
    assert not x.errors


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_a_write_merges_into_the_target(device, write):
    x = sa.check_numerics(sa.asarray([3.0, np.nan], device=device))
    write(x, lambda values: marked(values, device))
    assert report(x) == [(Kind.NAN_FOUND, "check_numerics", 1, (1,)), MARK]


def test_a_list_of_safearrays_passes_on_its_history():
    x = marked([1.0, 2.0], "cpu")
    assert report(sa.asarray([x[0], x[1]])) == [MARK]
    assert report(sa.asarray([1.0, 2.0]) + [x[0], x[1]]) == [MARK]  # noqa: RUF005


def test_a_write_does_not_touch_its_operands(device):
    x, y = marked([1.0, 2.0], device), sa.asarray([0.0, 0.0], device=device)
    x /= y
    assert not y.errors


def test_later_changes_to_an_operand_do_not_reach_a_result(device):
    x = marked([1.0, 2.0], device)
    y = x + 1
    x /= 0
    assert report(y) == [MARK]
    x.clear_errors()
    assert report(y) == [MARK]


def test_a_fault_is_judged_by_the_values_at_the_time(device):
    d = sa.asarray([0.0, 1.0], device=device)
    y = 1 / d
    d[:] = [1.0, 0.0]
    y[:] = 0
    assert report(y) == [(Kind.DIVIDE_BY_ZERO, "divide", 1, (0,))]


def test_reading_never_clears_and_gives_a_snapshot(device):
    x = marked([1.0, 2.0], device)
    before = x.errors
    assert list(x.errors) == list(before)
    x /= 0
    x.clear_errors()
    assert [fault.kind for fault in before] == [Kind.OUT_OF_BOUNDS]


def test_a_cleared_register_records_the_same_line_again(device):
    x = sa.asarray([1.0, 1.0], device=device)
    for n in range(2):
        x.clear_errors()
        x[:] = 1
        x /= [n, 1 - n]
    assert report(x) == [(Kind.DIVIDE_BY_ZERO, "divide", 1, (1,))]


def test_merging_is_idempotent(device):
    x = marked([1.0, 2.0], device)
    assert report((x + x) * (x - 1)) == [MARK]
    x[[0, 1]] += x
    x[:1] += x[1:]
    assert report(x) == [MARK]


def test_the_earliest_fault_of_a_line_is_kept(device):
    divisors = ([1.0, 1.0, 1.0], [1.0, 1.0, 0.0], [0.0, 0.0, 0.0])
    a, b, c = (1 / sa.asarray(d, device=device) for d in divisors)
    for total in (a + b + c, c + b + a):
        assert report(total) == [(Kind.DIVIDE_BY_ZERO, "divide", 1, (2,))]


def test_lines_and_ops_are_kept_apart(device):
    x = sa.asarray([0.0], device=device)
    y = 1 / x + 2 / x + np.reciprocal(x)
    y += 1 / x
    assert [fault.op for fault in y.errors] == ["divide", "divide", "reciprocal", "divide"]


def faulty_on_many_lines(lines, device):
    names = {name: sa.asarray([1.0], device=device) for name in ("x", "total")}
    exec(compile("total += x / 0\n" * lines, "generated.py", "exec"), names)
    return names["total"]


def test_sixty_four_faults_fit(device):
    errors = faulty_on_many_lines(64, device).errors
    assert (len(errors), errors.truncated) == (64, False)


def test_past_the_cap_the_earliest_stay_and_kinds_is_exact(device):
    x = faulty_on_many_lines(64, device)
    full = str(x.errors)
    y = (x - x) + 1
    assert [fault.lineno for fault in y.errors] == list(range(1, 65))
    assert y.errors.truncated
    assert y.errors.kinds == Kind.DIVIDE_BY_ZERO | Kind.INVALID
    assert Kind.INVALID in y.errors
    assert y.errors.nan
    assert len(str(y.errors).splitlines()) > len(full.splitlines())
    y.clear_errors()
    assert not y.errors.truncated


def test_clean_operations_do_not_count_towards_the_cap(device):
    names = {"x": sa.asarray([1.0], device=device)}
    exec(compile("x = x * 1\n" * 200 + "x = x / 0", "generated.py", "exec"), names)
    assert [fault.lineno for fault in names["x"].errors] == [201]
    assert not names["x"].errors.truncated


def test_one_fault_in_a_long_loop_is_kept(device):
    x, total = sa.asarray([0.0, 1.0], device=device), 0
    for step in range(1500):
        total = total + 1 / (x + (step - 700.0) * 2)
    assert report(total) == [(Kind.DIVIDE_BY_ZERO, "divide", 1, (0,))]


def test_an_unread_result_keeps_its_fault_while_others_come_and_go(device):
    x = sa.asarray([1.0, 0.0], device=device)
    faulty, clean = 1 / x, x / 1
    for _ in range(3000):
        x / 0
    assert report(faulty) == [(Kind.DIVIDE_BY_ZERO, "divide", 1, (1,))]
    assert not clean.errors


def test_a_register_holds_no_operand_and_no_frame(device):
    def compute():
        local, x = {"a local of the calling frame"}, sa.asarray([1.0], device=device) + 1
        return x / 0, [weakref.ref(local), weakref.ref(x.unwrap())]

    y, references = compute()
    gc.collect()
    assert [reference() for reference in references] == [None, None]
    assert y.errors


def test_threads_keep_their_faults_apart(device):
    barrier = Barrier(4, timeout=60)

    def work(position):
        x, total = sa.asarray(np.arange(3.0) - position, device=device), 0
        barrier.wait()
        for _ in range(200):
            total = total + 1 / x
        return total

    with ThreadPoolExecutor(4) as pool:
        *faulty, clean = pool.map(work, range(4))
    for position, total in enumerate(faulty):
        assert report(total) == [(Kind.DIVIDE_BY_ZERO, "divide", 1, (position,))]
    assert not clean.errors


def test_threads_writing_to_views_of_one_array_lose_no_fault(device):
    x, barrier = sa.asarray(np.ones((4, 15, 2)), device=device), Barrier(4, timeout=60)

    def work(n):
        code = compile("view = next(views); view /= 0\n" * 15, f"thread{n}.py", "exec")
        barrier.wait()
        exec(code, {"views": iter(x[n])})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert_values(x, np.full((4, 15, 2), np.inf))
    assert len(x.errors) == 60
