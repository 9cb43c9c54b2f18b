"""Keeps our imports apart from the program's, which may have its own `queue.py`, for example."""

import contextlib
import importlib
import os
import sys
import threading
from collections.abc import Iterable, Iterator
from types import ModuleType

from safearray._status.collector import with_collector_paused
from safearray._status.owners import is_standard

# A fork waits for this lock. Otherwise the child would hang on a module that another thread was
# importing.
_importing = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_importing.acquire,
        after_in_parent=_importing.release,
        after_in_child=_importing.release,
    )


def _standard_names_in(folder: str) -> set[str]:
    with contextlib.suppress(OSError, ValueError):
        entries = {name.removesuffix(".py") for name in os.listdir(folder or ".")}
        return entries.intersection(sys.stdlib_module_names)
    return set()


def _take_out(names: set[str], standard: bool) -> dict[str, ModuleType]:
    """Remove and return the modules of these names: the standard ones, or else the program's."""
    origins = {
        n: getattr(getattr(sys.modules.get(n), "__spec__", None), "origin", None) for n in names
    }
    chosen = {
        n
        for n, path in origins.items()
        if path and os.path.isabs(path) and is_standard(path) == standard
    }
    return {n: sys.modules.pop(n) for n in list(sys.modules) if n.partition(".")[0] in chosen}


def forget_hidden_modules(folders: Iterable[str]) -> None:
    """Unload the standard modules that files in these folders hide, so the program gets its own."""
    _take_out({name for folder in folders for name in _standard_names_in(folder)}, standard=True)


@contextlib.contextmanager
def _standard_library_first() -> Iterator[None]:
    folder = sys.path[0] if sys.path else ""
    names = set() if is_standard(os.path.join(folder, "")) else _standard_names_in(folder)
    if not names or not sys.path:
        yield
        return
    loaded, own = names.intersection(sys.modules), _take_out(names, standard=False)
    del sys.path[0]
    try:
        yield
    finally:
        sys.path.insert(0, folder)
        _take_out(names - loaded | names.intersection(own), standard=True)
        sys.modules.update(own)


def import_late(name: str) -> ModuleType:
    """Import one of our modules while the program runs."""
    with _importing, _standard_library_first():
        return with_collector_paused(importlib.import_module, name)
