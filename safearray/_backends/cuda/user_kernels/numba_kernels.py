"""Gives numba.cuda's kernels checked copies. All that we assume of Numba's insides is here.

Numba compiles and loads a kernel as ever, but with line information. At its first launch we take
its PTX, and load a module of our own with the kernel and its copy.
"""

import functools
import linecache
import math
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from threading import local
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from safearray._backends.cuda.launcher import LaunchContext
from safearray._backends.cuda.ptx.checking import checked_name
from safearray._backends.cuda.ptx.rewriting import Rewritten
from safearray._backends.cuda.ptx.source import Source, values_named_in
from safearray._backends.cuda.ptx.syntax import Unsupported
from safearray._backends.cuda.user_kernels.copies import Copy, Launch
from safearray._backends.cuda.user_kernels.entries import make_entry, refused, split_entry, version

_COPIES = "_safearray_copies"  # on Numba's kernel, which does not pickle it
_FILE = re.compile(r'(?m)^\s*\.file\s+\d+\s+"(.*)"')
_BEFORE_SHAPE = 5  # of an array's arguments. The last of these is its address.


class _Loaded(NamedTuple):
    copy: Copy
    plain: object  # the two kernels of cuda.core
    checked: object


class _Launching(local):
    kernel: object = None


class NumbaKernels:
    """`replace` is as for `Compiling`. `load_cupy` gives CuPy, or None if no check can run."""

    def __init__(
        self,
        dispatcher: ModuleType,
        mode: str,
        replace: Callable[[object, str, object], None],
        load_cupy: Callable[[], ModuleType | None],
    ) -> None:
        self._dispatcher, self._mode, self._load_cupy = dispatcher, mode, load_cupy
        self._now, self._launch = _Launching(), dispatcher.launch
        self._line_of = sys.modules["numba.cuda.lowering"].get_func_def_lineno
        for owner, name, ours in (
            (dispatcher, "compile_cuda", self._compile),
            (dispatcher.CUDACache, "_index_key", _marked_key),
            (dispatcher._Kernel, "launch", self._prepare),
        ):
            replace(owner, name, _around(getattr(owner, name), ours))
        replace(dispatcher, "launch", self._launch_copy)

    def _compile(
        self, real: Callable[..., object], function: object, /, *args: object, **options: object
    ) -> object:
        try:  # Numba would warn or fail if it could not read the source
            has_source = self._line_of(function) is not None
        except Exception:
            has_source = False
        wants_lines = has_source and not options.get("debug")
        return real(function, *args, **options | ({"lineinfo": True} if wants_lines else {}))

    def _prepare(
        self, real: Callable[..., None], kernel: object, /, *args: object, **options: object
    ) -> None:
        """Keep the kernel at hand while Numba prepares its arguments."""
        outer = self._now.kernel
        try:
            self._now.kernel = kernel
            real(kernel, *args, **options)
        finally:
            self._now.kernel = outer

    def _launch_copy(self, stream: Any, config: Any, handle: object, *args: object) -> None:
        kernel: Any = self._now.kernel
        cupy = kernel and self._load_cupy()
        if cupy is None:
            self._launch(stream, config, handle, *args)
            return
        by_handle = vars(kernel).setdefault(_COPIES, {})  # each GPU has its own
        loaded = by_handle.get((id(handle), self._mode))
        if loaded is None:
            loaded = by_handle[id(handle), self._mode] = self._load(cupy, kernel, handle)

        def run(context: LaunchContext | None) -> None:
            if context is not None:
                slot = context.argument.address_of_slots()
                self._launch(stream, config, loaded.checked, slot, *args)
            else:
                self._launch(stream, config, loaded.plain, *args)

        launch = Launch.__new__(Launch)
        launch.blocks, launch.threads = math.prod(config.grid), math.prod(config.block)
        launch.shared, launch.is_cooperative = config.shmem_size or 0, kernel.cooperative
        launch.stream, launch.run = SimpleNamespace(ptr=int(stream.handle)), run
        launch.operands = self._operands(cupy, kernel.argument_types, iter(args))
        loaded.copy.launch(launch)

    def _load(self, cupy: ModuleType, kernel: Any, handle: object) -> _Loaded:
        symbol, name = kernel.entry_name, kernel.library.name.rpartition(".")[2]
        try:
            text = self._ptx_of(kernel)
            sources = ["".join(linecache.getlines(path)) for path in _FILE.findall(text)]
            if not sources:
                raise Unsupported("Numba has no source for it")
            cubin, contents = split_entry(self._entry(kernel.library, text, sources))
            copy = Copy(symbol, name, contents, values_named_in("".join(sources)))
            if copy.has_copy:
                return _load_both(cupy, copy, cubin, symbol, handle)
        except Exception as error:  # a launch that worked must work, whatever went wrong here
            is_known = isinstance(error, Unsupported)
            reason = error if is_known else "safearray failed to load its checks"
            copy = Copy(symbol, name, refused(str(reason)), _meant_by(kernel))
        return _Loaded(copy, handle, None)

    def _ptx_of(self, kernel: Any) -> str:
        """The PTX from which Numba's own cubin came. Raises `Unsupported` if that has more."""
        library = kernel.library
        if kernel.debug:
            raise Unsupported("it is compiled for debugging")
        # Link-time optimization makes CUDA source a part of the PTX.
        linked = library._linking_files
        kinds = {getattr(each, "kind", str(each).rpartition(".")[2]) for each in linked}
        is_set_up = library._setup_functions or self._dispatcher.NRT_LIBRARY in linked
        if kinds - ({"cu"} if library._lto else set()) or is_set_up or library.needs_cudadevrt:
            raise Unsupported("it is linked with other code")
        return str(library.get_lto_ptx() if library._lto else library.get_asm_str())

    def _entry(self, library: Any, text: str, sources: list[str]) -> bytes:
        from safearray._backends.cuda.compiler import cached

        def assemble(module: Rewritten) -> bytes:
            linker = self._dispatcher.driver._Linker(
                max_registers=library._max_registers, cc=library._ensure_cc(None)
            )
            linker.add_ptx("\n".join([*module.settings, module.text]).encode())
            return bytes(linker.complete().code)

        key = repr((version(), self._mode, library._max_registers, text, sources))
        source = Source({}, is_python=True)
        return cached(key, lambda: make_entry(text, source, self._mode, assemble, b""))

    def _operands(
        self, cupy: ModuleType, types: Sequence[Any], args: Iterator[Any]
    ) -> Iterator[object]:
        """A launch's floats, and its arrays as CuPy's, from the arguments that Numba has made."""
        numba, cuda = self._dispatcher.types, cupy.cuda
        for each in types:
            if isinstance(each, numba.BaseTuple):
                yield from self._operands(cupy, list(each), args)
            elif isinstance(each, numba.Array):
                words = [int(next(args)) for _ in range(_BEFORE_SHAPE + 2 * each.ndim)]
                address, shape = words[_BEFORE_SHAPE - 1], words[_BEFORE_SHAPE:][: each.ndim]
                if isinstance(each.dtype, numba.Float | numba.Complex) and address:
                    memory = cuda.UnownedMemory(address, 0, None, cuda.runtime.getDevice())
                    pointer = cuda.MemoryPointer(memory, 0)
                    strides = words[_BEFORE_SHAPE + each.ndim :]
                    yield cupy.ndarray(shape, each.dtype.name, pointer, strides)
            else:
                for _ in range(2 if isinstance(each, numba.Complex) else 1):
                    yield getattr(next(args), "value", None)


