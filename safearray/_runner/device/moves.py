"""Joins and rolls CuPy's arrays from a tape, and makes arrays of its numbers.

These only move values. CuPy's own functions work out their slices in Python at every call.
"""

import itertools
from functools import partial
from typing import Any, Final

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from safearray._backends.protocol import Backend
from safearray._ir.as_cupy import lower_copy
from safearray._ir.dtypes import Shape, View
from safearray._native import Size
from safearray._runner.device.arrays import CUPY, as_operand, call_settled, launching_backend
from safearray._runner.device.copies import copy_into
from safearray._runner.device.cupy_api import Method
from safearray._runner.device.functions import Handler
from safearray._runner.device.repeats import Repeater, is_being_taped
from safearray._runner.device.unchecked import run_unchecked

_MOST_PARTS: Final[Size] = 8  # with more, CuPy joins them in one launch
_WHOLE_AXIS = slice(None)
_DEFAULT_DTYPES: dict[type, Any] = {
    float: np.dtype(float),
    int: np.dtype(int),
    np.float32: np.dtype(np.float32),
    np.float64: np.dtype(float),
}
_FLOATS: dict[int, Any] = {  # by the id of a type or of its dtype, which then has no metadata
    id(name): np.dtype(kind) for kind in (np.float32, np.float64) for name in (kind, np.dtype(kind))
}


class Join(Handler):
    """Serves `concatenate`, or `stack` if it `adds_axis`."""

    _real: Method
    _repeater: Repeater

    def __init__(self, adds_axis: bool, real: Method) -> None:
        self._real, self._repeater = real, Repeater(partial(_join, adds_axis), False, False)

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
        is_plain: bool = 0 < len(args) <= 2 and type(args[0]) in (list, tuple)
        axis = args[1] if len(args) > 1 else 0
        for name in kwargs:
            value = kwargs[name]
            if name == "axis" and len(args) == 1:
                axis = value
            elif name == "casting":
                is_plain = is_plain and type(value) is str and value == "same_kind"
            else:
                is_plain = is_plain and name in ("out", "dtype") and value is None
        backend = launching_backend() if is_plain and len(args[0]) <= _MOST_PARTS else None
        result = None if backend is None else self._repeater.run(backend, (axis, *args[0]))
        return call_settled(self._real, args, kwargs) if result is None else result


def _join(adds_axis: bool, backend: Backend, args: tuple[Any, ...], _: object) -> object:
    axis, parts = args[0], _sources(backend, args[1:])
    if not parts or type(axis) is not int:
        return None
    ndim: Size = parts[0].ndim + adds_axis
    if not -ndim <= axis < ndim:
        return None
    before = (_WHOLE_AXIS,) * normalize_axis_index(axis, ndim)
    axis = len(before)
    if adds_axis:
        parts = [part[(*before, None)] if part.ndim == ndim - 1 else None for part in parts]
    if [part for part in parts if part is None or part.ndim != ndim]:
        return None
    if len({(part.shape[:axis], part.shape[axis + 1 :]) for part in parts}) > 1:
        return None
    ends = list(itertools.accumulate([part.shape[axis] for part in parts], initial=0))
    shape = *parts[0].shape[:axis], ends[-1], *parts[0].shape[axis + 1 :]
    keys = [(*before, slice(ends[n], ends[n + 1])) for n in range(len(parts))]
    return _assembled(backend, shape, parts, keys)


class Roll(Handler):
    """Serves `roll`, which is also behind `fftshift`."""

    _real: Method
    _repeater: Repeater

    def __init__(self, real: Method) -> None:
        self._real, self._repeater = real, Repeater(_roll, False, False)

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
        backend = launching_backend() if args else None
        result = None if backend is None else self._repeater.run(backend, args, kwargs)
        return call_settled(self._real, args, kwargs) if result is None else result


def _roll(backend: Backend, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
    sources, names = _sources(backend, args[:1]), ("shift", "axis")[len(args) - 1 :]
    if not sources or len(args) > 3 or set(kwargs) != set(names):
        return None
    source = sources[0]
    shifts, axes = [_integers(x) for x in (*args[1:], *[kwargs[name] for name in names])]
    if not shifts or not axes or not source.flags.c_contiguous:  # CuPy keeps any other order
        return None
    if (
        len(shifts) not in (1, len(axes))
        or not -source.ndim <= min(axes) <= max(axes) < source.ndim
    ):
        return None
    offsets = [0] * source.ndim
    for place in range(len(axes)):
        offsets[axes[place]] += shifts[place % len(shifts)]
    cuts = [_cut(offsets[axis] % source.shape[axis]) for axis in range(source.ndim)]
    pieces = [tuple(zip(*piece, strict=True)) for piece in itertools.product(*cuts)]
    parts, keys = [source[piece[0]] for piece in pieces], [piece[1] for piece in pieces]
    return _assembled(backend, source.shape, parts, keys)


def _integers(option: Any) -> list[int] | None:
    items = option if type(option) in (list, tuple) else [option]
    return [int(x) for x in items] if set(map(type, items)) <= {int, np.int64} else None


def _cut(offset: int) -> list[tuple[slice, slice]]:
    """Where each piece of a rolled axis comes from, and where it goes."""
    if not offset:
        return [(_WHOLE_AXIS, _WHOLE_AXIS)]
    return [(slice(-offset), slice(offset, None)), (slice(-offset, None), slice(offset))]


def _sources(backend: Backend, arrays: tuple[Any, ...]) -> list[View] | None:
    """The views of some arrays of one dtype, but only while taping: CuPy is as quick otherwise."""
    operands = [as_operand(array, backend) for array in arrays] if is_being_taped() else []
    views = [x._lazy_view for x in operands if x is not None]
    dtypes = {view.dtype for view in views}
    # CuPy copies a boolean's byte as it is, even if that is not 0 or 1.
    is_plain: bool = len(views) == len(arrays) and len(dtypes) == 1 and views[0].dtype.kind != "b"
    return views if is_plain else None


def _assembled(backend: Backend, shape: Shape, parts: list[View], keys: list[Any]) -> object:
    dtype = parts[0].dtype
    whole = backend.empty(shape, dtype, "C")
    for place in range(len(parts)):
        run_unchecked(backend, lower_copy(dtype, dtype), [parts[place]], whole[keys[place]])
    return backend.owning_array(whole)


class FromNumber(Handler):
    """Serves `array` and `asarray` of a number, by which libraries bring their constants over."""

    _real: Method

    def __init__(self, real: Method) -> None:
        self._real = real

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
        dtype = _DEFAULT_DTYPES.get(type(args[0])) if 0 < len(args) <= 2 else None
        if dtype is not None:
            wanted = args[1] if len(args) > 1 else None
            for name in kwargs:
                if name == "dtype" and len(args) == 1:
                    wanted = kwargs[name]
                elif name != "copy" or kwargs[name] is not None:
                    dtype = None
            if dtype is not None and wanted is not None:
                dtype = None if type(args[0]) is int else _FLOATS.get(id(wanted))
        if dtype is not None:
            result = CUPY.ndarray((), dtype)
            if copy_into(args[0], result):
                return result
        return self._real(*args, **kwargs)
