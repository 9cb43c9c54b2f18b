"""The kernels that a program or a library has written for CuPy to compile."""

from cmath import isfinite
from contextlib import suppress
from functools import partial
from types import FunctionType
from typing import Any, Final
from weakref import WeakKeyDictionary

from safearray._backends.kernel_calls import CHECKS, KernelCall
from safearray._backends.protocol import Backend
from safearray._core.devices import run_as_it_is
from safearray._core.storage import Tracked
from safearray._interop.cupy_hooks import Kernel, is_reduction
from safearray._interop.cupy_kernels import judge_output, run_judged
from safearray._native import Size, frame_code
from safearray._runner.coverage import note_exit
from safearray._runner.device.arrays import CUPY, checking_backend, enclosed, flush_statement
from safearray._runner.device.cupy_api import OWN_KERNELS, CupyArray, Method, is_cupys
from safearray._runner.device.functions import Judged
from safearray._runner.device.judging import record, view_of
from safearray._runner.device.repeats import Repeater
from safearray._status.activity import count_call
from safearray._status.callsite import calling_frame
from safearray._status.history import CLEAN, History

_MOST_KERNELS: Final[Size] = 1024
_specials: WeakKeyDictionary[FunctionType, tuple[str, ...]] = WeakKeyDictionary()
_judges: dict[object, Repeater] = {}  # by the kernel
_self_checking: set[object] = set()  # the kernels whose latest call needed no judging


def judging(real: Method) -> Method:
    """Wrap the call of an `ElementwiseKernel` or a `ReductionKernel`, to judge its outputs."""

    def __call__(kernel: Any, /, *args: object, **kwargs: object) -> object:
        flush_statement()
        backend = None if kernel.name.startswith(OWN_KERNELS) else checking_backend()
        if backend is None or _is_called_by_cupy():
            return real(kernel, *args, **kwargs)
        if kernel in _self_checking and not _has_safearray(args, kwargs):
            return _run_checked(backend, real, kernel, args, kwargs)
        return _run(backend, real, kernel, args, kwargs)

    return __call__


def _is_called_by_cupy() -> bool:
    frame = calling_frame()
    return frame is not None and is_cupys(frame_code(frame).co_filename)


