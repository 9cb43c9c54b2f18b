"""Reads NumPy's floating-point error settings, cheaply enough to do so on every call."""

import functools
import operator
from contextvars import Context, ContextVar
from typing import Any, NamedTuple

import numpy as np

from safearray._status.fault import NO_KINDS, ON_REQUEST, Kind

_CATEGORIES = {
    "divide": Kind.DIVIDE_BY_ZERO,
    "over": Kind.OVERFLOW,
    "under": Kind.UNDERFLOW,
    "invalid": Kind.INVALID,
}
_pick_modes = operator.itemgetter(*_CATEGORIES)


def _find_variable() -> ContextVar[Any]:
    context = Context()
    context.run(np.seterr, all="ignore")
    (variable,) = context
    return variable


# NumPy keeps its settings in this variable, as an opaque value. It is unset until someone sets it.
ERRSTATE = _find_variable()


class Modes(NamedTuple):
    """What `np.errstate` asks for. The kinds that are left out warn."""

    raised: Kind
    handled: dict[Kind, str]  # "call", "print" or "log"
    unwarned: Kind
    urgent: Kind  # those that need a response from the operation itself
    handler: Any


_DEFAULT = Modes(NO_KINDS, {}, Kind.UNDERFLOW, NO_KINDS, None)


@functools.lru_cache(64)
def modes_of(state: object) -> Modes:
    """The modes in a value of `ERRSTATE`."""
    if state is None:
        return _DEFAULT
    context = Context()
    context.run(ERRSTATE.set, state)
    modes = _modes_named(*_pick_modes(context.run(np.geterr)))
    return modes._replace(handler=context.run(np.geterrcall)) if modes.handled else modes


@functools.cache
def _modes_named(*names: str) -> Modes:
    """Cached apart, because every `with np.errstate` makes a new value."""
    of = dict(zip(_CATEGORIES.values(), names, strict=True))
    raised, ignored = (
        Kind(sum(kind.value for kind in of if of[kind] == mode)) for mode in ("raise", "ignore")
    )
    handled = {kind: mode for kind, mode in of.items() if mode in ("call", "print", "log")}
    reported = functools.reduce(Kind.__or__, handled, NO_KINDS)
    return Modes(raised, handled, ignored | reported, raised | reported, None)


def must_wait(strict: Kind, ignored: Kind, detected: Kind, errstate: object) -> bool:
    """Whether some kind of fault would need a response."""
    urgent = NO_KINDS if errstate is None else modes_of(errstate).urgent
    if strict is NO_KINDS and urgent is NO_KINDS:
        return False
    return _can_be_urgent(strict, urgent, ignored, detected)


@functools.lru_cache(256)
def _can_be_urgent(strict: Kind, urgent: Kind, ignored: Kind, detected: Kind) -> bool:
    return bool((strict | urgent & ~ignored) & (detected | ~ON_REQUEST))
