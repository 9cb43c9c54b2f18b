"""What a fault sets off besides entering a register: watches, exceptions and warnings."""

import sys
import warnings
from collections.abc import Iterable
from typing import Any

from safearray._status.controls import CONTROLS
from safearray._status.errors import Errors, NumericsWarning, collect
from safearray._status.errstate import ERRSTATE, Modes, modes_of
from safearray._status.fault import Fault, Kind
from safearray._status.history import History

# The words and the flag that NumPy gives to an error handler.
_AS_IN_NUMPY = {
    Kind.DIVIDE_BY_ZERO: ("divide by zero", 1),
    Kind.OVERFLOW: ("overflow", 2),
    Kind.INVALID: ("invalid value", 8),
}
# Dask finds a function's dtype by running it on zeros, under one of these.
DASK_INFERENCE = frozenset({"apply_infer_dtype", "compute_meta"})

_MOST_REMEMBERED_WARNINGS = 1000
_shown: dict[Any, Any] = {}


def react(own: History) -> None:
    """Apply the controls in force to the faults that an operation has just made."""
    controls, state = CONTROLS.get(), ERRSTATE.get(None)
    explicit = controls.strict
    modes = None if state is None else modes_of(state)
    waits = explicit or (modes and modes.kinds("raise", "call", "print", "log"))
    if not (waits or controls.watchers) or ("dask" in sys.modules and dask_is_inferring()):
        return
    for watcher in controls.watchers:
        watcher(own)
    if waits and (errors := own.read()):
        raising = explicit | modes.kinds("raise") if modes else explicit
        if modes:
            _call_handlers(modes, (fault for fault in errors if fault.kind not in raising))
        collect(noticed([fault for fault in errors if fault.kind in raising])).raise_if_any()


def is_strict_about(kind: Kind) -> bool:
    controls = CONTROLS.get()
    return kind in controls.strict and controls.recording


def dask_is_inferring() -> bool:
    frame: Any = sys._getframe()
    while frame is not None:
        if frame.f_code.co_name in DASK_INFERENCE:
            return str(frame.f_globals.get("__name__")).startswith("dask.")
        frame = frame.f_back
    return False


def _call_handlers(modes: Modes, faults: Iterable[Fault]) -> None:
    handled = [
        f for f in faults if f.kind in modes.kinds("call", "print", "log") and not f._handled
    ]
    flags = sum({_AS_IN_NUMPY[fault.kind][1] for fault in handled})
    for fault in handled:
        object.__setattr__(fault, "_handled", True)  # once, however many results share it
        words, mode = _AS_IN_NUMPY[fault.kind][0], modes.of[fault.kind]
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
    unnoticed = [fault for fault in errors if not fault._noticed]
    if not unnoticed or ("dask" in sys.modules and dask_is_inferring()):
        return
    if len(_shown) > _MOST_REMEMBERED_WARNINGS:
        _shown.clear()
    for fault in unnoticed:
        message = f"{fault}; these values have gone into {destination}, which keeps no history"
        warnings.warn_explicit(
            message, NumericsWarning, fault.filename, fault.lineno, registry=_shown
        )
        noticed([fault])
