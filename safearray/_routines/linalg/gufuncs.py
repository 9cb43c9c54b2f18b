"""The generalised ufuncs: matmul, vecdot, matvec and vecmat."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from safearray._core.bind import as_target
from safearray._core.casts import as_order, astype
from safearray._core.indexing import copy_into
from safearray._core.witnesses import Look
from safearray._ir.dtypes import DType, Raw, Shape, native, require_supported
from safearray._routines.library import Call
from safearray._routines.linalg.products import check_product, sum_of_products
from safearray._routines.registry import Group, implements
from safearray._status.policy import recorded_as

# How many core axes each operand has. A vector given to matmul has one.
_CORES = {np.matmul: (2, 2), np.vecdot: (1, 1), np.matvec: (2, 1), np.vecmat: (1, 2)}


class _Core(NamedTuple):
    """Which axes of the operands and of the result are core axes."""

    axes: Sequence[Shape]
    keepdims: bool

    def as_matrices(self, xp: Any, a: Raw, b: Raw) -> tuple[Raw, Raw]:
        """Views with the core axes last, and a vector as a row or a column."""
        a, b = (
            _move(xp, x, at, _last(len(at))) for x, at in zip((a, b), self.axes[:2], strict=True)
        )
        return a[..., None, :] if self.is_vector(0) else a, b[..., None] if self.is_vector(1) else b

    def as_result(self, xp: Any, product: Raw) -> Raw:
        """A view of a product of such matrices, with the axes that the caller expects."""
        row, column = (0 if self.is_vector(operand) else slice(None) for operand in (0, 1))
        result = product[..., row, slice(None) if self.keepdims else column]
        return _move(xp, result, _last(len(self.axes[2])), self.axes[2])

    def is_vector(self, operand: int) -> bool:
        return len(self.axes[operand]) == 1


def _last(count: int) -> Shape:
    return tuple(range(-count, 0))


def _move(xp: Any, x: Raw, source: Shape, destination: Shape) -> Raw:
    return x if source == destination else xp.moveaxis(x, source, destination)


def _find_core(ufunc: Any, a: Raw, b: Raw, axes: Any, axis: Any, keepdims: bool) -> _Core:
    counts = list(_CORES[ufunc])
    for position, x in enumerate((a, b)):
        if ufunc is np.matmul and x.ndim == 1:
            counts[position] = 1
        if x.ndim < counts[position]:
            raise ValueError(
                f"{ufunc.__name__}: operand {position} does not have enough dimensions (has "
                f"{x.ndim}, and the signature is {ufunc.signature})"
            )
    counts.append(sum(counts) - 2 + bool(keepdims))
    if ufunc is not np.vecdot and (keepdims or axis is not None):
        raise TypeError(f"{ufunc.__name__} takes neither axis nor keepdims; use axes")
    if axis is not None:
        if axes is not None:
            raise TypeError("cannot specify both 'axis' and 'axes'")
        return _Core([(axis,) * count for count in counts], keepdims)
    if axes is None:
        return _Core([_last(count) for count in counts], keepdims)
    return _Core(_read_axes(ufunc, axes, counts), keepdims)


def _read_axes(ufunc: Any, axes: Any, counts: list[int]) -> list[Shape]:
    if not isinstance(axes, list):
        raise TypeError("axes should be a list.")
    entries = [entry if isinstance(entry, tuple) else (entry,) for entry in axes]
    if len(entries) == 2 and ufunc is np.vecdot:
        entries.append(_last(counts[2]))
    if len(entries) != 3:
        raise ValueError("axes should be a list with an entry for each input and for the output")
    if list(map(len, entries)) != counts:
        message = f"{ufunc.__name__}: the operands have {counts} core axes, but axes is {axes}"
        raise np.exceptions.AxisError(message)
    return entries


def _resolve(ufunc: Any, arrays: Sequence[Raw], dtype: Any, signature: Any, casting: Any) -> DType:
    """The one dtype of the loop's operands and result."""
    if dtype is not None:
        signature = None, None, np.dtype(dtype)
    dtypes = tuple(None if x is None else native(x.dtype) for x in arrays)
    options = {"signature": signature} if signature else {}
    loop: DType = ufunc.resolve_dtypes(dtypes, casting=casting, **options)[2]
    require_supported(loop)
    return loop


