"""Histories, which never change, and the registers that hold them."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable
from typing import Protocol

from safearray._status.errors import NO_ERRORS, Errors, collect
from safearray._status.fault import Fault


class Page(Protocol):
    """Status slots that a device fills in later. Sets of slots are bitmasks."""

    known: int  # the slots whose outcome has reached the host

    def faults(self, slots: int) -> list[Fault]:
        """The faults in some known slots."""

    def wait(self, slots: int) -> None:
        """Block until the slots are known."""


class History:
    """Resolved faults, plus the slots of operations whose outcome is not yet known.

    What a history means is fixed. `state` is only ever replaced, in one assignment, by an
    equivalent one with fewer pending slots, so threads share histories without a lock.
    """

    __slots__ = ("state",)

    def __init__(self, errors: Errors, pending: dict[Page, int]) -> None:
        self.state = errors, pending

    def settle(self) -> tuple[Errors, dict[Page, int]]:
        """Resolve the slots that have become known, without waiting for the others."""
        errors, pending = self.state
        faults: list[Fault] = []
        unknown = {}
        for page, slots in pending.items():
            known = slots & page.known
            if known:
                faults += page.faults(known)
            if known != slots:
                unknown[page] = slots ^ known
        self.state = state = collect(faults, [errors]) if faults else errors, unknown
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


class Itemised(History):
    """One operation's own history, already known, which remembers the check behind each fault."""

    __slots__ = ("_faults",)

    def __init__(self, faults: dict[int, list[Fault]]) -> None:
        super().__init__(collect(fault for each in faults.values() for fault in each), {})
        self._faults = faults

    def of_checks(self, checks: int) -> History:
        return history_of(f for i, each in self._faults.items() if checks >> i & 1 for f in each)


CLEAN = History(NO_ERRORS, {})
_new = object.__new__


def history_of(faults: Iterable[Fault]) -> History:
    """A history of faults that are already known."""
    errors = collect(faults)
    return History(errors, {}) if errors else CLEAN


def merge(first: History, second: History) -> History:
    """The union of two histories."""
    if first is CLEAN or first is second:
        return second
    if second is CLEAN:
        return first
    errors, pending = first.state
    other_errors, other_pending = second.state
    pending = pending.copy()
    for page, slots in other_pending.items():
        pending[page] = pending[page] | slots if page in pending else slots
    if other_errors is not errors and other_errors is not NO_ERRORS:
        errors = other_errors if errors is NO_ERRORS else collect((), [errors, other_errors])
    if len(pending) > 1:  # which is when a history could start to grow
        for page, slots in pending.items():
            if slots & page.known:
                # Settling the operands too spares their later uses the work.
                first.settle()
                second.settle()
                return merge(first, second)
    merged = _new(History)
    merged.state = errors, pending
    return merged


def merge_all(histories: Iterable[History]) -> History:
    reports, pending = [], dict[Page, int]()
    for history in histories:
        errors, pages = history.state
        if errors is not NO_ERRORS:
            reports.append(errors)
        for page, slots in pages.items():
            pending[page] = pending.get(page, 0) | slots
    return History(collect((), reports) if reports else NO_ERRORS, pending)


# Re-entrant, because a finalizer or signal handler may compute while the lock is held.
_updating = threading.RLock()


def _renew_lock() -> None:
    """A forked child lacks the thread that may have held it."""
    global _updating
    _updating = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


class Register:
    """The history behind one buffer, shared by the buffer's views."""

    __slots__ = ("history",)

    def __init__(self, history: History) -> None:
        self.history = history

    def add(self, history: History) -> None:
        if history is not CLEAN:
            with _updating:
                self.history = merge(self.history, history)

    def clear(self) -> None:
        with _updating:
            self.history = CLEAN
