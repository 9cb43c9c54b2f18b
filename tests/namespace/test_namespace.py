"""The `safearray` module as an array API namespace, and as a stand-in for `numpy`."""

import importlib
import pickle
import subprocess
import sys
import types
from pathlib import Path

import array_api_compat
import numpy as np
import pytest

import safearray as sa
from safearray._ir.table import OPS
from safearray._routines.registry import FUNCTIONS, Group
from tests.assertions import assert_clean, assert_values, report

MODULES = [(sa, np), (sa.linalg, np.linalg), (sa.fft, np.fft)]


@pytest.mark.parametrize(("ours", "numpys"), MODULES)
def test_every_supported_function_and_ufunc_has_its_name(ours, numpys):
    supported = {f for f, entry in FUNCTIONS.items() if entry.group is not Group.UNSUPPORTED}
    functions = {name: f for name in numpys.__all__ if callable(f := vars(numpys).get(name))}
    names = {name for name, f in functions.items() if f in supported or f in OPS}
    names.discard("in1d")  # which NumPy 2.4 removed: our names are the same with every version
    assert len(names) > 10
    assert names - set(ours.__all__) == set()
    for name in ours.__all__:
        wrapped = getattr(getattr(ours, name), "__wrapped__", None)
        if name in names and getattr(wrapped, "__module__", "").startswith("numpy"):
            assert wrapped is functions[name]


@pytest.mark.parametrize("name", ["", ".linalg", ".fft", ".random"])
def test_all_lists_exactly_the_public_names(name):
    module = importlib.import_module(f"safearray{name}")
    names = {
        name for name, value in vars(module).items() if not isinstance(value, types.ModuleType)
    }
    assert {name for name in names if not name.startswith("_")} <= set(module.__all__)
    assert [name for name in module.__all__ if not hasattr(module, name)] == []


def test_slow_modules_load_on_first_use():
    script = "import safearray, sys; print(*sys.modules)"
    root = Path(sa.__file__).parent.parent
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=root, text=True).split()
    slow = {"array_api_compat.numpy", "importlib.metadata", "numpy.random", "numpy.testing"}
    assert slow.isdisjoint(loaded)
    assert "safearray._fuse.function" not in loaded
    assert "fuse" in dir(sa)
    assert sa.testing is np.testing
    with pytest.raises(AttributeError, match="no attribute 'matrix'"):
        _ = sa.matrix


def test_an_array_names_its_namespace(device):
    x = sa.zeros(1, device=device)
    assert array_api_compat.array_namespace(x, 1.0) is sa
    assert x.__array_namespace__(api_version=sa.__array_api_version__) is sa
    with pytest.raises(ValueError, match=r"2025\.12"):
        x.__array_namespace__(api_version="2020.10")


def test_namespace_info(device):
    info, name = sa.__array_namespace_info__(), sa.zeros(1, device=device).device
    with sa.default_device(device):
        assert info.default_device() == name
    assert name in info.devices()
    assert info.default_dtypes(device=name)["real floating"] == sa.float64
    assert list(info.dtypes(device=name, kind="complex floating")) == ["complex64", "complex128"]
    assert info.capabilities()["boolean indexing"]
    with pytest.raises(ValueError, match="device must be"):
        info.dtypes(device="tpu")


def test_dtype_limits_take_arrays(device):
    assert sa.finfo(sa.ones(1, "f4", device=device)[0]).eps == sa.finfo(sa.float32).eps == 2**-23
    assert sa.iinfo(sa.ones(1, "i1", device=device)).max == 127


