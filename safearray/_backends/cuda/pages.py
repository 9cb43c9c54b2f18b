"""Status without waiting: pages of slots that kernels write only on a fault.

Each thread fills one page per stream. A page that is full, or that nobody will fill, is copied
back behind its kernels, and becomes known when a later look finds that the copy has landed.
"""

from __future__ import annotations

import collections
import contextlib
import operator
import threading
from typing import Any, final

import numpy as np

from safearray._backends.cuda.runtime import Runtime
from safearray._backends.cuda.slots import SLOT, decode
from safearray._ir.dtypes import Raw
from safearray._native import Size
from safearray._status.fault import Fault, Kind
from safearray._status.history import History, Page, awaiting
from safearray._status.origin import (
    Checks,
    Origin,
    capture_origin,
    find_check,
    make_faults,
    may_be_silenced,
    silenced_kinds,
)
from safearray._status.reactions import noticed

SLOTS = 512  # in a page, unless its first operation takes many
_MOST_SLOTS = 4096
_OPEN_PAGES_PER_THREAD = 16
_serial_of = operator.attrgetter("serial")


class Slots(Page):
    """Only the thread that opened a page reserves its slots. Any thread may read it."""

    runtime: Runtime
    capacity: Size
    used: Size
    address: Size
    notes: list[Origin]  # of each operation, in the order of their slots
    heard: dict[Kind, int]  # the slots about which a program has asked on the device
    _silenced: dict[Kind, int]  # by the kinds that they do not record
    _examined: Size  # the notes that have been looked at for that

    def __init__(self, runtime: Runtime, address: Size, capacity: Size) -> None:
        Page.__init__(self)
        self.runtime, self.address, self.capacity, self.used = runtime, address, capacity, 0
        self.notes, self.heard, self._silenced, self._examined = [], {}, {}, 0

    def memory(self) -> Any:
        """The array of slots and the stream that fills it, or None once every slot is known."""
        raise NotImplementedError

    def reserve(self, checks: Checks) -> History:
        """Give the running operation its slots, for which there must be room."""
        first = self.used
        self.used = first + checks.count
        self.notes.append(capture_origin(checks, first))
        is_listed: bool = checks.count == 1 and first < len(_SINGLE_SLOTS)
        return awaiting(self, _SINGLE_SLOTS[first] if is_listed else _slots(first, checks.count))

    def ask(self, slots: int, kinds: Kind) -> list[tuple[Kind, int]]:
        """Which kinds count in which of some slots. Their faults will count as read."""
        self.heard[kinds] = self.heard.get(kinds, 0) | slots
        first: Size = self._examined
        notes = self.notes[first:]
        origin: Origin
        for origin in notes:
            for step in range(origin.checks.count if may_be_silenced(origin) else 0):
                silenced = silenced_kinds(*find_check(origin, step)[:2])
                self._silenced[silenced] = self._silenced.get(silenced, 0) | _slots(
                    origin.slot + step, 1
                )
        self._examined = first + len(notes)
        groups = []
        for silenced, members in self._silenced.copy().items():
            groups.append((kinds & ~silenced, slots & members))
            slots &= ~members
        return [*groups, (kinds, slots)]

    def stand_for(self, staged: Slots, replay: Any) -> None:
        """Make the latest operation a replay of a graph that writes those slots."""
        origin: Origin = self.notes[-1]
        origin.operations = replay
        for kinds, slots in staged.heard.items():
            self.heard[kinds] = self.heard.get(kinds, 0) | slots << origin.slot


