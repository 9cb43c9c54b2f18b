"""A strided view of device memory, which needs no CuPy array until somebody asks for one."""

from __future__ import annotations

from collections.abc import Sequence
from operator import index
from typing import Any, Final, final

import numpy as np

from safearray._backends.cuda.runtime import Runtime
from safearray._backends.taping import open_taping, spoil_taping
from safearray._ir.dtypes import Array, DType, Raw, Shape, numbered_axes
from safearray._native import Size, acyclic, inline, pooled, unchecked

MOST_AXES: Final[Size] = 64
_LARGEST: Final[Size] = 2**63 - 1
_SMALL: Final[Size] = 2**31  # the product of two of these cannot overflow


@final
@acyclic
@pooled
class DeviceView:
    """An immutable view of GPU memory. Attributes and methods mean what an ndarray's do."""

    runtime: Runtime
    pointer: Any  # a CuPy pointer into the same allocation, which it keeps alive
    address: Size
    dtype: DType
    itemsize: Size
    shape: Shape
    strides: tuple[int, ...]
    ndim: Size
    size: Size
    is_whole: bool  # it was allocated or adopted like this, not derived from another view
    _array: Raw

    def array(self) -> Raw:
        """The CuPy array over the same memory."""
        spoil_taping()
        array = self._array
        if array is None or array.shape != self.shape:  # its holder may have reshaped it
            array = self.runtime.array_over(self.shape, self.dtype, self._start(), self.strides)
            array = self._array = array if self.is_whole else array[...]  # a view: owns no data
        return array

    def derived(self, shape: Shape, strides: tuple[int, ...], offset: Size) -> DeviceView:
        view = _view(self.runtime, self.pointer, self.dtype, self.itemsize, shape, strides)
        view.address = self.address + offset if view.size else self.address
        return view

    def clear(self) -> None:
        """Set a contiguous view's bytes to zero, on the current stream."""
        spoil_taping()
        self._start().memset_async(0, self.size * self.itemsize)

    def _start(self) -> Any:
        offset = self.address - self.pointer.ptr
        return self.pointer + offset if offset else self.pointer

    def is_dense(self, fortran: bool) -> bool:
        step = self.itemsize
        for place in range(self.ndim):
            axis: Size = place if fortran else self.ndim - 1 - place
            extent: Size = self.shape[axis]
            stride: Size = self.strides[axis]
            if extent != 1 and stride != step:
                return not self.size
            step *= extent
        return True

    @property
    def flags(self) -> DeviceView:
        return self

    @property
    def c_contiguous(self) -> bool:
        return self.is_dense(False)

    @property
    def f_contiguous(self) -> bool:
        return self.is_dense(True)

    def __getitem__(self, key: object) -> DeviceView:
        return _indexed(self, tuple(key) if isinstance(key, tuple) else (key,))

    def reshape(self, shape: int | Sequence[int], order: str = "C") -> DeviceView:
        extents = _simple_shape(shape, self.size) if order == "C" else None
        if extents is not None and self.size and self.is_dense(False):
            return self.derived(extents, dense_strides(extents, self.itemsize, None), 0)
        with self.runtime.current():
            return adopted(self.runtime, self.array().reshape(shape, order=order))

    def transpose(self, axes: Sequence[int] | None = None) -> DeviceView:
        if axes is None:
            return self.derived(self.shape[::-1], self.strides[::-1], 0)
        order = numbered_axes(self.ndim).transpose(axes).strides
        shape = tuple([self.shape[axis] for axis in order])
        return self.derived(shape, tuple([self.strides[axis] for axis in order]), 0)


# What a kernel reads or writes: device memory, or a value on the host that goes in its argument.
Operand = DeviceView | Array | np.generic


def _view(
    runtime: Runtime,
    pointer: object,
    dtype: DType,
    itemsize: Size,
    shape: Shape,
    strides: tuple[int, ...],
) -> DeviceView:
    view: DeviceView = DeviceView.__new__(DeviceView)
    view.runtime, view.pointer, view.dtype, view.itemsize = runtime, pointer, dtype, itemsize
    view.shape, view.strides, view.ndim, view.size = shape, strides, len(shape), size_of(shape)
    view.is_whole, view._array = False, None
    return view


def adopted(runtime: Runtime, array: Raw) -> DeviceView:
    """A view of a CuPy array."""
    pointer = array.data
    view = _view(runtime, pointer, array.dtype, array.itemsize, array.shape, array.strides)
    view.address, view.is_whole, view._array = pointer.ptr, True, array
    if not _is_aligned(view):
        raise ValueError(
            f"a GPU cannot read {view.dtype} that is not aligned to {view.itemsize} bytes; copy "
            "the array before viewing it as that dtype, as in x.copy().view(dtype)"
        )
    return view


def _is_aligned(view: DeviceView) -> bool:
    offsets: Size = view.address
    for axis in range(view.ndim):
        extent: Size = view.shape[axis]
        stride: Size = view.strides[axis]
        offsets |= stride if extent > 1 else 0
    return not view.size or not offsets & (view.itemsize - 1)


