"""Casts, copies and fills, by our kernels."""

from math import copysign
from typing import Any

import numpy as np

from safearray._backends.protocol import Backend, MapPlan
from safearray._core.bind import require_broadcast
from safearray._core.plans import Conversion, as_detected
from safearray._ir.as_cupy import lower_copy
from safearray._ir.dtypes import View
from safearray._ir.program import Program
from safearray._runner.device.arrays import CUPY, as_operand, launch_deferred
from safearray._runner.device.judging import record
from safearray._runner.device.repeats import is_being_taped, new_tag, repeated
from safearray._status.activity import count_call

_TAG = new_tag(True, True)
_numbers: dict[Any, None] = dict.fromkeys([bool, int, float, np.float32, np.float64])
_NO_OPTIONS: dict[str, Any] = {}
_unchecked_plans: dict[tuple[Backend, Program], MapPlan] = {}


def copy_into(backend: Backend, source: Any, target: Any) -> bool:
    """From an array or a number. False if that is left to CuPy."""
    if type(source) is not CUPY.ndarray:
        if type(source) not in _numbers:
            return False
        if not source and copysign(1, source) < 0:  # CuPy drops the sign, for some layouts
            return False
    launch_deferred()
    return repeated(backend, _TAG, (source, target), _NO_OPTIONS, _copy) is not None


def _copy(backend: Backend, args: tuple[Any, ...], _: Any) -> Any:
    source, target = args
    if type(target) is not CUPY.ndarray:
        return None
    is_array: bool = type(source) is CUPY.ndarray
    # What cannot fault is ours only to be repeated, since the first time CuPy is as quick.
    if not is_being_taped() and (not is_array or source.dtype == target.dtype):
        return None
    x, view = as_operand(target, backend), _view_of(source, target.dtype, backend)
    if x is None or view is None or (is_array and view.dtype.kind == x._form.dtype.kind == "b"):
        return None
    program = as_detected(lower_copy(view.dtype, x._form.dtype))
    if program.discards_imaginary or not (program.checks or is_being_taped()):  # CuPy warns
        return None
    try:
        require_broadcast(view.shape, x._form.shape)
        if program.checks:
            count_call()
        record(_plan(backend, program).run([view], [x._form], None, "K").history)
    except ValueError:
        return None
    return target


def _view_of(source: Any, dtype: Any, backend: Backend) -> View:
    if type(source) is CUPY.ndarray:
        x = as_operand(source, backend)
        return None if x is None else x._form
    try:
        return Conversion(0, dtype).plainly(source)
    except OverflowError:
        return None


def _plan(backend: Backend, program: Program) -> MapPlan:
    """Nobody waits for a kernel to be compiled that only saves time."""
    if program.checks:
        return backend.map_plan(program)
    plan: MapPlan | None = _unchecked_plans.get((backend, program))
    if plan is None:
        plan = _unchecked_plans[backend, program] = backend.new_map_plan(program)
        plan.stop_waiting()
    return plan