@pytest.mark.parametrize(
    "expression",
    """
    np.zeros(2) | np.ones((1,2)) | np.full(2,3) | np.eye(2) | np.arange(4) | np.linspace(0,1,3)
    np.array([1,2]) | np.sum([[1,2]],0) | np.sqrt([4.0]) | np.add([1],2) | np.add(2,[1])
    np.add.reduce([[1,2]]) | np.add.accumulate([1,2]) | np.add.reduceat([1,2,3],[0,2])
    np.multiply.outer([1,2],[3]) | np.matmul([[1.0]],[2.0]) | np.concatenate([[1],[2]])
    np.where([True],1,2) | np.linalg.inv([[2.0]]) | np.fft.fft([1,0]) | np.fft.fftfreq(5,0.1)
    np.fft.fftfreq(4,np.ones(1)[0]) | np.fft.rfftfreq(4) | np.indices((2,3)) | np.hanning(4)
    np.triu_indices(3,1)[1] | np.mgrid[:2,0:1:3j] | np.ogrid[:2,:np.arange(4)[3]][1]
    np.r_[0,np.ones(2,'f4'),2.5] | np.r_[1:3,[7]] | np.c_[np.eye(2),[3,4]] | np.ndarray((0,2))
    np.clip([1,5],a_min=2,a_max=3) | np.clip([1,5],max=3) | np.sort([2,1]) | np.argsort([2,1])
    np.linalg.pinv([[2.0]]) | np.linalg.pinv([[2.0]],1e-3) | np.fromfunction(np.add,(2,2))
    np.random.default_rng(1).normal(size=3) | np.random.RandomState(1).rand(2)
    np.random.default_rng(1).spawn(2)[1].integers(9,size=3)
    np.random.default_rng(1).permutation(np.eye(3),axis=1)
    np.random.seed(1)or(np.random.permutation(5))
    """.replace("|", " ").split(),
)
def test_it_stands_in_for_numpy_on_the_default_device(device, expression):
    with sa.default_device(device):
        result = eval(expression, {"np": sa})
    assert_clean(result, eval(expression, {"np": np}), ulps=2)
    assert result.device.startswith(device)


def test_creation_obeys_the_argument_then_the_block_then_the_environment(emulator, monkeypatch):
    monkeypatch.setenv("SAFEARRAY_DEVICE", "cuda:1")
    for create in [sa.zeros, sa.arange, sa.eye, sa.hamming, sa.fft.fftfreq, sa.random.rand]:
        assert create(3).device == "cuda:1"
        with sa.default_device("cpu"):
            assert (create(3).device, create(3, device="cuda:0").device) == ("cpu", "cuda:0")
    assert emulator.waits == 0


def test_like_chooses_the_device(device):
    like = sa.zeros(1, device=device)
    assert np.asarray(np.ones(2), like=like).device == sa.ones(2, like=like).device == like.device


def test_plain_arguments_are_checked(device, xp):
    quotient = sa.divide(1, xp.zeros(2, "f4"))
    assert_values(quotient, np.full(2, np.inf, "f4"))
    assert report(quotient) == [(sa.Kind.DIVIDE_BY_ZERO, "divide", 2, (0,))]
    assert sa.add([1, 2], xp.zeros(2)).device == quotient.device
    assert report(sa.log(0)) == [(sa.Kind.DIVIDE_BY_ZERO, "log", 1, ())]
    assert sa.log(0).errors.first.filename == __file__


def test_a_plain_target_is_warned_of(device, xp):
    target = xp.ones(2)
    with pytest.warns(sa.NumericsWarning, match="out of bounds"):
        sa.add.at(target, [0, 5], 1)
    with pytest.warns(sa.NumericsWarning, match="divide by zero"):
        assert sa.divide(target, 0.0, out=target) is target
    assert_values(sa.asarray(target), [np.inf, np.inf])


def test_the_standards_spellings(device):
    x = sa.asarray([1.0, 3, 1], device=device)
    assert_clean(sa.sort(x, descending=True), [3, 1, 1])
    assert_clean(sa.argsort(x, descending=True), [1, 0, 2])
    assert_clean(sa.argsort(sa.zeros(300, device=device)), np.arange(300))
    assert_clean(sa.clip(x, min=2), [2, 3, 2])
    assert_clean(sa.fft.rfftfreq(2, dtype=sa.float32, device=device), np.float32([0, 0.5]))
    assert (
        sa.linalg.eigvals(sa.eye(2)).dtype == sa.linalg.eig(sa.eye(2)).eigenvectors.dtype == "c16"
    )


