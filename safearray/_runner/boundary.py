"""Serves a checked program's call on the CPU, with the values, warnings and errors of NumPy's.

So NumPy computes, and our version runs too if there may have been a fault. Only a call that writes
goes to ours first, since its operands would be gone.
"""

import inspect
import sys
import warnings
from typing import Any, Final, final

import numpy as np
from numpy import generic, ndarray, ufunc

from safearray._backends.cpu.verdicts import all_finite
from safearray._core.storage import tracked
from safearray._native import Size, value_of
from safearray._routines.registry import FUNCTIONS, Group
from safearray._runner.coverage import note_exit, note_refusal
from safearray._runner.host import HostArray
from safearray._runner.plain import Call, call_real
from safearray._status.activity import count_call
from safearray._status.callsite import warning_level
from safearray._status.errors import NumericsError
from safearray._status.errstate import AS_IN_NUMPY, ERRSTATE, modes_of
from safearray._status.events import HELD_EVENTS, record_event
from safearray._status.fault import Fault
from safearray._status.policy import detected_kinds

__tracebackhide__ = True  # from pytest

# The faults that have just become known.
FRESH: Final[list[Fault]] = []
_CANNOT_FAULT = Group.METADATA, Group.VIEW, Group.MOVEMENT
# These compute nothing, or use up a file or an iterator.
LEFT_TO_NUMPY: Final[set[Any]] = {
    *(function for function, entry in FUNCTIONS.items() if entry.group in _CANNOT_FAULT),
    *(np.allclose, np.array_equal, np.array_equiv, np.empty, np.fix, np.ones, np.zeros),
    *(np.frombuffer, np.fromfile, np.fromiter, np.genfromtxt, np.loadtxt),
}
_ASSIGNERS = {f.__name__ for f, entry in FUNCTIONS.items() if entry.group is Group.IN_PLACE}
_ASSIGNERS |= {"__setitem__", "fill"}
_OUT_OF_UFUNC_METHODS = {"accumulate": 3, "reduce": 3, "reduceat": 4}


@final
class Route:
    """How one function is served."""

    ours: Any
    name: Any  # in the report, where ours cannot take the arguments
    assigns: bool  # it writes to an argument, whose values it does not read
    updates: bool  # it reads them too
    out: Size  # the position of that parameter

    def __init__(self, real: Any, ours: Any, name: Any) -> None:
        self.ours, self.name, self.out = ours, name, _position_of_out(real)
        self.assigns, self.updates = real.__name__ in _ASSIGNERS, real.__name__ == "at"


def _position_of_out(real: Any) -> int:
    if type(real) is ufunc:
        return real.nin
    if type(getattr(real, "__self__", None)) is ufunc:
        return _OUT_OF_UFUNC_METHODS.get(real.__name__, sys.maxsize)
    entry = FUNCTIONS.get(real) or FUNCTIONS.get(getattr(np, real.__name__, real))
    parameters = inspect.signature(entry.implementation).parameters.values() if entry else ()
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return names.index("out") if "out" in names else sys.maxsize


def serve(route: Route, real: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    out = args[route.out] if len(args) > route.out else kwargs.get("out")
    if route.assigns or route.updates or (out is not None and out is not ...):
        return _write(route, real, args, kwargs, out)
    call = Call(False)
    arguments, options = call.arguments(args, False), call.options(kwargs, False)
    if not call.is_simple:
        return _unchecked(route, real, args, kwargs)
    call.takes_over = True
    events: list[str] = []
    token = HELD_EVENTS.set(events)
    try:
        result = real(*arguments, **options)
    except (FloatingPointError, RuntimeWarning):  # which the program has asked for
        _explain(route, args, kwargs, events)
        raise
    finally:
        HELD_EVENTS.reset(token)
    is_sure: bool = modes_of(value_of(ERRSTATE)).is_listened_to and detected_kinds() is None
    if is_sure and not events and (call.gives_argument(result) or _looks_clean(result, call)):
        count_call()
    else:
        _explain(route, args, kwargs, events)
    return call.returned(result, True)


def _looks_clean(result: Any, call: Call) -> bool:
    """NumPy has no events for its libraries' faults, nor for all casts to integers."""
    if isinstance(result, (tuple, list)):
        for part in result:
            if not _looks_clean(part, call):
                return False
        return True
    if not isinstance(result, (ndarray, generic)):
        return True
    if result.dtype.kind in "iu":
        return not (call.has_floats and call.has_dtype)
    return result.dtype.kind not in "fc" or all_finite(result)


def _explain(route: Route, args: Any, kwargs: dict[str, Any], events: list[str]) -> None:
    """Record the faults of a call that NumPy has made."""
    call, token = Call(False), HELD_EVENTS.set([])
    try:
        result = _try_ours(route, call.arguments(args, True), call.options(kwargs, True))
    finally:
        HELD_EVENTS.reset(token)
    if result is NotImplemented:
        if call.has_ours:
            note_exit(route.name)
        for event in events:
            record_event(event)


def _try_ours(route: Route, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    try:
        return route.ours(*arguments, **options)
    except (NumericsError, Warning):  # which the program has asked for
        raise
    except Exception:
        note_refusal()
        return NotImplemented


def _unchecked(route: Route, real: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    for value in args:
        if tracked(value) is not None:  # to which NumPy will hand the call
            return call_real(real, args, kwargs, None, True, False)
    return call_real(real, args, kwargs, route.name, True, False)


def _cannot_fault(args: Any, kwargs: dict[str, Any]) -> bool:
    """Of an assignment to the first argument."""
    if not args or type(args[0]) is not HostArray or detected_kinds() is not None:
        return False
    if args[0].dtype.char in "dD?":
        return True
    call = Call(False)
    call.arguments(args[1:], False), call.options(kwargs, False)
    return call.is_simple and not call.has_floats and args[0].dtype.kind in "iu"


def _write(route: Route, real: Any, args: Any, kwargs: dict[str, Any], out: Any) -> Any:
    if route.assigns and _cannot_fault(args, kwargs):
        count_call()
        return call_real(real, args, kwargs, None, True, False)
    call, modes = Call(False), modes_of(value_of(ERRSTATE))
    arguments, options = call.arguments(args, True), call.options(kwargs, True)
    FRESH.clear()
    result = NotImplemented
    if call.is_simple and not modes.is_watchful:
        result = _try_ours(route, arguments, options)
    if result is NotImplemented:
        return _unchecked(route, real, args, kwargs)
    faults = [fault for fault in FRESH if fault.kind in AS_IN_NUMPY]
    # A faulty cast's values depend on the processor, so NumPy's replace ours where they can.
    if faults and (route.assigns or (not route.updates and call.is_apart(out))):
        token = HELD_EVENTS.set([])
        try:
            return call_real(real, args, kwargs, None, True, False)
        finally:
            HELD_EVENTS.reset(token)
    for fault in faults:
        if fault.kind not in modes.unwarned:
            words, op = AS_IN_NUMPY[fault.kind][0], fault.op.removesuffix(".at")
            warnings.warn(f"{words} encountered in {op}", RuntimeWarning, warning_level())
    return call.returned(result, True)
