"""The looks at arrays on a GPU. Nothing waits for them, so they are judged when a report is due.

A statement's first pass is scanned. So is every pass of one that calls a library, or that may
clean up after a fault, until the GPU has shown the first to be sound. A fault is excused only if
every pass since has been scanned, and none has shown its values.
"""

import dataclasses
import itertools
import sys
from collections.abc import Callable
from types import FrameType
from typing import NamedTuple

from safearray._runner.device.scans import Scans
from safearray._runner.findings import ARRIVED, DISCARDED, identity_of
from safearray._runner.origins.cleaners import CLEANING_WORDS, has_cleaner
from safearray._runner.origins.discards import sorts_to_remove
from safearray._runner.origins.judge import Named
from safearray._runner.origins.passes import Pass, Watched
from safearray._runner.origins.recorder import Recorder
from safearray._runner.origins.sightings import kind_found, moment, sorts_of, stack_at
from safearray._runner.origins.statements import Layout, Loop
from safearray._runner.origins.sweeps import as_frame, writers_in
from safearray._runner.origins.values import INF, NAN, SPECIAL, Contents, module_of, value_at
from safearray._status.fault import Fault, Frame
from safearray._status.history import History
from safearray._status.silences import silenced_at

__tracebackhide__ = True  # from pytest
_MOST_ARRAYS = 8  # scanned in one pass. The hooks also show us only a pass's first 8 values.
_MOST_ON_HOST = 1 << 16  # elements
_MOST_STATEMENTS = 10_000
_KERNELS = "numba.cuda", "numba_cuda", "cupy._core.raw", "cupyx.jit"  # the modules of their classes


class Scanned:
    """What the scans of one statement have covered and shown."""

    def __init__(self, watched: Watched) -> None:
        self.watched = watched
        self.since: int | None = None  # the time since which every pass has been fully scanned
        self.until = 0  # when the latest pass ended
        self.first_pass = range(0)  # the times that it spans
        self.was_whole = False  # the first pass had outputs, and all were scanned
        self.is_open = False
        self.passes = 0  # since the last report
        self.first_scan: History | None = None
        self.may_clean: bool | None = None
        self.has_fault = False
        self.shown = 0  # the specials found since the last report

    def covers(self, fault: Fault) -> bool:
        is_covered = self.since is not None and self.since <= fault._time <= self.until
        return is_covered and not self.is_open


class Target(NamedTuple):
    """A value that one statement has scanned."""

    scanned: Scanned
    name: str
    stack: tuple[Frame, ...]


