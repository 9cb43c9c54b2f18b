"""The kernels that a program or a library has written for CuPy to compile."""

from cmath import isfinite
from contextlib import suppress
from functools import partial
from types import FunctionType
from typing import Any, Final, final
from weakref import WeakKeyDictionary

from safearray._backends.kernel_calls import CHECKS, KernelCall
from safearray._backends.protocol import Backend
from safearray._core.devices import run_as_it_is
from safearray._core.storage import Tracked
from safearray._interop.cupy_hooks import Kernel, is_reduction
from safearray._interop.cupy_kernels import judge_output, run_judged
from safearray._native import Size, frame_code, identity
from safearray._runner.coverage import note_exit
from safearray._runner.device.arrays import CUPY, checking_backend, enclosed, flush_statement
from safearray._runner.device.cupy_api import OWN_KERNELS, CupyArray, Method, is_cupys
from safearray._runner.device.functions import Judged
from safearray._runner.device.judging import record, view_of
from safearray._runner.device.relaunches import Relauncher
from safearray._runner.device.repeats import Repeater
from safearray._status.activity import count_call
from safearray._status.callsite import calling_frame
from safearray._status.history import CLEAN, History

_MOST_KERNELS: Final[Size] = 1024
_specials: WeakKeyDictionary[FunctionType, tuple[str, ...]] = WeakKeyDictionary()


@final
class _Known:
    """What is known of one `ElementwiseKernel` or `ReductionKernel`."""

    kernel: Any
    call: Method  # CuPy's own
    relauncher: Relauncher | None  # which is `call`, unless the kernel is a reduction
    is_cupys: bool
    checks_itself: bool  # its latest call needed no judging, and its next is unlikely to
    judge: Repeater

    def __init__(self, kernel: Any, real: Any) -> None:
        self.kernel, self.call, self.relauncher = kernel, real.__get__(kernel), None
        if not is_reduction(kernel):
            self.call = self.relauncher = Relauncher(self.call, kernel, False)
        self.is_cupys, self.checks_itself = kernel.name.startswith(OWN_KERNELS), False
        self.judge = Repeater(partial(_judge, kernel), False, False)


_known: dict[int, _Known] = {}  # by the kernel's id


def forget_kernels() -> None:
    _known.clear()


def judging(real: Method) -> Method:
    """Wrap the call of an `ElementwiseKernel` or a `ReductionKernel`, to judge its outputs."""

    def __call__(kernel: Any, /, *args: object, **kwargs: object) -> object:
        flush_statement()
        known: _Known | None = _known.get(identity(kernel))
        if known is None:
            if len(_known) >= _MOST_KERNELS:
                _known.clear()
            known = _known[identity(kernel)] = _Known(kernel, real)
        relauncher = known.relauncher
        if known.checks_itself and relauncher is not None:
            relaunch = relauncher.find(args, kwargs)
            if relaunch is not None and relaunch.checks_itself:
                result = relaunch.run(args)
                if result is not NotImplemented:
                    return result
        backend = None if known.is_cupys else checking_backend()
        if backend is None or _is_called_by_cupy():
            return (
                known.call(*args, **kwargs) if relauncher is None else relauncher.run(args, kwargs)
            )
        if known.checks_itself and not _has_safearray(args, kwargs):
            return _run_checked(backend, known, args, kwargs)
        return _run(backend, known, args, kwargs)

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


def _run(backend: Backend, known: _Known, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
    kernel = known.kernel
    given = list(args) if kwargs.get("out") is None else [*args, kwargs["out"]]
    if len(args) < kernel.nin or [x for x in given if view_of(x, backend) is None]:
        if not _has_safearray(args, kwargs):  # which would judge the call
            if CHECKS.checker is not None:
                return _run_checked(backend, known, args, kwargs)
            note_exit(_name_of(kernel))
        return known.call(*args, **kwargs)
    outs = [x for x in given[kernel.nin :] if isinstance(x, CUPY.ndarray)]
    count_call()
    call, stream = KernelCall(backend), kwargs.get("stream")
    arguments = call, kernel, args, kwargs, outs, partial(_judge_and_record, known.judge)
    if stream is None:
        result, own = enclosed(run_judged, arguments)
    else:
        with stream:
            result, own = enclosed(run_judged, arguments)
    # A reduction's next call may take two passes, which have no checks.
    known.checks_itself = call.was_checked() and known.relauncher is not None
    record(own)
    return result


def _run_checked(
    backend: Backend, known: _Known, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> object:
    """Run a kernel that should check itself. If it does not, the report lists its line."""
    count_call()
    call = KernelCall(backend)
    result = call.run(known.call, args, kwargs)
    is_empty = isinstance(result, CUPY.ndarray) and not result.size  # and so took no launch
    if not call.was_checked() and not is_empty:
        known.checks_itself = False
        note_exit(_name_of(known.kernel))
    record(call.history)
    return result


def _judge_and_record(
    judge: Repeater,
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
    # No finite number excuses anything, so 0 stands for them all and one tape serves.
    arrays = [x if isinstance(x, CUPY.ndarray) else 0 for x in inputs]
    judge.run(backend, (position, axis, *arrays, *previous, output))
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
        function = kernel.kernel
        if hasattr(function, "copy"):
            if not kwargs:
                return function(grid, block, args, 0, None, kernel.enable_cooperative_groups)
        else:
            flush_statement()
            if not _is_called_by_cupy():
                run = partial(real, kernel, grid, block, args, **kwargs)
                run_as_it_is(kernel.name, args, kwargs.get("stream"), run)
                return None
        return real(kernel, grid, block, args, **kwargs)

    return __call__
