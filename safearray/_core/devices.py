"""Device names, the backend behind each, and the default device."""

import contextlib
import re
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from contextvars import ContextVar
from types import ModuleType
from typing import Any, Final, final

from safearray._backends.cpu.backend import CpuBackend
from safearray._backends.cuda.runtime import Platform, load_platform
from safearray._backends.protocol import Backend
from safearray._ir.dtypes import Raw
from safearray._native import environment_variable, value_of
from safearray._status.schedulers import announce_arrays

CPU: Final[Backend] = CpuBackend()


@final
class Gpus:
    """The CUDA backends, opened on first use, so that CuPy is imported only when it is needed."""

    _load: Callable[[], Platform]
    _platform: Platform | None
    _backends: dict[int, Backend]
    _lock: AbstractContextManager[object]

    def __init__(self, load: Callable[[], Platform]) -> None:
        self._load, self._platform, self._backends = load, None, {}
        self._lock = threading.RLock()

    @property
    def platform(self) -> Platform:
        if self._platform is None:
            self._platform = self._load()
        return self._platform

    def open(self, index: int | None) -> Backend:
        """Return the backend of the GPU with that index, or with None, of the current GPU."""
        announce_arrays()  # a scheduler's task may make a GPU array and use it as a chunk at once
        if index is None:
            if not self._backends:
                self.platform.device_count()  # raises a clear error if there is no driver
            index = self.platform.current_device()
        if index not in self._backends:
            with self._lock:
                if index >= (count := self.platform.device_count()):
                    raise ValueError(f"there is no device 'cuda:{index}': CuPy finds {count} GPUs")
                # Only now, since a program with no GPU work need not wait for these modules.
                from safearray._backends.cuda.backend import CudaBackend

                self._backends.setdefault(index, CudaBackend(self.platform.open(index)))
        return self._backends[index]

    def opened(self) -> list[Backend]:
        return list(self._backends.values())

    def is_array_type(self, kind: type) -> bool:
        # There can be no CuPy array before someone has imported CuPy.
        if self._platform is None and self._load is load_platform:
            cupy = sys.modules.get("cupy")
            return cupy is not None and issubclass(kind, cupy.ndarray)
        return issubclass(kind, self.platform.array_type)


gpus = Gpus(load_platform)

_default: ContextVar[Backend] = ContextVar("safearray_device")
_NUMBERED = re.compile("cuda:([0-9]+)")


def is_only_gpu() -> bool:
    return gpus.platform.device_count() == 1


def is_device_type(kind: type) -> bool:
    return gpus.is_array_type(kind)


def is_device_array(obj: object) -> bool:
    return is_device_type(type(obj))


def backend_of(array: Raw) -> Backend:
    """The backend of a CuPy array."""
    return gpus.open(array.data.device_id)


def from_interface(obj: Any) -> Raw:
    """Return a CuPy array for an object's `__cuda_array_interface__`, once its stream is done."""
    address, is_read_only = obj.__cuda_array_interface__["data"]
    backend = gpus.open(gpus.platform.device_holding(address) if address else None)
    with backend.current():
        return backend.xp.array(obj, copy=is_read_only or None)


def backend_named(device: object) -> Backend:
    """The backend for a name, or for a `cupy.cuda.Device`."""
    if device == "cpu":
        return CPU
    if isinstance(device, str):
        if device == "cuda":
            return gpus.open(None)
        if match := _NUMBERED.fullmatch(device):
            return gpus.open(int(match[1]))
    elif isinstance(index := getattr(device, "id", None), int) and hasattr(device, "mem_info"):
        return gpus.open(index)
    raise ValueError(f"device must be 'cpu', 'cuda' or 'cuda:N', got {device!r}")


def default_backend() -> Backend:
    backend: Backend | None = value_of(_default)
    if backend is not None:
        return backend
    return backend_named(environment_variable(b"SAFEARRAY_DEVICE") or "cpu")


@contextlib.contextmanager
def default_device(device: str) -> Iterator[None]:
    """Within the block, create arrays on `device` unless they are given one.

    It outranks the environment variable ``SAFEARRAY_DEVICE``. Existing arrays, wrapped or not,
    stay where they are.

    Parameters
    ----------
    device : str
        ``"cpu"``, ``"cuda"`` or ``"cuda:N"``.
    """
    token = _default.set(backend_named(device))
    try:
        yield
    finally:
        _default.reset(token)


def on_device(
    backend: Backend, function: Callable[..., Any], args: Iterable[object], kwargs: dict[str, Any]
) -> Any:
    """Call a function with that default device. `default_device` costs several times as much."""
    token = _default.set(backend)
    try:
        return function(*args, **kwargs)
    finally:
        _default.reset(token)


def compile_checks_into_kernels(
    cupy: ModuleType, mode: str, replace: Callable[[object, str, object], None]
) -> None:
    """Patch CuPy's compiler, by `replace`, to rewrite users' kernels. This opens no GPU."""
    from safearray._backends.cuda.user_kernels.compiling import Compiling

    Compiling(cupy, mode, replace)


def compile_checks_into_numbas(
    dispatcher: ModuleType,
    mode: str,
    replace: Callable[[object, str, object], None],
    load_cupy: Callable[[], ModuleType | None],
) -> None:
    """The same for numba.cuda."""
    from safearray._backends.cuda.user_kernels.numba_kernels import NumbaKernels

    NumbaKernels(dispatcher, mode, replace, load_cupy)


def run_as_it_is(
    name: str, args: Iterable[object], stream: object, run: Callable[[], None]
) -> None:
    """Launch a user's kernel that has no checks compiled in, and judge its arrays."""
    from safearray._backends.cuda.user_kernels.launching import run_uncompiled

    run_uncompiled(name, args, stream, run)