def allocated(
    runtime: Runtime, dtype: DType, itemsize: Size, shape: Shape, order: list[int] | None
) -> DeviceView:
    """Allocate on the current device, contiguous when the axes are taken in `order`."""
    view = _view(runtime, None, dtype, itemsize, shape, ())
    view.pointer = runtime.allocate(_times(view.size, itemsize))
    view.address, view.is_whole = view.pointer.ptr, True
    view.strides = dense_strides(shape, itemsize, order)
    taping = open_taping()
    if taping is not None:
        taping.views.append(view)
    return view


@inline
def on_device(operand: object) -> DeviceView | None:
    """Return the operand if it is a `DeviceView`, and otherwise None."""
    return unchecked(DeviceView, operand) if type(operand) is DeviceView else None


def _times(a: Size, b: Size) -> Size:
    if (a >= _SMALL or b >= _SMALL) and b and a > _LARGEST // b:
        raise ValueError("array is too big: its size in bytes does not fit 63 bits")
    return a * b


def size_of(shape: Shape) -> Size:
    size: Size = 1
    for extent in shape:
        size = _times(size, extent)
    return size


def dense_strides(shape: Shape, itemsize: Size, order: list[int] | None) -> tuple[int, ...]:
    """Return contiguous strides for axes taken in `order`, or in C order if that is None."""
    if len(shape) == 1:
        return (itemsize,)
    strides = [0] * len(shape)
    for place in range(len(shape), 0, -1):
        axis: Size = place - 1 if order is None else order[place - 1]
        extent: Size = shape[axis]
        strides[axis] = itemsize
        itemsize *= extent or 1
    return tuple(strides)


def _simple_shape(shape: object, size: Size) -> Shape | None:
    """Return a shape with any -1 worked out, or None unless it is plain integers of that size."""
    extents: list[Any] = list(shape) if isinstance(shape, (tuple, list)) else [shape]
    known: Size = 1
    for extent in extents:
        if type(extent) is not int or not (extent == -1 or 0 < extent <= size // known):
            return None
        known *= 1 if extent == -1 else extent
    if extents.count(-1) == 1 and size % known == 0:
        extents[extents.index(-1)] = size // known
    elif -1 in extents or known != size:
        return None
    return tuple(extents) if len(extents) <= MOST_AXES else None


def _indexed(view: DeviceView, items: tuple[Any, ...]) -> DeviceView:
    """Apply a basic index. Unlike NumPy, it gives a view even for one element."""
    used: Size = 0
    ellipses: Size = 0
    for item in items:
        if item is ...:
            ellipses += 1
        elif item is not None:
            used += 1
    if ellipses > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if used > view.ndim:
        raise IndexError(
            f"too many indices for array: array is {view.ndim}-dimensional, but {used} were indexed"
        )
    shape: Shape = ()  # few parts have more than two axes, and a tuple costs less than a list
    strides: Shape = ()
    axis: Size = 0
    offset: Size = 0
    start: Size
    for item in items:
        if item is None:
            shape += (1,)
            strides += (0,)
        elif item is ...:
            shape += view.shape[axis : axis + view.ndim - used]
            strides += view.strides[axis : axis + view.ndim - used]
            axis += view.ndim - used
        else:
            extent: Size = view.shape[axis]
            stride: Size = view.strides[axis]
            if type(item) is slice and unchecked(slice, item).step is None:
                start = _bound(unchecked(slice, item).start, 0, extent)
                shape += (max(0, _bound(unchecked(slice, item).stop, extent, extent) - start),)
                strides += (view.strides[axis],)
            elif type(item) is slice:
                start, stop, step = item.indices(extent)
                length = _length(start, stop, max(-extent - 1, min(step, extent + 1)))
                shape += (length,)
                strides += (stride * step if length > 1 else stride,)
            else:
                start = _position(item if type(item) is int else index(item), extent, axis)
            offset += start * stride
            axis += 1
    if axis < view.ndim:
        shape += view.shape[axis:]
        strides += view.strides[axis:]
    if len(shape) > MOST_AXES:
        raise IndexError(f"number of dimensions must be within [0, {MOST_AXES}]")
    return view.derived(shape, strides, offset)


def _bound(given: object, default: Size, extent: Size) -> Size:
    """Clamp an end of a slice with no step, in a third of the time of `slice.indices`."""
    if given is None:
        return default
    if type(given) is not int or not -(2**30) < given < 2**30:
        found: Size = slice(given).indices(extent)[1]
        return found
    place: Size = given
    return max(0, place + extent) if place < 0 else min(place, extent)


def _length(start: Size, stop: Size, step: Size) -> Size:
    if step > 0:
        return (stop - start - 1) // step + 1 if start < stop else 0
    return (start - stop - 1) // -step + 1 if stop < start else 0


def _position(entry: int, extent: Size, axis: Size) -> Size:
    if not -extent <= entry < extent:
        raise IndexError(f"index {entry} is out of bounds for axis {axis} with size {extent}")
    position: Size = entry
    return position + extent if position < 0 else position
