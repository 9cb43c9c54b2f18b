"""What `detect` costs. The peer is safearray itself, with nothing switched on."""

import contextvars
import functools
from collections.abc import Sequence
from typing import Any

import safearray as sa

from ._case import Case, Suite
from ._inputs import CPU_SIZE, GPU_SIZE, Random
from ._libraries import CHECKED, backend
from ._meters import Call, Timer, wall_seconds
from ._operations import divide
from ._targets import Ratio

UNDETECTED = "undetected"


class DetectedCase(Case):
    def bind(self, device: str, inputs: Sequence[Any]) -> dict[str, Call]:
        calls = super().bind(device, inputs)
        call = calls[CHECKED]
        contexts = {name: contextvars.copy_context() for name in (CHECKED, UNDETECTED)}
        contexts[CHECKED].run(sa.detect().__enter__)
        for name, context in contexts.items():
            calls[name] = call._replace(function=functools.partial(context.run, call.function))
        return calls


def counts(r: Random, size: int, dtype: str) -> list[Any]:
    return [(each * 1000).astype(dtype) for each in r.pair(size)]


def assign(xp: Any, target: Any, index: Any, values: Any) -> Any:
    target[index] = values
    return target


def cases(device: str, size: int, dtype: str) -> tuple[Case, ...]:
    def shuffled(r: Random) -> list[Any]:
        index = backend(device).argsort(r.floats(size // 4))
        return [r.floats(size // 4), index, r.floats(size // 4)]

    elementwise = {
        f"divide {dtype}": (lambda r: r.pair(size, dtype), divide),
        f"exp {dtype}": (lambda r: r.pair(size, dtype)[:1], lambda xp, a: xp.exp(a)),
        "add int32": (lambda r: counts(r, size, "int32"), lambda xp, a, b: a + b),
        "multiply int32": (lambda r: counts(r, size, "int32"), lambda xp, a, b: a * b),
        "multiply int64": (lambda r: counts(r, size, "int64"), lambda xp, a, b: a * b),
    }
    return (
        *(
            DetectedCase(f"{name}, detected on {device}", *work, [Ratio(1.05, UNDETECTED)])
            for name, work in elementwise.items()
        ),
        DetectedCase(
            f"x[permutation] = values, detected on {device}",
            shuffled,
            assign,
            [Ratio(2, UNDETECTED)],
            in_place=True,
        ),
    )


class Gpu(Suite):
    cases = cases("cuda", GPU_SIZE, "float32")


class Cpu(Suite):
    device = "cpu"
    meter = Timer(wall_seconds)
    cases = cases("cpu", CPU_SIZE, "float64")
