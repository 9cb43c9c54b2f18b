"""Everything that the backend asks of CuPy, and the only place that imports it."""

import contextlib
import functools
import importlib
import re
import threading
import weakref
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike

from safearray._backends.cuda import driver
from safearray._backends.cuda.background import Background
from safearray._backends.cuda.driver import GraphDriver
from safearray._ir.dtypes import Array, DType, Raw, Shape

_OLDEST_ARCHITECTURE = 70  # for independent thread scheduling and 16-bit atomics
_OLDEST_CUPY = 14, 0
# With an older GPU or driver, a graph is not known to launch sooner than a kernel.
_OLDEST_FOR_SHORTCUTS, _OLDEST_DRIVER_FOR_SHORTCUTS = 90, 13000
_DEFAULT_COMPUTE_TYPE = 1
_UNLIMITED = -1
_UNREGISTERED = 0  # of cudaMemoryType
_MOST_FOLLOWERS = 256
_MARGIN = 1 << 18  # bytes
MOST_LOADED = 4096  # kernels to cache. A plan keeps its own loaded beyond that.
# Gives `cupyx`, whose import takes as long as CuPy's own, since it imports SciPy.
Importer = Callable[[], ModuleType]


class Stream(Protocol):
    """The part of `cupy.cuda.Stream` that the backend uses."""

    ptr: int

    def __enter__(self) -> object: ...
    def __exit__(self, *error: object) -> None: ...
    def use(self) -> object: ...
    def record(self) -> Any: ...
    def wait_event(self, event: object) -> None: ...
    def synchronize(self) -> None: ...
    def is_capturing(self) -> bool: ...


class Compiler(NamedTuple):
    """What CuPy does not offer. The first three give a source's cubin for an architecture."""

    at_once: Callable[[str, str], bytes]
    in_background: Callable[[str, str], bytes]
    from_cache: Callable[[str, str], bytes | None]
    architectures: Callable[[], list[int]]  # those that NVRTC supports
    load_bare_gemm: Callable[[], Callable[..., None]]  # CuPy's gemm cannot be captured
    capture_paused: Callable[[int, Callable[[], None]], contextlib.AbstractContextManager[object]]
    apart_from_captures: Callable[[], contextlib.AbstractContextManager[object]]
    load_graph_driver: Callable[[], GraphDriver | None]


def array_maker(ndarray: Any) -> Callable[[Shape, DType, object, Shape | None], Raw]:
    """Return a function like `ndarray(shape, dtype, memptr, strides)`, less two slow wrappers."""
    new, initialize = ndarray.__base__.__new__, ndarray._init

    def array_over(shape: Shape, dtype: DType, pointer: object, strides: Shape | None) -> Raw:
        array = new(ndarray)
        initialize(array, shape, dtype, pointer, strides)
        return array

    return array_over


