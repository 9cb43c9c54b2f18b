"""Division and scatter on the CPU, on 10^7 float64."""

from ._case import Case, Suite
from ._inputs import CPU_SIZE
from ._libraries import NUMPY
from ._meters import Timer, wall_seconds
from ._operations import add_at, divide, divide_in_place
from ._targets import Ratio


class DivideAndScatter(Suite):
    device = "cpu"
    meter = Timer(wall_seconds)
    cases = (
        Case("divide", lambda r: r.pair(CPU_SIZE, "float64"), divide, [Ratio(1.15, NUMPY)]),
        Case(
            "divide in place",
            lambda r: r.divisible(CPU_SIZE, "float64"),
            divide_in_place,
            [Ratio(1.6, NUMPY)],
            in_place=True,
        ),
        *(
            Case(
                f"add.at into {name} cells",
                lambda r, cells=cells: r.scatter((cells,), CPU_SIZE, "float64"),
                add_at,
                [Ratio(1.6, NUMPY)],
                in_place=True,
            )
            for name, cells in (("4096", 4096), ("2^20", 1 << 20))
        ),
    )
