"""Repeats the call of cuFFT that CuPy made for an earlier Fourier transform.

CuPy takes several times as long to choose a plan as cuFFT does to launch it. The plan is CuPy's
own, from its cache, and so are the results.
"""

import math
from collections.abc import Callable
from threading import local
from types import ModuleType
from typing import Any, Final, final

from safearray._native import Size, unchecked
from safearray._runner.device.arrays import CUPY
from safearray._runner.device.cupy_api import FORWARD, CupyArray, Method, fft_settings, length_of

_MOST_SIGNATURES: Final[Size] = 256  # of one function
_SEEN_ONCE = object()  # the next call is listened to
_UNREPEATABLE = object()
_thread = local()  # its `calls` is the list of a call that is being listened to


def heard(real: Method) -> Method:
    """Wrap the method by which a plan runs."""

    def fft(plan: object, a: object, out: object, direction: object) -> object:
        calls: list[Any] | None = getattr(_thread, "calls", None)
        if calls is not None:
            calls.append((plan, a, out, direction))
        return real(plan, a, out, direction)

    return fft


@final
class Transform:
    """The steps of one call: prepare the input, run a plan, and scale its output."""

    key: object  # of the plan, in CuPy's cache
    direction: object
    source: tuple[Any, ...] | None  # the shape, dtype and order of the input's copy, if it has one
    kept: tuple[slice, ...] | None  # the part of the input that is left, if it is cut or padded
    header: bytes | None  # of the output, unless that overwrites the input
    dtype: object
    size: Size  # of the output, in bytes
    divisor: object  # or None

    def run(self, cupy: Any, plan: Any, a: Any) -> object:
        if self.source is not None and self.kept is not None:
            given, a = a, cupy.zeros(*self.source)
            a[self.kept] = given[self.kept]
        elif self.source is not None:
            a = a.astype(self.source[1], self.source[2])
        out = a
        if self.header is not None:
            out = CUPY.array_from(self.header, self.dtype, CUPY.allocate(self.size))
        plan.fft(a, out, self.direction)
        if self.divisor is not None:
            out /= self.divisor
        return out


@final
class Transformer:
    """Calls one of CuPy's transforms, such as `fft2`. Its array must come first, by position."""

    _real: Method
    _cupy: ModuleType
    _place_of_norm: Size
    _settings: Callable[[], object] | None
    _known: dict[object, object]  # a `Transform` or one of the two marks, for each kind of call

    def __init__(self, real: Method, parameters: list[str], cupy: ModuleType) -> None:
        self._real, self._cupy, self._place_of_norm = real, cupy, parameters.index("norm")
        self._settings, self._known = None, {}

    def __call__(self, /, *args: Any, **kwargs: Any) -> object:
        is_array: bool = len(args) > 0 and type(args[0]) is CUPY.ndarray
        signature = CUPY.signature_of(0, args, kwargs) if is_array else None
        if signature is None:
            return self._real(*args, **kwargs)
        if self._settings is None:  # only now, since it loads cuFFT
            self._settings = fft_settings(self._cupy)
        settings = self._settings()
        if settings is None:
            return self._real(*args, **kwargs)
        kind = signature, settings, args[0].base is None, CUPY.current_device()
        known = self._known.get(kind)
        if type(known) is Transform:
            plan = self._cupy.fft.config.get_plan_cache().get(unchecked(Transform, known).key)
            if plan is not None:
                return unchecked(Transform, known).run(self._cupy, plan, args[0])
        elif known is _SEEN_ONCE:
            return self._listened(kind, args, kwargs)
        elif known is None:
            if len(self._known) >= _MOST_SIGNATURES:
                self._known.clear()
            self._known[kind] = _SEEN_ONCE
        return self._real(*args, **kwargs)

    def _listened(self, kind: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
        calls: list[Any] = []
        outer = getattr(_thread, "calls", None)
        try:
            _thread.calls = calls
            result = self._real(*args, **kwargs)
        finally:
            _thread.calls = outer
        transform: Transform | None = None
        if len(calls) == 1 and calls[0][2] is result:  # so no axes were swapped
            norm = kwargs.get("norm")
            if len(args) > self._place_of_norm:
                norm = args[self._place_of_norm]
            transform = _transform_of(self._cupy, args[0], calls[0], norm)
        self._known[kind] = _UNREPEATABLE if transform is None else transform
        return result


def _transform_of(
    cupy: Any, given: CupyArray, call: tuple[Any, ...], norm: object
) -> Transform | None:
    plan, source, out, direction = call
    keys = [key for key, node in cupy.fft.config.get_plan_cache() if node.plan is plan]
    header = CUPY.header_of(out)
    if not keys or header is None or (given.dtype.kind == "c" and source.dtype.kind != "c"):
        return None  # CuPy warns of the last each time
    transform: Transform = Transform.__new__(Transform)
    transform.key, transform.direction = keys[0], direction
    transform.source = transform.kept = transform.divisor = None
    if source is not given:
        if source.base is not None or source.flags.c_contiguous != out.flags.c_contiguous:
            return None
        has_either_order: bool = source.flags.c_contiguous and source.flags.f_contiguous
        if out is source and source.ndim > 1 and has_either_order:  # the strides would tell
            return None
        transform.source = source.shape, source.dtype, "C" if source.flags.c_contiguous else "F"
    if source.shape != given.shape:
        pairs = zip(source.shape, given.shape, strict=True)
        transform.kept = tuple([slice(min(pair)) for pair in pairs])
    transform.header = None if out is source else header
    transform.dtype, transform.size = out.dtype, out.nbytes
    if norm == "ortho":
        transform.divisor = math.sqrt(length_of(plan))
    elif (norm == "forward") == (direction == FORWARD):
        transform.divisor = length_of(plan)
    return transform
