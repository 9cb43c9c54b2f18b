"""Every supported function beside NumPy's or CuPy's: float32 on the GPU, and float64 on the CPU.

There are so many that the timers are short, so measure a near miss again. Views and metadata take
microseconds at any size: at the large one, their target is an overhead and not a ratio. Where CuPy
lacks a call, only safearray is timed, and its result is checked for faults but not for its values.
"""

from ._case import OnDefaultDevice, Suite
from ._meters import Timer, synchronized_seconds, wall_seconds
from ._sweep import CPU_LARGE, CPU_NAN, CPU_SMALL, GPU_LARGE, GPU_SMALL
from .functions import LARGE_ON_GPU, SMALL_ON_GPU, WITH_NAN


class GpuSmall(OnDefaultDevice, Suite):
    meter = Timer(synchronized_seconds, seconds=0, sample=0.002)
    cases = GPU_SMALL.others(SMALL_ON_GPU, 1.5)


class GpuLarge(OnDefaultDevice, Suite):
    meter = Timer(synchronized_seconds, seconds=0.02, rounds=3, sample=0.002)
    cases = GPU_LARGE.others(LARGE_ON_GPU, 1.5)


class CpuSmall(OnDefaultDevice, Suite):
    device = "cpu"
    meter = Timer(wall_seconds, seconds=0.02, sample=0.002)
    cases = CPU_SMALL.others((), 4)


class CpuLarge(OnDefaultDevice, Suite):
    device = "cpu"
    meter = Timer(wall_seconds, seconds=0.05, rounds=3, sample=0.002)
    cases = CPU_LARGE.others((), 1.5)


class CpuNan(OnDefaultDevice, Suite):
    device = "cpu"
    meter = CpuLarge.meter
    cases = CPU_NAN.others(WITH_NAN, 3)
