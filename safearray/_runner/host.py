"""The class of a checked program's arrays on the CPU. `overrides.py` gives it its arithmetic."""

import copyreg
import sys
from pkgutil import resolve_name
from typing import Any

import numpy as np


class _PassesForPlain(type):
    """For ``type(x) == np.ndarray``, and for tables by type."""

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is np.ndarray

    def __hash__(cls) -> int:
        return hash(np.ndarray)


copyreg.pickle(_PassesForPlain, lambda _: (resolve_name, ("numpy:ndarray",)))


class _OwnersFlags:
    """Those of a view that stands for the owner of its memory."""

    owndata = True

    def __init__(self, flags: Any) -> None:
        vars(self)["_flags"] = flags

    def __getattr__(self, name: str) -> Any:
        return getattr(self._flags, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._flags, name, value)

    def __getitem__(self, key: str) -> Any:
        return key in ("O", "OWNDATA") or self._flags[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self._flags[key] = value

    def __eq__(self, other: object) -> bool:
        return repr(self) == repr(other)

    def __repr__(self) -> str:
        return repr(self._flags).replace("OWNDATA : False", "OWNDATA : True")


class HostArray(np.ndarray[Any, Any], metaclass=_PassesForPlain):
    """A true ndarray, since compiled libraries take no other. Its faults go to the report alone.

    It is a view of a plain array, for which it otherwise passes.
    """

    __slots__ = ("_outgrown",)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ndarray

    @property
    def base(self) -> Any:
        base = super().base
        return base.base if type(base) is np.ndarray else base

    @property
    def flags(self) -> Any:
        return _OwnersFlags(super().flags) if self.base is None else super().flags

    def resize(self, *shape: Any, refcheck: bool = True) -> None:
        if self.base is not None:
            return super().resize(*shape)
        resized = np.array(plain_view(self), order="A")
        resized.resize(*shape, refcheck=False)
        self._outgrown = getattr(self, "_outgrown", None), super().base  # views may still read it
        self.__setstate__(resized.__reduce__()[2])  # type: ignore[arg-type]
        return None

    def __reduce__(self) -> Any:
        return plain_view(self).__reduce__()

    def __sizeof__(self) -> int:
        return sys.getsizeof(plain_view(self)) + (self.nbytes if self.base is None else 0)

    def __repr__(self) -> str:
        return repr(plain_view(self))

    def __str__(self) -> str:
        return str(plain_view(self))


def plain_view(x: Any) -> Any:
    return np.ndarray.view(x, np.ndarray)


HostArray.__name__ = HostArray.__qualname__ = "ndarray"
HostArray.__module__ = "numpy"
