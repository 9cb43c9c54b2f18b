"""What we assume of CuPy beyond its documents. `tests/runner/test_cupy_api.py` pins all of it."""

import functools
import importlib
import inspect
import math
import os
import re
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any, NamedTuple, Protocol

import numpy as np

from safearray._status.owners import INTERNAL, owner_of

Method = Callable[..., Any]
COPY = "cupy_copy"  # the ufunc behind every cast
OWN_KERNELS = "cupy_"  # how CuPy names the kernels that its compiled code calls
SCATTER_METHOD = "_scatter_op"
JIT_MODULE, JIT_KERNEL = "cupyx.jit._interface", "_JitRawKernel"
CUFFT_MODULE, FORWARD = "cupy.cuda.cufft", -1
TRANSFORMING = "cupy.fft._fft", "cupyx.scipy.fft._fft"
TRANSFORMS = frozenset(f"{a}fft{b}" for a in ("", "i", "r", "ir") for b in ("", "2", "n"))
# The functions of these modules compute, often by guarded steps or by CUDA's libraries, so their
# results are judged. The others make or move arrays, by casts and ufuncs that are checked.
COMPUTING = (
    *("cupy._functional", "cupy._math", "cupy._statistics", "cupy.cublas", "cupy.fft"),
    *("cupy.lib._routines_poly", "cupy.linalg", "cupy.polynomial"),
    *("cupyx.cusolver", "cupyx.cusparse", "cupyx.cutensor", "cupyx.lapack", "cupyx.linalg"),
    *("cupyx.scipy", "cupyx.signal"),
)
FITTING = "cupyx.scipy.interpolate"  # its constructors compute too, and its objects are results
# These functions of those modules only move values, or call ufuncs that fault where they do.
THIN = frozenset(
    """
    angle around conj diagonal diff ediff1d fftshift ifftshift imag matrix_transpose nan_to_num
    outer real round round_ trace
    """.split()  # noqa: SIM905
)
_GIVING_ARRAYS = (
    *("cupy._creation", "cupy._indexing", "cupy._logic", "cupy._manipulation", "cupy._math"),
    *("cupy._sorting", "cupy._statistics", "cupy.fft", "cupy.linalg"),
)
_INDEXING = (
    os.path.join("cupy", "_indexing", ""),
    os.path.join("cupy", "lib", "_shape_base.py"),
    os.path.join("cupyx", "_scatter.py"),
)
_KNOWN = (14, 0), (15, 0)  # the first version that we know, and the first that we do not


class CupyArray(Protocol):
    """The parts of `cupy.ndarray` that we use, for mypy."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    ndim: int
    size: int
    nbytes: int
    base: object
    data: Any  # a `MemoryPointer`

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None: ...
    def __getitem__(self, key: object) -> "CupyArray": ...
    def astype(self, dtype: np.dtype[Any], *, copy: bool) -> "CupyArray": ...
    def copy(self) -> "CupyArray": ...
    def sum(self) -> "CupyArray": ...


def version_of(cupy: ModuleType) -> tuple[int, ...]:
    return tuple(map(int, re.findall("[0-9]+", getattr(cupy, "__version__", ""))[:2]))


def is_known(cupy: ModuleType) -> bool:
    if not _KNOWN[0] <= version_of(cupy) < _KNOWN[1] or getattr(cupy.cuda.runtime, "is_hip", False):
        return False
    has_methods = all(hasattr(cupy.ndarray, name) for name in (SCATTER_METHOD, "_init"))
    return has_methods and type(cupy.ndarray) is type


class Structs(NamedTuple):
    """The functions of `hooks.pyi` that work on the structs of CuPy's arrays."""

    signature_of: Callable[..., object]
    header_of: Callable[..., object]
    array_from: Callable[..., object]
    part_of: Callable[..., object]
    new: Callable[..., object] | None


def _declined(*args: object) -> None:
    return None


