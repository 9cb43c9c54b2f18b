"""What a check has found, and the builtin types in which that passes between processes."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from safearray._status.fault import Fault, Frame, Kind, Span

_PLAIN_FIELDS = (
    *("op", "count", "index", "shape", "filename", "lineno", "nan", "inf", "message", "chunk"),
    *("operands", "axis_size", "occurrences", "first_call", "_is_acknowledged", "_time"),
)
FaultRecord = dict[str, Any]
Stopper = Callable[[Iterable[Fault]], None]  # see `stops.py`


class Exit(NamedTuple):
    """A line that has handed arrays to code that is not fully checked."""

    filename: str
    lineno: int
    destination: str


class Findings(NamedTuple):
    faults: list[Fault]  # the acknowledged ones too
    is_truncated: bool
    operations: int
    exits: Counter[Exit]
    unseen: list[str]  # each says what could not be watched, and why
    unfollowed: list[str]  # the commands of Python processes

    def joined(*parts: "Findings") -> "Findings":
        exits = Counter[Exit]()
        for part in parts:
            exits.update(part.exits)
        return Findings(
            _merged([fault for part in parts for fault in part.faults]),
            any(part.is_truncated for part in parts),
            sum(part.operations for part in parts),
            exits,
            list(dict.fromkeys(line for part in parts for line in part.unseen)),
            list(dict.fromkeys(line for part in parts for line in part.unfollowed)),
        )


def place_of(fault: Fault) -> tuple[object, ...]:
    where = fault.filename, fault.lineno, fault._span, fault.chunk
    return *where, fault.op, fault.kind, fault._is_acknowledged


def identity_of(fault: Fault) -> tuple[object, ...]:
    """Faults that agree in this are occurrences of one. A recursion's depth does not count."""
    return place_of(fault), frozenset(fault._callers())


def _merged(faults: list[Fault]) -> list[Fault]:
    earliest: dict[object, Fault] = {}
    for fault in sorted(faults, key=lambda each: each._time):
        key = identity_of(fault)
        if (first := earliest.get(key)) is not None:
            fault = dataclasses.replace(first, occurrences=first.occurrences + fault.occurrences)
        earliest[key] = fault
    return list(earliest.values())


def record_of(fault: Fault) -> FaultRecord:
    """`marshal` takes no subclass of a builtin type."""
    return {
        **{name: getattr(fault, name) for name in _PLAIN_FIELDS},
        "op": str.__str__(fault.op),
        "kind": fault.kind.value,
        "stack": [tuple(frame) for frame in fault.stack],
        "_span": fault._span and tuple(fault._span),
    }


def fault_of(record: FaultRecord, **changes: int) -> Fault:
    restored: FaultRecord = {
        "kind": Kind(record["kind"]),
        "stack": tuple(Frame(*frame) for frame in record["stack"]),
        "_span": record["_span"] and Span(*record["_span"]),
        **changes,
    }
    return Fault(**record | restored)


@functools.lru_cache(1024)
def public_name(module: str, name: str) -> str:
    """A function's full name, without the private parts of its module's."""
    return f"{module.partition('._')[0]}.{name}"
