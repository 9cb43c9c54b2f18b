"""Passes the faults and the operations of SafeArrays on to a journal."""

import sys

from safearray._runner import coverage
from safearray._runner.findings import Stopper, identity_of
from safearray._runner.journal import Journal
from safearray._runner.options import Options
from safearray._runner.patches import Patches
from safearray._status import unread
from safearray._status.errstate import IS_OUR_STEP
from safearray._status.fault import Fault
from safearray._status.ledger import Ledger
from safearray._status.policy import DEFAULT_POLICY, set_default


class LibraryWatch:
    def __init__(
        self, patches: Patches, journal: Journal, options: Options, stops: Stopper | None
    ) -> None:
        self._journal, self._ledger = journal, Ledger(self._enter, journal.lose, identity_of)
        self._calls, self._takes_events = coverage.checked_calls(), True
        settings = {
            "watchers": (self._ledger,),
            "stopper": stops,
            "ignored": options.ignored,
            "detected": DEFAULT_POLICY.detected | options.detected,
        }
        patches.on_undo(set_default, **{name: getattr(DEFAULT_POLICY, name) for name in settings})
        set_default(**settings)
        unread.silence(True)
        patches.on_undo(unread.silence, False)
        patches.set(coverage, "journal", journal)

    def leave_numpy_to_hooks(self) -> None:
        """They see more than NumPy's events say, and must not see the steps of a SafeArray."""
        self._takes_events = False
        sys.modules["safearray._runner.hooks"].skip_while(IS_OUR_STEP)

    def _enter(self, fault: Fault, calls: int) -> None:
        if fault.count or self._takes_events:
            self._journal.add_fault(fault, calls)

    def flush(self) -> None:
        # Until some thread has imported all of that module, nothing can have been deferred.
        pending = sys.modules.get("safearray._core.defer.pending")
        if pending is not None and hasattr(pending, "run_watched"):
            pending.run_watched(self._ledger)
        self._ledger.flush()
        before, self._calls = self._calls, coverage.checked_calls()
        self._journal.add_operations(max(0, self._calls - before))

    def forget(self) -> None:
        self._ledger.clear()
        self._calls = coverage.checked_calls()
