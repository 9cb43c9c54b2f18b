"""Elementwise functions on the GPU, on 2^27 float32."""

from ._case import Case, Suite
from ._inputs import GPU_SIZE
from ._libraries import TORCH
from ._targets import Ratio

TARGETS = (Ratio(1.05, TORCH),)


class Functions(Suite):
    cases = (
        Case("exp", lambda r: [r.floats(GPU_SIZE)], lambda xp, a: xp.exp(a), TARGETS),
        Case("log", lambda r: [r.floats(GPU_SIZE)], lambda xp, a: xp.log(a), TARGETS),
        Case("power", lambda r: r.pair(GPU_SIZE), lambda xp, a, b: a**b, TARGETS),
        Case("add", lambda r: r.pair(GPU_SIZE), lambda xp, a, b: a + b, TARGETS),
        Case(
            "where",
            lambda r: (r.floats(GPU_SIZE) > 1, *r.pair(GPU_SIZE)),
            lambda xp, condition, a, b: xp.where(condition, a, b),
            TARGETS,
        ),
    )
