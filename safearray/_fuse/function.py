"""The decorator, and its cache of traces."""

import functools
import operator
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import MethodType
from typing import Any, NamedTuple, overload

import numpy as np

import safearray._fuse.operations  # noqa: F401
from safearray._backends.protocol import Backend
from safearray._core.bind import SCALAR_TYPES, unwrap
from safearray._core.commit import result_of
from safearray._core.creation import adopt, from_literal
from safearray._core.devices import CPU
from safearray._core.storage import Tracked
from safearray._fuse.arguments import Arguments, is_array, is_number, rebuilt
from safearray._fuse.execution import Executable
from safearray._fuse.graph import Value
from safearray._fuse.repeat import repeater
from safearray._fuse.scalars import Scalar, Tape
from safearray._fuse.surroundings import Surroundings
from safearray._fuse.trace import ACTIVE, Trace, refusal
from safearray._fuse.tracer import Tracer, apply_ufunc, cast, value_of
from safearray._status.errstate import must_wait
from safearray._status.history import CLEAN, merge
from safearray._status.policy import current_policy
from safearray._status.reactions import as_one_operation, insistently
from safearray._status.settings import settings_of

_MOST_KEYS = 256
_MOST_VARIANTS = 8
_form = operator.attrgetter("dtype", "shape", "strides")


@dataclass(frozen=True)
class _Slot:
    """What stands for a returned tracer or scalar: its list, and its number there."""

    kind: int
    number: int


_RESULT, _ARGUMENT, _SCALAR = range(3)


class _Variant(NamedTuple):
    executable: Executable
    surroundings: Surroundings
    returned: Any
    shapes: Any  # of the arrays, if the trace holds for those alone
    settings: Any  # the caller's, if the function builds its own on them
    waits: bool  # for its own settings

    @property
    def repeatable(self) -> bool:
        is_steady = self.settings is None and not self.surroundings.volatile
        return is_steady and self.returned == _Slot(_RESULT, 0)


class Fused:
    """A function that `fuse` has wrapped."""

    def __init__(self, function: Callable[..., Any], kernel_name: str | None) -> None:
        functools.update_wrapper(self, function, updated=())
        self.__wrapped__ = function
        self.name = kernel_name or getattr(function, "__name__", type(function).__name__)
        self._by_pattern: dict[Any, list[_Variant]] = {}
        self._by_key: dict[Any, list[_Variant]] = {}  # the same lists, found with less work
        self._repeaters: dict[Any, Any] = {}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        # The hot path, for SafeArrays and real scalars in forms that have been seen before.
        backend: Any = None
        key: list[Any] = [*kwargs]
        raws, scalars, inherited = [], [], CLEAN
        for x in (*args, *kwargs.values()) if kwargs else args:
            if isinstance(x, Tracked):
                backend = x._backend
                key += backend, _form(x._view)
                raws.append(x._view)
                if (history := x._storage.history) is not CLEAN:
                    inherited = merge(inherited, history)
            elif type(x) in SCALAR_TYPES:
                key.append(type(x))
                scalars.append(x)
            else:
                return self._call(args, kwargs, None)
        if known := self._repeaters.get(repeat_key := tuple(key)):
            repeat, are_unchanged = known
            if are_unchanged() and (outcome := repeat(raws, scalars)):
                return result_of(outcome.result, backend, inherited, outcome.history)
        return self._call(args, kwargs, repeat_key)

    def _call(self, args: Any, kwargs: Any, repeat_key: Any) -> Any:
        if ACTIVE.get() is not None:  # called from another fused function
            return self.__wrapped__(*args, **kwargs)
        arguments = Arguments(args, kwargs)
        variants = self._by_key.get(tuple(arguments.key))
        if variants is None:
            variants = self._find_variants(arguments)
        for variant in variants:
            if _serves(variant, arguments) and (
                bound := variant.executable.bind(arguments.scalars)
            ):
                break
        else:
            variant = _trace(self.__wrapped__, args, kwargs, arguments)
            bound = variant.executable.bind(arguments.scalars)
            if not variant.surroundings.volatile:
                variants[:] = [variant, *variants[: _MOST_VARIANTS - 1]]
        result = _run(variant, bound, arguments)
        is_distinct = len(arguments.arrays) + len(arguments.scalars) == len(args) + len(kwargs)
        if repeat_key is not None and is_distinct:
            self._remember(repeat_key, variant, arguments)
        return result

    def _remember(self, repeat_key: Any, variant: _Variant, arguments: Arguments) -> None:
        if not variant.repeatable or not all(x.ndim for x in arguments.arrays):
            return
        backend, raws, _ = unwrap(arguments.arrays)
        if raws and (repeat := repeater(variant.executable, backend, raws, arguments.scalars)):
            if len(self._repeaters) >= _MOST_KEYS:
                self._repeaters.clear()
            self._repeaters[repeat_key] = repeat, variant.surroundings.are_unchanged

    def _find_variants(self, arguments: Arguments) -> list[_Variant]:
        if len(self._by_pattern) >= _MOST_KEYS:
            self.clear_cache()
        if len(self._by_key) >= _MOST_KEYS:
            self._by_key.clear()
        variants = self._by_pattern.setdefault(arguments.pattern(), [])
        self._by_key[tuple(arguments.key)] = variants
        return variants

    def clear_cache(self) -> None:
        """Forget every trace, so that the next call runs the function again."""
        self._by_pattern.clear()
        self._repeaters.clear()
        self._by_key.clear()

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        """By name where that finds it, as a function is pickled."""
        found: Any = sys.modules.get(self.__module__)
        for name in getattr(self, "__qualname__", "").split("."):
            found = getattr(found, name, None)
        if found is self and self.__module__ != "__main__":
            return self.__qualname__
        return functools.partial(fuse, kernel_name=self.name), (self.__wrapped__,)

    def __repr__(self) -> str:
        return f"<fused function {self.name!r}>"


