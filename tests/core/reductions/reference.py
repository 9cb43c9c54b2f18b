"""What reductions and accumulations give, one output at a time in plain Python.

NumPy supplies the arithmetic. Each function returns the values and the expected faults.
"""

import cmath
import warnings

import numpy as np

from safearray import Kind
from tests.reference import Tally, judge_output, quietly


def numpy(function, *args, **kwargs):
    with warnings.catch_warnings(action="ignore"):
        return quietly(function, *args, **kwargs)


def judge_sum(inputs, result):
    """The kind of fault in a sum or product, or None."""
    if all(map(cmath.isfinite, inputs)):
        return None if cmath.isfinite(result) else Kind.OVERFLOW
    return Kind.INVALID if cmath.isnan(result) and not any(map(cmath.isnan, inputs)) else None


def _judge_output(name, inputs, result, ddof):
    plain = name.removeprefix("nan")
    if name in ("nanmin", "nanmax"):
        return None if inputs else Kind.INVALID
    if plain not in ("sum", "prod", "mean", "var", "std"):
        return None
    if plain in ("mean", "var", "std") and len(inputs) <= ddof and all(map(cmath.isfinite, inputs)):
        return Kind.INVALID if cmath.isnan(result) else Kind.DIVIDE_BY_ZERO
    return judge_sum(inputs, result)


def _groups(array, axes):
    """`array` with the reduced axes as one, at the end."""
    moved = np.moveaxis(array, axes, range(-len(axes), 0))
    kept = moved.shape[: array.ndim - len(axes)]
    return moved.reshape(*kept, np.prod(moved.shape[len(kept) :], dtype=int))


def reduction(name, array, axis=None, **options):
    """Of `np.<name>(array, axis, **options)`."""
    values = np.asarray(numpy(getattr(np, name), array, axis, **options))
    axes = tuple(range(array.ndim)) if axis is None else tuple(np.atleast_1d(axis).astype(int))
    used = np.broadcast_to(options.get("where", True), array.shape)
    if name.startswith("nan"):
        used = used & ~np.isnan(array)
    groups, used, tally = _groups(array, axes), _groups(used, axes), Tally(name, values.shape)
    for index in np.ndindex(values.shape):
        inputs = groups[index][used[index]].tolist() + [options.get("initial")] * (
            "initial" in options
        )
        made = values.item(index)
        tally.add(index, [(_judge_output(name, inputs, made, options.get("ddof", 0)), made)])
    return values, tally.faults()


def cumulative(name, array, axis):
    """Of `np.<name>(array, axis)`, a running sum or product in the array's own precision."""
    values = numpy(getattr(np, name), array, axis)
    if name.startswith("nan"):
        array = np.where(np.isnan(array), 1, array)
    tally = Tally(name, values.shape)
    for index in map(tuple, np.argwhere(~np.isfinite(values)).tolist()):
        if index[axis]:
            before = values.item(_at(index, axis, index[axis] - 1))
            made = values.item(index)
            tally.add(index, [(judge_sum([before, array.item(index)], made), made)])
    return values, tally.faults()


def _at(index, axis, position):
    return (*index[:axis], position, *index[axis + 1 :])


def _steps(ufunc, line):
    """The running results of a line, each with the kind of fault of the step that made it."""
    steps = [(None, line[0].item())]
    for element in line[1:]:
        running = np.array(steps[-1][1], line.dtype)
        refused = ufunc is np.power and line.dtype.kind == "i" and element < 0
        made = 0 if refused else quietly(ufunc, running, element).item()
        steps.append(
            judge_output(ufunc.__name__, 0, [running.item(), element.item()], made, line.dtype)
        )
    return steps


def chain(ufunc, method, array, axis, indices=(0,), initial=None, where=True):
    """Of a ufunc's `reduce`, `accumulate` or `reduceat`, judged step by step in one dtype."""
    length = array.shape[axis]
    shape = _at(array.shape, axis, length if method == "accumulate" else len(indices))
    values, where = np.empty(shape, array.dtype), np.broadcast_to(where, array.shape)
    is_reduce = method == "reduce"
    result = values.squeeze(axis) if is_reduce else values
    tally = Tally(f"{ufunc.__name__}.{method}", result.shape)
    for index in np.ndindex(shape):
        part = _part(method, [*indices, length], index[axis])
        line = array[_at(index, axis, part)][where[_at(index, axis, part)]]
        steps = _steps(ufunc, line if initial is None else np.insert(line, 0, initial))
        values[index] = steps[-1][1]
        position = index[:axis] + index[axis + 1 :] if is_reduce else index
        tally.add(position, steps[-1:] if method == "accumulate" else steps)
    return result, tally.faults()


def _part(method, bounds, position):
    if method == "accumulate":
        return slice(position + 1)
    return slice(bounds[position], max(bounds[position + 1], bounds[position] + 1))


def segment_sums(array, indices, axis):
    """Of `np.add.reduceat`."""
    values = quietly(np.add.reduceat, array, indices, axis)
    tally = Tally("add.reduceat", values.shape)
    for index in np.ndindex(values.shape):
        part = _part("reduceat", [*indices, array.shape[axis]], index[axis])
        made = values.item(index)
        tally.add(index, [(judge_sum(array[_at(index, axis, part)].tolist(), made), made)])
    return values, tally.faults()
