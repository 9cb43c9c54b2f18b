"""Index arithmetic: the order in which a kernel walks its operands. See `geometry.cuh`.

It runs at every call, so that no plan depends on a size. A *row* is one operand's strides, in
bytes, along every axis of the walk's shape. Those along an axis of length 1 mean nothing.
"""

from __future__ import annotations

from typing import Final, final

from safearray._backends.cuda.argument import Argument
from safearray._backends.cuda.view import DeviceView
from safearray._ir.dtypes import Shape, View
from safearray._native import Size, acyclic, pooled

# As `Access` in operands.cuh.
VALUE: Final[Size] = 0
DENSE: Final[Size] = 1
ROW: Final[Size] = 2
REPEAT: Final[Size] = 3
STRIDED: Final[Size] = 4

_VECTOR_BYTES: Final[Size] = 16


def broadcast_shape(operands: list[View]) -> Shape:
    shape: Shape = ()
    for operand in operands:
        if isinstance(operand, DeviceView):
            view: DeviceView = operand
            if not shape:
                shape = view.shape
            elif view.shape is not shape and view.shape != shape:
                shape = _joined(shape, view.shape, operands)
    return shape


def _joined(first: Shape, second: Shape, operands: list[View]) -> Shape:
    if len(first) < len(second):
        first, second = second, first
    extents = list(first)
    for place in range(1, len(second) + 1):
        if extents[-place] == 1:
            extents[-place] = second[-place]
        elif second[-place] != 1 and second[-place] != extents[-place]:
            listed = " ".join([str(each.shape) for each in operands])
            raise ValueError(f"operands could not be broadcast together with shapes {listed}")
    return tuple(extents)


def still(ndim: Size) -> tuple[int, ...]:
    """The row of an operand that does not move."""
    return (0,) if ndim == 1 else (0,) * ndim


def row_of(operand: View, shape: Shape) -> tuple[int, ...]:
    """An operand's strides once it is broadcast to `shape`."""
    if not isinstance(operand, DeviceView):
        return still(len(shape))
    view: DeviceView = operand
    if view.shape is shape or view.shape == shape:
        return view.strides
    row = [0] * len(shape)
    for place in range(1, view.ndim + 1):
        if view.shape[-place] != 1:
            row[-place] = view.strides[-place]
    return tuple(row)


def rows_of(operands: list[View], shape: Shape) -> list[tuple[int, ...]]:
    return [row_of(operand, shape) for operand in operands]


def memory_order(shape: Shape, rows: list[tuple[int, ...]]) -> list[int]:
    """The axes from outermost to innermost. As in NumPy, C order wins where operands disagree."""
    order: list[int] = []
    for axis in range(len(shape) - 1, -1, -1):
        place: Size = 0
        for position in range(len(order) if shape[axis] != 1 else 0):
            inner: Size = order[position]
            vote = _vote(rows, axis, inner) if shape[inner] != 1 else 0
            if vote < 0:
                break
            if vote:
                place = position + 1
        order.insert(place, axis)
    return order


def _vote(rows: list[tuple[int, ...]], axis: Size, inner: Size) -> Size:
    """1 if all that move along both are closer along `axis`, -1 if any is not, 0 if none moves."""
    vote: Size = 0
    row: tuple[int, ...]
    for row in rows:
        step: Size = row[axis]
        other: Size = row[inner]
        if step and other:
            if abs(step) >= abs(other):
                return -1
            vote = 1
    return vote


@final
@acyclic
@pooled
class Space:
    """A walk over as few axes as can be, outermost first, and at least one."""

    rows: list[tuple[int, ...]]
    ndim: Size
    size: Size
    _extents: list[int]
    _axes: list[int]  # for each, the axis of the shape whose strides serve it

    def extent(self, place: Size) -> Size:
        return self._extents[place] if self._extents else 1

    def stride(self, operand: Size, place: Size) -> Size:
        row: tuple[int, ...] = self.rows[operand]
        return row[self._axes[place]] if self._axes else 0

    def access(self, position: Size, operand: View) -> Size:
        if not isinstance(operand, DeviceView):
            return VALUE
        view: DeviceView = operand
        step = view.itemsize
        for place in range(len(self._axes) - 1, -1, -1):
            if self.stride(position, place) != step:
                last = self.stride(position, self.ndim - 1)
                return ROW if last == view.itemsize else STRIDED if last else REPEAT
            step *= self.extent(place)
        return DENSE

    def add_accesses(self, pattern: list[int], operands: list[View]) -> None:
        """Of the operands behind the first rows."""
        for position in range(len(operands)):
            pattern.append(self.access(position, operands[position]))

    def _pack(self, argument: Argument) -> None:
        argument.word(self.extent(0))  # nothing is divided by the outermost
        argument.word(0)
        argument.word(0)
        for place in range(1, self.ndim):
            argument.divider(self.extent(place))
        for operand in range(len(self.rows)):
            for place in range(self.ndim):
                argument.word(self.stride(operand, place))

    def pack_walk(self, argument: Argument, unstrided: Size) -> None:
        """The part of a `Walk` that follows the data, of which the last few have no row."""
        argument.word(self.size)
        self._pack(argument)
        for _ in range(unstrided * self.ndim):
            argument.word(0)

    def pack_locator(self, argument: Argument, offset: Size) -> None:
        self._pack(argument)
        argument.word(offset)


def walk(shape: Shape, rows: list[tuple[int, ...]], order: list[int]) -> Space:
    """The walk over the axes in `order`, with neighbours joined where every operand allows."""
    extents: list[int] = []
    axes: list[int] = []
    size: Size = 1
    for axis in order:
        extent: Size = shape[axis]
        size *= extent
        if extent == 1:
            continue
        if axes and _continues(rows, axes[-1], axis, extent):
            extents[-1] *= extent
            axes[-1] = axis
        else:
            extents.append(shape[axis])
            axes.append(axis)
    space: Space = Space.__new__(Space)
    space.rows, space._extents, space._axes = rows, extents, axes
    space.ndim, space.size = max(1, len(axes)), size
    return space


def _continues(rows: list[tuple[int, ...]], outer: Size, inner: Size, extent: Size) -> bool:
    row: tuple[int, ...]
    for row in rows:
        step: Size = row[inner]
        leap: Size = row[outer]
        if leap != step * extent:
            return False
    return True


def locator(shape: Shape, strides: tuple[int, ...], order: list[int]) -> Space:
    """Maps the index of a walk over `shape` in `order` to ``coordinates @ strides``."""
    return walk(shape, [strides], order)


# For a kernel that reports no position.
NO_LOCATOR: Final[Space] = locator((), (), [])


def vector_width(operands: list[View]) -> Size:
    """The elements in a pack: as many as make the widest array's pack one vector access."""
    widest: Size = 0
    for operand in operands:
        if isinstance(operand, DeviceView):
            view: DeviceView = operand
            widest = max(widest, view.itemsize)
    return _VECTOR_BYTES // (widest or 8)


def product_over(shape: Shape, axes: list[int]) -> Size:
    size: Size = 1
    for axis in axes:
        extent: Size = shape[axis]
        size *= extent
    return size


def ceil_divide(a: Size, b: Size) -> Size:
    return (a + b - 1) // b


def power_of_two(at_least: Size) -> Size:
    power: Size = 1
    while power < at_least:
        power *= 2
    return power
