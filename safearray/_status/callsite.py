"""Finds the user's line behind an operation."""

import itertools
import os
import sys
from types import CodeType
from typing import Any, Final, final

from safearray._native import Size, frame_back, frame_code, frame_offset, running_frame
from safearray._status.fault import Frame, Span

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
_outer_code: Any = None  # the latest that was found to be the user's or a library's
_calling_code: Any = None  # the latest that was found not to be safearray's
_OUR_FOLDER = sys.modules["safearray"].__path__[0] + os.sep
_ranks: dict[str, int] = {}
_included: list[str] = []  # installed files, and folders of them, that count as the user's


@final
class Place:
    """A site, in the source."""

    frame: Frame
    span: Span | None
    comment: Any  # what the line's comment silences, once somebody has looked
    _code: CodeType  # which keeps its id in use

    def __init__(self, code: CodeType, offset: Size) -> None:
        where: Any = next(itertools.islice(code.co_positions(), max(0, offset) >> 1, None))
        self.frame = Frame(code.co_filename, where[0] or code.co_firstlineno, code.co_name)
        self.span, self.comment, self._code = None if None in where else Span(*where), None, code


_places: dict[tuple[int, int], Place] = {}  # by the code's id: equal code may be in two files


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
    for path in _included:
        if filename == path or filename.startswith(path + os.sep):
            return _USER
    installed = {"site-packages", "dist-packages"} & set(filename.split(os.sep))
    return _LIBRARY if installed or filename.startswith(_STANDARD_LIBRARY) else _USER


def count_as_users(paths: list[str]) -> None:
    _included.extend(paths)
    _ranks.clear()


def is_ours(filename: str) -> bool:
    return filename.startswith(_OUR_FOLDER)


def warning_level() -> int:
    """The `stacklevel` at which our caller's warning names the nearest frame that is not ours."""
    frame, level = running_frame(), 1
    if frame_code(frame).co_name == "warning_level":  # interpreted, it has a frame of its own
        frame = frame_back(frame)
    while frame is not None and is_ours(frame_code(frame).co_filename):
        frame, level = frame_back(frame), level + 1
    return level


def is_library_file(filename: str) -> bool:
    return _rank(filename) != _USER


def user_frame() -> Any:
    """The nearest outside installed libraries, or else outside the array libraries.

    None if there is no frame at all, as in a thread that starts in compiled code.
    """
    frame = library = outer_frame()
    while frame is not None and not is_users(frame_code(frame)):
        frame = frame_back(frame)
    return frame or library or running_frame()


def outer_frame() -> Any:
    """The nearest that is the user's or an installed library's. None if there is none."""
    global _outer_code
    frame = running_frame()
    while frame is not None:
        code = frame_code(frame)
        if code is _outer_code or _rank(code.co_filename) != _INTERNAL:
            _outer_code = code
            break
        frame = frame_back(frame)
    return frame


def is_users(code: Any) -> bool:
    global _user_code
    if code is not _user_code and _rank(code.co_filename) != _USER:
        return False
    _user_code = code
    return True


def calling_modules() -> tuple[str, ...]:
    """Those of the frames up to the user's nearest, and of that one."""
    names, frame = [], running_frame()
    while frame is not None:
        names.append(module_of(frame))
        frame = None if _rank(frame_code(frame).co_filename) == _USER else frame_back(frame)
    return tuple(names)


def module_of(frame: Any) -> str:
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
        frame = frame_back(frame)
    return frame


def find_site() -> Site:
    frame = user_frame()
    return (NO_CODE, 0) if frame is None else (frame_code(frame), frame_offset(frame))


def locate(code: CodeType, offset: Size) -> Place:
    key = id(code), offset
    place: Place | None = _places.get(key)
    if place is None:
        if len(_places) >= _MOST_REMEMBERED:
            _places.clear()
        place = _places[key] = Place(code, offset)
    return place
