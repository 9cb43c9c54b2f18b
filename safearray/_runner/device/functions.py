"""Judges CuPy's functions: each runs with its steps unchecked, and its result is then judged."""

import cmath
from functools import partial
from types import FunctionType, ModuleType
from typing import Any, Final, final

import numpy as np
from numpy.typing import NDArray

from safearray._backends.cpu.flags import quietly
from safearray._backends.protocol import Backend
from safearray._core.storage import Tracked
from safearray._core.witnesses import whole
from safearray._ir.dtypes import is_inexact
from safearray._native import Size, identity
from safearray._runner.device.arrays import (
    CUPY,
    NO_OPTIONS,
    call_settled,
    checking_backend,
    enclosed,
    flush_statement,
    settled,
)
from safearray._runner.device.cupy_api import FITTING, CupyArray, Method
from safearray._runner.device.judging import judge_result, view_of
from safearray._runner.device.repeats import Repeater
from safearray._status.activity import count_call
from safearray._status.slots import slots_of

_DEEPEST: Final[Size] = 4  # nesting, as in a linear operator that holds a sparse matrix
_MOST_WITNESSES: Final[Size] = 24  # with more inputs than this, their sum is the one witness
_OPAQUE = type, ModuleType, FunctionType, str, int, np.integer, np.dtype, type(None)
_NUMBERS = float, complex, np.inexact
# The sorts of value.
_ON_GPU: Final[Size] = 0
_ON_HOST: Final[Size] = 1
_NUMBER: Final[Size] = 2
_WITHOUT_FLOATS: Final[Size] = 3
_UNREADABLE: Final[Size] = 4
_WITH_PARTS: Final[Size] = 5
_WITH_SLOTS: Final[Size] = 6
_MOST_TYPES: Final[Size] = 1024
_sorts: dict[int, tuple[type, int]] = {}  # by the id of the type, which it keeps alive
_judges: dict[str, Repeater] = {}  # by the function's name


@final
class Inputs:
    """What a function was given, as far as that could excuse a NaN or an Inf in its result."""

    arrays: list[CupyArray]
    numbers: list[np.float64]  # a NaN or an Inf for each host input that holds one
    is_complete: bool

    def __init__(self) -> None:
        self.arrays, self.numbers, self.is_complete = [], [], True

    def add(self, value: Any, depth: Size) -> None:
        sort: Size = _sort_of(value)
        if sort == _ON_GPU:
            if is_inexact(value.dtype) and value.size:
                self.arrays.append(value)
        elif sort == _WITHOUT_FLOATS:
            return
        elif sort == _NUMBER:
            if not cmath.isfinite(value):
                self.numbers.append(np.float64("nan" if cmath.isnan(value) else "inf"))
        elif sort == _ON_HOST:
            if is_inexact(value.dtype) and not quietly(_is_finite, value):
                self.numbers.append(np.float64("nan" if quietly(_has_nan, value) else "inf"))
        elif sort == _UNREADABLE:
            self.is_complete = False
        elif depth < _DEEPEST:
            for part in _parts_of(value):
                self.add(part, depth + 1)


def _sort_of(value: object) -> Size:
    """This goes by the type, since `isinstance` may ask the value and so wake a lazy one."""
    kind = type(value)
    if kind is CUPY.ndarray:
        return _ON_GPU
    known: tuple[type, int] | None = _sorts.get(identity(kind))
    if known is None:
        if len(_sorts) >= _MOST_TYPES:
            _sorts.clear()
        known = _sorts[identity(kind)] = kind, _sort_of_type(kind)
    return known[1]


def _sort_of_type(kind: type) -> int:
    for bases, sort in (
        (CUPY.ndarray, _ON_GPU),
        (_OPAQUE, _WITHOUT_FLOATS),
        (_NUMBERS, _NUMBER),
        (np.ndarray, _ON_HOST),
        (Tracked, _UNREADABLE),
    ):
        if issubclass(kind, bases):
            return sort
    if hasattr(kind, "__cuda_array_interface__"):
        return _UNREADABLE
    return _WITH_SLOTS if hasattr(kind, "__slots__") else _WITH_PARTS


def _is_finite(values: NDArray[Any]) -> bool:
    return bool(np.isfinite(np.asarray(values)).all())


def _has_nan(values: NDArray[Any]) -> bool:
    return bool(np.isnan(np.asarray(values)).any())


def _parts_of(value: Any) -> Any:
    """The items or attributes of a value, read without running any of its code."""
    if issubclass(type(value), (list, tuple)):
        return value
    if type(value) is dict:
        return list(value.values())
    parts = list(slots_of(value, Tracked).values()) if _sort_of(value) == _WITH_SLOTS else []
    try:
        return parts + list(object.__getattribute__(value, "__dict__").values())
    except AttributeError:
        return parts


def _fitted_parts(interpolator: object) -> list[object]:
    """An array with no axes is left out, since it is a setting, such as a `fill_value` of NaN."""
    return [x for x in _parts_of(interpolator) if type(x) is not CUPY.ndarray or x.ndim]


