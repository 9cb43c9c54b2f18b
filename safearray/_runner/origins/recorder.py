"""Enters what the looks find in the journal, and remembers which specials have an origin."""

import dataclasses
import functools
import traceback
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from types import FrameType
from typing import NamedTuple

from safearray._runner import hooks
from safearray._runner.findings import ARRIVED, Stopper
from safearray._runner.host import settings
from safearray._runner.journal import Journal
from safearray._runner.origins.discards import Discards
from safearray._runner.origins.fates import Fates
from safearray._runner.origins.growth import Growths
from safearray._runner.origins.passes import Held
from safearray._runner.origins.sightings import (
    kind_computed,
    kind_found,
    sighting,
    sorts_of,
    stack_at,
)
from safearray._runner.origins.statements import Layout
from safearray._runner.origins.values import INF, NAN, SPECIAL, is_array_like
from safearray._status.fault import NO_KINDS, Fault, Frame, Kind, Span
from safearray._status.marks import acknowledged_kinds, marks_of
from safearray._status.silences import silenced_at

__tracebackhide__ = True  # from pytest
Found = tuple[str, object, int]  # a value's name, the value, and the specials that it holds
_MOST_GROWTHS = 8  # the most faults for which we work out the growth of variables
_MOST_RETRACTED = 16
_LOST = {NAN: "a NaN that was computed or compared", INF: "an Inf that was computed"}


class Place(NamedTuple):
    frame: FrameType | None
    stack: tuple[Frame, ...]
    span: Span | None


def _acknowledged_now() -> Kind:
    return acknowledged_kinds(marks_of(settings.variable().get(None)))


