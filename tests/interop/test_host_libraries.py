"""pandas, matplotlib and numpy.testing, which read the values through NumPy."""

import functools
import sys

import numpy as np
import pytest

import safearray as sa
from safearray._loader import CORE
from tests.backends.cuda.support import on_cuda, require
from tests.interop.support import sample

X = sample(4, 3)
PANDAS = {
    "Series": lambda pd, x: pd.Series(x[0]),
    "DataFrame": lambda pd, x: pd.DataFrame(x),
    "columns": lambda pd, x: pd.DataFrame({"a": x[0]}).assign(b=x[1]),
}
PLOTS = {
    "plot": lambda axes, x: axes.plot(x[0], x[1])[0].get_xydata(),
    "scatter": lambda axes, x: axes.scatter(x[0], x[1], c=x[2]).get_offsets(),
    "hist": lambda axes, x: axes.hist(x)[0],
    "bar": lambda axes, x: axes.bar(x[0], x[1], hatch="/").datavalues,
    "imshow": lambda axes, x: axes.imshow(x, vmax=x.max()).get_array(),
}


def faulty():
    """The values of X."""
    return X + np.exp(-1 / sa.zeros(3, device="cpu"))


def new_axes():
    return require("matplotlib.figure").Figure(figsize=(1, 1)).subplots()


@pytest.mark.parametrize("name", PANDAS)
def test_pandas_takes_the_values_with_a_warning(name):
    pd = require("pandas")
    with pytest.warns(sa.NumericsWarning, match="divide by zero"):
        result = PANDAS[name](pd, faulty())
    assert result.equals(PANDAS[name](pd, X))


def test_pandas_needs_masks_and_scalars_converted():
    pd, x = require("pandas"), sa.asarray([1.0, 2.0], device="cpu")
    with pytest.raises(KeyError):
        pd.Series([3, 4])[x > 1]
    assert pd.Series([3, 4])[np.asarray(x > 1)].tolist() == [4]
    assert pd.Series([x.sum()]).dtype == object


@pytest.mark.parametrize("name", PLOTS)
def test_matplotlib_draws_the_values_with_a_warning(name, tmp_path):
    axes = new_axes()
    with pytest.warns(sa.NumericsWarning, match="divide by zero"):
        drawn = np.asarray(PLOTS[name](axes, faulty()))
        axes.figure.savefig(tmp_path / "plot.png")
    np.testing.assert_array_equal(drawn, PLOTS[name](new_axes(), X), strict=True)


@pytest.mark.parametrize("compare", [np.testing.assert_allclose, np.testing.assert_array_equal])
def test_numpys_assertions_compare_the_values(compare):
    x = sa.asarray(X)
    for actual, desired in [(x, X), (X, x), (x, x), (x.max(), X.max())]:
        compare(actual, desired)
        with pytest.raises(AssertionError, match="Mismatched elements"):
            compare(actual, desired + 1)
    with pytest.warns(sa.NumericsWarning, match="divide by zero"):
        compare(faulty(), X)


@on_cuda
def test_none_copies_from_a_gpu_unasked(device):
    x = sa.asarray(X, device=device)
    compare = functools.partial(np.testing.assert_allclose, X)
    for consume in (require("pandas").DataFrame, new_axes().plot, compare):
        with pytest.raises(TypeError, match=r"to_device\('cpu'\)"):
            consume(x)


@pytest.mark.skipif(
    CORE != "compiled" and sys.version_info < (3, 12), reason="only C has buffers before 3.12"
)
def test_compiled_code_reads_and_writes_through_a_buffer(emulator):
    x = sa.asarray(X[0], copy=True)
    shapiro = require("scipy.stats").shapiro
    assert shapiro(x).statistic == shapiro(X[0]).statistic
    memoryview(x)[0] = 7
    assert x[0] == 7
    with pytest.warns(sa.NumericsWarning, match="divide by zero"):
        assert memoryview(faulty()).tolist() == X.tolist()
    with pytest.raises(TypeError, match="to_device"):
        memoryview(x.to_device("cuda"))
