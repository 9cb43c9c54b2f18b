"""Scans and samples CuPy's arrays, for the looks at the user's statements, without waiting."""

from collections.abc import Callable
from functools import partial
from typing import Final, final

import numpy as np

from safearray._backends.protocol import Backend
from safearray._core.defer.recorder import recorder_of_thread
from safearray._ir.dtypes import View
from safearray._ir.rules import Family
from safearray._native import Size, identity
from safearray._runner.device.arrays import launching_backend
from safearray._runner.device.judging import view_of
from safearray._runner.device.repeats import is_being_taped
from safearray._status.activity import activity_of_thread
from safearray._status.callsite import NO_CODE, calling_frame
from safearray._status.fault import NO_KINDS, Fault
from safearray._status.history import History
from safearray._status.ledger import Ledger
from safearray._status.origin import Origin, origin_here
from safearray._status.policy import DEFAULT_POLICY

_SAMPLED: Final[Size] = 1024  # the most elements in a sample


@final
class Scans:
    """Scans arrays for NaN and Inf. `show` gets each find as a fault whose `op` is the label."""

    _ledger: Ledger

    def __init__(self, show: Callable[[Fault, int], object]) -> None:
        self._ledger = Ledger(show, _lose_nothing, _label_and_kind)

    def scan(self, array: object, label: str) -> History | None:
        """Launch a scan and return its pending history, or None if we cannot launch one now."""
        backend = _free_backend()
        view = None if backend is None else view_of(array, backend)
        if backend is None or view is None:
            return None
        # No comment or option may silence the scan, or the array would pass for clean.
        origin: Origin = origin_here()
        origin.code, origin.offset, origin.callers, origin.library = NO_CODE, 0, None, None
        origin.policy = DEFAULT_POLICY.but(ignored=NO_KINDS)
        activity = activity_of_thread()
        outer, outer_caller = activity.origins, activity.caller
        try:
            activity.origins, activity.caller = origin, identity(calling_frame())
            history: History = backend.judge(view, [], Family.LIBRARY, label)
        finally:
            activity.origins, activity.caller = outer, outer_caller
        self._ledger.add(history)
        return history

    def has_landed(self, scan: History | None) -> bool:
        """Whether the GPU has finished a scan, and so all that was launched before it."""
        if scan is None:
            return True
        for page, slots in scan.parts()[1]:
            if slots & ~page.known:
                return False
        return True

    def flush(self) -> None:
        self._ledger.flush()

    def sample(self, array: object) -> Callable[[], float] | None:
        """Copy a sample of a dense array. Returns a function that waits, and gives its peak."""
        backend = _free_backend()
        view = None if backend is None else view_of(array, backend)
        if (
            backend is None
            or view is None
            or not (view.flags.c_contiguous or view.flags.f_contiguous)
        ):
            return None
        size: Size = view.size
        step: Size = (size // _SAMPLED + 1) | 1  # an even step could stay in a few columns
        count: Size = (size + step - 1) // step
        spread = backend.strided(view, (count,), (step * view.dtype.itemsize,))
        return partial(_peak, backend, backend.copy_apart(spread))


def _free_backend() -> Backend | None:
    """The backend, or None during a deferral, a taping or a capture, which must get no scan."""
    recorder = recorder_of_thread()
    defers: bool = recorder.is_running or recorder.scope.is_function or not recorder.is_empty()
    backend = None if defers or is_being_taped() else launching_backend()
    return None if backend is None or backend.is_recording() else backend


def _peak(backend: Backend, copy: View) -> float:
    values = backend.to_host(copy)
    parts = np.abs(values.view(values.real.dtype))
    return float(parts[np.isfinite(parts)].max(initial=0))


def _label_and_kind(fault: Fault) -> object:
    return fault.op, fault.kind


def _lose_nothing() -> None:
    """Ignore a lost scan, since the program's own ledger reports a GPU that has failed."""
