"""SafeArray: its operators, methods, conversions and protocols."""

from safearray._array.array import SafeArray

__all__ = ["SafeArray"]