class Runtime:
    """One GPU. Its methods, but for `current`, expect it to be the current device."""

    def __init__(self, cupy: ModuleType, cupyx: Importer, compiler: Compiler, index: int) -> None:
        self.xp, self.index = cupy, index
        self.array_type, self.array_over = cupy.ndarray, array_maker(cupy.ndarray)
        self.allocate: Callable[[int], Any] = cupy.cuda.alloc
        self.current_device: Callable[[], int] = cupy.cuda.runtime.getDevice
        self.current_stream: Callable[[int], Stream] = cupy.cuda.get_current_stream
        self.launch: Callable[..., None] = cupy.cuda.driver.launchKernel
        self.cublas_handle: Callable[[], int] = cupy.cuda.get_cublas_handle
        self.is_alone: bool = cupy.cuda.runtime.getDeviceCount() == 1
        device = cupy.cuda.Device(index)
        self.processors: int = device.attributes["MultiProcessorCount"]
        architecture: str = device.compute_capability
        self.capability = int(architecture)
        if self.capability < _OLDEST_ARCHITECTURE:
            raise RuntimeError(
                f"GPU {index} has compute capability {self.capability / 10}, and "
                "safearray needs 7.0 or later; use device='cpu'"
            )
        _require_compiler_for(index, self.capability, compiler.architectures())
        self._cupyx, self.load_bare_gemm = cupyx, compiler.load_bare_gemm
        self._capture_paused, self._own_captures = compiler.capture_paused, set[int]()
        self._compile, self._architecture = compiler.at_once, architecture
        self._recall, self.apart_from_captures = compiler.from_cache, compiler.apart_from_captures
        has_shortcuts = self.capability >= _OLDEST_FOR_SHORTCUTS
        has_shortcuts &= cupy.cuda.runtime.driverGetVersion() >= _OLDEST_DRIVER_FOR_SHORTCUTS
        self.graph_driver = compiler.load_graph_driver() if has_shortcuts else None
        self.uses_stand_ins = False  # see `Functions`
        self.background = Background(compiler.in_background, architecture)
        self._functions: dict[str, Any] = {}
        self._followers: dict[tuple[int, int], Stream] = {}
        self._own_pool = cupy.cuda.MemoryPool(self._between_margins)
        self._retired_pools: list[Any] = []  # from which arrays still have memory

    def current(self) -> contextlib.AbstractContextManager[object]:
        """A context manager that makes this the current device."""
        device: contextlib.AbstractContextManager[object] = self.xp.cuda.Device(self.index)
        return device

    @contextlib.contextmanager
    def back_on(self, stream: Stream) -> Iterator[None]:
        """Do the work of `Backend.back_on`."""
        with self.current():
            earlier = self.shareable(stream)
            with self.on(earlier):
                yield
            self.current_stream(self.index).wait_event(earlier.record())

    @contextlib.contextmanager
    def on(self, stream: Stream) -> Iterator[None]:
        """Make a stream current. CuPy's own ``with`` would not restore one that `use` had set."""
        before = self.current_stream(self.index)
        try:
            with stream:
                yield
        finally:
            before.use()

    def follower_of(self, foreign: int) -> Stream:
        """A stream of ours to keep in step with a foreign one, which may be destroyed any time."""
        key = threading.get_ident(), foreign  # a per-thread stream has one handle in all threads
        follower = self._followers.get(key) if foreign else self.xp.cuda.Stream.null
        if follower is None:
            if len(self._followers) >= _MOST_FOLLOWERS:
                self._followers.clear()
            follower = self._followers[key] = self.xp.cuda.Stream(non_blocking=True)
        return follower

    def order(self, earlier: int, later: int) -> None:
        """Make one stream wait for the work that another has so far."""
        runtime, event = self.xp.cuda.runtime, self.xp.cuda.Event(disable_timing=True)
        runtime.eventRecord(event.ptr, earlier)
        runtime.streamWaitEvent(later, event.ptr)

    def zeros_apart(self, size: int) -> Raw:
        """Allocate zeroed bytes for our own use, which the program's pool does not count."""
        with self.xp.cuda.using_allocator(self._own_pool.malloc):
            return self.xp.zeros(size, "uint8")

    def copy_spaced(self, target: int, source: int, step: int, width: int, count: int) -> None:
        """Gather `count` items of `width` bytes, `step` apart, with no kernel to compile."""
        runtime, stream = self.xp.cuda.runtime, self.current_stream(self.index).ptr
        runtime.memcpy2DAsync(
            target, width, source, step, width, count, runtime.memcpyDefault, stream
        )

    def _between_margins(self, size: int) -> Any:
        """Allocate out of reach of a program's kernel that writes a little past its own array."""
        cuda, block = self.xp.cuda, self.xp.cuda.Memory(size + 2 * _MARGIN)
        return cuda.MemoryPointer(
            cuda.UnownedMemory(block.ptr + _MARGIN, size, block, self.index), 0
        )

    def private_pool(self, owner: object) -> Any:
        """A pool that gives no memory back while `owner` lives, even when memory runs short."""
        cuda, blocks = self.xp.cuda, []

        def allocate(size: int) -> Any:
            try:
                blocks.append(cuda.Memory(size))
            except cuda.runtime.CUDARuntimeError:
                self.xp.get_default_memory_pool().free_all_blocks()
                blocks.append(cuda.Memory(size))
            return cuda.MemoryPointer(blocks[-1], 0)

        def retire() -> None:
            blocks.clear()
            self._retired_pools.append(pool)
            self._empty_retired_pools()

        self._empty_retired_pools()
        pool = cuda.MemoryPool(allocate)
        weakref.finalize(owner, retire).atexit = False
        return pool

    def _empty_retired_pools(self) -> None:
        """Free what retired pools can free. CuPy would leak the blocks of one simply dropped."""
        pools, self._retired_pools = self._retired_pools, []
        with self.current():
            for pool in pools:
                pool.free_all_blocks()
            self._retired_pools += [pool for pool in pools if pool.total_bytes()]

    def load(self, source: str, name: str, waits: bool = True) -> Any:
        """Compile and load a kernel. It stays loaded while the returned CuPy function lives."""
        function = self._functions.get(source)
        if function is not None:
            return function
        if waits:
            return self._keep(source, name, self._compile(source, self._architecture))
        return self._keep(source, name, self.background.cubin(source, True))

    def load_if_cached(self, source: str, name: str) -> Any:
        """Load a kernel that needs no compiling. Otherwise raise `NotReady`, and do not ask yet."""
        function = self._functions.get(source)
        if function is not None:
            return function
        cubin = self._recall(source, self._architecture) or self.background.cubin(source, False)
        return self._keep(source, name, cubin)

    def _keep(self, source: str, name: str, cubin: bytes) -> Any:
        if len(self._functions) >= MOST_LOADED:
            self._functions.clear()
        module = self.xp.cuda.Module()
        with self.apart_from_captures():
            module.load(cubin)
            return self._functions.setdefault(source, module.get_function(name))

    def empty_pinned(self, size: int, dtype: DTypeLike) -> Array:
        memory = self.xp.cuda.alloc_pinned_memory(size * np.dtype(dtype).itemsize)
        return np.frombuffer(memory, dtype, size)

    def is_pinned(self, array: Array) -> bool:
        """Whether a NumPy array's memory is registered with CUDA, as pinned memory is."""
        attributes = self.xp.cuda.runtime.pointerGetAttributes(array.ctypes.data)
        return bool(attributes.type != _UNREGISTERED)

    def load_gemms(self) -> tuple[Callable[..., None], Callable[..., None]]:
        """cuBLAS's products of matrices and of stacks. CuPy loads the library when first asked."""
        return self.xp.cuda.cublas.gemmEx, self.xp.cuda.cublas.gemmStridedBatchedEx

    def prepare_for_capture(self, stream: Stream) -> None:
        """cuBLAS can neither start nor change its stream during a capture."""
        self.xp.cuda.cublas.setStream(self.cublas_handle(), stream.ptr)

    @contextlib.contextmanager
    def keeping_fft_plans(self, stream: Stream, kept: list[object]) -> Iterator[None]:
        """Add to `kept` the plans that a capture on `stream` may use, whatever the cache's limits.

        CuPy destroys a plan that its cache drops, which would spoil a capture or a graph.
        """
        cache = self.xp.fft.config.get_plan_cache()
        size, memsize = cache.get_size(), cache.get_memsize()
        try:
            cache.set_size(_UNLIMITED)
            cache.set_memsize(_UNLIMITED)
            self._own_captures.add(stream.ptr)
            yield
        finally:
            self._own_captures.discard(stream.ptr)
            kept += [node.plan for _, node in cache]
            cache.set_size(size)
            cache.set_memsize(memsize)

    def planning(self) -> contextlib.AbstractContextManager[object]:
        """Step out of any capture of ours, since cuFFT waits for the GPU as it makes some plans."""
        stream = self.current_stream(self.index)
        is_ours = stream.ptr in self._own_captures and stream.is_capturing()
        return (
            self._capture_paused(stream.ptr, stream.synchronize)
            if is_ours
            else contextlib.nullcontext()
        )

    def has_default_precision(self, dtype: DType) -> bool:
        """Whether products are as CuPy makes them unless told otherwise, as by CUPY_TF32."""
        return bool(self.xp._core.get_compute_type(dtype) == _DEFAULT_COMPUTE_TYPE)

    def fft_plan(self, length: int, kind: int, rows: int) -> Any:
        """Return a cuFFT plan. It lives in CuPy's cache, which the user can limit and clear."""
        cache, key = self.xp.fft.config.get_plan_cache(), ("safearray", length, kind, rows)
        plan = cache.get(key)
        if plan is None:
            with self.planning():
                plan = cache[key] = self.xp.cuda.cufft.Plan1d(length, kind, rows)
        return plan

    def solve_in_place(self, a: Raw, b: Raw) -> None:
        """Leave the LU factors in `a` and the solution in `b`, which are in Fortran order."""
        self._cupyx().lapack.gesv(a, b)

    def special_function(self, name: str) -> Callable[..., Raw] | None:
        """CuPy's version of a function of `scipy.special`, or None."""
        return getattr(self._cupyx().scipy.special, name, None)

    def shareable(self, stream: Stream) -> Stream:
        """A stream that follows `stream`'s work and means the same in every thread."""
        per_thread = stream.ptr == self.xp.cuda.runtime.streamPerThread
        return self.xp.cuda.Stream.null if per_thread else stream


