"""Makes faults of NumPy's own floating-point events, which arise in plain arrays.

NumPy tells a *listener* of those that it would have warned of, and the listener then warns.
"""

import functools
import warnings
from contextvars import ContextVar
from typing import Any

import numpy as np

from safearray._status.callsite import warning_level
from safearray._status.errstate import AS_IN_NUMPY, CATEGORIES, Listener
from safearray._status.fault import NO_KINDS, Kind
from safearray._status.history import history_of
from safearray._status.origin import Count, capture_origin, checks_of, make_faults
from safearray._status.policy import current_policy
from safearray._status.reactions import noticed, react

_KINDS = {words: kind for kind, (words, _) in AS_IN_NUMPY.items()}
# While set, it takes NumPy's events: those of a call that our own version is to explain.
HELD_EVENTS: ContextVar[list[str] | None] = ContextVar("safearray_events", default=None)


def record_event(message: str) -> None:
    words, _, op = message.partition(" encountered in ")
    if checks := checks_of((op,), (), None):
        count = Count(_KINDS[words], 0, 0, False, False, ())
        faults = noticed(make_faults(capture_origin(checks, 0), 0, [count]))
        react(history_of(faults), current_policy(), True)


class _Recorder(Listener):
    def write(self, line: str) -> None:
        message, held = line.removeprefix("Warning: ").strip(), HELD_EVENTS.get()
        if held is None:
            record_event(message)
        else:
            held.append(message)
        if _KINDS[message.partition(" encountered in ")[0]] not in self.muted:
            warnings.warn(message, RuntimeWarning, warning_level())


_recorder = functools.cache(_Recorder)


def users_settings() -> tuple[dict[str, Any], Any]:
    """NumPy's modes and handler, as they would be without our listener."""
    modes, handler = np.geterr(), np.geterrcall()
    return (
        (handler.meant(dict(modes)), None)
        if isinstance(handler, Listener)
        else (dict(modes), handler)
    )


def apply(modes: dict[str, Any], handler: Any) -> None:
    np.seterr(**modes)
    np.seterrcall(handler)


def listen(to_ignored: Kind = NO_KINDS) -> None:
    """From now on, in this thread, unless NumPy has a handler."""
    if np.geterrcall() is None:
        modes = np.geterr()
        ignored = [CATEGORIES[name] for name, mode in modes.items() if mode == "ignore"]
        muted = functools.reduce(Kind.__or__, ignored, NO_KINDS) & to_ignored & ~Kind.UNDERFLOW
        heard = [
            name for name, mode in modes.items() if mode == "warn" or CATEGORIES[name] in muted
        ]
        apply(dict.fromkeys(heard, "log"), _recorder(muted))


def stop_listening() -> None:
    apply(*users_settings())
