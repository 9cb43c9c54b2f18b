"""Index arithmetic: the order in which a kernel walks its operands. See `geometry.cuh`.

It runs at every call, so that no plan depends on a size, and therefore in plain machine words.
"""

from __future__ import annotations

from typing import Final, final

import numpy as np

from safearray._backends.cuda.argument import Argument
from safearray._backends.cuda.runtime import Runtime
from safearray._backends.cuda.view import MOST_AXES, DeviceView, Operand, allocated, on_device
from safearray._ir.dtypes import Array, DType, Shape, View
from safearray._ir.shapes import joined, mismatch
from safearray._native import Size, Words, magnitude, words_at

# As `Access` in operands.cuh.
VALUE: Final[Size] = 0
DENSE: Final[Size] = 1
ROW: Final[Size] = 2
REPEAT: Final[Size] = 3
STRIDED: Final[Size] = 4

VECTOR_BYTES: Final[Size] = 16
_SMALLEST_TABLE: Final[Size] = 256


def broadcast_shape(operands: list[View]) -> Shape:
    shape: Shape = ()
    for operand in operands:
        view = on_device(operand)
        if view is not None and view.shape is not shape:
            wider = joined(shape, view.shape)
            if wider is None:
                raise mismatch([each.shape for each in operands])
            shape = wider
    return shape


@final
class Walk:
    """Scratch space in which to plan a walk over one shape.

    A *row* is one operand's strides along every axis of the shape. `join` finds the fewest axes
    that walk some rows in `order`, and the methods after it are about those joined axes.
    """

    shape: Shape
    ndim: Size
    extents: Words
    order: Words  # the axes, outermost first
    spare: Words  # room for a number for each axis
    rows: Size
    strides: Words  # row by row
    rank: Size  # how many joined axes there are: at least one
    size: Size
    _lengths: Words
    _axes: Words  # for each joined axis, the axis of the shape whose strides serve it, or -1
    _capacity: Size
    _memory: Array
    _next: Walk | None  # in the list of idle instances

    def __init__(self, capacity: Size) -> None:
        self._memory, self._capacity = np.zeros(5 * MOST_AXES + capacity, np.int64), capacity
        address: Size = self._memory.ctypes.data
        self.extents = words_at(address, MOST_AXES)
        self.order = words_at(address + 8 * MOST_AXES, MOST_AXES)
        self.spare = words_at(address + 16 * MOST_AXES, MOST_AXES)
        self._lengths = words_at(address + 24 * MOST_AXES, MOST_AXES)
        self._axes = words_at(address + 32 * MOST_AXES, MOST_AXES)
        self.strides = words_at(address + 40 * MOST_AXES, capacity)
        self._next = None

    def release(self) -> None:
        """Return this walk to the idle list. One that an exception abandons is simply dropped."""
        global _idle
        self._next, _idle = _idle, self

    def stride(self, row: Size, axis: Size) -> Size:
        stride: Size = self.strides[row * self.ndim + axis]
        return stride

    def add_zero_row(self) -> Size:
        """Add a row of zeros, and give where it starts."""
        start: Size = self.rows * self.ndim
        assert start + self.ndim <= self._capacity
        self.rows += 1
        for axis in range(self.ndim):
            self.strides[start + axis] = 0
        return start

    def add(self, operand: Operand | None) -> None:
        """Add the row of an operand that broadcasts to the shape."""
        self.add_before(operand, self.ndim)

    def add_before(self, operand: Operand | None, stop: Size) -> None:
        """Add the row of an operand that broadcasts to the shape's first `stop` axes."""
        start, view = self.add_zero_row(), on_device(operand)
        if view is not None:
            assert view.ndim <= stop
            start += stop - view.ndim
            for axis in range(view.ndim):
                extent: Size = view.shape[axis]
                if extent != 1:
                    self.strides[start + axis] = view.strides[axis]

    def add_all(self, operands: list[View]) -> None:
        for operand in operands:
            self.add(operand)

    def add_positions(self, first: Size, stop: Size) -> None:
        """Add the row that counts elements in C order, over the axes from `first` to `stop`."""
        start = self.add_zero_row()
        step: Size = 1
        for axis in range(stop - 1, first - 1, -1):
            self.strides[start + axis] = step
            step *= self.extents[axis]

    def order_by_memory(self, first_row: Size) -> None:
        """Order the axes by the strides from `first_row` on. As in NumPy, C order wins a clash."""
        for start in range(self.ndim - 2, -1, -1):
            place = start
            for position in range(start + 1, self.ndim):
                vote = self._vote(first_row, start, self.order[position])
                if vote < 0:
                    break
                if vote:
                    place = position
            self.move(start, place)

    def _vote(self, first_row: Size, axis: Size, inner: Size) -> Size:
        """Return 1 if the rows put `axis` inside `inner`, -1 if any objects, 0 if none can tell."""
        vote: Size = 0
        for row in range(first_row, self.rows):
            step, other = self.stride(row, axis), self.stride(row, inner)
            if step and other:
                if magnitude(step) >= magnitude(other):
                    return -1
                vote = 1
        return vote

    def move(self, origin: Size, place: Size) -> None:
        """Move the axis at `origin` in the order inwards, to `place`."""
        axis: Size = self.order[origin]
        for position in range(origin, place):
            self.order[position] = self.order[position + 1]
        self.order[place] = axis

    def reverse(self) -> None:
        for place in range(self.ndim):
            self.order[place] = self.ndim - 1 - place

    def allocate(self, runtime: Runtime, dtype: DType, itemsize: Size) -> DeviceView:
        """Allocate an array of the shape that is contiguous in the walk's order."""
        is_c_order: bool = True
        latest: Size = -1
        for place in range(self.ndim):
            if self.extents[self.order[place]] != 1:
                is_c_order = is_c_order and latest < self.order[place]
                latest = self.order[place]
        if is_c_order:
            return allocated(runtime, dtype, itemsize, self.shape, None)
        order = [self.order[position] for position in range(self.ndim)]
        return allocated(runtime, dtype, itemsize, self.shape, order)

    def join(self, first_row: Size) -> None:
        """Merge neighbouring axes along which every row from `first_row` on is evenly spaced."""
        self.rank, self.size = 0, 1
        for place in range(self.ndim):
            axis: Size = self.order[place]
            extent: Size = self.extents[axis]
            self.size *= extent
            if extent == 1:
                continue
            if self.rank and self._continues(first_row, self._axes[self.rank - 1], axis):
                self._lengths[self.rank - 1] *= extent
            else:
                self._lengths[self.rank] = extent
                self.rank += 1
            self._axes[self.rank - 1] = axis
        if not self.rank:
            self.rank, self._lengths[0], self._axes[0] = 1, 1, -1

    def _continues(self, first_row: Size, outer: Size, inner: Size) -> bool:
        for row in range(first_row, self.rows):
            if self.stride(row, outer) != self.stride(row, inner) * self.extents[inner]:
                return False
        return True

    def length(self, place: Size) -> Size:
        length: Size = self._lengths[place]
        return length

    def access(self, row: Size, operand: Operand | None) -> Size:
        view = on_device(operand)
        if view is None:
            return VALUE
        step = view.itemsize
        for place in range(self.rank - 1, -1, -1):
            if self._axes[place] >= 0 and self.stride(row, self._axes[place]) != step:
                last = self.stride(row, self._axes[self.rank - 1])
                return ROW if last == view.itemsize else STRIDED if last else REPEAT
            step *= self._lengths[place]
        return DENSE

    def _pack(self, argument: Argument, first_row: Size) -> None:
        argument.words(self._lengths[0], 0, 0)  # nothing is divided by the outermost
        for place in range(1, self.rank):
            argument.divider(self._lengths[place])
        for row in range(first_row, self.rows):
            for place in range(self.rank):
                argument.word(0 if self._axes[place] < 0 else self.stride(row, self._axes[place]))

    def pack(self, argument: Argument, operands: list[View], least_rank: Size = 1) -> None:
        """Join the axes for all rows, and write the part of the C `Walk` that follows the data.

        The pattern gains the rank, and the access of each operand. Theirs must be the first rows.
        For a kernel that has been picked already, axes of length 1 are added up to `least_rank`.
        """
        self.join(0)
        while self.rank < least_rank:
            self._lengths[self.rank], self._axes[self.rank] = 1, -1
            self.rank += 1
        argument.word(self.size)
        self._pack(argument, 0)
        argument.note(self.rank)
        for row in range(len(operands) if least_rank == 1 else 0):
            argument.note(self.access(row, operands[row]))

    def pack_locator(self, argument: Argument, offset: Size) -> None:
        """Write the last row as a `Locator`. The pattern gains its rank."""
        self.join(self.rows - 1)
        self._pack(argument, self.rows - 1)
        argument.word(offset)
        argument.note(self.rank)

    def pack_positions(self, argument: Argument, are_reported: bool) -> None:
        """Write a `Locator` for positions in the shape, or a dummy if none are reported."""
        if are_reported:
            self.add_positions(0, self.ndim)
            self.pack_locator(argument, 0)
        else:
            pack_no_locator(argument)


