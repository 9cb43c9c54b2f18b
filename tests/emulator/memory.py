"""Device memory, aligned and padded as in CuPy's pool, and poisoned when it is handed out."""

import contextlib
import itertools
import threading
import weakref
from types import SimpleNamespace

import numpy as np

from tests.emulator.cuda import get_current_stream, recorded, runtime

ALIGNMENT = 512
POISON = 0xA5  # finite in every float type, so that it cannot pass for a stored NaN
# A weak reference to each allocation. A freed one's key is used again: deleting keys would
# rebuild the dict now and then, which the tests of leaks would take for growth.
_live, _vacant = {}, []
_places = itertools.count()


def address_of(array):
    return array.__array_interface__["data"][0]


class OutOfMemoryError(MemoryError):
    pass


class MemoryPool:
    """Counts and limits what is allocated while it is in use."""

    def __init__(self, allocator=None):
        self._limit, self._held = 0, weakref.WeakSet()
        self._captured = []  # a real pool keeps all that is given back to it

    def set_limit(self, size):
        self._limit = size

    def free_all_blocks(self):
        self._captured.clear()

    def used_bytes(self):
        return sum(memory.size for memory in self._held)

    total_bytes = used_bytes

    def malloc(self, memory):
        if self._limit and self.used_bytes() + memory.size > self._limit:
            raise OutOfMemoryError(f"Out of memory allocating {memory.size} bytes")
        self._held.add(memory)
        if get_current_stream().is_capturing():
            self._captured.append(memory)


class _PerThread(threading.local):
    allocator = None


_thread = _PerThread()


@contextlib.contextmanager
def using_allocator(allocator=None):
    outer, _thread.allocator = _thread.allocator, allocator
    try:
        yield
    finally:
        _thread.allocator = outer


class Memory:
    """An allocation. Freeing it checks that no kernel wrote next to it."""

    def __init__(self, nbytes):
        self._used = self._block = None
        self.device_id = runtime.getDevice()
        self.size = nbytes + -nbytes % ALIGNMENT
        if _thread.allocator:
            _thread.allocator(self)
        self._block = np.full(self.size + 3 * ALIGNMENT, POISON, np.uint8)
        self._address = address_of(self._block)
        start = ALIGNMENT + -self._address % ALIGNMENT
        self._used = slice(start, start + nbytes)
        self.start = self._address + start
        self.ptr = self.start if nbytes else 0
        try:
            place = _vacant.pop()
        except IndexError:
            place = next(_places)
        _live[place] = weakref.ref(self, lambda _, vacate=_vacant.append: vacate(place))

    def __contains__(self, address):
        return self.start <= address <= self.start + self.size

    def view(self, shape, dtype, address, strides=None, order="C"):
        return np.ndarray(shape, dtype, self._block, address - self._address, strides, order)

    def __del__(self, poison=POISON):  # at exit, the module's names may be gone
        if self._used is not None:
            margins = self._block[: self._used.start], self._block[self._used.stop :]
            written = b"".join(margins).strip(bytes([poison]))
            assert not written, "a kernel wrote outside an allocation"


class MemoryPointer:
    def __init__(self, mem, offset):
        assert mem.ptr or not offset
        self.mem, self.ptr, self.device_id = mem, mem.ptr + offset, mem.device_id

    def __add__(self, offset):
        return MemoryPointer(self.mem, self.ptr - self.mem.ptr + offset)

    def memset_async(self, value, size):
        assert self.device_id == runtime.getDevice()
        part = self.mem.view(size, np.uint8, self.ptr or self.mem.start)
        if not recorded(lambda: part.fill(value)):
            part.fill(value)


def alloc(size):
    return MemoryPointer(Memory(size), 0)


def _holding(address):
    memories = (reference() for reference in list(_live.values()))  # other threads may add
    return (memory for memory in memories if memory is not None and address in memory)


def memory_at(address):
    return next(_holding(address))


def alloc_pinned_memory(size):
    return np.full(size, POISON, np.uint8)


def pointer_attributes(address):
    for memory in _holding(address):
        return SimpleNamespace(type=2, device=memory.device_id)
    return SimpleNamespace(type=0, device=-2)
