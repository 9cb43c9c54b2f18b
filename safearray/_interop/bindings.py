"""Notes what a function's variables and containers hold, to see which arrays a call rebinds."""

import contextlib
from collections import deque
from collections.abc import Iterator
from types import CellType
from typing import Any, NamedTuple

from safearray._core.devices import is_device_array
from safearray._core.reach import Reach
from safearray._core.storage import Tracked
from safearray._interop.containers import arrays_in
from safearray._status.slots import slots_of

_UNSET = object()


class Change(NamedTuple):
    """A variable, item or attribute that was rebound, with its old and new GPU arrays by path."""

    holder: Any
    key: Any
    old: dict[str, Any]
    new: dict[str, Any]


class Bindings:
    """A snapshot of the variables, items and attributes that a function can reach."""

    def __init__(self, reach: Reach) -> None:
        holders = {id(each): each for each in (*reach.scopes, *reach.objects)}
        contents = [(holder, _contents(holder)) for holder in holders.values()]
        self._before = {id(holder): (holder, held) for holder, held in contents if held is not None}

    def changes(self) -> Iterator[Change]:
        """Yield the rebindings since the snapshot that involve an array on a GPU."""
        for holder, before in self._before.values():
            after = _contents(holder) or {}
            for key in {**before, **after}:
                old, new = before.get(key, _UNSET), after.get(key, _UNSET)
                if old is not new:
                    change = Change(holder, key, _on_gpu(old), _on_gpu(new))
                    if change.old or change.new:
                        yield change

    def restore(self) -> None:
        """Undo all that `changes` yields."""
        for holder, key, _, _ in list(self.changes()):
            _put_back(holder, key, self._before[id(holder)][1])


def _on_gpu(value: object) -> dict[str, Any]:
    found = {each.path(): each.item for each in arrays_in([value])}
    return {
        path: x
        for path, x in found.items()
        if is_device_array(x) or (isinstance(x, Tracked) and not x._backend.on_host)
    }


def _contents(holder: Any) -> dict[Any, Any] | None:
    """Return a copy of what `holder` holds, by key, or None if nothing in it can be rebound."""
    kind = type(holder)
    if issubclass(kind, dict):
        return dict(dict.items(holder))
    if issubclass(kind, list | deque):
        return dict(enumerate(holder))
    if kind is CellType:
        with contextlib.suppress(ValueError):  # the variable is unset
            return {None: holder.cell_contents}
        return {}
    return slots_of(holder, Tracked) if hasattr(kind, "__slots__") else None


def _put_back(holder: object, key: Any, before: dict[Any, Any]) -> None:
    if isinstance(holder, list | deque):
        holder.clear()
        holder.extend(before.values())
    elif isinstance(holder, dict):
        if key in before:
            holder[key] = before[key]
        else:
            del holder[key]
    elif type(holder) is CellType:
        if key in before:
            holder.cell_contents = before[key]
        else:
            del holder.cell_contents
    elif key in before:
        key.__set__(holder, before[key])
    else:
        key.__delete__(holder)
