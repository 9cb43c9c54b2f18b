"""Finds the origin of each NaN and Inf that a statement has been given.

One that the statement's inputs do not account for is a fault if it was computed, as a library's
operation or the processor's flags show. Otherwise it has *arrived*, which makes a note.
"""

import cmath
import dis
import functools
import math
import time
from collections.abc import Callable, Sequence
from types import FrameType

from safearray._runner import hooks
from safearray._runner.origins.budget import SHARE_OF_TIME
from safearray._runner.origins.passes import Held, Pass, Watched
from safearray._runner.origins.recorder import Found, Recorder
from safearray._runner.origins.sightings import credible, has_hardware_nan, sorts_of
from safearray._runner.origins.statements import Layout
from safearray._runner.origins.sweeps import place_of_source, sweep_frames, sweep_inputs
from safearray._runner.origins.values import (
    INF,
    NAN,
    SPECIAL,
    UNKNOWN,
    Contents,
    is_array_like,
    value_at,
)
from safearray._status.fault import NO_KINDS, Fault, Kind, Span
from safearray._status.owners import module_variable

__tracebackhide__ = True  # from pytest
Named = Sequence[tuple[str, object]]
_FIRST_ALLOWANCE = 5_000_000  # nanoseconds
_FEW_ELEMENTS = 1 << 16  # an array this small is scanned even when the time is spent


def sorts_in(found: Sequence[Found]) -> int:
    return functools.reduce(int.__or__, [sorts for _, _, sorts in found], 0)


class Judge:
    def __init__(self, recorder: Recorder, layout_of: Callable[[FrameType], Layout]) -> None:
        self._recorder, self._layout_of = recorder, layout_of
        self.has_unwritten = False  # `np.empty` has been called, whose memory may hold anything
        self._began, self._spent = time.perf_counter_ns(), 0

    def _has_time(self) -> bool:
        elapsed = time.perf_counter_ns() - self._began
        return self._spent < _FIRST_ALLOWANCE + SHARE_OF_TIME * elapsed

    def _specials(
        self, value: object, opens_objects: bool, must: bool, is_fresh: bool = False
    ) -> int:
        contents = Contents(value, opens_objects, is_fresh)
        if contents.size() <= _FEW_ELEMENTS:
            return contents.specials()
        began = time.perf_counter_ns()
        found = contents.specials() if must or self._has_time() else UNKNOWN
        self._spent += time.perf_counter_ns() - began
        return found

    def scan(
        self, named: Named, opens_objects: bool, must: bool, is_fresh: bool = False
    ) -> list[Found]:
        """Find each value's specials. Unless `must`, a large array is skipped if time is short."""
        return [(name, x, self._specials(x, opens_objects, must, is_fresh)) for name, x in named]

    def note_given(self, run: Pass, frame: FrameType) -> None:
        """Scan a statement's inputs before it runs, since it may overwrite them."""
        watched = run.watched
        values = {path: value_at(frame, path) for path in watched.variables(frame)}
        run.given = watched.given = {p: self._specials(x, True, False) for p, x in values.items()}

    def _given(self, run: Pass, frame: FrameType, is_in_place: bool = False) -> tuple[int, int]:
        """The specials, before a statement ran, in the variables it reads and those it fills."""
        watched, seen, statement = run.watched, self._recorder.seen, run.watched.statement
        read = filled = 0
        for path, sorts in (watched.given if run.given is None else run.given).items():
            if path in statement.targets and statement.reads[path] == 1:
                filled |= sorts
            else:
                read |= sorts
        if run.given is not None:
            return read, filled
        if seen and not is_in_place:
            read |= sorts_in(self.scan(watched.inputs(frame), True, True))
        elif watched.looks <= 1:
            read |= seen  # we have come too late to know
        if statement.targets and not watched.given:
            filled = seen
        return (read & (seen | UNKNOWN), filled & seen) if seen else (0, 0)

    def _inherited(self, run: Pass, read: int) -> int:
        """Those of the specials `read` that went into the library call, if one is returning."""
        if not run.operands or not read & SPECIAL:
            return read
        given = self._specials(run.operands, True, True)
        return read if given & UNKNOWN else read & given

    def end(self, run: Pass, frame: FrameType, outputs: Named, flags: int) -> None:
        """Judge what a statement has left in its variables."""
        watched, held = run.watched, run.passed
        is_urgent, is_first = bool(flags or held), watched.looks == 1
        opens_objects = is_urgent or (is_first and watched.is_foreign)
        found = self.scan(
            outputs, opens_objects, is_urgent or (is_first and not watched.reads_data), True
        )
        # A library or compiled code may have written to the statement's operands.
        may_write = watched.is_foreign and (is_urgent or not outputs)
        is_in_place = may_write and not sorts_in(found) & SPECIAL
        if is_in_place:
            found += self.scan(watched.inputs(frame), opens_objects, is_urgent)
        elif not outputs and not run.is_explained:
            self.check_inputs(watched, frame, watched.inputs(frame))
        if run.is_explained and not any(each.is_counted for each in held):
            self._recorder.see(found)
            return
        inside = self.confirm(run, frame, found, held)
        is_blind = any(sorts & UNKNOWN and is_array_like(value) for _, value, sorts in found)
        self._recorder.retract(inside, is_sure=not (is_blind or run.is_blind))
        self.find_origin(run, frame, found, flags, None, is_in_place)

    def check_inputs(self, watched: Watched, frame: FrameType, inputs: Named) -> None:
        """Sweep if a statement that may print or save its inputs has a special with no origin."""
        if sorts_in(self.scan(inputs, False, False)) & SPECIAL & ~self._recorder.seen:
            self.sweep(frame, hooks.unclaimed_flags(), watched)

    def confirm(
        self,
        run: Pass,
        frame: FrameType,
        found: list[Found],
        held: dict[Held, int],
    ) -> dict[Held, int]:
        """Count the held faults whose values have come back from the library. Return the rest."""
        sorts = sorts_in(found) & SPECIAL
        if not held or not sorts:
            return held
        read, filled = self._given(run, frame)
        given = read | filled if run.operands is None else self._inherited(run, read)
        new = sorts & ~given & ~run.watched.literals
        operands = run.operands or [value for _, value in run.watched.inputs(frame)]
        shown = {
            each
            for each in held
            if each.is_counted
            or new & sorts_of(each.fault)
            or (_shows_in(found, each.fault) and not _may_lack_data(operands, each.fault))
        }
        if any(each.fault.nan and any(map(cmath.isinf, each.fault.operands)) for each in shown):
            shown.update(each for each in held if each.fault.inf)
        run.is_explained |= bool(shown)
        self._recorder.confirm({e: n for e, n in held.items() if e in shown}, frame, sorts)
        return {each: calls for each, calls in held.items() if each not in shown}

    def find_origin(
        self,
        run: Pass,
        frame: FrameType,
        found: list[Found],
        flags: int,
        span: Span | None,
        is_in_place: bool = False,
        is_heard: bool = False,
    ) -> None:
        """Record a fault or a note for the specials in `found` that the inputs do not explain.

        `span` is that of the call that gave the values, and `is_heard` says that NumPy warned of
        the flags.
        """
        sorts, watched, recorder = sorts_in(found) & SPECIAL, run.watched, self._recorder
        if not sorts or run.is_explained:
            return
        read, filled = self._given(run, frame, is_in_place)
        read |= recorder.seen * watched.calls_users_code
        filled = filled if span is None else 0  # a call's result is not in its place yet
        is_direct = is_heard or watched.calls_compiled_code(frame)
        values = [value for _, value, _ in found]
        if filled & NAN or not is_direct:
            flags = credible(flags, values)
        elif watched.reads_data and sorts & NAN & ~read and has_hardware_nan(values):
            flags |= hooks.FLAG_INVALID  # the flag may have been raised in another thread
        # A computed NaN differs in sign from one that the target already held. An Inf does not.
        new = sorts & ~self._inherited(run, read) & ~(filled & INF) & ~watched.literals
        given, place = read | filled, recorder.place(frame, watched.statement.line, span)
        callee = None if span else watched.name_of_callee(frame)
        silenced = _ignored_in_block(frame, callee or found[0][0])
        if recorder.add_computed(place, found, new, flags, callee, silenced):
            run.is_explained = True
            return
        if run.given is None and not is_in_place:
            given |= sorts_in(self.scan(watched.inputs(frame), False, True))
        if given & sorts & ~recorder.seen:
            self.sweep(frame, hooks.unclaimed_flags(), watched)
        is_sure = not (given & UNKNOWN or watched.calls_users_code or watched.is_on_gpu)
        excused = given if self.has_unwritten else given & recorder.seen
        excused |= NAN * bool(given & INF) | recorder.seen * (not is_sure)
        arrived = sorts & ~excused | sorts & watched.literals & ~given
        is_fetched = _is_at_attribute(frame) if span else not watched.statement.computes
        if arrived and is_fetched and not watched.literals:
            place = place_of_source(frame, watched, recorder) or place
        recorder.add_arrived(place, found, arrived, is_sure or bool(watched.literals))
        recorder.see(found)
        run.is_explained = bool(arrived)

    def sweep(self, frame: FrameType, flags: int, reader: Watched | None) -> None:
        """Search the variables for a special that we missed. A `reader` has just met one."""
        began = time.perf_counter_ns()
        if reader is not None or self._has_time():
            sweep_frames(frame, flags, self._layout_of, self._recorder)
        if reader is not None:
            sweep_inputs(frame, reader, self._recorder)
        self._spent += time.perf_counter_ns() - began


