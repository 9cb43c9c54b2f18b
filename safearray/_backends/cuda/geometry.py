"""Pure index arithmetic: the order in which a kernel walks its operands. See `geometry.cuh`."""

import math
import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from safearray._ir.dtypes import DType, Shape

Strides = tuple[int, ...]


class Layout(NamedTuple):
    """All that planning knows of a device array. Strides are in bytes."""

    dtype: DType
    shape: Shape
    strides: Strides

    def stretched(self, shape: Shape) -> Strides:
        """The strides once broadcast to `shape`."""
        own = [0 if n == 1 else step for n, step in zip(self.shape, self.strides, strict=True)]
        return (0,) * (len(shape) - len(own)) + tuple(own)


class Space(NamedTuple):
    """Axes in walking order, outermost first, and each operand's strides along them."""

    shape: Shape
    strides: tuple[Strides, ...]

    def permuted(self, order: Sequence[int]) -> "Space":
        def pick(values: Sequence[int]) -> tuple[int, ...]:
            return tuple(values[axis] for axis in order)

        return Space(pick(self.shape), tuple(map(pick, self.strides)))

    def coalesced(self) -> "Space":
        """The same walk over as few axes as can be, and at least one."""
        shape: list[int] = []
        kept: list[int] = []
        for axis, extent in enumerate(self.shape):
            if extent == 1:
                continue
            if kept and all(each[kept[-1]] == each[axis] * extent for each in self.strides):
                shape[-1] *= extent
                kept[-1] = axis
            else:
                shape.append(extent)
                kept.append(axis)
        if not kept:
            return Space((1,), ((0,),) * len(self.strides))
        return Space(tuple(shape), self.permuted(kept).strides)

    def access(self, operand: int, itemsize: int) -> str:
        """The operand's `Access` in `operands.cuh`."""
        strides = self.strides[operand]
        if self.shape == (1,) or strides == dense_strides(self.shape, itemsize):
            return "DENSE"
        return {itemsize: "ROW", 0: "REPEAT"}.get(strides[-1], "STRIDED")

    def pack(self) -> bytes:
        """The part of a `Walk` that follows the data."""
        strides = [step for each in self.strides for step in each]
        return words(math.prod(self.shape)) + dividers(*self.shape) + words(*strides)


class Locator(NamedTuple):
    ndim: int
    packed: bytes


def locator(shape: Shape, strides: Strides, order: Sequence[int], offset: int = 0) -> Locator:
    """Maps the index of a walk over `shape` in `order` to ``offset + coordinates @ strides``."""
    space = Space(shape, (strides,)).permuted(order).coalesced()
    return Locator(len(space.shape), dividers(*space.shape) + words(*space.strides[0], offset))


def dense_strides(shape: Shape, itemsize: int = 1, order: Sequence[int] | None = None) -> Strides:
    """The strides of an array that is contiguous when its axes are taken in `order`."""
    strides = [0] * len(shape)
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = itemsize
        itemsize *= shape[axis]
    return tuple(strides)


def memory_order(ndim: int, operands: Sequence[Strides]) -> tuple[int, ...]:
    """The axes from outermost to innermost. As in NumPy, C order wins where operands disagree."""
    order: list[int] = []
    for axis in reversed(range(ndim)):
        place = 0
        for position, inner in enumerate(order):
            votes = [abs(s[axis]) < abs(s[inner]) for s in operands if s[axis] and s[inner]]
            if not all(votes):
                break
            if votes:
                place = position + 1
        order.insert(place, axis)
    return tuple(order)


def broadcast_shape(layouts: Sequence[Layout]) -> Shape:
    shapes = [layout.shape for layout in layouts]
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " ".join(map(str, shapes))
        raise ValueError(f"operands could not be broadcast together with shapes {listed}") from None


def ceil_divide(a: int, b: int) -> int:
    return -(-a // b)


def words(*values: int) -> bytes:
    return struct.pack(f"={len(values)}q", *values)


def dividers(*extents: int) -> bytes:
    packed = b""
    for extent in extents:
        extent = max(extent, 1)
        shift = (extent - 1).bit_length()
        packed += struct.pack("=3Q", extent, (((1 << shift) - extent) << 64) // extent + 1, shift)
    return packed
