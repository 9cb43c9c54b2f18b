"""Finds what a call could get at, from the names in its code, without running any of that code.

A function reaches its arguments, the variables that it names, the items of containers, the
attributes that any reached code names, and whatever the functions among those reach in turn.
"""

import builtins
import dis
from collections import OrderedDict, deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, Final, final

import numpy as np
from numpy import ndarray

from safearray._core.defer.bytecode import why_unreadable
from safearray._core.defer.terms import FIELD_TYPES, FOREIGN, role_of
from safearray._core.devices import is_device_type
from safearray._core.storage import Tracked, result_class
from safearray._ir.dtypes import SCALAR_TYPES
from safearray._native import Size
from safearray._status.callsite import is_library_file
from safearray._status.slots import slots_of

# Code in these packages, and these builtins, touch only the arrays that they are given.
_TRUSTED_PACKAGES = frozenset({"cmath", "cupy", "cupyx", "math", "numpy", "safearray"})
_TRUSTED_BUILTINS = """
    all any dict divmod enumerate filter frozenset isinstance iter list map next pow print range
    reversed set slice sorted str sum super tuple zip
"""
_TRUSTED_IDS: dict[int, None] = {id(vars(builtins)[x]): None for x in _TRUSTED_BUILTINS.split()}
_LEAVES: dict[type, None] = dict.fromkeys(
    [*SCALAR_TYPES, *FIELD_TYPES, type(None), type(...), type(NotImplemented), str, bytes, range]
)
_COLLECTIONS: Any = tuple, list, deque, set, frozenset
_TRANSPARENT_BASES: Sequence[type] = object, dict, OrderedDict, SimpleNamespace, *_COLLECTIONS
_HEAP_TYPE: Final[Size] = 1 << 9
# Special methods not followed for an instance: its constructors, and what dataclasses generate.
_INCIDENTAL_NAMES = "init new post_init eq hash repr replace annotate_func doc"
_INCIDENTAL: frozenset[str] = frozenset(f"__{name}__" for name in _INCIDENTAL_NAMES.split())
# Instructions that look up names which their operands do not show.
_OPAQUE_INSTRUCTIONS: tuple[str, ...] = "IMPORT_", "MATCH_CLASS"
_MOST_CODES: Final[Size] = 1024


@final
class _Names:
    """The names in a code object, and in the functions and classes that it defines."""

    variables: list[str]  # global or built in
    attributes: list[str]
    is_opaque: bool  # the code can get at more than it names
    code: CodeType  # held so that its id is not reused

    def __init__(self, code: CodeType) -> None:
        variables, attributes, self.code = set(), set(), code
        self.is_opaque = why_unreadable() is not None
        waiting = [code]
        for each in waiting:
            waiting += [constant for constant in each.co_consts if type(constant) is CodeType]
            for instruction in dis.get_instructions(each):
                opname, name = instruction.opname, instruction.argval
                self.is_opaque |= opname.startswith(_OPAQUE_INSTRUCTIONS)
                if instruction.opcode in dis.hasname:
                    self.is_opaque |= name.startswith("__")  # such as __dict__ and __globals__
                    if not opname.endswith(("_ATTR", "_METHOD")):
                        variables.add(name)
                    if not opname.endswith(("_GLOBAL", "_NAME")):
                        attributes.add(name)
        self.variables, self.attributes = sorted(variables), sorted(attributes)


_names: dict[int, _Names] = {}


def _names_in(code: CodeType) -> _Names:
    found: _Names | None = _names.get(id(code))
    if found is None:
        if len(_names) >= _MOST_CODES:
            _names.clear()
        found = _names[id(code)] = _Names(code)
    return found


def _package_of(name: object) -> str:
    return name.partition(".")[0] if type(name) is str else ""


