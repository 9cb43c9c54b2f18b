"""The cost of one call on an array so small that the arithmetic is negligible."""

from ._case import Case, Suite
from ._libraries import CUPY, TORCH
from ._meters import Timer, synchronized_seconds, wall_seconds
from ._operations import add_at, divide, divide_by_scalar, index_add
from ._targets import Overhead, Ratio, Target


def small_calls(device: str, size: int, dtype: str, target: Target) -> tuple[Case, ...]:
    suffix = f"{size} {dtype} on the {device}"
    return (
        Case(f"divide, {suffix}", lambda r: r.pair(size, dtype), divide, [target]),
        Case(
            f"divide by a scalar, {suffix}",
            lambda r: [r.floats(size, dtype)],
            divide_by_scalar,
            [target],
        ),
        Case(
            f"add.at, {suffix}",
            lambda r: r.scatter((size,), size, dtype),
            add_at,
            [target],
            spellings={TORCH: index_add},
            in_place=True,
        ),
    )


class GpuCall(Suite):
    # Enough calls that every sample includes the periodic work on status pages.
    meter = Timer(synchronized_seconds, calls=1024)
    cases = small_calls("GPU", 1024, "float32", Ratio(1.35, CUPY))


class CpuCall(Suite):
    device = "cpu"
    meter = Timer(wall_seconds, calls=1024)
    cases = small_calls("CPU", 10, "float64", Overhead(5))
