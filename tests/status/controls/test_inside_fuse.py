"""A control in the body of a fused function does what it does in the eager run."""

import contextlib
import itertools
import warnings

import numpy as np
import pytest

import safearray as sa
from safearray import Kind

CONTROLS = {
    "none": contextlib.nullcontext,
    "ignore": sa.ignore,
    "ignore invalid": lambda: sa.ignore(Kind.INVALID),
    "strict": sa.strict,
    "errstate ignore": lambda: np.errstate(divide="ignore"),
    "errstate raise": lambda: np.errstate(divide="raise"),
}


def outcome(function, *args):
    """The first fault raised, or else the faults recorded and how many of them warn."""
    try:
        result = function(*args)
    except sa.NumericsError as error:
        return error.errors.first
    with warnings.catch_warnings(record=True, action="always") as caught:
        result.tolist()
    return list(result.errors), len(caught)


@pytest.mark.parametrize("inner", CONTROLS.values(), ids=CONTROLS)
def test_a_block_covers_its_own_steps_under_any_callers_settings(inner, device):
    def formula(x, y):
        with inner():
            quotient = x / y
        return quotient / x

    fused = sa.fuse(formula)
    # The first makes faults in the block, and the second after it.
    operands = [[sa.asarray(v, device=device) for v in ([1.0, 0.0], [y, y])] for y in (0.0, 1.0)]
    for outer, (x, y) in itertools.product([*CONTROLS.values()][::-1] * 2, operands):
        with outer():
            assert outcome(fused, x, y) == outcome(formula, x, y)


@pytest.mark.parametrize("inner", [contextlib.nullcontext, sa.strict])
@pytest.mark.parametrize("scalars", [(), (1e300,)], ids=["constant", "argument"])
def test_a_scalars_overflow_that_was_ignored_is_found_later(inner, scalars, device):
    def formula(x, limit=1e300):
        with inner():
            return x < limit

    fused, x = sa.fuse(formula), sa.ones(2, "float32", device=device)
    for outer in (sa.ignore, sa.ignore, contextlib.nullcontext, sa.ignore):
        with outer():
            assert outcome(fused, x, *scalars) == outcome(formula, x, *scalars)


def test_a_decorated_helper_and_a_reduction(device):
    total = sa.ignore(lambda x: x.sum())
    x = sa.asarray([1e308, 1e308], device=device)
    result = sa.fuse(lambda x: total(x))(x)
    assert result.item() == np.inf
    assert not result.errors


def test_a_strict_scatter_raises_before_it_writes(device):
    scatter = sa.fuse(sa.strict(lambda out, index, x: np.add.at(out, index, x * x)))
    out, index, x = (sa.asarray(v, device=device) for v in ([5.0, 5.0], [0, 2], [1.0, 2.0]))
    with pytest.raises(IndexError):
        scatter(out, index, x)
    assert out.tolist() == [5, 5]


def test_ignoring_does_not_wait(emulator):
    @sa.fuse
    def quotient(x, y):
        with sa.ignore():
            return x / y

    x = sa.asarray([0.0, 0.0], device="cuda")
    for _ in range(4):
        with np.errstate(all="ignore"):
            quotient(x, x)
    assert emulator.waits == 0


def test_a_watch_sees_the_steps_of_its_own_block(device):
    @sa.fuse
    def steps(x):
        before = np.log(x - 1)
        with sa.watch() as watch:
            within = x / 0
        return before + within + np.sqrt(-x), watch

    result, watch = steps(sa.ones(2, device=device))
    assert [fault.op for fault in watch.errors] == ["divide"]
    assert [fault.op for fault in result.errors][:2] == ["log", "divide"]


def test_strict_raises_though_numpy_drops_the_exception_of_a_buffer():
    with pytest.raises(sa.NumericsError), sa.strict():
        sa.fuse(lambda x: np.asarray(x / 0).tolist())(sa.ones(2, device="cpu"))
