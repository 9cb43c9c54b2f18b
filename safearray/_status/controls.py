"""The settings of `strict`, `ignore` and `watch`, which are local to a thread or task."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from safearray._status.fault import NO_KINDS, Kind


@dataclasses.dataclass(frozen=True, slots=True)
class Controls:
    strict: Kind = NO_KINDS
    ignored: Kind = NO_KINDS
    # Each is given the history of every operation's own faults.
    watchers: tuple[Callable[[Any], None], ...] = ()
    recording: bool = True
    # Inside a function of several steps: the histories that `strict` will judge at its end.
    held: list[Any] | None = None
    # Operations wait whatever `strict` says, for a fused function with settings of its own.
    insistent: bool = False
    outer: Controls | None = None  # what leaving the block restores


NO_CONTROLS = Controls()
CONTROLS: ContextVar[Controls] = ContextVar("safearray_controls", default=NO_CONTROLS)


def push(**changes: Any) -> None:
    current = CONTROLS.get()
    CONTROLS.set(dataclasses.replace(current, outer=current, **changes))


def pop() -> None:
    CONTROLS.set(CONTROLS.get().outer or NO_CONTROLS)


class Scope:
    """Sets a variable within a ``with`` block.

    Not a generator: Ctrl-C could leave one to be closed later, in another context.
    """

    __slots__ = ("_token", "_value", "_variable")

    def __init__(self, variable: ContextVar[Any], value: Any) -> None:
        self._variable, self._value = variable, value

    def __enter__(self) -> None:
        self._token = self._variable.set(self._value)

    def __exit__(self, *exception: object) -> None:
        self._variable.reset(self._token)


def unrecorded() -> Scope:
    """Drop the faults of the block's operations: intermediates, whose result is judged later."""
    return Scope(CONTROLS, dataclasses.replace(CONTROLS.get(), recording=False))
