"""Where, when and under what name an operation ran, and the faults that its counts become."""

from __future__ import annotations

from collections.abc import Callable
from time import perf_counter_ns
from types import CodeType
from typing import Any, NamedTuple, final

from safearray._native import (
    Size,
    acyclic,
    frame_code,
    frame_offset,
    identity,
    new_instance,
    pooled,
    set_field,
)
from safearray._status.activity import activity_of_thread, counter_here
from safearray._status.callsite import (
    NO_CODE,
    Place,
    calling_frame,
    calling_modules,
    is_users,
    locate,
    module_of,
    outer_frame,
    user_frame,
)
from safearray._status.errstate import modes_of
from safearray._status.fault import EPOCH, NO_KINDS, ORDER_BITS, Fault, Frame, Kind
from safearray._status.marks import marks_of, unheard_kinds
from safearray._status.occurrences import once
from safearray._status.policy import Policy, current_policy
from safearray._status.schedulers import Chunk, is_dry_run, running_chunk
from safearray._status.silences import KNOWN_PLACES, NO_COMMENT, Comment, comment_on
from safearray._status.stacks import Caller, callers_of, frames_of
from safearray._status.unread import remember

_KINDS = len(Kind)
_OUT_OF_BOUNDS = Kind.OUT_OF_BOUNDS
_LAST_WARNED = Kind.OVERFLOW.value  # of the kinds that NumPy warns of by default
_ALWAYS_SHOWN = Kind.OUT_OF_BOUNDS | Kind.DUPLICATE_INDEX


class Recast(str):
    """An op's name, with a function that turns its step's operands into those the user gave."""

    restore: Callable[[tuple[Any, ...]], tuple[Any, ...]]


def recast(name: str, restore: Callable[[tuple[Any, ...]], tuple[Any, ...]]) -> Recast:
    named = Recast(name)
    named.restore = restore
    return named


class Traced(NamedTuple):
    """A check's name in a fused kernel, with its operation's number and its number within that."""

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
        part: Checks = self
        while step >= len(part._names):
            assert part._later is not None
            step, part = step - len(part._names), part._later
        return part._names[step], part._shape


def checks_of(
    names: tuple[Name, ...], shape: tuple[int, ...], later: Checks | None
) -> Checks | None:
    """Put checks that share a shape in front of the `later` ones. Returns None for no checks."""
    if not names:
        return later
    checks: Checks = Checks.__new__(Checks)
    checks._names, checks._shape, checks._later = names, shape, later
    checks.count = len(names) + (0 if later is None else later.count)
    return checks


@final
@acyclic
class Count:
    """What a backend found of one kind in one check.

    `first` is a flat position in C order, and the operands are those there. A bad index's are the
    index and the length of its axis.
    """

    kind: Kind
    elements: Size
    first: Size
    nan: bool
    inf: bool
    operands: tuple[Any, ...]

    def __init__(
        self,
        kind: Kind,
        elements: Size,
        first: Size,
        nan: bool,
        inf: bool,
        operands: tuple[Any, ...],
    ) -> None:
        self.kind, self.elements, self.first, self.nan, self.inf = kind, elements, first, nan, inf
        self.operands = operands


@final
@acyclic
class Origin:
    """Where, when and under which policy an operation was called.

    A watch can put it in a reference cycle, but only until its page of slots lets go of it.
    """

    checks: Checks
    slot: Size  # the first of its slots, on a GPU
    code: CodeType
    offset: Size
    callers: Caller | None
    started: Size
    call: Size  # its number among those of its instruction, or 0 if they are not counted
    call_started: Size  # when the call's first step started, if it has several
    policy: Policy
    chunk: Chunk | None
    library: tuple[CodeType, int, str] | None  # code, offset and module, if a library has called
    modules: tuple[str, ...]  # known only if the policy has filters
    # A fused kernel's list of origins, or a `Replay`. They stand in for all the above.
    operations: Any


def origin_here() -> Origin:
    """Make the origin of the operation that is being called now."""
    origin: Origin = Origin.__new__(Origin)
    origin.started, origin.operations, origin.library = perf_counter_ns(), None, None
    origin.policy, origin.chunk = current_policy(), running_chunk()
    origin.modules = calling_modules() if origin.policy.filters else ()
    frame = outer_frame()
    counter, activity = counter_here(), activity_of_thread()
    if counter is activity.counter:
        activity.started = activity.started or origin.started
        origin.call, origin.call_started = activity.number, activity.started
    else:
        origin.call, origin.call_started = counter.calls, origin.started
    if frame is None or not is_users(frame_code(frame)):
        if frame is not None:
            origin.library = frame_code(frame), frame_offset(frame), module_of(frame)
        frame = user_frame()
    if frame is None:
        origin.code, origin.offset, origin.callers = NO_CODE, 0, None
    else:
        origin.code, origin.offset = frame_code(frame), frame_offset(frame)
        origin.callers = callers_of(frame)
    return origin


def capture_origin(checks: Checks, slot: Size) -> Origin:
    """Make a launch's origin: the current call, or the deferred calls that are being flushed."""
    activity = activity_of_thread()
    earlier = activity.origins
    origin: Origin
    if earlier is None or activity.caller != identity(calling_frame()):
        origin = origin_here()
    else:
        origin = Origin.__new__(Origin)
        origin.operations = earlier if type(earlier) is list else [earlier]
    origin.checks, origin.slot = checks, slot
    return origin


def copy_of_origin(origin: Origin) -> Origin:
    """Copy an origin that stands for a single operation, not a fused kernel's several."""
    copy: Origin = Origin.__new__(Origin)
    copy.code, copy.offset, copy.callers = origin.code, origin.offset, origin.callers
    copy.started, copy.call, copy.call_started = origin.started, origin.call, origin.call_started
    copy.policy, copy.chunk, copy.library = origin.policy, origin.chunk, origin.library
    copy.modules, copy.operations = origin.modules, None
    return copy


