"""The binder: picks the device on which a call runs, and unwraps its operands."""

from collections.abc import Sequence
from typing import Any, final

import numpy as np
from numpy import generic, ndarray

from safearray._backends.protocol import Backend
from safearray._backends.views import dtype_of, is_writeable
from safearray._core.creation import SEQUENCES, adopt, from_literal
from safearray._core.defer.operations import Deferred, deferred
from safearray._core.defer.recorder import recorder_of
from safearray._core.devices import CPU, default_backend, is_device_array, is_device_type
from safearray._core.nesting import descend
from safearray._core.plans import NO_PARTS, Key
from safearray._core.storage import Tracked, before_writing, outline, ready, tracked
from safearray._ir.dtypes import PYTHON_SCALARS, SCALAR_TYPES, Raw, Shape, require_supported
from safearray._native import Size, acyclic, pooled
from safearray._status.history import CLEAN, History, merge

_scalar_types: dict[type, None] = dict.fromkeys(SCALAR_TYPES)
_NUMPY_OVERRIDE = ndarray.__array_ufunc__


@final
@acyclic
@pooled
class Bound:
    backend: Backend
    inherited: History
    key: Key  # the kinds of the inputs


def bind(operands: list[Any], inputs: Size, sources: Size) -> Bound:
    """Replace each operand, in place, by its view. A scalar stays as it is.

    The first few are `inputs`, and the first few `sources` of the result's history. The rest only
    help to pick the device. A 0-d array on the CPU stays there, whatever the device.
    """
    return bind_on(place(operands), operands, inputs, sources, None)


def place(operands: list[Any]) -> Backend:
    """Make each operand, in place, a SafeArray that can serve on one device, or a scalar."""
    backend = _common_backend(operands)
    return _place(operands) if backend is None else backend


def bind_on(
    backend: Backend, operands: list[Any], inputs: Size, sources: Size, operation: Deferred | None
) -> Bound:
    """As `bind`, once they are placed. Those of a deferred `operation` may stay deferred."""
    bound: Bound = Bound.__new__(Bound)
    key: Key = NO_PARTS
    inherited: History = CLEAN
    for position in range(len(operands)):
        x = tracked(operands[position])
        if x is not None:
            if operation is None:
                ready(x)
                operands[position] = x._form
            else:
                operands[position] = recorder_of(operation).operand(operation, x)
            if position < sources and x._home.history is not CLEAN:
                inherited = merge(inherited, x._home.history)
            if position < inputs:
                waiting = deferred(x._form)
                key = key.then(dtype_of(x._form) if waiting is None else waiting.dtype)
        elif position < inputs:
            key = key.then(type(operands[position]))
    bound.backend, bound.inherited, bound.key = backend, inherited, key
    return bound


def bind_to(target: Tracked, operands: list[Any]) -> Bound:
    """Bind the operands of an operation that must run where the last of them, `target`, lives."""
    bound = bind(operands, len(operands), len(operands) - 1)
    if bound.backend is not target._home.backend:
        raise device_mismatch(bound.backend, target._home.backend)
    return bound


def _common_backend(operands: list[Any]) -> Backend | None:
    """None unless they are all SafeArrays on one device, or scalars."""
    backend: Backend | None = None
    for operand in operands:
        x = tracked(operand)
        if x is None:
            if not _is_plain_scalar(operand):
                return None
        elif backend is None:
            backend = x._home.backend
        elif backend is not x._home.backend:
            return None
    return CPU if backend is None else backend


def _is_plain_scalar(x: Any) -> bool:
    return type(x) is float or type(x) is int or type(x) in _scalar_types


def _place(operands: list[Any]) -> Backend:
    has_lists = False
    for position in range(len(operands)):
        x = operands[position]
        if isinstance(x, generic):
            require_supported(x.dtype)
        elif is_scalar(x):  # perhaps an enum member
            operands[position] = x if type(x) in PYTHON_SCALARS else np.asarray(x).item()
        elif isinstance(x, SEQUENCES):
            has_lists = True
        else:
            operands[position] = adopt(x)
    backend = _first_device(operands)
    if backend is CPU and has_lists:
        operands[:] = [from_literal(x, None, None) if holds_device(x) else x for x in operands]
        backend = _first_device(operands)
        if not [x for x in operands if isinstance(x, Tracked)]:
            backend = default_backend()  # lists, with no array to follow
    for position in range(len(operands)):
        if isinstance(operands[position], SEQUENCES):
            operands[position] = from_literal(operands[position], None, backend)
        if isinstance(operands[position], Tracked):
            array: Tracked = operands[position]
            home = array._home.backend
            if home is not backend and (home is not CPU or array._form.ndim):
                raise device_mismatch(backend, home)
    return backend


