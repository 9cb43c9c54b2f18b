"""The expressions of a statement, and what can be known of them without running any of its code."""

from __future__ import annotations

import math
from collections import namedtuple
from types import MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any, Final, final

import numpy as np
from numpy import ndarray, ufunc

from safearray._core.storage import device_class
from safearray._ir.dtypes import SCALAR_TYPES
from safearray._ir.table import OPS
from safearray._native import Size, frame_variable, unchecked

CONSTANT: Final[Size] = 0
LOCAL: Final[Size] = 1
CELL: Final[Size] = 2
GLOBAL: Final[Size] = 3
NAME: Final[Size] = 4  # in a module's or a class's body
ATTRIBUTE: Final[Size] = 5
ITEM: Final[Size] = 6  # of a container and a key
OPERATOR: Final[Size] = 7
PRODUCT: Final[Size] = 8  # the operator @
BUNDLE: Final[Size] = 9  # a tuple or a slice
CALL: Final[Size] = 10  # of a callee and its arguments
STORE: Final[Size] = 11  # of a value, a container and a key
OTHER: Final[Size] = 12

# What a term gives, where that is not an object that exists already.
FOREIGN: Final[Any] = object()  # finding out could run code that is not ours
_OPERAND: Any = object()  # one of our arrays, or numbers
INERT: Final[Any] = object()  # a key, or some other argument that has no code of its own
DEFERRING: Final[Any] = object()  # a function that takes and gives deferred arrays
QUIET: Final[Any] = object()  # any other that calls no foreign code, given such arguments

_ABSENT: Any = object()
_DEEPEST: Final[Size] = 64
_scalar_types: dict[Any, None] = dict.fromkeys(SCALAR_TYPES)
_roles: dict[int, tuple[Any, Any]] = {}  # by the function's id, which the entry keeps in use
_of_arrays: dict[str, Any] = {
    **dict.fromkeys(["T", "mT", "real", "imag", "shape", "size", "ndim"], _OPERAND),
    **dict.fromkeys(["conj", "cumsum", "dot", "item", "ravel", "reshape", "transpose"], QUIET),
    **dict.fromkeys(["all", "any", "argmax", "argmin", "max", "min", "prod", "sum"], DEFERRING),
    **dict.fromkeys(["astype", "clip", "copy", "mean", "round", "std", "var"], DEFERRING),
    "dtype": INERT,
}
_of_ufuncs: dict[str, Any] = {"at": DEFERRING, "reduce": DEFERRING, "outer": QUIET}
_PLAIN_LOOKUPS: Any = tuple(kind.__getattribute__ for kind in (object, SimpleNamespace, tuple))
_FIELDS = MemberDescriptorType, type(vars(namedtuple("_", "field"))["field"])


@final
class Term:
    kind: Size
    value: Any  # a constant, or a name
    index: Size  # of a local variable
    parts: list[Term]
    offset: Size  # the highest that a frame shows while it runs
    consumer: Term | None  # the operator, call or store that alone takes its result
    rests: Size  # how many more times it runs at once, since deferring it saved no kernel

    def __init__(self, kind: Size, value: Any, parts: list[Term], offset: Size) -> None:
        self.kind, self.value, self.parts, self.offset = kind, value, parts, offset
        self.index, self.consumer, self.rests = 0, None, 0


def declare(function: Any, role: Any) -> None:
    """Say that a function is `DEFERRING` or `QUIET`."""
    _roles[id(function)] = role, function


def role_of(callee: Any) -> Any:
    if callee is DEFERRING or callee is QUIET:
        return callee
    entry: tuple[Any, Any] | None = _roles.get(id(callee))
    return FOREIGN if entry is None else entry[0]


for _function in (*filter(callable, vars(math).values()), *SCALAR_TYPES, len, max, min, round):
    declare(_function, QUIET)
for _function in OPS:
    declare(_function, DEFERRING if OPS[_function].function.nout == 1 else QUIET)
declare(abs, DEFERRING)


def is_deferring(term: Term, frame: Any) -> bool:
    """Whether it is an operation that can be deferred, provided that it has one of our arrays."""
    if term.kind != CALL:
        return term.kind == OPERATOR or term.kind == ITEM or term.kind == STORE
    callee: Term = term.parts[0]
    owner: Term | None = callee.parts[0] if callee.kind == ATTRIBUTE else None
    if owner is not None and owner.kind == OPERATOR:  # which need not be looked into again
        return _of_arrays.get(callee.value) is DEFERRING
    return role_of(value_of(callee, frame, None, 0)) is DEFERRING


