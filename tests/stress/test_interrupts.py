"""A signal may come at any line. Its handler may raise, as for Ctrl-C, or compute."""

import contextlib

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from tests.assertions import assert_clean, assert_values, report
from tests.stress.support import at_every_line, in_threads

pytestmark = pytest.mark.usefixtures("tiny_pages")

BY_ZERO = (Kind.DIVIDE_BY_ZERO, "divide", 1, (1,))
ROOT = (Kind.INVALID, "sqrt", 1, (2,))


def add_at(x, y):
    np.add.at(y, [0, 7], x[:2])
    return y


# Each takes `x` and `y = sqrt(x)`, and comes with the faults that it adds to those of `y`.
OPERATIONS = {
    "new result": (lambda x, y: y / x, [BY_ZERO]),
    "in place": (lambda x, y: y.__itruediv__(x), [BY_ZERO]),
    "scatter": (add_at, [(Kind.OUT_OF_BOUNDS, "add.at", 1, (1,))]),
    "scan": (lambda x, y: sa.check_numerics(y), [(Kind.NAN_FOUND, "check_numerics", 1, (2,))]),
    "composed": (lambda x, y: np.diff(y), []),
    "outer": (lambda x, y: np.divide.outer(y, x[0]), []),
}


def operands(device):
    x, y = (sa.asarray([4, middle, -1], "float32", device=device) for middle in (0, 1))
    return x, np.sqrt(y)


def press_ctrl_c():
    raise KeyboardInterrupt


def assert_working(device):
    x, y = operands(device)
    y /= x
    assert_clean(x * x, [16, 0, 1])
    assert_values(y, [0.5, np.inf, np.nan])
    assert report(y) == [ROOT, BY_ZERO]


@pytest.mark.parametrize("name", OPERATIONS)
def test_work_goes_on_after_ctrl_c(device, name):
    operate, own = OPERATIONS[name]
    assert report(operate(*operands(device))) == [ROOT, *own]
    for intrusion in at_every_line(press_ctrl_c):
        x, y = operands(device)
        with contextlib.suppress(KeyboardInterrupt), intrusion:
            report(operate(x, y))
        assert_working(device)
        # An update that is cut short may or may not have got as far as recording.
        assert report(y) in ([ROOT], [ROOT, *own])
        assert not x.errors
    in_threads(lambda _: assert_working(device))  # so no lock was left held


def test_a_watch_keeps_its_faults_through_ctrl_c(device):
    for intrusion in at_every_line(press_ctrl_c):
        with sa.watch() as watch:
            x, y = operands(device)
            with contextlib.suppress(KeyboardInterrupt), intrusion:
                y / x
                assert watch.errors
        assert report(watch) in ([ROOT], [ROOT, BY_ZERO])


@pytest.mark.parametrize("name", ["new result", "in place"])
def test_a_signal_handler_may_compute(device, name):
    operate, own = OPERATIONS[name]
    expected = operate(*operands(device)).to_device("cpu").unwrap()
    theirs, results = sa.asarray([0, 8], "float32", device=device), []

    def handler():
        results[:] = theirs / theirs, theirs * theirs, theirs - theirs

    for intrusion in at_every_line(handler):
        x, y = operands(device)
        with intrusion:
            result = operate(x, y)
        assert_values(result, expected)
        assert report(result) == [ROOT, *own]
        assert report(results[0]) == [(Kind.INVALID, "divide", 1, (0,))]
        assert_clean(results[1], [0, 64])


@pytest.mark.xfail(reason="a handler runs in the context that names the composed function")
@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_a_signal_handlers_fault_is_not_named_after_the_function_it_interrupts(device):
    x, names = operands(device)[0], set()
    for intrusion in at_every_line(lambda: names.add((1 / x).errors.first.op)):
        with intrusion:
            np.diff(x)
    assert names == {"divide"}


@pytest.mark.parametrize("change", ["clear", "update"])
def test_a_register_may_change_while_it_is_read(device, change):
    """Compiled code must itself hold the history that it reads, since the register may drop it."""

    def handler():
        y.clear_errors() if change == "clear" else y.__itruediv__(x)

    for intrusion in at_every_line(handler):
        x, y = operands(device)
        with intrusion:
            errors = y.errors
        seen = [(fault.kind, fault.op, fault.count, fault.index) for fault in errors]
        changed = [] if change == "clear" else [ROOT, BY_ZERO]
        assert seen in ([ROOT], changed)
        assert report(y) == (changed if intrusion.happened else [ROOT])
