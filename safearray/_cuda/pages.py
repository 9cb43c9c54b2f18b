"""Status without waiting: pages of slots that kernels write only on a fault.

Each thread fills one page per stream. A page that is full, or that nobody will fill, is copied
back behind its kernels, and becomes known when a later look finds that the copy has landed.
"""

import collections
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from safearray._cuda.runtime import Runtime
from safearray._ops.dtypes import Raw
from safearray._status.fault import Fault, Kind
from safearray._status.origin import Check, Count, Origin, make_faults

SLOTS = 512  # in a page, unless its first operation takes many
_MOST_SLOTS = 4096
ARGUMENT_BYTES = 32760  # what a kernel may take since CUDA 12.1
_OPEN_PAGES_PER_THREAD = 16

# As `Slot` in status.cuh.
_SLOT_WORDS = 2 * len(Kind) + 1
SLOT_BYTES = 8 * _SLOT_WORDS


class Page:
    """Only the thread that opened a page reserves its slots. Any thread may read it."""

    def __init__(self, runtime: Runtime, stream: Any, capacity: int) -> None:
        self.capacity = capacity
        self._runtime, self._stream = runtime, runtime.shareable(stream)
        self._device: Raw = runtime.xp.zeros((self.capacity, _SLOT_WORDS), np.uint64)
        self.address: int = self._device.data.ptr
        self.used = 0
        # For each operation: its first slot, its checks and its origin.
        self.notes: list[tuple[int, Sequence[Check], Origin]] = []
        self.known = 0
        self._faulty = 0
        self._faults: dict[int, list[Fault]] = {}
        self._copy: tuple[Raw, Any] | None = None
        self._lock = threading.RLock()

    def faults(self, slots: int) -> list[Fault]:
        return [fault for slot in _members(slots & self._faulty) for fault in self._faults[slot]]

    def wait(self, slots: int) -> None:
        device = self._device  # None only once every slot is known
        if slots & ~self.known:
            with self._runtime.current():
                self._learn(device.get(stream=self._stream), slots)

    def seal(self) -> None:
        """Start the copy to the host."""
        host = self._runtime.empty_pinned((self.capacity, _SLOT_WORDS), np.uint64)
        self._device.get(out=host, stream=self._stream, blocking=False)
        self._copy = host, self._stream.record()

    def land(self) -> bool:
        """Take in the copy if it has arrived, and let go of all but the faults."""
        assert self._copy is not None
        host, arrival = self._copy
        if not arrival.done:
            return False
        with self._lock:
            self._learn(host, (1 << self.capacity) - 1)
            self._device = self._copy = self._stream = None
            self.notes = []
        return True

    def _learn(self, words: Raw, slots: int) -> None:
        with self._lock:
            slots &= ~self.known
            faulty = sum(1 << slot for slot in np.flatnonzero(words[:, -1]).tolist()) & slots
            for first, checks, origin in self.notes if faulty else ():
                for step in _members(faulty >> first & (1 << len(checks)) - 1):
                    counts = _decode(words[first + step].tolist())
                    self._faults[first + step] = make_faults(origin, step, checks[step], counts)
            self._faulty |= faulty
            self.known |= slots


def _members(bitmask: int) -> Iterator[int]:
    while bitmask:
        lowest = bitmask & -bitmask
        yield lowest.bit_length() - 1
        bitmask ^= lowest


def _decode(slot: list[int]) -> Iterator[Count]:
    for number, kind in enumerate(Kind):
        if slot[number]:
            first, verdict = slot[len(Kind) + number] ^ (1 << 64) - 1, slot[-1] >> 3 * number
            yield Count(kind, slot[number], first, bool(verdict & 2), bool(verdict & 4))


class Desk:
    """One thread's open pages, by stream, and its buffer for a kernel's argument."""

    def __init__(self) -> None:
        self.pages: dict[int, Page] = {}
        # The driver takes a table of pointers to arguments.
        words = np.zeros(1 + ARGUMENT_BYTES // 8, np.uint64)
        self.table: int = words.ctypes.data
        words[0] = self.table + 8
        self.argument = words[1:].data


class Pages:
    """All the pages of one device."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.local = threading.local()
        self._abandoned: collections.deque[dict[int, Page]] = collections.deque()
        self._in_flight: list[Page] = []
        self._lock = threading.RLock()

    def open_desk(self) -> Desk:
        desk = self.local.desk = Desk()
        # A thread that ends leaves its pages for another to seal.
        weakref.finalize(desk, self._abandoned.append, desk.pages)
        return desk

    def turn(self, desk: Desk, stream: Any, needed: int) -> Page:
        """Give the thread a fresh page for `stream`, and move the older ones along."""
        fresh = Page(self._runtime, stream, max(needed, min(SLOTS * max(1, needed), _MOST_SLOTS)))
        closed = [desk.pages.pop(stream.ptr)] if stream.ptr in desk.pages else []
        desk.pages[stream.ptr] = fresh
        if len(desk.pages) > _OPEN_PAGES_PER_THREAD:
            closed.append(desk.pages.pop(next(iter(desk.pages))))
        with self._lock:
            while self._abandoned:
                closed += self._abandoned.popleft().values()
            self._in_flight = [page for page in self._in_flight if not page.land()]
            for page in closed:
                page.seal()
                self._in_flight.append(page)
        return fresh
