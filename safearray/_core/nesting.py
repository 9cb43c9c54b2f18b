"""Lets compiled code recurse into a user's list, which may hold itself. Never compile this."""

from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


def descend(function: Callable[[Any], T], part: Any) -> T:
    """Its frame counts towards Python's recursion limit, where C would run off the stack."""
    return function(part)