@final
class Reach:
    """The objects that the roots reach.

    With a nonzero `limit`, the search stops after that many, or at the first opaque object.
    """

    is_complete: bool  # the search met no opaque object, and did not pass its limit
    objects: list[Any]  # all but numbers and text, nearest first
    plain: list[Any]  # NumPy's and CuPy's arrays among them
    scopes: list[Any]  # the dicts of globals and of attributes in which names were looked up
    _seen: set[int]
    _namespaces: list[Mapping[str, object]]
    _attributes: dict[str, None]
    _package: str | None  # the first function's package, whose code is followed even if installed
    _room: Size  # how many more objects the limit allows

    def __init__(self, roots: tuple[object, ...], limit: Size) -> None:
        self.is_complete, self._package, self._room = True, None, limit or 2**62
        self.objects, self.plain, self.scopes, self._namespaces = [], [], [], []
        self._seen, self._attributes = set(), {}
        self._add_all(roots)
        for each in self.objects:
            if limit and not self.is_complete:
                break
            self._look_into(each)

    def _add(self, value: object) -> None:
        if type(value) not in _LEAVES and id(value) not in self._seen:
            self._seen.add(id(value))
            self.objects.append(value)

    def _add_all(self, values: Iterable[object]) -> None:
        for value in values:
            self._room -= 1
            if self._room < 0:
                self.is_complete = False
                return
            self._add(value)

    def _add_items(self, mapping: Any) -> None:
        self._add_all(dict.values(mapping))
        self._add_all(dict.keys(mapping))

    def _look_into(self, value: Any) -> None:
        kind = type(value)
        if kind is result_class():
            return
        if kind is tuple or kind is list:
            self._add_all(value)
        elif kind is dict:
            if value:
                self._add_items(value)
        elif kind is partial:
            self._add_all((value.func, value.args, value.keywords))
        elif id(value) in _TRUSTED_IDS or role_of(value) is not FOREIGN:
            return
        elif kind is FunctionType:
            self._follow(value)
        elif kind is ModuleType:
            if _package_of(value.__dict__.get("__name__")) not in _TRUSTED_PACKAGES:
                self._add_namespace(value.__dict__)
                self._add(value.__dict__.get("__getattr__"))
        elif issubclass(kind, ndarray) or is_device_type(kind):
            self.plain.append(value)
            self.is_complete &= not issubclass(kind, ndarray) or (
                kind is ndarray and not value.dtype.hasobject
            )
        elif issubclass(kind, type):
            self._add_class(value, ())
        elif not self._add_parts(value, kind):
            self._add_instance(value, kind)

    def _add_parts(self, value: Any, kind: type) -> bool:
        """Add what a cell, method, property or the like holds. False if `value` is no such."""
        if kind is CellType:
            try:  # noqa: SIM105  (quicker compiled)
                self._add(value.cell_contents)
            except ValueError:  # the variable is unset
                pass
        elif kind is MethodType:
            self._add_all((value.__func__, value.__self__))
        elif kind is BuiltinFunctionType:
            is_bound: bool = value.__self__ is not None and type(value.__self__) is not ModuleType
            self._add(value.__self__ if is_bound else None)
            self.is_complete &= is_bound or _package_of(value.__module__) in _TRUSTED_PACKAGES
        elif kind is property:
            self._add_all((value.fget, value.fset, value.fdel))
        elif kind is staticmethod or kind is classmethod:
            self._add(value.__func__)
        elif kind is np.ufunc:
            self.is_complete &= value.ntypes > 1  # one from `frompyfunc` has a single loop
        elif kind is slice:
            self._add_all((value.start, value.stop, value.step))
        else:
            return issubclass(kind, np.dtype)
        return True

    def _follow(self, function: Any) -> None:
        scope: dict[str, Any] = function.__globals__
        self._add_all(function.__closure__ or ())  # a library's decorator may wrap the user's code
        package = _package_of(dict.get(scope, "__name__"))
        if package in _TRUSTED_PACKAGES:
            return
        if self._package is None:
            self._package = package
        code = function.__code__
        if package != self._package and is_library_file(code.co_filename):
            self.is_complete = False
            return
        names = _names_in(code)
        self.is_complete &= not names.is_opaque and type(scope) is dict
        self.scopes.append(scope)
        self._add(function.__defaults__)
        self._add(function.__kwdefaults__)
        self._room -= 1
        for name in names.variables:
            self._add(scope[name] if name in scope else function.__builtins__.get(name))
        if function.__dict__:
            self._add_namespace(function.__dict__)
        for name in names.attributes:
            if name not in self._attributes:
                self._attributes[name] = None
                for namespace in self._namespaces:
                    self._add(namespace.get(name))

    def _add_namespace(self, namespace: Mapping[str, object]) -> None:
        self._namespaces.append(namespace)
        if type(namespace) is dict:
            self.scopes.append(namespace)
        for name in self._attributes:
            self._add(namespace.get(name))

    def _add_instance(self, value: Any, kind: type) -> None:
        if issubclass(kind, dict):
            self._add_items(value)
        for collection in _COLLECTIONS:
            if issubclass(kind, collection):
                self._add_all(collection.__iter__(value))
        if kind in _COLLECTIONS:
            return
        attributes = object.__getattribute__(value, "__dict__") if kind.__dictoffset__ else {}
        if _package_of(kind.__module__) in _TRUSTED_PACKAGES:  # follow only what it may call
            self._add_all([each for each in attributes.values() if callable(each)])
            self.is_complete &= "__wrapped__" in attributes
            return
        self._add_namespace(attributes)
        if hasattr(kind, "__slots__"):
            self._add_all(slots_of(value, Tracked).values())
        self._add_class(kind, _INCIDENTAL)

    def _add_class(self, kind: type, left_out: Collection[str]) -> None:
        if not left_out and _package_of(kind.__module__) in _TRUSTED_PACKAGES:
            return
        for base in kind.__mro__:
            if base in _TRANSPARENT_BASES or issubclass(result_class(), base):
                continue
            if not base.__flags__ & _HEAP_TYPE:  # it is written in C
                self.is_complete &= not left_out and issubclass(base, BaseException)
                continue
            self._add_namespace(base.__dict__)
            for name, member in base.__dict__.items():
                if type(member) is classmethod:
                    self._add(kind)
                if _is_special_method(name, member) and name not in left_out:
                    self._add(member)


def _is_special_method(name: str, member: object) -> bool:
    """Whether an operator or a statement could call it without naming it."""
    kind = type(member)
    if not name.startswith("__") or kind is GetSetDescriptorType:
        return False
    return callable(member) or hasattr(kind, "__get__")
