"""A matrix product on the GPU: the vendor's library, and then the check."""

from ._case import Case, Suite
from ._libraries import CUPY
from ._targets import Ratio


class Matmul(Suite):
    cases = (
        Case(
            "matmul, 8192 x 8192 float32",
            lambda r: r.pair((8192, 8192)),
            lambda xp, a, b: a @ b,
            [Ratio(1.02, CUPY)],
            rtol=1e-4,
        ),
    )
