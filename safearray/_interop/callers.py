"""Says who has called us, where no protocol tells and the answer must depend on it."""

import opcode
import sys
from types import FrameType


def calling_frame() -> FrameType:
    frame = sys._getframe(1)
    while frame.f_back and _package_of(frame) == "safearray":
        frame = frame.f_back
    return frame


def calling_package() -> str:
    return _package_of(calling_frame())


def is_called_by_operator() -> bool:
    """A NumPy scalar's operator calls a ufunc, and so looks like a call by name."""
    frame = calling_frame()
    return frame.f_code.co_code[frame.f_lasti] == opcode.opmap["BINARY_OP"]


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]
