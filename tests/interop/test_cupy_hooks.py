"""CuPy's own functions. Its hooks fire before it looks for a GPU, so CPU arrays pin them too."""

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from safearray._interop import cupy_hooks
from tests.assertions import assert_clean, assert_values, host, report
from tests.backends.cuda.support import on_cuda, on_gpu, require
from tests.interop.support import assert_keeps_history, marked, sample

cupy = require("cupy")
real_devices = pytest.mark.parametrize("device", ["cpu", "gpu"], indirect=True)
X = sample(2, 3)
CALLS = {
    "where": lambda xp, x: xp.where(x > 0.5, x, 0),
    "clip": lambda xp, x: xp.clip(x, 0.3, None),
    "angle": lambda xp, x: xp.angle(x + 1j),
    "fix": lambda xp, x: (xp.fix if xp is cupy else np.trunc)(x * 10),
    "sinc": lambda xp, x: xp.sinc(x),
    "i0": lambda xp, x: xp.i0(x),
    "sum": lambda xp, x: xp.sum(x, axis=1),
    "std": lambda xp, x: xp.std(x, ddof=1),
    "argmax": lambda xp, x: xp.argmax(x, axis=0),
    "nanmax": lambda xp, x: xp.nanmax(x, axis=0, keepdims=True),
    "count_nonzero": lambda xp, x: xp.count_nonzero(x, axis=1),
    "dot": lambda xp, x: xp.dot(x, x.T),
    "sort": lambda xp, x: xp.sort(x),
    "add.reduce": lambda xp, x: xp.add.reduce(x),
    "add.accumulate": lambda xp, x: xp.add.accumulate(x),
    "add.reduceat": lambda xp, x: xp.add.reduceat(x, [0, 2], axis=1),
    "dtype": lambda xp, x: xp.add(x, 1, dtype="float32"),
}


def test_every_ufunc_that_numpy_has_becomes_numpys():
    class Recorder(cupy_hooks.CupyHooks):
        def __array_ufunc__(self, ufunc, method, *inputs):
            return ufunc

    names = [name for name in dir(np) if isinstance(getattr(np, name), np.ufunc)]
    shared = [name for name in names if isinstance(getattr(cupy, name, None), cupy.ufunc)]
    assert len(shared) > 80
    synonyms = {"degrees": "rad2deg", "radians": "deg2rad"}
    for name in shared:
        expected = getattr(np, synonyms.get(name, name))
        assert getattr(cupy, name)(*[Recorder()] * expected.nin) is expected


@real_devices
@pytest.mark.parametrize("name", CALLS)
def test_functions_keep_the_history(device, name):
    assert_keeps_history(CALLS[name](cupy, marked(X, device)), CALLS[name](np, X), device)


@real_devices
def test_ufuncs_and_reductions_are_checked_at_the_users_line(device):
    result = cupy.sum(cupy.divide([1.0, -1.0], sa.zeros(2, device=device)))
    assert report(result) == [
        (Kind.DIVIDE_BY_ZERO, "divide", 2, (0,)),
        (Kind.INVALID, "sum", 1, ()),
    ]
    assert {fault.filename for fault in result.errors} == {__file__}


@real_devices
def test_outputs_by_position_and_by_keyword(device):
    x, out = sa.asarray([1.0, 0.0], device=device), sa.zeros(2, device=device)
    assert cupy.add(x, 1, out) is out
    assert cupy.divide(x, x, out=out, _where=x == 0) is out
    assert_values(out, [2, np.nan])
    assert report(out) == [(Kind.INVALID, "divide", 1, (1,))]
    assert cupy.modf(x, None, out)[1] is out
    with pytest.raises(ValueError, match="both a positional and keyword"):
        cupy.add(x, 1, x, out=x)
    with pytest.raises(TypeError, match="takes 2 inputs"):
        cupy.add(x)
    assert_clean(x, [1, 0])


