"""Differences between deferred and immediate runs that random programs have shown."""

import numpy as np
import pytest

import safearray as sa
from tests.assertions import report
from tests.fuse.support import assert_fused_equals_eager
from tests.stress.support import in_threads


def test_another_thread_can_compute_with_a_deferred_array(device):
    def function(x):
        y = 1 / x
        return in_threads(lambda _: y + 1)

    assert_fused_equals_eager(device, function, np.arange(3.0))


def test_another_thread_finds_deferred_faults_in_a_watch(device):
    @sa.fuse
    def function(x):
        with sa.watch() as watch:
            y = 1 / x
            return y, in_threads(lambda _: len(watch.errors))

    assert function(sa.zeros(2, device=device))[1] == [1]


def test_shapes_that_do_not_broadcast_are_reported_in_numpys_words(device):
    def function(x, y):
        return x * 2 + y

    with pytest.raises(ValueError) as expected:
        function(np.ones((2, 3)), np.ones(4))
    with pytest.raises(ValueError) as raised:
        sa.fuse(function)(sa.ones((2, 3), device=device), sa.ones(4, device=device))
    assert str(raised.value) == str(expected.value)


def assign(out, x):
    out[:] = np.log(x) * x


def update(out, x):
    out += np.log(x) * x


def scatter(out, x):
    np.add.at(out, sa.arange(2, device=x.device), np.log(x) * x)


@pytest.mark.parametrize("write", [assign, update, scatter])
def test_a_functions_own_strict_block_stops_at_the_faulty_step(device, write):
    out, x = sa.ones(2, device=device), sa.zeros(2, device=device)
    with pytest.raises(sa.NumericsError) as raised:
        sa.fuse(sa.strict(write))(out, x)
    assert [fault.op for fault in raised.value.errors] == ["log"]
    assert out.tolist() == [1, 1]


def test_a_functions_own_strict_block_raises_only_for_a_selected_branch(device):
    @sa.fuse
    @sa.strict
    def guarded(out, x, skipped):
        out[:] = np.where(x != skipped, 1 / x + 1, 0)
        out[:] = sa.where(x != skipped, 1 / x + 1, 0)

    out, x = sa.ones(2, device=device), sa.arange(2.0, device=device)
    guarded(out, x, 0)
    with pytest.raises(sa.NumericsError):
        guarded(out, x, 1)
    assert out.tolist() == [0, 2]


def test_a_call_that_fails_to_broadcast_records_no_overflow_of_its_scalar(device):
    def function(x, y):
        return np.where(x > 0, y, 1e300)

    x, y = (sa.ones(size, "float32", device=device) for size in (2, 3))
    for each in function, sa.fuse(function):
        with sa.watch() as watch, pytest.raises(ValueError, match="broadcast"):
            each(x, y)
        assert not watch.errors


def test_a_scalars_overflow_raises_once_the_target_is_written(device):
    @sa.strict
    def function(x):
        x *= 1e300

    eager, fused = (sa.arange(2, dtype="float32", device=device) for _ in range(2))
    for each, x in (function, eager), (sa.fuse(function), fused):
        with pytest.raises(sa.NumericsError):
            each(x)
    assert repr(fused.tolist()) == repr(eager.tolist()) == "[nan, inf]"
    assert report(fused) == report(eager)


def overwrite_what_is_broadcast(x, y):
    result = np.broadcast_to(y[0], (3, 4)) + 1
    y[...] = 0
    return result


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: x.T[:, :, None] / y,
        lambda x, y: (np.where(y > 0, np.log(x.T[:, :, None]), 0) + y).max(axis=-1),
        overwrite_what_is_broadcast,
    ],
    ids=["no operand has all axes", "reduction", "copied operand"],
)
def test_a_fused_result_has_the_eager_layout(device, function):
    x, y = sa.ones((3, 2), device=device), sa.ones((3, 4), device=device)
    assert sa.fuse(function)(x, y).strides == function(x, y).strides
