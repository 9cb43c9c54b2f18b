"""Compares a fused function with the same function run eagerly."""

import dataclasses
import sys

import numpy as np
import pytest

import safearray as sa
from safearray._core import devices
from safearray._core.defer import terms
from tests.assertions import assert_values, host

needs_local_variables = pytest.mark.skipif(
    sys.version_info < (3, 13) and terms.__file__.endswith(".py"),
    reason="the interpreted core cannot read a function's variables before Python 3.13",
)


def finish_compiling():
    devices.gpus.open(None).runtime.background.wait()


def _operands(fault):
    """As text, in which a NaN equals itself. The updates of one cell come in any order."""
    return "" if fault.op.endswith(".at") else repr(fault.operands)


def faults(x):
    return [(*dataclasses.astuple(fault)[:9], _operands(fault)) for fault in x.errors]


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
