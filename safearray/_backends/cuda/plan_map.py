"""Plans and runs the elementwise loop of `map.cuh`."""

from functools import partial
from typing import Final, final

from safearray._backends.cuda.geometry import (
    NO_LOCATOR,
    broadcast_shape,
    ceil_divide,
    locator,
    memory_order,
    rows_of,
    vector_width,
    walk,
)
from safearray._backends.cuda.kernels import map_kernel
from safearray._backends.cuda.launcher import Functions, Launcher
from safearray._backends.cuda.overlap import clobbers, is_same_view
from safearray._backends.cuda.view import DeviceView, allocated, dense_strides, size_of
from safearray._backends.protocol import Backend, MapPlan, Outcome, outcome_of_all
from safearray._ir.dtypes import DType, Shape, View
from safearray._ir.lowering import lower_cast
from safearray._ir.program import Program
from safearray._native import Size
from safearray._status.history import CLEAN, History
from safearray._status.origin import Name, checks_named

_TILE_ROWS: Final[Size] = 32  # as in map.cuh
_SHORTEST_TILED_AXIS: Final[Size] = 16


@final
class CudaMapPlan(MapPlan):
    _launcher: Launcher
    _functions: Functions
    _dtypes: list[DType]
    _checks: tuple[Name, ...]
    _copies: bool

    def __init__(self, backend: Backend, launcher: Launcher, program: Program) -> None:
        self.backend, self._launcher = backend, launcher
        self._functions = Functions(launcher.runtime, partial(map_kernel, program))
        self._dtypes, self._checks = program.output_dtypes, program.checks
        self._copies = program.inputs == len(program.outputs) == 1 and not program.steps

    def run(self, inputs: list[View], outs: list[View] | None, where: View, order: str) -> Outcome:
        if not self._launcher.is_current():
            with self.backend.current():
                return self.run(inputs, outs, where, order)
        operands = inputs.copy()
        if where is not None:
            operands.append(where)
        if outs is None:
            shape = broadcast_shape(operands)
            rows = rows_of(operands, shape)
            axes = memory_order(shape, rows) if order == "K" else _named_order(len(shape), order)
            outs = []
            for dtype in self._dtypes:
                result = allocated(self._launcher.runtime, dtype, shape, axes)
                outs.append(result)
                operands.append(result)
                rows.append(result.strides)
        elif self._copies and is_same_view(outs[0], inputs[0]):  # as after `x[key] += y`
            return outcome_of_all(outs, CLEAN)
        else:
            for out in outs:
                for position in range(len(operands)):
                    if clobbers(out, operands[position]):
                        operands[position] = copied(self.backend, operands[position])
            operands += outs
            shape = broadcast_shape(operands)
            rows = rows_of(operands, shape)
            axes = memory_order(shape, rows[-1:])
        if not size_of(shape):
            return outcome_of_all(outs, CLEAN)
        return outcome_of_all(outs, self._launch(operands, shape, rows, axes))

    def _launch(
        self, operands: list[View], shape: Shape, rows: list[tuple[int, ...]], axes: list[int]
    ) -> History:
        tiled_axes = _tiled_order(shape, rows, axes) if len(axes) > 1 else None
        if tiled_axes is not None:
            axes = tiled_axes
        space = walk(shape, rows, axes)
        tiled: bool = tiled_axes is not None and space.ndim > 1
        positions = NO_LOCATOR
        if self._checks:
            positions = locator(shape, dense_strides(shape, 1, None), axes)
        pattern = [space.ndim, positions.ndim, tiled, vector_width(operands)]
        space.add_accesses(pattern, operands)
        function = self._functions.get(pattern)

        blocks = ceil_divide(space.size, function.tile)
        down: Size = 1
        across: Size = 1
        if tiled:
            height, width = space.extent(space.ndim - 2), space.extent(space.ndim - 1)
            down = ceil_divide(height, _TILE_ROWS)
            across = ceil_divide(width, function.tile // _TILE_ROWS)
            blocks = space.size // (height * width) * down * across
        desk = self._launcher.begin(checks_named(self._checks, shape))
        argument = desk.argument
        for operand in operands:
            argument.datum(operand)
        space.pack_walk(argument, 0)
        positions.pack_locator(argument, 0)
        argument.divider(down)
        argument.divider(across)
        desk.launch(function, blocks)
        return desk.finish()


def copied(backend: Backend, view: DeviceView) -> View:
    return backend.map_plan(lower_cast(view.dtype, view.dtype)).run([view], None, None, "K").result


def _named_order(ndim: Size, order: str) -> list[int]:
    return list(range(ndim) if order == "C" else range(ndim - 1, -1, -1))


def _tiled_order(shape: Shape, rows: list[tuple[int, ...]], order: list[int]) -> list[int] | None:
    """If an operand's nearest neighbours are not along the last axis, put that axis next to it."""
    axes = [axis for axis in order if shape[axis] > 1]
    if len(axes) < 2 or shape[axes[-1]] < _SHORTEST_TILED_AXIS:
        return None
    last: Size = axes[-1]
    row: tuple[int, ...]
    for row in rows:
        nearest = last
        shortest: Size = abs(row[last])
        for axis in reversed(axes):
            step: Size = abs(row[axis])
            if 0 < step < shortest and shape[axis] >= _SHORTEST_TILED_AXIS:
                nearest, shortest = axis, step
        if nearest != last:
            axes.remove(nearest)
            axes.insert(len(axes) - 1, nearest)
            return axes
    return None
