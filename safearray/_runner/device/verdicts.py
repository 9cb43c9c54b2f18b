"""Has CuPy run a ufunc, and then applies the op's rule to the operands and the result."""

from functools import partial
from typing import Any, final

import numpy as np

from safearray._backends.protocol import Backend
from safearray._core.storage import Tracked
from safearray._ir.as_cupy import lower_verdict
from safearray._ir.dtypes import SCALAR_TYPES, View
from safearray._native import Size
from safearray._runner.device.arrays import CUPY, call_settled, enclosed, launch_deferred, settled
from safearray._runner.device.judging import run_check, view_of
from safearray._runner.device.repeats import new_tag, repeated
from safearray._status.activity import count_call


@final
class Verdicts:
    """On the calls of one ufunc."""

    _real: Any
    _name: str
    _inputs: Size
    _tag: int
    _general: Any

    def __init__(self, real: Any, name: str, inputs: Size) -> None:
        self._real, self._name, self._inputs = real, name, inputs
        self._tag, self._general = new_tag(True, False), partial(_verdict, name)

    def run(self, backend: Backend, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        args = tuple([settled(value) for value in args])
        if len(args) == self._inputs and not kwargs:
            result = enclosed(self._real, args, kwargs)
            first = result[0] if type(result) is tuple else result
            repeated(backend, self._tag, (*args, first), kwargs, self._general)
            return result
        kwargs = {name: settled(value) for name, value in kwargs.items()}
        views = _views_of(args[: self._inputs], backend)
        if views is None:
            return call_settled(self._real, args, kwargs)
        out = args[self._inputs] if len(args) > self._inputs else kwargs.get("out")
        target = view_of(out[0] if type(out) is tuple and out else out, backend)
        if target is not None:
            launch_deferred()
            if (
                lower_verdict(self._name, tuple([view.dtype for view in views]), target.dtype)
                is not None
            ):
                try:
                    views = [_apart(backend, view, target) for view in views]
                except MemoryError:
                    CUPY.note_unseen(
                        f"{self._name} in place, with no memory for a copy of its operand"
                    )
                    return enclosed(self._real, args, kwargs)
        result = enclosed(self._real, args, kwargs)
        first = view_of(result[0] if type(result) is tuple else result, backend)
        _check(self._name, backend, views, first, view_of(kwargs.get("_where"), backend))
        return result


def _verdict(name: str, backend: Backend, args: tuple[Any, ...], _: Any) -> Any:
    """On a call's inputs and its result, which is the last of `args`."""
    views = _views_of(args[:-1], backend)
    if views is not None:
        _check(name, backend, views, view_of(args[-1], backend), None)
    return args[-1]


def _check(name: str, backend: Backend, inputs: list[View], result: View, mask: View) -> None:
    if result is not None and result.size and _has_array(inputs):
        program = lower_verdict(name, tuple([view.dtype for view in inputs]), result.dtype)
        if program is not None:
            count_call()
            run_check(backend, program, [*inputs, result], mask)


def _views_of(values: tuple[Any, ...], backend: Backend) -> list[View] | None:
    views = [view_of(_as_cupys(value, backend), backend) for value in values]
    return None if [view for view in views if view is None] else views


def _as_cupys(value: Any, backend: Backend) -> Any:
    """CuPy's ufuncs also take other libraries' arrays. A SafeArray checks its calls itself."""
    if isinstance(value, (CUPY.ndarray, Tracked)) or type(value) in SCALAR_TYPES:
        return value
    return backend.xp.asarray(value) if hasattr(value, "__cuda_array_interface__") else value


def _has_array(views: list[View]) -> bool:
    for view in views:
        if not isinstance(view, np.generic):
            return True
    return False


def _apart(backend: Backend, view: View, target: View) -> View:
    """The verdict needs an operand as it was."""
    is_lost: bool = not isinstance(view, np.generic) and backend.overlaps(view, target)
    return backend.copy(view, "K") if is_lost else view
