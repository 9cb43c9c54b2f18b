"""`add.at` on the GPU, in float32, at uniformly random int64 indices."""

from ._case import Case, Suite
from ._libraries import CUPY, TORCH
from ._operations import add_at, index_add
from ._targets import Ratio


def scatter(name: str, target: tuple[int, ...], updates: int, limit: float) -> Case:
    return Case(
        f"add.at, {name}",
        lambda r: r.scatter(target, updates),
        add_at,
        [Ratio(limit, CUPY)],
        spellings={TORCH: index_add},
        in_place=True,
        rtol=1e-3,  # up to 2^17 updates reach a cell, in any order
    )


class AddAt(Suite):
    cases = (
        scatter("2^25 updates into 256 cells", (256,), 1 << 25, limit=0.2),
        scatter("2^25 updates into 4096 cells", (4096,), 1 << 25, limit=0.2),
        scatter("2^25 updates into 2^20 cells", (1 << 20,), 1 << 25, limit=1.03),
        scatter("2^20 rows of 128 into 2^16 rows", (1 << 16, 128), 1 << 20, limit=0.6),
    )
