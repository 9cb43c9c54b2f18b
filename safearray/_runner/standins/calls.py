"""The call of each kind of function that stands for one of CuPy's."""

from typing import Any

from numpy import ndarray

from safearray._core.creation import adopt, move
from safearray._core.devices import backend_named, on_device
from safearray._core.indexing import setitem
from safearray._core.storage import device_class, tracked
from safearray._runner.coverage import discount
from safearray._runner.standins.callers import is_in_operator
from safearray._runner.standins.plain import Call, call_real

__tracebackhide__ = True  # from pytest
_CREATING = {"array", "asanyarray", "asarray", "copy"}
_CREATING |= {"empty_like", "full_like", "ones_like", "zeros_like"}


class Callee:
    _real: Any
    _ours: Any
    _name: Any  # for the report, or None if it only looks at its arguments

    def __init__(self, real: Any, ours: Any, name: Any) -> None:
        self._real, self._ours, self._name = real, ours, name


class UncheckedCallee(Callee):
    """We have no version of it. `_dress` stands in for a module, generator or kernel it gives."""

    _dress: Any

    def __init__(self, real: Any, name: Any, dress: Any) -> None:
        self._real, self._ours, self._name = real, None, name
        self._dress = dress

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        result = call_real(self._real, args, kwargs, self._name, True)
        return result if self._dress is None else self._dress(result)


class CupyCallee(Callee):
    """Its results are on the GPU, wherever its arguments were."""

    _creates: bool  # on the current GPU, even from an array on another

    def __init__(self, real: Any, ours: Any, name: Any) -> None:
        self._real, self._ours, self._name = real, ours, name
        self._creates = name.removeprefix("cupy.") in _CREATING

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        call = Call()
        arguments, options = call.arguments(args, True), call.options(kwargs, True)
        if call.is_simple:
            try:
                if args and type(args[0]) is device_class() and not self._creates:
                    return self._ours(*arguments, **options)
                backend = backend_named("cuda")
                return _moved(on_device(backend, self._ours, arguments, options), backend)
            except (TypeError, ValueError, NotImplementedError):
                discount()
        return call_real(self._real, args, kwargs, self._name, True)


def _moved(result: Any, backend: Any) -> Any:
    x = tracked(result)
    if x is not None:
        return x if x._home.backend is backend else move(x, backend)
    if type(result) is tuple or type(result) is list:
        return type(result)([_moved(part, backend) for part in result])
    return result


def class_on_device(x: Any) -> Any:
    """A plain CuPy array's operator would take it at its word, and then fail."""
    return type(x) if is_in_operator() else x._backend.xp.ndarray


def assign_on_device(x: Any, key: Any, value: Any) -> None:
    """CuPy uploads values for an index of arrays."""
    if tracked(value) is None and isinstance(value, ndarray) and value.ndim:
        value = move(adopt(value), x._backend)
    setitem(x, key, value)
