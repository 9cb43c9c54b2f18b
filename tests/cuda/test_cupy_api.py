"""Pins the parts of CuPy that `_cuda/runtime.py` uses and CuPy does not document."""

import pytest

from tests.cuda.support import require


def test_launch_kernel_takes_a_handle_six_sizes_and_four_addresses():
    launch = require("cupy").cuda.driver.launchKernel
    with pytest.raises(TypeError, match="exactly 11 positional"):
        launch()


def test_a_module_loads_a_cubin_and_gives_functions_with_handles():
    cuda = require("cupy").cuda
    assert {"load", "get_function"} <= set(dir(cuda.Module))
    assert "ptr" in dir(cuda.Function)
