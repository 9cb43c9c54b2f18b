"""Compares a fused function with the same function run eagerly."""

import dataclasses

import numpy as np

import safearray as sa
from tests.assertions import assert_values, host


def faults(x):
    return [dataclasses.astuple(fault)[:9] for fault in x.errors]


def placed(device, args):
    return [sa.asarray(x, device=device, copy=True) if type(x) is np.ndarray else x for x in args]


def flattened(results):
    return list(results) if isinstance(results, tuple | list) else [results]


def assert_fused_equals_eager(device, function, *args, ulps=0, **kwargs):
    """Compare the results and the arguments afterwards. Returns the fused results."""
    eager_args, fused_args = placed(device, args), placed(device, args)
    eager = function(*eager_args, **kwargs)
    fused = sa.fuse(function)(*fused_args, **kwargs)
    pairs = zip([*flattened(fused), *fused_args], [*flattened(eager), *eager_args], strict=True)
    for got, expected in pairs:
        if isinstance(expected, sa.SafeArray):
            assert_values(got, host(expected), ulps=ulps, signed_zeros=False)
            assert faults(got) == faults(expected), f"\n{got.errors}\nexpected\n{expected.errors}"
            assert got.device == expected.device
        else:
            assert got == expected
    return fused
