"""What a case must achieve. `judge` gives the figure to print and whether it is good enough."""

from dataclasses import dataclass

from ._libraries import CHECKED, CUPY, NUMPY

Costs = dict[str, float]


class Ratio:
    """At most `limit` times the time of the fastest of `peers`."""

    def __init__(self, limit: float, *peers: str) -> None:
        self.limit, self.peers = limit, peers

    def judge(self, costs: Costs) -> tuple[str, bool]:
        fastest = min(self.peers, key=costs.__getitem__)
        ratio = costs[CHECKED] / costs[fastest]
        return f"{ratio:.3f} x {fastest}", ratio <= self.limit

    def __str__(self) -> str:
        return f"<= {self.limit:.2f} x {' and '.join(self.peers)}"


@dataclass(frozen=True)
class Overhead:
    """At most `limit` microseconds more than `peer`."""

    limit: float
    peer: str = NUMPY

    @property
    def peers(self) -> tuple[str]:
        return (self.peer,)

    def judge(self, costs: Costs) -> tuple[str, bool]:
        extra = costs[CHECKED] - costs[self.peer]
        return f"{self.peer} {extra:+.2f} µs", extra <= self.limit

    def __str__(self) -> str:
        return f"<= {self.peer} +{self.limit:g} µs"


@dataclass(frozen=True)
class Either:
    ratio: Ratio
    overhead: Overhead

    @property
    def peers(self) -> tuple[str, ...]:
        return *self.ratio.peers, *self.overhead.peers

    def judge(self, costs: Costs) -> tuple[str, bool]:
        figure, is_met = self.ratio.judge(costs)
        return figure, is_met or self.overhead.judge(costs)[1]

    def __str__(self) -> str:
        return f"{self.ratio} or {self.overhead}"


@dataclass(frozen=True)
class ReadBandwidth:
    """Reads an array at `share` or more of the bandwidth of CuPy's copy of it."""

    share: float
    peers = (CUPY,)

    def judge(self, costs: Costs) -> tuple[str, bool]:
        share = costs[CUPY] / 2 / costs[CHECKED]  # a copy moves each byte twice
        return f"{share:.1%}", share >= self.share

    def __str__(self) -> str:
        return f">= {self.share:.0%} of copy bandwidth"


@dataclass(frozen=True)
class ExtraMemory:
    """At most `limit` MiB beyond the result."""

    limit: float
    peers = ()

    def judge(self, costs: Costs) -> tuple[str, bool]:
        return f"result +{costs[CHECKED]:.3f} MiB", costs[CHECKED] <= self.limit

    def __str__(self) -> str:
        return f"<= result +{self.limit:g} MiB"


@dataclass(frozen=True)
class PeakMemory:
    """At most `limit` MiB in all."""

    limit: float
    peers = (NUMPY,)

    def judge(self, costs: Costs) -> tuple[str, bool]:
        return f"{costs[CHECKED] / costs[NUMPY]:.3f} x {NUMPY}", costs[CHECKED] <= self.limit

    def __str__(self) -> str:
        return f"<= {self.limit:g} MiB"


@dataclass(frozen=True)
class Under:
    """Less than `limit` milliseconds."""

    limit: float
    peers = ()

    def judge(self, costs: Costs) -> tuple[str, bool]:
        return f"{costs[CHECKED]:.0f} ms", costs[CHECKED] < self.limit

    def __str__(self) -> str:
        return f"< {self.limit:g} ms"


Target = Under | Ratio | Overhead | Either | ReadBandwidth | ExtraMemory | PeakMemory
