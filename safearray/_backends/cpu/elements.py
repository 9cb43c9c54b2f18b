"""The elements of a reduction: an array, or a traced program's results, a block at a time."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, final

import numpy as np

from safearray._backends.cpu.blocks import Block, blocks, extents_of, memory_order, piece
from safearray._backends.cpu.elementwise import cut_up, run_block
from safearray._backends.cpu.tally import Tally
from safearray._backends.views import dtype_of
from safearray._ir.dtypes import BOOL, DType, Raw, Shape
from safearray._ir.recipes import worst_value, zero_unless
from safearray._ir.reduction import Reduction
from safearray._native import acyclic, pooled
from safearray._status.history import CLEAN, History
from safearray._status.origin import checks_of

_ALL_NAN = "All-NaN slice encountered"
_ADD = np.add
_sum: Any = np.add.reduce
_intp = np.intp


@final
@acyclic
@pooled
class Whole:
    """Its answers with no axes are NumPy scalars."""

    reduction: Reduction
    accumulator: DType
    values: Raw
    axes: Shape
    used: Any  # True, or a mask that broadcasts to the values

    def __init__(
        self, reduction: Reduction, accumulator: DType, values: Raw, axes: Shape, used: Any
    ) -> None:
        self.reduction, self.accumulator = reduction, accumulator
        self.values, self.axes, self.used = values, axes, used

    def total(self, initial: Any) -> Raw:
        op, dtype = self.reduction.op, self.accumulator
        values, axes, used = self.values, self.axes, self.used
        assert op is not None
        if op.function is not _ADD or (used is not True and used.size < values.size):
            return op.function.reduce(values, axes, dtype, None, False, initial, used)
        if (
            dtype_of(values) is BOOL
            and dtype == _intp
            and used is True
            and len(axes) == values.ndim
        ):
            return initial + np.count_nonzero(values)
        return self.sum(initial)

    def sum(self, initial: Any = 0) -> Raw:
        # Given a fine-grained `where=`, NumPy adds in a running sum: slower and less accurate.
        values = self.values if self.used is True else zero_unless(self.values, self.used)
        return _sum(values, self.axes, self.accumulator, None, False, initial)

    def count(self) -> Raw:
        if self.used is True:
            shape = self.values.shape
            return _intp(math.prod([shape[axis] for axis in self.axes]))
        return np.count_nonzero(np.broadcast_to(self.used, self.values.shape), axis=self.axes)

    def sum_of_squares(self, count: Raw) -> Raw:
        return self.squares_about(_centre(self, count))

    def squares_about(self, mean: Raw) -> Raw:
        dtype = self.accumulator
        gaps = np.asarray(np.subtract(self.values, mean, dtype=dtype, casting="unsafe"))
        if self.used is not True:
            np.copyto(gaps, 0, where=~self.used)
        squared = np.square(gaps, out=gaps) if dtype.kind != "c" else gaps.real**2 + gaps.imag**2
        return np.add.reduce(squared, self.axes)

    def position(self, highest: bool) -> Raw:
        """The axes are one or all, and the elements that are not used are NaN."""
        axis = self.axes[0] if len(self.axes) == 1 else None
        if self.used is True:
            return self.values.argmax(axis) if highest else self.values.argmin(axis)
        best = (np.fmax if highest else np.fmin).reduce(self.values, self.axes, keepdims=True)
        if np.isnan(best).any():
            raise ValueError(_ALL_NAN)
        return np.argmax(self.values == best, axis)

    def anywhere(self, test: np.ufunc, wanted: Raw) -> Raw:
        """Whether an output's inputs pass `test`. It is true, unlooked at, where not `wanted`."""
        values, axes = self.values, self.axes
        found = np.array(np.expand_dims(~wanted, axes))
        for block in blocks(values.shape, memory_order(values)):
            kept = _kept(block, axes)
            if not found[kept].all():
                passed = test(piece(values, block))
                if self.used is not True:
                    passed &= piece(np.broadcast_to(self.used, values.shape), block)
                found[kept] |= passed.any(axes, keepdims=True)
        return found.squeeze(axes)


