"""Reductions on the GPU, of a 32768 x 4096 float32 array."""

from ._case import Case, Suite
from ._inputs import MATRIX
from ._libraries import CUPY, TORCH
from ._targets import Ratio


def reduction(name: str, axis: int | None, **torch_options: int) -> Case:
    return Case(
        f"{name}, whole" if axis is None else f"{name}, axis {axis}",
        lambda r: [r.floats(MATRIX)],
        lambda xp, a: getattr(xp, name)(a, axis=axis),
        [Ratio(1.15, TORCH, CUPY)],
        spellings={TORCH: lambda torch, a: getattr(torch, name)(a, dim=axis, **torch_options)},
        rtol=1e-4,  # each library adds in its own order
    )


class Reductions(Suite):
    cases = (
        *(reduction("sum", axis) for axis in (None, 0, 1)),
        *(reduction("mean", axis) for axis in (None, 0, 1)),
        *(reduction("var", axis, correction=0) for axis in (None, 0, 1)),
    )
