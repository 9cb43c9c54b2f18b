"""Adds up the faults that a pass over blocks finds."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from safearray._backends.cpu.blocks import Block
from safearray._backends.cpu.verdicts import Verdict
from safearray._ir.dtypes import Raw, Shape
from safearray._status.errors import NO_ERRORS
from safearray._status.fault import Fault, Kind
from safearray._status.history import CLEAN, History, Itemised
from safearray._status.origin import Check, Count, capture_origin, make_faults

# Not CLEAN, from which `fuse` concludes that a scalar converts with no fault under any controls.
_IGNORED = History(NO_ERRORS, {})


class Finding(NamedTuple):
    """The verdict on one result of one step."""

    check: int
    verdict: Verdict
    result: Raw


class Tally:
    """Counts per check and kind."""

    def __init__(self) -> None:
        self._counts: dict[tuple[int, Kind], Count] = {}

    def add(self, check: int, count: Count) -> None:
        if earlier := self._counts.get((check, count.kind)):
            count = Count(
                count.kind,
                earlier.elements + count.elements,
                min(earlier.first, count.first),
                earlier.nan or count.nan,
                earlier.inf or count.inf,
            )
        self._counts[check, count.kind] = count

    def add_findings(
        self, findings: Iterable[Finding], considered: Raw, first: Callable[[Raw], int]
    ) -> None:
        """Count each considered element once per check and kind, however many steps it failed.

        `first` gives the lowest position among the true elements of a mask like `considered`.
        """
        merged: dict[tuple[int, Kind], tuple[Raw, bool, bool]] = {}
        for check, verdict, result in findings:
            for kind, mask in verdict.items():
                if mask.any() and (mask := mask & considered).any():
                    seen, nan, inf = merged.get((check, kind), (False, False, False))
                    nan |= kind is not Kind.INF_FOUND and bool((np.isnan(result) & mask).any())
                    inf |= kind is not Kind.NAN_FOUND and bool((np.isinf(result) & mask).any())
                    merged[check, kind] = seen | mask, nan, inf
        for (check, kind), (mask, nan, inf) in merged.items():
            self.add(check, Count(kind, int(np.count_nonzero(mask)), first(mask), nan, inf))

    def history(self, checks: Sequence[Check]) -> History:
        if not self._counts:
            return CLEAN
        origin, faults = capture_origin(), dict[int, list[Fault]]()
        for (check, _), count in self._counts.items():
            faults.setdefault(check, []).extend(make_faults(origin, check, checks[check], [count]))
        return Itemised(faults) if any(faults.values()) else _IGNORED


def first_in_block(shape: Shape, block: Block, mask: Raw) -> int:
    """The flat position in `shape` of the first true element of a block's mask."""
    position = 0
    within = np.unravel_index(mask.argmax(), mask.shape)
    for extent, cut, offset in zip(shape, block, within, strict=True):
        position = position * extent + cut.start + int(offset)
    return position
