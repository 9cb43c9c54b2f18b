"""The few changes to the real libraries, none of which affects any arrays but the program's."""

import functools
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from safearray._runner.callers import calling_library
from safearray._runner.coverage import public_name
from safearray._runner.functions import NumpyConverter
from safearray._runner.plain import Call, call_real
from safearray._status.policy import DEFAULT_POLICY

# These call no method of a subclass, so only they can tell that a library has taken an array.
_CONVERTERS = "array", "asanyarray", "asarray", "ascontiguousarray", "asfortranarray"
_NOT_FOR_ARRAYS = {"__del__", "__getattr__", "__getattribute__", "__new__", "__setattr__"}
_adapted: set[type] = set()


def watch_converters() -> None:
    for name in _CONVERTERS:
        setattr(np, name, NumpyConverter(getattr(np, name), None, None))


def restore_converters() -> None:
    for name in _CONVERTERS:
        setattr(np, name, getattr(np, name).__wrapped__)


def adapt_classes(module: ModuleType) -> None:
    """Let those of a module of cupyx, such as its sparse matrices, take the program's arrays."""
    classes = [value for value in vars(module).values() if isinstance(value, type)]
    for cls in {base for each in classes for base in each.__mro__} - _adapted:
        _adapted.add(cls)
        for name, method in list(vars(cls).items()) if cls.__module__.startswith("cupyx.") else ():
            is_public = not name.startswith("_") or name.endswith("__")
            if type(method) is FunctionType and is_public and name not in _NOT_FOR_ARRAYS:
                destination = public_name(cls.__module__, method.__qualname__)
                setattr(cls, name, _taking_plain_arrays(method, destination))


def _taking_plain_arrays(real: Callable[..., Any], destination: str) -> Callable[..., Any]:
    @functools.wraps(real)
    def method(*args: Any, **kwargs: Any) -> Any:
        if not DEFAULT_POLICY.is_like_numpy:  # the session has ended
            return real(*args, **kwargs)
        if calling_library() is None:
            return call_real(real, args, kwargs, destination, True, True)
        return Call(True).converted(real(*args, **kwargs), False, 0)  # it may be a callback's

    return method
