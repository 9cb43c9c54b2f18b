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

from safearray._backends.cuda.runtime import Runtime, Stream
from safearray._backends.cuda.slots import SLOT, OwnLayout, decode
from safearray._ir.dtypes import Array, Raw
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
from safearray._status.replays import Replay

SLOTS = 512  # in a page, unless its first operation takes many
_MOST_SLOTS = 4096
_OPEN_PAGES_PER_THREAD = 16
_serial_of = operator.attrgetter("serial")


class Slots(Page):
    """A page on a GPU. Only the thread that opened it reserves slots, but any may read them."""

    runtime: Runtime
    capacity: Size
    used: Size
    address: Size
    origins: list[Origin]  # of each operation, in the order of their slots
    polled: dict[Kind, int]  # the slots that `has_faults` has read, by the kinds asked for
    _silenced: dict[Kind, int]  # slots, by the kinds that they do not record
    _examined: Size  # how many origins `_silenced` covers

    def __init__(self, runtime: Runtime, address: Size, capacity: Size) -> None:
        Page.__init__(self)
        self.runtime, self.address, self.capacity, self.used = runtime, address, capacity, 0
        self.origins, self.polled, self._silenced, self._examined = [], {}, {}, 0

    def memory(self) -> tuple[Raw, Stream] | None:
        """Return the array of slots and the stream that fills it, or None once all are known."""
        raise NotImplementedError

    def reserve(self, checks: Checks) -> History:
        """Give the running operation its slots, for which there must be room."""
        first = self.used
        self.used = first + checks.count
        self.origins.append(capture_origin(checks, first))
        is_listed: bool = checks.count == 1 and first < len(_SINGLE_SLOTS)
        return awaiting(self, _SINGLE_SLOTS[first] if is_listed else _slots(first, checks.count))

    def ask(self, slots: int, kinds: Kind) -> list[tuple[Kind, int]]:
        """Group slots by which of `kinds` are not silenced in them, and mark those as read."""
        self.polled[kinds] = self.polled.get(kinds, 0) | slots
        first: Size = self._examined
        origins = self.origins[first:]
        origin: Origin
        for origin in origins:
            for step in range(origin.checks.count if may_be_silenced(origin) else 0):
                silenced = silenced_kinds(*find_check(origin, step)[:2])
                self._silenced[silenced] = self._silenced.get(silenced, 0) | _slots(
                    origin.slot + step, 1
                )
        self._examined = first + len(origins)
        groups = []
        for silenced, members in self._silenced.copy().items():
            groups.append((kinds & ~silenced, slots & members))
            slots &= ~members
        return [*groups, (kinds, slots)]

    def mark_as_replay(self, staged: Slots, replay: Replay) -> None:
        """Make the latest operation a replay of a graph that writes those slots."""
        origin: Origin = self.origins[-1]
        origin.operations = replay
        for kinds, slots in staged.polled.items():
            self.polled[kinds] = self.polled.get(kinds, 0) | slots << origin.slot


@final
class DevicePage(Slots):
    _parts: tuple[Raw, Array, Stream] | None  # device, host, stream; None once all is known
    _copy_event: Any  # recorded after the copy to the host
    _faulty: int
    _faults: dict[int, list[Fault]]
    _lock: threading.RLock

    def __init__(self, runtime: Runtime, stream: Stream, capacity: Size) -> None:
        device = runtime.zeros_apart(capacity * SLOT.itemsize)
        host = runtime.empty_pinned(device.size, np.uint8)
        Slots.__init__(self, runtime, device.data.ptr, capacity)
        self._parts, self._copy_event = (device, host, runtime.shareable(stream)), None
        self._faulty, self._faults, self._lock = 0, {}, threading.RLock()

    def memory(self) -> tuple[Raw, Stream] | None:
        parts = self._parts
        return None if parts is None else (parts[0], parts[2])

    def faults(self, slots: int) -> list[Fault]:
        return [fault for slot in _members(slots & self._faulty) for fault in self._faults[slot]]

    def wait(self, slots: int) -> None:
        if (parts := self._parts) and (unknown := slots & ~self.known):
            device, _, stream = parts
            # A loop that reads a value at each step wants only the few slots that are new.
            first, end = (unknown & -unknown).bit_length() - 1, unknown.bit_length()
            with self.runtime.current():
                copy = device[first * SLOT.itemsize : end * SLOT.itemsize].get(stream=stream)
            self._decode(copy, first, unknown)

    def wait_for_all(self) -> None:
        self.wait(_slots(0, self.used))

    def advance(self) -> bool:
        """Start a closed page's copy, or decode it if it has landed. Returns True once decoded.

        An exception at any point leaves a state from which the next call carries on.
        """
        event, parts = self._copy_event, self._parts
        if parts is None:
            return True
        device, host, stream = parts
        if event is None:
            if not (stream.ptr and stream.is_capturing()):
                device.get(out=host, stream=stream, blocking=False)
                self._copy_event = stream.record()
            return False
        if not event.done:
            return False
        self._decode(host, 0, _slots(0, self.capacity))
        self._parts, self._copy_event, self.origins = None, None, []
        return True

    def _decode(self, copy: Array, first: int, slots: int) -> None:
        """Read some slots from a copy of the page that begins at the slot `first`."""
        records = copy.view(SLOT)
        with self._lock:
            slots &= ~self.known
            places = records["verdicts"].nonzero()[0].tolist()
            faulty = sum([1 << place for place in places]) << first & slots
            origin: Origin
            for origin in self.origins if faulty else ():
                for slot in _members(faulty & _slots(origin.slot, origin.checks.count)):
                    record = records[slot - first : slot - first + 1].tobytes()
                    self._faults[slot] = _faults_in(record, origin, slot - origin.slot)
                    for kinds, asked in self.polled.copy().items():
                        if asked >> slot & 1:
                            noticed([fault for fault in self._faults[slot] if fault.kind in kinds])
            self._faulty |= faulty
            self.known |= slots


def _faults_in(slot: bytes, origin: Origin, step: int) -> list[Fault]:
    name = find_check(origin, step)[1]
    if isinstance(name, OwnLayout):
        return name.faults(origin, step, slot)
    return make_faults(origin, step, decode(slot))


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

    abandoned: collections.deque[dict[int, DevicePage]]  # the open pages of ended threads
    _runtime: Runtime
    _closed: set[DevicePage]  # until their copies land
    _lock: threading.RLock

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self.abandoned = runtime, collections.deque()
        self._closed, self._lock = set(), threading.RLock()

    def open_page(
        self, open_pages: dict[int, DevicePage], stream: Stream, needed: Size
    ) -> DevicePage:
        """Give a thread a fresh page for `stream`, close its last, and advance the closed ones."""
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
