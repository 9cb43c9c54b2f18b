"""A watcher for a whole program, which passes each fault on as it becomes known."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import Final, final

from safearray._native import Size
from safearray._status.errors import NO_ERRORS
from safearray._status.fault import Fault
from safearray._status.history import CLEAN, History, Page, awaiting
from safearray._status.merging import collect
from safearray._status.policy import Watcher

_MOST_REMEMBERED: Final[Size] = 10_000
_MOST_WAITING: Final[Size] = 128  # operations to queue before polling their pages


@final
class Ledger(Watcher):
    """Reports faults by callback, since a merged history keeps only 64, and one caller of each.

    `enter` gets a fault's first occurrence, and the number of calls that have been added to it.
    `lose` is called when faults have been dropped. Faults with one `identity` count as one.
    """

    _enter: Callable[[Fault, int], object]
    _lose: Callable[[], object]
    _identity: Callable[[Fault], object]
    _faults: dict[object, Fault]  # so that a call counts once, however many of its steps fault
    _waiting: deque[History]  # a queue of histories, which threads share with no lock
    _added: Size

    def __init__(
        self,
        enter: Callable[[Fault, int], object],
        lose: Callable[[], object],
        identity: Callable[[Fault], object],
    ) -> None:
        self.history, self.blocks, self._added = CLEAN, 1, 0
        self._enter, self._lose, self._identity = enter, lose, identity
        self._faults, self._waiting = {}, deque()

    def add(self, history: History) -> None:
        self._waiting.append(history)
        self._added += 1
        if history.is_known() or self._added >= _MOST_WAITING:
            self._poll(False)

    def flush(self) -> None:
        """Wait for the GPU, and pass on what was pending."""
        self._poll(True)
        self._faults = {}

    def clear(self) -> None:
        self._faults, self._waiting = {}, deque()

    def _poll(self, waits: bool) -> None:
        """Pass on the known faults. After Ctrl-C a history may be read twice, but counts once."""
        self._added = 0
        histories = list(self._waiting)
        pages: dict[Page, int] = {}
        history: History
        page: Page
        for history in histories:
            errors = history.add_pending_to(pages)
            if errors is not NO_ERRORS:
                if errors.truncated:
                    self._lose()
                self._pass_on(errors)
        for page, slots in pages.items():
            try:
                page.wait(slots if waits else 0)
            except RuntimeError:  # from a GPU whose context the program has ended
                self._lose()
                continue
            known = slots & page.known
            self._pass_on(page.faults(known))
            if known != slots:
                self._waiting.append(awaiting(page, slots ^ known))
        for history in histories:
            try:  # noqa: SIM105  (another thread may have just done so)
                self._waiting.remove(history)
            except ValueError:
                pass

    def _pass_on(self, faults: Iterable[Fault]) -> None:
        if len(self._faults) >= _MOST_REMEMBERED:
            self._faults = {}
        for fault in faults:
            key = self._identity(fault)
            before = self._faults.get(key)
            merged = fault if before is None else collect([before, fault])._faults[0]
            self._faults[key] = merged
            self._enter(merged, merged.occurrences - (0 if before is None else before.occurrences))
