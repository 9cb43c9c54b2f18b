"""What only a real GPU can show: huge arrays, contention and the hardware's own arithmetic."""

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from tests.assertions import assert_clean, report
from tests.cuda.support import on_gpu

pytestmark = on_gpu


@pytest.fixture(params=[2**31 + 5, 2**32 + 5], ids=["2^31", "2^32"])
def huge(request, xp):
    """Enough elements to overflow 32-bit index arithmetic."""
    if xp.cuda.Device().mem_info[0] < 6 * request.param:
        pytest.skip("needs more device memory")
    yield request.param
    xp.get_default_memory_pool().free_all_blocks()


def test_a_fault_in_the_last_element_of_a_huge_array(device, xp, huge):
    x = sa.asarray(xp.ones(huge, "int8"))
    x[-1] = 0
    y = 7 // x
    assert report(y) == [(Kind.DIVIDE_BY_ZERO, "floor_divide", 1, (huge - 1,))]
    assert y[-2:].tolist() == [7, 0]
    del y
    assert report(x[::-1] // x[::-1]) == [(Kind.DIVIDE_BY_ZERO, "floor_divide", 1, (0,))]
    assert report(x // 0) == [(Kind.DIVIDE_BY_ZERO, "floor_divide", huge, (0,))]


def test_scans_and_scatters_at_the_end_of_a_huge_array(device, xp, huge):
    x = sa.asarray(xp.ones(huge, "float16"))
    np.divide.at(x, [huge - 1, huge], np.float16(0))
    assert report(sa.check_numerics(x)) == [
        (Kind.DIVIDE_BY_ZERO, "divide.at", 1, (huge - 1,)),
        (Kind.OUT_OF_BOUNDS, "divide.at", 1, (1,)),
        (Kind.INF_FOUND, "check_numerics", 1, (huge - 1,)),
    ]
    assert sa.contains_inf(x)
    assert x[[huge - 2, -1]].tolist() == [1, np.inf]


def test_a_bad_entry_at_the_end_of_a_huge_index(device, xp, huge):
    index, x = xp.zeros(huge, "int8"), sa.asarray([0, 0], device=device)
    index[-1] = 2
    np.add.at(x, index, 1)
    assert x.tolist() == [huge - 1, 0]
    assert report(x) == [(Kind.OUT_OF_BOUNDS, "add.at", 1, (huge - 1,))]


@pytest.mark.parametrize("dtype", ["int8", "uint16", "float16", "float32", "complex128"])
def test_no_update_of_a_crowded_cell_is_lost(device, xp, dtype):
    updates = 2**18 + 1
    index, x = xp.ones(updates, "int32"), sa.asarray([1, 1, 1], dtype, device=device)
    factor = np.array(3 if dtype == "uint16" else -1, dtype)
    np.multiply.at(x, index, factor)
    expected = pow(3, updates, 2**16) if dtype == "uint16" else -1
    assert_clean(x, [1, expected, 1], signed_zeros=False)


@pytest.mark.parametrize("updates", [100, 2**16], ids=["atomics", "bins"])
def test_subnormal_updates_are_not_flushed(device, xp, updates):
    tiny = np.finfo("float32").smallest_subnormal
    x = sa.asarray([tiny, 0], "float32", device=device)
    np.add.at(x, xp.arange(updates) % 2, tiny)
    assert_clean(x, [tiny * (updates // 2 + 1), tiny * (updates // 2)])


def test_a_cupy_array_on_the_left_is_checked(device, xp):
    y = xp.ones(2) / sa.asarray([1.0, 0.0], device=device)
    assert report(y) == [(Kind.DIVIDE_BY_ZERO, "divide", 1, (1,))]
