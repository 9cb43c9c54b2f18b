"""The file of known faults. Each is known by its code and not its line, so lines may move."""

import json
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


def write(path: Path, faults: Iterable[Fault]) -> None:
    entries = [entry._asdict() for entry in sorted(entry_of(fault, path) for fault in faults)]
    path.write_text(json.dumps({"version": VERSION, "faults": entries}, indent=2) + "\n")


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
    left, groups = known.copy(), (list[Fault](), list[Fault]())
    for fault in faults:
        entry = entry_of(fault, path)
        groups[left[entry] > 0].append(fault)
        left[entry] -= 1
    return groups
