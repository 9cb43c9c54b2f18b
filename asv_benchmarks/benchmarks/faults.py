"""Calls on 1024 elements on the CPU that fault every time, in safearray and in NumPy alike."""

import contextlib
import warnings

from ._case import Suite
from ._libraries import NUMPY
from ._meters import Timer, wall_seconds
from ._small import small_case
from ._targets import Ratio

CALLS = (
    "a / one_zero",
    "np.log(one_negative)",
    # `c /= one_zero` would fault only once, since Inf / 0 is no fault.
    "np.divide(a, one_zero, out=c)",
    "counts //= one_int_zero",
)


class CpuFault(Suite):
    device = "cpu"
    meter = Timer(wall_seconds, calls=1024)
    cases = tuple(small_case("cpu", source, Ratio(8, NUMPY), faulty=True) for source in CALLS)

    def surroundings(self) -> contextlib.AbstractContextManager[None]:
        return warnings.catch_warnings(action="ignore")
