"""Says who has called us, where no protocol tells and the answer must depend on it."""

import opcode

from safearray._status.callsite import calling_frame, module_of


def calling_package() -> str:
    frame = calling_frame()
    return "" if frame is None else module_of(frame).partition(".")[0]


def is_called_by_operator() -> bool:
    """A NumPy scalar's operator calls a ufunc, and so looks like a call by name."""
    frame = calling_frame()
    return bool(frame and frame.f_code.co_code[frame.f_lasti] == opcode.opmap["BINARY_OP"])
