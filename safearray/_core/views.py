"""Operations that give a view of an array where they can."""

from collections.abc import Callable
from typing import Any

from safearray._core.casts import as_order, copy_of
from safearray._core.tracked import Tracked, view_of, wrap
from safearray._ir.dtypes import Raw


def rearranged(x: Tracked, rearrange: Callable[[Raw], Raw]) -> Any:
    """Apply a function that only rearranges. A view shares the register; a copy gets a snapshot."""
    backend = x._backend
    with backend.current():
        data = rearrange(x._data)
    if not backend.is_view(data, x._data):
        return wrap(data, backend, x._register.history)
    view = view_of(x, data)
    if x._scalar:  # which nothing may change
        view = copy_of(view)
        view._scalar = not data.ndim
    return view


def reshape(x: Tracked, shape: Any, order: Any = "C", copy: bool | None = None) -> Any:
    order = as_order(order or "C", x._data)
    if order == "K":
        raise ValueError("order 'K' is not permitted for reshaping")
    source = copy_of(x, order) if copy else x
    result = rearranged(source, lambda data: data.reshape(shape, order=order))
    if copy is False and result._register is not x._register and not x._scalar:
        raise ValueError("Unable to avoid creating a copy while reshaping.")
    return result


def transpose(x: Tracked, axes: Any = None) -> Any:
    return rearranged(x, lambda data: data.transpose() if axes is None else data.transpose(axes))
