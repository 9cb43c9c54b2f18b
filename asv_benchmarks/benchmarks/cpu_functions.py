"""Ufuncs and reductions on the CPU, on 10^7 float64."""

from ._case import Case, Suite
from ._inputs import CPU_SIZE
from ._libraries import NUMPY
from ._meters import Timer, wall_seconds
from ._targets import Ratio

SHAPE = (2500, CPU_SIZE // 2500)


def function(name: str, operands: int = 1, **options: int) -> Case:
    return Case(
        ", ".join([name, *(f"{key} {value}" for key, value in options.items())]),
        lambda r: [r.floats(SHAPE, "float64") for _ in range(operands)],
        lambda xp, *arrays: getattr(xp, name)(*arrays, **options),
        [Ratio(1.5, NUMPY)],
        rtol=1e-12,
    )


class Ufuncs(Suite):
    device = "cpu"
    meter = Timer(wall_seconds)
    cases = (
        *(function(name) for name in ("exp", "log", "sqrt", "sin")),
        *(function(name, operands=2) for name in ("add", "multiply", "power", "maximum", "less")),
    )


class Reductions(Suite):
    device = "cpu"
    meter = Timer(wall_seconds)
    cases = (
        *(function(name) for name in ("sum", "mean", "var", "max", "argmax", "cumsum", "nansum")),
        *(function("sum", axis=axis) for axis in (0, 1)),
    )
