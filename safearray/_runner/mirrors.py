"""The modules that a checked program gets for NumPy's and CuPy's, and how it imports them."""

import builtins
import functools
import importlib
import sys
from types import ModuleType
from typing import Any

import numpy as np

from safearray._core.devices import is_device_array
from safearray._fuse.function import Fused
from safearray._runner import settings
from safearray._runner.boundary import LEFT_TO_NUMPY
from safearray._runner.calls import Callee
from safearray._runner.device import DeviceArray
from safearray._runner.functions import (
    Indexer,
    Unchecked,
    cupy_function,
    is_function,
    numpy_function,
)
from safearray._runner.libraries import adapt_classes
from safearray._runner.objects import HELD, checked_generator, generator_class, held, held_class
from safearray._status.callsite import is_library_file
from safearray._status.policy import DEFAULT_POLICY

_PACKAGES = "numpy", "cupy", "cupyx"
_OF_INTEREST = *_PACKAGES, "pytest"
_LEFT_REAL = {"core", "cuda", "distutils", "dtypes", "exceptions", "f2py", "typing", "version"}
_INDEXERS = {"c_", "mgrid", "ogrid", "r_"}
# Their arguments go to nothing that computes.
_ONLY_LOOKING = {"testing", "random", "asnumpy", "isscalar", "iterable"}
_ONLY_LOOKING |= {function.__name__ for function in LEFT_TO_NUMPY}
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


_REPLACED: dict[str, Any] = {
    **{
        f"numpy.{name}": getattr(settings, name)
        for name in ("errstate", "geterr", "geterrcall", "seterr", "seterrcall")
    },
    "cupy.fuse": _fuse,
}
_mirrors: dict[str, ModuleType] = {}


def mirror_of(module: Any) -> Any:
    """Anything but a public module of those packages stays as it is."""
    parts = module.__name__.split(".") if isinstance(module, ModuleType) else [""]
    if parts[0] not in _PACKAGES or any(p.startswith("_") or p in _LEFT_REAL for p in parts):
        return module
    if module.__name__ not in _mirrors:
        _mirrors[module.__name__] = _new_mirror(module)
    return _mirrors[module.__name__]


def _new_mirror(real: ModuleType) -> ModuleType:
    mirror = ModuleType(real.__name__, real.__doc__)
    stand_ins: dict[str, tuple[Any, Any]] = {}

    def look_up(name: str) -> Any:
        if name == "__all__" and not hasattr(real, name):
            return [each for each in vars(real) if not each.startswith("_")]
        found, latest = getattr(real, name), stand_ins.get(name)
        if is_library_file(sys._getframe(1).f_code.co_filename):  # such as a compiler
            return found
        if latest is None or latest[0] is not found:  # as after `mock.patch`
            stand_in = found if name.startswith("_") else _stand_in(found, real.__name__, name)
            latest = stand_ins[name] = found, stand_in
            if real.__name__.startswith("cupy"):  # where fusion can see it without calling this
                setattr(mirror, name, stand_in)
        return latest[1]

    if real.__name__.startswith("cupyx.scipy"):
        adapt_classes(real)
    known = {name: getattr(real, name, None) for name in ("__spec__", "__package__", "__loader__")}
    vars(mirror).update(known, __getattr__=look_up, __dir__=lambda: dir(real))
    return mirror


_functions: dict[Any, Any] = {}  # by the real one's id, so that two names for it stay one object


def _stand_in(real: Any, module: str, name: str) -> Any:
    path, package = f"{module}.{name}", module.partition(".")[0]
    if path in _REPLACED:
        return _REPLACED[path]
    if path == "numpy.random.shuffle":  # which must get the program's own list
        return real
    if name == "get_array_module":
        return lambda *args: mirror_of(real(*args))
    if name in _INDEXERS:
        return Indexer(real, path)
    if path in ("numpy.random.Generator", "numpy.random.RandomState"):
        return generator_class(real)
    if package != "numpy" and (name in HELD or name in ("broadcast", "ndarray", "poly1d")):
        return held_class(real)
    if not is_function(real):
        return mirror_of(real)
    real = real._real if isinstance(real, Callee) else real
    key = package, id(real)
    if key not in _functions:
        _functions[key] = _function(real, package, path)
    return _functions[key]


def _function(real: Any, package: str, path: str) -> Any:
    *parents, name = path.split(".")[1:]
    checked: Any = None
    if package == "numpy":
        checked = numpy_function(real, path)
    elif package == "cupy" and parents in ([], ["fft"], ["linalg"]) and name not in _UNLIKE_NUMPYS:
        namesake = vars(getattr(np, parents[0]) if parents else np).get(name)
        checked = cupy_function(real, getattr(namesake, "_real", namesake), path)
    destination = None if _ONLY_LOOKING.intersection([*parents, name]) else path
    if package == "numpy":
        dress: Any = checked_generator if name == "default_rng" else None
        return checked or Unchecked(real, destination, dress, False)
    dress = _as_decorator if path == "cupyx.jit.rawkernel" else held
    return checked or Unchecked(real, destination, dress, True)


def _as_decorator(real: Any) -> Any:
    return Unchecked(real, None, held, True)


_real_import, _real_import_module = builtins.__import__, importlib.import_module


def _import(
    name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
) -> Any:
    module = _real_import(name, globals, locals, fromlist, level)
    return _for_importer(module) if not level and name.startswith(_OF_INTEREST) else module


def _import_module(name: str, package: str | None = None) -> Any:
    module = _real_import_module(name, package)
    return _for_importer(module) if name.startswith(_OF_INTEREST) else module


def _for_importer(module: Any) -> Any:
    if is_library_file(sys._getframe(2).f_code.co_filename):
        return module
    if module.__name__ == "pytest" and not isinstance(module.importorskip, Callee):
        module.importorskip = Unchecked(module.importorskip, None, _while_checking, False)
    return mirror_of(module)


def _while_checking(module: Any) -> Any:
    return mirror_of(module) if DEFAULT_POLICY.is_like_numpy else module


def redirect_imports() -> None:
    global _real_import, _real_import_module
    _real_import, _real_import_module = builtins.__import__, importlib.import_module
    builtins.__import__, importlib.import_module = _import, _import_module


def restore_imports() -> None:
    builtins.__import__, importlib.import_module = _real_import, _real_import_module
