"""Users' kernels on the emulated GPU: CuPy's own compiler builds them, and `Machine` runs them."""

import functools
from ctypes import c_uint64
from types import SimpleNamespace

import numpy as np

from safearray._backends.cuda.slots import SLOT
from tests.emulator.cuda import get_current_stream, recorded
from tests.emulator.functions import cupy
from tests.emulator.machine import Machine
from tests.emulator.memory import memory_at

PTX_OF = {}  # by the cubin
_ELEMENTWISE = """
#define CUPY_FOR(i, n) for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += n)
extern "C" __global__ void {name}(const double* _raw_a, double* _raw_b, int n) {{
  CUPY_FOR(i, n) {{
    const double& a = _raw_a[i];
    double& b = _raw_b[i];
    {operation};
  }}
}}"""


class Module:
    def load(self, cubin):
        self.machine = Machine(PTX_OF[cubin])

    def _set_mapping(self, mapping):
        self.mapping = mapping

    def get_function(self, name):
        return Function(self, name)


class Handle(str):
    def launch_words(self, grid, block, table):
        """Launch as the driver would. A word that lies in an allocation is taken for an address."""
        count = self.function.module.machine.count_parameters(self)
        words = [c_uint64.from_address(x).value for x in (c_uint64 * count).from_address(table)]
        _launch(self.function, grid, block, [np.uint64(words[0]), *map(_read, words[1:])], None)


def _read(word):
    try:
        memory = memory_at(word)
    except StopIteration:
        return np.uint64(word)
    return memory.view(memory._used.stop - memory._used.start - (word - memory.start), "u1", word)


class Function:
    """Like CuPy's, its `linear_launch` does not go through `__call__`."""

    def __init__(self, module, name):
        self.module, self.ptr = module, Handle(name)
        self.ptr.function = self

    def __call__(self, grid, block, args, shared_mem=0, stream=None, cooperative=False):
        _launch(self, grid, [max(1, int(size)) for size in block], args, stream)

    def linear_launch(self, size, args, shared_mem=0, most=128, stream=None, cooperative=False):
        _launch(self, (-(-size // most),), (min(size, most),), args, stream)


FUNCTION_MODULE = SimpleNamespace(Module=Module, Function=Function, CIntptr=np.uint64)


def _launch(function, grid, block, args, stream):
    values = [
        np.asarray(x)[()] if type(x) in (int, float) else getattr(x, "_host", x) for x in args
    ]
    if function.ptr.endswith("$checked"):
        values[0] = memory_at(int(values[0])).view(1, SLOT, int(values[0]))
    with stream or get_current_stream():
        if not recorded(lambda: function.module.machine.launch(function.ptr, grid, block, values)):
            function.module.machine.launch(function.ptr, grid, block, values)


def _module(code, **settings):
    compiler = cupy.cuda.compiler
    return compiler._compile_module_with_cache(
        code, settings.pop("options", ()), arch="90", **settings
    )


def kernel_classes():
    """New ones for each test, since a check patches them."""

    class RawKernel:
        __module__ = "cupy._core.raw"

        def __init__(self, code, name, options=()):
            self.code, self.name, self.options = code, name, options
            self.enable_cooperative_groups = False

        @functools.cached_property
        def kernel(self):
            return _module(self.code, options=self.options).get_function(self.name)

        def __call__(self, grid, block, args, **settings):
            self.kernel(grid, block, args, **settings)

    class RawModule:
        def __init__(self, code, name_expressions):
            self.module = _module(code, name_expressions=tuple(name_expressions))

        def get_function(self, name):
            kernel = RawKernel("", self.module.mapping[name])
            kernel.kernel = self.module.get_function(kernel.name)
            return kernel

    class ElementwiseKernel:
        """Only from `T a` to `T b`, in float64."""

        nin, in_params, out_params = 1, [SimpleNamespace(raw=False)], [SimpleNamespace(raw=False)]

        def __init__(self, inputs, outputs, operation, name):
            self.name, self._function = name, None
            self._code = _ELEMENTWISE.format(name=name, operation=operation)

        def __call__(self, a, b=None, stream=None):
            b = cupy.empty_like(a) if b is None else b
            if a.size:
                self._function = self._function or _module(self._code).get_function(self.name)
                self._function.linear_launch(
                    a.size, [a, b, np.int32(a.size)], 0, 128, stream, False
                )
            return b

    return RawKernel, RawModule, ElementwiseKernel
