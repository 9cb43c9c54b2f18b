"""What a thread is in the middle of, and how often each instruction has called us."""

from __future__ import annotations

import functools
import weakref
from opcode import opmap
from threading import local
from typing import Any, final

from safearray._native import (
    Size,
    acyclic,
    frame_code,
    frame_offset,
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
    """The calls of one instruction."""

    calls: Size
    has_steps: bool  # it has called a function of several

    def __init__(self) -> None:
        self.calls, self.has_steps = 0, False


@final
class Table:
    """The counters of one code object, which it does not keep alive."""

    by_place: list[Counter | None]  # one for each unit of the bytecode, once it has called
    _by_meaning: dict[object, Counter]
    _positions: list[Any]
    _remover: Any

    def __init__(self, code: Any) -> None:
        self._positions, self._by_meaning = list(code.co_positions()), {}
        self.by_place = [None] * len(self._positions)
        self._remover = weakref.ref(code, functools.partial(_tables.pop, id(code)))

    def enter(self, code: Any, place: Size) -> Counter:
        """Python copies some instructions, and may move within one once it has specialized it."""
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
    thread: Size
    # While deferred operations run: where they were called, and the id of the frame that runs
    # them. A signal handler or finalizer has another.
    origins: Any  # one, or a fused batch's list, or None
    caller: Size
    # Within a function of several steps, all of which are one call.
    counter: Counter | None
    number: Size
    started: Size  # 0 until a step has needed to know


_thread: Any = local()
_latest: Activity | None = None
_tables: dict[int, Table] = {}  # by the code's id
_calls: Size = 0
_latest_code: Any = None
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
    """That of the nearest frame of the user's or a library's."""
    global _latest_code, _latest_table
    frame = running_frame()
    table: Table | None
    table, known = _latest_table, _latest_code  # together, since a call could switch threads
    if frame is None or frame_code(frame) is not known:
        frame = outer_frame()
        if frame is None:
            return Counter()
        code = frame_code(frame)
        table = _tables.get(id(code))
        if table is None:
            table = _tables[id(code)] = Table(code)
        _latest_table, _latest_code = table, code
    assert table is not None
    place: Size = max(0, frame_offset(frame)) >> 1
    counter = unchecked(Counter, table.by_place[place])
    return table.enter(frame_code(frame), place) if counter is None else counter


def count_call() -> Counter:
    """Note that a call begins, unless it is a step of one that has."""
    global _calls
    counter = counter_here()
    if not counter.has_steps or counter is not activity_of_thread().counter:
        counter.calls += 1
        _calls += 1
    return counter


def calls_so_far() -> Size:
    return _calls
