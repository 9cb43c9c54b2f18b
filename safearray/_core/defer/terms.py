"""The expressions of a statement, and what can be known of them without running any of its code."""

from __future__ import annotations

import math
from collections import namedtuple
from collections.abc import Sequence
from types import FrameType, MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any, Final, final

import numpy as np
from numpy import ndarray, ufunc

from safearray._core.storage import result_class
from safearray._ir.dtypes import SCALAR_TYPES
from safearray._ir.table import OPS
from safearray._native import Size, frame_variable, identity, unchecked

# The kinds of term.
CONSTANT: Final[Size] = 0
LOCAL: Final[Size] = 1
CELL: Final[Size] = 2
GLOBAL: Final[Size] = 3
NAME: Final[Size] = 4  # in a module's or a class's body
ATTRIBUTE: Final[Size] = 5
ITEM: Final[Size] = 6  # its parts are a container and a key
OPERATOR: Final[Size] = 7
PRODUCT: Final[Size] = 8  # the operator @
BUNDLE: Final[Size] = 9  # a tuple or a slice
CALL: Final[Size] = 10  # its parts are a callee and its arguments
STORE: Final[Size] = 11  # its parts are a value, a container and a key
OTHER: Final[Size] = 12

# Stand-ins for a term's value, where that is not an object that exists already.
FOREIGN: Final[object] = object()  # finding out could run code that is not ours
_OPERAND: object = object()  # one of our arrays, or numbers
INERT: Final[object] = object()  # a key, or some other argument whose use runs no code
DEFERRING: Final[object] = object()  # a function that takes and gives deferred arrays
QUIET: Final[object] = object()  # a function that does not defer, but calls no foreign code

_ABSENT: object = object()
_DEEPEST: Final[Size] = 64
_scalar_types: dict[type, None] = dict.fromkeys(SCALAR_TYPES)
_PLAIN_LOOKUPS: list[object] = [kind.__getattribute__ for kind in (object, SimpleNamespace, tuple)]
# The descriptors of slots and of named tuples, which run no code.
FIELD_TYPES: Final[Sequence[type]] = MemberDescriptorType, type(vars(namedtuple("_", "x"))["x"])


@final
class Term:
    """A node of a statement's expression tree."""

    kind: Size
    value: Any  # a constant, or a name
    index: Size  # a local variable's position in its frame
    parts: list[Term]
    offset: Size  # the highest instruction offset that a frame shows while it runs
    consumer: Term | None  # the operator, call or store that alone takes its result
    cooldown: Size  # how many more times it runs at once, since deferring it saved no kernel

    def __init__(self, kind: Size, value: object, parts: list[Term], offset: Size) -> None:
        self.kind, self.value, self.parts, self.offset = kind, value, parts, offset
        self.index, self.consumer, self.cooldown = 0, None, 0


