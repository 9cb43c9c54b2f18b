"""Ways to measure what a call costs."""

import math
import statistics
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from ._libraries import cupy

MIN_ROUNDS, MAX_ROUNDS = 5, 25
SECONDS_PER_CASE = 0.3
SECONDS_PER_SAMPLE = 0.004


class Call(NamedTuple):
    """One library's way to run a case, with its inputs bound."""

    function: Callable[[], Any]
    allocates_result: bool


def event_seconds(function: Callable[[], Any], calls: int) -> float:
    """Device time per call. PyTorch and CuPy both use the default stream."""
    start, end = cupy().cuda.Event(), cupy().cuda.Event()
    if calls > 1:
        function()  # keeps the device busy, so that a short kernel's launch is not timed
    start.record()
    for _ in range(calls):
        function()
    end.record()
    end.synchronize()
    return cupy().cuda.get_elapsed_time(start, end) / 1e3 / calls


def wall_seconds(
    function: Callable[[], Any], calls: int, wait: Callable[[], None] = lambda: None
) -> float:
    wait()
    start = time.perf_counter()
    for _ in range(calls):
        function()
    wait()
    return (time.perf_counter() - start) / calls


def synchronized_seconds(function: Callable[[], Any], calls: int) -> float:
    return wall_seconds(function, calls, cupy().cuda.runtime.deviceSynchronize)


@dataclass(frozen=True)
class Timer:
    """Median time per call. Contestants take turns, so that drift falls on all alike."""

    clock: Callable[[Callable[[], Any], int], float]
    calls: int | None = None
    unit: ClassVar[str] = "µs"

    def calls_per_sample(self, function: Callable[[], Any]) -> int:
        self.clock(function, 1)  # compiles kernels and fills the memory pool
        return self.calls or math.ceil(SECONDS_PER_SAMPLE / self.clock(function, 1))

    def measure(self, contestants: dict[str, Call]) -> dict[str, float]:
        turns = [
            (name, call.function, self.calls_per_sample(call.function))
            for name, call in contestants.items()
        ]
        samples: dict[str, list[float]] = {name: [] for name in contestants}
        deadline = time.perf_counter() + SECONDS_PER_CASE
        for finished in range(MAX_ROUNDS):
            if finished >= MIN_ROUNDS and time.perf_counter() > deadline:
                break
            for name, function, calls in turns:
                samples[name].append(self.clock(function, calls))
            turns.append(turns.pop(0))
        return {name: statistics.median(times) * 1e6 for name, times in samples.items()}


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
