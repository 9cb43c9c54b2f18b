"""Puts faults and earlier reports together into one report."""

import itertools
from collections.abc import Iterable
from operator import attrgetter

from safearray._native import new_instance
from safearray._status.errors import LIMIT, Errors
from safearray._status.fault import NO_KINDS, Fault, Kind

_time_of = attrgetter("_time")


def collect(faults: Iterable[Fault], earlier: Iterable[Errors] = ()) -> Errors:
    """Merging the same fault twice changes nothing."""
    candidates: list[Fault] = list(faults)
    kinds: Kind = NO_KINDS
    nan = inf = truncated = False
    for fault in candidates:
        kinds = _either(kinds, fault.kind)
        nan, inf = nan or fault.nan, inf or fault.inf
    for errors in earlier:
        candidates += errors._faults
        kinds, truncated = _either(kinds, errors._kinds), truncated or errors._truncated
        nan, inf = nan or errors._nan, inf or errors._inf
    if len(candidates) > 1:
        candidates = _earliest_of_each(candidates)
    merged: Errors = new_instance(Errors)
    merged._faults, merged._kinds = tuple(candidates[:LIMIT]), kinds
    merged._nan, merged._inf, merged._truncated = nan, inf, truncated or len(candidates) > LIMIT
    return merged


def _either(first: Kind, second: Kind) -> Kind:
    """An enum's `|` is slow, and mostly there is one kind."""
    return second if first is NO_KINDS or first is second else first | second


def _earliest_of_each(faults: list[Fault]) -> list[Fault]:
    earliest: dict[object, Fault] = {}
    any_chunk = False
    faults.sort(key=_time_of)
    for fault in faults:
        key = fault.filename, fault.lineno, fault.op, fault.kind._value_, fault.chunk
        earliest.setdefault(key, fault)
        any_chunk = any_chunk or fault.chunk is not None
    return _chunk_by_chunk(earliest.values()) if any_chunk else list(earliest.values())


def _chunk_by_chunk(faults: Iterable[Fault]) -> list[Fault]:
    """The order in which chunks ran is chance, and must not decide a report."""
    ordered = []
    for _, run in itertools.groupby(faults, lambda fault: fault.chunk is None):
        # Fewer axes come later: they are what a reduction leaves.
        ordered += sorted(run, key=lambda fault: (-len(fault.chunk or ()), fault.chunk or ()))
    return ordered
