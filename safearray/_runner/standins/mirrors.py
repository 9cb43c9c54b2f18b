"""The modules that a checked program gets for CuPy's."""

import functools
import sys
from types import ModuleType
from typing import Any

import numpy as np

from safearray._array import SafeArray
from safearray._core.devices import is_device_array
from safearray._core.storage import give_device_results_as
from safearray._fuse.function import Fused
from safearray._routines.registry import FUNCTIONS, Group
from safearray._runner.patches import Patches
from safearray._runner.standins.callers import forget_callers
from safearray._runner.standins.calls import Callee
from safearray._runner.standins.device import DeviceArray
from safearray._runner.standins.functions import Indexer, Unchecked, cupy_function, is_function
from safearray._runner.standins.libraries import adapt_classes
from safearray._runner.standins.objects import HELD, held, held_class
from safearray._status.callsite import is_library_file
from safearray._status.policy import set_default

_PACKAGES = "cupy", "cupyx"
_LEFT_REAL = {"core", "cuda", "exceptions", "typing", "version"}
_INDEXERS = {"c_", "mgrid", "ogrid", "r_"}
# Their arguments go to nothing that computes.
_ONLY_LOOKING = {"testing", "random", "asnumpy", "isscalar", "iterable"}
_ONLY_LOOKING |= {"allclose", "array_equal", "array_equiv", "empty", "fix", "ones", "zeros"}
_ONLY_LOOKING |= {"frombuffer", "fromfile", "fromiter", "genfromtxt", "loadtxt"}
_CANNOT_FAULT = Group.METADATA, Group.VIEW, Group.MOVEMENT
_ONLY_LOOKING |= {f.__name__ for f, entry in FUNCTIONS.items() if entry.group in _CANNOT_FAULT}
# CuPy's differ from NumPy's in their defaults, or in the order of their parameters.
_UNLIKE_NUMPYS = {"histogram2d", "histogramdd", "put", "ravel_multi_index"}


class _Fused(Fused):
    """As CuPy's, it fuses only for a GPU."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        is_on_gpu = any(type(x) is DeviceArray or is_device_array(x) for x in args)
        return (super().__call__ if is_on_gpu else self.__wrapped__)(*args, **kwargs)


def _fuse(function: Any = None, /, *, kernel_name: str | None = None) -> Any:
    if function is None:
        return functools.partial(_fuse, kernel_name=kernel_name)
    return _Fused(function, kernel_name)


class Mirrors:
    """From its making until the patches are undone, arrays on a GPU pass for CuPy's."""

    def __init__(self, patches: Patches) -> None:
        self._patches, self._mirrors = patches, dict[str, ModuleType]()
        forget_callers()
        give_device_results_as(DeviceArray)
        patches.on_undo(give_device_results_as, SafeArray)
        set_default(only_records=True)
        patches.on_undo(set_default, only_records=False)

    def of(self, module: Any) -> Any:
        """Anything but a public module of CuPy's packages stays as it is."""
        parts = module.__name__.split(".") if isinstance(module, ModuleType) else [""]
        if parts[0] not in _PACKAGES or any(p.startswith("_") or p in _LEFT_REAL for p in parts):
            return module
        if module.__name__ not in self._mirrors:
            if module.__name__.startswith("cupyx.scipy"):
                adapt_classes(module, self._patches)
            self._mirrors[module.__name__] = _new_mirror(module, self)
        return self._mirrors[module.__name__]


def _new_mirror(real: ModuleType, mirrors: Mirrors) -> ModuleType:
    mirror = ModuleType(real.__name__, real.__doc__)
    stand_ins: dict[str, tuple[Any, Any]] = {}

    def look_up(name: str) -> Any:
        if name == "__all__" and not hasattr(real, name):
            return [each for each in vars(real) if not each.startswith("_")]
        found, latest = getattr(real, name), stand_ins.get(name)
        if is_library_file(sys._getframe(1).f_code.co_filename):  # such as a compiler
            return found
        if latest is None or latest[0] is not found:  # as after `mock.patch`
            path = f"{real.__name__}.{name}"
            stand_in = found if name.startswith("_") else _stand_in(found, path, mirrors)
            latest = stand_ins[name] = found, stand_in
            setattr(mirror, name, stand_in)  # where fusion can see it without calling this
        return latest[1]

    known = {name: getattr(real, name, None) for name in ("__spec__", "__package__", "__loader__")}
    vars(mirror).update(known, __getattr__=look_up, __dir__=lambda: dir(real))
    return mirror


_functions: dict[Any, Any] = {}  # by the real one's id, so that two names for it stay one object


def _stand_in(real: Any, path: str, mirrors: Mirrors) -> Any:
    package, *_, name = path.split(".")
    if path == "cupy.fuse":
        return _fuse
    if name == "get_array_module":
        return lambda *args: mirrors.of(real(*args))
    if name in _INDEXERS:
        return Indexer(real, path)
    if name in HELD or name in ("broadcast", "ndarray", "poly1d"):
        return held_class(real)
    if not is_function(real):
        return mirrors.of(real)
    real = real._real if isinstance(real, Callee) else real
    key = package, id(real)
    if key not in _functions:
        _functions[key] = _function(real, package, path)
    return _functions[key]


def _function(real: Any, package: str, path: str) -> Any:
    *parents, name = path.split(".")[1:]
    checked: Any = None
    if package == "cupy" and parents in ([], ["fft"], ["linalg"]) and name not in _UNLIKE_NUMPYS:
        namesake = vars(getattr(np, parents[0]) if parents else np).get(name)
        checked = cupy_function(real, namesake, path)
    destination = None if _ONLY_LOOKING.intersection([*parents, name]) else path
    dress = _as_decorator if path == "cupyx.jit.rawkernel" else held
    return checked or Unchecked(real, destination, dress)


def _as_decorator(real: Any) -> Any:
    return Unchecked(real, None, held)
