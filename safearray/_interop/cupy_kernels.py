"""Kernels of CuPy's that NumPy has no name for: CuPy runs them, and each output is judged."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from safearray._backends.kernel_calls import KernelCall
from safearray._backends.protocol import Backend
from safearray._core import devices
from safearray._core.bind import as_target, device_mismatch, unwrap
from safearray._core.commit import commit, deliver
from safearray._core.devices import CPU
from safearray._core.storage import Tracked
from safearray._core.witnesses import along, judge, whole
from safearray._interop.cupy_hooks import Kernel, is_reduction, may_keep_outputs, raw_positions
from safearray._ir.dtypes import Raw, is_inexact
from safearray._ir.rules import Family
from safearray._ir.witness import Witness
from safearray._status.history import CLEAN, History, merge

_INEXACT = float, complex, np.inexact
_ZERO = np.int64(0)


def call_kernel(kernel: Kernel, /, *args: Any, **kwargs: Any) -> Any:
    """Call a CuPy kernel, so that its outputs are checked and inherit the inputs' history.

    An ``ElementwiseKernel`` that is given a SafeArray comes here by itself, but CuPy drops
    ``size``, ``stream`` and ``block_size`` on the way. A ``ReductionKernel`` does not come here.

    Parameters
    ----------
    kernel : cupy.ElementwiseKernel or cupy.ReductionKernel
        The kernel to call.
    *args, **kwargs
        The kernel's own arguments.

    Returns
    -------
    SafeArray or tuple of SafeArray
        What the kernel returns. An output that was passed in is returned as it is.
    """
    if not hasattr(kernel, "nin"):
        raise TypeError(f"expected an ElementwiseKernel or a ReductionKernel, got {kernel!r}")
    out = kwargs.get("out")
    given = _arrays([*args[kernel.nin :], *(out if isinstance(out, tuple) else [out])])
    inputs = _arrays([*args[: kernel.nin], kwargs.get("_where")])
    backend, inherited = _locate(kernel, inputs, given)
    for x in _arrays(args) + given:  # the kernel may write to any `raw` parameter
        if not isinstance(x, np.ndarray) and not (isinstance(x, Tracked) and x._backend.on_host):
            as_target(x)
    raws, options = _raw(args), {name: _raw(value) for name, value in kwargs.items()}
    with backend.current(), options.pop("stream", None) or contextlib.nullcontext():
        call = KernelCall(backend)
        result, own = run_judged(call, kernel, raws, options, _raw(tuple(given)), judge_output)
        commit(tuple(given), inherited, own)

        def returned(data: Raw) -> Any:
            same = [each for each in given if _raw(each) is data]
            return same[0] if same else deliver(data, backend, inherited, own)

        if isinstance(result, tuple):
            return tuple(map(returned, result))
        return None if result is None else returned(result)


def _arrays(values: Iterable[Any]) -> list[Any]:
    return [x for x in values if isinstance(x, Tracked | np.ndarray) or devices.is_device_array(x)]


def _raw(x: object) -> Any:
    if isinstance(x, tuple):
        return tuple(map(_raw, x))
    data = x._raw if isinstance(x, Tracked) else x
    return data[()] if isinstance(data, np.ndarray) else data


def _locate(kernel: Kernel, inputs: list[Any], outputs: list[Any]) -> tuple[Backend, History]:
    """Return the GPU on which the kernel will run, and the history of its inputs."""
    backend = unwrap([*inputs, *outputs])[0]
    if backend.on_host:
        raise TypeError(
            f"the CuPy kernel {kernel.name} needs arrays on a GPU; use x.to_device('cuda')"
        )
    if any(unwrap([out])[0].on_host for out in outputs):
        raise device_mismatch(backend, CPU)
    return backend, unwrap(inputs)[2]


def run_judged(
    call: KernelCall,
    kernel: Kernel,
    args: Sequence[Any],
    options: dict[str, Any],
    outs: Sequence[Raw],
    judging: Callable[..., History],
) -> tuple[Any, History]:
    """Run a kernel, and return its result and its faults. `judging` is like `judge_output`.

    It is not called if the kernel has checked itself.
    """
    backend, judged = call.backend, [out for out in outs if is_inexact(out.dtype)]
    inputs = [_evidence(backend, x, outs if judged else ()) for x in args[: kernel.nin]]
    before = [out.copy() for out in judged] if judged and may_keep_outputs(kernel, options) else []
    result = call.run(kernel, args, options)
    if call.was_checked():
        return result, call.history
    results = outs if result is None else result if isinstance(result, tuple) else [result]
    own = CLEAN
    for position, output in enumerate(results, kernel.nin):
        if is_inexact(output.dtype):
            previous = [before[at] for at in range(len(before)) if judged[at] is output]
            axis = options.get("axis")
            own = merge(own, judging(backend, kernel, inputs, previous, position, output, axis))
    return result, own


def judge_output(
    backend: Backend,
    kernel: Kernel,
    inputs: list[Raw],
    previous: list[Raw],
    position: int,
    output: Raw,
    axis: object,
) -> History:
    """Return the faults in the output at `position`. `previous` may hold its earlier values."""
    witnesses = _witnesses(backend, kernel, inputs, previous, position, output, axis)
    return judge(backend, output, witnesses.copy, Family.LIBRARY, kernel.name)


def _evidence(backend: Backend, x: Any, outs: Sequence[Raw]) -> Raw:
    """Return an input as a witness: a copy, if the kernel could overwrite it through `outs`."""
    if not devices.is_device_array(x):
        return np.asarray(x)[()] if isinstance(x, _INEXACT) else _ZERO
    for out in outs:
        if is_inexact(x.dtype) and backend.overlaps(x, out):
            return x.copy()
    return x


def _witnesses(
    backend: Backend,
    kernel: Kernel,
    inputs: list[Raw],
    previous: list[Raw],
    position: int,
    output: Raw,
    axis: object,
) -> list[Any]:
    """Return one output's witnesses. The kernel may reach any element of a `raw` parameter."""
    raw = raw_positions(kernel)
    is_whole = [position in raw or i in raw or not x.ndim for i, x in enumerate(inputs)]
    found = [whole(x) for x, entire in zip(inputs, is_whole, strict=True) if entire]
    aligned = [x for x, entire in zip(inputs, is_whole, strict=True) if not entire]
    parts = _reduced(backend, aligned, axis, output) if is_reduction(kernel) else aligned
    return [*found, *parts, *previous]


def _reduced(backend: Backend, inputs: list[Raw], axis: Any, output: Raw) -> Iterator[Witness]:
    axes = axis if np.iterable(axis) else [axis]
    for x in backend.xp.broadcast_arrays(*inputs):
        yield whole(x) if axis is None else along(x, axes, keepdims=output.ndim == x.ndim)
