"""Fused functions, beside the unchecked fusers and kernels written by hand for CuPy."""

import functools
import importlib
import importlib.util
import math
import os
import runpy
import sys
from collections.abc import Callable
from typing import Any

import safearray as sa

from ._case import Case, Operation, Suite
from ._inputs import GPU_SIZE, Random
from ._libraries import CHECKED, CUPY, NUMPY, TORCH, cupy
from ._meters import Call, HostPeak, Timer, synchronized_seconds, wall_seconds
from ._processes import output_of, output_with_empty_caches
from ._targets import ExtraMemory, Ratio, Under
from .programs import EXAMPLES
from .statements import gelu

CUPY_FUSE, BY_HAND, CHECKIFY = "cupy.fuse", "CuPy kernel", "jax.checkify"
COMPILED, CLEAN = "torch.compile", "clean data"
BEST_OF_CUPY = Ratio(1, CUPY, CUPY_FUSE, BY_HAND)
CALL_PRICE = runpy.run_path(str(EXAMPLES / "options.py"))["call_price"]


def expression(xp: Any, a: Any, b: Any) -> Any:
    return xp.log(a) * b / (a + b) + xp.exp(-b)


def call_price(xp: Any, spot: Any, strike: Any, years: Any) -> Any:
    return CALL_PRICE(spot, strike, years, 0.02, 0.3, xp)


def chi_squared(xp: Any, a: Any, b: Any) -> Any:
    return xp.sum((a - b) ** 2 / b)


def divide_and_scatter(xp: Any, out: Any, index: Any, a: Any, b: Any) -> Any:
    xp.add.at(out, index, a / b)
    return out


def fused(operation: Operation) -> Operation:
    function = sa.fuse(functools.partial(operation, sys.modules["numpy"]))
    return lambda xp, *arrays: function(*arrays)


def cupy_fused(operation: Operation) -> Callable[..., Any]:
    def prepare(*arrays: Any) -> Any:
        function = cupy().fuse(kernel_name="fused")(functools.partial(operation, cupy()))
        return functools.partial(function, *arrays)

    return prepare


def torch_compiled(*arrays: Any) -> Any:
    if not importlib.util.find_spec("torch"):
        return None
    torch = importlib.import_module("torch")
    function = torch.compile(lambda a, b: expression(torch, a, b))
    return functools.partial(function, *map(torch.from_dlpack, arrays))


def jax_checkified(*arrays: Any) -> Any:
    if not importlib.util.find_spec("jax"):
        return None
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax, checkify = map(importlib.import_module, ("jax", "jax.experimental.checkify"))
    plain = functools.partial(expression, jax.numpy)
    function = jax.jit(checkify.checkify(plain, errors=checkify.float_checks))
    arrays = tuple(map(jax.numpy.from_dlpack, arrays))
    return lambda: jax.block_until_ready(function(*arrays))


def waiting(operation: Operation) -> Operation:
    """JAX has a stream of its own, so it is timed by the clock, and so must its opponent be."""

    def call(xp: Any, *arrays: Any) -> Any:
        result = operation(xp, *arrays)
        cupy().cuda.runtime.deviceSynchronize()
        return result

    return call


def call_price_by_hand(*arrays: Any) -> Any:
    preamble = """__device__ float normal_cdf(float d) {
        float k = 1 / (1 + 0.2316419f * fabsf(d));
        float series = k * (0.31938153f + k * (-0.356563782f + k * (1.781477937f
            + k * (-1.821255978f + k * 1.330274429f))));
        float tail = 0.3989422804f * expf(-0.5f * d * d) * series;
        return d > 0 ? 1 - tail : tail;
    }"""
    body = """float spread = 0.3f * sqrtf(years);
        float d = (logf(spot / strike) + 0.065f * years) / spread;
        price = spot * normal_cdf(d) - strike * expf(-0.02f * years) * normal_cdf(d - spread)"""
    inputs = "float32 spot, float32 strike, float32 years"
    kernel = cupy().ElementwiseKernel(inputs, "float32 price", body, "price", preamble=preamble)
    return functools.partial(kernel, *arrays)


def chi_squared_by_hand(*arrays: Any) -> Any:
    parts = "T x, T y", "T z", "(x - y) * (x - y) / y", "a + b", "z = a", "0", "chi_squared"
    return functools.partial(cupy().ReductionKernel(*parts), *arrays)


def scatter_by_hand(out: Any, *arrays: Any) -> Any:
    body = "atomicAdd(&out[index], a / b)"
    kernel = cupy().ElementwiseKernel("int64 index, T a, T b", "raw T out", body, "scatter")
    return functools.partial(kernel, *arrays, out)


def scatter_after_fuse(out: Any, index: Any, a: Any, b: Any) -> Any:
    divide = cupy_fused(lambda xp, a, b: a / b)(a, b)
    return lambda: cupy().add.at(out, index, divide())


def options(random: Random) -> list[Any]:
    return [10 + random.floats(GPU_SIZE), 9 + random.floats(GPU_SIZE), random.floats(GPU_SIZE)]


def scatter_inputs(random: Random) -> tuple[Any, ...]:
    return *random.scatter((1 << 20,), GPU_SIZE), random.floats(GPU_SIZE)


def above_one(random: Random, size: int, dtype: str = "float32") -> list[Any]:
    """So that the expression's two terms do not cancel, and results can be compared."""
    return [x + 1 for x in random.pair(size, dtype)]


