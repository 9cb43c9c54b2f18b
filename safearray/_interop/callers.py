"""Says which library has called us, for those that have no hook and need NumPy's own types."""

import sys
from types import FrameType


def calling_frame() -> FrameType:
    frame = sys._getframe(1)
    while frame.f_back and _package_of(frame) == "safearray":
        frame = frame.f_back
    return frame


def calling_package() -> str:
    return _package_of(calling_frame())


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]