def _require_compiler_for(index: int, architecture: int, known: list[int]) -> None:
    if architecture not in known:
        is_old = architecture < min(known)
        remedy = "install the cuda12 extra in place of cuda13" if is_old else "upgrade CUDA"
        raise RuntimeError(
            f"GPU {index} has compute capability {architecture / 10}, and the installed CUDA "
            f"compiles for {min(known) / 10} to {max(known) / 10}; {remedy}, or use device='cpu'"
        )


class Platform:
    """CuPy and the compiler, once both are known to be there."""

    def __init__(self, cupy: ModuleType, cupyx: Importer, compiler: Compiler) -> None:
        self._cupy, self._cupyx, self._compiler = cupy, cupyx, compiler
        self.array_type: type = cupy.ndarray

    def current_device(self) -> int:
        return int(self._cupy.cuda.runtime.getDevice())

    def device_count(self) -> int:
        try:
            return int(self._cupy.cuda.runtime.getDeviceCount())
        except self._cupy.cuda.runtime.CUDARuntimeError as error:
            raise RuntimeError(
                f"CuPy finds no GPU ({error}); check the NVIDIA driver with nvidia-smi, "
                "or use device='cpu'"
            ) from error

    def device_holding(self, address: int) -> int:
        return int(self._cupy.cuda.runtime.pointerGetAttributes(address).device)

    def describe(self) -> list[tuple[str, str]]:
        """The versions of CUDA, and each GPU."""
        runtime, count = self._cupy.cuda.runtime, self.device_count()
        versions = {"driver": runtime.driverGetVersion(), "runtime": runtime.runtimeGetVersion()}
        facts = [(f"CUDA {part}", f"{v // 1000}.{v % 1000 // 10}") for part, v in versions.items()]
        for index in range(count):
            gpu = runtime.getDeviceProperties(index)
            capability = f"compute capability {gpu['major']}.{gpu['minor']}"
            memory = f"{gpu['totalGlobalMem'] / 2**30:.0f} GiB"
            facts.append((f"cuda:{index}", f"{gpu['name'].decode()}, {capability}, {memory}"))
        return facts

    def open(self, index: int) -> Runtime:
        return Runtime(self._cupy, self._cupyx, self._compiler, index)


