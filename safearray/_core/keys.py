"""Reads an index as NumPy does: a view, and the index arrays to apply to that view."""

import functools
import math
import operator
from typing import Any, NamedTuple

import numpy as np

from safearray._core import devices
from safearray._core.creation import SEQUENCES, adopt, from_literal
from safearray._core.devices import CPU, Backend
from safearray._core.operands import device_mismatch
from safearray._core.tracked import Tracked
from safearray._ir.dtypes import Raw, Shape
from safearray._ir.selection import Cells, Selection
from safearray._status.history import CLEAN, History, merge

_NOT_AN_INDEX = (
    "only integers, slices (`:`), ellipsis (`...`), numpy.newaxis (`None`) and integer or "
    "boolean arrays are valid indices"
)


class Key(NamedTuple):
    """``view[:, ..., :, *arrays]``. The arrays are integer or boolean, and may be on the host."""

    view: Raw
    axis: int
    arrays: tuple[Raw, ...]
    cells: Cells | None  # None without arrays
    history: History
    is_element: bool = False


@functools.lru_cache(1024)
def cells_of(shape: Shape) -> Cells:
    return Cells(shape, 0, tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))))


def parse(x: Tracked, key: Any) -> Key:
    data = x._data
    beside = isinstance(key, Tracked) and key._backend is x._backend
    if beside and data.ndim and key._data.dtype.kind in "iu":
        return Key(data, 0, (key._data,), cells_of(data.shape), key._register.history)
    items = key if isinstance(key, tuple) else (key,)
    history, basic, integers, entries = CLEAN, True, 0, []
    for item in items:
        if not (item is None or item is ... or type(item) is slice):
            item = item if type(item) is int else _as_index(item, x._backend)
            if isinstance(item, Tracked):
                history, item, basic = merge(history, item._register.history), item._data, False
            else:
                integers += 1
        entries.append(item)
    if not basic:
        return _split(data, entries, history)
    # The ellipsis makes NumPy give a view of an element too.
    view = data[tuple(entries) if ... in entries else (*entries, ...)]
    return Key(view, 0, (), None, CLEAN, integers == len(items) == data.ndim)


def _as_index(item: Any, backend: Backend) -> Any:
    """An int, or an integer or boolean SafeArray."""
    if isinstance(item, SEQUENCES):
        index = from_literal(item, None, backend if _is_tracked_list(item) else CPU)
        if not index._data.size:
            index = from_literal(item, np.dtype(np.intp), CPU)
    elif isinstance(item, Tracked | np.ndarray | bool | np.bool) or devices.is_device_array(item):
        index = adopt(item)
    elif hasattr(item, "__index__"):
        return int(operator.index(item))
    elif hasattr(item, "__array__") and not isinstance(item, np.generic):
        index = adopt(item)
    else:
        raise IndexError(_NOT_AN_INDEX)
    if index._data.dtype.kind not in "biu":
        raise IndexError(f"index arrays must have an integer or boolean dtype, not {index.dtype}")
    if index._backend is not backend and index._backend is not CPU:
        raise device_mismatch(backend, index._backend)
    return index


def _is_tracked_list(item: Any) -> bool:
    return len(item) > 0 and isinstance(item[0], Tracked)


def _width(entry: Any) -> int:
    """How many of the array's axes an entry uses."""
    if entry is None or entry is ...:
        return 0
    return entry.ndim if hasattr(entry, "dtype") and entry.dtype.kind == "b" else 1


def _split(data: Raw, entries: list[Any], history: History) -> Key:
    entries, together = _expand(entries, data.ndim)
    _, offset, strides = cells_of(data.shape)
    axis = 0
    basic: list[Any] = []
    arrays = []
    indexed: list[int] = []  # the axes of the view that the arrays index
    steps: list[int] = []  # the cells' strides, for each axis of the view
    for entry in entries:
        if type(entry) is int:
            basic.append(entry)
            offset += (entry + data.shape[axis] * (entry < 0)) * strides[axis]
        elif entry is None:
            basic.append(None)
            steps.append(0)
        elif type(entry) is slice:
            start, _, step = entry.indices(data.shape[axis])
            basic.append(entry)
            offset += start * strides[axis]
            steps.append(step * strides[axis])
        else:
            width = _width(entry)
            if entry.dtype.kind == "b":
                _check_mask(entry.shape, data.shape, axis)
            arrays.append(entry if width else entry.reshape(1))  # True and False index a new axis
            indexed += range(len(steps), len(steps) + (width or 1))
            basic += [slice(None)] * width or [None]
            steps += strides[axis : axis + width] or [0]
        axis += _width(entry)
    view = data[tuple(basic)]
    if not together:  # the index shape then leads
        order = indexed + [axis for axis in range(view.ndim) if axis not in indexed]
        view, steps = view.transpose(order), [steps[axis] for axis in order]
    cells = Cells(data.shape, offset, tuple(steps))
    return Key(view, indexed[0] if together else 0, tuple(arrays), cells, history)


