"""What stands for one of CuPy's functions in a checked program."""

import copy
import sys
from pkgutil import resolve_name
from types import MethodType, ModuleType
from typing import Any

import numpy as np

from safearray._core.defer.terms import declare, role_of
from safearray._ir.table import OPS
from safearray._namespace.dispatch import dispatcher
from safearray._namespace.wrappers import Ufunc
from safearray._routines.registry import FUNCTIONS
from safearray._runner.standins.calls import Callee, CupyCallee, UncheckedCallee
from safearray._runner.standins.plain import call_real

_UFUNC_METHODS = "accumulate", "at", "outer", "reduce", "reduceat"


def our_version(function: Any) -> Any:
    """Of one of NumPy's functions, or None."""
    if isinstance(function, np.ufunc):
        return Ufunc(function) if function in OPS or function in FUNCTIONS else None
    entry = FUNCTIONS.get(function) if getattr(function, "__hash__", None) else None
    return None if entry is None else dispatcher(function)


class StandIn(Callee):
    """It is equal to the real one, and has its attributes."""

    def __init__(self, real: Any, *details: Any) -> None:
        super().__init__(real, *details)
        self.__doc__, self.__module__ = real.__doc__, getattr(real, "__module__", None) or "numpy"
        self.__wrapped__ = real

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._real, name)
        if name in _UFUNC_METHODS and callable(found):
            found = self._for_method(found, name)
            setattr(self, name, found)
        return found

    def _for_method(self, real: Any, name: str) -> Any:
        return type(self)(real, getattr(self._ours, name), f"{self._name}.{name}")

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        binds = instance is not None and hasattr(type(self._real), "__get__")
        return MethodType(self, instance) if binds else self  # type: ignore[arg-type]

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._real)

    def __eq__(self, other: object) -> bool:
        return bool(self._real == (other._real if isinstance(other, Callee) else other))

    def __hash__(self) -> int:
        return hash(self._real)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """It loads as the real one, where there may be no safearray."""
        module, name = self.__module__, getattr(self, "__name__", "")
        is_exported = getattr(sys.modules.get(module), name, None) == self
        return (resolve_name, (f"{module}:{name}",)) if is_exported else (copy.copy, (self._real,))

    def __repr__(self) -> str:
        return repr(self._real)


class CupyFunction(StandIn, CupyCallee):
    pass


class Unchecked(StandIn, UncheckedCallee):
    def _for_method(self, real: Any, name: str) -> Any:
        return Unchecked(real, f"{self._name}.{name}", None)


class _Transform(CupyFunction):
    """Only CuPy's own plans run the callbacks that a program has given to cuFFT."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if sys.modules["cupy"].fft.config.get_current_callback_manager() is not None:
            return call_real(self._real, args, kwargs, self._name, True)
        return super().__call__(*args, **kwargs)


def cupy_function(real: Any, namesake: Any, name: str) -> CupyFunction | None:
    """`namesake` is NumPy's function of the same name."""
    ours = our_version(namesake)
    if ours is None:
        return None
    function = (_Transform if name.startswith("cupy.fft.") else CupyFunction)(real, ours, name)
    if type(function) is CupyFunction:  # so that its statements fuse
        declare(function, role_of(namesake))
        function.__wrapped__ = namesake
    return function


class Indexer:
    """Such as `r_` or `mgrid`."""

    def __init__(self, real: Any, name: str) -> None:
        self._real, self._name = real, name

    def __getitem__(self, key: Any) -> Any:
        return call_real(self._real.__getitem__, (key,), {}, self._name, True)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)


def is_function(value: Any) -> bool:
    is_generic_alias = hasattr(value, "__origin__")
    return callable(value) and not isinstance(value, type | ModuleType) and not is_generic_alias
