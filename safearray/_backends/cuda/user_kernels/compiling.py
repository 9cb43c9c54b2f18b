"""Has CuPy's compiler add a checked copy to each of a user's kernels.

CuPy compiles, caches and loads as ever. An option of ours gives such modules entries of their own
in its cache.
"""

import re
from collections.abc import Callable
from threading import local
from types import ModuleType, SimpleNamespace
from typing import Any

from safearray._backends.cuda.ptx.rewriting import Rewritten, as_cuda
from safearray._backends.cuda.ptx.source import Source, values_named_in
from safearray._backends.cuda.user_kernels.entries import make_entry, version
from safearray._backends.cuda.user_kernels.launching import module_classes
from safearray._native import frame_back, frame_code
from safearray._status.callsite import calling_frame
from safearray._status.owners import INTERNAL, is_ours, owner_of

_OPTION = "-DSAFEARRAY_KERNELS="
_CUPYS_OWN = re.compile(r"__global__ void cupy_|\bout0_type\b")  # the second is in each ufunc
_JIT = "cupyx/jit/_interface.py"
# Linked code calls what we cannot see, and a debug build keeps every value in memory.
_UNCHECKED_OPTION = re.compile(
    r"-dc|--device-c|-G|--device-debug|-dlto|(-rdc|--relocatable-device-code)(=true)?"
)
# The passes of a large reduction meet in global memory, where a partial result is not yet a fault.
_OF_TWO_PASSES = re.compile(r"-D(FIRST|SECOND)_PASS=1")


class _Compiling(local):
    users_source: str | None = None


class Compiling:
    """`replace(owner, name, value)` must set an attribute, in a way that its caller can undo."""

    def __init__(
        self, cupy: ModuleType, mode: str, replace: Callable[[object, str, object], None]
    ) -> None:
        compiler, self._nvrtc = cupy.cuda.compiler, cupy.cuda.nvrtc
        self._mode, self._now = mode, _Compiling()
        self._compile_module = compiler._compile_module_with_cache
        self._program, self._compile = compiler._NVRTCProgram, compiler._NVRTCProgram.compile
        self._users_module, self._cupys_module = module_classes(cupy)
        names = vars(compiler.function) | {"Module": self._new_module}
        replace(compiler, "function", SimpleNamespace(**names))
        replace(compiler, "_compile_module_with_cache", self._module_for)
        replace(self._program, "compile", lambda *args, **kwargs: self._cubin_for(*args, **kwargs))

    def _new_module(self) -> object:
        if self._now.users_source is None:
            return self._cupys_module()
        module = self._users_module()
        module.meant = values_named_in(self._now.users_source)
        return module

    def _module_for(self, source: str, options: tuple[str, ...] = (), **settings: Any) -> object:
        is_a_step = any(map(_OF_TWO_PASSES.fullmatch, options)) or settings.get("to_ltoir")
        if is_a_step or _CUPYS_OWN.search(source) or _is_for_cupy():
            return self._compile_module(source, options, **settings)
        is_plain = settings.get("backend", "nvrtc") == "nvrtc"
        is_plain &= not any(map(_UNCHECKED_OPTION.fullmatch, options))
        marks = [f"{_OPTION}{self._mode}_{version()}"] * is_plain
        try:
            self._now.users_source = " ".join([source, *options])
            return self._compile_module(source, (*options, *marks), **settings)
        finally:
            self._now.users_source = None

    def _cubin_for(
        self, program: Any, options: tuple[str, ...] = (), log_stream: object = None
    ) -> tuple[bytes, object]:
        marks = [each.removeprefix(_OPTION) for each in options if each.startswith(_OPTION)]
        # CuPy has added options of its own since `_module_for`.
        if not marks or program.method != "cubin" or any(map(_UNCHECKED_OPTION.fullmatch, options)):
            return self._compile(program, options, log_stream)  # type: ignore[no-any-return]
        cubin, names = self._compile(program, (*options, "-lineinfo"), log_stream)
        name = program.name.rpartition("/")[2] or "default_program"
        source, mode = Source({name: program.src}, " ".join(options)), marks[0].partition("_")[0]

        def assemble(module: Rewritten) -> bytes:
            return bytes(self._compile(self._program(as_cuda(module), method="cubin"), options)[0])

        text = self._nvrtc.getPTX(program.ptr).decode(errors="replace")
        return make_entry(text, source, mode, assemble, cubin), names


def _is_for_cupy() -> bool:
    """Whether one of CuPy's own functions is compiling a step, whose result is judged anyway."""
    frame = calling_frame()
    while frame is not None and _is_on_the_way(frame_code(frame).co_filename):
        frame = frame_back(frame)
    return frame is not None and owner_of(frame_code(frame).co_filename) == INTERNAL


def _is_on_the_way(filename: str) -> bool:
    return is_ours(filename) or filename.endswith(_JIT)
