"""Division on the GPU: 2^27 elements, which in two dimensions are 32768 x 4096 float32."""

from typing import Any

from ._case import Case, Suite
from ._inputs import COLUMNS, GPU_SIZE, MATRIX, ROWS, Random
from ._libraries import CUPY, TORCH
from ._operations import divide, divide_by_scalar
from ._targets import Ratio

CONTIGUOUS = (Ratio(1.03, TORCH), Ratio(1.02, CUPY))
STRIDED = (Ratio(1.10, TORCH),)


def integer_pair(random: Random) -> tuple[Any, Any]:
    return random.integers(1, 10**6, GPU_SIZE, "int32"), random.integers(1, 1000, GPU_SIZE, "int32")


def zero_divisors(random: Random) -> tuple[Any, Any]:
    a, b = random.pair(GPU_SIZE)
    b.fill(0)
    return a, b


class Contiguous(Suite):
    cases = (
        Case("divide float16", lambda r: r.pair(GPU_SIZE, "float16"), divide, CONTIGUOUS),
        Case("divide float32", lambda r: r.pair(GPU_SIZE, "float32"), divide, CONTIGUOUS),
        Case("divide float64", lambda r: r.pair(GPU_SIZE, "float64"), divide, CONTIGUOUS),
        Case("floor_divide int32", integer_pair, lambda xp, a, b: a // b, CONTIGUOUS),
    )


class Strided(Suite):
    cases = (
        Case("divide by a scalar", lambda r: [r.floats(MATRIX)], divide_by_scalar, STRIDED),
        Case("divide by a row", lambda r: (r.floats(MATRIX), r.floats(COLUMNS)), divide, STRIDED),
        Case(
            "divide by a column", lambda r: (r.floats(MATRIX), r.floats((ROWS, 1))), divide, STRIDED
        ),
        Case(
            "divide, one operand transposed",
            lambda r: (r.floats(MATRIX), r.floats((COLUMNS, ROWS)).T),
            divide,
            STRIDED,
        ),
        Case("divide, both transposed", lambda r: [x.T for x in r.pair(MATRIX)], divide, STRIDED),
    )


class Faulty(Suite):
    cases = (
        Case(
            "divide, every element faulty", zero_divisors, divide, [Ratio(1.1, CUPY)], faulty=True
        ),
    )
