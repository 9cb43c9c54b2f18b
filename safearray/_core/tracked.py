"""The state behind a SafeArray, and the ways in which an operation's outcome reaches one."""

import sys
import warnings
from typing import Any, ClassVar

from safearray._core.devices import Backend
from safearray._ir.dtypes import Raw
from safearray._status.callsite import find_site
from safearray._status.controls import CONTROLS, NO_CONTROLS
from safearray._status.errstate import ERRSTATE
from safearray._status.history import CLEAN, History, Register, merge
from safearray._status.reactions import react, warn_of


class Tracked:
    """`SafeArray` without its methods, which lets dispatch sit below that class."""

    __slots__ = ("__weakref__", "_backend", "_data", "_register", "_scalar")

    _concrete: ClassVar[type["Tracked"]]  # the class of results

    _data: Raw
    _backend: Backend
    _register: Register
    _scalar: bool  # NumPy would have returned a scalar


_new = object.__new__
_get_controls, _get_errstate = CONTROLS.get, ERRSTATE.get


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
    if own is not CLEAN:
        if (controls := _get_controls()) is not NO_CONTROLS or _get_errstate(None) is not None:
            if not controls.recording:
                return wrap(data, backend, inherited, not data.ndim)
            react(own)
        inherited = own if inherited is CLEAN else merge(inherited, own)
    # As `wrap`, without the call: this is the hot path.
    x = _new(Tracked._concrete)
    x._data, x._backend, x._scalar = data, backend, not data.ndim
    x._register = register = _new(Register)
    register.history = inherited
    return x


def commit_to(target: Tracked, inherited: History, own: History) -> Any:
    """Note that an operation wrote into a SafeArray, and return that."""
    if own is CLEAN or not (controls := _get_controls()).recording:
        if inherited is not CLEAN:
            target._register.add(inherited)
        return target
    target._register.add(own if inherited is CLEAN else merge(inherited, own))
    if controls is not NO_CONTROLS or _get_errstate(None) is not None:
        react(own)
    return target


def commit(targets: Any, inherited: History, own: History) -> None:
    """Note that an operation wrote into some arrays. A plain one has no register, so warn."""
    if not _get_controls().recording:
        own = CLEAN
    history, any_plain = merge(inherited, own), False
    for target in targets:
        if isinstance(target, Tracked):
            target._register.add(history)
        else:
            any_plain = True
    if own is not CLEAN:
        react(own)
    if any_plain:
        warn_of(history.read(), "a plain array")


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the user's line, however many frames of ours and NumPy's lie between."""
    frame, level = sys._getframe(), 1
    code, _ = find_site(frame)
    while frame.f_code is not code and frame.f_back:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
