"""SciPy in its array API mode, which tests/__init__.py turns on."""

import numpy as np
import pytest
from scipy import differentiate, fft, integrate, interpolate, ndimage, signal, special, stats
from scipy.spatial.transform import Rotation

import safearray as sa
from safearray import Kind
from tests.assertions import assert_clean, report
from tests.backends.cuda.support import on_cuda
from tests.interop.support import assert_keeps_history, marked, sample

X, Y = sample(24), sample(24, seed=1)


def outcome(result):
    return result.statistic, result.pvalue


def quaternions(x):
    return Rotation.from_quat(x.reshape(-1, 4))


KEEP_HISTORY = {
    "stats.zscore": lambda x, y: stats.zscore(x),
    "stats.skew": lambda x, y: stats.skew(x),
    "stats.entropy": stats.entropy,
    "stats.gmean": lambda x, y: stats.gmean(x, weights=y),
    "stats.quantile": stats.quantile,
    "stats.ttest_ind": lambda x, y: outcome(stats.ttest_ind(x, y)),
    "stats.ttest_rel interval": lambda x, y: stats.ttest_rel(x, y).confidence_interval(),
    "stats.pearsonr": lambda x, y: outcome(stats.pearsonr(x, y)),
    "stats.f_oneway": lambda x, y: outcome(stats.f_oneway(x, y)),
    "stats.chisquare": lambda x, y: outcome(stats.chisquare(x)),
    "stats.normaltest": lambda x, y: outcome(stats.normaltest(x)),
    "special.erf": lambda x, y: special.erf(x),
    "special.xlogy": special.xlogy,
    "special.zeta": lambda x, y: special.zeta(x + 1, y),
    "special.logsumexp": lambda x, y: special.logsumexp(x),
    "special.softmax": lambda x, y: special.softmax(x),
    "fft.fft": lambda x, y: fft.fft(x),
    "fft.irfftn": lambda x, y: fft.irfftn(fft.rfftn(x.reshape(4, 6))),
    "integrate.trapezoid": integrate.trapezoid,
    "integrate.tanhsinh": lambda x, y: integrate.tanhsinh(lambda t: t * t, x, y + 1).integral,
    "differentiate.derivative": lambda x, y: differentiate.derivative(np.exp, x).df,
    "Rotation.as_matrix": lambda x, y: quaternions(x).as_matrix(),
    "Rotation.apply": lambda x, y: (quaternions(x) * quaternions(y).inv()).apply(y[:3]),
}
COMPILED = {
    "fft.dct": fft.dct,
    "ndimage.gaussian_filter": lambda x: ndimage.gaussian_filter(x, 1.0),
    "signal.lfilter": lambda x: signal.lfilter(x[:2], x[2:3], x),
    "interpolate.make_interp_spline": lambda x: interpolate.make_interp_spline(np.sort(x), x).c,
    "stats.kendalltau": lambda x: stats.kendalltau(x, x * (1 - x)).statistic,
}


@pytest.mark.parametrize("name", KEEP_HISTORY)
def test_the_history_survives(request, device, name):
    if (device, name) == ("cuda", "differentiate.derivative"):
        reason = "SciPy wraps NumPy's weights without naming a device, so they stay on the CPU"
        request.applymarker(pytest.mark.xfail(reason=reason, raises=ValueError))
    function, x, y = KEEP_HISTORY[name], marked(X, device), sa.asarray(Y, device=device)
    with sa.default_device(device):
        assert_keeps_history(function(x, y), function(X, Y), device)


def test_a_fault_inside_scipy_is_recorded_at_the_users_line(device):
    scores = stats.gmean(sa.asarray([1.0, -1.0], device=device))
    assert report(scores) == [(Kind.INVALID, "log", 1, (1,))]
    assert scores.errors.first.filename == __file__


def test_a_branch_on_the_values_warns_though_the_history_is_kept(device):
    x = np.minimum(1 / sa.asarray([0.0, 1.0, 2.0], device=device), 10)
    with pytest.warns(sa.NumericsWarning, match="divide by zero"):
        result = stats.ttest_1samp(x, 1.0)
    assert result.pvalue.errors == x.errors


@on_cuda
def test_a_function_that_makes_arrays_on_the_default_device_needs_that_set(device):
    x = marked(X, device)
    with pytest.raises(ValueError, match="different devices"):
        stats.rankdata(x)
    with sa.default_device(device):
        assert_keeps_history(stats.rankdata(x), stats.rankdata(X), device)


@pytest.mark.parametrize("name", COMPILED)
def test_a_compiled_routine_comes_back_clean_but_is_warned_of_and_watched(name):
    with sa.watch() as watched:
        x = X + np.exp(-1 / sa.zeros(X.size, device="cpu"))
        with pytest.warns(sa.NumericsWarning, match="divide by zero"):
            result = COMPILED[name](x)
    assert_clean(sa.asarray(result), np.asarray(COMPILED[name](X)), ulps=4)
    assert Kind.DIVIDE_BY_ZERO in watched.errors


@on_cuda
def test_a_compiled_routine_refuses_a_gpu_array(device):
    with pytest.raises(TypeError, match=r"to_device\('cpu'\)"):
        fft.dct(sa.asarray(X, device=device))