def _multiply(call: Call, ufunc: Any, a: Raw, b: Raw) -> Raw:
    """Takes and gives stacks of matrices."""
    if ufunc is np.vecdot and call.on_cpu:
        return np.vecdot(a, b.mT)[..., None]
    conjugate = ufunc in (np.vecdot, np.vecmat) and a.dtype.kind == "c"
    if a.shape[-2] == b.shape[-1] == 1 and not call.on_cpu:
        return sum_of_products(call, [a, b.swapaxes(-1, -2)], conjugate)[..., None]
    a = a.conj() if conjugate else a
    if a.ndim > 2 == b.ndim and a.flags.c_contiguous and a.size and not call.on_cpu:
        # One large product is far faster than a batch of small ones.
        return call.xp.matmul(a.reshape(-1, a.shape[-1]), b).reshape(*a.shape[:-1], b.shape[-1])
    return call.xp.matmul(a, b)


def _product(call: Call, ufunc: Any, core: _Core, loop: DType) -> Raw:
    shapes = [x.shape for x in call.arrays]
    a, b = core.as_matrices(call.xp, *(call.convert(x, loop) for x in call.arrays))
    if a.shape[-1] != b.shape[-2]:
        raise ValueError(
            f"{call.op}: the shapes {shapes[0]} and {shapes[1]} have a mismatch in their core "
            f"dimension (size {a.shape[-1]} is different from {b.shape[-2]})"
        )
    product = call.run(_multiply, call, ufunc, a, b)

    def rows(look: Look) -> list[Raw]:
        lines = look(a, [-1]), look(b, [-2])
        padded = (x.reshape((1,) * (product.ndim - x.ndim) + x.shape) for x in lines)
        return [core.as_result(call.xp, x) for x in padded]

    result = core.as_result(call.xp, product)
    check_product(call, result, a, b, a.shape[-1], rows)
    return result


def _are_plain_matrices(a: Raw, b: Raw) -> bool:
    aligned = a.ndim == b.ndim == 2 and a.shape[1] == b.shape[0]
    return bool(aligned and a.dtype == b.dtype and a.dtype.char in "fdFD")


def _plain_product(call: Call, a: Raw, b: Raw) -> Any:
    """The commonest call, at half the cost in Python."""
    product = call.run(operator.matmul, a, b)
    check_product(call, product, a, b, len(b), lambda look: [look(a, [1]), look(b, [0])])
    return call.deliver(product)


def _stretch(xp: Any, result: Raw, core: _Core, shape: Shape) -> Raw:
    """`out` may have more of the loop's axes than the operands do, but no other core."""
    if len(shape) < result.ndim or any(shape[at] != result.shape[at] for at in core.axes[2]):
        raise ValueError(f"out has shape {shape}, and the result {result.shape}")
    return xp.broadcast_to(result, shape)


def _register(ufunc: Any) -> Callable[..., Any]:
    @implements(Group.LIBRARY, ufunc)
    def apply(
        x1: Any,
        x2: Any,
        /,
        out: Any = None,
        *,
        axes: Any = None,
        axis: Any = None,
        keepdims: bool = False,
        casting: Any = "same_kind",
        order: Any = "K",
        dtype: Any = None,
        subok: bool = True,
        signature: Any = None,
    ) -> Any:
        (out,) = out if isinstance(out, tuple) else (out,)
        target = None if out is None or out is ... else as_target(out)._data
        call = Call(ufunc.__name__, x1, x2)
        a, b = call.arrays
        plain = out is axes is axis is dtype is signature is None and order == "K" and not keepdims
        if plain and ufunc is np.matmul and _are_plain_matrices(a, b):
            return _plain_product(call, a, b)
        core, order = _find_core(ufunc, a, b, axes, axis, keepdims), as_order(order, [a, b])
        loop = _resolve(ufunc, (a, b, target), dtype, signature, casting)
        data = _product(call, ufunc, core, loop)
        if target is None:
            result = astype(call.deliver(data), loop, order, copy=False)
            result._scalar &= out is None
            return result
        if data.shape != target.shape:
            data = _stretch(call.xp, data, core, target.shape)
        with recorded_as(call.op):
            return copy_into(out, call.deliver(data))

    return apply


matmul, vecdot, matvec, vecmat = map(_register, _CORES)


@implements(Group.LIBRARY, np.linalg.matmul)
def linalg_matmul(x1: Any, x2: Any, /) -> Any:
    return matmul(x1, x2)


@implements(Group.LIBRARY, np.linalg.vecdot)
def linalg_vecdot(x1: Any, x2: Any, /, *, axis: Any = -1) -> Any:
    return vecdot(x1, x2, axis=axis)