def _ignored_in_block(frame: FrameType, op: str) -> Kind:
    """The kinds that an open `sa.ignore` silences. Most programs never load its module."""
    declared_policy = module_variable("safearray._status.policy", "declared_policy")
    if declared_policy is None:
        return NO_KINDS
    policy, modules = declared_policy(), (str(frame.f_globals.get("__name__")),)
    narrow = [each.kinds_for(op, modules) for each in policy.filters]
    return functools.reduce(Kind.__or__, narrow, Kind(policy.ignored))


def _shows_in(found: Sequence[Found], fault: Fault) -> bool:
    """Whether some array has the fault's shape, and its NaN or Inf in the same place."""
    for _, value, _ in found:
        for part in Contents(value, True, True).on_host:
            shape = getattr(part, "shape", None)
            if shape and fault.count and shape in (fault.shape, (1, *fault.shape)):
                element = part[(0,) * (len(shape) - len(fault.index)) + fault.index]  # type: ignore[index]
                if hooks.specials_of(element) & sorts_of(fault):
                    return True
    return False


def _may_lack_data(inputs: list[object], fault: Fault) -> bool:
    """Whether a NaN may be a statistic of only missing values, and so rightly missing itself."""
    parts = [part for part in Contents(inputs, False).on_host if hooks.specials_of(part) & NAN]
    sizes = [getattr(part, "size", 1) for part in parts]
    return fault.nan and bool(sizes) and math.prod(fault.shape) not in sizes


def _is_at_attribute(frame: FrameType) -> bool:
    """Whether the frame's latest instruction, passing over its caches, loads an attribute."""
    opcodes = frame.f_code.co_code[: frame.f_lasti + 1 : 2].rstrip(bytes([dis.opmap["CACHE"]]))
    return dis.opname[opcodes[-1]] == "LOAD_ATTR"
