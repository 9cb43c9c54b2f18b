"""Checked conversions between dtypes, of arrays and of scalars on the host."""

import functools
from typing import Any

import numpy as np

from safearray._core.devices import CPU, Backend
from safearray._core.tracked import Tracked, deliver, warn
from safearray._ir.dtypes import DType, Raw, is_inexact, limits, native, require_supported
from safearray._ir.lowering import lower_cast
from safearray._ir.program import Program
from safearray._status.history import CLEAN, History


def as_dtype(dtype: Any) -> DType:
    resolved: DType = np.dtype(dtype)
    require_supported(resolved)
    return resolved


def as_order(order: Any, *arrays: Raw) -> str:
    """NumPy's `order` argument as "C", "F" or "K"."""
    if order is None or order == "K":
        return "K"
    if not isinstance(order, str):
        raise TypeError(f"order must be str, not {type(order).__name__}")
    if order.upper() == "A":
        fortran = all(a.flags.f_contiguous for a in arrays)
        return "F" if fortran and not all(a.flags.c_contiguous for a in arrays) else "C"
    if order.upper() not in ("C", "F", "K"):
        raise ValueError(f"order must be one of 'C', 'F', 'A', or 'K' (got {order!r})")
    return order.upper()


def warn_of_lost_parts(program: Program) -> None:
    if program.discards_imaginary:
        message = "Casting complex values to real discards the imaginary part"
        warn(message, np.exceptions.ComplexWarning)


def cast(backend: Backend, data: Raw, dtype: DType, order: str = "K") -> tuple[Raw, History]:
    """A copy in `dtype`, in native byte order."""
    program = lower_cast(data.dtype, dtype)
    warn_of_lost_parts(program)
    (result,), history = backend.elementwise(program, [data], order=order)
    return result, history


def astype(
    x: Tracked, dtype: Any, order: Any = "K", casting: Any = "unsafe", copy: bool | None = True
) -> Any:
    data, dtype, order = x._data, as_dtype(dtype), as_order(order, x._data)
    if casting != "unsafe" and not np.can_cast(data.dtype, dtype, casting):
        raise TypeError(
            f"Cannot cast array data from {data.dtype!r} to {dtype!r} according to the rule "
            f"{casting!r}"
        )
    if not copy and dtype == data.dtype and is_laid_out(data, order):
        return x
    result, own = cast(x._backend, data, dtype, order)
    if dtype != native(dtype) and x._backend is CPU:
        result = result.astype(dtype)
    converted = deliver(result, x._backend, x._register.history, own)
    converted._scalar = x._scalar
    return converted


def is_laid_out(data: Raw, order: str) -> bool:
    return order == "K" or bool(
        data.flags.c_contiguous if order == "C" else data.flags.f_contiguous
    )


def copy_of(x: Tracked, order: Any = "K") -> Any:
    return astype(x, x._data.dtype, order)


@functools.cache
def _conversion(dtype: DType) -> tuple[Any, float]:
    """The scalar type, and the size up to which a Python number simply converts to it."""
    return dtype.type, limits(dtype)[1] if is_inexact(dtype) else -1


def cast_scalar(value: Any, dtype: DType) -> tuple[Any, History]:
    """A Python or NumPy scalar as a NumPy scalar of `dtype`."""
    convert, largest = _conversion(dtype)
    kind = type(value)
    if kind is convert:
        return value, CLEAN
    if (kind is float or kind is int) and -largest <= value <= largest:
        return convert(value if -(2**63) < value < 2**63 else float(value)), CLEAN
    if kind is int:
        if not is_inexact(dtype):
            return convert(value), CLEAN  # NumPy raises if it does not fit
        value = float(value)
    elif kind is complex and dtype.kind not in "cb":
        raise TypeError(f"cannot convert the complex number {value} to {dtype}")
    result, history = cast(CPU, np.asarray(value), dtype)
    return result[()], history
