"""`check_numerics` on 2^27 float32. The peer is a device copy, which sets the speed limit."""

from collections.abc import Callable
from typing import Any

from ._case import Case, Suite
from ._inputs import GPU_SIZE, Random
from ._libraries import CUPY, TORCH
from ._operations import check_numerics, copy
from ._targets import ReadBandwidth


def nan_at_the_end(random: Random) -> tuple[Any, Any]:
    a, spare = random.pair(GPU_SIZE)
    a[-1] = float("nan")
    return a, spare


def scan(name: str, inputs: Callable[[Random], Any], faulty: bool) -> Case:
    return Case(
        f"check_numerics, {name} (CuPy: a copy)",
        inputs,
        check_numerics,
        [ReadBandwidth(0.9)],
        spellings={CUPY: copy, TORCH: None},
        faulty=faulty,
    )


class Scan(Suite):
    cases = (
        scan("all finite", lambda r: r.pair(GPU_SIZE), faulty=False),
        scan("NaN at the end", nan_at_the_end, faulty=True),
    )
