"""A watcher for a whole program, which keeps far more faults than a register does."""

from typing import Any, Final, final

from safearray._native import Size
from safearray._status.errors import NO_ERRORS, Errors
from safearray._status.fault import Fault
from safearray._status.history import CLEAN, History
from safearray._status.merging import collect, key_of
from safearray._status.policy import Watcher

_MOST_FAULTS: Final[Size] = 10_000
_MOST_FRESH: Final[Size] = 64


@final
class Ledger(Watcher):
    """Its register holds only what is pending, so a fault costs no more for the ones before it."""

    fresh: list[Fault]  # the latest to become known, until somebody clears the list
    _faults: dict[Any, Fault]
    _is_truncated: bool

    def __init__(self, fresh: list[Fault]) -> None:
        self.history, self.blocks, self.fresh = CLEAN, 1, fresh
        self._faults, self._is_truncated = {}, False

    def add(self, history: History) -> None:
        Watcher.add(self, history)
        if self.history._errors is not NO_ERRORS:
            self._enter(self.drain())

    def take(self) -> tuple[list[Fault], bool]:
        """The faults since the last time, and whether any were dropped. It waits for the GPU."""
        try:
            self.read()
        except RuntimeError:  # from a GPU whose context the program has ended
            self._is_truncated = True
        self._enter(self.drain())
        taken = list(self._faults.values()), self._is_truncated
        self._faults, self._is_truncated = {}, False
        return taken

    def clear(self) -> None:
        self.history, self._faults, self._is_truncated = CLEAN, {}, False

    def _enter(self, errors: Errors) -> None:
        self._is_truncated = self._is_truncated or errors.truncated
        del self.fresh[:-_MOST_FRESH]
        self.fresh.extend(errors)
        for fault in errors:
            key = key_of(fault)
            if len(self._faults) >= _MOST_FAULTS and key not in self._faults:
                self._is_truncated = True
            elif self._faults.setdefault(key, fault) is not fault:
                self._faults[key] = collect([self._faults.get(key, fault), fault])._faults[0]
