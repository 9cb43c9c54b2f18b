"""The instructions that a rewritten kernel can blame."""

import functools
from typing import NamedTuple

from safearray._backends.cuda.ptx.source import Source
from safearray._backends.cuda.ptx.syntax import Place, Unsupported
from safearray._backends.cuda.ptx.tags import FIRST_SITE, NO_SITE


class Site(NamedTuple):
    operation: str  # "" if the value was only found here, and made at or before this line
    path: str  # "" for the source that was compiled from a string
    line: int
    text: str
    operand_type: str  # a PTX type, or "" if its operands are not kept
    operands: int


class Sites:
    """Numbers the sites of one module."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.listed: list[Site] = []
        self.shared = functools.cache(self.add)  # one site for all the copies of an instruction

    def add(
        self, operation: str, place: Place | None, operand_type: str = "", operands: int = 0
    ) -> int:
        """List a site, and return its tag."""
        path, line, text = self._source.shown(place) if place else ("", 0, "")
        path = path if self._source.is_on_disk(path) else ""
        tag = FIRST_SITE - 4 * len(self.listed)
        if tag < NO_SITE:
            raise Unsupported("it has over a million instructions to watch")
        self.listed.append(Site(operation, path, line, text, operand_type, operands))
        return tag


def site_and_kind(tag: int) -> tuple[int, int]:
    """The number of a tag's site in its list, and its kind."""
    return (FIRST_SITE + 3 - tag) // 4, tag % 4
