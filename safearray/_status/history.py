"""Histories: the faults behind a value, known or still to come from a device. They never change."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import count
from typing import Final, final
from weakref import WeakSet

from safearray._native import Size, acyclic, pooled
from safearray._status.errors import NO_ERRORS, Errors
from safearray._status.fault import Fault
from safearray._status.merging import collect

_serials = count()
UNSETTLED: Final[WeakSet[Page]] = WeakSet()  # the pages that may have slots yet to be known


class Page:
    """Status slots that a device fills in later. Sets of slots are bitmasks.

    An instance of this base class has no memory: it stands for inputs' histories in a capture.
    """

    __weakref__: object
    serial: Size
    known: int  # the slots whose outcome has reached the host

    def __init__(self) -> None:
        self.serial, self.known = next(_serials), 0
        UNSETTLED.add(self)

    def faults(self, slots: int) -> list[Fault]:
        """Return the faults in some slots, which must be known."""
        return []

    def wait(self, slots: int) -> None:
        """Block until the slots are known."""
        if slots & ~self.known:
            raise RuntimeError("faults are not known until a replay, so capture cannot read them")

    def wait_for_all(self) -> None:
        pass


@final
@acyclic
@pooled
class _Pending:
    """A node of a linked list of each page's pending slots, newest first. Lists share tails."""

    page: Page
    slots: int
    older: _Pending | None


def _pending(page: Page, slots: int, older: _Pending | None) -> _Pending:
    made: _Pending = _Pending.__new__(_Pending)
    made.page, made.slots, made.older = page, slots, older
    return made


def _union(first: _Pending | None, second: _Pending | None) -> _Pending | None:
    head: _Pending | None = None
    tail: _Pending | None = None
    while first is not None and second is not None and first is not second:
        if first.page.serial < second.page.serial:
            first, second = second, first
        joined = _pending(first.page, first.slots, None)
        if first.page is second.page:
            joined.slots, second = first.slots | second.slots, second.older
        first = first.older
        if tail is None:
            head = joined
        else:
            tail.older = joined
        tail = joined
    if tail is None:
        return second if first is None else first
    tail.older = second if first is None else first
    return head


def _listed(pending: _Pending | None) -> list[tuple[Page, int]]:
    pairs = []
    while pending is not None:
        pairs.append((pending.page, pending.slots))
        pending = pending.older
    return pairs


def _linked(pairs: list[tuple[Page, int]]) -> _Pending | None:
    """Make a linked list of (page, slots) pairs, leaving out those with no slots."""
    pending: _Pending | None = None
    for page, slots in reversed(pairs):
        if slots:
            pending = _pending(page, slots, pending)
    return pending


@acyclic
@pooled
class History:
    """Resolved faults, plus the slots of operations whose outcome is not yet known.

    What a history means is fixed. Both fields are replaced at once, in a statement that calls
    nothing, by an equivalent pair with fewer pending slots, so threads need no lock.
    """

    _errors: Errors
    _pending: _Pending | None

    def settle(self) -> Errors:
        """Resolve the slots that have become known, without waiting for the others."""
        errors, pending = self._errors, self._pending
        faults: list[Fault] = []
        unknown = []
        for page, slots in _listed(pending):
            known = slots & page.known
            if known:
                faults += page.faults(known)
            unknown.append((page, slots ^ known))
        errors, pending = collect(faults, [errors]) if faults else errors, _linked(unknown)
        self._errors, self._pending = errors, pending
        return errors

    def read(self) -> Errors:
        """Return every fault, waiting for the device if need be."""
        for page, slots in _listed(self._pending):
            page.wait(slots)
        return self.settle()

    def pending(self) -> list[tuple[Page, int]]:
        """Settle, and return the slots that are still unknown, by page."""
        self.settle()
        return _listed(self._pending)

    def parts(self) -> tuple[Errors, list[tuple[Page, int]]]:
        """Return the resolved faults and the pending slots as they are, without settling."""
        errors, pending = self._errors, self._pending
        return errors, _listed(pending)

    def add_pending_to(self, pages: dict[Page, int]) -> Errors:
        """Add the pending slots to those of each page, and return the resolved faults."""
        errors, pending = self._errors, self._pending
        while pending is not None:
            earlier = pages.get(pending.page)
            pages[pending.page] = pending.slots if earlier is None else earlier | pending.slots
            pending = pending.older
        return errors

    def is_known(self) -> bool:
        return self._pending is None

    def of_checks(self, checks: int) -> History:
        """Return the part of one operation's own history that a bitmask of its checks picks."""
        errors, pending = self._errors, self._pending
        pending = _linked([(page, checks * (s & -s) & s) for page, s in _listed(pending)])
        return _history(errors, pending) if errors or pending is not None else CLEAN


