"""Sums of products. Each output is judged by the row and the column behind it."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from safearray._core.bind import as_target
from safearray._core.indexing import copy_into
from safearray._core.witnesses import Look, Witnesses, gate_for_product
from safearray._ir.dtypes import Raw, Shape, is_inexact
from safearray._ir.inquiries import lower_sum_of_products
from safearray._ir.reduction import Parameters
from safearray._ir.rules import Family
from safearray._routines.library import Call
from safearray._routines.registry import Group, implements
from safearray._status.policy import recorded_as

# Below this size a scan of the result costs less than the launches that avoid it.
_LARGE_RESULT = 1 << 22


def sum_of_products(call: Call, factors: Sequence[Raw], conjugate: bool = False) -> Raw:
    """On a GPU, along the last axis, unchecked and with no temporary. A third array is a mask."""
    reduction = lower_sum_of_products(factors[0].dtype, conjugate, len(factors) == 3)
    zero, last = reduction.accumulator.type(0), max(x.ndim for x in factors) - 1
    return call.backend.reduce(reduction, factors, (last,), Parameters(zero, zero))[0]


def check_product(call: Call, result: Raw, a: Raw, b: Raw, terms: int, rows: Witnesses) -> None:
    """Where the factors are the smaller arrays, a GPU bounds the result by them."""
    gate = None
    large = not call.on_cpu and result.size > max(_LARGE_RESULT, a.size + b.size)
    if large and is_inexact(result.dtype):
        gate = gate_for_product(call.backend, a, b, terms)
    call.check(result, rows, Family.SUM, gate)


def _contract(call: Call, function: Callable[..., Raw], a_axes: Shape, b_axes: Shape) -> Any:
    """The result has the other axes of the first array, and then those of the second."""
    a, b = call.arrays
    if call.on_cpu:
        result = np.asarray(call.run(function, a, b))
    else:
        if [a.shape[axis] for axis in a_axes] != [b.shape[axis] for axis in b_axes]:
            raise ValueError(
                f"{call.op}: shapes {a.shape} and {b.shape} are not aligned along the axes "
                f"{a_axes} and {b_axes}"
            )
        dtype = np.result_type(a.dtype, b.dtype)
        a, b = call.convert(a, dtype), call.convert(b, dtype)
        if a.ndim == b.ndim == len(a_axes) == 1:
            result = sum_of_products(call, [a, b])
        else:
            result = call.run(call.xp.tensordot, a, b, (a_axes, b_axes))

    def rows(look: Look) -> list[Raw]:
        split, ones = a.ndim - len(a_axes), (1,) * (b.ndim - len(b_axes))
        shapes = result.shape[:split] + ones, result.shape[split:]
        factors = zip((a, b), (a_axes, b_axes), shapes, strict=True)
        return [look(x, axes).reshape(shape) for x, axes, shape in factors if is_inexact(x.dtype)]

    check_product(call, result, a, b, math.prod(a.shape[axis] for axis in a_axes), rows)
    return call.deliver(result)


def _into_exact(out: Any, result: Any) -> Any:
    if out is None:
        return result
    data = as_target(out)._data
    if data.dtype != result.dtype or not data.flags.c_contiguous:
        raise ValueError(f"out must be C-contiguous and have the result's dtype, {result.dtype}")
    return copy_into(out, result)


@implements(Group.LIBRARY, np.dot)
def dot(a: Any, b: Any, out: Any = None) -> Any:
    call = Call("dot", a, b)
    m, n = (x.ndim for x in call.arrays)
    axes = ((m - 1,), (max(n - 2, 0),)) if m and n else ((), ())
    return _into_exact(out, _contract(call, np.dot, *axes))


@implements(Group.LIBRARY, np.inner)
def inner(a: Any, b: Any, /) -> Any:
    call = Call("inner", a, b)
    m, n = (x.ndim for x in call.arrays)
    return _contract(call, np.inner, *(((m - 1,), (n - 1,)) if m and n else ((), ())))


@implements(Group.LIBRARY, np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    call = Call("tensordot", a, b)
    first, second = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    m, n = (x.ndim for x in call.arrays)
    summed = normalize_axis_tuple(first, m), normalize_axis_tuple(second, n)
    result = _contract(call, functools.partial(np.tensordot, axes=summed), *summed)
    result._scalar = False
    return result


@implements(Group.LIBRARY, np.linalg.tensordot)
def linalg_tensordot(x1: Any, x2: Any, /, *, axes: Any = 2) -> Any:
    return tensordot(x1, x2, axes)


@implements(Group.LIBRARY, np.vdot)
def vdot(a: Any, b: Any, /) -> Any:
    call = Call("vdot", a, b)
    a, b = call.arrays
    if a.size != b.size:
        raise ValueError(f"vdot needs arrays of one size, got {a.size} and {b.size}")
    if call.on_cpu:
        result = call.run(np.vdot, a, b)
    else:
        dtype = np.result_type(a.dtype, b.dtype)
        factors = [call.convert(call.run(x.ravel), dtype) for x in (a, b)]
        result = sum_of_products(call, factors, conjugate=True)
    return call.finish(result, lambda look: [look(a), look(b)], Family.SUM)


@implements(Group.LIBRARY, np.linalg.multi_dot)
def multi_dot(arrays: Any, *, out: Any = None) -> Any:
    call = Call("multi_dot", *arrays)
    if len(call.arrays) < 2:
        raise ValueError("Expecting at least two arrays.")
    if len(call.arrays) == 2:
        with recorded_as(call.op):
            return dot(arrays[0], arrays[1], out)
    first, *middle, last = call.arrays
    if any(x.ndim != 2 for x in middle) or {first.ndim, last.ndim} - {1, 2}:
        raise np.linalg.LinAlgError("every array but the first and last must be two-dimensional")
    result = call.run(np.linalg.multi_dot if call.on_cpu else _multiply_chain, call.arrays)

    def rows(look: Look) -> list[Raw]:
        ends = [(first, -1, first.shape[:-1] + (1,) * (last.ndim - 1)), (last, 0, last.shape[1:])]
        lines = [look(x, [axis]).reshape(shape) for x, axis, shape in ends if is_inexact(x.dtype)]
        return [*lines, sum(look(x) for x in middle)]

    return _into_exact(out, call.finish(result, rows, Family.SUM))


def _multiply_chain(chain: Sequence[Raw]) -> Raw:
    """In the order that takes the fewest multiplications."""
    sizes = [math.prod(chain[0].shape[:-1]), *(x.shape[0] for x in chain[1:])]
    sizes.append(math.prod(chain[-1].shape[1:]))

    @functools.cache
    def cheapest(start: int, stop: int) -> tuple[int, int]:
        """The cost, and where to cut."""
        ends = sizes[start] * sizes[stop]
        costs = [
            (cheapest(start, cut)[0] + cheapest(cut, stop)[0] + ends * sizes[cut], cut)
            for cut in range(start + 1, stop)
        ]
        return min(costs, default=(0, start))

    def multiply(start: int, stop: int) -> Raw:
        cut = cheapest(start, stop)[1]
        return chain[start] if cut == start else multiply(start, cut).dot(multiply(cut, stop))

    return multiply(0, len(chain))