def _serves(variant: _Variant, arguments: Arguments) -> bool:
    if variant.shapes is not None and variant.shapes != _shapes(arguments):
        return False
    if variant.settings is not None and variant.settings != settings_of(current_policy()).meaning:
        return False
    return variant.surroundings.are_unchanged()


def _shapes(arguments: Arguments) -> list[Any]:
    return [x._view.shape for x in arguments.arrays]


def _trace(function: Callable[..., Any], args: Any, kwargs: Any, arguments: Arguments) -> _Variant:
    trace = Trace(len(arguments.arrays), Tape(apply_ufunc))
    token = ACTIVE.set(trace)
    try:
        tracers = [
            Tracer(trace.add_array(x._view.dtype, x._view.shape, number), number, x._scalar)
            for number, x in enumerate(arguments.arrays)
        ]
        args, kwargs = _with_stand_ins((args, kwargs), trace, arguments, tracers)
        results: dict[Value, int] = {}
        returned = function(*args, **kwargs)
        returned = rebuilt(returned, lambda x: _returned(x, results))
    finally:
        ACTIVE.reset(token)
    updated = {number: tracers[number]._value for number in trace.first_write}
    return _Variant(
        Executable(trace, list(results), updated),
        Surroundings(function, arguments.objects),
        returned,
        _shapes(arguments) if trace.reads_shapes else None,
        settings_of(current_policy()).meaning if trace.own_settings else None,
        any(must_wait(*settings) for settings in trace.own_settings),
    )


def _with_stand_ins(passed: Any, trace: Trace, arguments: Arguments, tracers: list[Tracer]) -> Any:
    def stand_in(x: Any) -> Any:
        if is_number(x):
            return trace.tape.take(x)
        if not is_array(x):
            return x
        return next(t for given, t in zip(arguments.given, tracers, strict=True) if given is x)

    return rebuilt(passed, stand_in, is_array)


def _returned(x: Any, results: dict[Value, int]) -> Any:
    if type(x) is Scalar:
        return _Slot(_SCALAR, x._slot)
    if type(x) is not Tracer:
        if is_array(x) and not is_number(x):
            return _returned(Tracer(cast(value_of(x), adopt(x).dtype)), results)
        if x is None or is_number(x) or isinstance(x, bool | str | np.generic | np.dtype):
            return x
        raise refusal(
            f"it returns a {type(x).__name__}", "return arrays, in tuples, lists or dicts"
        )
    if x._number is not None and not x._views:
        return _Slot(_ARGUMENT, x._number)
    value = cast(value_of(x), x.dtype) if x._views else value_of(x)
    return _Slot(_RESULT, results.setdefault(value, len(results)))


def _run(variant: _Variant, bound: Any, arguments: Arguments) -> Any:
    executable, arrays, given = variant.executable, arguments.arrays, arguments.given
    if executable.captured:
        given, arrays = given + executable.captured, arrays + list(map(adopt, executable.captured))
    for x in given:
        if type(x) in (list, tuple, range):
            arrays = _with_lists_placed(given, arrays)
            break
    backend, raws, _ = unwrap(arrays)
    run = insistently if variant.waits else as_one_operation
    results = run(executable.run, bound, backend, arrays, raws, given)
    returned = variant.returned
    if type(returned) is _Slot and returned.kind == _RESULT:
        return results[0]
    found = results, arrays, bound.scalars
    return rebuilt(returned, lambda x: found[x.kind][x.number] if type(x) is _Slot else x)


def _with_lists_placed(given: list[Any], arrays: list[Any]) -> list[Any]:
    """Lists go where the arrays are."""
    is_list = [type(x) in (list, tuple, range) for x in given]
    others = [x._backend for x, listed in zip(arrays, is_list, strict=True) if not listed]
    backend: Backend | None = next((b for b in others if not b.on_host), CPU) if others else None
    pairs = zip(given, arrays, is_list, strict=True)
    return [from_literal(x, None, backend) if listed else array for x, array, listed in pairs]


@overload
def fuse(function: Callable[..., Any], /, *, kernel_name: str | None = None) -> Fused: ...
@overload
def fuse(*, kernel_name: str | None = None) -> Callable[[Callable[..., Any]], Fused]: ...
def fuse(function: Callable[..., Any] | None = None, /, *, kernel_name: str | None = None) -> Any:
    """Run a function of arrays as one checked kernel, or on the CPU in cache-sized blocks.

    The function is traced on its first call with each combination of dtypes and ranks. Values and
    faults are those of the eager run, except that a fault in a branch that `where` does not
    select is not recorded.

    Parameters
    ----------
    function : callable
        Written with operators and elementwise functions of NumPy, CuPy or safearray, reductions,
        updates in place and `ufunc.at`. It may take plain arrays, and it gives SafeArrays.
    kernel_name : str, optional
        The result's `name`, by default the function's. It never reaches a kernel's source.
    """
    if kernel_name is not None and not isinstance(kernel_name, str):
        raise TypeError(f"kernel_name must be a str, got {type(kernel_name).__name__}")
    if function is None:
        return functools.partial(fuse, kernel_name=kernel_name)
    if not callable(function):
        raise TypeError(f"fuse takes a function, got {function!r}; pass a name as kernel_name=")
    return Fused(function, kernel_name)
