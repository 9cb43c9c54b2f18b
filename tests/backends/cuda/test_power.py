"""float32 `power` is the one real function that the kernels compute by a formula of their own."""

import numpy as np
import pytest

import safearray as sa
from tests.assertions import assert_clean, host
from tests.backends.cuda.support import on_cuda

pytestmark = on_cuda


@pytest.mark.parametrize("widest_log", [1e-4, 0.6, 149])
def test_it_is_within_three_ulps_up_to_the_ends_of_the_range(device, widest_log):
    logs, sizes = np.random.default_rng(0).uniform(-1, 1, (2, 20_000))
    base = np.exp2(np.minimum(widest_log * logs, 127)).astype("f4")
    base = base[base != 1]
    exponent = (127.9 * sizes[: base.size] / np.log2(base, dtype="f8")).astype("f4")
    result = sa.asarray(base, device=device) ** sa.asarray(exponent, device=device)
    exact = base.astype("f8") ** exponent.astype("f8")
    assert not result.errors
    assert np.max(abs(host(result) - exact) / np.spacing(exact.astype("f4"))) <= 3


def test_whole_powers_that_fit_are_exact(device):
    base, exponent = (x.ravel() for x in np.mgrid[-300.0:300, 0:25])
    fits = abs(base) ** exponent <= 2**24
    operands = (sa.asarray(x[fits], "f4", device=device) for x in (base, exponent))
    assert_clean(np.power(*operands), (base**exponent)[fits].astype("f4"))