class Streamed:
    """Answers as `Whole` does, by running the program again for each question."""

    reduction: Reduction
    accumulator: DType
    axes: Shape
    _inputs: Sequence[Raw]
    _neutral: Any
    _shape: Shape
    _kept_shape: list[int]
    _tally: Tally | None

    def __init__(
        self, reduction: Reduction, inputs: Sequence[Raw], axes: Shape, neutral: Any
    ) -> None:
        self.reduction, self.axes, self._inputs, self._neutral = reduction, axes, inputs, neutral
        self.accumulator = reduction.accumulator
        self._shape = np.broadcast_shapes(*(x.shape for x in inputs))
        self._kept_shape = [1 if axis in axes else n for axis, n in enumerate(self._shape)]
        self._tally = None

    def history(self) -> History:
        """The program's own faults."""
        checks = checks_of(self.reduction.program.checks, self._shape, None)
        return CLEAN if self._tally is None else self._tally.history(checks)

    def total(self, initial: Any) -> Raw:
        assert self.reduction.op is not None
        combine = self.reduction.op.function
        return self._fold(combine, initial, lambda part, _: part.total(self._neutral))

    def sum(self) -> Raw:
        return self._fold(np.add, self.accumulator.type(0), lambda part, _: part.sum())

    def count(self) -> Raw:
        if len(self.reduction.program.outputs) == 1:
            return np.intp(math.prod(self._shape[axis] for axis in self.axes))
        return self._fold(np.add, np.intp(0), lambda part, _: part.count())

    def sum_of_squares(self, count: Raw) -> Raw:
        mean, zero = _centre(self, count), self.accumulator.type(0).real
        return self._fold(
            np.add, zero, lambda part, block: part.squares_about(self._of(mean, block))
        )

    def position(self, highest: bool) -> Raw:
        drops_nan = len(self.reduction.program.outputs) > 1
        pick = [[np.minimum, np.maximum], [np.fmin, np.fmax]][drops_nan][highest]
        start = worst_value(pick, self.accumulator)
        best = self._fold(pick, start, lambda part, _: pick.reduce(part.values, self.axes))
        if drops_nan and np.isnan(best).any():
            raise ValueError(_ALL_NAN)
        first = functools.partial(self._first_match, np.expand_dims(best, self.axes))
        return self._fold(np.minimum, np.intp(np.iinfo(np.intp).max), first)

    def _first_match(self, best: Raw, part: Whole, block: Block) -> Raw:
        values, wanted = part.values, self._of(best, block)
        matches = (values == wanted) | (np.isnan(values) & np.isnan(wanted))
        within = np.indices(values.shape, sparse=True)
        position: Any = 0
        for axis in self.axes:
            position = position * self._shape[axis] + block[axis].start + within[axis]
        return np.where(matches, position, np.iinfo(np.intp).max).min(self.axes)

    def anywhere(self, test: np.ufunc, wanted: Raw) -> Raw:
        def look(part: Whole, _: Block) -> Raw:
            return np.any(test(part.values) & part.used, self.axes)

        return self._fold(np.logical_or, np.False_, look)

    def _of(self, kept: Raw, block: Block) -> Raw:
        """What a block needs of an array that has length 1 along the axes, or is a scalar."""
        return piece(kept, _kept(block, self.axes))

    def _fold(self, combine: np.ufunc, start: Any, answer: Callable[[Whole, Block], Raw]) -> Raw:
        result = np.full(self._kept_shape, start)
        for block, part in self._parts():
            kept = self._of(result, block).squeeze(self.axes)
            combine(kept, answer(part, block), out=kept)
        return result.squeeze(self.axes)

    def _parts(self) -> Iterator[tuple[Block, Whole]]:
        program, shape, tally = self.reduction.program, self._shape, Tally()
        self._tally = self._tally or tally
        for block, args, scratch in cut_up(program, self._inputs, shape):
            values, *conditions = run_block(program, args, tally, shape, block, scratch)
            used = functools.reduce(np.logical_and, conditions) if conditions else True
            extents = extents_of(shape, block)
            if values.shape != extents:
                values = np.broadcast_to(values, extents)
            yield block, Whole(self.reduction, self.accumulator, values, self.axes, used)


Elements = Whole | Streamed


def _centre(elements: Elements, count: Raw) -> Raw:
    """What a variance measures from, shaped to broadcast against the values."""
    dtype = elements.accumulator
    if elements.reduction.centred:
        return dtype.type(0)
    mean = (elements.sum() / count).astype(dtype)
    return np.expand_dims(mean, elements.axes) if mean.ndim else mean


def _kept(block: Block, axes: Shape) -> Block:
    return tuple(slice(None) if axis in axes else cut for axis, cut in enumerate(block))
