"""Notes what a call allocates and launches, so that `tapes.py` can do the same again."""

from __future__ import annotations

from typing import Any, final

from safearray._native import Size, thread_serial


@final
class Taping:
    thread: Size
    views: list[Any]  # that the call has allocated. While they live, no two share an address.
    steps: list[Any]
    is_spoiled: bool  # the call has done something that a tape cannot

    def __init__(self) -> None:
        self.thread, self.views, self.steps, self.is_spoiled = thread_serial(), [], [], False


_open: Taping | None = None


def begin_taping() -> Taping | None:
    """None while another call is being taped."""
    global _open
    taping = Taping()
    _open = taping if _open is None else _open
    return taping if _open is taping else None


def end_taping() -> None:
    global _open
    _open = None


def open_taping() -> Taping | None:
    """This thread's."""
    taping = _open
    return taping if taping is not None and taping.thread == thread_serial() else None


def spoil_taping() -> None:
    taping = open_taping()
    if taping is not None:
        taping.is_spoiled = True
