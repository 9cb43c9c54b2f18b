"""Sorts a call's arguments into arrays, scalars and the rest, and builds nested results."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from safearray._core.creation import adopt
from safearray._core.devices import is_device_array
from safearray._core.storage import Tracked
from safearray._ir.dtypes import kind_of

_BY_VALUE = (type(None), bool, np.bool, str, bytes, type, np.dtype, range, type(...))
_NUMBERS = (int, float, complex)


class Arguments:
    """`key` holds all that a trace depends on, with the arrays' shapes in full."""

    __slots__ = ("arrays", "given", "key", "objects", "scalars")

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.key: list[Any] = []
        self.given: list[Any] = []  # each array once, as it was passed
        self.arrays: list[Any] = []  # the same as SafeArrays
        self.scalars: list[Any] = []
        self.objects: list[Any] = []
        for x in args:
            self._add(x)
        if kwargs:
            self.key.append(tuple(kwargs))
            for x in kwargs.values():
                self._add(x)

    def _add(self, x: Any) -> None:
        if isinstance(x, Tracked):
            self._add_array(x, x)
        elif is_number(x):
            self.key.append(type(x))
            self.scalars.append(x)
        elif is_array(x):
            self._add_array(x, adopt(x))
        elif (items := items_of(x)) is not None:
            self.key.append((type(x), tuple(x) if type(x) is dict else len(x)))
            for item in items:
                self._add(item)
        elif isinstance(x, _BY_VALUE):
            self.key.append((type(x), x))
        else:
            self.key.append(("object", id(x)))
            self.objects.append(x)

    def _add_array(self, given: Any, x: Tracked) -> None:
        data = x._data
        for number, earlier in enumerate(self.given):
            if earlier is given:
                self.key.append(number)
                return
        self.key.append((data.dtype, data.shape, x._scalar))
        self.given.append(given)
        self.arrays.append(x)

    def pattern(self) -> tuple[Any, ...]:
        """The key, with sizes replaced by which of them are equal. 0 and 1 stay as they are."""
        names = {0: 0, 1: 1}
        return tuple(
            (entry[0], tuple(names.setdefault(n, len(names)) for n in entry[1]), entry[2])
            if type(entry) is tuple and len(entry) == 3 and isinstance(entry[0], np.dtype)
            else entry
            for entry in self.key
        )


def is_number(x: Any) -> bool:
    return type(x) in _NUMBERS or (isinstance(x, np.generic) and kind_of(x.dtype) in "iufc")


def is_array(x: Any) -> bool:
    """A list of numbers is one too."""
    if type(x) is list:
        return bool(x) and all(
            isinstance(item, (*_NUMBERS, np.generic)) or (type(item) is list and is_array(item))
            for item in x
        )
    return isinstance(x, Tracked | np.ndarray) or is_device_array(x)


def items_of(x: Any) -> Any:
    if type(x) is dict:
        return x.values()
    return x if type(x) is list or isinstance(x, tuple) else None


def rebuilt(x: Any, replace: Callable[[Any], Any], is_leaf: Any = None) -> Any:
    """A copy of nested tuples, lists and dicts, with all else replaced."""
    if (is_leaf and is_leaf(x)) or (items := items_of(x)) is None:
        return replace(x)
    replaced: Iterator[Any] = (rebuilt(item, replace, is_leaf) for item in items)
    if type(x) is dict:
        return dict(zip(x, replaced, strict=True))
    return type(x)(*replaced) if hasattr(x, "_fields") else type(x)(replaced)
