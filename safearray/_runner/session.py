"""Checks all that a process does from now on, and keeps what it finds."""

import importlib.util
import os
import sys
import threading
from collections import Counter
from importlib.machinery import PathFinder
from typing import Any, NamedTuple

from safearray._array import SafeArray
from safearray._core.defer.pending import run_watched
from safearray._core.storage import give_device_results_as
from safearray._runner import boundary, coverage
from safearray._runner.callers import forget_callers
from safearray._runner.device import DeviceArray
from safearray._runner.libraries import restore_converters, watch_converters
from safearray._runner.mirrors import redirect_imports, restore_imports
from safearray._status import callsite, events, unread
from safearray._status.fault import NO_KINDS, Fault, Kind
from safearray._status.ledger import Ledger
from safearray._status.merging import collect_all
from safearray._status.policy import DEFAULT_POLICY, set_default

_NOT_INCLUDABLE = "numpy", "cupy", "cupyx", "safearray"
_DEVICE = "SAFEARRAY_DEVICE"  # which would put NumPy's arrays on a GPU


class Options(NamedTuple):
    include: tuple[str, ...] = ()
    strict: bool = False
    detected: Kind = NO_KINDS
    ignored: Kind = NO_KINDS


class Findings(NamedTuple):
    faults: list[Fault]  # the acknowledged ones too
    is_truncated: bool
    operations: int
    exits: Counter[coverage.Exit]

    def joined(*parts: "Findings") -> "Findings":
        exits = Counter[coverage.Exit]()
        for part in parts:
            exits.update(part.exits)
        return Findings(
            list(collect_all([fault for part in parts for fault in part.faults], False)),
            any(part.is_truncated for part in parts),
            sum(part.operations for part in parts),
            exits,
        )


def folders_of(package: str) -> list[str]:
    """Where a package or module is, without running any of it."""
    top, *inner = package.split(".")
    if top in _NOT_INCLUDABLE:
        raise ValueError(f"{top} cannot be included, since the checks are built on it")
    spec = importlib.util.find_spec(top) if top.isidentifier() else None
    for part in inner:
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
    if spec is None:
        raise ValueError(f"there is no package {package!r} to include")
    return list(spec.submodule_search_locations or [str(spec.origin)])


class Session:
    """One at a time."""

    def __init__(self, options: Options) -> None:
        if DEFAULT_POLICY.is_like_numpy:
            raise ValueError("this process is being checked already")
        self.options, self._ledger = options, Ledger(boundary.FRESH)
        self._before = DEFAULT_POLICY.copy()
        packages = [name.strip() for each in options.include for name in each.split(",")]
        folders = [folder for package in packages for folder in folders_of(package)]
        self._profile, self._device = threading.getprofile(), os.environ.pop(_DEVICE, None)
        self._start_counting()
        callsite.count_as_users(folders)
        forget_callers()
        unread.silence()
        give_device_results_as(DeviceArray)
        watch_converters()
        set_default(
            watchers=(self._ledger,),
            is_like_numpy=True,
            strict=~options.ignored if options.strict else NO_KINDS,
            ignored=options.ignored,
            detected=DEFAULT_POLICY.detected | options.detected,
        )
        events.listen()
        threading.setprofile(self._begin_thread)
        redirect_imports()

    def _begin_thread(self, frame: Any, event: str, argument: Any) -> None:
        """A thread starts with NumPy's default settings."""
        if event == "call":
            sys.setprofile(self._profile)
            events.listen()

    def take(self) -> Findings:
        """What has been found since the last time."""
        run_watched(self._ledger)
        faults, is_truncated = self._ledger.take()
        findings = Findings(
            faults,
            is_truncated,
            max(0, coverage.checked_calls() - self._calls),
            coverage.exits.copy(),
        )
        self._start_counting()
        return findings

    def _start_counting(self) -> None:
        self._calls = coverage.checked_calls()
        coverage.exits.clear()

    def forget(self) -> None:
        """After a fork, what came before is the parent's to report."""
        self._ledger.clear()
        self._start_counting()

    def end(self) -> None:
        restore_imports()
        if self._device is not None:
            os.environ[_DEVICE] = self._device
        threading.setprofile(self._profile)
        events.stop_listening()
        names = "watchers", "is_like_numpy", "strict", "ignored", "detected"
        set_default(**{name: getattr(self._before, name) for name in names})
        give_device_results_as(SafeArray)
        restore_converters()
