"""Reductions and cumulative functions. `tests/core/reductions` looks harder at their faults."""

import numpy as np
from numpy.exceptions import AxisError

from safearray import Kind
from tests.routines.harness import Case, flags, floats, integers

A = floats(3, 4)
HOLED = np.where(np.eye(3, 4, dtype=bool), np.nan, A)
MASK = ~np.eye(3, 4, 1, dtype=bool)
SCALAR = np.array(2.5)


def close(*args, **kwargs):
    return Case(*args, **kwargs).expect(rtol=1e-13)


def rare(*args, **kwargs):
    return close(*args, **kwargs).expect(emulated=False)


def refused(error, *args, **kwargs):
    return Case(*args, **kwargs).expect(raises=error)


CASES = [
    *(
        close(function, A, 1)
        for function in (
            *(np.sum, np.prod, np.min, np.amin, np.max, np.amax, np.ptp, np.argmin, np.argmax),
            *(np.mean, np.var, np.std, np.any, np.all, np.count_nonzero, np.cumsum, np.cumprod),
        )
    ),
    *(
        close(function, HOLED, 1)
        for function in (
            *(np.nansum, np.nanprod, np.nanmin, np.nanmax, np.nanargmin, np.nanargmax),
            *(np.nanmean, np.nanvar, np.nanstd, np.nancumsum, np.nancumprod),
        )
    ),
    *(rare(function, SCALAR) for function in (np.sum, np.var, np.argmax, np.cumsum, np.nanmin)),
    *(rare(function, SCALAR, 0) for function in (np.sum, np.argmax, np.cumsum)),
    close(np.sum, A, keepdims=True),
    close(np.sum, A, (1, 0)),
    close(np.sum, A, ()),
    close(np.sum, A, -1, where=MASK, initial=np.array(2.0)),
    close(np.sum, A, 1, out=floats(3)),
    rare(np.sum, A, where=False),
    rare(np.sum, A, 0, where=[True, False, True, True]),
    rare(np.sum, integers(3, 4, dtype="i1"), dtype="i1", initial=1.5),
    rare(np.sum, flags(3, 4)),
    rare(np.prod, floats(4, dtype="c16"), initial=1j),
    close(np.max, A, 1, where=MASK, initial=0),
    close(np.max, floats(3, 0), 1, initial=-1),
    rare(np.nanmin, HOLED, 1, where=MASK, initial=1),
    rare(np.any, A, 1, out=floats(3), where=MASK),
    rare(np.all, flags(3, 4), keepdims=True, where=MASK[0]),
    close(np.argmax, A, keepdims=True),
    rare(np.argmin, A, 1, out=integers(3, dtype="i4")),
    rare(np.count_nonzero, integers(3, 4, below=2), keepdims=True),
    rare(np.count_nonzero, floats(2, 3, dtype="c8")),
    rare(np.ptp, integers(3, 4, dtype="u1"), 0, out=floats(1, 4), keepdims=True),
    rare(np.mean, integers(3, 4), 1, dtype="i2"),
    rare(np.mean, floats(3, 4, dtype="c16"), 1, where=MASK),
    rare(np.mean, floats(3, 4, dtype="f2"), 1, out=floats(3)),
    rare(np.nanmean, integers(3, 4), 1),
    close(np.var, A, 1, correction=1, keepdims=True),
    close(np.var, A, 1, mean=floats(3, 1)),
    rare(np.std, A, mean=1, where=MASK),
    rare(np.nanstd, HOLED, 1, ddof=1, mean=floats(3, 1)),
    close(np.var, floats(3, 4, dtype="c16"), 1),
    rare(np.var, floats(3, 4, dtype="c16"), 1, dtype="c16", mean=floats(3, 1, dtype="c16")),
    rare(np.var, integers(3, 4), 1, dtype="i4", where=MASK),
    rare(np.std, integers(3, 4), dtype="i4"),
    close(np.cumsum, A.T),
    close(np.cumsum, A, -1, out=floats(3, 4)),
    close(np.cumsum, floats(0, 3), 0),
    rare(np.cumprod, integers(3, 4, dtype="u1"), 0, dtype="f8"),
    close(np.cumulative_sum, A, axis=1),
    close(np.cumulative_sum, floats(0), include_initial=True),
    close(np.cumulative_prod, A, axis=-1, include_initial=True),
    rare(np.cumulative_prod, flags(4), include_initial=True, out=integers(5)),
    rare(np.cumulative_sum, SCALAR),
    Case(np.mean, floats(0)).expect(faults=[(Kind.INVALID, "mean")]),
    rare(np.sum, floats(2, dtype="f4"), initial=1e300).expect(faults=[(Kind.OVERFLOW, "cast")]),
    refused(AxisError, np.sum, A, 2),
    refused(AxisError, np.mean, SCALAR, 0),
    refused(AxisError, np.cumsum, A, 2),
    refused(TypeError, np.sum, A, [0]),
    refused(TypeError, np.sum, A, True),
    refused(TypeError, np.argmax, A, (0,)),
    refused(TypeError, np.sum, A, where=A),
    refused(TypeError, np.sum, A, initial=1j),
    refused(TypeError, np.argmax, A, 1, out=floats(3)),
    refused(TypeError, np.nanmean, A, dtype=int),
    refused(TypeError, np.nanvar, A, 1, out=integers(3)),
    refused(TypeError, np.ptp, flags(3)),
    refused(OverflowError, np.max, integers(3, dtype="i1"), initial=1000),
    refused(ValueError, np.sum, A, (0, 0)),
    refused(ValueError, np.sum, A, 1, out=floats(4)),
    refused(ValueError, np.sum, A[0], where=MASK),
    refused(ValueError, np.max, floats(0)),
    refused(ValueError, np.max, A, where=MASK),
    refused(ValueError, np.argmax, floats(0, 2), 0),
    refused(ValueError, np.var, A, ddof=1, correction=1),
    refused(ValueError, np.cumulative_sum, A),
]
