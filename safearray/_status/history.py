"""Histories: the faults behind a value, known or still to come from a device. They never change."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Final, final

from safearray._status.errors import NO_ERRORS, Errors, collect
from safearray._status.fault import Fault


class Page:
    """Status slots that a device fills in later. Sets of slots are bitmasks."""

    known: int  # the slots whose outcome has reached the host

    def faults(self, slots: int) -> list[Fault]:
        """The faults in some known slots."""
        raise NotImplementedError

    def wait(self, slots: int) -> None:
        """Block until the slots are known."""
        raise NotImplementedError


class History:
    """Resolved faults, plus the slots of operations whose outcome is not yet known.

    What a history means is fixed. `state` is only ever replaced, in one assignment, by an
    equivalent one with fewer pending slots, so threads share histories without a lock.
    """

    state: tuple[Errors, dict[Page, int]]

    def __init__(self, errors: Errors, pending: dict[Page, int]) -> None:
        self.state = errors, pending

    def settle(self) -> tuple[Errors, dict[Page, int]]:
        """Resolve the slots that have become known, without waiting for the others."""
        pending: dict[Page, int]
        errors, pending = self.state
        faults: list[Fault] = []
        unknown = {}
        page: Page
        for page, slots in pending.items():
            known = slots & page.known
            if known:
                faults += page.faults(known)
            if known != slots:
                unknown[page] = slots ^ known
        state = collect(faults, [errors]) if faults else errors, unknown
        self.state = state
        return state

    def read(self) -> Errors:
        """Every fault, waiting for the device if need be."""
        for page, slots in self.state[1].items():
            page.wait(slots)
        return self.settle()[0]

    def of_checks(self, checks: int) -> History:
        """Of one operation's own history, the part from a bitmask of its checks."""
        errors, pending = self.state
        picked = {page: checks * (slots & -slots) & slots for page, slots in pending.items()}
        return History(errors, picked) if errors or any(picked.values()) else CLEAN


@final
class Itemised(History):
    """One operation's own history, already known, which remembers the check behind each fault."""

    _faults: dict[int, list[Fault]]

    def __init__(self, faults: dict[int, list[Fault]]) -> None:
        self.state = collect([fault for each in faults.values() for fault in each]), {}
        self._faults = faults

    def of_checks(self, checks: int) -> History:
        return history_of([f for i, each in self._faults.items() if checks >> i & 1 for f in each])


CLEAN: Final[History] = History(NO_ERRORS, {})


def history_of(faults: Iterable[Fault]) -> History:
    """A history of faults that are already known."""
    errors = collect(faults)
    return History(errors, {}) if errors else CLEAN


def awaiting(page: Page, slots: int) -> History:
    """The history of an operation whose outcome will be in some slots."""
    history: History = History.__new__(History)
    history.state = NO_ERRORS, {page: slots}
    return history


def merge(first: History, second: History) -> History:
    """The union of two histories."""
    if first is CLEAN or first is second:
        return second
    if second is CLEAN:
        return first
    pending: dict[Page, int]
    other_pending: dict[Page, int]
    errors, pending = first.state
    other_errors, other_pending = second.state
    pending = pending.copy()
    for key, slots in other_pending.items():
        earlier = pending.get(key)
        pending[key] = slots if earlier is None else earlier | slots
    if len(pending) > 1:  # which is when a history could start to grow
        page: Page
        for page, slots in pending.items():
            if page.known and slots & page.known:
                # Settling the operands too spares their later uses the work.
                first.settle()
                second.settle()
                return merge(first, second)
    if other_errors is not errors and other_errors is not NO_ERRORS:
        errors = other_errors if errors is NO_ERRORS else collect((), [errors, other_errors])
    merged: History = History.__new__(History)
    merged.state = errors, pending
    return merged


def merge_all(histories: Iterable[History]) -> History:
    reports = []
    pending: dict[Any, int] = {}
    for history in histories:
        errors, pages = history.state
        if errors is not NO_ERRORS:
            reports.append(errors)
        for page, slots in pages.items():
            pending[page] = pending.get(page, 0) | slots
    return History(collect((), reports) if reports else NO_ERRORS, pending)
