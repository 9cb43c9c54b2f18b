"""Finds the user's line behind an operation."""

import functools
import os
import sys
from types import CodeType, FrameType

# A code object and an offset: cheap to take on every call, and turned into a line on a fault.
Site = tuple[CodeType, int]

_USER, _LIBRARY, _INTERNAL = range(3)
_INTERNAL_PACKAGES = ("safearray", "numpy", "cupy", "cupyx", "array_api_compat")
_STANDARD_LIBRARY = (os.path.dirname(os.__file__) + os.sep, "<frozen ")


@functools.lru_cache(maxsize=4096)
def _rank(filename: str) -> int:
    for name in _INTERNAL_PACKAGES:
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


def find_site(start: FrameType) -> Site:
    """The nearest caller outside installed libraries, or else outside the array libraries."""
    frame: FrameType | None = start
    library = None
    while frame is not None:
        code = frame.f_code
        rank = _rank(code.co_filename)
        if rank == _USER:
            return code, frame.f_lasti
        if rank == _LIBRARY and library is None:
            library = code, frame.f_lasti
        frame = frame.f_back
    return library or (start.f_code, start.f_lasti)


def locate(site: Site) -> tuple[str, int]:
    """The file and line of a site."""
    code, offset = site
    lines = (line for start, end, line in code.co_lines() if start <= offset < end)
    return code.co_filename, next(lines, None) or code.co_firstlineno
