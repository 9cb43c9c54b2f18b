"""Finds the numbers in the program's values, without running any code of theirs."""

import enum
import gc
import io
import itertools
import math
import mmap
import pathlib
import sys
from collections.abc import Iterator
from types import (
    BuiltinFunctionType,
    FrameType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np

from safearray._runner import hooks
from safearray._runner.origins.statements import Path
from safearray._status import owners
from safearray._status.owners import (
    LIBRARY,
    USER,
    is_standard,
    module_variable,
    owner_of,
)
from safearray._status.slots import slots_of

# The bits of a mask of `sorts`, which says what specials a value holds.
NAN, INF, UNKNOWN = hooks.MADE_NAN, hooks.MADE_INF, hooks.IN_DOUBT
SPECIAL = NAN | INF
MISSING = object()
Array = np.ndarray[Any, Any]

_MOST_OBJECTS = 400  # the most that are searched in one value
_DEEPEST = 6
_NUMBERS = float, complex, np.inexact
_CODE = type, ModuleType, FunctionType, BuiltinFunctionType, MethodType, np.ufunc, type(np.sum)
_MODULE_OF, _NAME_OF = (vars(type)[name].__get__ for name in ("__module__", "__name__"))
# The types whose memory lasts as long as they do. `_MemInfo` is Numba's.
_LASTING = "bytes", "bytearray", "array", "PyCapsule", "_MemInfo"
_EMPTY = (
    *(type(None), int, str, bytes, slice, range, np.generic, np.dtype, *_CODE),
    *(*io.IOBase.__bases__, pathlib.PurePath, enum.Enum, type(...)),
)


def is_a(value: object, kinds: type | tuple[type, ...]) -> bool:
    """Like `isinstance`, which may ask the value for its class and so wake a lazy one."""
    return issubclass(type(value), kinds)


def module_of(cls: object) -> str:
    """A class's `__module__`, read without calling its metaclass."""
    module = _MODULE_OF(cls)
    return module if type(module) is str else ""


def _in_class(cls: type, name: str) -> object:
    return hooks.member_of(cls, name, MISSING)


def _attribute(owner: object, name: str) -> object:
    """An attribute's stored value, or `MISSING` if reading it could run code."""
    if issubclass(type(owner), type):
        return _in_class(owner, name)  # type: ignore[arg-type]
    member = _in_class(type(owner), name)
    if (
        type(member) is not MemberDescriptorType
        and _in_class(type(member), "__get__") is not MISSING
    ):
        return MISSING
    try:
        return object.__getattribute__(owner, name)
    except (AttributeError, TypeError):
        return MISSING


def value_at(frame: FrameType, path: Path) -> object:
    """A path's value in a frame. At an attribute that must be computed, returns its owner."""
    name = path.names[0]
    if path.slot >= 0:
        value = hooks.variable(frame, name, path.slot, path.is_cell)
    else:
        value = dict.get(frame.f_globals, name, MISSING)
        value = dict.get(frame.f_builtins, name) if value is MISSING else value
    for name in path.names[1:]:
        inner = _attribute(value, name)
        if inner is MISSING:
            break
        value = inner
    return value


def is_array_like(value: object) -> bool:
    """Whether a value has a shape, as do arrays, tables and sparse matrices, but is no scalar."""
    return _in_class(type(value), "shape") is not MISSING and not is_a(value, np.generic)


def is_empty(value: object) -> bool:
    """Whether a value is of a type that holds no float."""
    if is_a(value, _NUMBERS):
        return False
    if is_a(value, _EMPTY) or is_compiled(value):
        return True
    logger = module_variable("logging", "Logger")  # from which all other loggers can be reached
    if isinstance(logger, type) and is_a(value, logger):
        return True
    module = module_of(type(value))
    return module.startswith("numpy.random") or (callable(value) and _is_internal(module))


def _is_internal(module: str) -> bool:
    packages = owners.INTERNAL_PACKAGES
    return module.startswith(packages) and any(f"{module}.".startswith(f"{p}.") for p in packages)


def is_compiled(value: object) -> bool:
    """Whether a value is a callable, other than a class, that goes straight into compiled code."""
    if not callable(value) or is_a(value, (type, FunctionType, MethodType)):
        return False
    return type(_in_class(type(value), "__call__")) is not FunctionType


class Owner(enum.Enum):
    CHECKED = enum.auto()  # NumPy and CuPy, or Python's builtins and `math`, which only compute
    STANDARD = enum.auto()  # the rest of the standard library, which may read data
    USER = enum.auto()
    LIBRARY = enum.auto()  # or any compiled code


def owner_of_value(value: object) -> Owner:
    """Whose code runs when a value is called or used. A container goes by its first item."""
    if type(value) is list or type(value) is tuple or type(value) is dict:
        items = dict.values(value) if type(value) is dict else value
        value = next(iter(items), None)
    if type(value) is MethodType:
        value = value.__func__
    if type(value) is FunctionType:
        return _owner_of_file(value.__code__.co_filename)
    if is_a(value, ModuleType):
        module = _attribute(value, "__name__")
    elif type(value) is BuiltinFunctionType:
        module = value.__module__ or "builtins"
    else:
        cls = value if is_a(value, type) else type(value)
        module = module_of(cls)
        if module in ("builtins", "ctypes") and callable(value) and cls is not value:
            # As for a function from f2py, Cython or ctypes.
            return Owner.CHECKED if "method" in _NAME_OF(cls) else Owner.LIBRARY
    if not isinstance(module, str):
        return Owner.LIBRARY
    package = module.partition(".")[0]
    if package in ("builtins", "math", "cmath") or _is_internal(module):
        return Owner.CHECKED
    if package in sys.stdlib_module_names:
        return Owner.STANDARD
    filename = module_variable(module, "__file__")
    if not isinstance(filename, str):
        return Owner.USER if module == "__main__" or module not in sys.modules else Owner.LIBRARY
    return _owner_of_file(filename) if filename.endswith(".py") else Owner.LIBRARY


def _owner_of_file(filename: str) -> Owner:
    owner = owner_of(filename)
    if owner == USER:
        return Owner.USER
    if owner != LIBRARY:
        return Owner.CHECKED
    return Owner.STANDARD if is_standard(filename) else Owner.LIBRARY


class Contents:
    """The floats and arrays that some values hold.

    Borrowed memory may have been freed, so it is read only if `is_fresh`: just returned or written.
    """

    gpu_array: type | tuple[()] = ()  # CuPy's class, once that is watched

    def __init__(self, value: object, opens_objects: bool, is_fresh: bool = False) -> None:
        self.on_host: list[object] = []  # arrays, numbers, and lists of numbers
        self.on_gpu: list[object] = []
        self.is_complete = True
        self._opens_objects, self._is_fresh, self._seen = opens_objects, is_fresh, set[int]()
        self._has_array = False
        self._add(value, 0, False)

    def size(self) -> int:
        return sum(each.size if type(each) is np.ndarray else 1 for each in self.on_host)

    def specials(self) -> int:
        found = 0 if self.is_complete and not self.on_gpu else UNKNOWN
        for each in self.on_host:
            found |= hooks.specials_of(each)
        return found

    def _add(self, value: object, depth: int, is_attribute: bool) -> None:
        if is_a(value, _NUMBERS):
            # An object's settings are Python's floats, and often infinite. Its results are NumPy's.
            self.on_host += [value] * (not is_attribute or is_a(value, np.generic))
        elif is_a(value, np.ndarray):
            self._add_array(value, self._is_fresh and not (depth and is_attribute))  # type: ignore[arg-type]
        elif is_a(value, self.gpu_array):
            self._add_gpu_array(value, self._is_fresh and not (depth and is_attribute))
        elif is_empty(value) or id(value) in self._seen:
            return
        elif depth >= _DEEPEST or len(self._seen) >= _MOST_OBJECTS:
            self.is_complete = False
        else:
            self._seen.add(id(value))
            self._add_parts(value, depth + 1, is_attribute)

    def _add_array(self, array: Array, is_fresh: bool) -> None:
        """Add an array, but not a masked one, whose data may be junk, nor a vast mapped file."""
        plain = array if type(array) is np.ndarray else np.ndarray.view(array, np.ndarray)
        if plain.dtype.kind not in "fcOV":
            return
        owner, once = _owner_of_memory(plain), _without_repeats(plain)
        is_readable = (is_fresh or _lasts(owner)) and not is_a(owner, mmap.mmap)
        if once is None or not is_readable or _in_class(type(array), "mask") is not MISSING:
            self.is_complete = False
        elif once.dtype.names:
            for name in once.dtype.names:
                self._add_array(once[name], is_fresh)
        else:
            self.on_host.append(once)

    def _add_gpu_array(self, array: Any, is_fresh: bool) -> None:
        if array.dtype.kind not in "fc" or not array.size:
            return
        is_borrowed = _NAME_OF(type(array.data.mem)) == "UnownedMemory"
        if (is_borrowed and not is_fresh) or array.nbytes > (array.data.mem.size or array.nbytes):
            self.is_complete = False
        else:
            self.on_gpu.append(array)

    def _add_parts(self, value: object, depth: int, is_attribute: bool) -> None:
        if type(value) is list and value and type(value[-1]) is float and not is_attribute:
            self.on_host.append(value)
        elif is_a(value, (list, tuple, dict)):
            items = _items_of(value)
            for item in itertools.islice(items, _MOST_OBJECTS):
                self._add(item, depth, is_attribute)
            self.is_complete &= next(items, MISSING) is MISSING
        elif is_array_like(value) and module_of(type(value)).partition(".")[0] != "safearray":
            before = len(self.on_host) + len(self.on_gpu)
            self._add_arrays_behind(value, depth)
            # An array-like with no array behind it hides its memory, so we cannot tell.
            self.is_complete &= len(self.on_host) + len(self.on_gpu) > before or self._has_array
        elif self._opens_objects and (members := _attributes_of(value)) is not None:
            for name, member in members.items():
                if type(name) is str and not name.startswith("_"):
                    self._add(member, depth, True)
            self.is_complete &= not any(str(name).startswith("_") for name in members)
        else:
            self.is_complete = False

    def _add_arrays_behind(self, value: object, depth: int) -> None:
        """Add the arrays that an array-like refers to, whatever its attributes are called."""
        for part in gc.get_referents(value):
            if id(part) in self._seen or is_empty(part) or is_a(part, _NUMBERS):
                continue
            self._seen.add(id(part))
            if is_a(part, (np.ndarray, self.gpu_array)):  # type: ignore[arg-type]
                self._has_array = True
                self._add(part, 0, True)
            elif depth >= _DEEPEST or len(self._seen) >= _MOST_OBJECTS:
                self.is_complete &= len(self._seen) < _MOST_OBJECTS
            else:
                self._add_arrays_behind(part, depth + 1)


def _items_of(value: Any) -> Iterator[object]:
    """A container's items, without a subclass's methods. A list's or dict's come latest first."""
    if is_a(value, dict):
        return iter(list(itertools.islice(reversed(dict.values(value)), _MOST_OBJECTS + 1)))
    if is_a(value, list):
        return list.__reversed__(value)
    return tuple.__iter__(value)


def _lasts(owner: object) -> bool:
    """Whether an array's final base keeps its memory alive. A C library's may have been freed."""
    if type(owner) is memoryview:
        return _lasts(owner.obj)
    if is_a(owner, np.ndarray):
        return bool(np.ndarray.flags.__get__(owner).owndata)
    return _NAME_OF(type(owner)) in _LASTING


def _owner_of_memory(array: Array) -> object:
    owner: object = array
    while True:
        base = np.ndarray.base.__get__(owner) if is_a(owner, np.ndarray) else None
        if base is None and module_of(type(owner)).startswith("numpy.lib"):  # as from `as_strided`
            base = _attribute(owner, "base")
        if base is None or base is MISSING:
            return owner
        owner = base


def _without_repeats(array: Array) -> Array | None:
    """An array with its broadcast axes cut to length 1, or None for overlapping windows."""
    if array.flags.forc:
        return array
    once = array[tuple(slice(None) if stride else slice(1) for stride in array.strides)]
    low, high = np.lib.array_utils.byte_bounds(once)
    return once if once.nbytes <= high - low else None


def _attributes_of(value: object) -> dict[object, object] | None:
    """A copy of an object's attributes, or None if it has neither a table nor slots."""
    slots: dict[object, object] = {slot.__name__: x for slot, x in slots_of(value).items()}
    table = _attribute_table(value)
    return table | slots if type(table) is dict else slots or None


def _attribute_table(value: object) -> object:
    if type(_in_class(type(value), "__dict__")) not in (GetSetDescriptorType, MemberDescriptorType):
        return None
    try:
        return object.__getattribute__(value, "__dict__")
    except (AttributeError, TypeError):
        return None


def specials_in(value: object, most_elements: float = math.inf) -> int:
    contents = Contents(value, False)
    return contents.specials() if contents.size() <= most_elements else UNKNOWN


def peak_of(array: Array) -> float | None:
    """An array's largest finite real or imaginary magnitude, or None if it cannot be scanned."""
    bits = hooks.peak_of(array)
    if bits is None or array.dtype.kind not in "fc":
        return None
    part = np.finfo(array.dtype).dtype
    return float(np.array(bits, f"u{part.itemsize}").view(part))
