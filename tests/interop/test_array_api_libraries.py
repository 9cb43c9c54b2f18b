"""array-api-compat, array-api-extra and einops."""

import numpy as np
import pytest

import safearray as sa
from tests.backends.cuda.support import require
from tests.interop.support import assert_keeps_history, marked, sample

X = sample(4, 6)
EXTRA = {
    "apply_where": lambda xpx, x: xpx.apply_where(x > 0.5, x - 0.5, np.log, fill_value=0),
    "at.set": lambda xpx, x: xpx.at(x)[x > 0.5].set(0),
    "at.add": lambda xpx, x: xpx.at(x)[1].add(2, copy=True),
    "atleast_nd": lambda xpx, x: xpx.atleast_nd(x, ndim=4),
    "cov": lambda xpx, x: xpx.cov(x),
    "create_diagonal": lambda xpx, x: xpx.create_diagonal(x),
    "isclose": lambda xpx, x: xpx.isclose(x, 0.5, atol=0.2),
    "kron": lambda xpx, x: xpx.kron(x, x),
    "pad": lambda xpx, x: xpx.pad(x, 1),
    "sinc": lambda xpx, x: xpx.sinc(x),
}
EINOPS = {
    "rearrange": lambda einops, x: einops.rearrange([x, x], "n a (b c) -> (c a) n b", c=2),
    "reduce": lambda einops, x: einops.reduce(x, "a (b c) -> b", "mean", c=2),
    "repeat": lambda einops, x: einops.repeat(x, "a b -> a c b", c=2),
    "pack": lambda einops, x: einops.pack([x, x[:, 0]], "a *")[0],
}


def test_array_api_compat_finds_the_namespace_and_the_device(device):
    compat, x = require("array_api_compat"), marked(X, device)
    assert compat.array_namespace(x, 1.0, x) is sa
    assert compat.is_writeable_array(x) and not compat.is_lazy_array(x)
    assert compat.device(x) == x.device
    assert_keeps_history(compat.to_device(x, "cpu"), X, "cpu")


@pytest.mark.parametrize("name", EXTRA)
def test_array_api_extra_keeps_the_history(device, name):
    xpx = require("array_api_extra")
    assert_keeps_history(EXTRA[name](xpx, marked(X, device)), EXTRA[name](xpx, X.copy()), device)


@pytest.mark.parametrize("name", EINOPS)
def test_einops_keeps_the_history(device, name):
    einops = require("einops.array_api")
    assert_keeps_history(EINOPS[name](einops, marked(X, device)), EINOPS[name](einops, X), device)
