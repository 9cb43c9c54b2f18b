"""Compiles kernels with NVRTC, through a cache on disk. Needs no GPU and no driver.

CuPy's own compile path is no use here: it always flushes subnormals to zero.
"""

import functools
import hashlib
from pathlib import Path

from cuda.core import Program, ProgramOptions
from cuda.core.utils import FileStreamProgramCache, make_program_cache_key

INCLUDE = Path(__file__).with_name("include")


@functools.cache
def _headers_digest() -> bytes:
    texts = (path.read_bytes() for path in sorted(INCLUDE.glob("*.cuh")))
    return hashlib.sha256(b"\0".join(texts)).digest()


@functools.cache
def _cache() -> FileStreamProgramCache:
    return FileStreamProgramCache()


def compile_cubin(source: str, architecture: str) -> bytes:
    """Compile for a compute capability, such as ``"90"``."""
    options = ProgramOptions(
        arch=f"sm_{architecture}",
        std="c++17",
        ftz=False,
        fma=False,  # NumPy rounds each operation
        device_as_default_execution_space=True,
        include_path=[str(INCLUDE)],
    )
    key = make_program_cache_key(
        code=source,
        code_type="c++",
        options=options,
        target_type="cubin",
        extra_digest=_headers_digest(),
    )
    cubin: bytes | None = _cache().get(key)
    if cubin is None:
        cubin = bytes(Program(source, "c++", options).compile("cubin").code)
        _cache()[key] = cubin
    return cubin
