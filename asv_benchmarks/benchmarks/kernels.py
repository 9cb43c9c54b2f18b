"""Users' own CUDA kernels, with checks compiled into them."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import safearray as sa

from ._case import Case, Suite
from ._command import Loop, LoopCase
from ._libraries import CHECKED, CUPY, cupy
from ._meters import Call, Timer, synchronized_seconds
from ._targets import Overhead, Ratio

MODES = {CUPY: "off", "deep": "deep", CHECKED: "light"}
THREADS = 256
KERNEL = """
extern "C" __global__ void timed(const {T}* a, const {T}* b, {T}* c, int n) {{
    typedef {T} T;
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    {body}
}}"""
# Each body, and the power of two of its threads.
BODIES = {
    "a quotient": ("c[i] = a[i] / b[i];", 26),
    "a 5-point stencil": (
        """c[i] = i < 8192 || i >= n - 8192 ? 0 :
            a[i] + (a[i - 1] + a[i + 1] + a[i - 8192] + a[i + 8192] - 4 * a[i]) / b[i];""",
        26,
    ),
    "an option's price": (
        """T width = T(0.3) * sqrt(a[i]);
        T d = (log(a[i] / b[i]) + T(0.07) * a[i]) / width;
        c[i] = a[i] * normcdf(d) - b[i] * exp(T(-0.02) * a[i]) * normcdf(d - width);""",
        26,
    ),
    "forces between all pairs": (
        """T x = a[i], y = b[i], across = 0, up = 0;
        for (int j = 0; j < 2048; j++) {
            T dx = a[j] - x, dy = b[j] - y, r = rsqrt(dx * dx + dy * dy + T(0.01));
            across += dx * r * r * r, up += dy * r * r * r;
        }
        c[i] = across * up;""",
        18,
    ),
    "a softmax of each block": (
        """__shared__ T sums[256];
        T e = sums[threadIdx.x] = exp(a[i] - b[i]);
        for (int apart = 128; apart; apart /= 2) {
            __syncthreads();
            if (threadIdx.x < apart) sums[threadIdx.x] += sums[threadIdx.x + apart];
        }
        __syncthreads();
        c[i] = e / sums[0];""",
        26,
    ),
    "a tiled product": (
        """__shared__ T left[16][16], right[16][16];
        int x = threadIdx.x % 16, y = threadIdx.x / 16;
        int row = blockIdx.x / 128 * 16 + y, column = blockIdx.x % 128 * 16 + x;
        T sum = 0;
        for (int at = 0; at < 2048; at += 16) {
            left[y][x] = a[row * 2048 + at + x], right[y][x] = b[(at + y) * 2048 + column];
            __syncthreads();
            for (int k = 0; k < 16; k++) sum += left[y][k] * right[k][x];
            __syncthreads();
        }
        c[row * 2048 + column] = sum;""",
        22,
    ),
}


def source_of(body: str, dtype: str) -> str:
    return KERNEL.format(T={"float32": "float", "float64": "double"}[dtype], body=body)


class KernelCase(Case):
    """Its operation takes a comment for the source and the inputs, and gives the call to time."""

    def bind(self, device: str, inputs: Sequence[Any]) -> dict[str, Call]:
        calls = {}
        for name, mode in MODES.items():
            sa.check_kernels(mode)
            # CuPy keeps each source's kernel as it was first compiled.
            calls[name] = Call(self.operation(f"/* {mode} */", *inputs), False)
            calls[name].function()
        return calls


def raw(body: str) -> Any:
    def prepare(comment: str, a: Any, b: Any) -> Any:
        kernel = cupy().RawKernel(source_of(body, a.dtype.name) + comment, "timed")
        grid, args = (a.size // THREADS,), (a, b, cupy().empty_like(a), np.int32(a.size))
        return lambda: kernel(grid, (THREADS,), args) or args[2]

    return prepare


def case(name: str, operation: Any, size: int, dtype: str, target: Ratio) -> Case:
    return KernelCase(
        f"{name}, {size} {dtype}",
        lambda r: r.pair(size, dtype),
        operation,
        [target],
        agree=lambda xp, ours, theirs: bool(xp.array_equal(ours, theirs)),
    )


class Large(Suite):
    mean_targets = (Ratio(1.15, CUPY),)
    cases = tuple(
        case(name, raw(body), 1 << power, dtype, Ratio(1.5, CUPY))
        for name, (body, power) in BODIES.items()
        for dtype in ("float32", "float64")
    )

    @contextlib.contextmanager
    def surroundings(self) -> Iterator[None]:
        try:
            with sa.watch() as watch:
                yield
        finally:
            sa.check_kernels("off")
        assert not watch.errors, watch.errors


def kernels_and_arguments(contestant: str, a: Any, b: Any) -> dict[str, Any]:
    comment = f"/* {contestant} */"
    source = source_of(BODIES["a quotient"][0], a.dtype.name) + comment
    return {
        **{"a": a, "b": b, "c": cupy().empty_like(a), "n": np.int32(a.size)},
        "raw": cupy().RawKernel(source, "timed"),
        "elementwise": cupy().ElementwiseKernel("T a, T b", "T c", f"c = a / b {comment}"),
    }


class Launch(Suite):
    meter = Timer(synchronized_seconds, calls=4096)
    cases = tuple(
        LoopCase(
            f"{name}, 1024 float32, under the command",
            lambda r: r.pair(1024, "float32"),
            Loop(call, kernels_and_arguments),
            [Overhead(2, CUPY)],
            faulty=None,
        )
        for name, call in {
            "RawKernel": "raw((4,), (256,), (a, b, c, n))",
            "ElementwiseKernel": "elementwise(a, b)",
        }.items()
    )
