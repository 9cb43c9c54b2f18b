"""Everyday calls on 1024 elements: float32 on the GPU, and float64 on the CPU.

`_small` defines the names in the statements.
"""

import numpy as np

from ._case import Case, Suite
from ._libraries import CUPY, NUMPY
from ._meters import Timer, synchronized_seconds, wall_seconds
from ._small import DTYPES, small_case
from ._targets import Ratio

CALLS = (
    # Operators
    "a + b",
    "a * b",
    "a / b",
    "-a",
    "a + 1",
    "a * 2.5",
    "a / 3.0",
    "a ** 2",
    "1 - a",
    "2.5 * a",
    "a * numpy_scalar",
    "numpy_scalar * a",
    "a + other_floats",
    "a * ints",
    "a * mask",
    "ints + 1",
    "ints % 7",
    "a < b",
    "a > 1",
    "ints == 3",
    "mask & mask2",
    "m + row",
    "m / column",
    "column * row",
    # Ufuncs
    "np.sqrt(a)",
    "np.exp(a)",
    "np.log(a)",
    "np.abs(a)",
    "np.maximum(a, 1)",
    "np.clip(a, 0.8, 1.2)",
    "np.add(a, b, out=c)",
    "np.sqrt(a, out=c)",
    # In place
    "c += b",
    "c -= 0.5",
    "c *= 0.999999",
    "c /= near_one",
    "counts += 1",
    # Elements
    "a[3]",
    "m[i, j]",
    "c[3] = 1.0",
    "c[3] = a[4]",
    "c[3] += 1.0",
    "grid[i, j] = 1.0",
    # Slices
    "a[1:-1]",
    "a[::2]",
    "m[i]",
    "m[:, j]",
    "a[:, None]",
    "c[:] = a",
    "c[:512] = 0",
    "c[1:] = a[:-1]",
    "grid[:, j] = row",
    "a[1:] - a[:-1]",
    "c[1:-1] += a[2:]",
    # Masks and index arrays
    "a[mask]",
    "c[mask] = 0",
    "np.where(mask, a, b)",
    "a[ints]",
    "c[order] = a",
    "np.add.at(c, ints, a)",
    # Shapes, casts and copies
    "a.reshape(32, 32)",
    "m.T",
    "m.ravel()",
    "m.T.ravel()",
    "a.astype(other_dtype)",
    "a.astype(np.int32)",
    "ints.astype(dtype)",
    "a.copy()",
    "np.concatenate([a, b])",
    "np.zeros_like(a)",
    # Scalars, or 0-d arrays
    "x + y",
    "x * 2.0",
    "x < y",
    "np.sqrt(x)",
    # Data with some NaN
    "some_nan + b",
    "some_nan * 2.5",
    "np.isnan(some_nan)",
    "some_nan.max()",
    # Reductions that round nothing
    "a.max()",
    "np.min(a)",
    "m.max(axis=1)",
    "a.argmax()",
    "np.argmax(m, axis=1)",
    "mask.any()",
    "np.all(mask)",
    "mask.sum()",
)
# Each library adds in its own order.
SUMS = (
    "a.sum()",
    "np.sum(a)",
    "a.mean()",
    "np.mean(a)",
    "a.var()",
    "np.std(a)",
    "m.sum(axis=0)",
    "np.sum(m, axis=1)",
    "m.mean(axis=1, keepdims=True)",
    "np.cumsum(a)",
    "total / 1024",
    "b / total",
    "some_nan.sum()",
    "np.nansum(some_nan)",
)
ROUNDINGS_IN_A_SUM = 64
# Each function's arguments, to which safearray adds the device.
CREATION = {
    "zeros": "1024, dtype=dtype",
    "ones": "1024, dtype=dtype",
    "empty": "1024, dtype=dtype",
    "full": "1024, 2.5, dtype=dtype",
    "arange": "1024",
}


def everyday(device: str, worst: Ratio) -> tuple[Case, ...]:
    rtol = ROUNDINGS_IN_A_SUM * float(np.finfo(DTYPES[device]).eps)
    return (
        *(small_case(device, source, worst) for source in CALLS),
        *(small_case(device, source, worst, rtol=rtol) for source in SUMS),
        *(
            small_case(
                device,
                f"np.{name}({arguments})",
                worst,
                checked=f"sa.{name}({arguments}, device=device)",
                initialized=name != "empty",
            )
            for name, arguments in CREATION.items()
        ),
    )


class Gpu(Suite):
    # Enough calls that every sample includes the periodic work on status pages.
    meter = Timer(synchronized_seconds, calls=1024, seconds=0.1)
    cases = everyday("cuda", Ratio(1.5, CUPY))
    mean_targets = (Ratio(0.7, CUPY),)


class Cpu(Suite):
    device = "cpu"
    meter = Timer(wall_seconds, calls=2048, seconds=0.15)
    cases = everyday("cpu", Ratio(4, NUMPY))
    mean_targets = (Ratio(1.8, NUMPY),)
