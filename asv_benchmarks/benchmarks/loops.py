"""Graph replay, `has_faults` and `deterministic`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import safearray as sa

from ._case import Case, Suite
from ._libraries import CHECKED, CUPY, TORCH, cupy, libraries
from ._meters import Best, Call, Timer, synchronized_seconds
from ._operations import add_at
from ._targets import Ratio

GRADIENTS, GRADIENT_SIZE = 100, 1 << 20


def fifty_operations(xp: Any, a: Any, b: Any) -> Any:
    """One to a statement, so that none fuse."""
    x = a
    for _ in range(10):
        x = x * b
        x = x + a
        x = xp.sqrt(x)
        x = x / b
        x = x - 0.125
    return x


class Replayed(Case):
    def bind(self, device: str, inputs: Sequence[Any]) -> dict[str, Call]:
        step = sa.capture(self.operation, np, *map(sa.asarray, inputs))
        cuda = cupy().cuda
        self.operation(cupy(), *inputs)
        pool, stream = cuda.MemoryPool(), cuda.Stream(non_blocking=True)
        with stream, cuda.using_allocator(pool.malloc):
            stream.begin_capture()
            result = self.operation(cupy(), *inputs)
            graph = stream.end_capture()

        def replay(kept: Any = pool) -> Any:
            graph.launch()
            return result

        return {CHECKED: Call(step, False), CUPY: Call(replay, False)}


class Replay(Suite):
    meter = Timer(synchronized_seconds, calls=500)
    cases = (
        Replayed(
            "a replay of 50 operations, 1024 float32",
            lambda r: r.pair(1024),
            fifty_operations,
            [Ratio(1.15, CUPY)],
            rtol=1e-5,
        ),
    )


class Asked(Case):
    """Every call gets new gradients, whose faults have not reached the host."""

    def bind(self, device: str, inputs: Sequence[Any]) -> dict[str, Call]:
        def call_of(ask: Callable[[list[Any]], Any], source: Any) -> Call:
            def prepare(calls: int) -> Callable[[], Any]:
                made = [[source / 2 for _ in range(GRADIENTS)] for _ in range(calls)]
                return lambda: [ask(gradients) for gradients in made]

            return Call(lambda: prepare(1)()[0] != 0, False, prepare)

        calls = {CHECKED: call_of(sa.has_faults, sa.asarray(inputs[0]))}
        if library := libraries(device).get(TORCH):
            torch = library.namespace
            found, scale = torch.zeros((), device=device), torch.ones((), device=device)

            def scan(gradients: list[Any]) -> Any:
                torch._amp_foreach_non_finite_check_and_unscale_(gradients, found, scale)
                return found

            calls[TORCH] = call_of(scan, library.wrap(inputs[0]))
        return calls


class HasFaults(Suite):
    meter = Best(synchronized_seconds, seconds=0.3)
    cases = (
        Asked(
            f"has_faults of {GRADIENTS} gradients of 2^20 float32",
            lambda r: [r.floats(GRADIENT_SIZE)],
            sa.has_faults,
            [Ratio(0.2, TORCH)],
        ),
    )


def index_put(torch: Any, target: Any, index: Any, values: Any) -> Any:
    torch.use_deterministic_algorithms(True)
    try:
        return target.index_put_((index,), values, accumulate=True)
    finally:
        torch.use_deterministic_algorithms(False)


def in_order(name: str, cells: int, *targets: Ratio) -> Case:
    return Case(
        f"deterministic add.at, 2^25 updates into {name}",
        lambda r: r.scatter((cells,), 1 << 25),
        sa.deterministic(add_at),
        targets,
        spellings={TORCH: index_put, CUPY: add_at if cells > 1 else None},
        in_place=True,
        rtol=1e-3 if cells > 1 else 0.5,  # a float32 sum near 2^25 depends on its order
    )


class Deterministic(Suite):
    meter = Best(synchronized_seconds, seconds=0.3)
    cases = (
        in_order("4096 cells", 4096, Ratio(1, TORCH)),
        in_order("2^20 cells", 1 << 20, Ratio(1, TORCH)),
        in_order("one cell", 1),
    )
