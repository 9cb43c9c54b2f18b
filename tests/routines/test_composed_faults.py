"""The faults of composed functions: their name, and their count and index in the result."""

import warnings

import numpy as np
import pytest
from numpy.polynomial import polynomial as series

import safearray as sa
from tests.assertions import assert_clean, host, report
from tests.emulator import monitor
from tests.routines.cases_composed import NUMPY_2_4
from tests.routines.harness import Case

NAN, INF, BIG = np.nan, np.inf, 1e308
POLE, INVALID, OVERFLOW = sa.Kind.DIVIDE_BY_ZERO, sa.Kind.INVALID, sa.Kind.OVERFLOW


def a(*values, dtype=float):
    return np.array(values, dtype)


# A call, then the kind, count and first index of each of its faults.
FAULTS = [
    (Case(np.isclose, a(1, 2, dtype="f4"), 1e300), (OVERFLOW, 1, ())),
    (Case(np.sinc, a(NAN, 0, INF, BIG)), (INVALID, 1, (2,)), (OVERFLOW, 1, (3,))),
    (Case(np.i0, a(NAN, 1, 711, -900, INF)), (INVALID, 1, (4,)), (OVERFLOW, 2, (2,))),
    (Case(np.nan_to_num, a(INF, dtype="f4"), posinf=1e300), (OVERFLOW, 1, ())),
    (Case(np.emath.log, a(NAN, 1, 0)), (POLE, 1, (2,))),
    (Case(np.emath.logn, a(2, 1), a([4], [8])), (POLE, 2, (0, 1))),
    (Case(np.outer, a(NAN, BIG), a(1, 2)), (OVERFLOW, 1, (1, 1))),
    (
        Case(np.kron, a(NAN, BIG, INF), a(0, 2)),
        (INVALID, 1, (4,)),
        (OVERFLOW, 1, (3,)),
    ),
    (Case(np.cross, a(NAN, BIG, 1), a(1, 1, 2)), (OVERFLOW, 1, (0,))),
    (Case(np.cross, a([1, 1], [INF, 1], [1, 1]), a(0, 1, 1), axis=0), (INVALID, 1, (2, 0))),
    (Case(np.trace, a([BIG, NAN], [0, BIG])), (OVERFLOW, 1, ())),
    (Case(np.vander, a(NAN, 1e200, INF), 4), (OVERFLOW, 2, (1, 0))),
    (Case(np.diff, a(NAN, 1, INF, INF)), (INVALID, 1, (2,))),
    (Case(np.diff, a(NAN, 0, 0, BIG, 0), 2), (OVERFLOW, 1, (2,))),
    (Case(np.ediff1d, a(-BIG, BIG), to_begin=a(NAN, INF)), (OVERFLOW, 1, (2,))),
    (Case(np.gradient, a(0, -BIG, NAN, BIG, 0)), (OVERFLOW, 1, (2,))),
    (Case(np.gradient, a(1, 2, 1, 5, NAN), 0), (POLE, 2, (0,)), (INVALID, 1, (1,))),
    (
        Case(np.gradient, a([1, 1], [2, 2], [4, 4]), a(0, 0, 1), axis=0),
        (POLE, 2, (0, 0)),
        (INVALID, 2, (1, 0)),
    ),
    (Case(np.gradient, a(1, 2, 4), a(0, 1e200, 3e200)), (OVERFLOW, 1, (1,))),
    (Case(np.gradient, a(INF, 1, INF, 2), a(0, 1, 2, 3)), (INVALID, 1, (1,))),
    (
        Case(np.trapezoid, a([NAN, 1], [BIG, BIG], [INF, -INF])),
        (INVALID, 1, (2,)),
        (OVERFLOW, 1, (1,)),
    ),
    (Case(np.trapezoid, a(1, 1), a([NAN, 0], [-BIG, BIG])), (OVERFLOW, 1, (1,))),
    (Case(np.unwrap, a(0, 1, INF, 2, NAN)), (INVALID, 2, (2,))),
    (Case(np.linspace, a(NAN, 0), INF, 3, axis=1), (INVALID, 1, (1, 0))),
    (Case(np.linspace, a(-BIG), BIG, 3), (OVERFLOW, 2, (0, 0))),
    (Case(np.linspace, a(0), 300, 3, dtype="i1"), (INVALID, 2, (1, 0))),
    (Case(np.logspace, a(0), 400, 3), (OVERFLOW, 1, (2, 0))),
    (Case(np.geomspace, a(NAN, 1), -4, 4), (INVALID, 2, (1, 1))),
    (Case(np.average, a()), (INVALID, 1, ())),
    (Case(np.average, a([NAN, 1], [BIG, 1]), 1, a(2, 1)), (OVERFLOW, 1, (1,))),
    (Case(np.average, a(0.1, 0.1), weights=a(BIG, BIG)), (OVERFLOW, 1, ())),
    (Case(np.average, a(INF, 1), weights=a(0, 1)), (INVALID, 1, ())),
    (Case(np.cov, a([NAN, 1], [1e200, 0], [1, 2])), (OVERFLOW, 1, (1, 1))),
    (Case(np.cov, a([1, 2], [INF, 0])), (INVALID, 3, (0, 1))),
    (Case(np.cov, a([1, 2], [3, 3]), ddof=2), (POLE, 1, (0, 0)), (INVALID, 3, (0, 1))),
    (Case(np.corrcoef, a([NAN, 1], [1, 2], [3, 3])), (INVALID, 3, (1, 2))),
    (Case(np.median, a()), (INVALID, 1, ())),
    (Case(np.median, a([NAN, 1], [-INF, INF]), 1), (INVALID, 1, (1,))),
    (Case(np.median, a(-INF, BIG, BIG, BIG), keepdims=True), (OVERFLOW, 1, (0,))),
    (Case(np.nanmedian, a([NAN, 1], [NAN, NAN]), 1), (INVALID, 1, (1,))),
    (Case(np.nanmedian, a(NAN, BIG, BIG)), (OVERFLOW, 1, ())),
    (Case(np.quantile, a([NAN, 1], [-BIG, BIG]), [0.25], 1), (OVERFLOW, 1, (0, 1))),
    (Case(np.percentile, a(1, 2, INF), [0, 50, 60]), (INVALID, 1, (1,))),
    (Case(np.nanquantile, a([NAN, NAN], [1, NAN]), [0.1, 0.9], 1), (INVALID, 2, (0, 0))),
    (Case(np.poly, a(1e200, 1e200)), (OVERFLOW, 1, (2,))),
    (Case(np.polyadd, a(NAN, 1, BIG), a(BIG)), (OVERFLOW, 1, (2,))),
    (Case(np.polymul, a(1, BIG), a(1, 2)), (OVERFLOW, 1, (2,))),
    (Case(np.polydiv, a(1, 2), a(0, 1)), (POLE, 1, (0,))),
    (Case(np.polyder, a(NAN, BIG, BIG, BIG, BIG), 3), (OVERFLOW, 1, (1,))),
    (Case(np.polyval, a(1, 0, 0), a(NAN, 1e200, INF)), (INVALID, 1, (2,)), (OVERFLOW, 1, (1,))),
    (Case(np.piecewise, a(1, 2, dtype="f4"), [True, False], [1e300]), (OVERFLOW, 1, ())),
]
WAITING = (np.emath.log, np.emath.logn, np.polymul, np.polydiv)

