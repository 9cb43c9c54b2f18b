"""The modules that a checked program gets for NumPy's and CuPy's, and how it imports them."""

import builtins
import importlib
import sys
from types import ModuleType
from typing import Any

import numpy as np

from safearray._fuse.function import fuse
from safearray._runner import settings
from safearray._runner.boundary import LEFT_TO_NUMPY
from safearray._runner.calls import Callee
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

_PACKAGES = "numpy", "cupy", "cupyx"
_LEFT_REAL = {"core", "cuda", "distutils", "dtypes", "exceptions", "f2py", "typing", "version"}
_INDEXERS = {"c_", "mgrid", "ogrid", "r_"}
# Their arguments go to nothing that computes.
_ONLY_LOOKING = {"testing", "random", "asnumpy", "get_array_module", "isscalar", "iterable"}
_ONLY_LOOKING |= {function.__name__ for function in LEFT_TO_NUMPY}
_REPLACED: dict[str, Any] = {
    **{
        f"numpy.{name}": getattr(settings, name)
        for name in ("errstate", "geterr", "geterrcall", "seterr", "seterrcall")
    },
    "cupy.fuse": fuse,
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
    if name in _INDEXERS:
        return Indexer(real, path)
    if path in ("numpy.random.Generator", "numpy.random.RandomState"):
        return generator_class(real)
    if package != "numpy" and (name in HELD or name in ("broadcast", "poly1d")):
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
    elif package == "cupy" and parents in ([], ["fft"], ["linalg"]):
        namesake = vars(getattr(np, parents[0]) if parents else np).get(name)
        checked = cupy_function(real, getattr(namesake, "_real", namesake), path)
    destination = None if _ONLY_LOOKING.intersection([*parents, name]) else path
    if package == "numpy":
        dress: Any = checked_generator if name == "default_rng" else None
        return checked or Unchecked(real, destination, dress, False)
    dress = _as_decorator if path == "cupyx.jit.rawkernel" else _for_cupys_result
    return checked or Unchecked(real, destination, dress, True)


def _as_decorator(real: Any) -> Any:
    return Unchecked(real, None, held, True)


def _for_cupys_result(result: Any) -> Any:
    return mirror_of(held(result))


_real_import, _real_import_module = builtins.__import__, importlib.import_module


def _import(
    name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
) -> Any:
    module = _real_import(name, globals, locals, fromlist, level)
    return _for_importer(module) if not level and name.startswith(_PACKAGES) else module


def _import_module(name: str, package: str | None = None) -> Any:
    module = _real_import_module(name, package)
    return _for_importer(module) if name.startswith(_PACKAGES) else module


def _for_importer(module: Any) -> Any:
    return module if is_library_file(sys._getframe(2).f_code.co_filename) else mirror_of(module)


def redirect_imports() -> None:
    global _real_import, _real_import_module
    _real_import, _real_import_module = builtins.__import__, importlib.import_module
    builtins.__import__, importlib.import_module = _import, _import_module


def restore_imports() -> None:
    builtins.__import__, importlib.import_module = _real_import, _real_import_module
