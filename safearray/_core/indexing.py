"""Reading, assigning and updating through an index."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from safearray._core.casts import astype, cast, cast_scalar, copy_of, warn_of_lost_parts
from safearray._core.creation import SEQUENCES, from_literal
from safearray._core.devices import CPU, Backend
from safearray._core.keys import parse, select, select_for_writing, with_cells
from safearray._core.operands import (
    as_target,
    is_scalar,
    require_broadcast,
    shape_of,
    unwrap_for,
)
from safearray._core.tracked import Tracked, commit, deliver, view_of
from safearray._core.ufuncs import call
from safearray._core.views import reshape
from safearray._ir.dtypes import Raw, Shape, native, require_supported
from safearray._ir.lowering import Update, lower_cast, lower_update
from safearray._ir.powers import POWER, refuse_negative
from safearray._ir.selection import Selection
from safearray._ir.table import OPS, Op
from safearray._status.fault import Kind
from safearray._status.history import CLEAN, History, merge
from safearray._status.reactions import as_one_operation, may_be_strict_about, react


def getitem(x: Tracked, key: Any, op: str = "getitem") -> Any:
    if type(key) is slice or (type(key) is int and x._data.ndim > 1):
        return view_of(x, x._data[key])
    parsed, backend = parse(x, key), x._backend
    if parsed.arrays:
        result, own = backend.gather(select(parsed, backend), op)
        return deliver(result, backend, merge(x._register.history, parsed.history), own)
    if parsed.is_element:
        element, _ = cast(backend, parsed.view, parsed.view.dtype)
        return deliver(element, backend, x._register.history, CLEAN)
    view = view_of(x, parsed.view)
    return copy_of(view) if x._scalar else view


def setitem(x: Tracked, key: Any, value: Any) -> None:
    if isinstance(value, SEQUENCES):  # whose conversion is a step that can fault
        as_one_operation(_assign, x, key, value)
    else:
        _assign(x, key, value)


def _assign(x: Tracked, key: Any, value: Any) -> None:
    as_target(x)
    parsed, backend, dtype = parse(x, key), x._backend, native(x._data.dtype)
    if isinstance(value, SEQUENCES):
        value = from_literal(value, dtype, backend)
    (raw,), inherited = unwrap_for(x, [value])
    converted = CLEAN
    if is_scalar(raw):
        raw, converted = cast_scalar(raw, dtype)
    if parsed.arrays:
        if raw.ndim > 1 and _is_full_mask(parsed.arrays, x._data.ndim):
            raise TypeError(
                "assignment through a boolean mask needs a 0- or 1-dimensional value, got "
                f"{raw.ndim} dimensions"
            )
        selection, shape = select_for_writing(parsed, backend, raw.shape)
        raw = _fit(raw, shape, selection.view.ndim if selection.mask is not None else len(shape))
        update = lower_update(None, dtype, raw.dtype)
        warn_of_lost_parts(update.program)
        own = scatter(backend, update, selection, [raw])
    else:
        raw, program = _fit(raw, parsed.view.shape, parsed.view.ndim), lower_cast(raw.dtype, dtype)
        warn_of_lost_parts(program)
        # `x[key] += y` assigns a view to itself.
        same = isinstance(value, Tracked) and value._backend is backend
        same = same and backend.is_same_view(raw, parsed.view)
        own = CLEAN if same else backend.elementwise(program, [raw], [parsed.view])[1]
    commit([x], merge(inherited, parsed.history), merge(converted, own))


def scatter(backend: Backend, update: Update, selection: Selection, values: list[Raw]) -> History:
    """Under `strict`, a bad index raises before anything is written, as in NumPy."""
    if may_be_strict_about(Kind.OUT_OF_BOUNDS) and selection.indices:
        react(backend.check_bounds(selection, update.name), at_once=True)
    return backend.scatter(update, selection, values)


def _is_full_mask(arrays: tuple[Raw, ...], ndim: int) -> bool:
    return len(arrays) == 1 and arrays[0].dtype.kind == "b" and arrays[0].ndim == ndim > 1


def _fit(value: Raw, shape: Shape, ndim: int) -> Raw:
    """Assignment drops a value's extra leading axes if they have length 1."""
    extra = value.ndim - len(shape)
    leading = value.shape[: max(0, extra)]
    require_broadcast(value.shape[len(leading) :] if set(leading) == {1} else value.shape, shape)
    return value.reshape(value.shape[value.ndim - ndim :]) if value.ndim > ndim else value


