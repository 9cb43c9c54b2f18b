"""Unwraps an operation's operands, and picks the device on which it runs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from safearray._core import devices
from safearray._core.creation import PYTHON_SCALARS, SEQUENCES, adopt, from_literal
from safearray._core.devices import CPU, Backend
from safearray._core.tracked import Tracked
from safearray._ir.dtypes import Raw, Shape, require_supported
from safearray._status.history import CLEAN, History, merge

_NUMPY_OVERRIDE = np.ndarray.__array_ufunc__


def unwrap(operands: Sequence[Any]) -> tuple[Backend, list[Any], History]:
    """The backend, the raw operands and their joint history.

    Scalars stay as they are, and 0-d CPU arrays stay on the host, whatever the backend.
    """
    backend, history, raws = None, CLEAN, []
    for x in operands:
        if isinstance(x, Tracked):
            if x._backend is not backend:
                if backend is not None:
                    return _unwrap_mixed(operands)
                backend = x._backend
            raws.append(x._data)
            if (other := x._register.history) is not CLEAN:
                history = other if history is CLEAN else merge(history, other)
        elif type(x) in PYTHON_SCALARS:
            raws.append(x)
        else:
            return _unwrap_mixed(operands)
    return backend or CPU, raws, history


def _unwrap_mixed(operands: Sequence[Any]) -> tuple[Backend, list[Any], History]:
    adopted = [x if is_scalar(x) or isinstance(x, SEQUENCES) else adopt(x) for x in operands]
    backend = next((x._backend for x in adopted if _is_off_host(x)), None)
    if backend is None:  # a list may hold device arrays
        adopted = [from_literal(x, None, None) if _holds_device(x) else x for x in adopted]
        backend = next((x._backend for x in adopted if _is_off_host(x)), CPU)
        if not any(isinstance(x, Tracked) for x in adopted) and not all(map(is_scalar, adopted)):
            backend = devices.default_backend()  # lists, with no array to follow
    history, raws = CLEAN, []
    for x in adopted:
        if isinstance(x, SEQUENCES):
            x = from_literal(x, None, backend)
        if isinstance(x, Tracked):
            if x._backend is not backend and (x._backend is not CPU or x._data.ndim):
                raise device_mismatch(backend, x._backend)
            history, x = merge(history, x._register.history), x._data
        elif isinstance(x, np.generic):
            require_supported(x.dtype)
        elif type(x) not in PYTHON_SCALARS:  # an enum member, say
            x = np.asarray(x).item()
        raws.append(x)
    return backend, raws, history


def _is_off_host(x: Any) -> bool:
    return isinstance(x, Tracked) and x._backend is not CPU


def _holds_device(x: Any) -> bool:
    if not isinstance(x, list | tuple):
        return False
    return any(
        _is_off_host(part) or _holds_device(part) or devices.is_device_array(part)
        for part in x
        if type(part) not in PYTHON_SCALARS
    )


def is_scalar(x: Any) -> bool:
    return isinstance(x, int | float | complex | np.generic)


def is_foreign(x: Any) -> bool:
    """Whether `x` is another library's array, which should get its turn at an operation."""
    if isinstance(x, Tracked) or type(x) in PYTHON_SCALARS:
        return False
    return is_foreign_type(type(x))


def is_foreign_type(kind: type) -> bool:
    if getattr(kind, "__array_ufunc__", _NUMPY_OVERRIDE) is _NUMPY_OVERRIDE:
        return False
    return not issubclass(kind, Tracked) and not devices.gpus.is_array_type(kind)


def device_mismatch(one: Backend, other: Backend) -> ValueError:
    return ValueError(
        f"operands are on different devices, {one.name} and {other.name}; move one with "
        f"x.to_device({one.name!r}) or safearray.asarray(x, device={one.name!r})"
    )


def as_target(obj: Any) -> Tracked:
    """An array that is about to be written."""
    if not isinstance(obj, Tracked | np.ndarray) and not devices.is_device_array(obj):
        raise TypeError(f"the output must be an array, got {type(obj).__name__}")
    target: Tracked = adopt(obj)
    if target._backend is CPU and not target._data.flags.writeable:
        raise ValueError("the output array is read-only; write to a copy, as in x = x.copy()")
    return target


def unwrap_for(target: Tracked, operands: Sequence[Any]) -> tuple[list[Any], History]:
    """Unwrap the operands of an operation that must run where `target` lives."""
    backend, (_, *raws), history = unwrap([target, *operands])
    if backend is not target._backend:
        raise device_mismatch(backend, target._backend)
    return raws, history


def shape_of(raw: Raw) -> Shape:
    return getattr(raw, "shape", ())


def require_broadcast(shape: Shape, target: Shape) -> None:
    """Raise unless `shape` broadcasts to exactly `target`."""
    if shape != target:
        pairs = zip(shape[::-1], target[::-1], strict=False)
        if len(shape) > len(target) or any(n not in (1, m) for n, m in pairs):
            raise ValueError(f"could not broadcast an operand of shape {shape} into shape {target}")
