"""Tells whether a call comes from the program, or from a library that has not been included."""

import sys
from opcode import opmap
from typing import Any

from safearray._native import frame_back, frame_code, running_frame
from safearray._runner.findings import public_name
from safearray._status.callsite import calling_frame, is_library_file, module_of
from safearray._status.owners import is_ours

_PROGRAM: Any = object()
_LIBRARY: Any = object()
_BETWEEN: Any = object()  # it does what its own caller asks
_OPERATORS: dict[Any, None] = dict.fromkeys(
    [opmap.get(name) for name in ("BINARY_OP", "BINARY_SUBSCR", "COMPARE_OP", "STORE_SUBSCR")]
)
_roles: dict[str, Any] = {}  # by the file's name


def calling_library() -> Any:
    """The name of the function by which the program has entered it. None if it has entered none."""
    frame, entry = running_frame(), None
    while frame is not None:
        code = frame_code(frame)
        role = _roles.get(code.co_filename)
        if role is None:
            role = _roles[code.co_filename] = _role_of(frame)
        if role is _PROGRAM:
            break
        if role is _LIBRARY and (entry is None or "<locals>" not in code.co_qualname):
            entry = frame  # a decorator's wrapper has no telling name
        frame = frame_back(frame)
    return None if entry is None else public_name(module_of(entry), frame_code(entry).co_qualname)


def _role_of(frame: Any) -> Any:
    filename, module = frame_code(frame).co_filename, module_of(frame)
    if not is_library_file(filename):
        return _PROGRAM
    is_standard = module.partition(".")[0] in sys.stdlib_module_names or module == "__main__"
    return _BETWEEN if is_standard or is_ours(filename) else _LIBRARY


def is_in_operator() -> bool:
    """Whether the nearest instruction outside safearray is one, and so no call."""
    frame = calling_frame()
    return frame is not None and frame_code(frame).co_code[frame.f_lasti] in _OPERATORS


def forget_callers() -> None:
    """When other packages have been included."""
    _roles.clear()
