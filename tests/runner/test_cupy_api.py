"""What the command assumes of CuPy beyond its documents. CuPy imports without a GPU."""

import importlib
import inspect
import os
import random
import warnings

import numpy as np
import pytest

from safearray._backends.kernel_calls import call_and_list
from safearray._runner.device import cupy_api
from safearray._runner.device.repeats import NUMBERS_VARY, WRITES_LAST
from tests.backends.cuda.support import on_gpu, require
from tests.runner.support import checking, needs_hooks, outcome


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


def test_it_says_whether_waits_are_allowed(cupy):
    is_allowed = cupy_api.waits_allowed(cupy)
    with importlib.import_module("cupyx").allow_synchronize(False):
        assert not is_allowed()
    assert is_allowed()


def test_the_modules_that_compute_exist(cupy):
    folder = os.path.dirname(os.path.dirname(cupy.__file__))
    for name in cupy_api.COMPUTING:
        parent, last = os.path.split(os.path.join(folder, *name.split(".")))
        assert last in {each.partition(".")[0] for each in os.listdir(parent)}


def test_each_transform_takes_a_norm(cupy):
    for module in map(importlib.import_module, cupy_api.TRANSFORMING):
        for name in cupy_api.TRANSFORMS:
            assert "norm" in cupy_api.parameters_of(getattr(module, name))


@on_gpu
def test_what_decides_a_plan_of_cuffts(device, cupy):
    cufft, settings = importlib.import_module(cupy_api.CUFFT_MODULE), cupy_api.fft_settings(cupy)
    plans = importlib.import_module("cupyx.scipy.fftpack").get_fft_plan
    x = cupy.ones((2, 3, 5), complex)
    lengths = [cupy_api.length_of(plans(x, axes=axes)) for axes in (2, (1, 2))]
    assert (lengths, cufft.CUFFT_FORWARD, settings()) == ([5, 15], cupy_api.FORWARD, True)
    with plans(x):
        assert settings() is None


def test_the_thin_functions_exist(cupy):
    assert cupy_api.THIN - {*vars(cupy), *vars(cupy.fft), *vars(cupy.linalg)} == set()


@needs_hooks
@on_gpu
def test_a_ufunc_launches_its_operands_in_order_and_then_an_indexer(device, cupy):
    x, launches = cupy.ones(7, "f2"), []
    with checking():
        cupy.clear_memo()
        ufunc = cupy._core.create_ufunc("twice", ("ee->e",), "out0 = in0 * in1")
        result = call_and_list(ufunc, (x, 2), {}, launches)
    ((first, number, out, indexer),) = [each.args for each in launches]
    assert (first is x, number.dtype, out is result, indexer.size) == (True, "f2", True, 7)


def test_the_class_of_a_jit_kernel(cupy):
    module = importlib.import_module(cupy_api.JIT_MODULE)
    assert type(module.rawkernel()(lambda: None)) is getattr(module, cupy_api.JIT_KERNEL)


def test_every_stream_captures_through_one_class(cupy):
    base = cupy_api.capturing_class(cupy)
    assert issubclass(cupy.cuda.ExternalStream, base) and "end_capture" in vars(base)


def test_where_an_index_is_the_programs(cupy):
    scatter_add = importlib.import_module("cupyx").scatter_add
    functions = cupy.take, cupy.put, cupy.put_along_axis, scatter_add, cupy.roll
    files = [inspect.getfile(function) for function in functions]
    assert list(map(cupy_api.is_wrapping_on_purpose, files)) == [False] * 4 + [True]


def test_which_functions_may_come_within_a_fused_statement(cupy):
    quiet = cupy.zeros_like, cupy.roll, cupy.cumsum, cupy.fft.fft, cupy.linalg.solve
    others = cupy.argmax, cupy.concatenate, cupy.asnumpy, cupy.get_array_module, cupy.testing
    assert all(map(cupy_api.is_quiet, quiet)) and not any(map(cupy_api.is_quiet, others))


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


@pytest.fixture
def structs(cupy):
    found = cupy_api.structs_of(cupy)
    assert found.new is not None
    return found


def unowned(cupy, size=2**20):
    return cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(2**20, size, None, 0), 0)


def random_key(rng):
    def number():
        return rng.choice([int, int, np.int64])(rng.randrange(-7, 7))

    def item():
        bounds = [rng.choice([None, number()]) for _ in range(3)]
        return rng.choice([number(), slice(*bounds), slice(*bounds[:2]), slice(None), None, ...])

    return item() if rng.random() < 0.3 else tuple(item() for _ in range(rng.randrange(5)))


@needs_hooks
def test_our_views_are_cupys(cupy, structs):
    rng, made = random.Random(0), 0
    for _ in range(20_000):
        shape = [rng.choice([1, 2, 5, 6]) for _ in range(rng.randrange(4))]
        x = cupy.ndarray(shape, rng.choice("?fD"), unowned(cupy), order=rng.choice("CF"))
        while (part := structs.part_of(x, key := random_key(rng))) is not None:
            assert cupy_api.fields_of(part) == cupy_api.fields_of(x[key]), (x.shape, key)
            x, made = part, made + 1
    assert made > 10_000


@needs_hooks
@pytest.mark.parametrize(
    "shape", [3, (), (1, 4), (2, 1, 3), (2, 0), [2], -1, 2.0, True, (2**25, 2), (2**29, 2)]
)
@pytest.mark.parametrize("dtype", [float, "f2", np.dtype("c8"), np.bool, ">f4", "g", "x?", None])
@pytest.mark.parametrize("order", ["C", "F", "f", "K"])
def test_our_new_arrays_are_cupys(cupy, structs, shape, dtype, order):
    pointer, sizes = unowned(cupy), []

    def made(new):
        return cupy_api.fields_of(new(cupy.ndarray, shape, dtype=dtype, order=order)), sizes.pop()

    with cupy.cuda.using_allocator(lambda size: sizes.append(size) or pointer):
        assert outcome(lambda: made(structs.new)) == outcome(lambda: made(cupy.ndarray.__new__))


@needs_hooks
def test_a_signature_has_all_but_addresses_and_numbers(cupy, structs):
    def signature(*args, tag=NUMBERS_VARY | WRITES_LAST, **options):
        return structs.signature_of(tag, args, options)

    m = cupy.ndarray((9, 4), "f4", unowned(cupy))
    assert signature(m[0], 1.0, m[1]) == signature(m[7], 2.0, m[2])
    assert signature(m[:2], m[1:3]) == signature(m[4:6], m[5:7])
    different = [
        *(signature(x, m[4:6]) for x in (m[:2], m[3:5], m[4:6], m[5:7], m[:4:2], m[:1], 1, 1.0)),
        *(signature(m[:2].view("i4"), m[4:6]), signature(slice(1), m), signature(slice(2), m)),
        *(signature(m, x, tag=0) for x in (0, 1, True, None, (0,), (0, 1), ...)),
        *(signature(m, tag=0, axis=1), signature(m, tag=0, ddof=1), signature(m, tag=4, axis=1)),
        *(signature(m, dtype=x) for x in ("f", "d", float, np.float32, *map(np.dtype, "fdlq"))),
    ]
    for x in np.dtype(">f4"), np.dtype("U2"), type("Mine", (), {}):
        assert signature(m, dtype=x) is None
    assert None not in different and len(set(different)) == len(different)
    unaligned = cupy.ndarray(2, "f4", unowned(cupy) + 2)
    for x in m[:0], unaligned, [1.5], m.view(type("Mine", (cupy.ndarray,), {})), np.ones(2):
        assert signature(x, m) is None