class GpuLooks:
    """`catch_up(waits)` delivers the GPU's known faults to `hear_of`, after a wait if asked."""

    def __init__(self, recorder: Recorder, catch_up: Callable[[bool], None]) -> None:
        self._recorder, self._scans, self._catch_up = recorder, Scans(self._show), catch_up
        self._by_line: dict[tuple[str, int], Scanned] = {}
        self._targets: dict[str, Target] = {}  # by the scan's label
        self._labels: dict[tuple[int, str], str] = {}
        self._sightings: list[Fault] = []
        self._faults: dict[object, tuple[Fault, int]] = {}  # not yet judged, each with its calls
        self._garbage = 0  # the specials that were found in memory from `cp.empty`
        self._numbers = itertools.count()
        recorder.growths.sample_on_gpu = self._scans.sample

    def _scanned(self, watched: Watched) -> Scanned:
        key = watched.layout.filename, watched.statement.line
        if key not in self._by_line or self._by_line[key].watched is not watched:
            if len(self._by_line) >= _MOST_STATEMENTS:
                self._by_line.clear()
            scanned = Scanned(watched)
            self._by_line.update({(key[0], line): scanned for line in watched.lines()})
        return self._by_line[key]

    def begin(self, run: Pass) -> None:
        scanned = self._scanned(run.watched)
        if scanned.since is None or scanned.is_open:  # as after an exception
            scanned.since = moment() if run.watched.looks or scanned.is_open else 0
        scanned.is_open = True
        scanned.first_pass = scanned.first_pass if run.watched.looks else range(moment(), 0)

    def scan(self, run: Pass, frame: FrameType, named: Named, is_fresh: bool) -> None:
        watched, scanned = run.watched, self._scanned(run.watched)
        for name, value in named:
            contents = Contents(value, watched.is_foreign, is_fresh)
            watched.is_on_gpu |= bool(contents.on_gpu)
            if watched.is_foreign:
                run.is_whole &= contents.is_complete and contents.size() <= _MOST_ON_HOST
                scanned.shown |= contents.specials() & SPECIAL if run.is_whole else 0
            for array in contents.on_gpu:
                run.scans += 1
                label = self._label(scanned, name, frame)
                scan = self._scans.scan(array, label) if run.scans <= _MOST_ARRAYS else None
                scanned.first_scan = scanned.first_scan or scan
                run.is_whole &= scan is not None

    def _label(self, scanned: Scanned, name: str, frame: FrameType) -> str:
        key, watched = (id(scanned), name), scanned.watched
        if key not in self._labels:
            label = self._labels[key] = f"look {next(self._numbers)}"
            stack = stack_at(frame, watched.statement.line)
            self._targets[label] = Target(scanned, name, stack)
        return self._labels[key]

    def end(self, run: Pass, frame: FrameType, outputs: Named) -> bool:
        """Scan what a statement has written. Returns whether its next pass needs a look too."""
        watched, scanned = run.watched, self._scanned(run.watched)
        statement, is_stopping = watched.statement, self._recorder.stops is not None
        if scanned.may_clean is None and watched.is_on_gpu:
            is_likely = bool(statement.targets) or not CLEANING_WORDS.isdisjoint(statement.words)
            place = watched.layout.filename, watched.lines(), watched.layout.definition
            scanned.may_clean = is_likely and has_cleaner(*place)
        may_write_inputs = watched.is_foreign or not outputs or _launches(watched, frame)
        # A value that is only moved, or is from a user's function, was scanned where it was made.
        is_new = watched.looks == 1 and statement.computes and not watched.calls_users_code
        is_shown = not outputs and (watched.shows or _launches(watched, frame))
        if is_new or is_shown or scanned.may_clean or not watched.is_closed:
            self.scan(run, frame, outputs, True)
            self.scan(run, frame, watched.inputs(frame) if may_write_inputs else [], False)
        scanned.until, scanned.is_open, scanned.passes = moment(), False, scanned.passes + 1
        if watched.looks == 1 and scanned.first_pass.start:
            scanned.first_pass = range(scanned.first_pass.start, scanned.until)
            scanned.was_whole = run.is_whole and bool(outputs) and run.scans > 0
        if is_stopping:
            self._catch_up(True)
            self.judge(is_final=False)
        is_wanted = watched.is_on_gpu and run.is_whole and (watched.is_foreign or scanned.may_clean)
        if is_wanted and (is_stopping or not self._scans.has_landed(scanned.first_scan)):
            return True
        if is_wanted and not scanned.has_fault:
            self._catch_up(False)
        if not (is_wanted and scanned.has_fault):
            scanned.since = None
        return bool(is_wanted and scanned.has_fault)

    def sweep(self, variables: dict[str, object], layout: Layout) -> None:
        frame = as_frame(variables)
        for path, watched in writers_in(frame, layout, sys.maxsize, False).items():
            label = f"look {next(self._numbers)}"
            place = Frame(layout.filename, watched.statement.line, layout.name)
            watched.calls_users_code = True  # nothing is known of what it was given
            self._targets[label] = Target(Scanned(watched), str(path), (place,))
            for array in Contents(value_at(frame, path), False).on_gpu[:_MOST_ARRAYS]:
                self._scans.scan(array, label)

    def _show(self, sighting: Fault, calls: int) -> None:
        self._targets[sighting.op].scanned.shown |= sorts_of(sighting)
        self._sightings += [sighting] * (calls == sighting.occurrences)

    def _deciding(self, fault: Fault) -> list[tuple[Scanned | None, int, bool]]:
        """The statements that could excuse a fault.

        Each comes with the specials that it must not show, and whether the excuse leaves a note.
        """
        lines = [(fault.lineno, SPECIAL, False)] * fault._is_in_library()
        cleanable = self._recorder.discards.cleanable(fault)
        cleaners = [each for each in cleanable.cleaners if each.is_kept] if cleanable else []
        lines += [(each.span.line, sorts_to_remove(fault, each), True) for each in cleaners]
        if not (sorts_of(fault) and fault.count):
            return []
        return [(self._by_line.get((fault.filename, at)), sorts, note) for at, sorts, note in lines]

    def may_be_excused(self, fault: Fault) -> bool:
        return bool(self._deciding(fault))

    def hear_of(self, fault: Fault, calls: int) -> None:
        first, earlier = self._faults.get(identity_of(fault), (fault, 0))
        self._faults[identity_of(fault)] = first, earlier + calls
        for scanned, _, _ in self._deciding(first):
            if scanned is not None:
                scanned.has_fault = True

    def judge(self, is_final: bool = True) -> None:
        """Wait for the scans, and excuse what they clear. Unless `is_final`, faults may wait."""
        self._scans.flush()
        journal, faults, self._faults = self._recorder.journal, self._faults, {}
        standing = []
        for key, (fault, calls) in faults.items():
            deciding = self._deciding(fault)
            clean = [
                by_note
                for s, sorts, by_note in deciding
                if s and s.covers(fault) and not s.shown & sorts
                if not by_note or s.passes >= calls  # otherwise some never reached their cleaner
            ]
            if clean:
                journal.add_fault(fault, -calls)
                if clean[0]:
                    journal.add_note(fault, DISCARDED, calls)
            elif not is_final and any(s is None or s.until < fault._time for s, _, _ in deciding):
                self._faults[key] = fault, calls
            else:
                standing.append(fault)
                self._describe(fault)
        sightings, self._sightings = self._sightings, []
        for sighting in sorted(sightings, key=lambda each: each._time):
            self._add_origin(sighting, [fault for fault, _ in faults.values()])
        if not self._faults:
            for scanned in self._by_line.values():
                scanned.shown = scanned.passes = 0
        if not is_final:
            self._recorder.stop_at([fault for fault in standing if self._deciding(fault)])

    def _describe(self, fault: Fault) -> None:
        journal = self._recorder.journal
        if not journal.is_undescribed(fault):
            return
        loops: list[tuple[Layout, Loop]] = []
        for frame in reversed(fault._own_frames()):
            if scanned := self._by_line.get(frame[:2]):
                layout = scanned.watched.layout
                loops += [(layout, loop) for loop in layout.loops_around(frame.lineno)]
        own = self._by_line.get((fault.filename, fault.lineno))
        is_absorbed = (
            own is not None and fault._time in own.first_pass and own.was_whole and not own.shown
        )
        described = self._recorder.growths.describe_past(fault, loops)
        journal.describe(fault, is_absorbed=is_absorbed, **described)

    def _add_origin(self, sighting: Fault, faults: list[Fault]) -> None:
        """Record a scan's find as a note, unless a known fault explains it."""
        scanned, name, stack = self._targets[sighting.op]
        watched, recorder = scanned.watched, self._recorder
        is_own = any(
            f.filename == stack[0].filename and f.lineno in watched.lines() for f in faults
        )
        is_source = watched.literals or not (watched.reads_data or watched.calls_users_code)
        sort = NAN if sighting.nan else INF
        if is_own or (recorder.journal.accounts_for(sighting) and not is_source):
            return
        if watched.leaves_unwritten or (self._garbage & sort and not is_source):
            self._garbage |= sort
            return
        kind = kind_found(sort)
        filename, lineno, _ = stack[0]
        found = dataclasses.replace(sighting, kind=kind, op=name, first_call=None, _span=None)
        found = dataclasses.replace(found, filename=filename, lineno=lineno, stack=stack)
        recorder.account_for(sort, is_computed=False)
        if kind not in recorder.ignored | silenced_at(*stack[0][:2]):
            recorder.journal.add_note(found, ARRIVED, 1, bool(is_source))


def _launches(watched: Watched, frame: FrameType) -> bool:
    """Whether a statement names a kernel of the user's, which may write any of its arrays."""
    values = [value_at(frame, path) for path in watched.statement.reads]
    return any(module_of(type(value)).startswith(_KERNELS) for value in values)
