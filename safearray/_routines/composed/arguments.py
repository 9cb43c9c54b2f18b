"""Registers composed functions, and brings their arguments onto one device."""

import functools
from collections.abc import Callable
from typing import Any

from safearray._backends.protocol import Backend
from safearray._core.bind import device_mismatch, is_scalar
from safearray._core.creation import PYTHON_SCALARS, SEQUENCES, as_tracked, asarray, move
from safearray._core.devices import CPU, default_backend
from safearray._core.storage import Tracked, wrap
from safearray._routines.registry import Group, implements
from safearray._status.policy import recorded_as

Function = Callable[..., Any]


def composed(function: Function, group: Group = Group.COMPOSED) -> Callable[[Function], Function]:
    """Register an implementation, all of whose faults are recorded under the function's name."""

    def register(implementation: Function) -> Function:
        @functools.wraps(implementation)
        def named(*args: Any, **kwargs: Any) -> Any:
            with recorded_as(function.__name__):
                return implementation(*args, **kwargs)

        return implements(group, function)(named)

    return register


def judged(function: Function) -> Callable[[Function], Function]:
    """The same, for a function that computes unchecked and then judges its result."""
    return composed(function, Group.LIBRARY)


def together(*operands: Any) -> list[Any]:
    """The operands as SafeArrays on one device, which scalars and lists follow. None stays None."""
    backend = device_of(*operands)
    return [None if x is None else placed(x, backend) for x in operands]


def device_of(*operands: Any) -> Backend:
    """Where the arrays among the operands live; with none, where new arrays are created."""
    arrays = [as_tracked(x) for x in operands if x is not None and not is_literal(x)]
    if not arrays:
        return default_backend()
    return next((x._backend for x in arrays if not x._backend.on_host), CPU)


def is_literal(x: Any) -> bool:
    """Whether `x` is a scalar, or nested sequences of scalars."""
    if not isinstance(x, SEQUENCES):
        return is_scalar(x)
    return PYTHON_SCALARS.issuperset(map(type, x)) or all(map(is_literal, x))


def placed(x: Any, backend: Backend) -> Any:
    if is_literal(x):
        return asarray(x, device=backend.name)
    x = as_tracked(x)
    if x._backend is not backend and (not x._backend.on_host or x.ndim):
        raise device_mismatch(backend, x._backend)
    return move(x, backend)


def staged(x: Any) -> Any:
    """`x` as a SafeArray. A literal stays on the host, where it can be tested with no wait."""
    return placed(x, CPU) if is_literal(x) else as_tracked(x)


def weak_or_placed(x: Any, backend: Backend) -> Any:
    """A scalar as it is, so that a Python number still adapts to the other operands' dtype."""
    return x if is_scalar(x) else placed(x, backend)


def created(beside: Tracked, function: str, *args: Any, **kwargs: Any) -> Any:
    """A new, clean array from one of the creation functions that NumPy and CuPy share."""
    backend = beside._backend
    with backend.current():
        return wrap(getattr(backend.xp, function)(*args, **kwargs), backend)


def peek(x: Tracked) -> Any:
    """The values on the host, to choose a dtype or shape. A GPU waits, and no history is lost."""
    return x._backend.to_host(x._data)


def part(x: Any, axis: int, start: int | None, stop: int | None) -> Any:
    """``x[start:stop]`` along an axis."""
    key = [slice(None)] * x.ndim
    key[axis] = slice(start, stop)
    return x[tuple(key)]
