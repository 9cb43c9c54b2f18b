"""Has CuPy run a ufunc, and then applies the op's rule to the operands and the result."""

from functools import partial
from typing import Any, final

import numpy as np

from safearray._backends.protocol import Backend
from safearray._core.plans import Key
from safearray._core.storage import Tracked
from safearray._ir.as_cupy import lower_verdict
from safearray._ir.dtypes import SCALAR_TYPES, View
from safearray._ir.program import Program
from safearray._native import Size
from safearray._runner.device.arrays import CUPY, enclosed, flush_statement, settled
from safearray._runner.device.cupy_api import Method
from safearray._runner.device.judging import run_check, view_of
from safearray._runner.device.repeats import Repeater
from safearray._status.activity import count_call

_scalar_types: dict[type, None] = dict.fromkeys(SCALAR_TYPES)


@final
class Verdicts:
    """Runs and checks the calls of one ufunc that are left to CuPy."""

    _real: Method
    _name: str
    _inputs: Size
    _repeater: Repeater
    _kinds: Key  # the operands' dtypes or types, then the output's. Each `plan` says if they fault.

    def __init__(self, real: Method, name: str, inputs: Size) -> None:
        self._real, self._name, self._inputs, self._kinds = real, name, inputs, Key(None, None)
        self._repeater = Repeater(partial(_verdict, name, inputs), True, False)

    def run(self, backend: Backend, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
        args = tuple([settled(value) for value in args])
        if kwargs:
            kwargs = {name: settled(value) for name, value in kwargs.items()}
        inputs = args[: self._inputs]
        outs = args[self._inputs :] or kwargs.get("out")
        if outs is None and self._name == "round" and type(args[-1]) is int and not args[-1]:
            return enclosed(self._real, args, kwargs)  # with no decimals, nothing is scaled
        if outs is not None:
            flush_statement()
            outs = outs if type(outs) is tuple and outs else (outs,)
            if not self._may_fault(backend, inputs, outs[0]):
                return enclosed(self._real, args, kwargs)
            try:
                for out in outs:
                    inputs = _safe_from(backend, inputs, out)
            except MemoryError:
                CUPY.note_unseen(f"{self._name} in place, with no memory for a copy of its operand")
                return enclosed(self._real, args, kwargs)
        result = enclosed(self._real, args, kwargs)
        first, mask = result[0] if type(result) is tuple else result, kwargs.get("_where")
        self._repeater.run(backend, (*inputs, first) if mask is None else (*inputs, mask, first))
        return result

    def _may_fault(self, backend: Backend, inputs: tuple[Any, ...], out: Any) -> bool:
        """False only if no such call has a verdict, whatever its values."""
        key: Key = self._kinds
        for value in (*inputs, out):
            if type(value) is not CUPY.ndarray and type(value) not in _scalar_types:
                return True
            key = key.then(value.dtype if type(value) is CUPY.ndarray else type(value))
        if key.plan is None:
            views = _views_of((*inputs, out), backend)
            if views is None:
                return True
            key.plan = _program_for(self._name, views[:-1], views[-1]) is not None
        return bool(key.plan)


def _verdict(
    name: str, inputs: Size, backend: Backend, args: tuple[object, ...], _: object
) -> object:
    """Check a ufunc's result. `args` has the inputs, then any mask, and then the result."""
    views, result = _views_of(args[:inputs], backend), view_of(args[-1], backend)
    if views is not None and result is not None and result.size:
        program = _program_for(name, views, result)
        if program is not None:
            count_call()
            mask = view_of(args[inputs], backend) if len(args) > inputs + 1 else None
            run_check(backend, program, [*views, result], mask)
    return args[-1]


def _program_for(name: str, inputs: list[View], result: View) -> Program | None:
    if not _has_array(inputs):
        return None
    return lower_verdict(name, tuple([view.dtype for view in inputs]), result.dtype)


def _views_of(values: tuple[Any, ...], backend: Backend) -> list[View] | None:
    views = [view_of(_as_cupys(value, backend), backend) for value in values]
    return None if [view for view in views if view is None] else views


def _as_cupys(value: object, backend: Backend) -> object:
    """Convert another library's GPU array, as CuPy would. A SafeArray checks its own calls."""
    if isinstance(value, (CUPY.ndarray, Tracked)) or type(value) in SCALAR_TYPES:
        return value
    return backend.xp.asarray(value) if hasattr(value, "__cuda_array_interface__") else value


def _has_array(views: list[View]) -> bool:
    for view in views:
        if not isinstance(view, np.generic):
            return True
    return False


def _safe_from(backend: Backend, inputs: tuple[Any, ...], out: object) -> tuple[Any, ...]:
    """Copy each operand that writing to `out` would change, since the verdict needs it."""
    target, kept = view_of(out, backend), []
    for value in inputs:
        value = _as_cupys(value, backend)
        view = view_of(value, backend) if isinstance(value, CUPY.ndarray) else None
        is_lost: bool = view is not None and target is not None and backend.overlaps(view, target)
        kept.append(backend.owning_array(backend.copy(view, "C")) if is_lost else value)
    return tuple(kept)
