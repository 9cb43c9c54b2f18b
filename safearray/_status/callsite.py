"""Finds the user's line behind an operation."""

import os
import sys
from types import CodeType
from typing import Any, Final

from safearray._native import Size, frame_code, frame_offset, running_frame

# A code object and an offset: cheap to take on every call, and turned into a line on a fault.
Site = tuple[CodeType, int]

INTERNAL_PACKAGES = ("safearray", "numpy", "cupy", "cupyx", "array_api_compat")
_USER: Final[Size] = 0
_LIBRARY: Final[Size] = 1
_INTERNAL: Final[Size] = 2
_STANDARD_LIBRARY = (os.path.dirname(os.__file__) + os.sep, "<frozen ")
NO_CODE = compile("", "<no Python code>", "exec")
_MOST_REMEMBERED = 4096
_user_code: Any = None  # the latest that was found to be the user's
_calling_code: Any = None  # the latest that was found not to be safearray's
_OUR_FOLDER = sys.modules["safearray"].__path__[0] + os.sep
_ranks: dict[str, int] = {}
# By the code's id, since equal code may come from two files. The entry keeps that id in use.
_lines: dict[tuple[int, int], tuple[CodeType, tuple[str, int]]] = {}


def _rank(filename: str) -> Size:
    rank = _ranks.get(filename)
    if rank is None:
        if len(_ranks) >= _MOST_REMEMBERED:
            _ranks.clear()
        rank = _ranks[filename] = _find_rank(filename)
    return rank


def _find_rank(filename: str) -> Size:
    for name in INTERNAL_PACKAGES:
        for folder in getattr(sys.modules.get(name), "__path__", ()):
            if filename.startswith(folder + os.sep):
                return _INTERNAL
    installed = {"site-packages", "dist-packages"} & set(filename.split(os.sep))
    return _LIBRARY if installed or filename.startswith(_STANDARD_LIBRARY) else _USER


def is_library_file(filename: str) -> bool:
    return _rank(filename) != _USER


def is_our_file(filename: str) -> bool:
    """Whether it belongs to safearray or to the array libraries under it."""
    return _rank(filename) == _INTERNAL


def user_frame() -> Any:
    """The nearest outside installed libraries, or else outside the array libraries.

    None if there is no frame at all, as in a thread that starts in compiled code.
    """
    global _user_code
    frame = running_frame()
    library = None
    while frame is not None:
        code = frame_code(frame)
        if code is _user_code:
            return frame
        rank = _rank(code.co_filename)
        if rank == _USER:
            _user_code = code
            return frame
        if rank == _LIBRARY and library is None:
            library = frame
        frame = frame.f_back
    return running_frame() if library is None else library


def library_place(user: Any) -> tuple[str, str] | None:
    """The module and function of the library that has called us, below the user's frame."""
    frame = running_frame()
    while frame is not None:
        code = frame_code(frame)
        if frame is user and code is _user_code:
            break
        if _rank(code.co_filename) == _LIBRARY:
            return _module_of(frame), code.co_name
        frame = None if frame is user else frame.f_back
    return None


def calling_modules() -> tuple[str, ...]:
    """Those of the frames up to the user's nearest, and of that one."""
    names, frame = [], running_frame()
    while frame is not None:
        names.append(_module_of(frame))
        frame = None if _rank(frame_code(frame).co_filename) == _USER else frame.f_back
    return tuple(names)


def _module_of(frame: Any) -> str:
    return str(frame.f_globals.get("__name__"))


def calling_frame() -> Any:
    """The nearest outside safearray, whose instruction has called it. None if there is none."""
    global _calling_code
    frame = running_frame()
    while frame is not None:
        code = frame_code(frame)
        if code is _calling_code or not code.co_filename.startswith(_OUR_FOLDER):
            _calling_code = code
            break
        frame = frame.f_back
    return frame


def find_site() -> Site:
    frame = user_frame()
    return (NO_CODE, 0) if frame is None else (frame_code(frame), frame_offset(frame))


def locate(site: Site) -> tuple[str, int]:
    """The file and line of a site."""
    code, offset = site
    key = id(code), offset
    known = _lines.get(key)
    if known is None:
        if len(_lines) >= _MOST_REMEMBERED:
            _lines.clear()
        lines = [line for start, end, line in code.co_lines() if start <= offset < end and line]
        known = _lines[key] = code, (code.co_filename, lines[0] if lines else code.co_firstlineno)
    return known[1]