def find_check(origin: Origin, step: int) -> tuple[Origin, str, tuple[int, ...], int]:
    """Return the operation behind a launch's check, and the check's name, shape and number."""
    name, shape = origin.checks.describe(step)
    number = 0
    if isinstance(name, Traced):
        name, number, step = name
    return origin if origin.operations is None else origin.operations[number], name, shape, step


def _comment_at(place: Place) -> Comment:
    comment: Comment | None = place.comment
    if comment is None:
        comment = place.comment = comment_on(place.frame.filename, place.frame.lineno)
    return comment


def may_be_silenced(origin: Origin) -> bool:
    """A quick test: False means that `silenced_kinds` is empty for all of the origin's checks."""
    if type(origin.operations) is list:
        for each in origin.operations:
            if each is not None and may_be_silenced(each):
                return True
        return False
    if origin.operations is not None:
        return bool(origin.operations.may_be_silenced())
    if origin.policy.ignored is not NO_KINDS or origin.policy.filters or origin.library is not None:
        return True
    return _comment_at(locate(origin.code, origin.offset)) is not NO_COMMENT


def silenced_kinds(origin: Origin, name: str) -> Kind:
    """Return the kinds that the check `name` of a single operation does not record."""
    policy, library = origin.policy, origin.library
    kinds, comment = policy.ignored, _comment_at(locate(origin.code, origin.offset))
    if library is not None:
        kinds |= KNOWN_PLACES.get((library[2], library[0].co_name), NO_KINDS)
        if policy.only_records:  # a library that has told NumPy to ignore a kind expects it
            kinds |= unheard_kinds(marks_of(policy.errstate))
    for each in policy.filters:
        kinds |= each.kinds_for(str(policy.name or name), origin.modules)
    return kinds if comment is NO_COMMENT else kinds | comment.kinds


def make_faults(origin: Origin, step: int, counts: list[Count]) -> list[Fault]:
    """The faults that `counts` stand for, in the operation's check number `step`."""
    origin, name, shape, step = find_check(origin, step)
    policy = origin.policy
    op, place = str(policy.name or name), locate(origin.code, origin.offset)
    filename, lineno = place.frame.filename, place.frame.lineno
    started: int = origin.started  # a Python integer, since the shift below passes 64 bits
    call_started: int = origin.call_started
    moment, calls = (EPOCH + started << ORDER_BITS) + step * _KINDS, once(EPOCH + call_started)
    ignored, unwarned = silenced_kinds(origin, name), modes_of(policy.errstate).unwarned
    message, comment, stack = policy.message, place.comment, _stack(origin, place)
    if comment is not NO_COMMENT:
        message = "; ".join([part for part in (message, comment.complaint) if part])
    faults = []
    count: Count
    for count in counts:
        kind = count.kind
        if ignored is NO_KINDS or kind not in ignored:
            operands, axis_size = _operands(count, name, policy.name or name), None
            if kind is _OUT_OF_BOUNDS:
                operands, axis_size = operands[:1], operands[1]
            fault = new_instance(Fault)  # the frozen `__init__` would cost as much as the judging
            set_field(fault, "kind", kind)
            set_field(fault, "op", op)
            set_field(fault, "count", count.elements)
            set_field(fault, "index", _unravel(count.first, shape))
            set_field(fault, "shape", shape)
            set_field(fault, "filename", filename)
            set_field(fault, "lineno", lineno)
            set_field(fault, "nan", count.nan)
            set_field(fault, "inf", count.inf)
            set_field(fault, "message", message)
            set_field(fault, "chunk", origin.chunk)
            set_field(fault, "operands", operands)
            set_field(fault, "axis_size", axis_size)
            set_field(fault, "kernel", None)
            set_field(fault, "stack", stack)
            set_field(fault, "occurrences", 1)
            set_field(fault, "first_call", origin.call if origin.call else None)
            set_field(fault, "_span", place.span)
            set_field(fault, "_calls", calls)
            set_field(fault, "_copied", None)
            set_field(fault, "_time", moment + kind._value_.bit_length())
            set_field(fault, "_noticed", unwarned is not NO_KINDS and kind in unwarned)
            is_acknowledged: bool = (
                policy.acknowledged is not NO_KINDS and kind in policy.acknowledged
            )
            set_field(fault, "_is_acknowledged", is_acknowledged)
            responds: bool = policy.waits and not is_acknowledged
            set_field(fault, "_response", _response(policy, kind) if responds else None)
            faults.append(fault)
            if (
                policy.recording
                and kind._value_ <= _LAST_WARNED
                and not fault._noticed
                and not is_dry_run()
            ):
                remember(fault)
    return faults


def _operands(count: Count, name: str, op: object) -> tuple[Any, ...]:
    """Return the operands to report. Those of a routine's inner step would mean nothing."""
    if op != name and type(op) is not Recast and count.kind not in _ALWAYS_SHOWN:
        return ()
    return name.restore(count.operands) if type(name) is Recast else count.operands


def _stack(origin: Origin, place: Place) -> tuple[Frame, ...]:
    frames = (place.frame, *frames_of(origin.callers))
    if origin.library is None:
        return frames
    inside = locate(origin.library[0], origin.library[1]).frame
    return frames if inside == place.frame else (inside, *frames)


def _response(policy: Policy, kind: Kind) -> tuple[str, object] | None:
    """What the operation itself must do about a fault: NumPy's mode, and its handler."""
    modes = modes_of(None if policy.only_records else policy.errstate)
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
