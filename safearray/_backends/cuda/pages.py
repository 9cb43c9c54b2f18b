"""Status without waiting: pages of slots that kernels write only on a fault.

Each thread fills one page per stream. A page that is full, or that nobody will fill, is copied
back behind its kernels, and becomes known when a later look finds that the copy has landed.
"""

import collections
import contextlib
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from safearray._backends.cuda.runtime import Runtime
from safearray._ir.dtypes import Raw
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
        self._runtime = runtime
        device = runtime.xp.zeros((capacity, _SLOT_WORDS), np.uint64)
        host = runtime.empty_pinned((capacity, _SLOT_WORDS), np.uint64)
        # Dropped together, once every slot is known.
        self._parts: tuple[Raw, Raw, Any] | None = device, host, runtime.shareable(stream)
        self._arrival: Any = None  # the event that follows the copy
        self.address: int = device.data.ptr
        self.used = 0
        # For each operation: its first slot, its checks and its origin.
        self.notes: list[tuple[int, Sequence[Check], Origin]] = []
        self.known = 0
        self._faulty = 0
        self._faults: dict[int, list[Fault]] = {}
        self._lock = threading.RLock()

    def faults(self, slots: int) -> list[Fault]:
        return [fault for slot in _members(slots & self._faulty) for fault in self._faults[slot]]

    def wait(self, slots: int) -> None:
        if (parts := self._parts) and slots & ~self.known:
            device, _, stream = parts
            with self._runtime.current():
                self._learn(device.get(stream=stream), slots)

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
        self._learn(host, (1 << self.capacity) - 1)
        self._parts, self._arrival, self.notes = None, None, []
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
        # Set during a launch. A signal handler or finalizer that finds it set takes a new desk,
        # and so does the call after a launch that raised.
        self.busy = False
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
        self._closed: set[Page] = set()  # until their copies land
        self._lock = threading.RLock()

    def open_desk(self) -> Desk:
        desk = self.local.desk = Desk()
        # A desk that is replaced, or whose thread ends, leaves its pages for the next turn.
        weakref.finalize(desk, self._abandoned.append, desk.pages)
        return desk

    def turn(self, desk: Desk, stream: Any, needed: int) -> Page:
        """Give the thread a fresh page for `stream`, and move the older ones along."""
        fresh = Page(self._runtime, stream, max(needed, min(SLOTS * max(1, needed), _MOST_SLOTS)))
        with self._lock:
            # A page leaves its desk first: one that is closed must get no more slots.
            if stream.ptr in desk.pages:
                self._closed.add(desk.pages.pop(stream.ptr))
            elif len(desk.pages) >= _OPEN_PAGES_PER_THREAD:
                self._closed.add(desk.pages.pop(next(iter(desk.pages))))
            with contextlib.suppress(IndexError):
                while True:
                    self._closed.update(self._abandoned.popleft().values())
            for page in list(self._closed):
                if page.advance():
                    self._closed.discard(page)
        desk.pages[stream.ptr] = fresh
        return fresh
