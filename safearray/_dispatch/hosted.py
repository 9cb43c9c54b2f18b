"""Arrays that NumPy makes on the host, from files, generators or a few numbers."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from safearray._cpu.flags import quietly
from safearray._dispatch import export
from safearray._dispatch.creation import adopt
from safearray._dispatch.devices import CPU, Backend, backend_named, default_backend
from safearray._dispatch.tracked import Tracked, wrap
from safearray._ops.dtypes import require_supported
from safearray._status.history import CLEAN, History, merge


def destination(device: Any, like: Any = None, arguments: Iterable[Any] = ()) -> Backend:
    """Where a new array goes: where it is told to, with its arguments, or to the default device."""
    if device is not None:
        return backend_named(device)
    if like is not None:
        if not hasattr(like, "__array_function__"):
            raise TypeError(f"like must be an array, got {type(like).__name__}")
        return _backend_of(adopt(like))
    for x in arguments:
        if isinstance(x, Tracked) and (x._backend is not CPU or x._data.ndim):
            return x._backend
    return default_backend()


def _backend_of(x: Tracked) -> Backend:
    return x._backend


def history_behind(arguments: Iterable[Any]) -> History:
    history = CLEAN
    for x in arguments:
        if isinstance(x, Tracked):
            history = merge(history, x._register.history)
    return history


def on_host(x: Any) -> Any:
    """An argument whose history the result inherits. Of a GPU's arrays, only 0-d ones are read."""
    if not isinstance(x, Tracked):
        return x
    if not x._data.ndim:
        return x._backend.to_host(x._data)[()]
    export.require_host(x)
    return x._data


def upload(result: Any, backend: Backend, history: History = CLEAN) -> Any:
    """Wrap a new NumPy array, or each in a tuple. Anything else stays as it is."""
    if isinstance(result, tuple):
        return tuple(upload(each, backend, history) for each in result)
    if not isinstance(result, np.ndarray | np.generic):
        return result
    require_supported(result.dtype)
    if isinstance(result, np.generic):  # which mixes with every device from where it is
        return wrap(np.asarray(result), CPU, history, scalar=True)
    return wrap(backend.from_host(adopt(result)._data), backend, history)


def call(function: Callable[..., Any], /, *args: Any, device: Any = None, **kwargs: Any) -> Any:
    """Run NumPy's function, and place its result, with the history of the arguments."""
    arguments = [*args, *kwargs.values()]
    backend = destination(device, None, arguments)
    options = {name: on_host(value) for name, value in kwargs.items()}
    result = quietly(function, *map(on_host, args), **options)
    return upload(result, backend, history_behind(arguments))
