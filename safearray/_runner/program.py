"""Runs a script or a module as Python itself would."""

import builtins
import importlib.util
import os
import pkgutil
import runpy
import sys
from importlib.machinery import SourceFileLoader
from types import ModuleType, TracebackType

from safearray._status.callsite import is_ours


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


def run(target: str, is_module: bool) -> None:
    if is_module:
        runpy.run_module(target, run_name="__main__", alter_sys=True)
    elif pkgutil.get_importer(target):  # a folder or an archive
        runpy.run_path(target, run_name="__main__")
    else:
        path, main = os.path.abspath(target), ModuleType("__main__")
        loader = SourceFileLoader("__main__", path)
        vars(main).update(__file__=path, __loader__=loader, __cached__=None, __builtins__=builtins)
        sys.modules["__main__"] = main
        exec(loader.source_to_code(loader.get_data(path), path), vars(main))


def without_our_frames(error: BaseException, seen: set[int]) -> BaseException:
    """In its causes too."""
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
            without_our_frames(other, seen)
    return error
