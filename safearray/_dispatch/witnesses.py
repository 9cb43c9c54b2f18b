"""Checks by value what a library has computed, with no wait.

A witness stands for the inputs behind some results: NaN if they held a NaN, otherwise Inf if they
held an Inf, and otherwise finite. So an array is its own witness, element for element.
"""

from collections.abc import Callable, Sequence

import numpy as np

from safearray._cpu.flags import quietly
from safearray._cpu.verdicts import all_finite
from safearray._dispatch.devices import CPU, Backend
from safearray._ops.dtypes import Raw, Shape, is_inexact, native
from safearray._ops.lowering import lower_judgement
from safearray._ops.reduction import Parameters, lower_witness
from safearray._ops.rules import Family
from safearray._status.history import CLEAN, History

_FINITE = np.float32(0)


def witness(backend: Backend, data: Raw, axes: Shape) -> Raw:
    """The witness of `data` along some sorted, non-negative axes, which are dropped."""
    if not is_inexact(data.dtype):
        return _FINITE
    reduction = lower_witness(native(data.dtype))
    return backend.reduce(reduction, [data], axes, Parameters(_FINITE, _FINITE))[0]


def judge(
    backend: Backend, result: Raw, witnesses: Callable[[], Sequence[Raw]], family: Family, op: str
) -> History:
    """The faults in `result`, by the rule `Family.SUM` or `Family.LIBRARY`.

    The witnesses broadcast to the result. The CPU asks for them only if the result is suspect.
    """
    if not is_inexact(result.dtype) or (backend is CPU and quietly(all_finite, result)):
        return CLEAN
    inputs = [result, *(each for each in witnesses() if is_inexact(each.dtype))]
    program = lower_judgement(family, op, *(each.dtype for each in inputs))
    return backend.elementwise(program, inputs)[1]