def _results_in(result: object, found: list[CupyArray], depth: Size) -> None:
    if isinstance(result, CUPY.ndarray):
        if is_inexact(result.dtype) and result.size:
            found.append(result)
    elif isinstance(result, (list, tuple)):
        for part in result if depth < 2 else ():
            _results_in(part, found, depth + 1)
    elif type(result).__module__.startswith("cupyx.scipy.sparse"):
        _results_in(getattr(result, "__dict__", NO_OPTIONS).get("data"), found, depth)
    elif type(result).__module__.startswith(FITTING):
        _results_in(_fitted_parts(result), found, depth)


class Handler:
    """Takes the calls of one of CuPy's functions or methods."""

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        return self.run(args, kwargs)

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
        raise NotImplementedError


class Judged(Handler):
    """Lets CuPy run a function, and judges its result by its inputs."""

    real: Method
    _name: str | None  # None for `__call__`, whose faults take the name of its object's class
    _outputs: list[tuple[int, str]]  # the position and name of each parameter that it writes to
    _overwriting: list[tuple[int, str]]  # the same for its flags, such as `overwrite_x`
    _defaults: list[float]  # its defaults that are not finite, such as a `fill_value` of NaN

    def __init__(
        self, real: Method, name: str | None, parameters: list[str], defaults: list[object]
    ) -> None:
        self.real, self._name, self._outputs, self._overwriting = real, name, [], []
        for position in range(len(parameters)):
            parameter = parameters[position]
            if parameter in ("out", "output"):
                self._outputs.append((position, parameter))
            elif parameter.startswith("overwrite"):
                self._overwriting.append((position, parameter))
        self._defaults = [x for x in defaults if type(x) is float and not cmath.isfinite(x)]

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
        backend = checking_backend()
        if backend is None:
            return call_settled(self.real, args, kwargs)
        args = tuple([settled(value) for value in args])
        if kwargs:
            kwargs = {name: settled(value) for name, value in kwargs.items()}
        flush_statement()
        inputs, written = self._inputs(args, kwargs)
        sums = [_sum_of(x) for x in inputs.arrays if written and _shares_memory(x, written)]
        result = enclosed(self.real, args, kwargs)
        results: list[CupyArray] = []
        _results_in(self.made_by(args, kwargs, result), results, 0)
        if results and inputs.is_complete:
            others = [x for x in inputs.arrays if not (written and _shares_memory(x, written))]
            name = type(args[0]).__name__ if self._name is None else self._name
            _judge(backend, results, others, sums, inputs.numbers, name)
        return result

    def made_by(self, args: tuple[Any, ...], kwargs: dict[str, Any], result: object) -> object:
        return result

    def _inputs(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Inputs, list[Any]]:
        """Return a call's inputs, and the arrays that it may write to."""
        inputs = Inputs()
        written: list[CupyArray] = []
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


class Constructor(Judged):
    """Judges an `__init__` by the arrays that it leaves in its object."""

    def made_by(self, args: tuple[Any, ...], kwargs: dict[str, Any], result: object) -> object:
        return _fitted_parts(args[0])


class Evaluation(Judged):
    """Judges a method of an interpolator that fills in NaN where it may not extrapolate."""

    _position: Size  # of the parameter `extrapolate`

    def __init__(
        self, real: Method, name: str | None, parameters: list[str], defaults: list[object]
    ) -> None:
        Judged.__init__(self, real, name, parameters, defaults)
        self._position = parameters.index("extrapolate")

    def made_by(self, args: tuple[Any, ...], kwargs: dict[str, Any], result: object) -> object:
        asked = args[self._position] if self._position < len(args) else kwargs.get("extrapolate")
        setting = getattr(args[0], "extrapolate", None) if asked is None and args else asked
        if isinstance(setting, (int, np.bool_)) and not setting and type(result) is CUPY.ndarray:
            return enclosed(_without_nan, (result,))
        return result


def _without_nan(array: NDArray[Any]) -> object:
    """NumPy hands these calls on to CuPy."""
    return np.where(np.isnan(array), 0, array)


def _shares_memory(array: CupyArray, others: list[CupyArray]) -> bool:
    memory = array.data.mem
    for other in others:
        if other.data.mem is memory:
            return True
    return False


def _sum_of(array: CupyArray) -> Any:
    """An array's sum, a small stand-in for it that is finite only if the array is."""
    return enclosed(array.sum, ())


def _judge(
    backend: Backend,
    results: list[CupyArray],
    given: list[CupyArray],
    sums: list[CupyArray],
    numbers: list[np.float64],
    name: str,
) -> None:
    results = [x for x in results if not _shares_memory(x, given)]  # a view computes nothing
    if not results:
        return
    arrays = given + sums
    if len(arrays) > _MOST_WITNESSES:
        arrays = [enclosed(sum, ([_sum_of(x) for x in arrays],))]
    count_call()
    for result in results:
        if numbers:
            _judge_one(name, numbers, backend, (*arrays, result), None)
        else:
            if name not in _judges:
                _judges[name] = Repeater(partial(_judge_one, name, []), False, False)
            repeater: Repeater = _judges[name]
            repeater.run(backend, (*arrays, result))


def _judge_one(
    name: str, numbers: list[np.float64], backend: Backend, arrays: tuple[object, ...], _: object
) -> object:
    """Judge the last of `arrays` by the others and by `numbers`."""
    views = [view_of(x, backend) for x in arrays]
    if not [view for view in views if view is None]:
        judge_result(backend, views[-1], [whole(view) for view in views[:-1]] + numbers, name)
    return arrays[-1]
