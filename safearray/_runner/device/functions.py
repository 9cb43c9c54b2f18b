"""One of CuPy's functions: CuPy runs it with its steps unchecked, and then its result is judged."""

import cmath
from functools import partial
from types import FunctionType, ModuleType
from typing import Any, Final, final

import numpy as np

from safearray._backends.cpu.flags import quietly
from safearray._backends.protocol import Backend
from safearray._core.storage import Tracked
from safearray._core.witnesses import whole
from safearray._ir.dtypes import is_inexact
from safearray._native import Size
from safearray._runner.device.arrays import (
    CUPY,
    call_settled,
    checking_backend,
    enclosed,
    launch_deferred,
    settled,
)
from safearray._runner.device.judging import judge_result, view_of
from safearray._runner.device.repeats import new_tag, repeated
from safearray._status.activity import count_call

_DEEPEST: Final[Size] = 4  # lists and objects, as in an operator that holds a sparse matrix
_MOST_WITNESSES: Final[Size] = 24  # beyond which their sums stand for them
_OPAQUE: Any = type, ModuleType, FunctionType, str, int, np.integer, np.dtype, type(None)
_NUMBERS: Any = float, complex, np.inexact
_NO_OPTIONS: dict[str, Any] = {}
_JUDGES: dict[str, tuple[int, Any]] = {}  # by the function's name: what `repeated` takes


@final
class Inputs:
    """What a function was given, as far as that could excuse a NaN or an Inf in its result."""

    arrays: list[Any]
    numbers: list[Any]  # those on the host that are not finite
    is_complete: bool

    def __init__(self) -> None:
        self.arrays, self.numbers, self.is_complete = [], [], True

    def add(self, value: Any, depth: Size) -> None:
        kind = type(value)  # `isinstance` may ask the value, which would wake a lazy one
        if issubclass(kind, CUPY.ndarray):
            if is_inexact(value.dtype) and value.size:
                self.arrays.append(value)
        elif issubclass(kind, _OPAQUE):
            return
        elif issubclass(kind, _NUMBERS):
            if not cmath.isfinite(value):
                self.numbers.append(np.float64("nan" if cmath.isnan(value) else "inf"))
        elif issubclass(kind, np.ndarray):
            if is_inexact(value.dtype) and not quietly(_is_finite, value):
                self.numbers.append(np.float64("nan" if quietly(_has_nan, value) else "inf"))
        elif issubclass(kind, Tracked) or hasattr(kind, "__cuda_array_interface__"):
            self.is_complete = False
        elif depth < _DEEPEST:
            for part in _parts_of(value):
                self.add(part, depth + 1)


def _is_finite(values: Any) -> bool:
    return bool(np.isfinite(np.asarray(values)).all())


def _has_nan(values: Any) -> bool:
    return bool(np.isnan(np.asarray(values)).any())


def _parts_of(value: Any) -> Any:
    """Without running any code of the object's."""
    if issubclass(type(value), (list, tuple)):
        return value
    if type(value) is dict:
        return list(value.values())
    try:
        return list(object.__getattribute__(value, "__dict__").values())
    except AttributeError:
        return ()


def _results_in(result: Any, found: list[Any], depth: Size) -> None:
    if isinstance(result, CUPY.ndarray):
        if is_inexact(result.dtype) and result.size:
            found.append(result)
    elif isinstance(result, (list, tuple)):
        for part in result if depth < 2 else ():
            _results_in(part, found, depth + 1)
    elif type(result).__module__.startswith("cupyx.scipy.sparse"):
        _results_in(getattr(result, "__dict__", _NO_OPTIONS).get("data"), found, depth)


class Handler:
    """Stands behind one function or method."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.run(args, kwargs)

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError


class Judged(Handler):
    real: Any
    _name: Any  # None for a method that is named after its object, such as `__call__`
    _outputs: list[tuple[int, str]]  # the position and name of each parameter that it writes to
    _overwriting: list[tuple[int, str]]  # those of its flags such as `overwrite_x`
    _defaults: list[Any]  # that are not finite, as for the value outside an interpolator's grid

    def __init__(self, real: Any, name: Any, parameters: list[str], defaults: list[Any]) -> None:
        self.real, self._name, self._outputs, self._overwriting = real, name, [], []
        for position in range(len(parameters)):
            parameter = parameters[position]
            if parameter in ("out", "output"):
                self._outputs.append((position, parameter))
            elif parameter.startswith("overwrite"):
                self._overwriting.append((position, parameter))
        self._defaults = [x for x in defaults if type(x) is float and not cmath.isfinite(x)]

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        backend = checking_backend()
        if backend is None:
            return call_settled(self.real, args, kwargs)
        args = tuple([settled(value) for value in args])
        if kwargs:
            kwargs = {name: settled(value) for name, value in kwargs.items()}
        launch_deferred()
        inputs, written = self._inputs(args, kwargs)
        sums = [_sum_of(x) for x in inputs.arrays if written and _shares_memory(x, written)]
        result = enclosed(self.real, args, kwargs)
        results: list[Any] = []
        _results_in(result, results, 0)
        if results and inputs.is_complete:
            others = [x for x in inputs.arrays if not (written and _shares_memory(x, written))]
            name = type(args[0]).__name__ if self._name is None else self._name
            _judge(backend, results, others, sums, inputs.numbers, name)
        return result

    def _inputs(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Inputs, list[Any]]:
        """Also the arrays that the call may write to."""
        inputs = Inputs()
        written: list[Any] = []
        positional, named = list(args), kwargs.copy()
        for position, name in self._outputs:
            out = positional[position] if position < len(args) else named.pop(name, None)
            if isinstance(out, CUPY.ndarray):
                written.append(out)
                if position < len(args):
                    positional[position] = None
        for value in [*positional, *named.values(), *self._defaults]:
            inputs.add(value, 0)
        for position, name in self._overwriting:
            if (args[position] if position < len(args) else kwargs.get(name)) is True:
                written += inputs.arrays
        return inputs, written


def _shares_memory(array: Any, others: list[Any]) -> bool:
    memory = array.data.mem
    for other in others:
        if other.data.mem is memory:
            return True
    return False


def _sum_of(array: Any) -> Any:
    """It is finite only if the array is, and takes no room."""
    return enclosed(array.sum, (), _NO_OPTIONS)


def _judge(
    backend: Backend,
    results: list[Any],
    given: list[Any],
    sums: list[Any],
    numbers: list[Any],
    name: str,
) -> None:
    results = [x for x in results if not _shares_memory(x, given)]  # a view computes nothing
    if not results:
        return
    arrays = given + sums
    if len(arrays) > _MOST_WITNESSES:
        arrays = [enclosed(sum, ([_sum_of(x) for x in arrays],), _NO_OPTIONS)]
    count_call()
    for result in results:
        if numbers:
            _judge_one(name, numbers, backend, (*arrays, result), _NO_OPTIONS)
        else:
            tag, general = _JUDGES.get(name) or _JUDGES.setdefault(name, _judge_named(name))
            repeated(backend, tag, (*arrays, result), _NO_OPTIONS, general)


def _judge_named(name: str) -> tuple[int, Any]:
    return new_tag(False, False), partial(_judge_one, name, [])


def _judge_one(name: str, numbers: list[Any], backend: Backend, arrays: Any, _: Any) -> Any:
    """The last array is the result."""
    views = [view_of(x, backend) for x in arrays]
    if not [view for view in views if view is None]:
        judge_result(backend, views[-1], [whole(view) for view in views[:-1]] + numbers, name)
    return arrays[-1]
