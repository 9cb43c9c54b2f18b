"""Ufuncs that are not NumPy's, such as scipy.special's."""

import inspect
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.special

import safearray as sa
from safearray import Kind
from tests.assertions import assert_clean, assert_values, report
from tests.backends.cuda.support import on_cuda

# The bare ufuncs, as they are without SCIPY_ARRAY_API.
special = SimpleNamespace(
    **{name: inspect.unwrap(getattr(scipy.special, name)) for name in scipy.special.__all__}
)
nan, inf = np.nan, np.inf
CLOSE = {"ulps": 64, "floor": 1}  # on a GPU the function is CuPy's


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "int8", "int64"])
def test_values_and_dtypes_are_scipys(device, dtype):
    a = np.array([[1, 2, 3], [4, 5, 6]], dtype).T
    assert_clean(special.gammaln(sa.asarray(a, device=device)), special.gammaln(a), **CLOSE)


def test_each_element_is_judged_by_its_own_operands(device):
    result = special.logit(sa.asarray([nan, 0.5, 2, 1, inf, 0], device=device))
    assert_values(result, [nan, 0, nan, inf, nan, -inf], **CLOSE)
    assert report(result) == [(Kind.INVALID, "logit", 2, (2,)), (Kind.OVERFLOW, "logit", 2, (3,))]


def test_operands_broadcast_and_pass_on_their_history(device):
    x = 1 / sa.asarray([[1.0], [0.0]], device=device)
    result = special.xlogy(x, [2.0, -1.0])
    assert_values(result, special.xlogy([[1.0], [inf]], [2.0, -1.0]), **CLOSE)
    assert report(result) == [*report(x), (Kind.INVALID, "xlogy", 2, (0, 1))]


def test_a_python_scalar_adapts(device):
    a = np.float32([1, 2])
    assert_clean(special.xlogy(3, sa.asarray(a, device=device)), special.xlogy(3, a), **CLOSE)


def test_an_element_gives_a_scalar(device):
    result = special.erf(sa.asarray([0.0], device=device)[0])
    assert {result} == {0.0}


def test_out_may_be_the_operand_and_where_masks_faults(device):
    x = sa.asarray([2.0, 0.5, 3.0, 1.0], device=device)
    assert special.logit(x, out=x, where=[False, True, True, False]) is x
    assert_values(x, [2, 0, nan, 1], **CLOSE)
    assert report(x) == [(Kind.INVALID, "logit", 1, (2,))]


def test_a_narrow_out_overflows(device):
    out = sa.asarray(np.zeros((2, 2), np.float32), device=device)
    special.gamma(sa.asarray([3.0, 100.0], device=device), out=out)
    assert_values(out, [[2, inf], [2, inf]], **CLOSE)
    assert report(out) == [(Kind.OVERFLOW, "gamma", 2, (0, 1))]


def test_two_outputs_and_outer(device):
    x = sa.asarray([1.0, 0.0], device=device)
    sine, cosine = special.sici(x)
    assert_values(sine, special.sici([1.0, 0.0])[0], **CLOSE)
    assert_values(cosine, special.sici([1.0, 0.0])[1], **CLOSE)
    assert report(sine) == report(cosine) == [(Kind.OVERFLOW, "sici", 1, (1,))]
    assert report(special.xlogy.outer(x, x)) == [(Kind.OVERFLOW, "xlogy.outer", 1, (0, 1))]


def test_nothing_waits(emulator):
    x = sa.asarray([2.0, 0.5], device="cuda")
    before = emulator.waits
    special.xlogy(2, special.logit(x), out=x, where=x > 1)
    assert emulator.waits == before


@on_cuda
def test_a_function_that_cupy_lacks_is_named(device):
    pytest.importorskip("cupy", reason="only CuPy can tell which functions it has")
    with pytest.raises(NotImplementedError, match=r'struve.*to_device\("cpu"\)'):
        special.struve(1, sa.asarray([1.0], device=device))


def test_bad_calls_change_nothing(device):
    x = sa.asarray([1.0, 2.0], device=device)
    with pytest.raises(ValueError, match="broadcast"):
        special.xlogy(x, [1, 2, 3], out=x)
    with pytest.raises(TypeError, match=r"xlogy\.reduce"):
        special.xlogy.reduce(x)
    with pytest.raises(TypeError, match="Python objects"):
        np.frompyfunc(abs, 1, 1)(x)
    with pytest.raises(TypeError, match="isnat"):
        np.isnat(x)
    assert_clean(x, [1, 2])
