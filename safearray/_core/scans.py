"""Looks for NaN and Inf among an array's present values."""

from contextvars import copy_context
from typing import Any

import numpy as np

from safearray._core.commit import commit, result_of
from safearray._core.creation import adopt
from safearray._core.storage import Tracked
from safearray._ir.dtypes import is_inexact, native
from safearray._ir.lowering import lower_scan
from safearray._ir.reduction import Parameters, lower_test
from safearray._status.history import CLEAN, History
from safearray._status.policy import recorded_as


def check_numerics(x: Any, message: str) -> None:
    if is_inexact(x.dtype):
        # In a context of its own, so that not even Ctrl-C can leave its name in force.
        commit((x,), CLEAN, copy_context().run(_scan, adopt(x), message))


def _scan(x: Tracked, message: str) -> History:
    with recorded_as("check_numerics", message):
        return (
            x._backend.map_plan(lower_scan(x._view.dtype)).run([x._view], None, None, "K").history
        )


def test_values(x: Tracked, test: np.ufunc, everywhere: bool) -> Any:
    """Whether `test` holds anywhere, or everywhere."""
    data, answer_for_nothing = x._view, np.bool(everywhere)
    reduction = lower_test(test, np.minimum if everywhere else np.maximum, native(data.dtype))
    parameters = Parameters(answer_for_nothing, answer_for_nothing)
    made = x._backend.reduce_plan(reduction).run([data], tuple(range(data.ndim)), parameters)
    return result_of(made.result, x._backend, x._storage.history, made.history)
