"""Scans of an array's present values, as opposed to its history."""

from typing import Any

import numpy as np

from safearray._array import SafeArray
from safearray._core import scans
from safearray._core.creation import as_tracked
from safearray._ir.summary import Summary


def check_numerics(x: Any, message: str = "") -> SafeArray:
    """Record any NaN or Inf that `x` holds now, whoever made it. One pass, with no wait.

    Parameters
    ----------
    x : array_like
        Anything but a SafeArray is wrapped first.
    message : str
        Shown with the faults.

    Returns
    -------
    SafeArray
        `x`, with `Kind.NAN_FOUND` and `Kind.INF_FOUND` in its register as the values warrant.
    """
    if not isinstance(message, str):
        raise TypeError(f"message must be a str, got {type(message).__name__}")
    array: SafeArray = as_tracked(x)
    scans.check_numerics(array, message)
    return array


def contains_nan(x: Any) -> SafeArray:
    """Whether `x` holds a NaN, as a 0-d boolean on its device."""
    return _test(x, np.isnan, everywhere=False)


def contains_inf(x: Any) -> SafeArray:
    """Whether `x` holds an Inf of either sign, as a 0-d boolean on its device."""
    return _test(x, np.isinf, everywhere=False)


def all_finite(x: Any) -> SafeArray:
    """Whether `x` holds no NaN and no Inf, as a 0-d boolean on its device."""
    return _test(x, np.isfinite, everywhere=True)


def summarize(x: Any) -> Summary:
    """Count the NaN, +Inf, -Inf and zeros that `x` holds now, and find its finite range.

    One pass. On a GPU this waits, since the answer is Python numbers. The register of `x` is
    neither read nor changed.
    """
    array = as_tracked(x)
    summary: Summary = array._backend.summarize(array._view)
    return summary


def _test(x: Any, test: np.ufunc, everywhere: bool) -> SafeArray:
    answer: SafeArray = scans.test_values(as_tracked(x), test, everywhere)
    return answer