def is_where(term: Term, frame: Any) -> bool:
    """Of a term that can be deferred."""
    callee = value_of(term.parts[0], frame, None, 0) if term.kind == CALL else None
    return callee is np.where or getattr(callee, "__wrapped__", None) is np.where


def is_ours(term: Term, frame: Any, given: Term) -> bool:
    """Whether it runs none but our code, if its part `given` is one of our arrays."""
    return value_of(term, frame, given, 0) is _OPERAND


def value_of(term: Term, frame: Any, given: Term | None, depth: Size) -> Any:
    kind = term.kind
    if term is given:
        return _OPERAND
    if kind == CONSTANT:
        return term.value
    if kind <= CELL:
        return frame_variable(frame, term.value, term.index, kind == CELL, FOREIGN)
    if kind <= NAME:
        return _named(term.value, frame, kind == NAME)
    if kind == OTHER or depth > _DEEPEST:
        return FOREIGN
    first = value_of(term.parts[0], frame, given, depth + 1)
    if kind == ATTRIBUTE:
        return _attribute(first, term.value)
    if kind == ITEM:
        return _item(first, value_of(term.parts[1], frame, given, depth + 1))
    if not (role_of(first) is not FOREIGN if kind == CALL else _fits(first, kind == BUNDLE)):
        return FOREIGN
    for place in range(1, len(term.parts)):
        may_be_inert: bool = kind in (BUNDLE, CALL) or (kind == STORE and place == 2)
        if not _fits(value_of(term.parts[place], frame, given, depth + 1), may_be_inert):
            return FOREIGN
    return INERT if kind == BUNDLE else _OPERAND


def is_operand(value: Any) -> bool:
    return value is _OPERAND or type(value) is device_class() or type(value) in _scalar_types


def _fits(value: Any, may_be_inert: bool) -> bool:
    return is_operand(value) or (may_be_inert and _is_inert(value))


def _is_inert(value: Any) -> bool:
    if type(value) is tuple:
        for item in value:
            if type(item) is tuple or not _fits(item, True):
                return False
        return True
    if type(value) is slice:
        return _is_bound(value.start) and _is_bound(value.stop) and _is_bound(value.step)
    if type(value) is type:
        return value in _scalar_types
    is_common: bool = value is INERT or value is None or value is ... or type(value) is str
    return is_common or issubclass(type(value), np.dtype)


def _is_bound(value: Any) -> bool:
    return value is None or is_operand(value)


def _named(name: str, frame: Any, has_scope: bool) -> Any:
    value = _look_up(frame.f_locals, name) if has_scope else _ABSENT
    if value is _ABSENT:
        value = _look_up(frame.f_globals, name)
    if value is _ABSENT:
        value = _look_up(frame.f_builtins, name)
    return FOREIGN if value is _ABSENT else value


def _look_up(scope: Any, name: str) -> Any:
    return unchecked(dict, scope).get(name, _ABSENT) if type(scope) is dict else FOREIGN


def _attribute(owner: Any, name: str) -> Any:
    kind = type(owner)
    if kind is ModuleType:
        return unchecked(dict, owner.__dict__).get(name, FOREIGN)
    if is_operand(owner):
        return _of_arrays.get(name, FOREIGN)
    if role_of(owner) is not FOREIGN:
        is_ufunc: bool = type(getattr(owner, "__wrapped__", owner)) is ufunc
        return _of_ufuncs.get(name, FOREIGN) if is_ufunc else FOREIGN
    if kind.__getattribute__ not in _PLAIN_LOOKUPS:
        return FOREIGN
    for base in kind.__mro__:
        found = type(base.__dict__.get(name))
        if found not in _FIELDS and hasattr(found, "__get__"):
            return FOREIGN
    try:
        return object.__getattribute__(owner, name)
    except AttributeError:
        return FOREIGN


def _item(container: Any, key: Any) -> Any:
    kind = type(container)
    if is_operand(container):
        return _OPERAND if _fits(key, True) else FOREIGN
    if kind is ndarray and type(key) is int:
        return _OPERAND if container.ndim == 1 and container.dtype.kind in "biufc" else FOREIGN
    if kind is dict and (type(key) is str or type(key) is int):
        return container.get(key, FOREIGN)
    if (kind is list or kind is tuple) and type(key) is int:
        return container[key] if -len(container) <= key < len(container) else FOREIGN
    return FOREIGN