def test_sizes_and_parameters_pass_on_their_history(device):
    three = (sa.ones(1, int, device=device) // 0 + 3)[0]
    made = [sa.arange(three), sa.hanning(three), sa.mgrid[:three], sa.r_[three, 1]]
    for x in [*made, sa.fft.fftfreq(4, three), sa.random.normal(three)]:
        assert x.errors == three.errors


def test_what_numpy_makes_on_the_host_is_checked(device):
    rng = sa.random.default_rng(0)
    drawn = rng.lognormal(1e4, size=2, device=device)
    assert report(drawn) == [(sa.Kind.OVERFLOW, "lognormal", 2, (0,))]
    assert_clean(rng.choice([np.nan], 1, device=device), [np.nan])
    assert_clean(rng.normal(np.inf, size=1, device=device), [np.inf])


def test_load(device, tmp_path):
    np.save(tmp_path / "x.npy", [np.nan, 1])
    x = sa.load(tmp_path / "x.npy", device=device)
    assert_clean(x, [np.nan, 1])
    assert x.device.startswith(device)
    assert [(index, bool(value == 1)) for index, value in sa.ndenumerate(x)] == [
        ((0,), False),
        ((1,), True),
    ]


def test_shuffle_gives_numpys_order(device):
    x, expected = sa.arange(6, device=device), np.arange(6)
    sa.random.default_rng(0).shuffle(x)
    np.random.default_rng(0).shuffle(expected)
    assert_clean(x, expected)


def test_a_generator_never_reads_a_gpu_array(emulator):
    with pytest.raises(TypeError, match="to_device"):
        sa.random.choice(sa.ones(3, device="cuda"))


def test_ndarray_and_isscalar_recognise_safearrays():
    x = sa.ones(2)
    assert isinstance(x, sa.ndarray) and not isinstance(x.unwrap(), sa.ndarray)
    assert [sa.isscalar(each) for each in (x[0], 1.0, x, sa.ones(()))] == [True, True, False, False]


class Foreign:
    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        return ufunc, method

    def __array_function__(self, function, types, args, kwargs):
        return function


def test_another_librarys_array_gets_the_call():
    x, other = sa.ones(2), Foreign()
    assert sa.add(x, other) == sa.add([1], other) == sa.add(1, 2, out=other) == (np.add, "__call__")
    assert sa.add.reduce(other) == (np.add, "reduce")
    assert sa.sum(other) is sa.sum(a=other) is np.sum
    assert sa.block([[x, other]]) is np.block
    assert sa.clip(other, 0, 1) is np.clip
    assert sa.linalg.norm(other) is np.linalg.norm
    assert sa.zeros(2, like=other) is np.zeros
    assert x.dot(other) is np.dot


@pytest.mark.parametrize("function", [sa.sum, sa.pow, sa.zeros, sa.hanning, sa.linalg.trace])
def test_functions_pickle_by_name(function):
    assert pickle.loads(pickle.dumps(function)) is function


GRIDS = [np.s_[0:2, 1:8:3], np.s_[0:1:3j, :2, -1:0.5:0.5], np.s_[2:2, 0:3], (slice(3),)]


@pytest.mark.parametrize("key", [*GRIDS, np.s_[-9:0:2, :7], np.s_[5:0:-1, :2]], ids=str)
def test_a_grid_is_numpys(device, key):
    with sa.default_device(device):
        dense, sparse = sa.mgrid[key], sa.ogrid[key]
    assert type(sparse) is tuple
    for got, expected in zip([dense, *sparse], [np.mgrid[key], *np.ogrid[key]], strict=True):
        np.testing.assert_array_equal(sa.asnumpy(got), expected, strict=True)
