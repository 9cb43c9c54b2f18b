"""The callers above the user's line: cheap to take at every call, resolved only on a fault."""

from __future__ import annotations

from types import CodeType, FrameType
from typing import Final, final

from safearray._native import (
    Size,
    acyclic,
    frame_back,
    frame_code,
    frame_offset,
    identity,
    unchecked,
)
from safearray._status.callsite import is_library_file, locate
from safearray._status.fault import Frame

DEPTH: Final[Size] = 32  # callers that are looked at, those in libraries included
_MOST_LISTS: Final[Size] = 2048
_MIXER: Final[Size] = 0x5851F42D4C957F2D
_DIGEST_BITS: Final[Size] = 0x7FFFFFFFFFFFFFFF


@final
@acyclic
class Caller:
    """A node of a linked list of callers, innermost first. Only complete lists are shared."""

    code: CodeType
    offset: Size
    outer: Caller | None
    frames: tuple[Frame, ...] | None  # a cache of `frames_of(self)`


# By a digest of their code objects' ids and offsets. A list keeps its code, so no id is reused.
_lists: dict[object, Caller | None] = {}


def callers_of(frame: FrameType) -> Caller | None:
    """Return a frame's callers. Calls with the same callers share one list."""
    above = frame_back(frame)
    digest: Size = 0
    depth: Size = 0
    while above is not None:
        digest = (digest + identity(frame_code(above))) * _MIXER + frame_offset(above)
        digest, depth = digest * _MIXER & _DIGEST_BITS, depth + 1
        above = frame_back(above) if depth < DEPTH else None
    key: object = digest
    first: Caller | None = unchecked(Caller, _lists.get(key))
    if first is None and depth:
        if len(_lists) >= _MOST_LISTS:
            _lists.clear()
        first = _lists[key] = _link_callers(frame_back(frame))
    return first


def _link_callers(frame: FrameType | None) -> Caller | None:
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
    """Resolve a list of callers to files and lines, leaving out those in libraries."""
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
