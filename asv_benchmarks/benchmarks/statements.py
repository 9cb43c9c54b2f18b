"""Plain statements on the GPU, which fuse with no decorator."""

import functools
import statistics
import time
from typing import Any

import numpy as np

import safearray as sa

from ._case import Case, Operation, Suite
from ._libraries import CHECKED, CUPY, TORCH, UNFUSED, statements_unfused
from ._meters import Call, Timer, synchronized_seconds
from ._operations import divide
from ._processes import output_with_empty_caches
from ._targets import Ratio
from .programs import EXAMPLES


def five_points(xp: Any, b: Any, a: Any) -> Any:
    b[1:-1, 1:-1] = 0.2 * (a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[2:, 1:-1] + a[:-2, 1:-1])
    return b


def seven_points(xp: Any, b: Any, a: Any) -> Any:
    b[1:-1, 1:-1, 1:-1] = (
        0.125 * (a[2:, 1:-1, 1:-1] - 2.0 * a[1:-1, 1:-1, 1:-1] + a[:-2, 1:-1, 1:-1])
        + 0.125 * (a[1:-1, 2:, 1:-1] - 2.0 * a[1:-1, 1:-1, 1:-1] + a[1:-1, :-2, 1:-1])
        + 0.125 * (a[1:-1, 1:-1, 2:] - 2.0 * a[1:-1, 1:-1, 1:-1] + a[1:-1, 1:-1, :-2])
        + a[1:-1, 1:-1, 1:-1]
    )
    return b


def gelu(xp: Any, x: Any) -> Any:
    return 0.5 * x * (1 + xp.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


def distance(xp: Any, a: Any, b: Any) -> Any:
    return xp.sum((a - b) ** 2 / b)


def unfused(operation: Operation) -> Any:
    def prepare(*arrays: Any) -> Any:
        bound = functools.partial(operation, np, *map(sa.asarray, arrays))
        return statements_unfused()(bound)

    return prepare


def case(name: str, inputs: Any, operation: Operation, target: Ratio, **options: Any) -> Case:
    others = {"spellings": {TORCH: None}, "rivals": {UNFUSED: unfused(operation)}}
    return Case(name, inputs, operation, [target], **others, **options)


class Warm(Suite):
    meter = Timer(synchronized_seconds)
    cases = (
        case(
            "5-point stencil, 2800^2 float64",
            lambda r: r.pair((2800, 2800), "float64"),
            five_points,
            Ratio(0.45, CUPY),
            in_place=True,
        ),
        case(
            "7-point stencil, 256^3 float64",
            lambda r: r.pair((256, 256, 256), "float64"),
            seven_points,
            Ratio(0.3, CUPY),
            in_place=True,
        ),
        case("gelu, 2^26 float32", lambda r: [r.floats(1 << 26)], gelu, Ratio(0.1, CUPY)),
        case("gelu, 1024 float32", lambda r: [r.floats(1024)], gelu, Ratio(1, UNFUSED)),
        case(
            "sum((a-b)**2/b), 2^26 float32",
            lambda r: r.pair(1 << 26),
            distance,
            Ratio(1, UNFUSED),
            rtol=1e-4,
        ),
    )


class FirstRun:
    """The median time from a script's start to its exit, with empty kernel caches."""

    unit = "ms"
    rounds = 3

    def __init__(self, script: str) -> None:
        self.script = script

    def measure(self, contestants: dict[str, Call]) -> dict[str, float]:
        times: dict[str, list[float]] = {CHECKED: [], UNFUSED: []}
        for _ in range(self.rounds):
            for name, setting in {CHECKED: "1", UNFUSED: "0"}.items():
                start = time.perf_counter()
                output_with_empty_caches(self.script, SAFEARRAY_FUSE=setting)
                times[name].append(1e3 * (time.perf_counter() - start))
        return {name: statistics.median(each) for name, each in times.items()}


def first_run(example: str) -> tuple[FirstRun, tuple[Case]]:
    name = f"first run of examples/{example}"
    only = Case(name, lambda r: r.pair(1), divide, [Ratio(1.05, UNFUSED)])
    return FirstRun(str(EXAMPLES / example)), (only,)


class FirstHeat(Suite):
    meter, cases = first_run("heat.py")


class FirstOptions(Suite):
    meter, cases = first_run("options.py")
