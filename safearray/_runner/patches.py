"""The one object through which a check changes its process, and which undoes every change."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import ModuleSpec
from types import FunctionType, ModuleType

from safearray._status.collector import with_collector_paused

_MISSING = object()


class Patches:
    def __init__(self) -> None:
        self._undoing: list[Callable[[], object]] = []
        self._imports = _ImportWatcher()

    def on_undo(self, function: Callable[..., object], /, *args: object, **kwargs: object) -> None:
        self._undoing.append(functools.partial(function, *args, **kwargs))

    def set(self, owner: object, name: str, value: object) -> None:
        """Set an attribute of a module or a class."""
        self.on_undo(_restore, owner, name, value, vars(owner).get(name, _MISSING))
        setattr(owner, name, value)

    def wrap(self, module: ModuleType, name: str, ours: Callable[..., object]) -> object:
        """Replace a builtin function by `ours`, which gets the original as its first argument."""
        real = getattr(module, name)
        wrapper = _Wrapper(real, ours)
        # A pickle names the function's own module.
        for owner in {module, sys.modules[real.__module__]}:
            self.set(owner, name, wrapper)
        return wrapper

    def set_method(self, cls: type, name: str, method: object) -> None:
        """Set a method, even on a compiled class. This and the next two need the C hooks."""
        from safearray._runner import hooks

        self.on_undo(hooks.set_mutable, cls, hooks.set_mutable(cls, True))
        self.set(cls, name, method)

    def wrap_method(self, cls: type, name: str, ours: Callable[..., object]) -> None:
        """Replace a method by `ours`, which gets the original and then the call's arguments."""
        real = getattr(cls, name)

        @functools.wraps(real)
        def method(*args: object, **kwargs: object) -> object:
            return ours(real, *args, **kwargs)

        self.set_method(cls, name, method)

    def redirect(self, function: FunctionType, target: Callable[..., object]) -> None:
        """Send a Python function's calls elsewhere. A `copy_of` it still runs its code."""
        from safearray._runner import hooks

        hooks.redirect(function, target)
        self.on_undo(hooks.redirect, function, None)

    def set_variable(self, name: str, value: str) -> None:
        """Set an environment variable."""
        if name in os.environ:
            self.on_undo(os.environ.__setitem__, name, os.environ[name])
        else:
            self.on_undo(os.environ.pop, name, None)
        os.environ[name] = value

    def after_import(self, name: str, callback: Callable[[], object]) -> None:
        """Call back once a module has been imported, or now if it already has."""
        if name in sys.modules:
            callback()
            return
        self._imports.waiting.setdefault(name, []).append(callback)
        self._watch_imports()

    def after_each_import(
        self, packages: tuple[str, ...], callback: Callable[[ModuleType], object]
    ) -> None:
        """Call back with each module of some packages, now or at its import. Lazy ones wait."""
        for name, module in list(sys.modules.items()):
            if name.partition(".")[0] in packages and type(module) is ModuleType:
                callback(module)
        self._imports.by_package.update(dict.fromkeys(packages, callback))
        self._watch_imports()

    def _watch_imports(self) -> None:
        if self._imports not in sys.meta_path:
            sys.meta_path.insert(0, self._imports)
            self.on_undo(self._imports.stop)

    @contextlib.contextmanager
    def all_or_none(self) -> Iterator[None]:
        """Undo the changes of a block that raises."""
        earlier = len(self._undoing)
        try:
            yield
        except BaseException:
            self.undo(earlier)
            raise

    def undo(self, kept: int = 0) -> None:
        """Undo the changes, latest first, apart from the first `kept`."""
        while len(self._undoing) > kept:
            self._undoing.pop()()


def copy_of(function: FunctionType) -> FunctionType:
    parts = function.__globals__, function.__name__, function.__defaults__, function.__closure__
    copy = FunctionType(function.__code__, *parts)
    copy.__kwdefaults__, copy.__qualname__ = function.__kwdefaults__, function.__qualname__
    return copy


class _Wrapper:
    """Stands for a builtin function. Like one, it pickles by name and does not bind as a method."""

    def __init__(self, real: Callable[..., object], ours: Callable[..., object]) -> None:
        functools.update_wrapper(self, real)
        self._name, self._call = real.__name__, functools.partial(ours, real)

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        return self._call(*args, **kwargs)

    def __reduce__(self) -> str:
        return self._name


def _restore(owner: object, name: str, ours: object, original: object) -> None:
    """Put an attribute back, unless somebody has since replaced ours."""
    if vars(owner).get(name) is not ours:
        return
    if original is _MISSING:
        delattr(owner, name)
    else:
        setattr(owner, name, original)


class _ImportWatcher:
    """A meta path finder that finds nothing itself, and calls back after a module has run."""

    def __init__(self) -> None:
        self.waiting: dict[str, list[Callable[[], object]]] = {}
        self.by_package: dict[str, Callable[[ModuleType], object]] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        is_wanted = name in self.waiting or name.partition(".")[0] in self.by_package
        if not is_wanted or self not in sys.meta_path:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                if spec.loader is not None:
                    self._follow(spec.loader, spec.loader.exec_module)
                return spec
        return None

    def _follow(self, loader: object, execute: Callable[[ModuleType], None]) -> None:
        def exec_module(module: ModuleType) -> None:
            vars(loader).pop("exec_module", None)
            execute(module)
            with_collector_paused(self._call_back, module)

        vars(loader)["exec_module"] = exec_module

    def _call_back(self, module: ModuleType) -> None:
        if of_package := self.by_package.get(module.__name__.partition(".")[0]):
            of_package(module)
        for callback in self.waiting.pop(module.__name__, ()):
            callback()

    def stop(self) -> None:
        self.waiting.clear()
        self.by_package.clear()
        if self in sys.meta_path:
            sys.meta_path.remove(self)
