"""Faults in linalg, fft, histograms and interpolation."""

import numpy as np
import pytest
from numpy import linalg

import safearray as sa
from safearray import Kind
from safearray._core.devices import CPU
from safearray._routines.linalg import cusolver
from tests.assertions import assert_clean, assert_values, host, report

NAN, INF = np.nan, np.inf
SINGULAR, HOLDS_NAN = [[1.0, 2], [2, 4]], [[NAN, 0], [0, 1]]


@pytest.fixture
def array(device):
    return lambda values: sa.asarray(values, device=device)


def kinds(result):
    first = result[0] if isinstance(result, tuple) else result
    return [(fault.kind, fault.op) for fault in first.errors]


@pytest.mark.parametrize(
    ("op", "function", "values"),
    [
        ("inv", linalg.inv, SINGULAR),
        ("inv", linalg.inv, np.zeros((70, 70))),
        ("solve", lambda a: linalg.solve(a, [0.0, 0.0]), SINGULAR),
        ("solve", lambda a: linalg.solve(a, [NAN, 1.0]), SINGULAR),
        ("tensorsolve", lambda a: linalg.tensorsolve(a, [1.0, 1.0]), SINGULAR),
        ("tensorinv", lambda a: linalg.tensorinv(a, 1), SINGULAR),
        ("matrix_power", lambda a: linalg.matrix_power(a, -2), SINGULAR),
        ("cholesky", linalg.cholesky, [[1.0, 2], [2, 1]]),
        ("cholesky", linalg.cholesky, [[1.0, 1], [1, 1]]),
        ("cholesky", linalg.cholesky, [[1.0, NAN], [2, 1]]),
        ("cholesky", linalg.cholesky, np.diag([*[1.0] * 69, -1])),
        ("eig", linalg.eig, HOLDS_NAN),
        ("eigvals", linalg.eigvals, [[INF, 0], [0, 1]]),
        ("svd", linalg.svd, HOLDS_NAN),
        ("pinv", linalg.pinv, HOLDS_NAN),
        ("norm", lambda a: linalg.norm(a, 2), HOLDS_NAN),
        ("matrix_rank", linalg.matrix_rank, HOLDS_NAN),
        ("lstsq", lambda a: linalg.lstsq(a, [1.0, 1.0]), HOLDS_NAN),
        ("polyfit", lambda x: np.polyfit(x, [1.0, 2, 3], 1), [0, NAN, 2]),
        ("roots", np.roots, [1, NAN, 2]),
        ("histogram", np.histogram, [1, NAN]),
        ("histogram", lambda edges: np.histogram(edges, edges), [0.0, 2, 1]),
        ("digitize", lambda edges: np.digitize(1.0, edges), [0.0, 2, 1]),
    ],
)
def test_where_numpy_raises_for_values_a_gpu_records_invalid(device, array, op, function, values):
    if device == "cpu":
        with pytest.raises(ValueError):  # of which LinAlgError is one
            function(array(values))
    else:
        assert kinds(function(array(values))) == [(Kind.INVALID, op)]


@pytest.mark.parametrize("device", ["emulated", "gpu"], indirect=True)
@pytest.mark.parametrize("function", [linalg.inv, linalg.cholesky])
def test_a_failure_spoils_only_its_own_matrix(array, function):
    result = function(array([HOLDS_NAN, np.eye(2).tolist(), SINGULAR]))
    assert_values(result[1:], [np.eye(2).tolist(), [[NAN, NAN], [NAN, NAN]]], signed_zeros=False)
    assert report(result) == [(Kind.INVALID, function.__name__, 4, (2, 0, 0))]


@pytest.mark.parametrize("last_pivot", [-3.0, 0.0, 1.0])
def test_finite_remains_of_a_failed_factorisation_are_not_trusted(monkeypatch, last_pivot):
    monkeypatch.setattr(linalg, "cholesky", lambda a: np.array([[1, 0], [2, last_pivot]]))
    assert np.isnan(cusolver.cholesky(CPU, np.array([[1.0, 2], [2, 1]]))).all()