@real_devices
@pytest.mark.parametrize(
    "name", ["add", "subtract", "maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor"]
)
def test_at_is_checked(device, name):
    x, expected = sa.asarray([5, 6], device=device), np.array([5, 6])
    getattr(cupy, name).at(x, [0, 2, 0], [3, 1, 12])
    getattr(np, name).at(expected, [0, 0], [3, 12])
    assert_values(x, expected)
    assert report(x) == [(Kind.OUT_OF_BOUNDS, f"{name}.at", 1, (1,))]


@real_devices
def test_a_function_under_cupys_fuse_is_checked(device):
    @cupy.fuse()
    def entropy(p):
        return cupy.sum(-p * cupy.log(p))

    assert report(entropy(sa.asarray([1.0, 0.0], device=device))) == [
        (Kind.DIVIDE_BY_ZERO, "log", 1, (1,)),
        (Kind.INVALID, "multiply", 1, (1,)),
    ]


@real_devices
@pytest.mark.parametrize("name", ["cumsum", "nansum", "median", "all"])
def test_functions_that_insist_on_cupys_arrays_raise(device, name):
    with pytest.raises(TypeError, match="ndarray"):
        getattr(cupy, name)(sa.asarray(X, device=device))


@on_gpu
def test_functions_that_convert_give_plain_arrays(device):
    x = marked(X, device)
    for result, expected in [(cupy.asarray(x), X), (cupy.diff(x), np.diff(X))]:
        assert type(result) is cupy.ndarray
        np.testing.assert_allclose(result.get(), expected)


@on_cuda
def test_a_plain_array_on_the_left(device, xp):
    plain, x = xp.asarray(np.ones(2)), sa.asarray([1.0, 0.0], device=device)
    for result in (plain / x, np.divide(plain, x), xp.divide(plain, x)):
        assert report(result) == [(Kind.DIVIDE_BY_ZERO, "divide", 1, (1,))]
    with pytest.warns(sa.NumericsWarning, match="divide by zero"):
        plain /= x
    assert (type(plain), plain.tolist()) == (xp.ndarray, [1, np.inf])


@on_cuda
def test_cupy_takes_matmul_outer_and_at_when_its_array_is_first(device, xp):
    plain, x = xp.asarray(np.ones(2)), sa.asarray([1e308, 1e308], device=device)
    with pytest.raises(TypeError, match="incorrect type"):
        plain @ x
    assert report(sa.matmul(plain, x)) == [(Kind.OVERFLOW, "matmul", 1, ())]
    assert type(np.add.outer(plain, x)) is xp.ndarray
    assert type(sa.add.outer(plain, x)) is sa.SafeArray
    np.add.at(plain, sa.asarray([0, 0], device=device), x)
    with pytest.warns(sa.NumericsWarning, match=r"overflow in add\.at"):
        sa.add.at(plain, sa.asarray([1, 1], device=device), x)
    assert host(sa.asarray(plain)).tolist() == [np.inf, np.inf]


@on_cuda
def test_cupy_offers_no_call_to_an_output_alone(device, xp):
    plain, out = xp.asarray(np.zeros(1)), sa.zeros(1, device=device)
    np.divide(plain, plain, out=out)
    assert_clean(out, [np.nan])
    sa.divide(plain, plain, out=out)
    assert report(out) == [(Kind.INVALID, "divide", 1, (0,))]


def test_what_we_read_of_a_users_kernel():
    elementwise = cupy.ElementwiseKernel("T a, raw T b", "raw T c", "c[i] = a + b[i]", "mine")
    reduction = cupy.ReductionKernel("T a", "T b", "a", "a + b", "b = a", "0")
    kernels = elementwise, reduction, cupy.add
    assert [cupy_hooks.raw_positions(each) for each in kernels] == [{1, 2}, set(), set()]
    assert [cupy_hooks.is_reduction(each) for each in kernels] == [False, True, False]
    assert [cupy_hooks.may_keep_outputs(each, {}) for each in kernels] == [True, False, False]
    with pytest.raises(TypeError, match=r"mine needs arrays on a GPU.*to_device"):
        elementwise(1.0, sa.zeros(2, device="cpu"))