WEIGHTED = {"method": "inverted_cdf"}
REFUSED_VALUES = [
    (Case(np.average, a([1, 2], [3, 4]), 1, a([1, 1], [1, -1])), ZeroDivisionError, (1,)),
    (Case(np.cov, a(1, 2, 3), aweights=a(1, -1, 1)), ValueError, (1,)),
    (Case(np.cov, a(1, 2, 3), fweights=a(1, 1, 0.5)), TypeError, (2,)),
    (Case(np.cov, a(1, 2, 3), fweights=a(0, 0, 0)), ZeroDivisionError, (0,)),
    (Case(np.geomspace, a(1, 0), 8, 3), ValueError, (1,)),
    (Case(np.quantile, a(1, 2), a(0.5, 2, NAN)), ValueError, (1,)),
    (Case(np.quantile, a(1, 2), [0.5], weights=a(2, -1), **WEIGHTED), ValueError, (0,)),
]
if NUMPY_2_4:
    FAULTS.append(
        (
            Case(series.polygrid2d, a(NAN, 1e200), a(1, 1e200), np.ones((2, 2))),
            (OVERFLOW, 1, (1, 1)),
        )
    )
    REFUSED_VALUES.append(
        (Case(np.quantile, a(1, 2), [0.5], weights=a(0, 0), **WEIGHTED), ValueError, (0,))
    )


