"""Device memory that an operation takes beyond its result."""

from collections.abc import Callable
from typing import Any

from ._case import Case, Operation, Suite
from ._inputs import COLUMNS, GPU_SIZE, MATRIX, ROWS, Random
from ._libraries import CUPY, TORCH
from ._meters import PoolPeak
from ._operations import add_at, check_numerics, copy, divide, divide_in_place
from ._targets import ExtraMemory

CELLS, UPDATES = 1 << 20, 1 << 25


def footprint(
    name: str,
    inputs: Callable[[Random], Any],
    operation: Operation,
    *,
    in_place: bool = False,
    peer: Operation | None = None,
) -> Case:
    return Case(
        f"memory of {name}",
        inputs,
        operation,
        [ExtraMemory(1)],
        spellings={CUPY: peer or operation, TORCH: None},  # PyTorch has a pool of its own
        in_place=in_place,
        rtol=1e-5,
    )


def mixed_scatter(random: Random) -> tuple[Any, Any, Any]:
    index = random.integers(0, CELLS, UPDATES, "int32")
    return random.floats(CELLS), index, random.floats(UPDATES, "float64")


def assignment(random: Random) -> tuple[Any, Any, Any]:
    """Duplicate indices bring equal values, so that their order does not matter."""
    target, values = random.pair(CELLS)
    index = random.integers(0, CELLS, UPDATES)
    return target, index, values[index]


def assign(xp: Any, target: Any, index: Any, values: Any) -> Any:
    target[index] = values
    return target


class Elementwise(Suite):
    meter = PoolPeak()
    cases = (
        footprint("divide", lambda r: r.pair(GPU_SIZE), divide),
        footprint(
            "divide in place", lambda r: r.divisible(GPU_SIZE), divide_in_place, in_place=True
        ),
        footprint("divide by a row", lambda r: (r.floats(MATRIX), r.floats(COLUMNS)), divide),
        footprint(
            "divide, every other element", lambda r: [x[::2] for x in r.pair(GPU_SIZE)], divide
        ),
        footprint(
            "divide, one operand transposed",
            lambda r: (r.floats(MATRIX), r.floats((COLUMNS, ROWS)).T),
            divide,
        ),
        footprint(
            "divide float32 by float64",
            lambda r: (r.floats(GPU_SIZE), r.floats(GPU_SIZE, "float64")),
            divide,
        ),
        footprint(
            "check_numerics", lambda r: r.pair(GPU_SIZE), check_numerics, in_place=True, peer=copy
        ),
    )


class Indexing(Suite):
    meter = PoolPeak()
    cases = (
        footprint("add.at", lambda r: r.scatter((CELLS,), UPDATES), add_at, in_place=True),
        footprint(
            "add.at of rows", lambda r: r.scatter((1 << 16, 128), 1 << 20), add_at, in_place=True
        ),
        footprint("add.at, float64 into float32 at int32", mixed_scatter, add_at, in_place=True),
        footprint("x[index] = values", assignment, assign, in_place=True),
        footprint(
            "x[index]",
            lambda r: (r.floats(CELLS), r.integers(0, CELLS, UPDATES)),
            lambda xp, x, index: x[index],
        ),
    )