def _first_device(operands: list[Any]) -> Backend:
    for operand in operands:
        if _is_off_host(operand):
            x: Tracked = operand
            return x._home.backend
    return CPU


def _is_off_host(x: Any) -> bool:
    return isinstance(x, Tracked) and x._home.backend is not CPU


def holds_device(x: Any) -> bool:
    for part in x if isinstance(x, (list, tuple)) else ():
        if type(part) not in PYTHON_SCALARS and (
            _is_off_host(part) or descend(holds_device, part) or is_device_array(part)
        ):
            return True
    return False


def unwrap(operands: Sequence[Any]) -> tuple[Backend, list[Any], History]:
    """Bind for a library: the backend, NumPy's or CuPy's arrays, and their joint history."""
    given = list(operands)
    backend = place(given)
    raws = [x._raw if isinstance(x, Tracked) else x for x in given]
    return backend, raws, bind_on(backend, given, 0, len(given), None).inherited


def unwrap_for(target: Tracked, operands: Sequence[Any]) -> tuple[list[Any], History]:
    """As `unwrap`, for an operation that must run where `target` lives."""
    backend, raws, history = unwrap([target, *operands])
    if backend is not target._home.backend:
        raise device_mismatch(backend, target._home.backend)
    return raws[1:], history


def is_scalar(x: Any) -> bool:
    return isinstance(x, (float, int, complex, generic))


def is_ordinary(x: Any) -> bool:
    """Whether `x` is of the few types that most operands have, none of which wants a turn."""
    return tracked(x) is not None or _is_plain_scalar(x) or type(x) is ndarray


def are_ordinary(arguments: tuple[Any, ...]) -> bool:
    for x in arguments:
        if not is_ordinary(x):
            return False
    return True


def is_foreign(x: Any) -> bool:
    """Whether `x` is another library's array, which should get its turn at an operation."""
    return not is_ordinary(x) and is_foreign_type(type(x))


def is_foreign_type(kind: type) -> bool:
    if issubclass(kind, Tracked) or kind is tuple or kind is list:
        return False
    if getattr(kind, "__array_ufunc__", _NUMPY_OVERRIDE) is _NUMPY_OVERRIDE:
        return False
    return not is_device_type(kind)


def any_foreign(arguments: tuple[Any, ...]) -> bool:
    for x in arguments:
        if x is not None and is_foreign(x):
            return True
    return False


def device_mismatch(one: Backend, other: Backend) -> ValueError:
    return ValueError(
        f"operands are on different devices, {one.name} and {other.name}; move one with "
        f"x.to_device({one.name!r}) or safearray.asarray(x, device={one.name!r})"
    )


def as_target(obj: Any) -> Tracked:
    """An array that is about to be written."""
    target = as_writeable(obj)
    before_writing(target, target._form)
    return target


def as_writeable(obj: Any) -> Tracked:
    target: Tracked | None = tracked(obj)
    if target is None:
        if not isinstance(obj, ndarray) and not is_device_array(obj):
            raise TypeError(f"the output must be an array, got {type(obj).__name__}")
        target = adopt(obj)
    assert target is not None
    if not is_writeable(outline(target)):
        raise ValueError("the output array is read-only; write to a copy, as in x = x.copy()")
    return target


def can_write_later(x: Tracked) -> bool:
    """Whether a write to it may be deferred. If not, it may deserve an error."""
    return not x._scalar and is_writeable(x._form) and dtype_of(x._form).isnative


def shape_of(raw: Raw) -> Shape:
    return getattr(raw, "shape", ())


def require_broadcast(shape: Shape, target: Shape) -> None:
    """Raise unless `shape` broadcasts to exactly `target`."""
    fits: bool = len(shape) <= len(target)
    for place in range(1, len(shape) + 1 if fits else 0):
        extent: Size = shape[-place]
        wanted: Size = target[-place]
        fits = fits and (extent == 1 or extent == wanted)
    if not fits:
        raise ValueError(f"could not broadcast an operand of shape {shape} into shape {target}")
