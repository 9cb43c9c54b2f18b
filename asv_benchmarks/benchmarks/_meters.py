"""Ways to measure what a call costs."""

import math
import statistics
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from ._libraries import cupy, finish_compiling

MIN_ROUNDS, MAX_ROUNDS = 5, 25
SECONDS_PER_CASE = 0.3
SECONDS_PER_SAMPLE = 0.004
SECONDS_TO_RECUR = 0.2


class Call(NamedTuple):
    """One library's way to run a case, with its inputs bound."""

    function: Callable[[], Any]
    allocates_result: bool
    own_loop: Callable[[int], Callable[[], None]] | None = None

    def loop(self, calls: int) -> Callable[[], None]:
        """What to time for so many calls. Preparing it is no part of their cost."""
        if self.own_loop:
            return self.own_loop(calls)
        function = self.function

        def repeat() -> None:
            for _ in range(calls):
                function()

        return repeat


def event_seconds(call: Call, calls: int) -> float:
    """Device time per call. PyTorch and CuPy both use the default stream."""
    loop = call.loop(calls)
    start, end = cupy().cuda.Event(), cupy().cuda.Event()
    if calls > 1:
        call.function()  # keeps the device busy, so that a short kernel's launch is not timed
    start.record()
    loop()
    end.record()
    end.synchronize()
    return cupy().cuda.get_elapsed_time(start, end) / 1e3 / calls


def wall_seconds(call: Call, calls: int, wait: Callable[[], None] = lambda: None) -> float:
    loop = call.loop(calls)
    wait()
    start = time.perf_counter()
    loop()
    wait()
    return (time.perf_counter() - start) / calls


def synchronized_seconds(call: Call, calls: int) -> float:
    return wall_seconds(call, calls, cupy().cuda.runtime.deviceSynchronize)


def warm_up(clock: Callable[[Call, int], float], call: Call) -> None:
    """Fill the memory pool. A statement's second run asks for its kernel, and a third loads it."""
    if clock(call, 1) < SECONDS_TO_RECUR:
        for _ in range(2):
            finish_compiling()
            clock(call, 1)
    finish_compiling()


@dataclass(frozen=True)
class Timer:
    """Median time per call. Contestants take turns, so that drift falls on all alike."""

    clock: Callable[[Call, int], float]
    calls: int | None = None
    seconds: float = SECONDS_PER_CASE  # after which only the first `rounds` rounds start
    rounds: int = MIN_ROUNDS
    sample: float = SECONDS_PER_SAMPLE  # to fill with calls, unless their number is given
    unit: ClassVar[str] = "µs"

    def calls_per_sample(self, call: Call) -> int:
        warm_up(self.clock, call)
        return self.calls or math.ceil(self.sample / self.clock(call, 1))

    def measure(self, contestants: dict[str, Call]) -> dict[str, float]:
        turns = [(name, call, self.calls_per_sample(call)) for name, call in contestants.items()]
        samples: dict[str, list[float]] = {name: [] for name in contestants}
        deadline = time.perf_counter() + self.seconds
        for finished in range(MAX_ROUNDS):
            if finished >= self.rounds and time.perf_counter() > deadline:
                break
            for name, call, calls in turns:
                samples[name].append(self.clock(call, calls))
            turns.append(turns.pop(0))
        return {name: statistics.median(times) * 1e6 for name, times in samples.items()}


@dataclass(frozen=True)
class Best:
    """The best of several single runs after a warm-up, for programs too long to repeat often."""

    clock: Callable[[Call, int], float]
    most_runs: int = 30
    seconds: float = 1.2  # after which no round starts
    unit: ClassVar[str] = "ms"

    def measure(self, contestants: dict[str, Call]) -> dict[str, float]:
        times: dict[str, list[float]] = {name: [] for name in contestants}
        for call in contestants.values():
            warm_up(self.clock, call)
        turns, deadline = list(contestants.items()), time.perf_counter() + self.seconds
        for _ in range(self.most_runs):
            for name, call in turns:
                times[name].append(self.clock(call, 1))
            if time.perf_counter() > deadline:
                break
            turns.append(turns.pop(0))
        return {name: min(each) * 1e3 for name, each in times.items()}


class PoolPeak:
    """Device memory beyond the result. A fresh pool keeps all it ever took, which is its peak."""

    unit = "MiB"

    def extra_bytes(self, call: Call) -> int:
        pool = cupy().cuda.MemoryPool()
        with cupy().cuda.using_allocator(pool.malloc):
            result = call.function()
        cupy().cuda.runtime.deviceSynchronize()
        expected = result.size * result.dtype.itemsize if call.allocates_result else 0
        if pool.total_bytes() < expected:
            raise RuntimeError("the result did not come from the pool being measured")
        return int(pool.total_bytes() - expected)

    def measure(self, contestants: dict[str, Call]) -> dict[str, float]:
        return {name: self.extra_bytes(call) / 2**20 for name, call in contestants.items()}


class HostPeak(PoolPeak):
    """Host memory beyond the result."""

    def extra_bytes(self, call: Call) -> int:
        tracemalloc.start()
        try:
            result = call.function()
            return int(tracemalloc.get_traced_memory()[1] - result.nbytes * call.allocates_result)
        finally:
            tracemalloc.stop()
