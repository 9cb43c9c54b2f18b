"""Plans the elementwise loop of `map.cuh`. Pure."""

import math
from collections.abc import Sequence

from safearray._backends.cuda.codegen import Kernel
from safearray._backends.cuda.geometry import (
    Layout,
    Space,
    broadcast_shape,
    ceil_divide,
    dense_strides,
    dividers,
    locator,
    memory_order,
)
from safearray._backends.cuda.plan import (
    Launch,
    Plan,
    Source,
    allocation,
    bind,
    by_value,
    fit_to_program,
    strides_of,
    vector_width,
    walk_constants,
)
from safearray._ir.dtypes import Shape
from safearray._ir.program import Program
from safearray._status.origin import Check

THREADS = 128
# A long program is bound by arithmetic, and was measured to run faster in larger blocks.
LONG_PROGRAM_STEPS, LONG_PROGRAM_THREADS = 32, 256
PACKS = 2
MANY_PACKS = 4  # to keep enough loads in flight with nothing to store, and to make tiles wide
TILE_ROWS = 32  # as in map.cuh
_SHORTEST_TILED_AXIS = 16


def plan_map(program: Program, sources: Sequence[Source], has_outs: bool, order: str) -> Plan:
    """`sources` are the inputs, then the mask if there is one, then the outputs if given."""
    arrays = [source for source in sources if isinstance(source, Layout)]
    shape = broadcast_shape(arrays)
    checks = tuple(Check(name, shape) for name in program.checks)
    if has_outs:
        written = memory_order(len(shape), [arrays[-1].stretched(shape)])
        return Plan(_launch(program, sources, shape, written), checks)
    axes = _result_order(order, shape, arrays)
    dtypes = program.output_dtypes
    outs = [Layout(dtype, shape, dense_strides(shape, dtype.itemsize, axes)) for dtype in dtypes]
    results = tuple(allocation(dtype, shape, axes) for dtype in dtypes)
    return Plan(_launch(program, [*sources, *outs], shape, axes), checks, results)


def _result_order(order: str, shape: Shape, arrays: Sequence[Layout]) -> Sequence[int]:
    if order == "K":
        return memory_order(len(shape), [array.stretched(shape) for array in arrays])
    return range(len(shape)) if order == "C" else range(len(shape))[::-1]


def _launch(
    program: Program, sources: Sequence[Source], shape: Shape, axes: Sequence[int]
) -> tuple[Launch, ...]:
    if 0 in shape:
        return ()
    whole = Space(shape, tuple(strides_of(source, shape) for source in sources))
    tiled_axes = _tiled_order(whole, [axis for axis in axes if shape[axis] > 1])
    axes = tiled_axes or axes
    space = whole.permuted(axes).coalesced()
    tiled = tiled_axes is not None and len(space.shape) > 1
    width, packs = vector_width(sources), PACKS if program.outputs and not tiled else MANY_PACKS
    packs, width = fit_to_program(program, min(packs, 16 // width), width)
    threads = LONG_PROGRAM_THREADS if len(program.steps) >= LONG_PROGRAM_STEPS else THREADS
    positions = locator(shape, dense_strides(shape), axes if program.checks else ())

    masked = len(sources) > program.inputs + len(program.outputs)
    read = [f"v{value}" for value in range(program.inputs)] + ["mask"] * masked
    bindings = bind(space, sources, read + [f"v{value}" for value in program.outputs])
    constants = ("POSITION_NDIM", positions.ndim), ("TILED", tiled)
    kernel = Kernel(
        loop="map",
        args="MapArgs",
        program=program,
        constants=walk_constants(space, threads, packs, width) + constants,
        inputs=bindings[: len(read)],
        outputs=bindings[len(read) :],
        mask="mask" if masked else "true",
        members=("bool mask;",) * masked,
    )
    blocks, tiles = _tiles(space.shape, tiled, threads * packs * width)
    geometry = space.pack() + positions.packed + dividers(*tiles)
    return (Launch(kernel, blocks, threads, by_value(sources), geometry),)


def _tiled_order(space: Space, axes: Sequence[int]) -> list[int] | None:
    """If an operand's nearest neighbours are not along the last axis, put that axis next to it."""
    long_axes = [axis for axis in axes if space.shape[axis] >= _SHORTEST_TILED_AXIS]
    if not long_axes or long_axes[-1] != axes[-1]:
        return None
    for strides in space.strides:
        moving = [axis for axis in reversed(long_axes) if strides[axis]]
        nearest = min(moving, key=lambda axis: abs(strides[axis]), default=axes[-1])
        if strides[axes[-1]] and nearest != axes[-1]:
            return [*(axis for axis in axes[:-1] if axis != nearest), nearest, axes[-1]]
    return None


def _tiles(shape: Shape, tiled: bool, elements: int) -> tuple[int, tuple[int, int]]:
    """The blocks to launch, and how many go down and across each matrix."""
    if not tiled:
        return ceil_divide(math.prod(shape), elements), (1, 1)
    down, across = ceil_divide(shape[-2], TILE_ROWS), ceil_divide(shape[-1], elements // TILE_ROWS)
    return math.prod(shape[:-2]) * down * across, (down, across)
