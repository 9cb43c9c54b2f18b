"""Runs the reductions whose order does not matter."""

import functools
import inspect
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from safearray._core.casts import as_dtype, cast_scalar, warn_of_lost_parts
from safearray._core.creation import PYTHON_SCALARS, as_tracked
from safearray._core.devices import CPU, Backend, is_device_array
from safearray._core.indexing import copy_into
from safearray._core.operands import (
    as_target,
    device_mismatch,
    require_broadcast,
    shape_of,
    unwrap,
)
from safearray._core.tracked import Tracked, deliver
from safearray._core.ufuncs import as_mask
from safearray._ir.dtypes import DType, Raw, Shape, is_inexact, native
from safearray._ir.lowering import lower_call
from safearray._ir.recipes import (
    POSITIONS,
    Recipe,
    default_parameters,
    lower_reduction,
    reduce_loop,
)
from safearray._ir.reduction import Reducer, Reduction
from safearray._status.history import CLEAN, History, merge
from safearray._status.origin import recorded_as

# NumPy's default for an argument that was not given, which some libraries pass on.
NO_VALUE: Any = inspect.signature(np.sum).parameters["initial"].default

_FOLDS = (Reducer.FOLD, Reducer.EXTREME)


def reduce_by(
    recipe: Recipe,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = NO_VALUE,
    where: Any = True,
    ddof: Any = 0,
    mean: Any = None,
) -> Any:
    """A reduction with NumPy's arguments."""
    masked = where is not True and where is not NO_VALUE
    if (
        isinstance(a, Tracked)
        and (axis is None or type(axis) is int)
        and dtype is out is mean is None
        and initial is NO_VALUE
        and type(ddof) is int
        and not masked
        and (data := a._data).size
    ):
        backend, inherited = a._backend, a._register.history
        run, axes = _route(recipe, backend, backend.form(data), data.dtype, data.ndim, axis, ddof)
        result, own = run(data)
        return deliver(keep_dims(result, data.shape, axes, keepdims), backend, inherited, own)
    backend, inputs, inherited = unwrap_inputs(a, where, mean)
    source = inputs[0].dtype
    if dtype is not None:
        dtype = as_dtype(dtype)
    elif out is not None and out is not ...:
        dtype = dtype_for_out(recipe, source, native(as_target(out)._data.dtype))
    centre = None if mean is None else inputs[-1].dtype
    reduction = lower_reduction(recipe, source, dtype, masked, centre)
    if masked:
        require_start(reduction.op.function if reduction.op else None, initial)
    late = None
    if initial is not NO_VALUE and initial is not None:
        initial, history = unwrap_initial(backend, initial)
        inherited = merge(inherited, history)
        if is_device_array(initial):  # a kernel's parameters come from the host
            late, initial = initial, default_parameters(reduction.op, reduction.accumulator)[0]
    data, own = run_reduction(reduction, backend, inputs, axis, keepdims, initial, ddof)
    if late is not None:
        data, own = _combine_initial(reduction, backend, late, data, own)
    return write_out(out, deliver(data, backend, inherited, own), recipe.name)


@functools.lru_cache(4096)
def _route(
    recipe: Recipe, backend: Backend, form: Any, dtype: DType, ndim: int, axis: Any, ddof: int
) -> tuple[Any, Shape]:
    """The commonest reductions, resolved once: what runs them, and along which axes."""
    reduction = lower_reduction(recipe, dtype)
    axes = axes_for(reduction.reducer, axis, ndim)
    parameters = default_parameters(reduction.op, reduction.accumulator)
    parameters = parameters._replace(ddof=np.float64(ddof))
    return backend.bind_reduce(reduction, form, axes, parameters), axes


def run_reduction(
    reduction: Reduction,
    backend: Backend,
    inputs: Sequence[Raw],
    axis: Any = None,
    keepdims: Any = False,
    initial: Any = NO_VALUE,
    ddof: Any = 0,
) -> tuple[Raw, History]:
    """Reduce the raw inputs of `reduction.program`. `initial` is a scalar on the host."""
    shape = inputs[0].shape if len(inputs) == 1 else np.broadcast_shapes(*map(shape_of, inputs))
    axes = axes_for(reduction.reducer, axis, len(shape))
    if 0 in shape and not all(shape[each] for each in axes):
        _require_result_for_nothing(reduction, initial)
    parameters, converted = default_parameters(reduction.op, reduction.accumulator), CLEAN
    if initial is not NO_VALUE and initial is not None:
        initial, converted = convert_initial(initial, reduction.dtype)
        parameters = parameters._replace(initial=initial.astype(reduction.accumulator))
    if type(ddof) is not int or ddof:
        parameters = parameters._replace(ddof=np.float64(0.0 + ddof))
    warn_of_lost_parts(reduction.program)
    data, own = backend.reduce(reduction, inputs, axes, parameters)
    return keep_dims(data, shape, axes, keepdims), merge(converted, own)