def test_an_ill_conditioned_factorisation_is_clean(array):
    hilbert = 1 / (1 + np.add.outer(np.arange(9), np.arange(9)))
    assert report(linalg.cholesky(array(hilbert * 1e300))) == []


def test_an_overflow_in_solve_is_not_taken_for_a_singular_matrix(array):
    result = linalg.solve(array([[1e-200]]), array([[NAN, 1e200, 1]]))
    assert_values(result, [[NAN, INF, 1e200]], ulps=4)
    assert report(result) == [(Kind.OVERFLOW, "solve", 1, (0, 1))]


@pytest.mark.parametrize(
    ("function", "index"),
    [
        (linalg.det, (1,)),
        (linalg.matrix_norm, (1,)),
        (lambda a: linalg.vector_norm(a, axis=(1, 2)), (1,)),
        (lambda a: linalg.norm(a, axis=-1), (1, 0)),
        (lambda a: linalg.matrix_power(a, 2), (1, 0, 0)),
    ],
)
def test_a_nan_in_one_matrix_hides_no_overflow_in_another(array, function, index):
    (fault,) = function(array([HOLDS_NAN, [[1e200, 0], [0, 1e200]]])).errors
    assert (fault.kind, fault.index) == (Kind.OVERFLOW, index)


@pytest.mark.parametrize(
    "function",
    [
        *(linalg.inv, linalg.det, linalg.slogdet, linalg.qr, linalg.norm, linalg.eigvalsh),
        *(np.fft.fft2, np.fft.irfft),
        lambda a: linalg.cond(a, 1),
        lambda a: linalg.lstsq([[1.0, 0], [0, 1]], a),
        lambda a: np.polyfit([0.0, 1], a, 1),
        lambda a: np.interp(a, [0, 1], [0, 1]),
        lambda a: np.interp([0.5], [0, 1], a[0]),
        lambda a: np.bincount([0, 1], a[0]),
        lambda a: np.histogram([0, 1], [0, 1, 2], weights=a[0], density=True),
    ],
)
def test_a_nan_that_passes_through_is_no_fault(array, function):
    assert kinds(function(array(HOLDS_NAN))) == []


@pytest.mark.parametrize("function", [linalg.svd, linalg.pinv, lambda a: linalg.lstsq(a, a[:, 1])])
def test_singular_vectors_of_an_infinite_matrix_raise_on_the_cpu_and_never_hang(function):
    a = np.random.default_rng(0).random((4, 3))
    a[0, 0] = np.inf
    with pytest.raises(linalg.LinAlgError, match="did not converge"):
        function(sa.asarray(a))


def test_the_unused_triangle_does_not_matter(array):
    assert_clean(linalg.eigvalsh(array([[1, NAN], [0, 2]])), [1, 2], ulps=4)
    assert_clean(linalg.cholesky(array([[4, 0], [NAN, 9]]), upper=True), [[2, 0], [0, 3]], ulps=2)


def test_results_that_are_infinite_for_a_singular_matrix_are_overflows(array):
    singular = array([[1.0, 0], [0, 0]])
    sign, logarithm = linalg.slogdet(singular)
    assert (host(sign), host(logarithm)) == (0, -INF)
    assert report(logarithm) == [(Kind.OVERFLOW, "slogdet", 1, ())]
    for order in None, 1:
        assert_values(linalg.cond(singular, order), INF)
        assert kinds(linalg.cond(singular, order)) == [(Kind.OVERFLOW, "cond")]
    assert_clean(linalg.det(singular), 0.0, signed_zeros=False)
    assert_clean(linalg.pinv(singular), [[1, 0], [0, 0]], ulps=4)


def test_a_zero_in_a_norm_of_negative_order_is_clean(array):
    assert_clean(linalg.norm(array([0.0, 2]), -1), 0.0)


def test_each_transform_is_judged_alone(array):
    result = np.fft.fft(array([[NAN, 1e308], [1, 1e308]]), axis=0)
    assert report(result) == [(Kind.OVERFLOW, "fft", 1, (0, 1))]