def call(case, device):
    result = case.bind(lambda array: sa.asarray(array, device=device))[0]()
    return result[0] if isinstance(result, tuple) else result


@pytest.mark.parametrize("row", FAULTS, ids=lambda row: str(row[0]))
def test_faults(row, device):
    case, *faults = row
    waits = monitor.waits
    result = call(case, device)
    assert monitor.waits == waits or case.function in WAITING
    name = case.function.__name__
    assert report(result) == [(kind, name, count, index) for kind, count, index in faults]
    assert {fault.filename.rpartition("/")[2] for fault in result.errors} == {"harness.py"}
    with warnings.catch_warnings(action="ignore"):
        expected = case.bind(np.asarray)[0]()
    expected = expected[0] if isinstance(expected, tuple) else expected
    if result.dtype.kind != "i":
        np.testing.assert_allclose(host(result), expected, rtol=1e-12)


@pytest.mark.parametrize(("case", "error", "index"), REFUSED_VALUES)
def test_values_that_numpy_refuses_raise_on_the_cpu_and_record_on_a_gpu(case, error, index, device):
    if device == "cpu":
        with pytest.raises(error), np.errstate(all="ignore"):
            case.bind(np.asarray)[0]()
        with pytest.raises(error):
            call(case, device)
    else:
        waits = monitor.waits
        result = call(case, device)
        assert monitor.waits == waits
        assert [(f.kind, f.op, f.index) for f in result.errors] == [
            (INVALID, case.function.__name__, index)
        ]
        assert np.isnan(host(result)).any()


def test_a_callback_keeps_the_names_of_its_own_faults(device):
    x = sa.asarray([[1.0, -1.0]], device=device)
    for result in (
        np.piecewise(x, [x < 0], [np.sqrt, 0]),
        np.apply_along_axis(np.sqrt, 1, x),
        np.apply_over_axes(lambda values, axis: np.sqrt(values), x, 0),
    ):
        assert [(fault.kind, fault.op) for fault in result.errors] == [(INVALID, "sqrt")]


def test_the_step_of_a_single_sample_is_invalid(device):
    samples, step = sa.linspace([2, 4], 3, 1, retstep=True, device=device)
    assert_clean(samples, [[2.0, 4.0]])
    assert report(step) == [(INVALID, "linspace", 1, ())]


def test_literals_go_to_the_default_device(device):
    with sa.default_device(device):
        results = [
            sa.linspace(0, 1, 3),
            sa.logspace(0, 1, 3),
            sa.geomspace(1, 4, 3),
            sa.isclose(1, 1.0),
            sa.polyval([1.0, 2.0], 3.0),
            sa.quantile([1.0, 2.0], 0.5),
        ]
    assert all(x.device.startswith(device) for x in results)


def test_a_host_array_does_not_mix_with_a_gpu_array(emulator):
    with pytest.raises(ValueError, match="different devices"):
        np.kron(sa.asarray([1.0], device="cuda"), np.ones(2))


def test_a_result_that_would_be_a_poly1d_is_refused():
    with pytest.raises(TypeError, match=r"p\.coeffs"):
        np.polyadd(sa.asarray([1.0]), np.poly1d([1.0, 2.0]))


def test_recording_resumes_after_a_formula_raises():
    with pytest.raises(ValueError, match="broadcast"):
        np.isclose(sa.ones(2), 1, sa.ones(3))
    assert report(sa.ones(1) / 0) == [(POLE, "divide", 1, (0,))]
