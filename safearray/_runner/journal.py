"""Each process writes what it finds to a file as it goes, so that no sudden end can lose any.

A journal begins with counters, which are mapped into memory: the first for operations, and one
for each fault or exit. Records in `marshal`'s format follow, and say what each counter stands for.
So a loop that faults at every step only adds to a counter.
"""

import contextlib
import io
import itertools
import marshal
import mmap
import os
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from safearray._runner.findings import Exit, Findings, fault_of, identity_of, record_of
from safearray._status.fault import Fault

MOST_FAULTS, MOST_EXITS = 10_000, 1000
_COUNTER_BYTES = 8 * (2 + MOST_FAULTS + MOST_EXITS)
_PREFIX = "journal-"
_OTHER_EXITS = Exit("<other lines>", 0, "other code")
# A forked child never closes its parent's: by then the descriptor may be one of the program's.
_inherited: list[memoryview] = []


class Journal:
    """The writing end."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self.on_restart: Callable[[memoryview], object] = lambda counters: None
        self.restart()

    def restart(self) -> None:
        """Go on in a new file, in which every fault is new again."""
        self.name = f"{_PREFIX}{os.getpid()}-{os.getppid()}-{time.time_ns()}"
        self._slots: dict[object, int] = {}
        self._numbers, self._faults, self._exits = itertools.count(1), 0, 0
        self.has_records = self._has_lost = False
        memory: mmap.mmap | bytearray = bytearray(_COUNTER_BYTES)
        # The folder is gone once the session has ended, and a child may outlive that.
        with contextlib.suppress(FileNotFoundError), open(self._path(), "xb+") as file:
            file.write(memory)  # a sparse file would raise SIGBUS when its disk is full
            file.flush()
            memory = mmap.mmap(file.fileno(), _COUNTER_BYTES)
        self.counters = memoryview(memory).cast("Q")
        self.on_restart(self.counters)

    def restart_in_child(self) -> None:
        _inherited.append(self.counters)
        self.restart()

    def _path(self) -> str:
        return os.path.join(self._folder, self.name)

    def write(self, *record: Any) -> None:
        """It opens the file each time, since a program may close every descriptor."""
        self.has_records = True
        with contextlib.suppress(FileNotFoundError), open(self._path(), "ab", buffering=0) as file:
            file.write(marshal.dumps(record, 2))

    def add_operations(self, count: int) -> None:
        self.counters[0] += count

    def add_fault(self, fault: Fault, calls: int) -> int:
        """Gives the fault's counter, or 0 if there is no room for it."""
        key = identity_of(fault)
        if key not in self._slots:
            if self._faults >= MOST_FAULTS:
                self.lose()
                return 0
            self._faults += 1
            self._open_slot(key, "fault", record_of(fault))
        self.counters[self._slots[key]] += calls
        return self._slots[key]

    def slot_of_exit(self, place: Exit) -> int:
        if place not in self._slots and self._exits >= MOST_EXITS:
            place = _OTHER_EXITS
        if place not in self._slots:
            self._exits += 1
            self._open_slot(place, "exit", tuple(place))
        return self._slots[place]

    def _open_slot(self, key: object, kind: str, contents: object) -> None:
        slot = next(self._numbers)
        self.write(kind, slot, contents)
        self._slots[key] = slot

    def lose(self) -> None:
        """Note that a fault could not be recorded."""
        if not self._has_lost:
            self._has_lost = True
            self.write("lost")


class _Bookmark:
    """How far one journal has been read."""

    def __init__(self) -> None:
        self.position = _COUNTER_BYTES
        self.meanings: dict[int, tuple[str, Any]] = {0: ("operations", None)}
        self.counts = Counter[int]()


class Reader:
    """Reads all the journals of a session, while their processes may still be writing."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._bookmarks: dict[str, _Bookmark] = {}
        self._processes: set[int] = set()  # those with a journal, and their parents
        self._launches: list[tuple[int, str]] = []

    def take(self, finished: str = "") -> Findings:
        """What has been written since the last time. Nobody will add to the `finished` journal."""
        parts = []
        for name in journals_in(self._folder):
            process, parent = map(int, name.split("-")[1:3])
            self._processes |= {process, parent}
            is_final = name == finished or not _is_running(process)
            parts.append(self._read(name))
            if is_final:
                os.remove(os.path.join(self._folder, name))
                del self._bookmarks[name]
        unfollowed = [command for pid, command in self._launches if pid not in self._processes]
        self._launches.clear()
        return Findings([], False, 0, Counter(), [], unfollowed).joined(*parts)

    def _read(self, name: str) -> Findings:
        bookmark = self._bookmarks.setdefault(name, _Bookmark())
        with open(os.path.join(self._folder, name), "rb") as file:
            counters = memoryview(file.read(_COUNTER_BYTES).ljust(_COUNTER_BYTES, b"\0")).cast("Q")
            start = file.seek(bookmark.position)
            records = io.BytesIO(file.read())
        notes: list[tuple[Any, ...]] = []
        with contextlib.suppress(EOFError):  # at the end, or in what is being written
            while True:
                kind, *contents = marshal.load(records)
                bookmark.position = start + records.tell()
                if kind in ("fault", "exit"):
                    bookmark.meanings[contents[0]] = kind, contents[1]
                else:
                    notes.append((kind, *contents))
        self._launches += [(note[1], note[2]) for note in notes if note[0] == "launch"]
        added = [
            (kind, contents, counters[slot] - bookmark.counts[slot])
            for slot, (kind, contents) in bookmark.meanings.items()
        ]
        bookmark.counts = Counter({slot: counters[slot] for slot in bookmark.meanings})
        return Findings(
            [fault_of(record, occurrences=n) for kind, record, n in added if kind == "fault" and n],
            ("lost",) in notes,
            added[0][2],
            Counter({Exit(*place): n for kind, place, n in added if kind == "exit" and n}),
            [note[1] for note in notes if note[0] == "unseen"],
            [],
        )


def journals_in(folder: str) -> list[str]:
    return sorted(name for name in os.listdir(folder) if name.startswith(_PREFIX))


def _is_running(process: int) -> bool:
    if os.name != "posix":  # elsewhere the signal below would end it
        return True
    try:
        os.kill(process, 0)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True
