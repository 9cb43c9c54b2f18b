"""Small GPU calls on float32, each with a length that the process has never used."""

import functools
import itertools
from collections.abc import Callable, Iterable
from typing import Any

from ._case import Case, Suite
from ._inputs import Random
from ._libraries import CUPY, TORCH
from ._meters import Timer, synchronized_seconds
from ._statement import Statement, names_in
from ._targets import Ratio

SHORTEST, LONGEST = 1025, 20_000
# An odd step meets every remainder that can select a kernel. The longest goes first, so that its
# block in the memory pool serves all the rest.
WARM_UP = range(LONGEST, SHORTEST, -31)
# One supply for all cases and both libraries, since safearray calls CuPy. Other areas use the
# powers of two.
UNUSED = (n for n in range(SHORTEST, LONGEST) if n not in WARM_UP and n.bit_count() > 1)

WRITTEN = "c"
ARRAYS: dict[str, Callable[[Random], Any]] = {
    WRITTEN: lambda r: r.floats(LONGEST),
    "a": lambda r: r.floats(LONGEST),
    "b": lambda r: r.floats(LONGEST),
    "m": lambda r: r.floats((LONGEST, 8)),
    "ints": lambda r: r.integers(0, SHORTEST, LONGEST),
}


def unused_lengths(count: int) -> list[int]:
    lengths = list(itertools.islice(UNUSED, count))
    if len(lengths) < count:
        raise RuntimeError(f"every length below {LONGEST} has been used")
    return lengths


class Resized(Statement):
    """Each call has its own `n`, to which the inputs that it reads are cut before it is timed."""

    @property
    def varying(self) -> list[str]:
        return ["n", *(name for name in self.inputs if name != WRITTEN)]

    def rounds(self, scope: dict[str, Any], lengths: Iterable[int]) -> list[tuple[Any, ...]]:
        return [(n, *(scope[name][:n] for name in self.varying[1:])) for n in lengths]

    def __call__(self, xp: Any, *arrays: Any) -> Any:
        scope = self.scope(xp, *arrays)
        # The result to check is one that follows a call of another length.
        for values in self.rounds(scope, (WARM_UP[-1], WARM_UP[-2])):
            result = self.run(scope | dict(zip(self.varying, values, strict=True)))
        return result

    def own_loop(self, xp: Any, *arrays: Any) -> Callable[[int], Callable[[], None]]:
        scope = self.scope(xp, *arrays)
        loop = self.compiled(scope, ", ".join(self.varying))
        warm_up_once = functools.cache(lambda: loop(self.rounds(scope, WARM_UP)))

        def prepare(calls: int) -> Callable[[], None]:
            warm_up_once()
            return functools.partial(loop, self.rounds(scope, unused_lengths(calls)))

        return prepare


def resized(source: str, rtol: float | None = None) -> Case:
    inputs = [name for name in ARRAYS if name in names_in(source)]
    return Case(
        f"{source}, a new length in each call",
        lambda r: [ARRAYS[name](r) for name in inputs],
        Resized(source, inputs),
        [Ratio(1.5, CUPY)],
        spellings={TORCH: None},
        in_place=WRITTEN in inputs,
        rtol=rtol,
    )


class NewSizes(Suite):
    # The fewest rounds, so that the lengths stay small and the kernels short.
    meter = Timer(synchronized_seconds, calls=256, seconds=0)
    cases = (
        resized("m.sum(axis=0)", rtol=1e-5),  # each library adds in its own order
        resized("m.sum(axis=1)", rtol=1e-5),
        resized("a.sum()", rtol=1e-5),
        resized("np.dot(a, b)", rtol=1e-5),
        resized("a + b"),
        resized("c[:n] = a"),
        resized("a[ints]"),
    )
