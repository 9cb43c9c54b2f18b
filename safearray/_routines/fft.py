"""Fourier transforms, each judged by the elements that it transforms."""

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, final

import numpy as np

from safearray._backends.cpu.flags import quietly
from safearray._backends.protocol import Backend
from safearray._core.casts import copy_of, lowered_cast
from safearray._core.commit import result_of
from safearray._core.creation import as_tracked
from safearray._core.indexing import copy_into
from safearray._core.storage import Tracked, addressable
from safearray._core.witnesses import along
from safearray._ir.dtypes import DType, Raw, Shape, View, is_inexact
from safearray._ir.program import Builder, Program
from safearray._ir.rules import Family
from safearray._ir.table import OPS
from safearray._native import Size
from safearray._routines.registry import Group, implements
from safearray._status.history import CLEAN, History
from safearray._status.policy import recorded_as

_LIBRARY = Family.LIBRARY


@final
class _Transform:
    """The axes, lengths and dtypes of a transform whose arguments NumPy has accepted."""

    name: str
    axes: list[int]
    length: Size  # of the transform along the last of `axes`
    input_shape: Shape  # the array is cropped or padded to this
    dtype: DType  # of NumPy's result
    cufft_input: DType
    cufft_output: DType
    forward: bool
    gives_real: bool
    reads_floats: bool
    norm: str | None
    # cuFFT transforms two real rows of an odd length as one complex row, so that a NaN or a huge
    # value in one would spoil the other. Such rows go through the complex transform.
    avoids_pairs: bool

    def __init__(
        self,
        name: str,
        shape: Shape,
        s: Sequence[int | None] | None,
        axes: Iterable[int] | None,
        norm: str | None,
        dtype: DType,
    ) -> None:
        self.name, self.dtype, self.gives_real = name, dtype, name.startswith(("irfft", "hfft"))
        if axes is None:
            axes = range(-len(shape if s is None else s), 0)
        self.axes, reads = [axis % len(shape) for axis in axes], list(shape)
        for axis, n in zip(self.axes, s or (), strict=False):
            reads[axis] = shape[axis] if n in (None, -1) else n
        self.length = reads[self.axes[-1]] if self.axes else 1
        if self.gives_real and self.axes:
            self.length = 2 * (self.length - 1) if s is None or s[-1] is None else self.length
            reads[self.axes[-1]] = self.length // 2 + 1
        self.input_shape = tuple(reads)
        self.cufft_input = self.cufft_output = np.result_type(dtype, np.complex64)
        takes_real = name.startswith(("rfft", "ihfft"))
        has_others = any(n > 1 for axis, n in enumerate(reads) if axis not in self.axes)
        self.avoids_pairs = (takes_real or self.gives_real) and has_others and self.length % 2 == 1
        if takes_real and not self.avoids_pairs:
            self.cufft_input = np.finfo(self.cufft_output).dtype
        elif self.gives_real and not self.avoids_pairs:
            self.cufft_output = np.finfo(self.cufft_input).dtype
        # The Hermitian transforms are the real ones of the other direction, conjugated.
        self.forward = name.startswith(("fft", "rfft", "ihfft"))
        opposite = {None: "forward", "backward": "forward", "forward": "backward"}
        self.norm = opposite.get(norm, norm) if name.endswith("hfft") else norm

    def crop(self, view: View) -> View:
        return view if view.shape == self.input_shape else view[tuple(map(slice, self.input_shape))]

    def on_gpu(self, backend: Backend, view: View) -> View:
        if view.shape != self.input_shape or self.gives_real:  # cuFFT's C2R overwrites its input
            view = self._fitted(backend, view)
        elif view.dtype != self.cufft_input:
            view = _converted(backend, view, self.cufft_input)
        if self.name == "hfft":
            view = _conjugated(backend, view)
        if self.gives_real and self.avoids_pairs:
            view = self._along_last(backend, self._mirrored(backend, view))
            view = _converted(backend, backend.adopt(backend.expose(view).real), self.dtype)
        elif self.gives_real:
            view = self._along_last(backend, self._made_hermitian(backend, view))
        elif len(self.axes) == 1:
            view = self._along_last(backend, view)
        else:
            name = "fft" if self.avoids_pairs else self.name.rstrip("2n")
            view = self._by_cupy(backend, name + "n", view, self.axes)
        if self.avoids_pairs and not self.gives_real:
            view = _converted(backend, view[self._key(slice(self.length // 2 + 1))], view.dtype)
        if self.name == "ihfft":
            view = _conjugated(backend, view)
        return view if view.dtype == self.dtype else _converted(backend, view, self.dtype)

    def _fitted(self, backend: Backend, view: View) -> View:
        """Return a copy of `view` for cuFFT, cropped or zero-padded to `input_shape`."""
        kept = self.crop(view)
        if kept.shape == self.input_shape:
            return _converted(backend, kept, self.cufft_input)
        padded = backend.zeros(self.input_shape, self.cufft_input, "C")
        part = padded[tuple(map(slice, kept.shape))]
        lowered_cast(kept.dtype, self.cufft_input).on(backend).run([kept], [part], None, "K")
        return padded

    def _by_cupy(self, backend: Backend, name: str, view: View, axes: list[int]) -> View:
        function = getattr(backend.xp.fft, name)
        if backend.is_recording():
            with backend.planning():  # CuPy makes a plan only as it runs it
                function(backend.expose(view), None, axes, self.norm)
        return backend.adopt(function(backend.expose(view), None, axes, self.norm))

    def _made_hermitian(self, backend: Backend, view: View) -> View:
        """Invert all axes but the last, and zero the imaginary parts that a real signal lacks.

        NumPy ignores those parts, and cuFFT need not.
        """
        if len(self.axes) > 1:
            view = self._by_cupy(backend, "ifftn", view, self.axes[:-1])
        ends = slice(1) if self.length % 2 else slice(None, None, self.length // 2)
        parts = backend.adopt(backend.expose(view).imag)
        backend.copy_plan(parts.dtype).fill(parts, self._key(ends), parts.dtype.type(0))
        return view

    def _mirrored(self, backend: Backend, view: View) -> View:
        """The whole spectrum along the last of the axes, from its first half."""
        half, shape = self._made_hermitian(backend, view), list(view.shape)
        kept, shape[self.axes[-1]] = shape[self.axes[-1]], self.length
        spectrum = backend.zeros(tuple(shape), view.dtype, "C")
        first, rest = spectrum[self._key(slice(kept))], spectrum[self._key(slice(kept, None))]
        lowered_cast(view.dtype, view.dtype).on(backend).run([half], [first], None, "K")
        if rest.size:
            conjugating = backend.map_plan(_lower(np.conjugate, view.dtype))
            conjugating.run([half[self._key(slice(None, 0, -1))]], [rest], None, "K")
        return spectrum

    def _key(self, part: slice) -> tuple[slice, ...]:
        """A key for a part of the last of the axes."""
        return (*[slice(None)] * self.axes[-1], part)

    def _along_last(self, backend: Backend, view: View) -> View:
        axis: Size = self.axes[-1]
        order = None
        if axis != view.ndim - 1:
            order = list(range(view.ndim))
            order[axis], order[-1] = order[-1], axis
            view = view.transpose(order)
        view = backend.transform_rows(view, self.length, self.cufft_output, self.forward)
        if self.norm == "ortho" or self.forward == (self.norm == "forward"):
            power = -0.5 if self.norm == "ortho" else -1.0
            factor = np.finfo(self.cufft_output).dtype.type(float(self.length) ** power)
            parts = backend.adopt(backend.expose(view).view(factor.dtype))
            backend.map_plan(_lower(np.multiply, factor.dtype)).run(
                [parts, factor], [parts], None, "K"
            )
        return view if order is None else view.transpose(order)


@functools.cache
def _lower(ufunc: np.ufunc, dtype: DType) -> Program:
    """Lower a ufunc with no fault rule, since the transform is judged as a whole."""
    builder = Builder([dtype] * ufunc.nin)
    return builder.finish(builder.step(OPS[ufunc], range(ufunc.nin), [dtype], None, ""))


def _conjugated(backend: Backend, view: View) -> View:
    return backend.map_plan(_lower(np.conjugate, view.dtype)).run([view], None, None, "C").result


def _converted(backend: Backend, view: View, dtype: DType) -> View:
    return lowered_cast(view.dtype, dtype).on(backend).run([view], None, None, "C").result


def _shortened(n: int | None) -> Any:
    return n if n is None else min(n, 2)


@functools.lru_cache(256)
def _describe(
    function: Callable[..., Raw],
    dtype: DType,
    shape: Shape,
    sizes: Any,
    over: Any,
    norm: str | None,
) -> Any:
    """Describe a call. NumPy's errors and dtype come from a trial with lengths cut down to 2."""
    name, sample = function.__name__, np.ones(tuple(map(_shortened, shape)), dtype)
    if name.endswith(("2", "n")):
        result = function(sample, sizes and tuple(map(_shortened, sizes)), over, norm)
    else:
        result = function(sample, _shortened(sizes), over, norm)
        sizes, over = None if sizes is None else (sizes,), (over,)
    transform = _Transform(name, shape, sizes, over, norm, result.dtype)
    transform.reads_floats = is_inexact(dtype)
    return transform


def _as_integers(option: Any) -> Any:
    """Make an option hashable: None, an int, or a tuple of those."""
    if option is None or type(option) is int:
        return option
    if np.iterable(option):
        return tuple([None if each is None else operator.index(each) for each in option])
    return operator.index(option)


def _transform(
    function: Callable[..., Raw], a: object, sizes: Any, over: Any, norm: str | None
) -> Tracked:
    """Run and judge NumPy's transform `function`. `sizes` is its `n` or `s`, `over` its axes."""
    x: Tracked = as_tracked(a)
    backend, view = x._storage.backend, addressable(x)
    sizes, over = _as_integers(sizes), _as_integers(over)
    transform: _Transform | None = None
    if backend.on_host:
        result = quietly(function, view, sizes, over, norm)
    elif not view.size:  # which cuFFT refuses
        result = function(np.empty(view.shape, view.dtype), sizes, over, norm)
        result = backend.adopt(backend.from_host(result))
    else:
        transform = _describe(function, view.dtype, view.shape, sizes, over, norm)
        with backend.current():
            result = transform.on_gpu(backend, view) if transform.axes else view
    if result is view:  # there were no axes to transform
        return copy_of(x)  # type: ignore[no-any-return]
    own: History = CLEAN
    if backend.may_be_faulty(result):
        transform = transform or _describe(function, view.dtype, view.shape, sizes, over, norm)
        read = along(transform.crop(view), transform.axes, True)
        own = backend.judge(
            result, [read] if transform.reads_floats else [], _LIBRARY, transform.name
        )
    return result_of(result, backend, x._storage.history, own)


def _into(out: object, result: Tracked, name: str) -> Any:
    with recorded_as(name):
        return copy_into(out, result, "same_kind")


def _along_one_axis(function: Callable[..., Raw]) -> None:
    def transform(
        a: Any, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None
    ) -> Any:
        result = _transform(function, a, n, axis, norm)
        return result if out is None else _into(out, result, function.__name__)

    implements(Group.LIBRARY, function)(transform)


def _along_axes(function: Callable[..., Raw], default: Sequence[int] | None) -> None:
    def transform(
        a: Any,
        s: Sequence[int] | None = None,
        axes: Sequence[int] | None = default,
        norm: str | None = None,
        out: Any = None,
    ) -> Any:
        result = _transform(function, a, s, axes, norm)
        return result if out is None else _into(out, result, function.__name__)

    implements(Group.LIBRARY, function)(transform)


for _name in ("fft", "ifft", "rfft", "irfft"):
    _along_one_axis(getattr(np.fft, _name))
    _along_axes(getattr(np.fft, f"{_name}2"), (-2, -1))
    _along_axes(getattr(np.fft, f"{_name}n"), None)
_along_one_axis(np.fft.hfft)
_along_one_axis(np.fft.ihfft)
