"""The one object through which a check changes its process, and which undoes every change."""

import functools
import os
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

_MISSING = object()


class Patches:
    def __init__(self) -> None:
        self._undoing: list[Callable[[], object]] = []
        self._attributes: set[tuple[int, str]] = set()
        self._imports = _ImportWatcher()

    def on_undo(self, function: Callable[..., object], /, *args: object, **kwargs: object) -> None:
        self._undoing.append(functools.partial(function, *args, **kwargs))

    def set(self, owner: object, name: str, value: object) -> None:
        """Set an attribute of a module or a class."""
        self.on_undo(_restore, owner, name, value, vars(owner).get(name, _MISSING))
        self._attributes.add((id(owner), name))
        setattr(owner, name, value)

    def wrap(self, module: ModuleType, name: str, ours: Callable[..., object]) -> object:
        """Have `ours` called for a builtin function, with that function as its first argument."""
        real = getattr(module, name)
        wrapper = _Wrapper(real, ours)
        for owner in {module, sys.modules[real.__module__]}:  # a pickle names the second
            self.set(owner, name, wrapper)
        return wrapper

    def has_set(self, owner: object, name: str) -> bool:
        return (id(owner), name) in self._attributes

    def set_variable(self, name: str, value: str) -> None:
        """Set an environment variable."""
        if name in os.environ:
            self.on_undo(os.environ.__setitem__, name, os.environ[name])
        else:
            self.on_undo(os.environ.pop, name, None)
        os.environ[name] = value

    def after_import(self, name: str, callback: Callable[[], object]) -> None:
        """Call back as soon as somebody has imported a module, which may be now."""
        if name in sys.modules:
            callback()
            return
        self._imports.waiting.setdefault(name, []).append(callback)
        if self._imports not in sys.meta_path:
            sys.meta_path.insert(0, self._imports)
            self.on_undo(self._imports.stop)

    def undo(self) -> None:
        while self._undoing:
            self._undoing.pop()()
        self._attributes.clear()


class _Wrapper:
    """As a builtin function does, it pickles by name, and does not bind as a method."""

    def __init__(self, real: Callable[..., object], ours: Callable[..., object]) -> None:
        functools.update_wrapper(self, real)
        self._name, self._call = real.__name__, functools.partial(ours, real)

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        return self._call(*args, **kwargs)

    def __reduce__(self) -> str:
        return self._name


def _restore(owner: object, name: str, ours: object, original: object) -> None:
    """If somebody has since put something over ours, theirs stays."""
    if vars(owner).get(name) is not ours:
        return
    if original is _MISSING:
        delattr(owner, name)
    else:
        setattr(owner, name, original)


class _ImportWatcher:
    """A finder that leaves the finding to the others, and the module to its own loader."""

    def __init__(self) -> None:
        self.waiting: dict[str, list[Callable[[], object]]] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.waiting or self not in sys.meta_path:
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
            for callback in self.waiting.pop(module.__name__, ()):
                callback()

        vars(loader)["exec_module"] = exec_module

    def stop(self) -> None:
        self.waiting.clear()
        if self in sys.meta_path:
            sys.meta_path.remove(self)
