"""The class of a checked program's arrays on a GPU."""

from types import MethodType
from typing import Any

from safearray._array import SafeArray
from safearray._core.export import values_of
from safearray._core.storage import exported
from safearray._runner.coverage import discount, name_of
from safearray._runner.standins.callers import is_in_operator
from safearray._runner.standins.calls import assign_on_device, class_on_device
from safearray._runner.standins.plain import call_real


class _UfuncOverride:
    """A plain CuPy array's operators take no other array, but give way where they find None."""

    def __get__(self, instance: Any, owner: type) -> Any:
        if instance is None:
            return SafeArray.__array_ufunc__
        return None if is_in_operator() else MethodType(SafeArray.__array_ufunc__, instance)


class DeviceArray(SafeArray):
    """It passes for one of CuPy's. Its arithmetic is SafeArray's own, so it costs no more."""

    __slots__ = ()
    __class__ = property(class_on_device)
    __setitem__ = assign_on_device
    __array_ufunc__ = _UfuncOverride()

    @property
    def device(self) -> Any:
        return self._raw.device

    def get(self, *args: Any, **kwargs: Any) -> Any:
        return call_real(self._backend.xp.ndarray.get, (self._raw, *args), kwargs, None, False)

    def put(self, *args: Any, **kwargs: Any) -> None:
        """CuPy's wraps bad indices around."""
        self.__getattr__("put")(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or not hasattr(self._raw, name):
            raise AttributeError(f"'ndarray' object has no attribute {name!r}")
        found = getattr(self._backend.xp.ndarray, name, None)
        if not callable(found):
            return getattr(exported(self), name)
        destination = f"cupy.ndarray.{name}"
        return lambda *args, **kwargs: call_real(found, (self, *args), kwargs, destination, True)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        try:
            return super().__array_function__(function, types, args, kwargs)
        except (TypeError, ValueError, NotImplementedError):
            discount()
        return call_real(function, args, kwargs, name_of(function), True)

    def __cupy_get_ndarray__(self) -> Any:
        return exported(self)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return exported(self).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(values_of(self))


DeviceArray.__name__ = DeviceArray.__qualname__ = "ndarray"
