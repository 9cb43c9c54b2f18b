"""`check_numerics`, `contains_nan`, `contains_inf` and `all_finite`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import safearray as sa
from safearray import Kind
from tests.assertions import assert_clean, assert_faults, assert_values, report
from tests.layouts import seeded, shapes, views
from tests.reference import Expected
from tests.samples import DTYPES, special_values


def check_scans(x, a):
    nans, infs = np.argwhere(np.isnan(a)), np.argwhere(np.isinf(a))
    assert_clean(sa.contains_nan(x), np.array(len(nans) > 0))
    assert_clean(sa.contains_inf(x), np.array(len(infs) > 0))
    assert_clean(sa.all_finite(x), np.array(len(nans) + len(infs) == 0))
    assert not x.errors

    assert sa.check_numerics(x) is x

    found = [(Kind.NAN_FOUND, nans, True, False), (Kind.INF_FOUND, infs, False, True)]
    expected = [
        Expected(kind, "check_numerics", len(places), tuple(places[0]), a.shape, nan, inf)
        for kind, places, nan, inf in found
        if len(places)
    ]
    assert_faults(x, expected)
    assert_values(x, a)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(device, dtype):
    values = special_values(dtype)
    for a in (
        values,
        values[~np.isnan(values)],
        values[~np.isinf(values)],
        values[np.isfinite(values)],
    ):
        check_scans(sa.asarray(a, device=device), a)


@seeded(40)
@given(data=st.data())
def test_any_layout(device, data):
    view = data.draw(views(data.draw(shapes), "float32"))
    check_scans(view.on(device), view.on_host())


@pytest.mark.parametrize("value", [np.nan, -np.inf])
@pytest.mark.parametrize("position", [0, 65_536, 150_002])
def test_a_lone_value_in_a_long_array(device, position, value):
    a = np.ones(150_003, "float32")
    a[position] = value
    check_scans(sa.asarray(a, device=device), a)


def test_a_large_transposed_array(device):
    a = np.ones((401, 613), "float32")
    a[150, 601] = a[399, 3] = np.nan
    check_scans(sa.asarray(a, device=device).T, a.T)


def test_large_finite_values_are_clean(device):
    a = np.full(5000, np.finfo("float32").max)
    check_scans(sa.asarray(a, device=device), a)


def test_values_outside_the_view_are_not_scanned(device):
    a = np.array([np.nan, 1, np.inf, 1, np.nan], "float32")
    check_scans(sa.asarray(a, device=device)[1::2], a[1::2])


def test_the_message_is_kept_and_shown(device):
    x = sa.check_numerics(sa.asarray([np.nan, np.inf], device=device), "after layer 3")
    assert [fault.message for fault in x.errors] == ["after layer 3"] * 2
    assert "after layer 3" in str(x.errors)


def test_the_scan_is_of_present_values_and_keeps_the_history(device):
    x = sa.asarray([1.0, 0.0], device=device) / 0
    x[0] = 1
    sa.check_numerics(x)
    assert [fault.kind for fault in x.errors] == [Kind.DIVIDE_BY_ZERO, Kind.INVALID, Kind.NAN_FOUND]


def test_a_later_write_does_not_change_what_was_found(device):
    x = sa.check_numerics(sa.asarray([1.0, np.nan], device=device))
    x[:] = np.inf
    assert report(x) == [(Kind.NAN_FOUND, "check_numerics", 1, (1,))]


@pytest.mark.parametrize("predicate", [sa.contains_nan, sa.contains_inf, sa.all_finite])
def test_a_predicate_stays_on_the_device_and_carries_the_history(device, predicate):
    x = sa.asarray([1.0, 0.0], device=device) / 0
    answer = predicate(x)
    assert answer.device == x.device
    assert report(answer) == report(x)
    assert bool(answer) is (predicate is not sa.all_finite)


def test_plain_input_is_wrapped(device, xp):
    raw = xp.asarray(np.array([1.0, np.nan]))
    assert report(sa.check_numerics(raw)) == [(Kind.NAN_FOUND, "check_numerics", 1, (1,))]
    assert sa.contains_nan(raw)
    assert sa.all_finite([1.0, 2.0])
