"""Where, when and under what name an operation ran, and the faults that its counts become."""

from __future__ import annotations

from time import perf_counter_ns, time_ns
from typing import Any, NamedTuple, final

from safearray._native import (
    Size,
    acyclic,
    frame_code,
    frame_offset,
    new_instance,
    pooled,
    set_field,
)
from safearray._status.callsite import NO_CODE, Site, locate, user_frame
from safearray._status.errstate import modes_of, must_wait
from safearray._status.fault import NO_KINDS, Fault, Kind
from safearray._status.policy import Policy, Scope, at_moment, current_policy
from safearray._status.schedulers import Chunk, running_chunk
from safearray._status.settings import Settings, response

# Monotonic within a process, and comparable between processes as far as their clocks agree.
_EPOCH = time_ns() - perf_counter_ns()
# A fault's time is in nanoseconds, followed by these bits for its step and kind.
_ORDER_BITS = 24
_KINDS = len(Kind)


class Traced(NamedTuple):
    """The name of a step of a fused function, with its line there and its place in the order."""

    op: str
    site: Site
    order: int
    settings: Settings | None = None  # if the function itself changed them for this step


Name = str | Traced


@final
@acyclic
@pooled
class Checks:
    """An operation's checked steps, each with a name and the shape that its positions refer to."""

    count: Size
    _names: tuple[Name, ...]
    _shape: tuple[int, ...]
    _later: Checks | None

    def describe(self, step: Size) -> tuple[Name, tuple[int, ...]]:
        if step < len(self._names):
            return self._names[step], self._shape
        assert self._later is not None
        return self._later.describe(step - len(self._names))


def checks_of(
    names: tuple[Name, ...], shape: tuple[int, ...], later: Checks | None
) -> Checks | None:
    """Some that share a shape, and then the later ones. None if there are none."""
    if not names:
        return later
    checks: Checks = Checks.__new__(Checks)
    checks._names, checks._shape, checks._later = names, shape, later
    checks.count = len(names) + (0 if later is None else later.count)
    return checks


@final
@acyclic
class Count:
    """What a backend found of one kind in one check. `first` is a flat position in C order."""

    kind: Kind
    elements: Size
    first: Size
    nan: bool
    inf: bool

    def __init__(self, kind: Kind, elements: Size, first: Size, nan: bool, inf: bool) -> None:
        self.kind, self.elements, self.first, self.nan, self.inf = kind, elements, first, nan, inf


@final
@acyclic
class Origin:
    """It may be in a cycle through a watch, but only until its page of slots lets go of it."""

    checks: Checks
    slot: Size  # its first, where it has slots
    code: Any
    offset: Size
    started: Size
    policy: Policy
    chunk: Chunk | None


def capture_origin(checks: Checks, slot: Size) -> Origin:
    """Note the running operation."""
    origin: Origin = Origin.__new__(Origin)
    frame = user_frame()
    origin.code = NO_CODE if frame is None else frame_code(frame)
    origin.offset = 0 if frame is None else frame_offset(frame)
    origin.checks, origin.slot, origin.started = checks, slot, perf_counter_ns()
    origin.policy, origin.chunk = current_policy(), running_chunk()
    return origin


def at_one_moment() -> Scope:
    return at_moment(perf_counter_ns())


def make_faults(origin: Origin, step: int, counts: list[Count]) -> list[Fault]:
    """The faults that `counts` stand for, in the operation's check number `step`."""
    policy, site = origin.policy, (origin.code, origin.offset)
    name: Any
    name, shape = origin.checks.describe(step)
    name = policy.name or name
    settings: Any = policy
    if isinstance(name, Traced):
        name, site, step, settings = name.op, name.site, name.order, name.settings or policy
    filename, lineno = locate(site)
    started: Any = policy.moment or origin.started
    moment = (_EPOCH + started << _ORDER_BITS) + step * _KINDS
    ignored, unwarned = settings.ignored, modes_of(settings.errstate).unwarned
    responds = must_wait(settings.strict, ignored, settings.errstate)
    faults = []
    count: Count
    for count in counts:
        kind = count.kind
        if ignored is NO_KINDS or kind not in ignored:
            fault = new_instance(Fault)  # whose frozen `__init__` costs as much as the judging
            set_field(fault, "kind", kind)
            set_field(fault, "op", name)
            set_field(fault, "count", count.elements)
            set_field(fault, "index", _unravel(count.first, shape))
            set_field(fault, "shape", shape)
            set_field(fault, "filename", filename)
            set_field(fault, "lineno", lineno)
            set_field(fault, "nan", count.nan)
            set_field(fault, "inf", count.inf)
            set_field(fault, "message", policy.message)
            set_field(fault, "chunk", origin.chunk)
            set_field(fault, "_time", moment + kind._value_.bit_length())
            set_field(fault, "_noticed", unwarned is not NO_KINDS and kind in unwarned)
            set_field(fault, "_response", response(settings, kind) if responds else None)
            faults.append(fault)
    return faults


def _unravel(position: Size, shape: tuple[int, ...]) -> tuple[int, ...]:
    index = []
    extent: Size
    for extent in reversed(shape):
        index.append(position % extent)
        position //= extent
    index.reverse()
    return tuple(index)
