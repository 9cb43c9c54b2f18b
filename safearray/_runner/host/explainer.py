"""Takes each suspect call from the hooks, and writes its faults to the journal."""

import dataclasses
import functools
import sys
import traceback
from types import FrameType, ModuleType
from typing import Any

from safearray._runner import hooks
from safearray._runner.findings import Stopper
from safearray._runner.host.suspects import Suspect, is_the_programs
from safearray._runner.journal import Journal
from safearray._runner.late_imports import import_late
from safearray._status.fault import Fault

__tracebackhide__ = True  # from pytest
_MOST_BAD_INDICES = 16
_NAMELESS = "<dynamic-code>"  # cloudpickle sends a function with this for its file's name


class Explainer:
    def __init__(self, journal: Journal, stops: Stopper | None) -> None:
        self._journal, self._stops = journal, stops
        # A bad index is no fault if the program catches the error. These are by the error's id,
        # since the error itself would keep its frames' variables alive.
        self._bad_indices: dict[int, tuple[str, list[Fault]]] = {}

    def explain(self, *fields: Any) -> tuple[int, ...] | None:
        """Gives the counters that the same evidence at this place adds to, or None if unsure."""
        suspect, interruption = Suspect(*fields), None
        for _ in range(2):
            try:
                faults = self._faults_of(suspect)
                break
            except BaseException as error:  # such as too deep a stack, which is not the program's
                interruption = error if is_the_programs(error) else interruption
        else:
            self._journal.lose()
            faults = []
        slots = tuple(self._journal.add_fault(fault, 1) for fault in faults or ())
        if interruption is not None:
            raise interruption
        if self._stops is not None and faults:
            self._stops(faults)
        return () if faults is None else slots or None

    def _faults_of(self, suspect: Suspect) -> list[Fault] | None:
        """None if it is silenced for good."""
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
        chain: list[BaseException] = []
        cause: BaseException | None = error
        while cause is not None and not any(cause is each for each in chain):
            chain.append(cause)
            cause = cause.__cause__ or cause.__context__
        for each in chain:
            text, faults = self._bad_indices.pop(id(each), ("", []))
            lines = {line for _, line in traceback.walk_tb(each.__traceback__)}
            for fault in faults:
                if text == str(each) and fault.lineno in lines:
                    self._journal.add_fault(fault, 1)


@functools.cache
def _verdicts() -> ModuleType:
    """Not sooner, since the rules take long to import and most programs never need them."""
    return import_late("safearray._runner.host.verdicts")


def _placed(fault: Fault, frame: FrameType | None) -> Fault:
    """With the number of its call, and with a file's name where its code has none."""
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
    """Python copies some instructions, and may move within one once it has specialized it."""
    positions = list(frame.f_code.co_positions())
    here = positions[frame.f_lasti // 2]
    return sum(n for offset, n in hooks.calls_in(frame.f_code) if positions[offset // 2] == here)