_idle: Walk | None = None


def take_walk(shape: Shape, rows: Size) -> Walk:
    """Return an empty walk over `shape` in C order, with room for `rows` rows."""
    global _idle
    walk: Walk | None
    walk, _idle = _idle, None if _idle is None else _idle._next
    ndim: Size = len(shape)
    if ndim > MOST_AXES:
        raise ValueError(f"an array may have {MOST_AXES} axes, and this would have {ndim}")
    if walk is None or walk._capacity < rows * ndim:
        walk = Walk(max(rows * ndim, _SMALLEST_TABLE))
    walk.shape, walk.ndim, walk.rows = shape, ndim, 0
    for axis in range(ndim):
        walk.extents[axis], walk.order[axis] = shape[axis], axis
    return walk


def has_axis(axes: Shape, axis: Size) -> bool:
    each: Size
    for each in axes:
        if each == axis:
            return True
    return False


def walk_without(walk: Walk, axes: Shape) -> Walk:
    """Return a walk over all but `axes`, in the same order, with room for one row."""
    kept: list[int] = []
    for axis in range(walk.ndim):
        walk.spare[axis] = -1 if has_axis(axes, axis) else len(kept)
        if walk.spare[axis] >= 0:
            kept.append(walk.shape[axis])
    other = take_walk(tuple(kept), 1)
    filled: Size = 0
    for place in range(walk.ndim):
        if walk.spare[walk.order[place]] >= 0:
            other.order[filled], filled = walk.spare[walk.order[place]], filled + 1
    return other


def pack_no_locator(argument: Argument) -> None:
    """Write a dummy `Locator`, for a kernel that reports no position with it."""
    argument.divider(1)
    argument.word(0)
    argument.word(0)
    argument.note(1)


def vector_width(operands: list[View]) -> Size:
    """Return the elements in a pack: as many of the widest array's as one vector load takes."""
    widest: Size = 0
    for operand in operands:
        view = on_device(operand)
        if view is not None:
            widest = max(widest, view.itemsize)
    return VECTOR_BYTES // (widest or 8)


def ceil_divide(a: Size, b: Size) -> Size:
    return (a + b - 1) // b


def power_of_two(at_least: Size) -> Size:
    power: Size = 1
    while power < at_least:
        power *= 2
    return power