def at(op: Op, array: Any, key: Any, *operands: Any) -> None:
    ufunc = op.function
    if ufunc.nout != 1:
        raise ValueError("Only single output ufuncs supported at this time")
    if len(operands) != ufunc.nin - 1:
        raise ValueError(f"{op.name}.at takes {ufunc.nin - 1} operands after the index")
    target = as_target(array)
    parsed, backend = with_cells(target, key), target._backend
    values, inherited = unwrap_for(target, operands)
    if op is POWER:
        refuse_negative(values[0], np.promote_types(target._data.dtype, np.int64))
    values = [value if hasattr(value, "dtype") else _as_default_dtype(value) for value in values]
    shape = shape_of(values[0]) if values else ()
    selection, selected = select_for_writing(parsed, backend, shape)
    require_broadcast(shape, selected)
    update = lower_update(op, target._data.dtype, *[native(value.dtype) for value in values])
    warn_of_lost_parts(update.program)
    own = scatter(backend, update, selection, values)
    commit([array], merge(inherited, parsed.history), own)


def _as_default_dtype(scalar: complex) -> Raw:
    """Unlike a call, `ufunc.at` does not adapt a Python scalar to the array's dtype."""
    array = np.asarray(scalar)
    require_supported(array.dtype)
    return array[()]


def take(x: Tracked, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise") -> Any:
    if axis is None or not x._data.ndim:
        x = reshape(x, -1)
    axis = normalize_axis_index(axis or 0, x._data.ndim)
    index = bounded(as_positions(indices), x._data.shape[axis], mode)
    result = getitem(x, (*[slice(None)] * axis, index), "take")
    if type(index) is int and result._data.ndim:
        result = copy_of(result, "C")
    return result if out is None else copy_into(out, result, "same_kind")


def as_positions(indices: Any) -> Any:
    """Indices as `take` and `put` read them: booleans are 0 and 1."""
    if is_scalar(indices):
        return int(indices) if isinstance(indices, bool | np.bool) else operator.index(indices)
    if isinstance(indices, SEQUENCES):
        listed = from_literal(indices, None, None if _holds_arrays(indices) else CPU)
        if listed.dtype.kind in "iu" or (listed.size and listed.dtype.kind != "b"):
            return as_positions(listed)
        return astype(listed, np.intp)
    if indices.dtype.kind not in "biu":
        raise TypeError(f"indices must be integers, got dtype {indices.dtype}")
    return indices.astype(np.intp) if indices.dtype.kind == "b" else indices


def _holds_arrays(sequence: Any) -> bool:
    return any(isinstance(item, Tracked) for item in sequence[:1])


def bounded(index: Any, length: int, mode: str | None) -> Any:
    """Apply the `mode` of `take` and `put`."""
    if mode in ("raise", None):
        return index
    if mode not in ("wrap", "clip"):
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', got {mode!r}")
    if not length:
        return index  # nothing to wrap or clip to
    if type(index) is int:
        return index % length if mode == "wrap" else min(max(index, 0), length - 1)
    wide = np.uint64 if index.dtype.kind == "u" else np.int64
    if mode == "wrap":
        return call(OPS[np.remainder], [index, wide(length)])
    return call(OPS[np.minimum], [call(OPS[np.maximum], [index, wide(0)]), wide(length - 1)])


def copy_into(out: Any, result: Tracked, casting: Any = "unsafe") -> Any:
    """Honour `out=` for a function that has made its result elsewhere."""
    target = as_target(out)
    (raw,), inherited = unwrap_for(target, [result])
    dtype = target._data.dtype
    if raw.shape != target._data.shape:
        raise ValueError(f"out has shape {target._data.shape}, and the result {raw.shape}")
    if not np.can_cast(raw.dtype, dtype, casting):
        raise TypeError(f"Cannot cast the result from {raw.dtype} to {dtype} with rule {casting!r}")
    program = lower_cast(raw.dtype, dtype)
    warn_of_lost_parts(program)
    commit([out], inherited, target._backend.elementwise(program, [raw], [target._data])[1])
    return out
