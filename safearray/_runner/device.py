"""The class of a checked program's arrays on a GPU."""

from typing import Any

from safearray._array import SafeArray
from safearray._core.export import values_of
from safearray._core.storage import exported
from safearray._runner.callers import calling_library
from safearray._runner.plain import call_real


class DeviceArray(SafeArray):
    """It passes for one of CuPy's. Its operators are SafeArray's own, so they cost no more."""

    __slots__ = ()

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self._backend.xp.ndarray

    @property
    def device(self) -> Any:
        return self._raw.device

    def get(self, *args: Any, **kwargs: Any) -> Any:
        method, adopts = self.__class__.get, calling_library() is None
        return call_real(method, (self._raw, *args), kwargs, None, adopts, True)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or not hasattr(self._raw, name):
            raise AttributeError(f"'ndarray' object has no attribute {name!r}")
        found = getattr(self.__class__, name, None)
        if not callable(found):
            return getattr(exported(self), name)
        destination = f"cupy.ndarray.{name}"
        return lambda *args, **kwargs: call_real(
            found, (self, *args), kwargs, destination, True, True
        )

    def __cupy_get_ndarray__(self) -> Any:
        return exported(self)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return exported(self).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(values_of(self))


DeviceArray.__name__ = DeviceArray.__qualname__ = "ndarray"