def structs_of(cupy: ModuleType) -> Structs:
    """The C functions for CuPy's structs, or stand-ins that return None if the structs differ."""
    from safearray._runner import hooks

    new, allocate = cupy.ndarray.__new__, cupy.cuda.alloc
    memory = cupy.cuda.UnownedMemory(4096, 48, None, 0)  # this address is never read
    sample = cupy.ndarray((2, 3), np.float64, cupy.cuda.MemoryPointer(memory, 0))
    if hooks.learn_cupy(sample, sample.data, new, allocate, (np.int64, np.generic, np.dtype)):
        keys: list[object] = [1, (slice(None), 2), (None, slice(None, None, -1)), (1, 1)]
        pairs = [(hooks.part_of(sample, key), sample[key]) for key in keys]
        header = hooks.header_of(sample)
        pairs.append((header and hooks.array_from(header, sample.dtype, sample.data), sample))
        if all(ours is not None and fields_of(ours) == fields_of(its) for ours, its in pairs):
            functions = hooks.signature_of, hooks.header_of, hooks.array_from, hooks.part_of
            return Structs(*functions, hooks.new_cupy_array)
    return Structs(_declined, _declined, _declined, _declined, None)


def fields_of(array: Any) -> tuple[object, ...]:
    flags = array._c_contiguous, array._f_contiguous, array._index_32_bits
    memory = array.data.ptr, array.data.device_id, id(array.data.mem), id(array.base)
    return type(array), array.dtype, array.size, array.shape, array.strides, flags, memory


def power_shortcuts(cupy: ModuleType) -> dict[tuple[type, float], str]:
    """The ufuncs that ``x ** exponent`` calls in the place of `power`."""
    if version_of(cupy) < (14, 2):
        return {}
    return {
        (int, 2): "square",
        (float, 2): "square",
        (float, 0.5): "sqrt",
        (float, -1): "reciprocal",
    }


def waits_allowed(cupy: ModuleType) -> Callable[[], bool]:
    """A function that is false within ``cupyx.allow_synchronize(False)``, which CuPy may drop."""
    return getattr(getattr(cupy._core, "syncdetect", None), "_is_allowed", lambda: True)


def fft_settings(cupy: ModuleType) -> Callable[[], object]:
    """A function that gives all else on which a transform's plan depends, besides its arguments.

    That is None while the program has a plan of its own, callbacks or several GPUs in force.
    """
    config, own_plan = cupy.fft.config, importlib.import_module(CUFFT_MODULE).get_current_plan
    nd_planning = getattr(config, "_enable_nd_planning", None)

    def settings() -> object:
        is_plain = own_plan() is None and config.get_current_callback_manager() is None
        return nd_planning.get() if nd_planning and is_plain and not config.use_multi_gpus else None

    return settings


def length_of(plan: Any) -> int:
    """The number of elements in each of a cuFFT plan's transforms."""
    return int(plan.nx if hasattr(plan, "nx") else math.prod(plan.shape))


def name_of(ufunc: Any) -> str:
    """The name that a CuPy ufunc has in its faults."""
    name = re.sub(r"^cupyx?_(scipy_)?(special_)?", "", ufunc.name)
    return "cast" if ufunc.name == COPY else "divide" if name == "true_divide" else name


def parameters_of(function: FunctionType) -> list[str]:
    code = function.__code__
    return list(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])


def is_quiet(value: object) -> bool:
    """Whether a value is a CuPy function that returns arrays or numbers, with no unseen write."""
    if type(value) is not FunctionType:  # `isinstance` would load a lazy module
        return False
    module = value.__module__ or ""
    writes = any(name == "out" or name.startswith("overwrite") for name in parameters_of(value))
    return module.startswith(_GIVING_ARRAYS) and (not writes or module.startswith(COMPUTING))


def capturing_class(cupy: ModuleType) -> type:
    """The base class of CuPy's streams, which defines `begin_capture`."""
    return next(cls for cls in inspect.getmro(cupy.cuda.Stream) if "begin_capture" in vars(cls))


def is_cupys(filename: str) -> bool:
    return owner_of(filename) == INTERNAL


@functools.lru_cache(4096)
def is_wrapping_on_purpose(filename: str) -> bool:
    """Whether a file is CuPy's and relies on indices that wrap, rather than passing on a user's."""
    return is_cupys(filename) and not any(part in filename for part in _INDEXING)
