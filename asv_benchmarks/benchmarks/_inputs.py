"""Sizes and seeded random inputs."""

import functools
from typing import Any

from ._libraries import backend

GPU_SIZE = 1 << 27
ROWS, COLUMNS = MATRIX = (32768, 4096)
CPU_SIZE = 10**7

Shape = int | tuple[int, ...]


@functools.cache
def seeded_generator(device: str) -> Any:
    """Shared by all cases, since seeding one on a GPU takes a kernel of its own."""
    return backend(device).random.default_rng(0)


class Random:
    """Draws plain NumPy or CuPy arrays on one device."""

    def __init__(self, device: str) -> None:
        self.generator = seeded_generator(device)

    def floats(self, shape: Shape, dtype: str = "float32", spread: float = 1.0) -> Any:
        """Uniform values in an interval of width `spread` around 1."""
        drawn = self.generator.random(shape, dtype="float64" if dtype == "float64" else "float32")
        return (drawn * spread + (1 - spread / 2)).astype(dtype, copy=False)

    def integers(self, low: int, high: int, shape: Shape, dtype: str = "int64") -> Any:
        return self.generator.integers(low, high, shape).astype(dtype, copy=False)

    def pair(self, shape: Shape, dtype: str = "float32") -> tuple[Any, Any]:
        return self.floats(shape, dtype), self.floats(shape, dtype)

    def divisible(self, shape: Shape, dtype: str = "float32") -> tuple[Any, Any]:
        """A pair whose divisor is so near 1 that repeated in-place division stays in range."""
        return self.floats(shape, dtype), self.floats(shape, dtype, spread=0.01)

    def scatter(
        self, target: tuple[int, ...], updates: int, dtype: str = "float32"
    ) -> tuple[Any, Any, Any]:
        """A target, indices into its first axis, and one update for each index."""
        index = self.integers(0, target[0], updates)
        return self.floats(target, dtype), index, self.floats((updates, *target[1:]), dtype)
