"""Notes what a call allocates and launches, so that a `Tape` can do the same again."""

from __future__ import annotations

from types import FrameType
from typing import Any, final

from safearray._native import Size, thread_serial
from safearray._status.callsite import outer_frame


@final
class Taping:
    """What one call has allocated and launched so far."""

    thread: Size
    frame: FrameType | None  # the frame that made the call
    views: list[Any]  # its allocations, kept alive so that no two share an address
    steps: list[Any]
    awaited: Any  # the `Arrival` of a kernel that would make a better tape
    is_spoiled: bool  # the call has done something that a tape cannot

    def __init__(self) -> None:
        self.thread, self.views, self.steps, self.is_spoiled = thread_serial(), [], [], False
        self.frame, self.awaited = outer_frame(), None


_open: Taping | None = None


def begin_taping() -> Taping | None:
    """Start taping a call, or return None if another call is being taped."""
    global _open
    taping = Taping()
    _open = taping if _open is None else _open
    return taping if _open is taping else None


def end_taping() -> None:
    global _open
    _open = None


def open_taping() -> Taping | None:
    """Return the running call's `Taping`, or None if it is not being taped."""
    taping = _open
    if taping is None or taping.thread != thread_serial():
        return None
    if taping.frame is not outer_frame():  # other code, such as a signal handler, has cut in
        taping.is_spoiled = True
        return None
    return taping


def spoil_taping() -> None:
    taping = open_taping()
    if taping is not None:
        taping.is_spoiled = True