def _meant_by(kernel: object) -> list[float]:
    """The NaN and the Inf, if a kernel's file names them. With no file, an Inf may be meant."""
    function = getattr(kernel, "py_func", None)  # one from Numba's cache has none
    lines = linecache.getlines(function.__code__.co_filename) if function else []
    return values_named_in("".join(lines)) if lines else [math.inf]


def _load_both(cupy: ModuleType, copy: Copy, cubin: bytes, symbol: str, numbas: Any) -> _Loaded:
    """Load a kernel beside its copy, so that the two share any variables of their module."""
    from cuda.bindings.driver import cuKernelGetFunction
    from cuda.core import ObjectCode

    module, driver = ObjectCode.from_cubin(cubin), cupy.cuda.driver
    kernels = module.get_kernel(symbol), module.get_kernel(checked_name(symbol)), numbas
    plain, own, original = (int(cuKernelGetFunction(each.handle)[1]) for each in kernels)
    for setting in (
        driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
        driver.CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
    ):
        driver.funcSetAttribute(plain, setting, driver.funcGetAttribute(setting, original))
    copy.loaded(cupy, own, plain)
    return _Loaded(copy, *kernels[:2])


def _around(real: Callable[..., object], ours: Callable[..., object]) -> Callable[..., object]:
    """A function that binds as `real` does, and calls `ours` with `real` first."""
    return functools.wraps(real)(lambda *args, **options: ours(real, *args, **options))


def _marked_key(real: Callable[..., tuple[object, ...]], /, *args: object) -> tuple[object, ...]:
    """Keep kernels with and without line information apart in Numba's cache."""
    return *real(*args), "safearray"
