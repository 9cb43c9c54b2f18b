"""What the checks did not see: the lines at which a program's arrays went to other code."""

import functools
from collections import Counter
from typing import Any, NamedTuple

from safearray._status.activity import calls_so_far
from safearray._status.callsite import find_site, locate

MOST_EXITS = 1000


class Exit(NamedTuple):
    filename: str
    lineno: int
    destination: str


exits: Counter[Exit] = Counter()
_refusals = 0
_OTHERS = Exit("<other lines>", 0, "other code")


def note_exit(destination: str) -> None:
    frame = locate(*find_site()).frame
    place = Exit(frame.filename, frame.lineno, destination)
    exits[place if place in exits or len(exits) < MOST_EXITS else _OTHERS] += 1


def note_refusal() -> None:
    """Our version has counted a call, and then left it to the real library."""
    global _refusals
    _refusals += 1


def checked_calls() -> int:
    return calls_so_far() - _refusals


def name_of(function: Any) -> str:
    return public_name(getattr(function, "__module__", None) or "numpy", function.__name__)


@functools.lru_cache(MOST_EXITS)
def public_name(module: str, name: str) -> str:
    """Without the private parts of the module's name."""
    return f"{module.partition('._')[0]}.{name}"
