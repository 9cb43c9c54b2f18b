"""The kernels that a program or a library has written for CuPy to compile."""

from cmath import isfinite
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import FunctionType
from typing import Any, Final
from weakref import WeakKeyDictionary

from safearray._backends.protocol import Backend
from safearray._core.storage import Tracked
from safearray._interop.cupy_kernels import judge_output, run_judged
from safearray._native import Size, frame_code
from safearray._runner.coverage import note_exit
from safearray._runner.device.arrays import CUPY, checking_backend, enclosed, launch_deferred
from safearray._runner.device.cupy_api import OWN_KERNELS, is_cupys
from safearray._runner.device.functions import Judged
from safearray._runner.device.judging import record, view_of
from safearray._runner.device.repeats import new_tag, repeated
from safearray._status.activity import count_call
from safearray._status.callsite import calling_frame
from safearray._status.history import CLEAN, History

Method = Callable[..., Any]
_MOST_KERNELS: Final[Size] = 1024
_NO_OPTIONS: dict[str, Any] = {}
_specials: Any = WeakKeyDictionary()  # by the function that is fused
_judges: dict[Any, tuple[int, Any]] = {}  # by the kernel: what `repeated` takes


def judging(real: Method) -> Method:
    """For an `ElementwiseKernel` or a `ReductionKernel`, whose outputs are judged."""

    def __call__(kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
        launch_deferred()
        backend = None if kernel.name.startswith(OWN_KERNELS) else checking_backend()
        if backend is None or _is_called_by_cupy():
            return real(kernel, *args, **kwargs)
        return _run(backend, real, kernel, args, kwargs)

    return __call__


def _is_called_by_cupy() -> bool:
    frame = calling_frame()
    return frame is not None and is_cupys(frame_code(frame).co_filename)


def _run(
    backend: Backend, real: Method, kernel: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    given = list(args) if kwargs.get("out") is None else [*args, kwargs["out"]]
    if len(args) < kernel.nin or [x for x in given if view_of(x, backend) is None]:
        if not [x for x in given if isinstance(x, Tracked)]:  # which judges the call itself
            note_exit(f"cupy.{type(kernel).__name__}")
        return real(kernel, *args, **kwargs)
    outs = [x for x in given[kernel.nin :] if isinstance(x, CUPY.ndarray)]
    count_call()
    call, stream = (backend, kernel, args, kwargs, outs, _judge_and_record), kwargs.get("stream")
    if stream is None:
        return enclosed(run_judged, call, _NO_OPTIONS)[0]
    with stream:
        return enclosed(run_judged, call, _NO_OPTIONS)[0]


def _judge_and_record(
    backend: Backend,
    kernel: Any,
    inputs: list[Any],
    previous: list[Any],
    position: int,
    output: Any,
    axis: Any,
) -> History:
    if [x for x in inputs if not isinstance(x, CUPY.ndarray) and not isfinite(x)]:
        record(judge_output(backend, kernel, inputs, previous, position, output, axis))
        return CLEAN
    judge = _judges.get(kernel)
    if judge is None:
        if len(_judges) >= _MOST_KERNELS:
            _judges.clear()
        judge = _judges[kernel] = new_tag(False, False), partial(_judge, kernel)
    arrays = [x if isinstance(x, CUPY.ndarray) else 0 for x in inputs]  # any number is as good
    repeated(backend, judge[0], (position, axis, *arrays, *previous, output), _NO_OPTIONS, judge[1])
    return CLEAN


def _judge(kernel: Any, backend: Backend, args: tuple[Any, ...], _: Any) -> Any:
    position, axis, *arrays, output = args
    inputs = [
        x if isinstance(x, CUPY.ndarray) else view_of(x, backend) for x in arrays[: kernel.nin]
    ]
    record(judge_output(backend, kernel, inputs, arrays[kernel.nin :], position, output, axis))
    return output


def fusing(real: Method) -> Method:
    """For `cupy.fuse`. A NaN or an Inf that the function names is as good as an input."""
    by_constants: dict[Any, Judged] = {
        constants: Judged(real, "fuse", [], list(map(float, constants)))
        for constants in ((), ("nan",), ("inf",), ("nan", "inf"))
    }

    def __call__(fused: Any, /, *args: Any, **kwargs: Any) -> Any:
        return by_constants[_specials_in(fused.func)].run((fused, *args), kwargs)

    return __call__


def _specials_in(function: Any) -> tuple[str, ...]:
    """As in ``cp.inf`` or ``float("nan")``, or in a variable."""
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


def listing(real: Method, name: str) -> Method:
    """For a kernel that can write anywhere. The report lists the lines that launch one."""

    def __call__(kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not _is_called_by_cupy():
            note_exit(name)
        launch_deferred()
        return real(kernel, *args, **kwargs)

    return __call__
