"""What keeps the looks, and our own allocations, from slowing a program."""

import contextlib
import gc
import logging
import sys
import threading
from types import SimpleNamespace

import pytest

from safearray._runner.origins.cleaners import has_cleaner
from safearray._status.collector import with_collector_paused
from tests.runner.support import checking, execute, needs_hooks
from tests.stress.support import at_every_line

pytestmark = needs_hooks


@pytest.mark.parametrize(("uses_gpu", "total"), [(False, 0.03), (True, 0.01)])
def test_statements_that_each_take_their_share_come_to_share_one(monkeypatch, uses_gpu, total):
    from safearray._runner.origins import budget

    clock = SimpleNamespace(now=0, perf_counter_ns=lambda: clock.now)
    monkeypatch.setattr(budget, "time", clock)
    shared, shares = budget.Budget(), []
    for statements in [10] * 9 + [0.1] * 9:
        clock.now += 10**8
        shared.spend(int(statements * shared.share * 10**8), uses_gpu)
        shares.append(shared.share)
    assert shares[8] == pytest.approx(total / 10, 1e-3) and shares[-1] == budget.SHARE_OF_TIME


@pytest.mark.parametrize(
    ("line", "shows"),
    [
        ("log.info(x)", True),
        ("info = log.info(x)", True),
        ("write(x)", True),
        ("len(info)", False),
        ("info = dict(a=x)", False),
    ],
)
def test_a_variable_that_holds_data_prints_nothing_whatever_its_name(line, shows):
    from safearray._runner.origins.passes import Watched
    from safearray._runner.origins.statements import Layout

    def classify():
        frame = sys._getframe(1)
        layout = Layout(frame.f_code)
        watched = Watched(layout, layout.statements[1])
        watched.classify(frame, False)
        return watched.shows

    names = {"log": logging.getLogger(__name__), "write": repr, "info": {}, "x": 1.0}
    with checking():
        assert execute(f"{line}\nshows = classify()", classify=classify, **names)["shows"] is shows


def test_a_cleaner_is_found_from_its_function_alone():
    from safearray._runner.origins.statements import Layout

    source = """
        class Model:
            @staticmethod
            def ratio(a, b):
                y = a / b
                y[b == 0] = 0
                y[0] = 1
                return y
            def bracketed(a, b):
                y = (
                    np.nan_to_num(a / b)
                )
    """
    model, found = execute(source)["Model"], []
    for code, lines in (model.ratio.__code__, [4, 5]), (model.bracketed.__code__, [10]):
        definition = Layout(code).definition
        found += [has_cleaner(code.co_filename, range(n, n + 1), definition) for n in lines]
    assert found == [False, True, True]


@pytest.mark.parametrize("threads", [1, 2])
def test_the_collector_pauses_only_where_no_thread_would_see_it(monkeypatch, threads):
    monkeypatch.setattr(threading, "active_count", lambda: threads)

    def collects_after_an_inner_pause(text):
        with_collector_paused(len, text)
        return gc.isenabled()

    assert with_collector_paused(collects_after_an_inner_pause, "") == (threads > 1)
    assert gc.isenabled()


def test_the_collector_is_on_again_wherever_ctrl_c_comes(monkeypatch):
    def press_ctrl_c():
        states.append(gc.isenabled())
        raise KeyboardInterrupt

    monkeypatch.setattr(threading, "active_count", lambda: 1)
    states = []
    for intrusion in at_every_line(press_ctrl_c):
        with contextlib.suppress(KeyboardInterrupt), intrusion:
            with_collector_paused(len, "")
        assert gc.isenabled()
    assert False in states
