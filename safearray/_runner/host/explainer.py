"""Takes each suspect call from the hooks, and writes its faults to the journal."""

import dataclasses
import functools
import itertools
import sys
import traceback
from collections.abc import Callable, Sequence
from types import FrameType, ModuleType
from typing import Any

from safearray._runner import hooks
from safearray._runner.findings import WRAPAROUND
from safearray._runner.host import settings
from safearray._runner.host.suspects import Suspect, is_from_program
from safearray._runner.late_imports import import_late
from safearray._runner.origins.discards import Cleanable
from safearray._runner.origins.lookout import Lookout
from safearray._runner.origins.passes import Held
from safearray._runner.origins.sightings import sorts_of
from safearray._runner.origins.values import SPECIAL
from safearray._status.fault import Fault
from safearray._status.marks import marks_of, unheard_kinds

__tracebackhide__ = True  # from pytest
Recurrence = Callable[[FrameType | None], None]  # takes the user's frame
_MOST_BAD_INDICES = 16
_NAMELESS = "<dynamic-code>"  # cloudpickle sends a function with this for its file's name


class Explainer:
    def __init__(self, lookout: Lookout) -> None:
        self._lookout, self._recorder = lookout, lookout.recorder
        self._journal = lookout.recorder.journal
        # A bad index is no fault if the program catches the error. The key is the error's id, since
        # the error itself would keep its frames' variables alive.
        self._bad_indices: dict[int, tuple[str, list[Fault]]] = {}

    def explain(self, *fields: Any) -> tuple[int, ...] | Recurrence | None:
        """Record a suspect's faults, and tell the hooks what its evidence means if it recurs.

        Returns the slots to add to, or a function to call if later events can change the count, or
        None if each recurrence must be explained again.
        """
        suspect, interruption = Suspect(*fields), None
        meaning: tuple[int, ...] | Recurrence | None = None
        for _ in range(2):
            try:
                faults = self._faults_of(suspect)
                break
            except BaseException as error:  # such as a RecursionError in our own code
                interruption = error if is_from_program(error) else interruption
        else:
            self._journal.lose()
            faults, suspect = [], suspect._replace(heard=0)
        try:
            if faults is None:
                self._recorder.account_for(SPECIAL * (not suspect.is_library))
                meaning = ()
            elif suspect.is_library:
                meaning = self._hold(faults, suspect)
            else:
                meaning = self._count(faults, suspect, interruption is None)
        except RecursionError:
            self._journal.lose()
        if interruption is not None:
            raise interruption
        return meaning

    def _count(
        self, faults: list[Fault], suspect: Suspect, may_stop: bool
    ) -> tuple[int, ...] | Recurrence | None:
        wraps = _verdicts().unasked_among(faults) if faults else []
        for fault in wraps:
            self._journal.add_note(fault, WRAPAROUND, 1)
        faults = [fault for fault in faults if fault not in wraps]
        slots = tuple(self._journal.add_fault(fault, 1) for fault in faults)
        if may_stop:
            self._lookout.follow(faults, suspect.user)
        if suspect.heard and not faults and suspect.user and may_stop:
            name = _verdicts().name_of(suspect)
            self._lookout.judge_result(
                suspect.user, name, suspect.args, suspect.result, suspect.heard
            )
        cleanables = [*filter(None, map(self._recorder.discards.cleanable, faults))]
        if cleanables:
            return functools.partial(self._count_again, slots, cleanables)
        return slots or (() if wraps else None)

    def _count_again(
        self, slots: Sequence[int], cleanables: list[Cleanable], user: FrameType | None
    ) -> None:
        for slot in slots:
            self._journal.counters[slot] += bool(slot)
        if user is not None:
            for each in cleanables:
                self._recorder.discards.expect(each, user)

    def _hold(self, faults: list[Fault], suspect: Suspect) -> Recurrence | None:
        """Hold a library's faults until it returns. Those that NumPy warned of count at once."""
        unheard = unheard_kinds(marks_of(settings.variable().get(None)))
        held = [Held(fault, bool(suspect.heard) and fault.kind not in unheard) for fault in faults]
        recurrence = functools.partial(self._hold_again, held)
        recurrence(suspect.user)
        return recurrence if faults else None

    def _hold_again(self, held: list[Held], user: FrameType | None) -> None:
        for each in held:
            if each.is_counted:
                self._journal.add_fault(each.fault, 1)
        # An integer shows no sign of a fault, so we cannot wait to see whether it comes back.
        self._lookout.follow([f for f, is_counted in held if is_counted and not sorts_of(f)], user)
        if floats := [each for each in held if sorts_of(each.fault)]:
            self._lookout.hold(user, floats)

    def _faults_of(self, suspect: Suspect) -> list[Fault] | None:
        """A suspect's faults, or None if this evidence at this place can always be ignored."""
        if suspect.is_library and not suspect.heard and not _may_come_back(suspect.user):
            return None
        verdicts = _verdicts()
        if verdicts.is_silenced(suspect):
            return None
        faults = [_placed(fault, suspect.frame) for fault in verdicts.faults_of(suspect)]
        if suspect.bad_index is None:
            return faults
        self._set_aside(suspect.bad_index, faults)
        return []

    def _set_aside(self, error: IndexError, faults: list[Fault]) -> None:
        if len(self._bad_indices) >= _MOST_BAD_INDICES:
            self._bad_indices.clear()
        self._bad_indices[id(error)] = str(error), faults

    def blame(self, error: BaseException) -> None:
        """Record the bad index behind an error, or behind one that led to it."""
        errors: list[BaseException] = []
        cause: BaseException | None = error
        while cause is not None and not any(cause is each for each in errors):
            errors.append(cause)
            cause = cause.__cause__ or cause.__context__
        for each in errors:
            self._recorder.blame(each)
            text, faults = self._bad_indices.pop(id(each), ("", []))
            lines = {line for _, line in traceback.walk_tb(each.__traceback__)}
            for fault in faults:
                if text == str(each) and fault.lineno in lines:
                    self._journal.add_fault(fault, 1)


