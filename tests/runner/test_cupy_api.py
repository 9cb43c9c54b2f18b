"""What the command assumes of CuPy beyond its documents. CuPy imports without a GPU."""

import importlib
import inspect
import os
import warnings

import pytest

from safearray._runner.device import cupy_api
from tests.backends.cuda.support import on_gpu, require
from tests.runner.support import checking, needs_hooks


@pytest.fixture
def cupy():
    with warnings.catch_warnings(action="ignore"):
        yield require("cupy")


def test_it_is_recognised(cupy):
    assert cupy_api.is_known(cupy)


def test_ufuncs_have_numpys_names(cupy):
    special = importlib.import_module("cupyx.scipy.special")
    ufuncs = cupy.add, cupy.divide, cupy.floor_divide, special.gamma, cupy._core.elementwise_copy
    names = [cupy_api.name_of(ufunc) for ufunc in ufuncs]
    assert names == ["add", "divide", "floor_divide", "gamma", "cast"]


def test_the_modules_that_compute_exist(cupy):
    folder = os.path.dirname(os.path.dirname(cupy.__file__))
    for name in cupy_api.COMPUTING:
        parent, last = os.path.split(os.path.join(folder, *name.split(".")))
        assert last in {each.partition(".")[0] for each in os.listdir(parent)}


def test_the_thin_functions_exist(cupy):
    assert [name for name in cupy_api.THIN if not hasattr(cupy, name)] == []


def test_the_class_of_a_jit_kernel(cupy):
    module = importlib.import_module(cupy_api.JIT_MODULE)
    assert type(module.rawkernel()(lambda: None)) is getattr(module, cupy_api.JIT_KERNEL)


def test_every_stream_captures_through_one_class(cupy):
    base = cupy_api.capturing_class(cupy)
    assert issubclass(cupy.cuda.ExternalStream, base) and "end_capture" in vars(base)


def test_where_an_index_is_the_programs(cupy):
    functions = cupy.take, cupy.put, importlib.import_module("cupyx").scatter_add, cupy.roll
    files = [inspect.getfile(function) for function in functions]
    assert list(map(cupy_api.is_wrapping_on_purpose, files)) == [False, False, False, True]


@needs_hooks
def test_no_public_name_is_replaced(cupy):
    modules = [importlib.import_module(name) for name in ("cupy", "cupy.linalg", "cupyx")]
    before = [dict(vars(module)) for module in modules]
    with checking():
        for module, names in zip(modules, before, strict=True):
            assert [name for name in names if vars(module)[name] is not names[name]] == []


@on_gpu
def test_a_scatter_goes_through_one_method(device, cupy):
    calls = []
    spy = type("Spy", (cupy.ndarray,), {cupy_api.SCATTER_METHOD: lambda *args: calls.append(args)})
    cupy.subtract.at(cupy.zeros(2).view(spy), [0], 1)
    assert [call[1:] for call in calls] == [([0], 1, "sub")]


@on_gpu
def test_which_ufunc_a_power_calls(device, cupy):
    class Spy(cupy.ndarray):
        def __cupy_override_elementwise_kernel__(self, kernel, *args, **kwargs):
            return cupy_api.name_of(kernel)

    x, shortcuts = cupy.ones(2).view(Spy), cupy_api.power_shortcuts(cupy)
    for exponent in 2, 2.0, 0.5, -1, -1.0, 1, 0, 3:
        assert x**exponent == shortcuts.get((type(exponent), exponent), "power")
