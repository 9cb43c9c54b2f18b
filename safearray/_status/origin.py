"""Where, when and under what name an operation ran, and the faults that its counts become."""

from __future__ import annotations

from threading import local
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
    thread_serial,
    unchecked,
)
from safearray._status.callsite import (
    NO_CODE,
    calling_frame,
    calling_modules,
    library_place,
    locate,
    user_frame,
)
from safearray._status.errstate import modes_of
from safearray._status.fault import NO_KINDS, Fault, Kind
from safearray._status.policy import Policy, current_policy
from safearray._status.schedulers import Chunk, running_chunk
from safearray._status.silences import KNOWN_PLACES, NO_COMMENT, comment_on

# Monotonic within a process, and comparable between processes as far as their clocks agree.
_EPOCH = time_ns() - perf_counter_ns()
# A fault's time is in nanoseconds, followed by these bits for its step and kind.
_ORDER_BITS = 24
_KINDS = len(Kind)


class Traced(NamedTuple):
    """The name of a check in a fused kernel, with its operation's number and its own in that."""

    op: str
    operation: int
    check: int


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
    library: tuple[str, str] | None
    modules: tuple[str, ...]  # known only if the policy has filters
    operations: list[Origin] | None  # those of a fused kernel, which stand in for all the above


@final
class Replay:
    """Tells a thread's launches where the deferred operations that they run were called."""

    origins: Any  # one, or a fused batch's list, or None while nothing deferred is running
    caller: Size  # the id of the frame that runs them; a signal handler or finalizer has another
    thread: Size


_thread: Any = local()
_latest: Replay | None = None


def replay_of_thread() -> Replay:
    global _latest
    replay = _latest
    if replay is None or replay.thread != thread_serial():
        replay = unchecked(Replay, getattr(_thread, "replay", None))
        if replay is None:
            replay = _thread.replay = Replay()
            replay.origins, replay.caller, replay.thread = None, 0, thread_serial()
        _latest = replay
    return replay


def origin_here() -> Origin:
    """That of the operation that is being called."""
    origin: Origin = Origin.__new__(Origin)
    frame = user_frame()
    origin.code = NO_CODE if frame is None else frame_code(frame)
    origin.offset = 0 if frame is None else frame_offset(frame)
    origin.started, origin.operations = perf_counter_ns(), None
    origin.policy, origin.chunk = current_policy(), running_chunk()
    origin.library = library_place(frame)
    origin.modules = calling_modules() if origin.policy.filters else ()
    return origin


def capture_origin(checks: Checks, slot: Size) -> Origin:
    """Note the operation that is running."""
    replay = replay_of_thread()
    earlier = replay.origins
    origin: Origin
    if earlier is None or replay.caller != id(calling_frame()):
        origin = origin_here()
    else:
        origin = Origin.__new__(Origin)
        origin.operations = earlier if type(earlier) is list else [earlier]
    origin.checks, origin.slot = checks, slot
    return origin


def make_faults(origin: Origin, step: int, counts: list[Count]) -> list[Fault]:
    """The faults that `counts` stand for, in the operation's check number `step`."""
    name: Any
    name, shape = origin.checks.describe(step)
    number = 0
    if isinstance(name, Traced):
        name, number, step = name
    if origin.operations is not None:
        origin = origin.operations[number]
    policy = origin.policy
    name = policy.name or name
    filename, lineno = locate((origin.code, origin.offset))
    started: Any = origin.started
    moment = (_EPOCH + started << _ORDER_BITS) + step * _KINDS
    ignored, unwarned = policy.ignored, modes_of(policy.errstate).unwarned
    if origin.library is not None or policy.filters:
        ignored |= _silenced(origin, name)
    message, comment = policy.message, comment_on(origin.code, lineno)
    if comment is not NO_COMMENT:
        ignored |= comment.kinds
        message = "; ".join([part for part in (message, comment.complaint) if part])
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
            set_field(fault, "message", message)
            set_field(fault, "chunk", origin.chunk)
            set_field(fault, "_time", moment + kind._value_.bit_length())
            set_field(fault, "_noticed", unwarned is not NO_KINDS and kind in unwarned)
            set_field(fault, "_response", _response(policy, kind) if policy.waits else None)
            faults.append(fault)
    return faults


def _silenced(origin: Origin, op: str) -> Kind:
    kinds = NO_KINDS if origin.library is None else KNOWN_PLACES.get(origin.library, NO_KINDS)
    for each in origin.policy.filters:
        kinds |= each.kinds_for(op, origin.modules)
    return kinds


def _response(policy: Policy, kind: Kind) -> tuple[str, Any] | None:
    """What the operation itself must do about a fault: NumPy's mode, and its handler."""
    modes = modes_of(policy.errstate)
    if kind in policy.strict or kind in modes.raised:
        return "raise", None
    return (modes.handled[kind], modes.handler) if kind in modes.handled else None


def _unravel(position: Size, shape: tuple[int, ...]) -> tuple[int, ...]:
    index = []
    extent: Size
    for extent in reversed(shape):
        index.append(position % extent)
        position //= extent
    index.reverse()
    return tuple(index)
