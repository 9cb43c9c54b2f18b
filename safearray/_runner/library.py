"""Passes the library's faults and its count of operations on to a journal."""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

from safearray._runner import coverage
from safearray._runner.findings import WRAPAROUND, Stopper, identity_of
from safearray._runner.journal import Journal
from safearray._runner.late_imports import import_late
from safearray._runner.options import Options
from safearray._runner.patches import Patches
from safearray._status import unread
from safearray._status.errstate import IS_OUR_STEP
from safearray._status.fault import Fault
from safearray._status.history import CLEAN
from safearray._status.ledger import Ledger
from safearray._status.policy import DEFAULT_POLICY, is_unasked, set_default

if TYPE_CHECKING:
    from safearray._runner.origins.lookout import Lookout


class LibraryWatch:
    def __init__(
        self, patches: Patches, journal: Journal, options: Options, stops: Stopper | None
    ) -> None:
        self._journal, self._ledger = journal, Ledger(self._enter, journal.lose, identity_of)
        self._calls, self._stops = coverage.checked_calls(), stops
        self._lookout: Lookout | None = None
        settings = {
            "watchers": (self._ledger,),
            "stopper": stops and self._stop_at,
            "ignored": options.ignored,
            "detected": DEFAULT_POLICY.detected | options.detected,
        }
        patches.on_undo(set_default, **{name: getattr(DEFAULT_POLICY, name) for name in settings})
        set_default(**settings)
        unread.silence(True)
        patches.on_undo(unread.silence, False)
        patches.set(coverage, "journal", journal)

    def leave_numpy_to_hooks(self, lookout: "Lookout") -> None:
        """Ignore NumPy's warnings, as the hooks see more, and hide SafeArrays' steps from them."""
        self._lookout = lookout
        sys.modules["safearray._runner.hooks"].skip_while(IS_OUR_STEP)

    def look_on_gpu(self, patches: Patches, lookout: "Lookout", array_class: type) -> None:
        on_gpu = import_late("safearray._runner.origins.on_gpu")
        patches.set(on_gpu.Contents, "gpu_array", array_class)
        lookout.gpu = on_gpu.GpuLooks(lookout.recorder, self._catch_up)

    def _catch_up(self, waits: bool) -> None:
        if waits:
            self._ledger.flush()
        else:
            self._ledger.add(CLEAN)  # any addition makes the ledger pass on what has landed

    def _enter(self, fault: Fault, calls: int) -> None:
        lookout = self._lookout
        if is_unasked(fault):
            if not fault._is_in_library():
                self._journal.add_note(fault, WRAPAROUND, calls)
        elif fault.count or lookout is None:
            self._journal.add_fault(fault, calls)
            if lookout is not None:
                lookout.hear_of(fault, calls)

    def _stop_at(self, faults: Iterable[Fault]) -> None:
        gpu = self._lookout and self._lookout.gpu
        asked = [fault for fault in faults if not is_unasked(fault)]
        if self._stops is not None:
            self._stops([fault for fault in asked if not (gpu and gpu.may_be_excused(fault))])

    def flush(self) -> None:
        # Until some thread has imported all of that module, nothing can have been deferred.
        pending = sys.modules.get("safearray._core.defer.pending")
        if pending is not None and hasattr(pending, "run_watched"):
            pending.run_watched(self._ledger)
        self._ledger.flush()
        if self._lookout is not None and self._lookout.gpu is not None:
            sys.modules["safearray._runner.hooks"].unwatched(self._lookout.gpu.judge)
        before, self._calls = self._calls, coverage.checked_calls()
        self._journal.add_operations(max(0, self._calls - before))

    def forget(self) -> None:
        self._ledger.clear()
        if self._lookout is not None:
            self._lookout.gpu = None  # a forked child cannot use its parent's CUDA context
        self._calls = coverage.checked_calls()