@acyclic
class Itemised(History):
    """One operation's own history, already known, which remembers the check behind each fault."""

    _faults: dict[int, list[Fault]]

    def __init__(self, faults: dict[int, list[Fault]]) -> None:
        self._errors = collect([fault for each in faults.values() for fault in each])
        self._pending, self._faults = None, faults

    def of_checks(self, checks: int) -> History:
        return history_of([f for i, each in self._faults.items() if checks >> i & 1 for f in each])


def _history(errors: Errors, pending: _Pending | None) -> History:
    history: History = History.__new__(History)
    history._errors, history._pending = errors, pending
    return history


def known_as(errors: Errors) -> History:
    """Make a history of resolved faults. Even if there are none, it is not `CLEAN`."""
    return _history(errors, None)


CLEAN: Final[History] = known_as(NO_ERRORS)


def history_of(faults: Iterable[Fault]) -> History:
    """A history of faults that are already known."""
    errors = collect(faults)
    return known_as(errors) if errors else CLEAN


def awaiting(page: Page, slots: int) -> History:
    """The history of an operation whose outcome will be in some slots."""
    return _history(NO_ERRORS, _pending(page, slots, None))


def merge(first: History, second: History) -> History:
    """The union of two histories."""
    if first is CLEAN or first is second:
        return second
    if second is CLEAN:
        return first
    errors, pending = first._errors, first._pending
    other_errors, other_pending = second._errors, second._pending
    if other_pending is None and other_errors is NO_ERRORS:
        return first
    if pending is None and errors is NO_ERRORS:
        return second
    pending = _union(pending, other_pending)
    if pending is not None and pending.older is not None and _has_known(pending):
        # Keep the list short. Settling the operands, not the result, helps their later uses too.
        first.settle()
        second.settle()
        return merge(first, second)
    if other_errors is not errors and other_errors is not NO_ERRORS:
        errors = other_errors if errors is NO_ERRORS else collect((), [errors, other_errors])
    return _history(errors, pending)


def _has_known(pending: _Pending | None) -> bool:
    while pending is not None:
        if pending.page.known and pending.slots & pending.page.known:
            return True
        pending = pending.older
    return False


def merge_all(histories: Iterable[History]) -> History:
    reports = []
    pending: _Pending | None = None
    history: History
    for history in histories:
        errors, its_pending = history._errors, history._pending
        if errors is not NO_ERRORS:
            reports.append(errors)
        pending = _union(pending, its_pending)
    return _history(collect((), reports) if reports else NO_ERRORS, pending)


@acyclic
class Register:
    """A cell whose history grows. It takes no lock, which a fork could inherit while held."""

    history: History

    def add(self, history: History) -> None:
        while history is not CLEAN:
            before = self.history
            merged = merge(before, history)
            # Python switches threads, and runs signal handlers, in no statement that calls nothing.
            self.history = merged if self.history is before else self.history
            if self.history is merged:
                return

    def read(self) -> Errors:
        history = self.history  # compiled, a field would not be kept alive through its own call
        return history.read()

    def clear(self) -> None:
        self.history = CLEAN