def load_platform() -> Platform:
    try:
        cupy, compiler = map(importlib.import_module, ["cupy", "safearray._backends.cuda.compiler"])
    except ImportError as error:
        raise RuntimeError(
            f"the GPU needs CuPy ({error}); install safearray's cuda12 or "
            "cuda13 extra, as in pip install '.[cuda13]', or use device='cpu'"
        ) from error
    _require_supported(cupy)
    helpers = Compiler(
        at_once=compiler.compile_cubin,
        in_background=compiler.compile_in_worker,
        from_cache=compiler.recall_cubin,
        architectures=compiler.architectures,
        load_bare_gemm=compiler.load_bare_gemm,
        capture_paused=driver.capture_paused,
        apart_from_captures=driver.apart_from_captures,
        load_graph_driver=driver.load_graph_driver,
    )
    return Platform(cupy, functools.partial(importlib.import_module, "cupyx"), helpers)


def _require_supported(cupy: ModuleType) -> None:
    version = tuple(map(int, re.findall("[0-9]+", cupy.__version__)[:2]))
    if version < _OLDEST_CUPY or cupy.cuda.runtime.is_hip:
        raise RuntimeError(
            f"the GPU needs CuPy 14.0 or later, built for CUDA, and this is {cupy.__version__}"
            f"{' for ROCm' * cupy.cuda.runtime.is_hip}; install safearray's cuda12 or cuda13 "
            "extra in its place, or use device='cpu'"
        )
