"""`has_faults` and `clear_errors`."""

import sys
import types

import numpy as np
import pytest

import safearray as sa
from safearray._backends.cuda.kernels import POLL_PARTS
from safearray._backends.cuda.pages import SLOTS
from tests.backends.cuda.support import always_waits, on_cuda
from tests.emulator import monitor


def answer(*args):
    waits = monitor.waits
    flag = sa.has_faults(*args)
    assert monitor.waits == waits
    assert (flag.shape, flag.dtype, bool(flag.errors)) == ((), bool, False)
    return bool(flag)


@pytest.mark.parametrize("is_known", [False, True])
def test_it_tells_kinds_and_arrays_apart(device, is_known):
    x = sa.asarray([1.0, np.nan], device=device)
    before, faulty, after = x / 2, x / 0 + 1, x / 2
    assert not is_known or faulty.errors
    assert not answer([before, after]) and not answer(faulty, ["invalid", "overflow"])
    assert answer(faulty) and answer({"a": (before, [faulty])}, sa.Kind.DIVIDE_BY_ZERO)
    assert answer([1, np.ones(1), types.SimpleNamespace(gradient=faulty)])
    assert sa.has_faults([sa.ones(1), x]).device == x.device


def test_it_agrees_with_errors_on_what_is_silenced(device):
    x = sa.asarray([1.0, 0.0], device=device)
    commented = x / x  # safearray: ignore
    with sa.ignore("invalid"):
        some = x / 0
    with sa.ignore(op="log"):
        fused = sa.fuse(lambda x: np.log(x) + np.sqrt(x - 1))(x)
    for y in (commented, some, fused):
        kinds = "divide_by_zero", "invalid"
        assert [answer(y, kind) for kind in kinds] == [
            sa.Kind[kind.upper()] in y.errors for kind in kinds
        ]


@on_cuda
def test_many_pages_and_other_streams(device, xp):
    x, streams = sa.ones(1, device=device), [xp.cuda.Stream() for _ in range(POLL_PARTS + 2)]
    results = []
    for stream in streams:
        with stream:
            results += [x / 2 for _ in range(70)]
    assert not answer(results)
    with streams[0]:
        assert sa.has_faults([*results, x / 0])
    with monitor.hold_events():
        y = x / 0
        for _ in range(2 * SLOTS):
            y = y / 2
        assert answer(y)
    assert xp is not sys.modules.get("cupy") or not always_waits(
        xp, lambda: lambda: sa.has_faults(x / 0)
    )


def test_inside_a_capture_it_answers_for_each_replay(device):
    x, earlier = sa.ones(1, device=device), sa.ones(1, device=device)
    step = sa.capture(lambda x: (sa.has_faults([1 / x, earlier]), 1 / x), x)
    for value, is_faulty in [(1, False), (0, True), (1, False)]:
        x[0] = value
        flag, result = step()
        assert answer(result) == bool(flag) == is_faulty
    earlier /= 0
    assert step()[0]
    with sa.ignore():
        x[0] = 0
        assert not answer(step()[1])


def test_a_fault_that_was_asked_about_counts_as_read(device):
    y = sa.ones(1, device=device) / 0
    sa.has_faults(y)
    assert y.item() == np.inf  # with no warning


def test_clear_errors_empties_every_register(device):
    x = sa.ones(1, device=device)
    state = {"a": [x / 0], "b": types.SimpleNamespace(c=x / 0)}
    kept = state["a"][0] + 1
    sa.clear_errors(state)
    assert not answer(state) and kept.errors


def test_bad_arguments():
    assert not sa.has_faults([])
    with pytest.raises(ValueError, match="overflw"):
        sa.has_faults([], "overflw")
    with pytest.raises(TypeError, match="iterator"):
        sa.has_faults(iter([]))
