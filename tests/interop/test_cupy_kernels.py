"""Users' own kernels. On the emulated GPU, a Python function does what the source would."""

from types import SimpleNamespace

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from tests.assertions import assert_clean, assert_values, report
from tests.backends.cuda.support import on_cuda
from tests.emulator import cupy as emulated
from tests.emulator.array import run
from tests.interop.support import assert_keeps_history, marked

pytestmark = on_cuda
nan, inf = np.nan, np.inf


class StandIn:
    def __init__(self, name, in_params, out_params, function):
        self.name, self._function = name, function
        self.in_params, self.out_params = (
            [SimpleNamespace(raw="raw" in each) for each in params.split(",")]
            for params in (in_params, out_params)
        )
        self.nin = len(self.in_params)

    def __call__(self, *args, **kwargs):
        for x in args if not hasattr(self, "identity") else ():
            if isinstance(x, sa.SafeArray):
                return x.__cupy_override_elementwise_kernel__(self, *args)
        return run(self._function, args, kwargs)


def elementwise(xp, name, in_params, out_params, source, function):
    if xp is emulated:
        return StandIn(name, in_params, out_params, function)
    return xp.ElementwiseKernel(in_params, out_params, source, name)


@pytest.fixture
def ratio(xp):
    return elementwise(xp, "ratio", "T a, T b", "T c", "c = a / b", np.divide)


@pytest.fixture
def sum_of_ratios(xp):
    name, params = "sum_of_ratios", ("T x, T y", "T z")
    if xp is not emulated:
        return xp.ReductionKernel(*params, "x / y", "a + b", "z = a", "0", name)
    kernel = StandIn(name, *params, lambda x, y, **options: np.sum(x / y, **options))
    kernel.identity = "0"
    return kernel


def test_a_kernel_inherits_from_every_input(device, xp, ratio):
    x, plain = marked(np.array([1.0, 2.0]), device), xp.asarray(np.array([[4.0], [8.0]]))
    assert_keeps_history(ratio(x, 2.0), np.array([0.5, 1]), device)
    assert_keeps_history(ratio(plain, x), np.array([[4.0, 2], [8, 4]]), device)
    assert_keeps_history(ratio(plain, marked(2.0, "cpu")), np.array([[2.0], [4]]), device)


def test_each_element_is_judged_by_its_own_inputs(device, ratio):
    result = ratio(sa.asarray([nan, 0, 1, inf], device=device), 0.0)
    assert_values(result, [nan, nan, inf, inf])
    assert report(result) == [(Kind.INVALID, "ratio", 1, (1,)), (Kind.OVERFLOW, "ratio", 1, (2,))]
    assert result.errors.first.filename == __file__
    assert_clean(ratio(sa.ones(1, device=device), nan), [nan])


def test_an_input_may_be_the_output(device, ratio):
    x = sa.asarray([nan, 0.0], device=device)
    assert ratio(x, x, x) is x
    assert report(x) == [(Kind.INVALID, "ratio", 1, (1,))]


def test_a_plain_output_is_warned_of(device, xp, ratio):
    out = xp.asarray(np.zeros(1))
    with pytest.warns(sa.NumericsWarning, match="ratio"):
        assert ratio(sa.ones(1, device=device), 0.0, out) is out


def test_what_an_output_held_counts_as_an_input(device, xp):
    add_to = elementwise(xp, "add_to", "T a", "T b", "b += a", lambda a, b: np.add(a, b, b))
    total = sa.asarray([nan, 1e308], device=device)
    add_to(1e308, total)
    assert report(total) == [(Kind.OVERFLOW, "add_to", 1, (1,))]


def test_a_raw_input_counts_as_a_whole(device, xp):
    look_up = elementwise(
        xp, "look_up", "int64 at, raw T table", "T y", "y = table[at]", lambda at, table: table[at]
    )
    assert_clean(look_up(sa.asarray([2, 0], device=device), xp.asarray([1, 2, nan])), [nan, 1])


def test_two_outputs_share_their_faults(device, xp):
    source, function = "y = 1 / x; z = x", lambda x: (1 / x, x.copy())
    both = elementwise(xp, "both", "T x", "T y, T z", source, function)
    inverse, same = both(sa.asarray([0.0], device=device))
    assert report(inverse) == report(same) == [(Kind.OVERFLOW, "both", 1, (0,))]


@pytest.mark.parametrize("keepdims", [False, True])
def test_a_reduction_is_judged_for_each_output(device, sum_of_ratios, keepdims):
    x = marked(np.array([[nan, 1], [0, 1], [1, 1]]), device)
    y = sa.asarray([0.0, 1.0], device=device)
    result = sa.call_kernel(sum_of_ratios, x, y, axis=-1, keepdims=keepdims)
    assert_values(result.ravel(), [nan, nan, inf])
    assert report(result) == [
        *report(x),
        (Kind.INVALID, "sum_of_ratios", 1, (1, 0)[: result.ndim]),
        (Kind.OVERFLOW, "sum_of_ratios", 1, (2, 0)[: result.ndim]),
    ]
    assert report(sa.call_kernel(sum_of_ratios, y, y)) == [(Kind.INVALID, "sum_of_ratios", 1, ())]


def test_cupy_gives_a_reduction_kernel_no_hook(device, xp, sum_of_ratios):
    result = sum_of_ratios(marked(np.array([1.0, 2.0]), device), 2.0)
    assert (type(result), float(result)) == (xp.ndarray, 1.5)


def test_call_kernel_passes_the_size_and_the_stream(device, xp):
    count = elementwise(
        xp, "count", "T step", "raw T y", "y[i] = i * step", lambda step, y, size: _count(step, y)
    )
    y = sa.zeros(3, device=device)
    stream = xp.cuda.Stream()
    sa.call_kernel(count, 1e308, y, size=3, stream=stream)
    stream.synchronize()
    assert_values(y, [0, 1e308, inf])
    assert report(y) == [(Kind.OVERFLOW, "count", 1, (2,))]


def _count(step, y):
    return np.multiply(np.arange(y.size), step, out=y)


def test_bad_calls_change_nothing(device, ratio):
    x, on_host = sa.ones(2, device=device), sa.zeros((), device="cpu")
    with pytest.raises(ValueError, match="different devices"):
        ratio(x, np.ones(2))
    with pytest.raises(ValueError, match="different devices"):
        ratio(x, x, on_host)
    with pytest.raises(TypeError, match="expected an ElementwiseKernel"):
        sa.call_kernel(print, x)
    assert_clean(on_host, 0)
