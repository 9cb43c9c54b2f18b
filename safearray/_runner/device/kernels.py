"""The kernels that a program or a library has written for CuPy to compile."""

import contextlib
from collections.abc import Callable
from typing import Any

from safearray._core.storage import Tracked
from safearray._interop.cupy_kernels import run_judged
from safearray._runner import coverage
from safearray._runner.device import cupy_api
from safearray._runner.device.arrays import CUPY, checking_backend, enclosed, launch_deferred
from safearray._runner.device.judging import record, view_of
from safearray._status.activity import count_call
from safearray._status.callsite import calling_frame

Method = Callable[..., Any]


def judging(real: Method) -> Method:
    """For an `ElementwiseKernel` or a `ReductionKernel`, whose outputs are judged."""

    def __call__(kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
        launch_deferred()
        backend = None if kernel.name.startswith(cupy_api.OWN_KERNELS) else checking_backend()
        frame = calling_frame()
        if backend is None or (frame is not None and cupy_api.is_cupys(frame.f_code.co_filename)):
            return real(kernel, *args, **kwargs)
        given = (
            [*args, *[kwargs["out"]] * (kwargs.get("out") is not None)] if "out" in kwargs else args
        )
        if len(args) < kernel.nin or any(view_of(x, backend) is None for x in given):
            if not any(isinstance(x, Tracked) for x in given):  # which judges the call itself
                coverage.note_exit(f"cupy.{type(kernel).__name__}")
            return real(kernel, *args, **kwargs)
        outs = [x for x in given[kernel.nin :] if isinstance(x, CUPY.ndarray)]
        count_call()
        with kwargs.get("stream") or contextlib.nullcontext():
            result, own = enclosed(run_judged, (backend, kernel, args, kwargs, outs), {})
        record(own)
        return result

    return __call__


def listing(real: Method, name: str) -> Method:
    """For a kernel that can write anywhere. The report lists the lines that launch one."""

    def __call__(kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
        frame = calling_frame()
        if frame is not None and not cupy_api.is_cupys(frame.f_code.co_filename):
            coverage.note_exit(name)
        launch_deferred()
        return real(kernel, *args, **kwargs)

    return __call__
