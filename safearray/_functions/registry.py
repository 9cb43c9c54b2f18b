"""The table that puts each of NumPy's overridable functions in exactly one group."""

import enum
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


class Group(enum.Enum):
    """How a function's result gets its history."""

    METADATA = "metadata"  # the result is not an array, or does not depend on the values
    VIEW = "view"  # shares the register
    MOVEMENT = "data movement"  # inherits, and cannot fault
    COMPOSED = "composed from checked operations"
    LIBRARY = "library call plus check"
    IN_PLACE = "in-place"
    UNSUPPORTED = "unsupported"


class Entry(NamedTuple):
    group: Group
    # Takes NumPy's arguments, in which any array_like stands for an array, and gives SafeArrays.
    implementation: Callable[..., Any]


FUNCTIONS: dict[Callable[..., Any], Entry] = {}


def implements(group: Group, *functions: Callable[..., Any]) -> Callable[[F], F]:
    def register(implementation: F) -> F:
        for function in functions:
            if function in FUNCTIONS:
                raise RuntimeError(f"{function.__name__} is already in a group")
            FUNCTIONS[function] = Entry(group, implementation)
        return implementation

    return register


def run(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call our version of a NumPy function, whether or not any argument is a SafeArray."""
    if function not in FUNCTIONS:
        raise TypeError(f"safearray does not support {function.__module__}.{function.__name__}")
    return FUNCTIONS[function].implementation(*args, **kwargs)
