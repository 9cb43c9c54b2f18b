"""Makes faults of NumPy's own floating-point events, which arise in plain arrays.

NumPy tells a *listener* of those that it would have warned of, and the listener then warns.
"""

import warnings
from contextvars import ContextVar
from typing import Any

import numpy as np

from safearray._status.callsite import warning_level
from safearray._status.errstate import AS_IN_NUMPY, Listener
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
        warnings.warn(message, RuntimeWarning, warning_level())


LISTENER = _Recorder()


def listening() -> dict[str, Any]:
    """The settings for `np.errstate` that add the listener, unless the user has a handler."""
    if np.geterrcall() is not None:
        return {}
    return {
        "call": LISTENER,
        **{name: "log" for name, mode in np.geterr().items() if mode == "warn"},
    }