def _expand(entries: list[Any], ndim: int) -> tuple[list[Any], bool]:
    """An entry for every axis, and whether the integers and arrays all stood next to each other."""
    ellipses = [place for place, entry in enumerate(entries) if entry is ...]
    if len(ellipses) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if (used := sum(map(_width, entries))) > ndim:
        raise IndexError(
            f"too many indices for array: array is {ndim}-dimensional, but {used} were indexed"
        )
    picks = [i for i, entry in enumerate(entries) if type(entry) is int or hasattr(entry, "dtype")]
    place = ellipses[0] if ellipses else len(entries)
    expanded = entries[:place] + [slice(None)] * (ndim - used) + entries[place + 1 :]
    return expanded, picks[-1] - picks[0] < len(picks)


def _check_mask(mask: Shape, shape: Shape, first_axis: int) -> None:
    for axis, length in enumerate(mask, first_axis):
        if length != shape[axis] and 0 not in mask:
            raise IndexError(
                f"boolean index did not match indexed array along axis {axis}; size of axis is "
                f"{shape[axis]} but size of corresponding boolean axis is {length}"
            )


def select(key: Key, backend: Backend) -> Selection:
    """The key with integer arrays only. A mask on a GPU makes this wait, for its count."""
    view, axis, arrays, cells, _, _ = key
    assert cells is not None
    indices: list[Raw] = []
    for array in arrays:
        on_host = isinstance(array, np.ndarray)
        if array.dtype.kind == "b":
            with backend.current():
                found = array.nonzero()
        else:
            found = (array,)
        indices += [backend.from_host(i) if i.ndim else i for i in found] if on_host else found
    if len(indices) == 1:
        return Selection(view, axis, (indices[0],), indices[0].shape, cells)
    shapes = [index.shape for index in indices]
    try:
        return Selection(view, axis, tuple(indices), np.broadcast_shapes(*shapes), cells)
    except ValueError:
        raise IndexError(
            "shape mismatch: indexing arrays could not be broadcast together with shapes "
            + " ".join(map(str, shapes))
        ) from None


def select_for_writing(key: Key, backend: Backend, value: Shape) -> tuple[Selection, Shape]:
    """The selection, and the shape that values must broadcast to.

    A lone mask stays a mask if the values do not depend on its count, so that nothing waits.
    """
    view, axis, arrays, cells, _, _ = key
    if not arrays:
        return Selection(view, 0, (), (), cells or cells_of(view.shape)), view.shape
    mask = arrays[0]
    if mask.dtype.kind == "b" and len(arrays) == 1 and mask.size:
        rest = view.shape[axis + mask.ndim :]
        if math.prod(value[: max(0, len(value) - len(rest))]) == 1:
            assert cells is not None
            mask = backend.from_host(mask) if isinstance(mask, np.ndarray) else mask
            mask = mask[(..., *[None] * len(rest))]
            return Selection(view, 0, (), (), cells, mask), (*view.shape[:axis], 1, *rest)
    selection = select(key, backend)
    return selection, selection.shape


def with_cells(x: Tracked, key: Any) -> Key:
    """As `parse`, with cells even where there are no index arrays."""
    parsed = parse(x, key)
    if parsed.arrays:
        return parsed
    items = key if isinstance(key, tuple) else (key,)
    basic = [i if i is None or i is ... or type(i) is slice else operator.index(i) for i in items]
    located = _split(x._data, [np.ones((), bool), *basic], CLEAN)
    assert located.cells is not None
    shape, offset, strides = located.cells
    return parsed._replace(cells=Cells(shape, offset, strides[1:]))
