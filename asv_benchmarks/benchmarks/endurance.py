"""Whether a call costs more late in a long loop. The peer is safearray itself, in a shorter one."""

from collections.abc import Sequence
from typing import Any

from ._case import Case, Suite
from ._libraries import CHECKED, TORCH, cupy
from ._meters import Call, Timer, synchronized_seconds
from ._targets import Ratio

SHORT = "10^5 calls"
CALLS = {SHORT: 10**5, CHECKED: 10**6}
SIZE = 1024


class Loop(Timer):
    """Mean time per call in one unbroken loop."""

    def measure(self, contestants: dict[str, Call]) -> dict[str, float]:
        self.clock(contestants[CHECKED], SIZE)  # compiles the kernel and fills the pools
        return {
            name: self.clock(contestants[name], calls) * 1e6
            for name, calls in CALLS.items()
            if name in contestants
        }


class LoopCase(Case):
    def bind(self, device: str, inputs: Sequence[Any]) -> dict[str, Call]:
        # Bound twice, so that each loop starts with an empty register.
        return super().bind(device, inputs) | {SHORT: super().bind(device, inputs)[CHECKED]}


def floor_divide_in_place(xp: Any, a: Any, b: Any) -> Any:
    a //= b
    return a


def loop(name: str, divisor: int) -> Case:
    """Of integers, whose division by zero is a fault every time, and gives 0 in CuPy too."""
    return LoopCase(
        f"10^6 {name} updates of one array, {SIZE} int32",
        lambda _: [cupy().full(SIZE, value, "int32") for value in (7, divisor)],
        floor_divide_in_place,
        [Ratio(1.10, SHORT)],
        spellings={TORCH: None},
        in_place=True,
        faulty=not divisor,
    )


class Endurance(Suite):
    timeout = 300  # asv's, in seconds
    meter = Loop(synchronized_seconds)
    cases = (loop("clean", 1), loop("faulty", 0))
