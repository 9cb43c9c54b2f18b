"""The state behind a SafeArray, and the ways in which an operation's outcome reaches one."""

import contextlib
import sys
import warnings
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, ClassVar

from safearray._dispatch.devices import Backend
from safearray._ops.dtypes import Raw
from safearray._status.callsite import find_site
from safearray._status.errors import NumericsWarning
from safearray._status.history import CLEAN, History, Register, merge


class Tracked:
    """`SafeArray` without its methods, which lets dispatch sit below that class."""

    __slots__ = ("__weakref__", "_backend", "_data", "_register", "_scalar")

    _concrete: ClassVar[type["Tracked"]]  # the class of results

    _data: Raw
    _backend: Backend
    _register: Register
    _scalar: bool  # NumPy would have returned a scalar


_new = object.__new__
_recording: ContextVar[bool] = ContextVar("safearray_recording", default=True)


@contextlib.contextmanager
def unrecorded() -> Iterator[None]:
    """Drop the faults of the block's operations: intermediates, whose result is judged later."""
    token = _recording.set(False)
    try:
        yield
    finally:
        _recording.reset(token)


def wrap(data: Raw, backend: Backend, history: History = CLEAN, scalar: bool = False) -> Any:
    """A SafeArray with a register of its own."""
    x = _new(Tracked._concrete)
    x._data = data
    x._backend = backend
    x._register = register = _new(Register)
    register.history = history
    x._scalar = scalar
    return x


def view_of(base: Tracked, data: Raw) -> Any:
    """A SafeArray that shares the register of `base`."""
    x = _new(Tracked._concrete)
    x._data, x._backend, x._register, x._scalar = data, base._backend, base._register, False
    return x


def deliver(data: Raw, backend: Backend, inherited: History, own: History) -> Any:
    """An operation's new result, which is a scalar if it has no axes."""
    history = inherited if own is CLEAN or not _recording.get() else merge(inherited, own)
    return wrap(data, backend, history, not data.ndim)


def commit(targets: Any, inherited: History, own: History) -> None:
    """Note that an operation wrote into some arrays. A plain one has no register, so warn."""
    history = merge(inherited, own) if _recording.get() else inherited
    for target in targets:
        if isinstance(target, Tracked):
            target._register.add(history)
    if not all(isinstance(target, Tracked) for target in targets) and (errors := history.read()):
        warn(f"a plain array, which has no register, received: {errors}", NumericsWarning)


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the user's line, however many frames of ours and NumPy's lie between."""
    frame, level = sys._getframe(), 1
    code, _ = find_site(frame)
    while frame.f_code is not code and frame.f_back:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
