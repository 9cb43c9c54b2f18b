"""Runs a script or a module as Python itself would."""

import atexit
import builtins
import importlib.util
import os
import pkgutil
import runpy
import sys
import threading
from collections.abc import Callable
from functools import partial
from importlib.machinery import SourceFileLoader
from types import ModuleType, TracebackType

from safearray._runner.late_imports import forget_hidden_modules
from safearray._status.owners import is_ours


def first_path(target: str, is_module: bool) -> str:
    """What Python would put at the start of `sys.path`."""
    if is_module:
        return os.getcwd()
    return target if pkgutil.get_importer(target) else os.path.dirname(os.path.realpath(target))


def exists(target: str, is_module: bool) -> bool:
    top = target.partition(".")[0]
    if is_module:
        return bool(top) and importlib.util.find_spec(top) is not None
    return os.path.exists(target)


def run_to_the_end(
    target: str, is_module: bool, on_crash: Callable[[BaseException], None]
) -> BaseException | None:
    """Run the program, its threads and its exit handlers. Returns what to raise if it failed."""
    ending: BaseException | None = None
    try:
        _run(target, is_module)
    except SystemExit as error:
        ending = error if error.code else None
    except BaseException as error:
        on_crash(error)
        sys.excepthook(type(error), _without_our_frames(error, set()), error.__traceback__)
        ending = error if isinstance(error, KeyboardInterrupt) else SystemExit(1)
    try:
        # We run Python's private shutdown steps, since an exit handler cannot set the status.
        threading._shutdown()  # type: ignore[attr-defined]
    except KeyboardInterrupt as error:
        ending = error
    atexit._run_exitfuncs()
    sys.excepthook = partial(_show_unless, ending)  # after Ctrl-C, print no second traceback
    return ending


def _show_unless(
    shown: BaseException | None,
    kind: type[BaseException],
    error: BaseException,
    traceback: TracebackType | None,
) -> None:
    if error is not shown and kind is not KeyboardInterrupt:
        sys.__excepthook__(kind, error, traceback)


def _run(target: str, is_module: bool) -> None:
    forget_hidden_modules(sys.path[:1])
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__builtins__=builtins)
    if is_module or pkgutil.get_importer(target):  # the latter for a folder or an archive
        # Unlike `run_module`, this private function leaves the module in place, as `python -m`
        # does.
        runpy._run_module_as_main(target if is_module else "__main__", is_module)  # type: ignore[attr-defined]
    else:
        path = os.path.abspath(target)
        loader = SourceFileLoader("__main__", path)
        vars(main).update(__file__=path, __loader__=loader, __cached__=None)
        exec(loader.source_to_code(loader.get_data(path), path), vars(main))


def _without_our_frames(error: BaseException, seen: set[int]) -> BaseException:
    """Remove our frames and importlib's from the tracebacks of an error and of its causes."""
    seen.add(id(error))
    kept, entry = [], error.__traceback__
    while entry is not None:
        filename = entry.tb_frame.f_code.co_filename
        is_compiled = filename.startswith("safearray/")
        if not (is_ours(filename) or is_compiled or filename.startswith("<frozen importlib")):
            kept.append(entry)
        entry = entry.tb_next
    error.__traceback__ = None
    for each in reversed(kept):
        error.__traceback__ = TracebackType(
            error.__traceback__, each.tb_frame, each.tb_lasti, each.tb_lineno
        )
    for other in (error.__cause__, error.__context__):
        if other is not None and id(other) not in seen:
            _without_our_frames(other, seen)
    return error
