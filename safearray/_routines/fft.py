"""Fourier transforms, each judged by the elements that it transforms."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from safearray._core.indexing import copy_into
from safearray._core.witnesses import Look
from safearray._ir.dtypes import DType, Raw
from safearray._routines.library import Call
from safearray._routines.registry import Group, implements
from safearray._status.policy import recorded_as

_OPPOSITE_NORM = {None: "forward", "backward": "forward", "forward": "backward", "ortho": "ortho"}


class _Extent(NamedTuple):
    """The axes of a transform, its length along each, and how many elements it reads there."""

    axes: list[int]
    lengths: list[int]
    reads: list[int]

    def crop(self, a: Raw) -> Raw:
        ends = dict(zip(self.axes, self.reads, strict=True))
        return a[(..., *(slice(ends.get(axis)) for axis in range(a.ndim)))]

    def fit(self, xp: Any, a: Raw) -> Raw:
        """Cropped, and padded with zeros."""
        ends = dict(zip(self.axes, self.reads, strict=True))
        shape = tuple(ends.get(axis, n) for axis, n in enumerate(a.shape))
        if shape == a.shape:
            return a  # CuPy would copy a view
        padded, kept = xp.zeros(shape, a.dtype), self.crop(a)
        padded[tuple(map(slice, kept.shape))] = kept
        return padded


def _gives_real(name: str) -> bool:
    return name.startswith(("irfft", "hfft"))


def _measure(name: str, a: Raw, s: Any, axes: Any) -> _Extent:
    """For arguments that NumPy has accepted."""
    if axes is None:
        axes = range(-(a.ndim if s is None else len(s)), 0)
    axes = [int(axis) % a.ndim for axis in axes]
    s = [None] * len(axes) if s is None else list(s)
    lengths = [a.shape[i] if n in (None, -1) else int(n) for i, n in zip(axes, s, strict=True)]
    if not _gives_real(name):
        return _Extent(axes, lengths, lengths)
    if s[-1] is None:
        lengths[-1] = 2 * (lengths[-1] - 1)
    return _Extent(axes, lengths, [*lengths[:-1], lengths[-1] // 2 + 1])


def _transform_on_gpu(xp: Any, name: str, a: Raw, extent: _Extent, norm: Any) -> Raw:
    a = extent.fit(xp, a)
    if not extent.axes:
        return a
    if name == "hfft":
        return _to_real(xp, a.conj(), extent, _OPPOSITE_NORM[norm])
    if _gives_real(name):
        return _to_real(xp, a, extent, norm)
    if name == "ihfft":
        return xp.fft.ihfft(a, None, extent.axes[0], norm)
    return getattr(xp.fft, name.rstrip("2n") + "n")(a, None, extent.axes, norm)


def _to_real(xp: Any, a: Raw, extent: _Extent, norm: Any) -> Raw:
    """NumPy ignores the imaginary parts that a real signal cannot have, and cuFFT need not."""
    *others, last = extent.axes
    length = extent.lengths[-1]
    if others or a.dtype.kind == "c":
        a = xp.fft.ifftn(a, None, others, norm) if others else a.copy()
        for position in {0} if length % 2 else {0, length // 2}:
            a.imag[(slice(None),) * last + (position,)] = 0
    return xp.fft.irfft(a, length, last, norm)


def _rehearse(function: Callable[..., Raw], a: Raw, sizes: Any, along: Any, norm: Any) -> DType:
    """NumPy's own errors and dtype, from the same transform cut down to lengths of 2."""

    def shorten(n: Any) -> Any:
        return n if n is None else min(operator.index(n), 2)

    short = list(map(shorten, sizes)) if np.iterable(sizes) else shorten(sizes)
    dtype: DType = function(
        np.ones(tuple(map(shorten, a.shape)), a.dtype), short, along, norm
    ).dtype
    return dtype


def _transform(
    function: Callable[..., Raw], a: Any, sizes: Any, along: Any, norm: Any, out: Any
) -> Any:
    """`sizes` and `along` are as `function` takes them: one of each, or a sequence."""
    call = Call(function.__name__, a)
    (a,) = call.arrays
    several = call.op.endswith(("2", "n"))
    s, axes = (sizes, along) if several else ([sizes], [along])
    if call.on_cpu:
        result = call.run(function, a, sizes, along, norm)
    elif not a.size:
        result = call.on_host(function, a, sizes, along, norm)
    else:
        dtype = _rehearse(function, a, sizes, along, norm)
        real = np.finfo(np.result_type(dtype, np.float32)).dtype
        floats = a if a.dtype.kind == "c" else call.convert(a, real)
        extent = _measure(call.op, a, s, axes)
        result = call.run(_transform_on_gpu, call.xp, call.op, floats, extent, norm)
        result = call.run(result.astype, dtype, copy=False)
    if a.size and call.backend.is_view(result, a):  # along no axes
        result = call.run(a.copy)

    def transforms(look: Look) -> list[Raw]:
        extent = _measure(call.op, a, s, axes)
        return [look(extent.crop(a), extent.axes)]

    transformed = call.finish(result, transforms)
    with recorded_as(call.op):
        return transformed if out is None else copy_into(out, transformed, "same_kind")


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
