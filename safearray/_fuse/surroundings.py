"""Notices when something that a function reads, other than its arguments, has changed."""

import functools
import operator
from collections import ChainMap, UserDict, UserList, deque
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np

from safearray._core.devices import is_device_array
from safearray._core.storage import Tracked
from safearray._status.callsite import is_library_file, is_our_file

_MISSING = object()
_PLAIN = (type(None), int, float, complex, str, bytes, np.generic, np.dtype, np.ufunc, range)
# Not every Mapping, since some read their values from a file.
_DICTS = (dict, ChainMap, MappingProxyType, UserDict)
_LISTS = (list, set, deque, UserList)
_CALLED_UNNAMED = {"__call__", "__getattr__", "__getitem__"}
_MOST_WATCHED = 2000


class Surroundings:
    """The closure variables and globals that a function names, as they are now.

    So too, in turn, their attributes that it names, their items, and the surroundings of the
    user's own functions among them. They are `volatile` if they cannot all be watched.
    """

    def __init__(self, function: Any, arguments: Iterable[Any]) -> None:
        self._roots = [function, *arguments]  # kept alive, since traces are found by their ids
        self._names: set[str] = set()
        known = -1
        while known != len(self._names):  # a helper may name attributes of what was seen before
            known = len(self._names)
            self._watched: list[tuple[Callable[[], Any], Any]] = []
            self._collections: list[tuple[Callable[[], Any], tuple[Any, ...]]] = []
            self.volatile = False
            self._explore()

    def are_unchanged(self) -> bool:
        for read, value in self._watched:
            if (now := read()) is not value and not _is_equal(now, value):
                return False
        for read, items in self._collections:
            now = read()
            if len(now) != len(items) or not all(map(_is_equal, now, items)):
                return False
        return True

    def _explore(self) -> None:
        seen, stack = {}, list(self._roots)
        while stack and not self.volatile:
            obj = stack.pop()
            if not isinstance(obj, _PLAIN) and id(obj) not in seen:
                seen[id(obj)] = obj
                stack += self._watch(obj)
                size = len(self._watched) + sum(len(items) for _, items in self._collections)
                self.volatile |= size > _MOST_WATCHED

    def _watch(self, obj: Any) -> Iterator[Any]:
        """Watch what the function could read from `obj`, and yield it."""
        if isinstance(obj, np.ndarray | Tracked) or is_device_array(obj):
            self.volatile = True  # what was computed from its values cannot be told
        elif isinstance(obj, FunctionType):
            yield from self._watch_function(obj)
        elif isinstance(obj, MethodType):
            yield from (obj.__func__, obj.__self__)
        elif isinstance(obj, functools.partial):
            yield from (obj.func, obj.args, *obj.keywords.values())
        elif isinstance(obj, ModuleType):
            if not is_library_file(getattr(obj, "__file__", None) or "<frozen "):
                yield from self._watch_attributes(obj)
        else:
            if isinstance(obj, _DICTS):
                yield from self._watch_items(lambda: (*obj, *obj.values()))
            elif isinstance(obj, _LISTS):
                yield from self._watch_items(lambda: obj)
            elif isinstance(obj, tuple):
                yield from obj
            yield from self._watch_attributes(obj)
            yield from self._methods(type(obj))
            yield getattr(obj, "__wrapped__", None)

    def _methods(self, kind: type) -> list[FunctionType]:
        """Those of the bases too, which `super` reaches."""
        names = self._names | _CALLED_UNNAMED
        found = (vars(base)[name] for base in kind.__mro__ for name in names & vars(base).keys())
        return [method for method in found if isinstance(method, FunctionType)]

    def _watch_function(self, function: FunctionType) -> Iterator[Any]:
        filename = function.__code__.co_filename
        if is_our_file(filename) or (is_library_file(filename) and function is not self._roots[0]):
            return
        names = set(_names_in(function.__code__))
        self._names |= names
        for name in sorted(names & function.__globals__.keys()):
            yield self._note(functools.partial(function.__globals__.get, name, _MISSING))
        for cell in function.__closure__ or ():
            yield self._note(functools.partial(_contents, cell))
        yield from (function.__defaults__, *(function.__kwdefaults__ or {}).values())
        if vars(function):
            yield from self._watch_attributes(function)

    def _watch_attributes(self, obj: Any) -> Iterator[Any]:
        is_builtin = type(obj) in (dict, list, tuple)
        for name in sorted(self._names):
            is_method = is_builtin and callable(getattr(type(obj), name, None))
            if not (name.startswith("__") or is_method) and _attribute(obj, name) is not _MISSING:
                yield self._note(functools.partial(_attribute, obj, name))

    def _watch_items(self, read: Callable[[], Any]) -> Iterator[Any]:
        self._collections.append((read, tuple(read())))
        yield from self._collections[-1][1]

    def _note(self, read: Callable[[], Any]) -> Any:
        self._watched.append((read, read()))
        return self._watched[-1][1]


def _names_in(code: CodeType) -> Iterator[str]:
    """Globals and attributes alike, and strings that `getattr` might be given."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
        elif isinstance(constant, str) and constant.isidentifier():
            yield constant


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # not yet assigned
        return _MISSING


def _attribute(obj: Any, name: str) -> Any:
    try:
        return getattr(obj, name)
    except Exception:  # a property of that name, which the function may never ask this object for
        return _MISSING


def _is_equal(now: Any, before: Any) -> bool:
    """A property gives a new number each time, and a method is bound anew."""
    if now is before:
        return True
    if type(now) is not type(before):
        return False
    if isinstance(now, _PLAIN):
        return repr(now) == repr(before)
    return callable(now) and hasattr(now, "__self__") and bool(operator.eq(now, before))
