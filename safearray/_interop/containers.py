"""`errors`, which finds the SafeArrays inside other objects."""

import dataclasses
import sys
import types
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from safearray._core.storage import Tracked
from safearray._interop.dask.history import computed_histories, is_dask_array
from safearray._status.errors import Errors
from safearray._status.history import merge_all
from safearray._status.reactions import noticed

# What the classes of other libraries hold, by module and class name. A library that nobody has
# imported has no instances, so none is imported here. The first match wins.
LIBRARY_HOLDERS: dict[tuple[str, str], Callable[[Any], Iterable[Any]]] = {
    ("xarray", "DataArray"): lambda array: [array.variable, array.coords.variables],
    ("xarray", "Dataset"): lambda dataset: dataset.variables.values(),
    ("xarray", "DataTree"): lambda tree: [node.dataset for node in tree.subtree],
    ("xarray", "Variable"): lambda variable: [variable._data],  # .data would load a lazy file
}

_SCALARS = frozenset({bool, int, float, complex, str, bytes, type(None)})
# From these, attributes lead to the whole program.
_CODE = (type, types.ModuleType, types.FunctionType, types.MethodType)


def errors(obj: Any) -> Errors:
    """The merged history of every SafeArray in `obj`. On a GPU, this waits.

    Parameters
    ----------
    obj : object
        A SafeArray, or whatever holds some, at any depth: tuples, lists, mappings, dataclasses,
        and objects that keep them as attributes, such as named results and fitted models.
        Plain arrays and numbers have no history, and add nothing. A Dask array is computed,
        and only its history is brought back.
    """
    arrays = computed_histories(list(_arrays_in(obj)))
    if isinstance(obj, Iterator):
        raise TypeError("looking into an iterator would use it up; pass a list of its items")
    found: Errors = noticed(merge_all(x._storage.history for x in arrays).read())
    return found


def _arrays_in(obj: Any) -> Iterator[Any]:
    seen: dict[int, Any] = {}  # holds the objects too, or a temporary's id could be reused
    waiting = [obj]
    while waiting:
        item = waiting.pop()
        if type(item) in _SCALARS or id(item) in seen:
            continue
        seen[id(item)] = item
        if isinstance(item, Tracked) or is_dask_array(item):
            yield item
        elif not isinstance(item, _CODE):
            waiting.extend(_parts(item))


def _parts(obj: Any) -> Iterable[Any]:
    for (module, name), parts in LIBRARY_HOLDERS.items():
        if isinstance(obj, getattr(sys.modules.get(module), name, ())):
            return parts(obj)
    return [*_items(obj), *_attributes(obj)]


def _items(obj: Any) -> Iterable[Any]:
    if isinstance(obj, Mapping):
        return obj.values()
    if isinstance(obj, tuple | list | set | frozenset | deque | type({}.values())):
        return obj
    if isinstance(obj, np.ndarray) and obj.dtype == object:
        return obj.flat
    return ()


def _attributes(obj: Any) -> Iterator[Any]:
    yield from getattr(obj, "__dict__", {}).values()
    if dataclasses.is_dataclass(obj):  # which may have slots
        yield from (getattr(obj, field.name, None) for field in dataclasses.fields(obj))
