"""Scans of an array's present values, as opposed to its history."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from safearray._array import SafeArray
from safearray._array.flat import Flat
from safearray._core import scans
from safearray._core.bind import is_scalar
from safearray._core.creation import as_tracked
from safearray._core.nesting import descend
from safearray._core.storage import Tracked
from safearray._interop.containers import Found, arrays_in, is_plain
from safearray._interop.dask.history import is_dask_array
from safearray._ir.dtypes import is_supported
from safearray._ir.summary import Summary
from safearray._status.reactions import as_one_operation


def check_numerics(x: Any, message: str = "") -> Any:
    """Record any NaN or Inf that `x` holds now, whoever made it. One pass, with no wait.

    Parameters
    ----------
    x : array_like or object
        A SafeArray, or a container of arrays, as for `errors`. Other data is wrapped first.
    message : str
        Shown with the faults, before the array's place in a container.

    Returns
    -------
    SafeArray or object
        `x`, with `Kind.NAN_FOUND` and `Kind.INF_FOUND` in each register as the values warrant.
        A plain array in a container has no register, so its faults are warned of.
        A list or tuple that could be stacked is also one array, and that is what is returned.
    """
    if not isinstance(message, str):
        raise TypeError(f"message must be a str, got {type(message).__name__}")
    return as_one_operation(_check, x, message)


def _check(x: Any, message: str) -> Any:
    is_array = isinstance(x, Tracked | Flat)
    found = [] if is_array else arrays_in(x)
    ours = [each for each in found if isinstance(each.item, Tracked)]
    if is_array or _is_one_array(x, found, ours):
        _check_each(ours, message)
        array = as_tracked(x)
        scans.check_numerics(array, message)
        return array
    _check_each(found, message)
    return x


def _is_one_array(x: Any, found: list[Found], ours: list[Found]) -> bool:
    if isinstance(x, list | tuple):
        return not found or _shape_when_stacked(x) is not None
    return not ours and (hasattr(x, "__array__") or not (found or isinstance(x, Mapping)))


def _shape_when_stacked(x: Any) -> tuple[int, ...] | None:
    if isinstance(x, list | tuple):
        shapes = {descend(_shape_when_stacked, part) for part in x} or {()}
        shape = shapes.pop()
        return None if shapes or shape is None else (len(x), *shape)
    if isinstance(x, Tracked) or is_plain(x):
        return tuple(x.shape)
    return () if is_scalar(x) else None


def _check_each(found: list[Found], message: str) -> None:
    for each in found:
        if is_dask_array(each.item):
            raise TypeError(
                f"{each.path()} is a Dask array; check it with x.map_blocks(sa.check_numerics)"
            )
    for each in found:
        if is_supported(each.item.dtype):
            array = each.item
            if isinstance(array, np.ndarray) and hasattr(array, "mask"):
                array = array.filled(0)  # type: ignore[attr-defined]
            scans.check_numerics(array, ": ".join(filter(None, [message, each.path()])))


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
