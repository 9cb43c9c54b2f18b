import math
import warnings
from types import SimpleNamespace

import pytest

from tests import emulator as emulation
from tests.backends.cuda.support import require
from tests.emulator import kernels


@pytest.fixture
def limits():
    """The most threads that a block of a checked copy can have, on the emulated GPU."""
    return SimpleNamespace(threads=1024)


@pytest.fixture
def cp(request, xp, monkeypatch, tmp_path, limits):
    """CuPy, with an empty cache of kernels."""
    with warnings.catch_warnings(action="ignore"):
        compiler = require("cupy").cuda.compiler
    compiler.nvrtc.getVersion()  # which loads NVRTC, while `import cupy` still gives CuPy
    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path / "cache"))
    if hasattr(compiler, "_kernel_cache_backend"):
        monkeypatch.setattr(compiler, "_kernel_cache_backend", compiler._DiskKernelCacheBackend())
    if xp is not emulation.cupy:
        xp.clear_memo()
        return xp

    def compile(program, *args, real=compiler._NVRTCProgram.compile):
        code, names = real(program, *args)
        kernels.PTX_OF[code] = compiler.nvrtc.getPTX(program.ptr).decode()
        return code, names

    def attribute(name, function):
        return limits.threads if name == "threads" and function.endswith("$checked") else 1024

    driver = {
        "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES": "bytes",
        "CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK": "threads",
        "CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT": "share",
        "funcGetAttribute": attribute,
        "funcSetAttribute": lambda *args: None,
        "occupancyMaxActiveBlocksPerMultiprocessor": lambda _, threads, __: math.ceil(
            2048 / threads
        ),
    }
    classes = {cls.__name__: cls for cls in kernels.kernel_classes()}
    cuda = {"compiler": compiler, "nvrtc": compiler.nvrtc}
    for owner, names in (xp, classes), (xp.cuda, cuda), (xp.cuda.driver, driver):
        for name, value in names.items():
            monkeypatch.setattr(owner, name, value, raising=False)
    monkeypatch.setattr(compiler._NVRTCProgram, "compile", compile)
    monkeypatch.setattr(compiler, "function", kernels.FUNCTION_MODULE)
    monkeypatch.setattr(
        compiler, "_get_arch_for_options_for_nvrtc", lambda _: ("-arch=sm_90", "cubin")
    )
    # That file stands for CuPy's compiled code, which has no frames.
    monkeypatch.setattr("safearray._backends.cuda.user_kernels.compiling._JIT", kernels.__file__)
    return xp