def test_what_a_transform_crops_is_no_input(array):
    assert kinds(np.fft.fft(array([1e308, 1e308, NAN]), 2)) == [(Kind.OVERFLOW, "fft")]


@pytest.mark.parametrize(
    ("op", "function"),
    [
        ("bincount", np.bincount),
        ("histogram", lambda x, w: np.histogram(x, 3, weights=w)[0]),
        ("histogramdd", lambda x, w: np.histogramdd(x, 3, weights=w)[0]),
    ],
)
def test_each_bin_is_judged_alone(array, op, function):
    result = function(array([0, 1, 1, 2, 2]), array([NAN, 1e308, 1e308, INF, -INF]))
    assert_values(result, [NAN, INF, NAN])
    assert report(result) == [(Kind.INVALID, op, 1, (2,)), (Kind.OVERFLOW, op, 1, (1,))]


def test_weights_outside_the_bins_are_not_summed(array):
    totals, _ = np.histogram(array([0.5, 9, 9]), 1, (0, 1), weights=array([1, INF, -INF]))
    assert_clean(totals, [1])


def test_the_density_of_nothing_is_invalid(array):
    density, _ = np.histogram(array([5.0]), 2, (0, 1), density=True)
    assert report(density) == [(Kind.INVALID, "histogram", 2, (0,))]


@pytest.mark.parametrize("device", ["emulated", "gpu"], indirect=True)
def test_edges_on_another_device_are_refused(array):
    with pytest.raises(ValueError, match="different devices"):
        np.histogram(array([1.0]), np.arange(3.0))


def test_a_nan_fill_value_hides_no_fault_between_the_points(array):
    result = np.interp(array([-1, NAN, 0.5]), [0, 1], [INF, -INF], left=NAN)
    assert np.isnan(host(result)).all()
    assert report(result) == [(Kind.INVALID, "interp", 1, (2,))]


@pytest.mark.parametrize("dtype", ["f4", "c8"])
def test_a_factorisation_of_a_wide_range_is_clean(device, dtype):
    result = linalg.cholesky(sa.asarray(np.diag([1e30, 1e-39]), dtype, device=device))
    assert report(result) == []
    np.testing.assert_allclose(np.diag(host(result)), [1e15, 1e-39**0.5], rtol=1e-5)


@pytest.mark.parametrize(
    "nodes", [np.linspace(0, 1, 33), np.linspace(0, 1, 33) ** 4, np.repeat([0.0, 0.5, 1], 3)]
)
def test_a_table_is_searched_however_it_is_spaced(array, nodes):
    points, values = np.concatenate([nodes, np.linspace(-0.1, 1.1, 300)]), np.cos(range(len(nodes)))
    assert_clean(
        np.interp(array(points), array(nodes), array(values)),
        np.interp(points, nodes, values),
        ulps=4,
    )
    assert_clean(np.histogram(array(points), array(nodes))[0], np.histogram(points, nodes)[0])


@pytest.mark.parametrize("length", [1, 75, 1021, 1022])
@pytest.mark.parametrize("name", ["rfft", "irfft", "hfft", "ihfft", "rfft2", "irfft2"])
def test_a_nan_stays_in_its_own_transform(device, name, length):
    values = np.random.default_rng(0).normal(size=(4, 3, length))
    values = values + 1j * values[::-1] if name.startswith(("irfft", "hfft")) else values
    values[1, 0, 0], values[2] = NAN, 1e200 * values[2]
    sizes = (3, length) if name.endswith("2") else length
    result, expected = (
        getattr(np.fft, name)(x, sizes) for x in (sa.asarray(values, device=device), values)
    )
    assert not result.errors
    found = sa.asnumpy(result)
    assert (found.dtype, np.isnan(found).any(2).tolist()) == (
        expected.dtype,
        np.isnan(expected).any(2).tolist(),
    )
    np.testing.assert_allclose(found[::3], expected[::3], atol=1e-10)
