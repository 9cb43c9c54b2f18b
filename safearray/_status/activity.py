"""What a thread is in the middle of, and how often each instruction has called us."""

from __future__ import annotations

import functools
import weakref
from opcode import opmap
from threading import local
from types import CodeType
from typing import Any, final

from safearray._native import (
    Size,
    acyclic,
    frame_code,
    frame_offset,
    identity,
    running_frame,
    thread_serial,
    unchecked,
)
from safearray._status.callsite import outer_frame

_CACHE = opmap["CACHE"]
_ALIASES = {opmap.get("PRECALL"): opmap["CALL"]}  # Python 3.11 calls from either


@final
@acyclic
class Counter:
    """Counts the calls that one bytecode instruction has made to safearray."""

    calls: Size
    has_steps: bool  # it has called a routine that runs several operations

    def __init__(self) -> None:
        self.calls, self.has_steps = 0, False


@final
class Table:
    """The counters of one code object, which it does not keep alive."""

    by_place: list[Counter | None]  # by code unit; None until that unit has called us
    _by_meaning: dict[object, Counter]
    _positions: list[tuple[int | None, ...]]
    _remover: weakref.ref[CodeType]

    def __init__(self, code: CodeType) -> None:
        self._positions, self._by_meaning = list(code.co_positions()), {}
        self.by_place = [None] * len(self._positions)
        self._remover = weakref.ref(code, functools.partial(_tables.pop, identity(code)))

    def enter(self, code: CodeType, place: Size) -> Counter:
        """Find a code unit's counter. Units share one where Python copied or specialized a call."""
        opcodes, start = code.co_code[::2], place
        while start and opcodes[start] == _CACHE:
            start -= 1
        position = self._positions[start]
        meaning = (
            _ALIASES.get(opcodes[start], opcodes[start]),
            start if None in position else position,
        )
        counter: Counter = self._by_meaning.setdefault(meaning, Counter())
        self.by_place[place] = counter
        return counter


@final
class Activity:
    """What one thread is in the middle of."""

    thread: Size
    # While deferred operations run: where they were called, and the id of the frame that flushes
    # them. A signal handler or finalizer that cuts in has another frame, and so its own origin.
    origins: Any  # an `Origin`, a fused batch's list of them, or None
    caller: Size
    # Within a routine whose steps count as one call: that call's counter, number and start time.
    counter: Counter | None
    number: Size
    started: Size  # 0 until a step has needed to know


_thread = local()
_latest: Activity | None = None
_tables: dict[int, Table] = {}  # by the code's id
_calls: Size = 0
_latest_code: CodeType | None = None
_latest_table: Table | None = None


def activity_of_thread() -> Activity:
    global _latest
    activity = _latest
    if activity is None or activity.thread != thread_serial():
        activity = unchecked(Activity, getattr(_thread, "activity", None))
        if activity is None:
            activity = Activity()
            activity.origins, activity.caller, activity.thread = None, 0, thread_serial()
            activity.counter, activity.number, activity.started = None, 0, 0
            _thread.activity = activity
        _latest = activity
    return activity


def counter_here() -> Counter:
    """Return the counter of the instruction that the nearest user or library frame is running."""
    global _latest_code, _latest_table
    frame = running_frame()
    table: Table | None
    table, known = _latest_table, _latest_code  # together, since a call could switch threads
    if frame is None or frame_code(frame) is not known:
        frame = outer_frame()
        if frame is None:
            return Counter()
        code = frame_code(frame)
        table = _tables.get(identity(code))
        if table is None:
            table = _tables[identity(code)] = Table(code)
        _latest_table, _latest_code = table, code
    assert table is not None
    place: Size = max(0, frame_offset(frame)) >> 1
    counter = unchecked(Counter, table.by_place[place])
    return table.enter(frame_code(frame), place) if counter is None else counter


def count_call() -> Counter:
    """Count a new call, unless it is a step of a routine that has been counted already."""
    global _calls
    counter = counter_here()
    if not counter.has_steps or counter is not activity_of_thread().counter:
        counter.calls += 1
        _calls += 1
    return counter


def calls_so_far() -> Size:
    return _calls
