"""The sizes at which the sweep runs, and the names that its statements may use."""

import enum
import functools
import tempfile
from collections.abc import Callable
from typing import IO, Any

import numpy as np

from ._inputs import Random, Shape
from ._libraries import backend
from ._small import DTYPES

NAN_SHARE = 0.01


class Scale(enum.Enum):
    """The side of a large matrix, on a GPU and on the CPU. A vector has as many elements in all.

    Costly functions get less, so that a call takes some tens of milliseconds at most.
    """

    FULL = 4096, 1440
    PRODUCT = 4096, 512
    MEDIUM = 1024, 512
    SPECTRAL = 256, 256
    SLOW = 128, 128

    def side(self, device: str) -> int:
        return self.value[device == "cpu"]


class Draw:
    """Draws one case's arrays. With `nan`, the data has NaN, but weights and tables have none."""

    def __init__(self, random: Random, device: str, side: int, nan: bool) -> None:
        self.random, self.xp, self.dtype = random, backend(device), DTYPES[device]
        self.side, self.n, self.nan = side, side * side, nan

    def clean(self, shape: Shape, spread: float = 1.0) -> Any:
        return self.random.floats(shape, self.dtype, spread)

    def spoil(self, array: Any) -> Any:
        if self.nan:
            count = round(NAN_SHARE * array.size)
            array.flat[self.random.generator.choice(array.size, count, replace=False)] = np.nan
        return array

    def data(self, *shape: int, spread: float = 1.0) -> Any:
        return self.spoil(self.clean(shape, spread))

    def waves(self, *shape: int) -> Any:
        return self.spoil(self.clean(shape) - 1 + 1j * (self.clean(shape) - 1))

    def regular(self) -> Any:
        """Near the identity, so that its inverse, powers and determinant are all in range."""
        noise = (self.clean((self.side, self.side)) - 1) / self.side**0.5
        return self.xp.eye(self.side, dtype=self.dtype) + noise

    def positive_definite(self) -> Any:
        matrix = self.regular()
        return (matrix + matrix.T) / 2

    def steps(self, count: int) -> Any:
        """Strictly increasing over the range of the data."""
        return self.xp.linspace(0.5, 1.5, count, dtype=self.dtype)

    def indices(self, below: int, *shape: int) -> Any:
        return self.random.integers(0, below, shape)


# A statement writes to one of these if it names it. They come first, as `Case.in_place` asks.
WRITTEN: dict[str, Callable[[Draw], Any]] = {
    "c": lambda d: d.data(d.n),
    "grid": lambda d: d.data(d.side, d.side),
}
ARRAYS = WRITTEN | {
    # Data, between 0.5 and 1.5 unless it says otherwise
    "a": lambda d: d.data(d.n),
    "b": lambda d: d.data(d.n),
    "m": lambda d: d.data(d.side, d.side),
    "m2": lambda d: d.data(d.side, d.side),
    "v": lambda d: d.data(d.side),
    "w": lambda d: d.data(d.side),
    "cube": lambda d: d.data(d.side, d.side // 8, 8),
    "batch": lambda d: d.data(d.n // 256, 16, 16),
    "tall": lambda d: d.data(d.n // 16, 16),
    "xyz": lambda d: d.data(d.n // 3, 3),
    "xyz2": lambda d: d.data(d.n // 3, 3),
    "near_one": lambda d: d.data(d.n, spread=1e-3),  # whose product stays in range
    "signed": lambda d: d.data(d.n) - 1,
    "image": lambda d: d.data(d.side, d.side) - 1,
    "z": lambda d: d.waves(d.n),
    "zm": lambda d: d.waves(d.side, d.side),
    "regular": lambda d: d.spoil(d.regular()),
    "spd": lambda d: d.spoil(d.positive_definite()),
    # Weights and tables
    "weights": lambda d: d.clean(d.n),
    "taps": lambda d: d.clean(16),
    "coefficients": lambda d: d.clean(4),
    "tiny": lambda d: d.clean((4, 4)),
    "divisor": lambda d: d.steps(3)[::-1].copy(),  # whose roots are small, so quotients stay so
    "knots": lambda d: d.steps(d.side),
    "table": lambda d: d.steps(d.n),
    # Masks and integers
    "mask": lambda d: d.clean(d.n) > 1,
    "ints": lambda d: d.indices(d.side, d.n),
    "ints2": lambda d: d.indices(d.side, d.n),
    "index": lambda d: d.indices(d.n, d.n),
    "few": lambda d: d.indices(d.n, d.side),
    "columns": lambda d: d.indices(d.side, d.side, d.side),
    "picks": lambda d: d.indices(d.side, d.side, 1),
    "choices": lambda d: d.indices(2, d.n),
    "octets": lambda d: d.random.integers(0, 256, d.n // 8, "uint8"),
    "pair": lambda d: d.data(2, d.n),
}


@functools.cache
def stored(size: int) -> IO[bytes]:
    """A file of so many bytes, which lasts as long as the process."""
    file = tempfile.NamedTemporaryFile()  # noqa: SIM115
    file.write(bytes(size))
    file.flush()
    return file


# What each library works out for itself, before it is timed.
DERIVED = {
    "sorter": "np.argsort(a)",
    "half": "np.fft.rfft(signed)",
    "half2": "np.fft.rfft2(image)",
    "floats": "[1.5] * n",
    "lines": "['1.5 2.5 3.5 4.5'] * (n // 4)",
    "text": "'1.5 ' * n",
    "raw": "bytearray(n * dtype().itemsize)",
    "path": "stored(n * dtype().itemsize).name",
}