def case(name: str, inputs: Any, operation: Operation, *targets: Any, **options: Any) -> Case:
    spellings = {CHECKED: fused(operation), TORCH: None}
    return Case(f"fused {name}", inputs, operation, targets, spellings=spellings, **options)


class Large(Suite):
    cases = (
        case(
            "log(a)*b/(a+b)+exp(-b)",
            lambda r: above_one(r, GPU_SIZE),
            expression,
            Ratio(0.9, CUPY_FUSE),
            Ratio(1.05, COMPILED),
            rivals={CUPY_FUSE: cupy_fused(expression), COMPILED: torch_compiled},
        ),
        case(
            "Black-Scholes",
            options,
            call_price,
            BEST_OF_CUPY,
            rivals={CUPY_FUSE: cupy_fused(call_price), BY_HAND: call_price_by_hand},
            rtol=1e-4,
        ),
        case(
            "sum((a-b)**2/b)",
            lambda r: r.pair(GPU_SIZE),
            chi_squared,
            BEST_OF_CUPY,
            rivals={CUPY_FUSE: cupy_fused(chi_squared), BY_HAND: chi_squared_by_hand},
            rtol=1e-4,
        ),
        case(
            "add.at(out, i, a/b), 2^20 cells",
            scatter_inputs,
            divide_and_scatter,
            BEST_OF_CUPY,
            rivals={CUPY_FUSE: scatter_after_fuse, BY_HAND: scatter_by_hand},
            in_place=True,
            rtol=1e-4,
        ),
    )


def with_missing_values(name: str, operation: Operation, arrays: int, share: float) -> Case:
    def inputs(random: Random) -> list[Any]:
        drawn = [random.floats(1 << 26) + 1 for _ in range(arrays)]
        drawn[0][random.floats(1 << 26) < 0.5 + share] = math.nan
        return drawn

    def on_clean_data(*plain: Any) -> Any:
        clean = [sa.asarray(cupy().nan_to_num(x, nan=2)) for x in plain]
        return functools.partial(fused(operation), None, *clean)

    name = f"{name}, 2^26 with {share:.0%} NaN"
    return case(name, inputs, operation, Ratio(1.3, CLEAN), rivals={CLEAN: on_clean_data})


class MissingValues(Suite):
    cases = tuple(
        with_missing_values(*function, share)
        for function in [("gelu", gelu, 1), ("log(a)*b/(a+b)+exp(-b)", expression, 2)]
        for share in (0.01, 0.3)
    )


class ByTheClock(Suite):
    meter = Timer(wall_seconds)
    cases = (
        Case(
            "fused log(a)*b/(a+b)+exp(-b), waiting for each call",
            lambda r: above_one(r, GPU_SIZE),
            waiting(expression),
            [Ratio(1, CHECKIFY)],
            spellings={CHECKED: waiting(fused(expression)), TORCH: None},
            rivals={CHECKIFY: jax_checkified},
        ),
    )


class Small(Suite):
    meter = Timer(synchronized_seconds, calls=1024)
    cases = (
        case(
            "call, 1024 float32",
            lambda r: above_one(r, 1024),
            expression,
            Ratio(1, CUPY_FUSE),
            rivals={CUPY_FUSE: cupy_fused(expression)},
        ),
    )


class FirstCall:
    """The first call in a new process with empty kernel caches, once CuPy has made its arrays."""

    unit = "ms"
    script = """if True:
        import time, cupy, numpy as np, safearray as sa
        a = cupy.ones(1024, "float32")
        function = sa.fuse(lambda a, b: np.log(a) * b / (a + b) + np.exp(-b))
        b = a + 1
        start = time.perf_counter()
        function(a, b).errors
        print(1e3 * (time.perf_counter() - start))"""

    def measure(self, contestants: dict[str, Call]) -> dict[str, float]:
        return {CHECKED: float(output_with_empty_caches("-c", self.script))}


class Compiling(Suite):
    meter = FirstCall()
    cases = (case("first call", lambda r: above_one(r, 1024), expression, Under(1000)),)


def on_the_cpu(name: str, target: Any) -> tuple[Case]:
    return (case(name, lambda r: above_one(r, 10**7, "float64"), expression, target),)


class CpuTime(Suite):
    device, meter = "cpu", Timer(wall_seconds)
    cases = on_the_cpu("expression on the CPU, 10^7 float64", Ratio(0.7, NUMPY))


class NewProcess:
    """Whose allocator has yet to see large arrays, and so gives freed blocks back to the system."""

    unit = "ms"
    script = """if True:
        import sys, timeit, numpy as np, safearray as sa
        a, b = np.full(10**7, 1.5), np.full(10**7, 2.5)
        function = lambda a, b: np.log(a) * b / (a + b) + np.exp(-b)
        if sys.argv[1] == "safearray":
            function, a, b = sa.fuse(function), sa.asarray(a), sa.asarray(b)
        print(1e3 * sorted(timeit.repeat(lambda: function(a, b), number=1, repeat=7))[3])"""

    def measure(self, contestants: dict[str, Call]) -> dict[str, float]:
        return {name: float(output_of("-c", self.script, name)) for name in contestants}


class CpuTimeInANewProcess(Suite):
    device, meter = "cpu", NewProcess()
    cases = on_the_cpu("expression on the CPU, in a new process", Ratio(0.7, NUMPY))


class CpuMemory(Suite):
    device, meter = "cpu", HostPeak()
    cases = on_the_cpu("expression's memory on the CPU", ExtraMemory(9.5))  # 10 MB