def _has_safearray(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    for x in args:
        if isinstance(x, Tracked):
            return True
    return isinstance(kwargs.get("out"), Tracked)


def _name_of(kernel: object) -> str:
    return f"cupy.{type(kernel).__name__}"


def _run(
    backend: Backend, real: Method, kernel: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> object:
    given = list(args) if kwargs.get("out") is None else [*args, kwargs["out"]]
    if len(args) < kernel.nin or [x for x in given if view_of(x, backend) is None]:
        if _has_safearray(args, kwargs):  # which judges the call
            return real(kernel, *args, **kwargs)
        if CHECKS.checker is not None:
            return _run_checked(backend, real, kernel, args, kwargs)
        note_exit(_name_of(kernel))
        return real(kernel, *args, **kwargs)
    outs = [x for x in given[kernel.nin :] if isinstance(x, CUPY.ndarray)]
    count_call()
    call, stream = KernelCall(backend), kwargs.get("stream")
    arguments = call, kernel, args, kwargs, outs, _judge_and_record
    if stream is None:
        result, own = enclosed(run_judged, arguments)
    else:
        with stream:
            result, own = enclosed(run_judged, arguments)
    if call.was_checked() and not is_reduction(kernel):  # whose next call may take two passes
        if len(_self_checking) >= _MOST_KERNELS:
            _self_checking.clear()
        _self_checking.add(kernel)
    record(own)
    return result


def _run_checked(
    backend: Backend,
    real: Method,
    kernel: object,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> object:
    """Run a kernel that should check itself. If it does not, the report lists its line."""
    count_call()
    call = KernelCall(backend)
    result = call.run(real, (kernel, *args), kwargs)
    is_empty = isinstance(result, CUPY.ndarray) and not result.size  # and so took no launch
    if not call.was_checked() and not is_empty:
        _self_checking.discard(kernel)
        note_exit(_name_of(kernel))
    record(call.history)
    return result


def _judge_and_record(
    backend: Backend,
    kernel: Kernel,
    inputs: list[Any],
    previous: list[Any],
    position: int,
    output: CupyArray,
    axis: object,
) -> History:
    if [x for x in inputs if not isinstance(x, CUPY.ndarray) and not isfinite(x)]:
        record(judge_output(backend, kernel, inputs, previous, position, output, axis))
        return CLEAN
    repeater: Repeater | None = _judges.get(kernel)
    if repeater is None:
        if len(_judges) >= _MOST_KERNELS:
            _judges.clear()
        repeater = _judges[kernel] = Repeater(partial(_judge, kernel), False, False)
    # No finite number excuses anything, so 0 stands for them all and one tape serves.
    arrays = [x if isinstance(x, CUPY.ndarray) else 0 for x in inputs]
    repeater.run(backend, (position, axis, *arrays, *previous, output))
    return CLEAN


def _judge(kernel: Any, backend: Backend, args: tuple[Any, ...], _: object) -> object:
    position, axis, *arrays, output = args
    inputs = [
        x if isinstance(x, CUPY.ndarray) else view_of(x, backend) for x in arrays[: kernel.nin]
    ]
    record(judge_output(backend, kernel, inputs, arrays[kernel.nin :], position, output, axis))
    return output


def fusing(real: Method) -> Method:
    """Wrap the call of a `cupy.fuse` function. A NaN or an Inf that it names counts as an input."""
    by_constants: dict[tuple[str, ...], Judged] = {
        constants: Judged(real, "fuse", [], list(map(float, constants)))
        for constants in ((), ("nan",), ("inf",), ("nan", "inf"))
    }

    def __call__(fused: Any, /, *args: object, **kwargs: object) -> object:
        return by_constants[_specials_in(fused.func)].run((fused, *args), kwargs)

    return __call__


def _specials_in(function: object) -> tuple[str, ...]:
    """Which of "nan" and "inf" a function names: as ``cp.inf``, as text, or in a variable."""
    if type(function) is not FunctionType:
        return ()
    specials: tuple[str, ...] | None = _specials.get(function)
    if specials is None:
        code = function.__code__
        values = [*code.co_names, *code.co_consts, *map(function.__globals__.get, code.co_names)]
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # it is empty
                values.append(cell.cell_contents)
        words = {str(x).lower().lstrip("+-") for x in values if issubclass(type(x), (str, float))}
        specials = _specials[function] = tuple([word for word in ("nan", "inf") if word in words])
    return specials


def launching_backend_of_kernel() -> Backend | None:
    """The backend for a launch that no `KernelCall` covers, or None to leave it unchecked."""
    flush_statement()
    return checking_backend()


def listing(real: Method, name: str) -> Method:
    """Wrap the call of a kernel that can write anywhere, for when no checks are compiled in."""

    def __call__(kernel: object, /, *args: object, **kwargs: object) -> object:
        flush_statement()
        if CHECKS.checker is None and not _is_called_by_cupy():  # the library may have set one
            note_exit(name)
        return real(kernel, *args, **kwargs)

    return __call__


def judging_unless_rewritten(real: Method) -> Method:
    """Wrap the call of a `RawKernel`, which may come from a file or from before the checks."""

    def __call__(kernel: Any, grid: object, block: object, args: Any, **kwargs: Any) -> object:
        if not hasattr(kernel.kernel, "copy"):
            flush_statement()
            if not _is_called_by_cupy():
                run = partial(real, kernel, grid, block, args, **kwargs)
                run_as_it_is(kernel.name, args, kwargs.get("stream"), run)
                return None
        return real(kernel, grid, block, args, **kwargs)

    return __call__
