"""The calls in which one fault has occurred: a set of their times, of bounded size.

A union counts no call twice. It is exact unless both sets have calls that are too old to be
listed, and neither has all of the other's or comes wholly before it. It is then too low.
"""

from bisect import bisect_right
from typing import final

from safearray._native import Size, acyclic

MOST_LISTED = 256


@final
@acyclic
class Occurrences:
    earliest: int
    older: Size  # how many are not listed
    floor: int  # the time up to which they are not
    listed: tuple[int, ...]  # in order, and never empty

    def __init__(self, earliest: int, older: Size, floor: int, listed: tuple[int, ...]) -> None:
        self.earliest, self.older, self.floor, self.listed = earliest, older, floor, listed

    def count(self) -> Size:
        return self.older + len(self.listed)


def once(time: int) -> Occurrences:
    return Occurrences(time, 0, 0, (time,))


def union(first: Occurrences, second: Occurrences) -> Occurrences:
    if first is second:
        return first
    if first.listed[-1] > second.listed[-1]:
        first, second = second, first
    if first.listed[-1] < second.earliest:
        if second.older:
            older = first.count() + second.older
            return Occurrences(first.earliest, older, second.floor, second.listed)
        return _trimmed(first.earliest, first.older, first.floor, first.listed + second.listed)
    floor = max(first.floor, second.floor)
    cut: Size = bisect_right(first.listed, floor)
    other_cut: Size = bisect_right(second.listed, floor)
    some, listed = first.listed[cut:], second.listed[other_cut:]
    if listed[: len(some)] != some:
        listed = tuple(sorted({*some, *listed}))
    older = max(first.older + cut, second.older + other_cut)
    return _trimmed(min(first.earliest, second.earliest), older, floor, listed)


def _trimmed(earliest: int, older: Size, floor: int, listed: tuple[int, ...]) -> Occurrences:
    if len(listed) <= MOST_LISTED:
        return Occurrences(earliest, older, floor, listed)
    cut: Size = len(listed) - MOST_LISTED // 2
    return Occurrences(earliest, older + cut, listed[cut - 1], listed[cut:])
