"""CuPy's modules and functions, as subclasses that launch a kernel's checked copy in its place.

The handle that a program can read is still the plain kernel's, so other launchers run that.
"""

import math
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any, Final

from safearray._backends.cuda.ptx.checking import checked_name
from safearray._backends.cuda.user_kernels.copies import Copy, Launch
from safearray._backends.cuda.user_kernels.entries import refused, split_entry
from safearray._native import Size, unchecked

_LARGEST: Final[Size] = 2**31 - 1


def module_class(cupy: ModuleType) -> type:
    """Subclass CuPy's `Module`. Its compiled callers heed a subclass's methods."""
    plain: Any = cupy.cuda.compiler.function
    methods = {"__call__": _on_grid(plain), "linear_launch": _in_line(plain)}
    function_class = type("Function", (plain.Function,), methods)

    def load(module: Any, entry: bytes) -> None:
        cubin, module.contents = split_entry(entry)
        plain.Module.load(module, cubin)

    def get_function(module: Any, name: str | bytes) -> object:
        name = name.decode() if isinstance(name, bytes) else name
        function = function_class(module, name)
        copy = function.copy = Copy(name, "", module.contents, module.meant)
        if copy.has_copy:
            function.checked = plain.Function(module, checked_name(name))
            copy.loaded(cupy, function.checked.ptr, function.ptr)
        return function

    return type("Module", (plain.Module,), {"load": load, "get_function": get_function})


def _on_grid(plain: Any) -> Callable[..., None]:
    real, pointer_to = plain.Function.__call__, plain.CIntptr

    def __call__(
        function: Any,
        grid: Any,
        block: Any,
        args: Iterable[object],
        shared_mem: Any = 0,
        stream: object = None,
        enable_cooperative_groups: object = False,
    ) -> None:
        def run(slot: int) -> None:
            chosen = function.checked if slot else function
            given = (pointer_to(slot), *args) if slot else args
            real(chosen, grid, block, given, shared_mem, stream, enable_cooperative_groups)

        launch: Launch = Launch.__new__(Launch)
        launch.blocks, launch.threads = _count(grid), _count(block)
        launch.shared, launch.is_cooperative = _size(shared_mem), bool(enable_cooperative_groups)
        launch.stream, launch.run, launch.operands = stream, run, args
        unchecked(Copy, function.copy).launch(launch)

    return __call__


def _in_line(plain: Any) -> Callable[..., None]:
    real, pointer_to = plain.Function.linear_launch, plain.CIntptr

    def linear_launch(
        function: Any,
        size: Any,
        args: Iterable[object],
        shared_mem: Any = 0,
        block_max_size: Any = 128,
        stream: object = None,
        enable_cooperative_groups: object = False,
    ) -> None:
        def run(slot: int) -> None:
            chosen = function.checked if slot else function
            given = (pointer_to(slot), *args) if slot else args
            real(chosen, size, given, shared_mem, block_max_size, stream, enable_cooperative_groups)

        launch: Launch = Launch.__new__(Launch)
        most: Size = max(1, _size(block_max_size))
        launch.blocks, launch.threads = (_size(size) + most - 1) // most, min(_size(size), most)
        launch.shared, launch.is_cooperative = _size(shared_mem), bool(enable_cooperative_groups)
        launch.stream, launch.run, launch.operands = stream, run, args
        unchecked(Copy, function.copy).launch(launch)

    return linear_launch


def _size(number: Any) -> Size:
    """A size, within a range that cannot overflow. 0 if CuPy will refuse it."""
    try:
        size: Size = number if type(number) is int else int(number)
    except (TypeError, ValueError, OverflowError):
        return 0
    return min(max(size, 0), _LARGEST)


def _count(sizes: Any) -> Size:
    """The blocks in a grid or the threads in a block."""
    count: Size = 1
    if isinstance(sizes, tuple):
        for each in sizes[:3]:
            count = min(count * max(1, _size(each)), _LARGEST)
    return count


def run_uncompiled(
    name: str, args: Iterable[object], stream: object, run: Callable[[], None]
) -> None:
    """Launch a kernel that we did not see compiled, by `run`, so that its arrays are judged."""
    launch: Launch = Launch.__new__(Launch)
    launch.stream, launch.run, launch.operands = stream, lambda slot: run(), args
    reason = "it comes from a file, or from before the checks began"
    Copy(name, "", refused(reason), [math.inf]).launch(launch)  # an Inf may be its sentinel
