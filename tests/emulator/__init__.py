"""A host-emulated GPU: the real planner, generated source and headers, built by g++.

It has two devices, and stands in for CuPy as far as safearray relies on it. Work is done when it is
queued, so it cannot show races between streams or blocks, nor the accuracy of CUDA's math library.
"""

import functools
from contextlib import nullcontext
from types import SimpleNamespace

from safearray._backends.cuda.runtime import Compiler, Platform
from tests.emulator.compiler import compile_cubin
from tests.emulator.cuda import capture_paused, monitor
from tests.emulator.functions import cupy, lapack, load_bare_gemm, special

__all__ = ["cupy", "load_platform", "monitor"]


def recall_cubin(source, architecture):
    """Every kernel passes for cached, unless a test says otherwise, so that each is built once."""
    return compile_cubin(source, architecture) if monitor.has_full_cache else None


@functools.cache
def load_platform():
    scipy = SimpleNamespace(special=special)
    cupyx = SimpleNamespace(lapack=lapack, scipy=scipy)
    compilers = compile_cubin, compile_cubin, recall_cubin
    others = lambda: [75, 90], load_bare_gemm, capture_paused, nullcontext, lambda: None
    return Platform(cupy, lambda: cupyx, Compiler(*compilers, *others))
