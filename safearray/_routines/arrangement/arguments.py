"""The forms in which these functions need their arguments."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from safearray._backends.views import dtype_of
from safearray._core import devices
from safearray._core.bind import is_scalar, unwrap
from safearray._core.casts import astype
from safearray._core.creation import PYTHON_SCALARS, SEQUENCES, adopt, as_tracked, move
from safearray._core.devices import CPU
from safearray._core.export import to_host
from safearray._core.nesting import descend
from safearray._core.storage import Tracked, wrap
from safearray._ir.dtypes import BOOL, DType, Raw, native
from safearray._status.history import CLEAN, History, merge

_ONE_ELEMENT = bytes(16)


def is_array(obj: Any) -> bool:
    """Whether `obj` is a SafeArray or a CuPy array."""
    return isinstance(obj, Tracked) or devices.is_device_array(obj)


def stand_in(obj: Any) -> Any:
    """`obj` with its arrays replaced by NumPy arrays of the same shape that take no memory.

    NumPy can then judge the arguments, and raise what it would, whatever the device.
    """
    if is_array(obj):
        x: Any = obj
        return np.ndarray(x.shape, x.dtype, _ONE_ELEMENT, strides=(0,) * x.ndim)
    return [descend(stand_in, part) for part in obj] if isinstance(obj, list | tuple) else obj


def on_host(obj: Any) -> Any:
    """An argument that decides a shape, or is bound for a file or text, as NumPy can read it."""
    if is_array(obj):
        return to_host(adopt(obj))
    return _each(on_host, obj) if type(obj) in (list, tuple) else obj


def peek(obj: Any) -> Any:
    """As `on_host` with no warning, for an argument whose history the result inherits."""
    if is_array(obj):
        x = adopt(obj)
        return x._backend.to_host(x._data)
    return _each(peek, obj) if type(obj) in (list, tuple) else obj


def _each(function: Callable[[Any], Any], sequence: Any) -> Any:
    return type(sequence)([descend(function, part) for part in sequence])


def history_in(*objects: Any) -> History:
    """The joint history of the SafeArrays among some arguments."""
    return history_within(objects)


def history_within(objects: Any) -> History:
    history = CLEAN
    for obj in objects:
        if isinstance(obj, Tracked):
            history = merge(history, obj._storage.history)
        elif isinstance(obj, list | tuple):
            history = merge(history, descend(history_within, obj))
    return history


def colocated(*operands: Any) -> list[Any]:
    """The operands as SafeArrays on one device."""
    backends = {x._storage.backend if isinstance(x, Tracked) else None for x in operands}
    if len(backends) == 1 and None not in backends:
        return list(operands)
    if not [x for x in operands if not is_scalar(x) and not isinstance(x, SEQUENCES)]:
        operands = tuple(map(as_tracked, operands))
    backend, raws, _ = unwrap(operands)
    return [
        move(x if isinstance(x, Tracked) else _tracked(raw, history_in(x)), backend)
        for x, raw in zip(operands, raws, strict=True)
    ]


def beside_host(obj: Any) -> Any:
    """A SafeArray, which for a scalar or a plain list is on the host, where nothing waits."""
    return colocated(np.zeros(()), obj)[1]


def _tracked(raw: Raw, history: History) -> Any:
    x = adopt(raw)
    x._storage.add(history)
    return x


def common_dtype(operands: Sequence[Any], arrays: Sequence[Any]) -> DType:
    """The dtype of `arrays`, made from `operands`, in which Python scalars adapt to the rest."""
    kinds = []
    for position in range(len(arrays)):
        each = operands[position]
        x: Tracked = arrays[position]
        kinds.append(each if type(each) in PYTHON_SCALARS else dtype_of(x._view))
    first = kinds[0]
    if type(first) in PYTHON_SCALARS or [kind for kind in kinds if kind is not first]:
        return np.result_type(*kinds)
    return native(first)


def truth(x: Any) -> Any:
    """`x` as booleans. CuPy's own test would take a subnormal for zero."""
    return astype(x, BOOL, copy=False)


def positions(x: Tracked, length: int) -> Any:
    """``arange(length)``, on the device of `x`."""
    with x._backend.current():
        return wrap(x._backend.xp.arange(length, dtype=np.intp), x._backend)


def allocated(x: Tracked, shape: Any, order: str = "C") -> Any:
    """An uninitialised array with the device, dtype and history of `x`."""
    with x._backend.current():
        data = x._backend.xp.empty(shape, x._view.dtype, order)
    return wrap(data, x._backend, x._storage.history)


def inheriting(x: Tracked, *arguments: Any) -> Any:
    """A new result `x`, with the history of some arguments that were read on the host."""
    x._storage.add(history_in(*arguments))
    return x


def moved(function: Callable[..., Any], *operands: Any) -> Any:
    """Call ``function(xp, *raws)``, which cannot fault and gives new arrays: one, or a tuple."""
    arrays = colocated(*operands)
    backend, history = arrays[0]._backend, history_in(arrays)
    with backend.current():
        result = function(backend.xp, *(x._data for x in arrays))

    def track(raw: Raw) -> Any:
        if isinstance(raw, np.generic):
            return wrap(np.asarray(raw), CPU, history, scalar=True)
        return wrap(raw, backend, history)

    return tuple(map(track, result)) if isinstance(result, tuple) else track(result)


def scalar_if_0d(x: Tracked) -> Any:
    """Mark a new result as the scalar that NumPy would give."""
    x._scalar = not x._view.ndim
    return x