def _may_come_back(user: FrameType | None) -> bool:
    """Whether a library's result can reach the user's frame. It cannot during an import."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    return user is not None and not any(
        frame.f_code.co_filename.startswith("<frozen importlib")
        for frame in itertools.takewhile(lambda each: each is not user, frames)
    )


@functools.cache
def _verdicts() -> ModuleType:
    """Import `verdicts` at first need. The rules are slow to load, and most runs need none."""
    return import_late("safearray._runner.host.verdicts")


def _placed(fault: Fault, frame: FrameType | None) -> Fault:
    """Add the call's number to a fault, and the file names that cloudpickle has dropped."""
    fault = dataclasses.replace(fault, first_call=None if frame is None else _calls_of(frame))
    if all(each.filename != _NAMELESS for each in fault.stack):
        return fault
    files = {
        (running.f_code.co_name, line): running.f_globals.get("__file__", _NAMELESS)
        for running, line in traceback.walk_stack(sys._getframe())
        if running.f_code.co_filename == _NAMELESS
    }
    stack = tuple(
        each._replace(filename=files.get((each.name, each.lineno), _NAMELESS))
        if each.filename == _NAMELESS
        else each
        for each in fault.stack
    )
    renamed = {old[:2]: new.filename for old, new in zip(fault.stack, stack, strict=True)}
    filename = renamed.get((fault.filename, fault.lineno), fault.filename)
    return dataclasses.replace(fault, stack=stack, filename=filename)


def _calls_of(frame: FrameType) -> int:
    """How often the frame's expression has called NumPy, summed over its instructions.

    Python copies some instructions, and may move within one once it has specialized it.
    """
    positions = list(frame.f_code.co_positions())
    here = positions[frame.f_lasti // 2]
    return sum(n for offset, n in hooks.calls_in(frame.f_code) if positions[offset // 2] == here)
