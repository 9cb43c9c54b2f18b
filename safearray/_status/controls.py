"""The settings of `strict`, `ignore` and `watch`, which are local to a thread or task."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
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


@contextlib.contextmanager
def unrecorded() -> Iterator[None]:
    """Drop the faults of the block's operations: intermediates, whose result is judged later."""
    push(recording=False)
    try:
        yield
    finally:
        pop()
