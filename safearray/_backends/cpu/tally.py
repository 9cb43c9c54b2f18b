"""Adds up the faults that a pass over blocks finds."""

from collections.abc import Callable, Iterable
from typing import Any, final

import numpy as np
from numpy import count_nonzero

from safearray._backends.cpu.blocks import Block
from safearray._backends.cpu.flags import quietly
from safearray._backends.cpu.verdicts import Verdict, any_true
from safearray._ir.dtypes import Raw, Shape
from safearray._status.errors import NO_ERRORS
from safearray._status.fault import Fault, Kind
from safearray._status.history import CLEAN, History, Itemised, known_as
from safearray._status.origin import Checks, Count, Name, capture_origin, checks_of, make_faults

# Not CLEAN, which tells an `unrecorded` block that nothing can have gone wrong.
_IGNORED: History = known_as(NO_ERRORS)
_OVERFLOW = Kind.OVERFLOW
_LEAVE_NAN = Kind.INVALID, Kind.NAN_FOUND


@final
class Finding:
    """The verdict on one result of one step."""

    check: int
    verdict: Verdict
    result: Raw

    def __init__(self, check: int, verdict: Verdict, result: Raw) -> None:
        self.check, self.verdict, self.result = check, verdict, result


@final
class Tally:
    """Counts per check and kind."""

    _counts: dict[tuple[int, int], Count]

    def __init__(self) -> None:
        self._counts = {}

    def add(self, check: int, count: Count) -> None:
        key = check, count.kind._value_
        earlier: Count | None = self._counts.get(key)
        if earlier is not None:
            count = Count(
                count.kind,
                earlier.elements + count.elements,
                min(earlier.first, count.first),
                earlier.nan or count.nan,
                earlier.inf or count.inf,
            )
        self._counts[key] = count

    def add_findings(
        self,
        findings: Iterable[Finding],
        shape: Shape,
        considered: Raw | None = None,
        first: Callable[[Raw], int] | None = None,
    ) -> None:
        """Count each element of `shape` once per check and kind, however many steps it failed.

        With a mask, only where that is true. `first` gives the lowest position among the true
        elements of a mask of that shape, if positions are not simply those in C order.
        """
        merged: dict[tuple[int, int], tuple[Kind, Raw, bool, bool]] = {}
        finding: Finding
        for finding in findings:
            for kind, mask in finding.verdict.items():
                if considered is not None:
                    mask = mask & considered
                if any_true(mask):
                    nan, inf = _left_by(kind, finding.result, mask)
                    key = finding.check, kind._value_
                    if (seen := merged.get(key)) is not None:
                        mask, nan, inf = mask | seen[1], nan or seen[2], inf or seen[3]
                    merged[key] = kind, mask, nan, inf
        for (check, _), (kind, mask, nan, inf) in merged.items():
            self.add_mask(check, kind, mask, nan, inf, shape, first)

    def add_mask(
        self, check: int, kind: Kind, mask: Raw, nan: bool, inf: bool, shape: Shape, first: Any
    ) -> None:
        if mask.shape != shape:
            mask = np.broadcast_to(mask, shape)
        if elements := count_nonzero(mask):
            position = int(mask.argmax()) if first is None else first(mask)
            self.add(check, Count(kind, int(elements), position, nan, inf))

    def is_empty(self) -> bool:
        return not self._counts

    def history(self, checks: Checks | None) -> History:
        if self.is_empty() or checks is None:
            return CLEAN
        origin = capture_origin(checks, 0)
        faults: dict[int, list[Fault]] = {}
        for (check, _), count in self._counts.items():
            faults.setdefault(check, []).extend(make_faults(origin, check, [count]))
        return Itemised(faults) if any(faults.values()) else _IGNORED


def _left_by(kind: Kind, result: Raw, mask: Raw) -> tuple[bool, bool]:
    """Whether the faulty elements hold a NaN, and whether an Inf."""
    if result.dtype.kind in "biu":
        return False, False
    if result.dtype.kind == "f" and kind is not _OVERFLOW:  # a sum can overflow into a NaN
        is_nan = kind in _LEAVE_NAN
        return is_nan, not is_nan
    nan = kind is not Kind.INF_FOUND and any_true(quietly(np.isnan, result) & mask)
    return nan, kind is not Kind.NAN_FOUND and any_true(quietly(np.isinf, result) & mask)


def first_in_block(shape: Shape, block: Block, mask: Raw) -> int:
    """The flat position in `shape` of the first true element of a block's mask."""
    position = 0
    within = np.unravel_index(mask.argmax(), mask.shape)
    for extent, cut, offset in zip(shape, block, within, strict=True):
        position = position * extent + cut.start + int(offset)
    return position


def history_of_verdict(name: Name, result: Raw, verdict: Verdict) -> History:
    """Of an operation that is one check."""
    if not verdict:
        return CLEAN
    tally, shape = Tally(), result.shape
    for kind, mask in verdict.items():
        if any_true(mask):
            nan, inf = _left_by(kind, result, mask)
            tally.add_mask(0, kind, mask, nan, inf, shape, None)
    return tally.history(checks_of((name,), shape, None))
