"""The cost of one call on an array so small that the arithmetic is negligible."""

from ._case import Case, Suite
from ._libraries import CUPY, TORCH
from ._meters import Timer, synchronized_seconds, wall_seconds
from ._operations import add_at, divide, divide_by_scalar
from ._statement import Statement
from ._targets import Overhead, Ratio

ON_THE_CPU, CPU_TARGETS = "10 float64 on the CPU", (Overhead(5),)


class GpuCall(Suite):
    # Enough calls that every sample includes the periodic work on status pages.
    meter = Timer(synchronized_seconds, calls=1024)
    cases = (
        Case(
            "divide, 1024 float32 on the GPU",
            lambda r: r.pair(1024),
            Statement("a / b", ("a", "b")),
            [Ratio(0.7, CUPY), Ratio(1, TORCH)],
        ),
    )


class CpuCall(Suite):
    device = "cpu"
    meter = Timer(wall_seconds, calls=1024)
    cases = (
        Case(f"divide, {ON_THE_CPU}", lambda r: r.pair(10, "float64"), divide, CPU_TARGETS),
        Case(
            f"divide by a scalar, {ON_THE_CPU}",
            lambda r: [r.floats(10, "float64")],
            divide_by_scalar,
            CPU_TARGETS,
        ),
        Case(
            f"add.at, {ON_THE_CPU}",
            lambda r: r.scatter((10,), 10, "float64"),
            add_at,
            CPU_TARGETS,
            in_place=True,
        ),
    )
