"""Einstein summation. Each output is judged by the slices of the operands behind it."""

import operator
import string
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from safearray._core.bind import as_target
from safearray._core.casts import as_dtype, as_order, astype
from safearray._core.indexing import copy_into
from safearray._core.storage import Tracked, view_of
from safearray._core.witnesses import Look
from safearray._ir.dtypes import Raw, is_inexact
from safearray._ir.rules import Family
from safearray._routines.library import Call
from safearray._routines.registry import Group, implements
from safearray._status.policy import recorded_as

_LETTERS = string.ascii_uppercase + string.ascii_lowercase

# A letter's code, or for an axis under the ellipsis, its negative position there.
Labels = list[int]


def _split(arguments: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The subscripts as text, whichever way they came, and the operands."""
    if not arguments:
        raise ValueError("einsum needs subscripts and at least one operand")
    if isinstance(arguments[0], str | bytes):
        text = arguments[0]
        return text if isinstance(text, str) else text.decode(), arguments[1:]
    paired = len(arguments) // 2 * 2
    text = ",".join(map(_spell, arguments[1:paired:2]))
    return "->".join([text, *map(_spell, arguments[paired:])]), arguments[:paired:2]


def _spell(sublist: Sequence[Any]) -> str:
    if any(each is not ... and not 0 <= operator.index(each) < len(_LETTERS) for each in sublist):
        raise ValueError(f"a subscript is not within the valid range [0, {len(_LETTERS)})")
    return "".join("..." if each is ... else _LETTERS[each] for each in sublist)


def _label(term: str, ndim: int) -> Labels:
    before, _, after = term.partition("...")
    return [*map(ord, before), *range(len(before + after) - ndim, 0), *map(ord, after)]


def _find_witnesses(call: Call, look: Look, subscripts: str, ndim: int) -> list[Raw]:
    """For subscripts that the library has accepted."""
    terms, arrow, last = subscripts.replace(" ", "").partition("->")
    inputs = [_label(term, x.ndim) for term, x in zip(terms.split(","), call.arrays, strict=True)]
    uses = Counter(label for labels in inputs for label in labels)
    implied = sorted(label for label, count in uses.items() if label < 0 or count == 1)
    output = _label(last, ndim) if arrow else implied
    pairs = zip(call.arrays, inputs, strict=True)
    return [_align(call.xp, look, x, labels, output) for x, labels in pairs if is_inexact(x.dtype)]


def _align(xp: Any, look: Look, x: Raw, labels: Labels, output: Labels) -> Raw:
    """An operand's witness, with the axes of the output."""
    kept = [label for label in output if label in labels]
    order = [*kept, *sorted(set(labels) - set(kept))]
    if labels != order:  # a view, which takes any diagonals
        x = xp.einsum(x, [order.index(label) for label in labels], list(range(len(order))))
    found = look(x, range(len(kept), x.ndim))
    return found.reshape([x.shape[kept.index(label)] if label in kept else 1 for label in output])


def _sum_on_gpu(call: Call, subscripts: str, optimize: Any, dtype: Any, casting: Any) -> Raw:
    for x in call.arrays if dtype is not None else ():
        if not np.can_cast(x.dtype, dtype, casting):
            raise TypeError(f"Cannot cast an operand from {x.dtype} to {dtype} by {casting!r}")
    return call.xp.einsum(subscripts, *call.arrays, dtype=dtype, optimize=optimize or False)


def _sum(call: Call, subscripts: str, optimize: Any, dtype: Any, casting: Any) -> Raw:
    if not call.on_cpu:
        return call.run(_sum_on_gpu, call, subscripts, optimize, dtype, casting)
    options = {"optimize": optimize, "dtype": dtype, "casting": casting}
    return np.asarray(call.run(np.einsum, subscripts, *call.arrays, **options))


@implements(Group.LIBRARY, np.einsum)
def einsum(*operands: Any, out: Any = None, optimize: Any = False, **kwargs: Any) -> Any:
    dtype, casting = kwargs.pop("dtype", None), kwargs.pop("casting", "safe")
    order = kwargs.pop("order", "K")
    if kwargs:
        raise TypeError(f"einsum() got unexpected keyword arguments {sorted(kwargs)}")
    subscripts, arrays = _split(operands)
    call = Call("einsum", *arrays)
    if dtype is None and out is not None:  # which takes part in NumPy's promotion
        dtype = np.result_type(*(x.dtype for x in call.arrays), as_target(out)._view.dtype)
    data = _sum(call, subscripts, optimize, dtype if dtype is None else as_dtype(dtype), casting)
    may_be_view = len(arrays) == 1 and out is None and data.ndim
    if may_be_view and call.backend.is_view(data, call.arrays[0]):
        return view_of(arrays[0], data) if isinstance(arrays[0], Tracked) else call.deliver(data)
    if not data.ndim:  # a scalar, which must not be a view
        data = call.run(data.copy)
    call.check(data, lambda look: _find_witnesses(call, look, subscripts, data.ndim), Family.SUM)
    if out is None:
        return astype(call.deliver(data), data.dtype, as_order(order, call.arrays), copy=False)
    with recorded_as(call.op):
        return copy_into(out, call.deliver(data), casting)


@implements(Group.METADATA, np.einsum_path)
def einsum_path(*operands: Any, optimize: Any = "greedy", einsum_call: bool = False) -> Any:
    if einsum_call:
        raise TypeError("einsum_call is for NumPy's own use")
    subscripts, arrays = _split(operands)
    shapes = (np.broadcast_to(0, x.shape if hasattr(x, "shape") else np.shape(x)) for x in arrays)
    return np.einsum_path(subscripts, *shapes, optimize=optimize)
