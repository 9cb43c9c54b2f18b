"""`safearray.special`."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.special

import safearray as sa
from safearray import Kind
from tests.assertions import assert_clean, host, report
from tests.backends.cuda.support import on_cuda, require
from tests.interop.support import assert_keeps_history, marked, sample

nan, inf = np.nan, np.inf
X = sample(2, 3)
CALLS = {
    "ndtr": lambda special, x: special.ndtr(x),
    "gammaincc": lambda special, x: special.gammaincc(2, x),
    "polygamma": lambda special, x: special.polygamma(1, x),
    "zeta": lambda special, x: special.zeta(x + 1),
    "multigammaln": lambda special, x: special.multigammaln(x + 2, 2),
    "logsumexp": lambda special, x: special.logsumexp(x, axis=1, keepdims=True),
}
# CuPy has none of these.
COMPOSED = {
    "stdtr": ([0.5, 3, 200, inf, 0, -1, nan], [-inf, -30, -1, -1e-9, 0, 2, inf, nan]),
    "stdtrit": ([0.5, 3, 200, inf, -1, nan], [1e-12, 0.025, 0.4999, 0.5, 0.9, -1, 2, nan]),
    "betaincc": ([0.01, 2], [0.5, 30], [0, 1e-20, 0.3, 1 - 1e-9, 1, 2, nan]),
}


@pytest.mark.parametrize("name", CALLS)
def test_values_are_scipys_and_the_history_is_kept(device, name):
    result = CALLS[name](sa.special, marked(X, device))
    assert_keeps_history(result, CALLS[name](scipy.special, X), device)


@on_cuda
@pytest.mark.parametrize("name", COMPOSED)
def test_functions_that_are_composed_on_a_gpu(device, name):
    grid = np.meshgrid(*COMPOSED[name])
    result = getattr(sa.special, name)(*(sa.asarray(each, device=device) for each in grid))
    expected = getattr(scipy.special, name)(*grid)
    rtol = 1e-6 if name == "stdtrit" else 1e-9  # the accuracy of CuPy's betaincinv in the tails
    np.testing.assert_allclose(host(result), expected, rtol=rtol, atol=1e-300)
    assert [(fault.kind, fault.op) for fault in result.errors] == [(Kind.INVALID, name)]


def test_a_nan_in_one_element_does_not_hide_a_fault_in_another(device):
    x = sa.asarray([nan, 0.5, 2], device=device)
    assert report(sa.special.logit(x)) == [(Kind.INVALID, "logit", 1, (2,))]
    assert report(sa.special.zeta(x, 1.0)) == [(Kind.INVALID, "zeta", 1, (1,))]


def test_plain_arguments_give_safearrays():
    assert_clean(sa.special.erf([0.0]), [0])
    assert_clean(sa.special.factorial(np.arange(4)), [1, 1, 2, 6])
    assert report(sa.special.zeta(1.0)) == [(Kind.OVERFLOW, "zeta", 1, ())]
    for part, expected in zip(sa.special.roots_legendre(1), [[0], [2]], strict=True):
        assert_clean(part, expected)


def test_nothing_waits(emulator):
    x = sa.asarray(X, device="cuda")
    before = emulator.waits
    sa.special.stdtr(3, sa.special.polygamma(1, x))
    assert emulator.waits == before


@on_cuda
@pytest.mark.parametrize("name", ["spence", "factorial"])
def test_a_function_that_cupy_lacks_is_named(device, name):
    require("cupy")
    with pytest.raises(NotImplementedError, match=rf'{name}.*to_device\("cpu"\)'):
        getattr(sa.special, name)(sa.asarray(X, device=device))


def test_it_has_scipys_names_and_no_others():
    assert dir(sa.special) == sorted(scipy.special.__all__)
    assert pickle.loads(pickle.dumps(sa.special.erf)) is sa.special.erf
    assert sa.special.errstate is scipy.special.errstate
    assert not hasattr(sa.special, "erg")
    with pytest.raises(TypeError, match="takes no out"):
        sa.special.zeta(X, out=X)


def test_it_loads_scipy_on_first_use_and_needs_no_flag():
    script = """
import sys, safearray as sa
assert sa.special and "scipy" not in sys.modules
print(sa.special.logit([2.0]).errors.first.op)
import scipy.special
print(scipy.special.logit(sa.asarray([2.0])).errors.first.op)
"""
    env = {name: value for name, value in os.environ.items() if name != "SCIPY_ARRAY_API"}
    command, root = [sys.executable, "-c", script], Path(sa.__file__).parents[1]
    assert subprocess.check_output(command, cwd=root, env=env, text=True) == "logit\nlogit\n"