def keep_dims(result: Raw, shape: Shape, axes: Shape, keepdims: Any) -> Raw:
    if keepdims is NO_VALUE or not keepdims:
        return result
    return result.reshape([1 if each in axes else n for each, n in enumerate(shape)])


def unwrap_inputs(a: Any, where: Any, mean: Any = None) -> tuple[Backend, list[Raw], History]:
    """The array, then the mask and the mean if there are any."""
    mask = None if where is True or where is NO_VALUE else as_mask(where)
    if mask is None and mean is None:
        x = as_tracked(a)
        return x._backend, [x._data], x._register.history
    backend, raws, inherited = unwrap([each for each in (a, mask, mean) if each is not None])
    if type(mean) in PYTHON_SCALARS:
        raws[-1] = np.asarray(mean, np.result_type(getattr(raws[0], "dtype", raws[0]), mean))
    raws = [np.asarray(raw) if type(raw) in PYTHON_SCALARS else raw for raw in raws]
    for raw in raws[1:]:
        require_broadcast(raw.shape, raws[0].shape)
    return backend, raws, inherited


def dtype_for_out(recipe: Recipe, source: DType, target: DType) -> DType | None:
    """With no `dtype`, that of `out` takes part in choosing one."""
    if recipe.reducer in POSITIONS:
        return None
    if recipe.ufunc and recipe.reducer in _FOLDS:
        return reduce_loop(recipe.ufunc, source, None, target)[0]
    widens = source.kind == target.kind == "f" and target.itemsize > source.itemsize
    return target if widens else None


def axes_for(reducer: Reducer, axis: Any, ndim: int) -> Shape:
    if reducer in POSITIONS:
        return as_axes(None if axis is None else _as_integer(axis), ndim)
    if not ndim and reducer not in _FOLDS and not isinstance(axis, tuple | None):
        raise np.exceptions.AxisError(_as_integer(axis), ndim)
    return as_axes(axis, ndim)


def as_axes(axis: Any, ndim: int) -> Shape:
    """The sorted, non-negative axes that `axis` stands for in `ufunc.reduce`."""
    if axis is None:
        return tuple(range(ndim))
    if not isinstance(axis, tuple):
        axis = _as_integer(axis)
        return () if not ndim and axis in (0, -1) else (normalize_axis_index(axis, ndim),)
    axes = {normalize_axis_index(_as_integer(each), ndim) for each in axis}
    if len(axes) < len(axis):
        raise ValueError("duplicate value in 'axis'")
    return tuple(sorted(axes))


def _as_integer(axis: Any) -> int:
    if isinstance(axis, bool):
        raise TypeError("an integer is required for axis, got a bool")
    return operator.index(axis)


def require_start(ufunc: np.ufunc | None, initial: Any, masked: bool = True) -> None:
    """Raise unless a reduction that is masked, or else empty, has a value to start from."""
    if ufunc is None or (ufunc.identity if initial is NO_VALUE else initial) is not None:
        return
    if masked:
        raise ValueError(
            f"reduction operation {ufunc.__name__!r} does not have an identity, so to use a "
            "where mask one has to specify 'initial'"
        )
    raise ValueError(
        f"zero-size array to reduction operation {ufunc.__name__} which has no identity"
    )


def _require_result_for_nothing(reduction: Reduction, initial: Any) -> None:
    if reduction.reducer in POSITIONS:
        raise ValueError(f"attempt to get {reduction.name} of an empty sequence")
    require_start(reduction.op.function if reduction.op else None, initial, masked=False)


def unwrap_initial(backend: Backend, initial: Any) -> tuple[Any, History]:
    home, (raw,), history = unwrap([initial])
    if shape_of(raw):
        raise ValueError(f"initial must be a scalar, got an array of shape {raw.shape}")
    if home is not backend and home is not CPU:
        raise device_mismatch(home, backend)
    return raw, history


def convert_initial(initial: Any, dtype: DType) -> tuple[Any, History]:
    if isinstance(initial, np.ndarray):
        initial = initial[()]
    if not is_inexact(dtype) and type(initial) in PYTHON_SCALARS:
        return dtype.type(initial), CLEAN  # NumPy raises if it does not fit
    return cast_scalar(initial, dtype)


def _combine_initial(
    reduction: Reduction, backend: Backend, initial: Raw, data: Raw, own: History
) -> tuple[Raw, History]:
    assert reduction.op is not None
    loop = (data.dtype,) * 3
    program = lower_call(reduction.op, (initial.dtype, data.dtype), None, loop, "unsafe").program
    with recorded_as(reduction.name):
        (data,), found = backend.elementwise(program, [initial, data])
    return data, merge(own, found)


def write_out(out: Any, result: Tracked, name: str) -> Any:
    """Honour `out=`. An ellipsis asks for an array, even of no axes."""
    if out is None:
        return result
    if out is ...:
        result._scalar = False
        return result
    with recorded_as(name):
        return copy_into(out, result)
