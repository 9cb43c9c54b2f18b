"""What a fault sets off besides entering a register: watches, exceptions and warnings."""

import functools
import sys
import warnings
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from safearray._status.controls import CONTROLS, pop, push
from safearray._status.dask_stack import dask_is_inferring
from safearray._status.errors import Errors, NumericsWarning, collect
from safearray._status.errstate import ERRSTATE, Modes, modes_of
from safearray._status.fault import NO_KINDS, Fault, Kind
from safearray._status.history import History, merge_all

T = TypeVar("T")

# The words and the flag that NumPy gives to an error handler.
_AS_IN_NUMPY = {
    Kind.DIVIDE_BY_ZERO: ("divide by zero", 1),
    Kind.OVERFLOW: ("overflow", 2),
    Kind.INVALID: ("invalid value", 8),
}

_MOST_REMEMBERED_WARNINGS = 1000
_shown: dict[Any, Any] = {}


def react(own: History, at_once: bool = False) -> None:
    """Apply the controls in force to the faults that an operation has just made."""
    controls, state = CONTROLS.get(), ERRSTATE.get(None)
    waits = controls.strict is not NO_KINDS or (state is not None and modes_of(state).waits)
    if not (waits or controls.watchers) or dask_is_inferring():
        return
    for watcher in controls.watchers:
        watcher(own)
    if waits:
        if controls.held is None or at_once:
            _enforce(own)
        else:
            controls.held.append(own)


def as_one_operation(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """Run a function of several steps to its end before raising, so that its output is written."""
    controls, state = CONTROLS.get(), ERRSTATE.get(None)
    waits = controls.strict is not NO_KINDS or (state is not None and modes_of(state).waits)
    if not waits or controls.held is not None:
        return function(*args, **kwargs)
    push(held=[])
    try:
        result = function(*args, **kwargs)
        _enforce_held()
        return result
    finally:
        pop()


def _enforce_held() -> None:
    if held := CONTROLS.get().held:
        own = merge_all(held)
        held.clear()
        _enforce(own)


def _enforce(own: History) -> None:
    """Wait for the faults, and raise or call NumPy's handler as the settings ask."""
    controls, modes = CONTROLS.get(), modes_of(ERRSTATE.get(None))
    raising = controls.strict | modes.raised
    if functools.reduce(Kind.__or__, modes.handled, raising) in controls.ignored:
        return
    if errors := own.read():
        _call_handlers(modes, [fault for fault in errors if fault.kind not in raising])
        collect(noticed([fault for fault in errors if fault.kind in raising])).raise_if_any()


def is_strict_about(kind: Kind) -> bool:
    controls = CONTROLS.get()
    return kind in controls.strict and controls.recording


def _call_handlers(modes: Modes, faults: Iterable[Fault]) -> None:
    handled = [fault for fault in faults if fault.kind in modes.handled and not fault._handled]
    flags = sum({_AS_IN_NUMPY[fault.kind][1] for fault in handled})
    for fault in handled:
        object.__setattr__(fault, "_handled", True)  # once, however many results share it
        words, mode = _AS_IN_NUMPY[fault.kind][0], modes.handled[fault.kind]
        line = f"Warning: {words} encountered in {fault.op}\n"
        if mode == "print":
            sys.stderr.write(line)
        elif modes.handler is None:
            raise NameError(f"np.errstate asks to {mode} for {words}, but no handler is set")
        elif mode == "call":
            modes.handler(words, flags)
        else:
            modes.handler.write(line)


def noticed(faults: Any) -> Any:
    """Note that the user has been told of some faults, so that no warning repeats them."""
    for fault in faults:
        object.__setattr__(fault, "_noticed", True)
    return faults


def warn_of(errors: Errors, destination: str) -> None:
    """Warn of each fault that nobody has noticed, at the line where it arose."""
    _enforce_held()  # an exception outranks a warning
    unnoticed = [fault for fault in errors if not fault._noticed]
    if not unnoticed or dask_is_inferring():
        return
    if len(_shown) > _MOST_REMEMBERED_WARNINGS:
        _shown.clear()
    for fault in unnoticed:
        message = f"{fault}; these values have gone into {destination}, which keeps no history"
        warnings.warn_explicit(
            message, NumericsWarning, fault.filename, fault.lineno, registry=_shown
        )
        noticed([fault])
