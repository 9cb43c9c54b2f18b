"""Looks for NaN and Inf among an array's present values."""

from contextvars import copy_context
from typing import Any

import numpy as np

from safearray._core.tracked import Tracked, commit, deliver
from safearray._ir.dtypes import is_inexact, native
from safearray._ir.lowering import lower_scan
from safearray._ir.reduction import Parameters, lower_test
from safearray._status.history import CLEAN, History
from safearray._status.origin import recorded_as


def check_numerics(x: Tracked, message: str) -> None:
    if is_inexact(x._data.dtype):
        # In a context of its own, so that not even Ctrl-C can leave its name in force.
        commit([x], CLEAN, copy_context().run(_scan, x, message))


def _scan(x: Tracked, message: str) -> History:
    with recorded_as("check_numerics", message):
        return x._backend.elementwise(lower_scan(x._data.dtype), [x._data])[1]


def test_values(x: Tracked, test: np.ufunc, everywhere: bool) -> Any:
    """Whether `test` holds anywhere, or everywhere."""
    data, answer_for_nothing = x._data, np.bool(everywhere)
    reduction = lower_test(test, np.minimum if everywhere else np.maximum, native(data.dtype))
    parameters = Parameters(answer_for_nothing, answer_for_nothing)
    result, own = x._backend.reduce(reduction, [data], tuple(range(data.ndim)), parameters)
    return deliver(result, x._backend, x._register.history, own)
