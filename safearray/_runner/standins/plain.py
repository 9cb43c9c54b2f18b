"""Turns a checked program's arrays into what a function takes, and its results back."""

from typing import Any, Final, final

from numpy import dtype, ndarray

from safearray._core.creation import adopt
from safearray._core.devices import CPU, is_device_array, is_device_type
from safearray._core.export import to_plain
from safearray._core.folds import NO_VALUE
from safearray._core.storage import Tracked, borrow, tracked
from safearray._ir.dtypes import SCALAR_TYPES, is_supported
from safearray._native import Size
from safearray._runner.coverage import note_exit

__tracebackhide__ = True  # from pytest

_DEEPEST: Final[Size] = 64  # NumPy's most axes. A list may hold itself.
_inert: dict[Any, None] = dict.fromkeys(
    [*SCALAR_TYPES, str, slice, range, type, type(None), type(...), type(NO_VALUE)]
)


@final
class Call:
    """Knows which of the program's arrays each argument stands for."""

    has_ours: bool
    is_simple: bool  # no argument can run code of its own, or hold what our arrays cannot
    _given: list[Any]  # each converted array, and then its original

    def __init__(self) -> None:
        self.has_ours, self.is_simple, self._given = False, True, []

    def arguments(self, args: Any, for_ours: bool) -> tuple[Any, ...]:
        return tuple([self.converted(value, for_ours, 0) for value in args])

    def options(self, kwargs: dict[str, Any], for_ours: bool) -> dict[str, Any]:
        return {name: self.converted(value, for_ours, 0) for name, value in kwargs.items()}

    def converted(self, value: Any, for_ours: bool, depth: Size) -> Any:
        """For our version of a function, or for the real one."""
        kind = type(value)
        if kind is ndarray:
            self.is_simple = self.is_simple and is_supported(value.dtype)
            return self._standing_for(value, borrow(value, CPU) if for_ours else value)
        if kind in _inert:
            return value
        if (kind is list or kind is tuple) and depth < _DEEPEST:
            return self._sequence(value, for_ours, depth)
        x = tracked(value)
        if x is not None and not for_ours:
            self.has_ours = True
            return self._standing_for(value, to_plain(x))
        if x is not None or is_device_type(kind):
            return value if for_ours else self._standing_for(value, value)
        self.is_simple = self.is_simple and isinstance(value, dtype)
        return value

    def _sequence(self, items: Any, for_ours: bool, depth: Size) -> Any:
        """It is copied only if it holds one of the program's arrays."""
        copy: list[Any] | None = None
        for position in range(len(items)):
            item = items[position]
            converted = self.converted(item, for_ours, depth + 1)
            if converted is not item:
                copy = list(items) if copy is None else copy
                copy[position] = converted
        return items if copy is None else type(items)(copy)

    def _standing_for(self, value: Any, converted: Any) -> Any:
        self._given += [converted, value]
        return converted

    def returned(self, result: Any, adopts: bool) -> Any:
        """An argument comes back as it was given."""
        kind = type(result)
        if kind in _inert:
            return result
        for position in range(0, len(self._given), 2):
            if self._given[position] is result:
                return self._given[position + 1]
        if not adopts:
            return result
        if isinstance(result, tuple) and (kind is tuple or hasattr(result, "_make")):
            return getattr(result, "_make", tuple)([self.returned(part, True) for part in result])
        if kind is list and result and (tracked(result[0]) is not None or _is_plain(result[0])):
            return [self.returned(part, True) for part in result]
        return self._adopted(result) if _is_plain(result) else result

    def _adopted(self, data: Any) -> Any:
        x: Tracked = adopt(data)
        # A new array from no other, such as a random draw, need not be guarded against writes.
        x._home.exported = bool(self._given) or not self.is_simple or data.base is not None
        return x


def _is_plain(value: Any) -> bool:
    """Not of a subclass."""
    is_array = is_device_array(value)
    return is_array and type(value).__name__ == "ndarray" and is_supported(value.dtype)


def call_real(
    function: Any, args: Any, kwargs: dict[str, Any], destination: Any, adopts: bool
) -> Any:
    """`destination` names it in the report. It is None if the function only looks at the values."""
    call = Call()
    result = function(*call.arguments(args, False), **call.options(kwargs, False))
    if call.has_ours and destination is not None:
        note_exit(destination)
    return call.returned(result, adopts)
