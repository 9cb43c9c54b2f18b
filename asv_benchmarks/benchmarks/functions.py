"""The commonest of NumPy's functions, with tighter targets and longer timers than in `sweep`.

They are rows of the sweep's table, which `sweep` leaves to these suites and selects with its own.
"""

from ._case import OnDefaultDevice, Suite
from ._libraries import CUPY
from ._meters import Timer, synchronized_seconds, wall_seconds
from ._sweep import CPU_NAN, GPU_LARGE, GPU_SMALL
from ._sweep_table import Row
from ._targets import Overhead, Ratio

SMALL_ON_GPU = dict.fromkeys(
    (
        "m @ m2",
        "m @ v",
        "v @ m",
        "a @ b",
        "np.dot(a, b)",
        "np.outer(v, w)",
        "np.einsum('ij,j->i', m, v)",
        "np.einsum('ij,jk->ik', m, m2)",
        "np.linalg.norm(a)",
        "np.linalg.solve(regular, v)",
        "np.fft.fft(z)",
        "np.sort(a)",
        "np.concatenate([a, b])",
        "np.stack([a, b])",
        "np.roll(a, 3)",
        "np.diff(a)",
    ),
    1.3,
)
LARGE_ON_GPU = dict.fromkeys(
    (
        "m @ v",
        "v @ m",
        "np.linalg.norm(m)",
        "np.gradient(a)",
        "np.gradient(m)",
        "np.convolve(a, taps)",
        "np.einsum('ij,j->i', m, v)",
        "np.einsum('ij,ij->i', m, m2)",
        "np.einsum('ij,jk->ik', m, m2)",
        "np.pad(m, 2)",
        "np.interp(a, knots, v)",
        "np.histogram(a, 100)",
        "np.sort(a)",
    ),
    1.15,
) | dict.fromkeys(("np.fft.fft2(zm)", "np.fft.fft2(image)"), 1.35)
WITH_NAN = dict.fromkeys(
    (
        "m @ v",
        "tall @ taps",
        "np.einsum('ij,j->i', m, v)",
        "np.einsum('ij,ij->i', m, m2)",
        "a.astype(other_dtype)",
        "a.astype(np.int32)",
    ),
    3.0,
)
# One query in a table of 10^6. NumPy bisects in a microsecond or two, so a ratio would only measure
# the call. Reading the table takes hundreds, which is what the limit rules out.
LOOK_UPS = ("np.interp(np.nan, table, a)", "np.searchsorted(a, 1.0, sorter=sorter)")


class GpuSmall(OnDefaultDevice, Suite):
    part_of = "sweep"
    # Enough calls that every sample includes the periodic work on status pages.
    meter = Timer(synchronized_seconds, calls=256, seconds=0.1)
    cases = GPU_SMALL.named(SMALL_ON_GPU)
    mean_targets = (Ratio(1, CUPY),)


class GpuLarge(OnDefaultDevice, Suite):
    part_of = "sweep"
    meter = Timer(synchronized_seconds, seconds=0.1)
    cases = GPU_LARGE.named(LARGE_ON_GPU)


class CpuNan(OnDefaultDevice, Suite):
    device, part_of = "cpu", "sweep"
    meter = Timer(wall_seconds)
    cases = (
        *CPU_NAN.named(WITH_NAN),
        *(CPU_NAN.case(Row(source), Overhead(50), side=1000) for source in LOOK_UPS),
    )
