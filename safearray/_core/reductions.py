"""A ufunc's `reduce`, `accumulate` and `reduceat`."""

from typing import Any

import numpy as np

from safearray._core.casts import as_dtype, cast, warn_of_lost_parts
from safearray._core.creation import SEQUENCES, as_tracked
from safearray._core.devices import Backend, is_device_array
from safearray._core.folds import (
    NO_VALUE,
    as_axes,
    convert_initial,
    keep_dims,
    reduce_by,
    require_start,
    unwrap_initial,
    unwrap_inputs,
    write_out,
)
from safearray._core.operands import as_target, is_scalar, shape_of, unwrap_for
from safearray._core.tracked import Tracked, deliver, wrap
from safearray._ir.chain import lower_chain, lower_masked_cast
from safearray._ir.dtypes import DType, Raw, native
from safearray._ir.recipes import (
    Recipe,
    default_parameters,
    is_reorderable,
    lower_reduction,
    reduce_loop,
)
from safearray._ir.reduction import Reducer
from safearray._ir.selection import Cells, Selection
from safearray._ir.table import Op
from safearray._status.history import CLEAN, History, merge

_INDEX = np.dtype(np.int64)


def reduce(
    op: Op,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = NO_VALUE,
    where: Any = True,
) -> Any:
    out = _only(out)
    if is_reorderable(op.function):
        recipe = Recipe(f"{op.name}.reduce", Reducer.FOLD, op.function)
        return reduce_by(recipe, array, axis, dtype, out, keepdims, initial, where)
    backend, (data, *mask), inherited = unwrap_inputs(array, where)
    axes = as_axes(axis, data.ndim)
    if len(axes) > 1:
        raise ValueError(
            f"reduction operation {op.name!r} is not reorderable, so at most one axis may be "
            "specified"
        )
    chain = lower_chain(op, "reduce", *(loop := _loop(op.function, data, dtype, out)))
    if mask or any(not data.shape[each] for each in axes):
        require_start(op.function, initial, masked=bool(mask))
    seed, given, converted = _seed(backend, initial, chain.dtype)
    values, own = _converted(backend, data, loop[1], *mask)
    result, found = backend.chain(chain, [values, *seed, *mask], axes[0] if axes else None)
    result, own = keep_dims(result, data.shape, axes, keepdims), merge(merge(converted, own), found)
    return write_out(out, deliver(result, backend, merge(inherited, given), own), chain.name)


