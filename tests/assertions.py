"""Comparisons of a SafeArray's values and register with what is expected."""

from dataclasses import fields

import numpy as np

import safearray as sa
from tests.reference import Expected
from tests.samples import finfo


def host(x):
    """The values of a SafeArray, as a NumPy array."""
    assert isinstance(x, sa.SafeArray)
    return x.to_device("cpu").unwrap()


def report(x):
    """The register as (kind, op, count, index) tuples, oldest first."""
    return [(fault.kind, fault.op, fault.count, fault.index) for fault in x.errors]


def assert_faults(x, expected):
    names = [field.name for field in fields(Expected)]
    got = [Expected(*(getattr(fault, name) for name in names)) for fault in x.errors]
    assert got == expected, f"\n     got {got}\nexpected {expected}"


def _parts(array):
    wide = array.astype(np.complex128)
    return np.stack([wide.real, wide.imag])


def _matches(got, expected, ulps, floor, signed_zeros):
    if expected.dtype.kind in "biu":
        return got == expected
    info = finfo(expected.dtype)
    got, expected = _parts(got), _parts(expected)
    same = (got == expected) | (np.isnan(got) & np.isnan(expected))
    if ulps:
        larger_part = np.where(np.isfinite(expected), abs(expected), 0).max(axis=0, initial=floor)
        ulp = np.maximum(larger_part * float(info.eps), float(info.smallest_subnormal))
        same |= abs(got - expected) <= ulps * ulp
        # C leaves the sign of a complex infinity open when the other part is NaN.
        same |= np.isnan(expected[::-1]) & np.isinf(expected) & np.isinf(got)
    elif signed_zeros:
        same &= (expected != 0) | (np.signbit(got) == np.signbit(expected))
    return same.all(axis=0)


def assert_values(x, expected, *, ulps=0, floor=0, signed_zeros=True, inputs=()):
    """Compare shape and values, and dtype too unless `expected` is a list or a Python scalar.

    Any NaN equals any NaN. A complex ulp is that of the larger part, and no ulp is less than that
    of `floor`. `inputs` are only printed.
    """
    got = host(x)
    if not isinstance(expected, np.ndarray | np.generic):
        expected = np.array(expected, got.dtype)
    assert (x.shape, x.dtype) == (expected.shape, expected.dtype), (x.shape, x.dtype)
    with np.errstate(all="ignore"):
        wrong = np.argwhere(~_matches(got, np.asarray(expected), ulps, floor, signed_zeros))
    lines = [
        f"at {index}: {[np.broadcast_to(i, got.shape).item(index) for i in inputs]} "
        f"gave {got.item(index)}, expected {expected.item(index)}"
        for index in map(tuple, wrong[:8].tolist())
    ]
    assert not lines, "\n".join([f"{len(wrong)} of {got.size} values differ", *lines])


def assert_clean(x, expected, **tolerance):
    assert_values(x, expected, **tolerance)
    assert report(x) == [], x.errors


def assert_outputs(result, expected, **tolerance):
    """Compare a ufunc's result, one array or several, with `reference.elementwise`'s."""
    outputs, faults = expected
    for x, values in zip(result if isinstance(result, tuple) else [result], outputs, strict=True):
        assert_values(x, values, **tolerance)
        assert_faults(x, faults)
