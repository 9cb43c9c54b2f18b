"""The one mechanism that judges libraries' results, against the rule applied element by element."""

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from safearray._core.witnesses import along, judge, stretch, whole
from safearray._ir.rules import Family

NAN, INF = np.nan, np.inf


def sprinkled(rng, shape, nans, infs, dtype="f4"):
    """Ones, with about so many NaN and Inf."""
    x = np.ones(shape, dtype)
    for value, count in (INF, infs), (NAN, nans):
        part = x.imag if x.dtype.kind == "c" and rng.random() < 0.5 else x.real
        part[rng.random(shape) < count / x.size] = value
    return x


def expected_faults(result, has_nan, has_inf, family):
    from_finite = ~has_nan & ~has_inf
    overflowed = from_finite & (~np.isfinite(result) if family is Family.SUM else np.isinf(result))
    masks = {Kind.INVALID: np.isnan(result) & ~has_nan & ~overflowed, Kind.OVERFLOW: overflowed}
    return {
        kind: (mask.sum(), np.unravel_index(mask.argmax(), mask.shape))
        for kind, mask in masks.items()
        if mask.any()
    }


def found_faults(result, witnesses, family):
    faults = judge(result._backend, result, lambda: witnesses, family, "call").read()
    return {fault.kind: (fault.count, fault.index) for fault in faults}


@pytest.mark.parametrize("family", [Family.SUM, Family.LIBRARY])
@pytest.mark.parametrize(
    ("length", "dtype"), [(1, "f8"), (3, "f2"), (64, "c8"), (65, "f4"), (700, "c16"), (9000, "f4")]
)
def test_rows_and_columns(device, family, length, dtype):
    rng = np.random.default_rng(length)
    a, b = sprinkled(rng, (9, length), 3, 3, dtype), sprinkled(rng, (length, 40), 12, 12, dtype)
    result = sprinkled(rng, (9, 40), 120, 120)
    nan, inf = (test(a).any(1)[:, None] | test(b).any(0) for test in (np.isnan, np.isinf))
    x, y, z = (sa.asarray(each, device=device) for each in (a, b, result))
    expected = expected_faults(result, nan, inf, family)
    assert expected
    assert found_faults(z, [along(x, [1], True), along(y, [0], True)], family) == expected


@pytest.mark.parametrize("value", [1, NAN, INF])
@pytest.mark.parametrize("place", [(0, 0, 0), (1, 30, 41), (2, 69, 49)])
def test_one_element_anywhere_in_a_strided_witness_counts(device, value, place):
    a = np.full((3, 70, 103), NAN, "f4")  # of which the view leaves out the NaN
    a[:, :, 1:101:2] = 1
    a[:, :, 1:101:2][place] = value
    x = sa.asarray(a, device=device)[::-1, :, 1:101:2].transpose(1, 2, 0)
    result = np.array([NAN, 1, INF] * 50, "f4")
    expected = expected_faults(result, np.isnan(value), np.isinf(value), Family.LIBRARY)
    assert found_faults(sa.asarray(result, device=device), [whole(x)], Family.LIBRARY) == expected


def test_a_later_call_does_not_trust_what_an_earlier_one_saw(device):
    x, result = sa.ones(5000, "f4", device=device), sa.full(3, NAN, "f4", device=device)
    for value in NAN, 1, NAN, 1:
        x[-1] = value
        assert bool(found_faults(result, [whole(x)], Family.SUM)) == (value == 1)


def test_a_stretch_stands_only_behind_its_own_part(device):
    result = sa.full((4, 3), NAN, "f4", device=device).T
    part = sa.asarray([[NAN, 1], [1, NAN], [NAN, NAN]], "f4", device=device)
    assert found_faults(result, [stretch(part, 0, -1, 1)], Family.LIBRARY) == {
        Kind.INVALID: (8, (0, 0))
    }


@pytest.mark.parametrize(
    ("scalar", "kinds"),
    [(2.0, [Kind.OVERFLOW]), (INF, [Kind.INVALID]), (NAN, []), (10**30, [Kind.OVERFLOW])],
)
def test_a_scalar_on_the_host_is_a_witness(device, scalar, kinds):
    result = sa.asarray([NAN], "f4", device=device)
    assert list(found_faults(result, [scalar], Family.SUM)) == kinds


def test_a_library_call_costs_one_more_launch_and_no_new_kernel_for_a_new_size(emulator):
    runtime = sa.zeros(1, device="cuda")._backend.runtime
    np.fft.fft(sa.ones((3, 8), "c8", device="cuda"))
    kernels = len(runtime._functions)
    for shape in (2, 7), (5, 300), (70, 2):
        x = sa.asarray(np.ones(shape, "c8"), device="cuda")
        emulator.launches = 0
        np.fft.fft(x)
        assert (emulator.launches, emulator.waits, len(runtime._functions)) == (1, 0, kernels)


def test_a_witness_is_left_unread_once_an_earlier_one_has_excused_all():
    endless = np.broadcast_to(np.float32(1), (2**30, 2**30))
    result = sa.asarray([NAN, 1.0])
    assert found_faults(result, [result, whole(endless)], Family.LIBRARY) == {}
