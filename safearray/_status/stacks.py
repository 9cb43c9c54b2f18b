"""The callers above the user's line: cheap to take at every call, and made frames on a fault."""

from __future__ import annotations

from typing import Any, Final, final

from safearray._native import Size, acyclic, frame_back, frame_code, frame_offset
from safearray._status.callsite import is_library_file, locate
from safearray._status.fault import Frame

DEPTH: Final[Size] = 32  # callers that are looked at, those in libraries included


@final
@acyclic
class Caller:
    """A link of a chain, which is complete before anyone else sees it."""

    code: Any
    offset: Size
    outer: Caller | None
    frames: tuple[Frame, ...] | None  # the user's, from here on, once they have been asked for


_latest: Caller | None = None


def callers_of(frame: Any) -> Caller | None:
    """Most calls have the callers of the call before, and then this makes nothing."""
    global _latest
    first = _latest
    known, above = first, frame_back(frame)
    depth: Size = 0
    while above is not None and known is not None:
        if known.code is not frame_code(above) or known.offset != frame_offset(above):
            break
        known, depth = known.outer, depth + 1
        above = frame_back(above) if depth < DEPTH else None
    if above is not None or known is not None:
        first = _latest = _chain_from(frame_back(frame))
    return first


def _chain_from(frame: Any) -> Caller | None:
    first: Caller | None = None
    last: Caller | None = None
    depth: Size = 0
    while frame is not None and depth < DEPTH:
        caller: Caller = Caller.__new__(Caller)
        caller.code, caller.offset = frame_code(frame), frame_offset(frame)
        caller.outer = caller.frames = None
        if last is None:
            first = caller
        else:
            last.outer = caller
        last, frame, depth = caller, frame_back(frame), depth + 1
    return first


def frames_of(first: Caller | None) -> tuple[Frame, ...]:
    if first is None:
        return ()
    if first.frames is None:
        frames = []
        caller: Caller | None = first
        while caller is not None:
            if not is_library_file(caller.code.co_filename):
                frames.append(locate(caller.code, caller.offset).frame)
            caller = caller.outer
        first.frames = tuple(frames)
    return first.frames
