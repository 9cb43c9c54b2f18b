"""Finds the arrays inside other objects."""

import contextlib
import reprlib
import sys
import types
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, MappingView
from typing import Any, NamedTuple

import numpy as np

from safearray._core.devices import is_device_type
from safearray._core.storage import Tracked
from safearray._interop.dask.history import computed_histories, is_dask_array
from safearray._status.errors import Errors
from safearray._status.history import merge_all
from safearray._status.reactions import noticed
from safearray._status.slots import slots_of

_ITEM, _ATTRIBUTE, _ITSELF = "[{}]", ".{}", ""
# For each part of an object: one of the formats above, its key or name, and the part itself.
Parts = Iterable[tuple[str, Any, Any]]


def _keyed(pairs: Iterable[tuple[Any, Any]]) -> Parts:
    return [(_ITEM, key, value) for key, value in pairs]


# What the classes of other libraries hold, by module and class name. A library that nobody has
# imported has no instances, so none is imported here. The first match wins.
_HOLDERS: dict[tuple[str, str], Callable[[Any], Parts]] = {
    ("xarray", "DataArray"): lambda array: [
        (_ITSELF, None, array.variable),
        *_keyed(array.coords.variables.items()),
    ],
    ("xarray", "Dataset"): lambda dataset: _keyed(dataset.variables.items()),
    ("xarray", "DataTree"): lambda tree: _keyed((node.path, node.dataset) for node in tree.subtree),
    # Its .data would load a lazy file.
    ("xarray", "Variable"): lambda variable: [(_ITSELF, None, variable._data)],
    # Loggers lead to each other, and so to the whole program.
    **{("logging", name): lambda _: () for name in ("Filterer", "LoggerAdapter", "Manager")},
}

_SCALARS = frozenset({bool, int, float, complex, str, bytes, type(None)})
_CODE = (type, types.ModuleType, types.FunctionType, types.MethodType)
_COLLECTIONS = (tuple, list, set, frozenset, deque, MappingView)


class Found(NamedTuple):
    """An object, and how it was reached from the object that holds it."""

    item: Any
    holder: "Found | None" = None
    form: str = _ITSELF
    key: Any = None

    def path(self) -> str:
        """Return the way from the outermost object to this one, as in ``['layers'][0].weights``."""
        steps, at = [], self
        while at.holder is not None:
            steps.append(at.form.format(reprlib.repr(at.key) if at.form is _ITEM else at.key))
            at = at.holder
        return "".join(reversed(steps))


def errors(obj: object) -> Errors:
    """The merged history of every SafeArray in `obj`. On a GPU, this waits.

    Parameters
    ----------
    obj : object
        A SafeArray, or whatever holds some, at any depth: tuples, lists, mappings and their views,
        and objects that keep them as attributes, such as named results and fitted models.
        Plain arrays and numbers have no history, and add nothing. A Dask array is computed,
        and only its history is brought back.
    """
    arrays = computed_histories([each.item for each in arrays_in(obj) if not is_plain(each.item)])
    found: Errors = noticed(merge_all(x._storage.history for x in arrays).read())
    return found


def is_plain(item: Any) -> bool:
    kind = type(item)
    return is_device_type(kind) or (issubclass(kind, np.ndarray) and item.dtype != object)


def arrays_in(obj: object) -> list[Found]:
    """Find the SafeArrays and the NumPy, CuPy and Dask arrays in `obj`, each once."""
    if issubclass(type(obj), Iterator) and type(obj) not in weakref.ProxyTypes:
        raise TypeError("looking into an iterator would use it up; pass a list of its items")
    seen: dict[int, Any] = {}  # holds the objects too, or a temporary's id could be reused
    found, waiting = [], [Found(obj)]
    while waiting:
        at = waiting.pop()
        item = at.item
        if id(item) in seen:
            continue
        seen[id(item)] = item
        if issubclass(type(item), Tracked) or is_plain(item) or is_dask_array(item):
            found.append(at)
        else:
            parts = [each for each in _parts(item) if type(each[2]) not in _SCALARS]
            waiting += [Found(part, at, form, key) for form, key, part in reversed(parts)]
    return found


def _parts(obj: object) -> Parts:
    """Return the readable parts of `obj`: a proxy may be dead, or a mapping's file closed."""
    parts: list[tuple[str, Any, Any]] = []
    with contextlib.suppress(Exception):
        if isinstance(obj, _CODE):
            return ()
        for (module, name), parts_of in _HOLDERS.items():
            if isinstance(obj, getattr(sys.modules.get(module), name, ())):
                return parts_of(obj)
        parts += _keyed(_items(obj))
    with contextlib.suppress(Exception):
        parts += _attributes(obj)
    return parts


def _items(obj: object) -> Iterable[tuple[Any, Any]]:
    if isinstance(obj, Mapping):
        return obj.items()
    if isinstance(obj, _COLLECTIONS):
        return enumerate(obj)  # type: ignore[arg-type]
    if isinstance(obj, np.ndarray) and obj.dtype == object:
        return np.ndenumerate(obj)
    return ()


def _attributes(obj: object) -> Parts:
    for slot, value in slots_of(obj).items():
        yield _ATTRIBUTE, slot.__name__, value
    for name, value in getattr(obj, "__dict__", {}).items():
        yield _ATTRIBUTE, name, value
