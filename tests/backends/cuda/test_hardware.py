"""What only a real GPU can show: the hardware's own arithmetic, and CuPy's operators."""

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from tests.assertions import assert_clean, report
from tests.backends.cuda.support import on_gpu

pytestmark = on_gpu


@pytest.mark.parametrize("updates", [100, 2**16], ids=["atomics", "bins"])
def test_subnormal_updates_are_not_flushed(device, xp, updates):
    tiny = np.finfo("float32").smallest_subnormal
    x = sa.asarray([tiny, 0], "float32", device=device)
    np.add.at(x, xp.arange(updates) % 2, tiny)
    assert_clean(x, [tiny * (updates // 2 + 1), tiny * (updates // 2)])


def test_a_cupy_array_on_the_left_is_checked(device, xp):
    y = xp.ones(2) / sa.asarray([1.0, 0.0], device=device)
    assert report(y) == [(Kind.DIVIDE_BY_ZERO, "divide", 1, (1,))]
