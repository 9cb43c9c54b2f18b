"""Lets the classes of cupyx, such as its sparse matrices, take a checked program's arrays."""

import functools
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

from safearray._runner.findings import public_name
from safearray._runner.patches import Patches
from safearray._runner.standins.callers import calling_library
from safearray._runner.standins.plain import Call, call_real

_NOT_FOR_ARRAYS = {"__del__", "__getattr__", "__getattribute__", "__new__", "__setattr__"}


def adapt_classes(module: ModuleType, patches: Patches) -> None:
    classes = [value for value in vars(module).values() if isinstance(value, type)]
    for cls in {base for each in classes for base in each.__mro__}:
        for name, method in list(vars(cls).items()) if cls.__module__.startswith("cupyx.") else ():
            is_public = not name.startswith("_") or name.endswith("__")
            takes_arrays = type(method) is FunctionType and name not in _NOT_FOR_ARRAYS
            if takes_arrays and is_public and not patches.has_set(cls, name):
                destination = public_name(cls.__module__, method.__qualname__)
                patches.set(cls, name, _taking_plain_arrays(method, destination))


def _taking_plain_arrays(real: Callable[..., Any], destination: str) -> Callable[..., Any]:
    @functools.wraps(real)
    def method(*args: Any, **kwargs: Any) -> Any:
        if calling_library() is None:
            return call_real(real, args, kwargs, destination, True)
        return Call().converted(real(*args, **kwargs), False, 0)  # it may be a callback's

    return method