@final
class Vocabulary:
    """One array type, and the functions and methods that are known to run no foreign code on it."""

    array_type: type | None  # None for SafeArray
    ufunc_type: type
    _roles: dict[int, tuple[object, object]]  # by id; an entry holds its role and its function
    _of_arrays: dict[str, object]  # the roles of an array's attributes, by name
    _of_ufuncs: dict[str, object]  # and those of a ufunc's

    def __init__(
        self,
        array_type: type | None,
        ufunc_type: type,
        of_arrays: dict[str, Any],
        of_ufuncs: dict[str, Any],
    ) -> None:
        self.array_type, self.ufunc_type, self._of_ufuncs = array_type, ufunc_type, of_ufuncs
        self._roles = {}
        attributes = ["T", "mT", "real", "imag", "shape", "size", "ndim"]
        self._of_arrays = {**dict.fromkeys(attributes, _OPERAND), "dtype": INERT, **of_arrays}
        of_math = filter(callable, vars(math).values())
        for function in (*of_math, *SCALAR_TYPES, len, max, min, round):
            self.declare(function, QUIET)
        self.declare(abs, DEFERRING)

    def declare(self, function: object, role: object) -> None:
        """Say that a function is `DEFERRING` or `QUIET`."""
        self._roles[id(function)] = role, function

    def role_of(self, callee: object) -> object:
        if callee is DEFERRING or callee is QUIET:
            return callee
        entry: tuple[object, object] | None = self._roles.get(identity(callee))
        return FOREIGN if entry is None else entry[0]

    def is_deferring(self, term: Term, frame: FrameType | None) -> bool:
        """Whether the term is an operation that can be deferred, given one of our arrays."""
        if term.kind != CALL:
            return term.kind == OPERATOR or term.kind == ITEM or term.kind == STORE
        callee: Term = term.parts[0]
        owner: Term | None = callee.parts[0] if callee.kind == ATTRIBUTE else None
        if owner is not None and owner.kind == OPERATOR:  # its result is an array: skip it
            return self._of_arrays.get(callee.value) is DEFERRING
        return self.role_of(self._value_of(callee, frame, None, 0)) is DEFERRING

    def is_where(self, term: Term, frame: FrameType | None) -> bool:
        """Whether a term that can be deferred is a call of `where`."""
        callee = self._value_of(term.parts[0], frame, None, 0) if term.kind == CALL else None
        return callee is np.where or getattr(callee, "__wrapped__", None) is np.where

    def is_ours(self, term: Term, frame: FrameType | None, given: Term | None) -> bool:
        """Whether the term runs no foreign code, supposing that its part `given` is our array."""
        return self._value_of(term, frame, given, 0) is _OPERAND

    def _value_of(self, term: Term, frame: Any, given: Term | None, depth: Size) -> object:
        """Return the object that a term evaluates to, or a stand-in for it, and run no code."""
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
        first = self._value_of(term.parts[0], frame, given, depth + 1)
        if kind == ATTRIBUTE:
            return self._attribute(first, term.value)
        if kind == ITEM:
            return self._item(first, self._value_of(term.parts[1], frame, given, depth + 1))
        if kind == CALL and self.role_of(first) is FOREIGN:
            return FOREIGN
        if kind != CALL and not self._fits(first, kind == BUNDLE):
            return FOREIGN
        for place in range(1, len(term.parts)):
            may_be_inert: bool = kind in (BUNDLE, CALL) or (kind == STORE and place == 2)
            value = self._value_of(term.parts[place], frame, given, depth + 1)
            if not self._fits(value, may_be_inert):
                return FOREIGN
        return INERT if kind == BUNDLE else _OPERAND

    def _is_operand(self, value: object) -> bool:
        array_type = result_class() if self.array_type is None else self.array_type
        return value is _OPERAND or type(value) is array_type or type(value) in _scalar_types

    def _fits(self, value: object, may_be_inert: bool) -> bool:
        return self._is_operand(value) or (may_be_inert and self._is_inert(value))

    def _is_inert(self, value: object) -> bool:
        if type(value) is tuple:
            for item in value:
                if type(item) is tuple or not self._fits(item, True):
                    return False
            return True
        if type(value) is slice:
            return (
                self._is_bound(value.start)
                and self._is_bound(value.stop)
                and self._is_bound(value.step)
            )
        if type(value) is type:
            return value in _scalar_types
        is_common: bool = value is INERT or value is None or value is ... or type(value) is str
        return is_common or issubclass(type(value), np.dtype)

    def _is_bound(self, value: object) -> bool:
        return value is None or self._is_operand(value)

    def _attribute(self, owner: object, name: str) -> object:
        if type(owner) is ModuleType:
            return unchecked(dict, owner.__dict__).get(name, FOREIGN)
        if self._is_operand(owner):
            return self._of_arrays.get(name, FOREIGN)
        if self.role_of(owner) is not FOREIGN:
            is_ufunc: bool = type(getattr(owner, "__wrapped__", owner)) is self.ufunc_type
            return self._of_ufuncs.get(name, FOREIGN) if is_ufunc else FOREIGN
        return _plain_attribute(owner, name)

    def _item(self, container: object, key: object) -> object:
        if self._is_operand(container):
            return _OPERAND if self._fits(key, True) else FOREIGN
        return _plain_item(container, key)


_QUIET_METHODS = "conj cumsum dot item ravel reshape transpose"
_DEFERRING_METHODS = "all any argmax argmin astype clip copy max mean min prod round std sum var"
OF_SAFEARRAYS: Final[Vocabulary] = Vocabulary(
    None,
    ufunc,
    dict.fromkeys(_QUIET_METHODS.split(), QUIET)
    | dict.fromkeys(_DEFERRING_METHODS.split(), DEFERRING),
    {"at": DEFERRING, "reduce": DEFERRING, "outer": QUIET},
)


def declare(function: object, role: object) -> None:
    OF_SAFEARRAYS.declare(function, role)


def role_of(callee: object) -> object:
    return OF_SAFEARRAYS.role_of(callee)


for _function in OPS:
    declare(_function, DEFERRING if OPS[_function].function.nout == 1 else QUIET)


def _named(name: str, frame: FrameType, has_scope: bool) -> object:
    value = _look_up(frame.f_locals, name) if has_scope else _ABSENT
    if value is _ABSENT:
        value = _look_up(frame.f_globals, name)
    if value is _ABSENT:
        value = _look_up(frame.f_builtins, name)
    return FOREIGN if value is _ABSENT else value


def _look_up(scope: object, name: str) -> object:
    return unchecked(dict, scope).get(name, _ABSENT) if type(scope) is dict else FOREIGN


def _plain_attribute(owner: object, name: str) -> object:
    """Return an attribute's value, or `FOREIGN` if looking it up could run code."""
    kind = type(owner)
    if kind.__getattribute__ not in _PLAIN_LOOKUPS:
        return FOREIGN
    for base in kind.__mro__:
        found = type(base.__dict__.get(name))
        if found not in FIELD_TYPES and hasattr(found, "__get__"):
            return FOREIGN
    try:
        return object.__getattribute__(owner, name)
    except AttributeError:
        return FOREIGN


def _plain_item(container: Any, key: object) -> object:
    kind = type(container)
    if kind is ndarray and type(key) is int:
        return _OPERAND if container.ndim == 1 and container.dtype.kind in "biufc" else FOREIGN
    if kind is dict and (type(key) is str or type(key) is int):
        return container.get(key, FOREIGN)
    if (kind is list or kind is tuple) and type(key) is int:
        return container[key] if -len(container) <= key < len(container) else FOREIGN
    return FOREIGN
