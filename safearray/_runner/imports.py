"""Gives the program's own code our stand-ins when it imports one of CuPy's modules."""

import builtins
import functools
import importlib
import sys
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType

from safearray._runner.patches import Patches
from safearray._status.owners import USER, owner_of

_PACKAGES = "cupy", "cupyx"
# A warning's `stacklevel` skips the frames of code with this name, as it must skip ours.
_AS_IMPORTLIB = "<frozen importlib._bootstrap>"


def redirect_cupy(patches: Patches, mirror_of: Callable[[object], object]) -> None:
    def for_importer(name: str, module: object) -> object:
        is_wanted = isinstance(name, str) and name.partition(".")[0] in _PACKAGES
        is_users = is_wanted and owner_of(sys._getframe(2).f_code.co_filename) == USER
        return mirror_of(module) if is_users else module

    def by_name(real: Callable[..., ModuleType]) -> Callable[..., object]:
        def import_by_name(*args: str, **kwargs: str) -> object:
            return for_importer(args[0] if args else "", real(*args, **kwargs))

        return _in_place_of(real, import_by_name)

    def import_statement(
        name: str,
        globals: Mapping[str, object] | None = None,
        locals: Mapping[str, object] | None = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> object:
        module = real_import(name, globals, locals, fromlist, level)
        return module if level else for_importer(name, module)

    def redirect_pytest() -> None:
        pytest = sys.modules["pytest"]
        patches.set(pytest, "importorskip", by_name(pytest.importorskip))

    real_import = builtins.__import__
    patches.set(builtins, "__import__", _in_place_of(real_import, import_statement))
    patches.set(importlib, "import_module", by_name(importlib.import_module))
    patches.after_import("pytest", redirect_pytest)


def _in_place_of(real: Callable[..., object], ours: Callable[..., object]) -> Callable[..., object]:
    ours.__code__ = ours.__code__.replace(co_filename=_AS_IMPORTLIB)
    return functools.update_wrapper(ours, real)
