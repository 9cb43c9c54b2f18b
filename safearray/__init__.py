"""NumPy and CuPy arrays that record NaN, Inf, division by zero and bad indices, at full speed."""

from safearray._array import SafeArray
from safearray._checks import all_finite, check_numerics, contains_inf, contains_nan
from safearray._creation import asarray
from safearray._dispatch.devices import default_device
from safearray._status.errors import Errors, NumericsError, NumericsWarning
from safearray._status.fault import Fault, Kind

__all__ = [
    "Errors",
    "Fault",
    "Kind",
    "NumericsError",
    "NumericsWarning",
    "SafeArray",
    "all_finite",
    "asarray",
    "check_numerics",
    "contains_inf",
    "contains_nan",
    "default_device",
]
