"""Pins the parts of CuPy that `_backends/cuda/runtime.py` uses and CuPy does not document."""

import numpy as np
import pytest

from safearray._backends.cuda.runtime import array_maker
from tests.backends.cuda.support import require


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