def accumulate(op: Op, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Any:
    recipe, x, out = (
        Recipe(f"{op.name}.accumulate", Reducer.FOLD, op.function),
        as_tracked(array),
        _only(out),
    )
    if is_reorderable(op.function):
        return write_out(out, accumulate_by(recipe, x, axis, dtype, out), recipe.name)
    axis, backend = _one_axis("accumulate", axis, x._data), x._backend
    dtype = _uniform_dtype(recipe, x._data, dtype, out)
    values, own = _converted(backend, x._data, dtype)
    result, found = backend.chain(lower_chain(op, "accumulate", dtype, dtype), [values], axis)
    own = merge(own, found)
    return write_out(out, deliver(result, backend, x._register.history, own), recipe.name)


def accumulate_by(recipe: Recipe, x: Tracked, axis: Any, dtype: Any, out: Any) -> Any:
    """The running results of a fold. `out` is not written, but helps to choose the dtype."""
    data, backend = x._data, x._backend
    axis = _one_axis("accumulate", axis, data)
    reduction = lower_reduction(recipe, data.dtype, _uniform_dtype(recipe, data, dtype, out))
    warn_of_lost_parts(reduction.program)
    parameters = default_parameters(reduction.op, reduction.accumulator)
    result, own = backend.accumulate(reduction, data, axis, parameters)
    return deliver(result, backend, x._register.history, own)


def reduceat(
    op: Op, array: Any, indices: Any, axis: Any = 0, dtype: Any = None, out: Any = None
) -> Any:
    recipe, out = Recipe(f"{op.name}.reduceat", Reducer.FOLD, op.function), _only(out)
    x = as_tracked(array)
    axis, backend = _one_axis("reduceat", axis, x._data), x._backend
    dtype = _uniform_dtype(recipe, x._data, dtype, out)
    starts, inherited = _starts(x, indices)
    values, own = _converted(backend, x._data, dtype)
    own = merge(own, _check_bounds(backend, starts, values.shape[axis], dtype, recipe.name))
    if is_reorderable(op.function):
        reduction = lower_reduction(recipe, values.dtype, dtype)
        parameters = default_parameters(op, reduction.accumulator)
        parameters = parameters._replace(initial=parameters.neutral)
        result, found = backend.reduceat(reduction, values, starts, axis, parameters)
    else:
        chain = lower_chain(op, "reduceat", dtype, dtype)
        result, found = backend.chain(chain, [values], axis, starts)
    return write_out(out, deliver(result, backend, inherited, merge(own, found)), recipe.name)


def _only(out: Any) -> Any:
    return out[0] if isinstance(out, tuple) else out


def _one_axis(method: str, axis: Any, data: Raw) -> int:
    if not data.ndim:
        raise TypeError(f"cannot {method} on a scalar")
    axes = as_axes(axis, data.ndim)
    if len(axes) != 1:
        raise ValueError(f"{method} does not allow multiple axes")
    return axes[0]


def _loop(ufunc: np.ufunc, data: Raw, dtype: Any, out: Any) -> tuple[DType, ...]:
    if dtype is not None or out is None or out is ...:
        return reduce_loop(ufunc, data.dtype, None if dtype is None else as_dtype(dtype))
    return reduce_loop(ufunc, data.dtype, None, native(as_target(out)._data.dtype))


def _uniform_dtype(recipe: Recipe, data: Raw, dtype: Any, out: Any) -> DType:
    """The first element is a result too, so elements and results need one dtype."""
    assert recipe.ufunc is not None
    running, element = _loop(recipe.ufunc, data, dtype, out)
    if running != element:
        raise TypeError(f"the resolved dtypes are not compatible with {recipe.name}")
    return running


def _converted(
    backend: Backend, data: Raw, dtype: DType, mask: Raw | None = None
) -> tuple[Raw, History]:
    if data.dtype == dtype:
        return data, CLEAN
    if mask is None:
        return cast(backend, data, dtype)
    program = lower_masked_cast(data.dtype, dtype)
    warn_of_lost_parts(program)
    (values,), history = backend.elementwise(program, [data, mask])
    return values, history


def _seed(backend: Backend, initial: Any, dtype: DType) -> tuple[list[Raw], History, History]:
    """`initial` as an operand if there is one, its history, and the faults of its conversion."""
    if initial is NO_VALUE or initial is None:
        return [], CLEAN, CLEAN
    raw, history = unwrap_initial(backend, initial)
    seed, own = (
        _converted(backend, raw, dtype) if is_device_array(raw) else convert_initial(raw, dtype)
    )
    return [seed], history, own


def _starts(x: Tracked, indices: Any) -> tuple[Raw, History]:
    """The indices as int64 where `x` lives, and the history of both."""
    if isinstance(indices, SEQUENCES) and all(map(is_scalar, indices)):
        indices = np.array(indices, _INDEX)
    if type(indices) is np.ndarray and indices.ndim == 1:
        indices = wrap(x._backend.from_host(indices), x._backend)
    (starts,), history = unwrap_for(x, [indices])
    if len(shape_of(starts)) != 1:
        raise ValueError(f"indices must have one axis, got shape {shape_of(starts)}")
    if not np.can_cast(starts.dtype, _INDEX):
        raise TypeError(f"Cannot cast indices from {starts.dtype} to int64 with the rule 'safe'")
    return _converted(x._backend, starts, _INDEX)[0], history


def _check_bounds(backend: Backend, starts: Raw, length: int, dtype: DType, name: str) -> History:
    """Read a stand-in at the indices. As unsigned, the negative ones are out of bounds too."""
    with backend.current():
        stand_in = backend.xp.broadcast_to(backend.xp.zeros((), dtype), (length,))
    unsigned, cells = starts.view(np.uint64), Cells((length,), 0, (1,))
    return backend.gather(Selection(stand_in, 0, (unsigned,), starts.shape, cells), name)[1]
