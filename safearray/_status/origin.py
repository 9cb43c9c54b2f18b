"""Where, when and under what name an operation ran, and the faults that its counts become."""

import contextlib
import sys
import time
from collections.abc import Iterator
from contextvars import ContextVar
from typing import NamedTuple

from safearray._status.callsite import Site, find_site, locate
from safearray._status.fault import Fault, Kind

# Monotonic within a process, and comparable between processes as far as their clocks agree.
_EPOCH = time.time_ns() - time.perf_counter_ns()


class Check(NamedTuple):
    """One checked step: its name, and the shape that its positions refer to."""

    op: str
    shape: tuple[int, ...]


class Count(NamedTuple):
    """What a backend found of one kind in one check. `first` is a flat position in C order."""

    kind: Kind
    elements: int
    first: int
    nan: bool
    inf: bool


class _Label(NamedTuple):
    op: str
    message: str


_label: ContextVar[_Label | None] = ContextVar("safearray_label", default=None)

Origin = tuple[Site, int, _Label | None]


def now() -> int:
    """The clock that orders faults, in nanoseconds."""
    return _EPOCH + time.perf_counter_ns()


def capture_origin() -> Origin:
    """Note the running operation. The three nearest frames must be safearray's own."""
    return find_site(sys._getframe(3)), time.perf_counter_ns(), _label.get()


@contextlib.contextmanager
def recorded_as(op: str, message: str = "") -> Iterator[None]:
    """Record the block's faults under a public function's name. The outermost name wins."""
    token = _label.set(_label.get() or _Label(op, message))
    try:
        yield
    finally:
        _label.reset(token)


def make_fault(origin: Origin, step: int, check: Check, count: Count) -> Fault:
    """The fault that `count` stands for, in the operation's check number `step`."""
    site, started, label = origin
    op, message = label or (check.op, "")
    filename, lineno = locate(site)
    return Fault(
        kind=count.kind,
        op=op,
        count=count.elements,
        index=_unravel(count.first, check.shape),
        shape=check.shape,
        filename=filename,
        lineno=lineno,
        nan=count.nan,
        inf=count.inf,
        message=message,
        # Orders one operation's faults by step, then by kind.
        _time=_EPOCH + started + step * len(Kind) + count.kind.value.bit_length(),
    )


def _unravel(position: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    index = []
    for extent in reversed(shape):
        position, coordinate = divmod(position, extent)
        index.append(coordinate)
    return tuple(reversed(index))
