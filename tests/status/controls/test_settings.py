"""`strict` and `ignore`: their arguments, nesting, decorators, threads and tasks."""

import asyncio
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import safearray as sa
from safearray import Kind

DIVIDE, INVALID = Kind.DIVIDE_BY_ZERO, Kind.INVALID


@pytest.fixture
def x(device):
    """Divided by zero, it makes both kinds."""
    return sa.asarray([1.0, 0.0], device=device)


def outcome(x):
    try:
        return "recorded", (x / 0).errors.kinds
    except sa.NumericsError as error:
        return "raised", error.errors.kinds


BOTH = DIVIDE | INVALID
RECORDED, RAISED, IGNORED = ("recorded", BOTH), ("raised", BOTH), ("recorded", Kind(0))


@pytest.mark.parametrize("kinds", [INVALID, "invalid", "INVALID", [INVALID], {"invalid"}])
def test_ways_to_name_a_kind(kinds, x):
    with sa.ignore(kinds):
        assert outcome(x) == ("recorded", DIVIDE)
    with sa.strict(kinds=kinds):
        assert outcome(x) == ("raised", INVALID)


@pytest.mark.parametrize("control", [sa.strict, sa.ignore])
@pytest.mark.parametrize("kinds", ["divide", ["invalid", "nan"], 1, True, ValueError, [None]])
def test_an_unknown_kind_gets_the_list(control, kinds):
    with pytest.raises((ValueError, TypeError), match=r"unknown kind.*DIVIDE_BY_ZERO.*INF_FOUND"):
        control(kinds)


def test_no_kinds_is_not_every_kind(x):
    with sa.strict([]), sa.ignore(Kind(0)):
        assert outcome(x) == RECORDED


def test_the_innermost_wins_kind_by_kind(x):
    with sa.strict():
        with sa.ignore():
            assert outcome(x) == IGNORED
            with sa.strict(INVALID):
                assert outcome(x) == ("raised", INVALID)
        with sa.ignore(INVALID):
            assert outcome(x) == ("raised", DIVIDE)
        assert outcome(x) == RAISED
    assert outcome(x) == RECORDED


def test_an_exception_ends_the_setting(x):
    with pytest.raises(sa.NumericsError), sa.strict():
        np.sum(x * 1e308 + 1.7e308)
    with pytest.raises(KeyError), sa.ignore():
        raise KeyError
    assert outcome(x) == RECORDED


def test_inherited_history_flows_and_does_not_raise(x):
    y = x / 0
    for control in sa.strict(), sa.ignore():
        with control:
            z = y / 1
            y /= 1
        assert z.errors.kinds == y.errors.kinds == BOTH


def test_ignore_applies_when_the_operation_is_called_not_when_it_is_read(x):
    before = x / 0
    with sa.ignore():
        within = x / 0
        assert before.errors.kinds == BOTH
    assert not within.errors


@pytest.mark.parametrize(
    ("decorator", "expected"),
    [
        (sa.strict, RAISED),
        (sa.strict(), RAISED),
        (sa.ignore, IGNORED),
        (sa.ignore(INVALID), ("recorded", DIVIDE)),
    ],
)
def test_decorators(decorator, expected, x):
    @decorator
    def recurse(x, depth=2):
        """Documented."""
        return recurse(x, depth - 1) if depth else outcome(x)

    @decorator
    async def later(x):
        await asyncio.sleep(0)
        return outcome(x)

    assert recurse(x) == asyncio.run(later(x)) == expected
    assert outcome(x) == RECORDED
    assert (recurse.__doc__, str(inspect.signature(recurse))) == ("Documented.", "(x, depth=2)")


def test_a_generator_cannot_be_decorated():
    with pytest.raises(TypeError, match="with block"):
        sa.strict(lambda: (yield))


def settings():
    """One object is used twice at once."""
    shared = sa.strict()
    return [shared, sa.ignore(), np.errstate(invalid="raise"), sa.strict([]), shared]


EXPECTED = [RAISED, IGNORED, ("raised", INVALID), RECORDED, RAISED]


def test_threads_do_not_disturb_each_other(x):
    barrier = threading.Barrier(len(EXPECTED), timeout=60)

    def work(setting):
        with setting:
            barrier.wait()
            inside = outcome(x)
            barrier.wait()
        return inside, outcome(x)

    with ThreadPoolExecutor(len(EXPECTED)) as pool:
        assert list(pool.map(work, settings())) == [(each, RECORDED) for each in EXPECTED]


def test_tasks_do_not_disturb_each_other(x):
    async def work(setting):
        with setting:
            await asyncio.sleep(0)
            inside = outcome(x)
            await asyncio.sleep(0)
        return inside, outcome(x)

    async def main():
        return await asyncio.gather(*map(work, settings()))

    assert asyncio.run(main()) == [(each, RECORDED) for each in EXPECTED]


def test_nothing_waits_for_kinds_that_are_ignored(emulator):
    x = sa.asarray([1.0], device="cuda")
    with sa.strict(), np.errstate(all="raise"), sa.ignore():
        x / 0
    assert emulator.waits == 0
