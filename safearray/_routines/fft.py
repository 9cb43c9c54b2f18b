"""Fourier transforms, each judged by the elements that it transforms."""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from safearray._core.indexing import copy_into
from safearray._core.witnesses import along
from safearray._ir.dtypes import DType, Raw, Shape
from safearray._routines.library import Call
from safearray._routines.registry import Group, implements
from safearray._status.policy import recorded_as

_OPPOSITE_NORM = {None: "forward", "backward": "forward", "forward": "backward", "ortho": "ortho"}


class _Extent(NamedTuple):
    """The axes of a transform, its length along the last of them, and the shape that it reads."""

    axes: list[int]
    length: int
    reads: Shape

    def crop(self, a: Raw) -> Raw:
        return a if a.shape == self.reads else a[tuple(map(slice, self.reads))]

    def fit(self, xp: Any, a: Raw) -> Raw:
        """Cropped, and padded with zeros."""
        if a.shape == self.reads:
            return a
        padded, kept = xp.zeros(self.reads, a.dtype), self.crop(a)
        padded[tuple(map(slice, kept.shape))] = kept
        return padded


def _gives_real(name: str) -> bool:
    return name.startswith(("irfft", "hfft"))


def _measure(name: str, shape: Shape, s: Any, axes: Any) -> _Extent:
    """For arguments that NumPy has accepted."""
    if axes is None:
        axes = range(-len(shape if s is None else s), 0)
    axes, reads = [int(axis) % len(shape) for axis in axes], list(shape)
    if not axes:
        return _Extent(axes, 0, shape)
    for axis, n in zip(axes, () if s is None else s, strict=False):
        reads[axis] = shape[axis] if n in (None, -1) else int(n)
    length = reads[axes[-1]]
    if _gives_real(name):
        length = 2 * (length - 1) if s is None or s[-1] is None else length
        reads[axes[-1]] = length // 2 + 1
    return _Extent(axes, length, tuple(reads))


def _transform_on_gpu(xp: Any, name: str, a: Raw, extent: _Extent, norm: Any) -> Raw:
    a = extent.fit(xp, a)
    if not extent.axes:
        return a
    if name == "hfft":
        return _to_real(xp, a.conj(), extent, _OPPOSITE_NORM[norm])
    if _gives_real(name):
        return _to_real(xp, a, extent, norm)
    if len(extent.axes) == 1:
        return getattr(xp.fft, name.rstrip("2n"))(a, None, extent.axes[0], norm)
    return getattr(xp.fft, name.rstrip("2n") + "n")(a, None, extent.axes, norm)


def _to_real(xp: Any, a: Raw, extent: _Extent, norm: Any) -> Raw:
    """NumPy ignores the imaginary parts that a real signal cannot have, and cuFFT need not."""
    *others, last = extent.axes
    length = extent.length
    if others or a.dtype.kind == "c":
        a = xp.fft.ifftn(a, None, others, norm) if others else a.copy()
        for position in {0} if length % 2 else {0, length // 2}:
            a.imag[(slice(None),) * last + (position,)] = 0
    return xp.fft.irfft(a, length, last, norm)


def _shortened(n: Any) -> Any:
    return n if n is None else min(operator.index(n), 2)


@functools.lru_cache(1024, typed=True)
def _rehearse(
    function: Callable[..., Raw], dtype: DType, shape: Shape, sizes: Any, over: Any, norm: Any
) -> tuple[DType, DType]:
    """NumPy's own errors, from a transform cut down to lengths of 2. Gives two dtypes: that of
    the result, and that in which cuFFT should take the input.
    """
    result = function(np.ones(shape, dtype), sizes, over, norm).dtype
    complex_type = np.result_type(result, np.complex64)
    takes_real = function.__name__.startswith(("rfft", "ihfft"))
    return result, np.finfo(complex_type).dtype if takes_real else complex_type


def _on_gpu(call: Call, function: Callable[..., Raw], s: Any, axes: Any, norm: Any) -> Any:
    (a,) = call.arrays
    sizes = None if s is None else tuple(map(_shortened, s))
    over = None if axes is None else tuple(map(operator.index, axes))
    if over and not call.op.endswith(("2", "n")):
        sizes, over = sizes and sizes[0], over[0]  # type: ignore[assignment]
    shape = tuple([min(n, 2) for n in a.shape])
    dtype, taken = _rehearse(function, a.dtype, shape, sizes, over, norm)
    extent = _measure(call.op, a.shape, s, axes)
    data = call.convert(a, taken if extent.axes else dtype)
    result = call.run(_transform_on_gpu, call.xp, call.op, data, extent, norm)
    return result if result.dtype == dtype else call.run(result.astype, dtype), extent


def _transform(
    function: Callable[..., Raw], a: Any, sizes: Any, over: Any, norm: Any, out: Any
) -> Any:
    """`sizes` and `over` are as `function` takes them: one of each, or a sequence."""
    call = Call(function.__name__, a)
    (a,) = call.arrays
    s, axes = sizes, over
    if not call.op.endswith(("2", "n")):
        s, axes = None if sizes is None else [sizes], [over]
    extent = None
    if call.on_cpu:
        result = call.run(function, a, sizes, over, norm)
    elif not a.size:
        result = call.on_host(function, a, sizes, over, norm)
    else:
        result, extent = _on_gpu(call, function, s, axes, norm)
    if result is a:  # along no axes
        result = call.run(a.copy)

    def transforms() -> list[Any]:
        read = extent or _measure(call.op, a.shape, s, axes)
        return [along(read.crop(a), read.axes, keepdims=True)]

    transformed = call.finish(result, transforms)
    if out is None:
        return transformed
    with recorded_as(call.op):
        return copy_into(out, transformed, "same_kind")


def _along_one_axis(function: Callable[..., Raw]) -> None:
    @implements(Group.LIBRARY, function)
    def transform(a: Any, n: Any = None, axis: Any = -1, norm: Any = None, out: Any = None) -> Any:
        return _transform(function, a, n, axis, norm, out)


def _along_axes(function: Callable[..., Raw], default: Any) -> None:
    @implements(Group.LIBRARY, function)
    def transform(
        a: Any, s: Any = None, axes: Any = default, norm: Any = None, out: Any = None
    ) -> Any:
        return _transform(function, a, s, axes, norm, out)


for _name in ("fft", "ifft", "rfft", "irfft"):
    _along_one_axis(getattr(np.fft, _name))
    _along_axes(getattr(np.fft, f"{_name}2"), (-2, -1))
    _along_axes(getattr(np.fft, f"{_name}n"), None)
_along_one_axis(np.fft.hfft)
_along_one_axis(np.fft.ihfft)