class Recorder:
    def __init__(
        self,
        journal: Journal,
        ignored: Kind,
        stops: Stopper | None,
        layout_of: Callable[[FrameType], Layout],
    ) -> None:
        self.journal, self.ignored, self.stops = journal, ignored, stops
        self.fates, self.growths = Fates(journal), Growths(layout_of)
        self.discards = Discards(journal, self.stop_at)
        self.seen = 0  # a mask of `NAN` and `INF`, each set once one such value has an origin
        self.seen_in_arrays = 0  # the same, not counting lone numbers, which may be sentinels
        self.spelled = 0  # the same, for those that the program's source names, seen or not
        self._computed = 0  # the same, counting only those of faults
        self._lost = 0  # the same, for those that `note_lost` has reported
        self._growths_left = _MOST_GROWTHS
        # Faults that NumPy has warned of, and that seemed to stay in their library.
        self._retracted: deque[Fault] = deque(maxlen=_MOST_RETRACTED)
        self.note_unseen = functools.cache(functools.partial(journal.write, "unseen"))

    def restart(self) -> None:
        """Forget what was followed, since every fault is new in a new journal."""
        self._growths_left = _MOST_GROWTHS
        self.fates.restart()
        self.discards.restart()

    def account_for(self, sorts: int, is_computed: bool = True) -> None:
        self.seen, self.seen_in_arrays = self.seen | sorts, self.seen_in_arrays | sorts
        self._computed |= sorts * is_computed

    def see(self, found: Sequence[Found]) -> None:
        """Note that the specials in these values have an origin, or follow from one."""
        for _, value, sorts in found:
            self.seen |= sorts & SPECIAL
            self.seen_in_arrays |= sorts & SPECIAL * is_array_like(value)

    def note_lost(self, flags: int, place: str) -> None:
        """Report a special that the flags show was computed, if nothing known explains them.

        A NaN that has arrived raises a flag when it is compared, but an Inf raises none.
        """
        explained = self.seen & NAN | self._computed | self._lost * (not place)
        for sort, what in _LOST.items():
            kind = kind_computed(sort & ~explained, flags)
            if kind is not None and kind not in self.ignored:
                self._lost |= sort
                fate = "lost among other Infs" if self.seen & sort else "kept in no variable"
                self.note_unseen(f"{what}{place}, and {fate}")

    def note_doubtful_overflow(self, place: str) -> None:
        """Report an overflow that may be a library's own, or that of the user's unseen arithmetic.

        Python makes its first Inf by an overflow. Libraries raise the other flags to no harm.
        """
        if Kind.OVERFLOW not in _acknowledged_now():
            self.note_lost(hooks.FLAG_OVERFLOW, place)

    def stop_at(self, faults: Sequence[Fault]) -> None:
        if self.stops is not None and faults:
            self.stops(faults)

    def place(self, frame: FrameType, line: int, span: Span | None) -> Place:
        return Place(frame, stack_at(frame, span.line if span else line), span)

    def introduce(self, fault: Fault, frame: FrameType | None) -> None:
        """At a fault's first occurrence, note the loops around it and follow its values."""
        self.account_for(sorts_of(fault))
        if frame is None or not self.journal.is_undescribed(fault):
            return
        wants_growth = self._growths_left > 0 and not fault._is_acknowledged
        self._growths_left -= wants_growth
        self.journal.describe(fault, **self.growths.describe(frame, wants_growth))
        if sorts_of(fault) and not fault._is_acknowledged:
            self.fates.follow(fault, frame)

    def count(self, faults: list[Fault], frame: FrameType | None) -> None:
        """Follow up faults just added to the journal: await their cleaners, or stop at them."""
        for fault in faults:
            self.introduce(fault, frame)
        standing = []
        for fault in faults:
            if frame is not None and (cleanable := self.discards.cleanable(fault)) is not None:
                self.discards.expect(cleanable, frame)
            else:
                standing.append(fault)
        self.stop_at(standing)

    def confirm(self, held: Mapping[Held, int], frame: FrameType, sorts: int) -> None:
        """Count held faults that have come back, in a value that holds the specials `sorts`."""
        self.account_for(sorts & SPECIAL * bool(held))
        for each, calls in held.items():
            self.journal.add_fault(each.fault, 0 if each.is_counted else calls)
        self.count([each.fault for each in held], frame)

    def retract(self, held: Mapping[Held, int], is_sure: bool) -> None:
        """Take back held faults that did not come back, if we are sure of that."""
        counted = {each.fault: calls for each, calls in held.items() if each.is_counted}
        if is_sure:
            for fault, calls in counted.items():
                self.journal.add_fault(fault, -calls)
            self._retracted.extend(fault for fault in counted if fault not in self._retracted)
        elif counted:
            self.account_for(SPECIAL)
            self.stop_at(list(counted))

    def blame(self, error: BaseException) -> None:
        """Restore the retracted faults on an error's lines: the library may have rejected them."""
        steps = traceback.walk_tb(error.__traceback__)
        lines = {(frame.f_code.co_filename, line) for frame, line in steps}
        self._restore([f for f in self._retracted if (f.filename, f.lineno) in lines])

    def _restore(self, faults: list[Fault]) -> None:
        for fault in faults:
            self._retracted.remove(fault)
            self.journal.add_fault(fault, 1)

    def _sighting(
        self, place: Place, found: Sequence[Found], sort: int, kind: Kind
    ) -> Fault | None:
        holders = [each for each in found if each[2] & sort]
        name, value, _ = max(holders, key=lambda each: is_array_like(each[1]))
        if kind in self.ignored | silenced_at(*place.stack[0][:2]):
            return None
        return dataclasses.replace(sighting(place.stack, name, value, sort, kind), _span=place.span)

    def add_computed(
        self,
        place: Place,
        found: Sequence[Found],
        sorts: int,
        flags: int,
        callee: str | None,
        silenced: Kind = NO_KINDS,
    ) -> bool:
        """Record as faults those of `sorts` that the flags show were computed. True if any was."""
        kinds = {sort: kind for sort in (INF, NAN) if (kind := kind_computed(sorts & sort, flags))}
        acknowledged, faults = _acknowledged_now(), []
        for sort, kind in kinds.items():
            fault = None if kind in silenced else self._sighting(place, found, sort, kind)
            if fault is not None:
                changes = {"op": callee or fault.op, "_is_acknowledged": kind in acknowledged}
                faults.append(dataclasses.replace(fault, **changes))  # type: ignore[arg-type]
                self.journal.add_fault(faults[-1], 1)
        if kinds:
            self.account_for(sorts)
            self.count(faults, place.frame)
        return bool(kinds)

    def add_arrived(self, place: Place, found: Sequence[Found], sorts: int, is_sure: bool) -> None:
        """Note specials that arrived. Unless `is_sure`, an unseen fault may be their origin."""
        for sort in NAN, INF:
            fault = self._sighting(place, found, sort, kind_found(sort)) if sorts & sort else None
            if fault is None:
                continue
            # An object of the library's may have kept the values out of our sight until now.
            hidden = [each for each in self._retracted if not is_sure and sorts_of(each) & sort]
            self._restore(hidden)
            if hidden:
                self.stop_at(hidden)
            else:
                self.journal.add_note(fault, ARRIVED, 1, is_sure)
                if place.frame is not None and fault.shape and self.journal.is_undescribed(fault):
                    self.journal.describe(fault)
                    self.fates.follow(fault, place.frame)
