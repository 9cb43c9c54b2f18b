"""Reads NumPy's floating-point error settings, cheaply enough to do so on every call."""

import functools
from contextvars import Context, ContextVar
from typing import Any, NamedTuple

import numpy as np

from safearray._status.fault import NO_KINDS, Kind

_CATEGORIES = {"divide": Kind.DIVIDE_BY_ZERO, "over": Kind.OVERFLOW, "invalid": Kind.INVALID}


def _find_variable() -> ContextVar[Any]:
    context = Context()
    context.run(np.seterr, all="ignore")
    (variable,) = context
    return variable


# NumPy keeps its settings in this variable, as an opaque value. It is unset until someone sets it.
ERRSTATE = _find_variable()


class Modes(NamedTuple):
    """What `np.errstate` asks for."""

    of: dict[Kind, str]
    handler: Any

    def kinds(self, *modes: str) -> Kind:
        return Kind(sum(kind.value for kind, mode in self.of.items() if mode in modes))

    @property
    def unwarned(self) -> Kind:
        return self.kinds("ignore", "call", "print", "log") if self.of else NO_KINDS


@functools.lru_cache(64)
def modes_of(state: object) -> Modes:
    """The modes in a value of `ERRSTATE`, leaving out the default, "warn"."""
    if state is None:
        return Modes({}, None)
    context = Context()
    context.run(ERRSTATE.set, state)
    modes: Any = context.run(np.geterr)
    of = {kind: modes[name] for name, kind in _CATEGORIES.items() if modes[name] != "warn"}
    return Modes(of, context.run(np.geterrcall))
