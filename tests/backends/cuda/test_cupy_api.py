"""Pins the parts of CuPy that `_backends/cuda/runtime.py` uses and CuPy does not document."""

import numpy as np
import pytest

import safearray as sa
from safearray._backends.cuda.cublas import Gemm
from safearray._backends.cuda.runtime import _DEFAULT_COMPUTE_TYPE, array_maker
from tests.backends.cuda.support import on_gpu, require


def test_launch_kernel_takes_a_handle_six_sizes_and_four_addresses():
    launch = require("cupy").cuda.driver.launchKernel
    with pytest.raises(TypeError, match="exactly 11 positional"):
        launch()


def test_a_module_loads_a_cubin_and_gives_functions_with_handles():
    cuda = require("cupy").cuda
    assert {"load", "get_function"} <= set(dir(cuda.Module))
    assert "ptr" in dir(cuda.Function)


@pytest.mark.parametrize("strides", [(12, 4), (4, 8), (-12, 4)])
def test_an_array_can_be_made_without_its_constructor(strides):
    cupy = require("cupy")
    pointer = cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(512, 64, None, device_id=0), 0) + 12
    arguments = (2, 3), np.dtype("f4"), pointer, strides
    made = array_maker(cupy.ndarray)(*arguments), cupy.ndarray(*arguments)
    ours, theirs = ((type(x), x.dtype, x.shape, x.strides, x.data.ptr, repr(x.flags)) for x in made)
    assert ours == theirs
    assert ours[3:5] == (strides, 524)


def test_the_default_precision_of_products_has_the_number_that_we_know():
    linalg = require("cupy")._core._routines_linalg
    assert linalg.get_compute_type(np.dtype("f8")) == _DEFAULT_COMPUTE_TYPE


@on_gpu
@pytest.mark.parametrize("dtype", "fdFD")
def test_gemm_and_the_solver_in_place_take_what_we_pass(device, xp, dtype):
    backend = sa.zeros(1, device=device)._backend
    a, b = (xp.asfortranarray(xp.asarray(x, dtype)) for x in ([[2, 1], [0, 4]], [[3, 1], [4, 8]]))
    product = Gemm(backend.runtime, a.dtype).run(backend.adopt(a), backend.adopt(b), False)
    assert product.array().tolist() == [[10, 10], [16, 32]]
    backend.solve_in_place(a, b)
    assert (a.tolist(), b.tolist()) == ([[2, 1], [0, 4]], [[1, -0.5], [1, 2]])


@on_gpu
def test_a_plan_transforms_rows_with_no_scaling(device, xp):
    backend = sa.zeros(1, device=device)._backend
    rows = backend.adopt(xp.asarray([[1, 0, 0, 0], [0, 1, 0, 0]], "c8"))
    for forward, turn in (True, -1j), (False, 1j):
        result = backend.transform_rows(rows, 4, rows.dtype, forward)
        np.testing.assert_allclose(result.array().get(), [[1] * 4, turn ** np.arange(4)], atol=1e-6)
