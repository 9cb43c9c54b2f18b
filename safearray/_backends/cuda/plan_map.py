"""Plans and runs the elementwise loop of `map.cuh`."""

from functools import partial
from typing import Final, final

from safearray._backends.cuda.geometry import (
    Walk,
    broadcast_shape,
    ceil_divide,
    take_walk,
    vector_width,
)
from safearray._backends.cuda.kernels import PACKED, SPREAD, TILED, map_kernel
from safearray._backends.cuda.launcher import Functions, Launcher
from safearray._backends.cuda.overlap import clobbers, is_same_view, overlaps, spans_meet
from safearray._backends.cuda.view import DeviceView, allocated, on_device, size_of
from safearray._backends.protocol import Backend, MapPlan, Outcome, outcome_of_all
from safearray._ir.dtypes import DType, View
from safearray._ir.program import Program
from safearray._native import Size, magnitude
from safearray._status.history import CLEAN, History
from safearray._status.origin import Name, checks_of

_TILE_ROWS: Final[Size] = 32  # as in map.cuh
_SHORTEST_TILED_AXIS: Final[Size] = 16
_WORTH_A_PROOF: Final[Size] = 2**20  # elements
# In a graph no host hides a small kernel's latency, which is least with one element to a thread.
_MOST_SPREAD: Final[Size] = 512  # elements for each processor


@final
class CudaMapPlan(MapPlan):
    _launcher: Launcher
    _functions: Functions
    _results: list[tuple[DType, int]]  # with the size of an element
    _checks: tuple[Name, ...]
    _copies: bool
    _is_fused: bool

    def __init__(self, backend: Backend, launcher: Launcher, program: Program) -> None:
        self.backend, self._launcher, self._checks = backend, launcher, program.checks
        self._functions = Functions(launcher.runtime, partial(map_kernel, program))
        self._results = [(dtype, dtype.itemsize) for dtype in program.output_dtypes]
        self._copies = program.inputs == len(program.outputs) == 1 and not program.steps
        self._is_fused = program.guards is not None

    def stop_waiting(self) -> None:
        self._functions.waits = False

    def run(
        self, inputs: list[View], outs: list[View] | None, where: View | None, order: str
    ) -> Outcome:
        if not self._launcher.is_current():
            with self.backend.current():
                return self.run(inputs, outs, where, order)
        if outs is None:
            return self._run_into_new(inputs, order)
        if self._copies and is_same_view(outs[0], inputs[0]):  # as after `x[key] += y`
            return outcome_of_all(outs, CLEAN)
        if self._is_fused and _may_clobber(outs, inputs):
            return self._run_aside(inputs, outs)
        operands = inputs + outs if where is None else [*inputs, where, *outs]
        out: DeviceView
        for out in outs:
            for position in range(len(operands) - len(outs)):
                if clobbers(out, operands[position]):
                    operands[position] = self.backend.copy(operands[position], "K")
        walk = take_walk(broadcast_shape(operands), len(operands) + 1)
        walk.add_all(operands)
        walk.order_by_memory(len(operands) - 1)
        return outcome_of_all(outs, self._launch(operands, walk))

    def _run_aside(self, inputs: list[View], outs: list[View]) -> Outcome:
        """Compute into new arrays and copy those, which costs less than copying the operands."""
        aside: list[View] = []
        out: DeviceView
        for out in outs:
            aside.append(allocated(out.runtime, out.dtype, out.itemsize, out.shape, None))
        history = self.run(inputs, aside, None, "K").history
        for position in range(len(outs)):
            out = outs[position]
            self.backend.copy_plan(out.dtype).run([aside[position]], [out], None, "K")
        return outcome_of_all(outs, history)

    def fill(self, target: View, key: object, value: View) -> History:
        part: DeviceView = target[key]
        is_zero = self._copies and on_device(value) is None and not value.tobytes().strip(b"\0")
        if not (is_zero and part.size and part.is_dense(False) and self._launcher.is_current()):
            return self.run([value], [part], None, "K").history
        context = self._launcher.begin(None)
        part.clear()  # a memset takes half the time of a launch
        return context.finish()

    def _run_into_new(self, inputs: list[View], order: str) -> Outcome:
        walk = take_walk(broadcast_shape(inputs), len(inputs) + len(self._results) + 1)
        walk.add_all(inputs)
        if order == "K":
            walk.order_by_memory(0)
        elif order == "F":
            walk.reverse()
        runtime = self._launcher.runtime
        results = [walk.allocate(runtime, dtype, itemsize) for dtype, itemsize in self._results]
        walk.add_all(results)
        return outcome_of_all(results, self._launch(inputs + results, walk))

    def _launch(self, operands: list[View], walk: Walk) -> History:
        if not size_of(walk.shape):
            walk.release()
            return CLEAN
        tiled: bool = walk.ndim > 1 and _order_for_tiles(walk)
        context = self._launcher.begin(checks_of(self._checks, walk.shape, None))
        argument = context.argument
        argument.data(operands)
        walk.pack(argument, operands)
        tiled = tiled and walk.rank > 1
        height: Size = walk.length(walk.rank - 2) if tiled else 1
        width = walk.length(walk.rank - 1)
        walk.pack_positions(argument, len(self._checks) > 0)
        is_small: bool = walk.size <= _MOST_SPREAD * self._launcher.processors
        argument.note(TILED if tiled else SPREAD if is_small and context.is_recorded() else PACKED)
        argument.note(vector_width(operands))
        function = context.function(self._functions)
        tiled = tiled and function.awaited is None
        down: Size = ceil_divide(height, _TILE_ROWS) if tiled else 1
        across: Size = ceil_divide(width, function.tile // _TILE_ROWS) if tiled else 1
        argument.divider(down)
        argument.divider(across)
        if tiled:
            context.launch(function, walk.size // (height * width) * down * across)
        else:
            context.launch(function, ceil_divide(walk.size, function.tile))
        walk.release()
        return context.finish()


def _may_clobber(outs: list[View], inputs: list[View]) -> bool:
    """Whether an output may overwrite an input. Small views get no proof: a copy costs less."""
    out: DeviceView
    for out in outs:
        for x in inputs:
            is_near = spans_meet(out, x) and not is_same_view(out, x)
            if is_near and (out.size < _WORTH_A_PROOF or overlaps(out, x)):
                return True
    return False


def _order_for_tiles(walk: Walk) -> bool:
    """If an operand is densest along another axis than the last, make that one second to last."""
    last: Size = walk.ndim - 1
    while last and walk.extents[walk.order[last]] == 1:
        last -= 1
    if walk.extents[walk.order[last]] < _SHORTEST_TILED_AXIS:
        return False
    for row in range(walk.rows):
        nearest = last
        shortest: Size = magnitude(walk.stride(row, walk.order[last]))
        for place in range(last - 1, -1, -1):
            step: Size = magnitude(walk.stride(row, walk.order[place]))
            if 0 < step < shortest and walk.extents[walk.order[place]] >= _SHORTEST_TILED_AXIS:
                nearest, shortest = place, step
        if nearest != last:
            walk.move(nearest, last - 1)
            return True
    return False
