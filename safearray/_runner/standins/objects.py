"""What stands for CuPy's objects that take or give arrays: generators and kernels."""

import copy
import copyreg
import functools
from typing import Any

from safearray._core.storage import Tracked
from safearray._interop.cupy_kernels import call_kernel
from safearray._runner.standins.callers import calling_library
from safearray._runner.standins.plain import call_real

_CAN_BE_A_BASE = 1 << 10  # Py_TPFLAGS_BASETYPE


class _StandsFor(type):
    """It is equal to the real class, whose instances and subclasses count as its own."""

    def _standing_for(cls) -> Any:
        return vars(cls).get("_real")

    def __instancecheck__(cls, instance: object) -> bool:
        real = cls._standing_for()
        return isinstance(instance, real) if real else type.__instancecheck__(cls, instance)

    def __subclasscheck__(cls, other: type) -> bool:
        real = cls._standing_for()
        return issubclass(other, real) if real else type.__subclasscheck__(cls, other)

    def __eq__(cls, other: object) -> bool:
        return other is cls or (other is not None and other is cls._standing_for())

    def __hash__(cls) -> int:
        return type.__hash__(cls._standing_for() or cls)


def _reduce_class(cls: Any) -> Any:
    real = cls._standing_for()
    return (copy.copy, (real,)) if real else cls.__qualname__


copyreg.pickle(_StandsFor, _reduce_class)


class Held:
    """One of CuPy's objects, whose calls take and give plain arrays."""

    def __init__(self, real: Any, name: str | None) -> None:
        vars(self).update(_real=real, _name=name)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if hasattr(self._real, "nin") and any(isinstance(x, Tracked) for x in args):
            return call_kernel(self._real, *args, **kwargs)
        adopts = calling_library() is None
        return held(call_real(self._real, args, kwargs, self._name, adopts))

    def __getitem__(self, key: Any) -> Any:
        return Held(self._real[key], self._name)

    def __getattr__(self, name: str) -> Any:
        found = getattr(vars(self).get("_real"), name)
        return Held(found, self._name) if callable(found) and not name.startswith("_") else found

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._real, name, value)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return Held, (self._real, self._name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._real)


# By their classes' names. Those that compute are named in the report.
HELD = {"Generator": False, "RandomState": False, "RawKernel": True, "RawModule": False}
HELD |= {"_JitRawKernel": True, "vectorize": True}
HELD |= {"ElementwiseKernel": True, "ReductionKernel": True}


def held(value: Any) -> Any:
    kind = type(value)
    if kind.__name__ not in HELD or not kind.__module__.startswith("cupy"):
        return value
    return Held(value, f"cupy.{kind.__name__.strip('_')}" if HELD[kind.__name__] else None)


@functools.cache
def held_class(real: Any) -> Any:
    """Calling it makes one of the real class. Its subclasses are left alone."""

    def new(cls: type, /, *args: Any, **kwargs: Any) -> Any:
        if cls is stand_in:
            return held(call_real(real, args, kwargs, None, True))
        if real.__new__ is object.__new__:
            return object.__new__(cls)
        return real.__new__(cls, *args, **kwargs)

    members = {"__new__": new, "_real": real, "__module__": real.__module__}
    bases = (real,) if real.__flags__ & _CAN_BE_A_BASE else ()
    stand_in = _StandsFor(real.__name__, bases, members)
    return stand_in
