"""Whether a kernel could overwrite an operand that it has yet to read."""

from types import SimpleNamespace

import numpy as np

from safearray._ir.dtypes import Raw


def overlaps(a: Raw, b: Raw) -> bool:
    """Whether two device arrays may have an element in common."""
    first, second = a.data.mem, b.data.mem
    # Memory from another library may be wrapped twice, and may not know its size.
    apart = first.ptr + first.size <= second.ptr or second.ptr + second.size <= first.ptr
    if apart and first.size and second.size:
        return False
    return bool(a.size and b.size and np.may_share_memory(_outline(a), _outline(b), max_work=1000))  # type: ignore[arg-type, unused-ignore]


def clobbers(out: Raw, operand: Raw) -> bool:
    """Whether they overlap other than element for element, which an elementwise kernel allows."""
    return out is not operand and overlaps(out, operand) and not same_view(out, operand)


def same_view(a: Raw, b: Raw) -> bool:
    return (a.data.ptr, a.shape, a.strides) == (b.data.ptr, b.shape, b.strides)


def _outline(array: Raw) -> Raw:
    """A NumPy array at the device array's addresses, for NumPy to reason about. Never read."""
    interface = {
        "version": 3,
        "data": (array.data.ptr, True),
        "shape": array.shape,
        "strides": array.strides,
        "typestr": f"|V{array.itemsize}",
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))
