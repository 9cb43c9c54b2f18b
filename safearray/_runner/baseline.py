"""The file of known faults. Each is known by its code and not its line, so lines may move."""

import json
import operator
import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from safearray._status.fault import Fault, kind_named
from safearray._status.source import code_at

VERSION = 1


class Entry(NamedTuple):
    file: str
    function: str
    kind: str
    op: str
    code: str


def entry_of(fault: Fault, baseline: Path) -> Entry:
    """A file is named from the baseline's folder, or from that of installed packages."""
    parts = Path(fault.filename).absolute().parts
    installed = [i for i, part in enumerate(parts) if part in ("site-packages", "dist-packages")]
    inside = Path(*parts[installed[-1] + 1 :]) if installed else None
    file = inside or Path(
        os.path.relpath(os.path.realpath(fault.filename), baseline.resolve().parent)
    )
    function = next((f.name for f in fault.stack if f[:2] == (fault.filename, fault.lineno)), "")
    code = code_at(fault.filename, fault.lineno, fault._span)
    return Entry(file.as_posix(), function, str(fault.kind.name), fault.op, code)


def entries_of(faults: Iterable[Fault], path: Path) -> Counter[Entry]:
    return Counter(entry_of(fault, path) for fault in faults)


def write(path: Path, entries: Counter[Entry]) -> None:
    listed = [entry._asdict() for entry in sorted(entries.elements())]
    path.write_text(json.dumps({"version": VERSION, "faults": listed}, indent=2) + "\n")


def stamp_of(path: Path) -> int | None:
    """It changes whenever a baseline is written."""
    return path.stat().st_mtime_ns if path.exists() and path.stat().st_size else None


def write_with_peers(path: Path, faults: Iterable[Fault], stamp: int | None) -> None:
    """Keep what the other ranks of a job have written since the file had that stamp."""
    import fcntl

    with path.open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        theirs = Counter[Entry]() if stamp_of(path) == stamp else read(path)
        write(path, theirs | entries_of(faults, path))


def read(path: Path) -> Counter[Entry]:
    """Raises ValueError or OSError, with the cause."""
    try:
        stored = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"it is not JSON: {error}") from None
    if not isinstance(stored, dict) or "version" not in stored:
        raise ValueError("it has no version, so --write-baseline did not make it")
    if stored["version"] not in (VERSION, str(VERSION)):
        raise ValueError(f"it has version {stored['version']}, and this safearray reads {VERSION}")
    if not isinstance(stored.get("faults"), list):
        raise ValueError('it has no list of "faults"')
    return Counter(_read_entry(number, each) for number, each in enumerate(stored["faults"], 1))


def _read_entry(number: int, stored: object) -> Entry:
    values = [stored.get(name) if isinstance(stored, dict) else None for name in Entry._fields]
    for name, value in zip(Entry._fields, values, strict=True):
        if not isinstance(value, str):
            raise ValueError(f'fault {number} has no text for "{name}"')
    entry = Entry(*map(str, values))
    kind = kind_named(entry.kind)
    if kind is None:
        raise ValueError(f"fault {number} has the unknown kind {entry.kind!r}")
    file, code = entry.file.replace("\\", "/"), "".join(entry.code.split())
    return entry._replace(kind=str(kind.name), file=file, code=code)


def split(
    faults: Iterable[Fault], known: Counter[Entry], path: Path
) -> tuple[list[Fault], list[Fault]]:
    """The new faults, and the known ones. An entry excuses one fault."""
    left, entries = known.copy(), [(fault, entry_of(fault, path)) for fault in faults]
    excused: set[int] = set()
    for matches in operator.eq, _is_renamed:
        for fault, entry in entries:
            candidates = [entry] if matches is operator.eq else left
            match = next((e for e in candidates if left[e] > 0 and matches(e, entry)), None)
            if match is not None and id(fault) not in excused:
                left[match] -= 1
                excused.add(id(fault))
    new = [fault for fault, _ in entries if id(fault) not in excused]
    return new, [fault for fault, _ in entries if id(fault) in excused]


def _is_renamed(known: Entry, found: Entry) -> bool:
    """Whether two entries could be one fault, as NumPy's warning names it and as we do.

    NumPy names the step, such as "reduce" or "divide", where we name the function, such as "mean".
    """
    if known._replace(op="") != found._replace(op=""):
        return False
    import numpy as np

    names = {entry.op.removeprefix("scalar ") for entry in (known, found)}
    ufuncs = [name for name in names if isinstance(vars(np).get(name), np.ufunc)]
    return len(ufuncs) < 2