@final
class DevicePage(Slots):
    _parts: tuple[Raw, Raw, Any] | None  # dropped together, once every slot is known
    _arrival: Any  # the event that follows the copy
    _faulty: int
    _faults: dict[int, list[Fault]]
    _lock: Any

    def __init__(self, runtime: Runtime, stream: Any, capacity: Size) -> None:
        device = runtime.zeros_apart(capacity * SLOT.itemsize)
        host = runtime.empty_pinned(device.shape, np.uint8)
        Slots.__init__(self, runtime, device.data.ptr, capacity)
        self._parts, self._arrival = (device, host, runtime.shareable(stream)), None
        self._faulty, self._faults, self._lock = 0, {}, threading.RLock()

    def memory(self) -> Any:
        parts = self._parts
        return None if parts is None else (parts[0], parts[2])

    def faults(self, slots: int) -> list[Fault]:
        return [fault for slot in _members(slots & self._faulty) for fault in self._faults[slot]]

    def wait(self, slots: int) -> None:
        if (parts := self._parts) and slots & ~self.known:
            device, _, stream = parts
            with self.runtime.current():
                self._learn(device.get(stream=stream), slots)

    def wait_for_all(self) -> None:
        self.wait(_slots(0, self.used))

    def advance(self) -> bool:
        """Start a closed page's copy, or take it in if it has landed. True once it has.

        An exception at any point leaves a state from which the next call carries on.
        """
        arrival, parts = self._arrival, self._parts
        if parts is None:
            return True
        device, host, stream = parts
        if arrival is None:
            if not (stream.ptr and stream.is_capturing()):
                device.get(out=host, stream=stream, blocking=False)
                self._arrival = stream.record()
            return False
        if not arrival.done:
            return False
        self._learn(host, _slots(0, self.capacity))
        self._parts, self._arrival, self.notes = None, None, []
        return True

    def _learn(self, copy: Raw, slots: int) -> None:
        records = copy.view(SLOT)
        with self._lock:
            slots &= ~self.known
            faulty = sum([1 << slot for slot in records["verdicts"].nonzero()[0].tolist()]) & slots
            origin: Origin
            for origin in self.notes if faulty else ():
                for slot in _members(faulty & _slots(origin.slot, origin.checks.count)):
                    self._faults[slot] = make_faults(
                        origin, slot - origin.slot, decode(records[slot : slot + 1].tobytes())
                    )
                    for kinds, asked in self.heard.copy().items():
                        if asked >> slot & 1:
                            noticed([fault for fault in self._faults[slot] if fault.kind in kinds])
            self._faulty |= faulty
            self.known |= slots


def _slots(first: int, count: int) -> int:
    return (1 << count) - 1 << first


_SINGLE_SLOTS: list[int] = [_slots(slot, 1) for slot in range(SLOTS)]


def _members(bitmask: int) -> list[int]:
    members = []
    while bitmask:
        lowest = bitmask & -bitmask
        members.append(lowest.bit_length() - 1)
        bitmask ^= lowest
    return members


@final
class Pages:
    """All the pages of one device."""

    abandoned: Any  # a queue of the open pages of threads that have ended
    _runtime: Runtime
    _closed: set[DevicePage]  # until their copies land
    _lock: Any

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self.abandoned = runtime, collections.deque()
        self._closed, self._lock = set(), threading.RLock()

    def turn(self, open_pages: dict[int, DevicePage], stream: Any, needed: Size) -> DevicePage:
        """Give a thread a fresh page for `stream`, and move the older ones along."""
        capacity = max(needed, min(SLOTS * max(1, needed), _MOST_SLOTS))
        fresh = DevicePage(self._runtime, stream, capacity)
        with self._lock:
            # A page leaves its thread first: one that is closed must get no more slots.
            if stream.ptr in open_pages:
                self._closed.add(open_pages.pop(stream.ptr))
            elif len(open_pages) >= _OPEN_PAGES_PER_THREAD:
                self._closed.add(open_pages.pop(next(iter(open_pages))))
            with contextlib.suppress(IndexError):
                while True:
                    self._closed.update(self.abandoned.popleft().values())
            # The newest first, so that none becomes known before an older one of its stream.
            for page in sorted(self._closed, key=_serial_of, reverse=True):
                if page.advance():
                    self._closed.discard(page)
        open_pages[stream.ptr] = fresh
        return fresh
