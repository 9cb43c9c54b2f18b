"""A watcher for a whole program, which passes each fault on as it becomes known."""

from collections.abc import Callable
from typing import Any, Final, final

from safearray._native import Size
from safearray._status.errors import NO_ERRORS, Errors
from safearray._status.fault import Fault
from safearray._status.history import CLEAN, History
from safearray._status.merging import collect, key_of
from safearray._status.policy import Watcher

_MOST_REMEMBERED: Final[Size] = 10_000


@final
class Ledger(Watcher):
    """Its register holds only what is pending, so a fault costs no more for the ones before it.

    `enter` gets a fault's first occurrence, and the number of calls that have been added to it.
    `lose` is called when faults have been dropped.
    """

    _enter: Callable[[Fault, int], object]
    _lose: Callable[[], object]
    _faults: dict[Any, Fault]  # so that a call counts once, however many of its steps fault

    def __init__(self, enter: Callable[[Fault, int], object], lose: Callable[[], object]) -> None:
        self.history, self.blocks = CLEAN, 1
        self._enter, self._lose, self._faults = enter, lose, {}

    def add(self, history: History) -> None:
        Watcher.add(self, history)
        if self.history._errors is not NO_ERRORS:
            self._pass_on(self.drain())

    def flush(self) -> None:
        """Wait for the GPU, and pass on what was pending."""
        try:
            self.read()
        except RuntimeError:  # from a GPU whose context the program has ended
            self._lose()
        self._pass_on(self.drain())
        self._faults = {}

    def clear(self) -> None:
        self.history, self._faults = CLEAN, {}

    def _pass_on(self, errors: Errors) -> None:
        if errors.truncated:
            self._lose()
        if len(self._faults) >= _MOST_REMEMBERED:
            self._faults = {}
        for fault in errors:
            key = key_of(fault)
            before = self._faults.get(key)
            merged = fault if before is None else collect([before, fault])._faults[0]
            self._faults[key] = merged
            self._enter(merged, merged.occurrences - (0 if before is None else before.occurrences))
