"""Loops that fault at every step, as whole processes under the command and under plain Python."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ._case import Case, Suite
from ._libraries import CHECKED, NUMPY
from ._meters import Call
from ._targets import Ratio

STEPS, PROCESSES = 10**6, 3
SHORT = "a tenth of the steps"
PROGRAM = """
import sys, numpy as np
x, zeros, big = np.ones(64), np.zeros(64), np.full(64, 1e300)
y, z, m, s = x.copy(), x * 1j, big.reshape(8, 8), x[0]
for step in range(int(sys.argv[1])):
    {statement}
# Not `ru_maxrss`, which starts at the peak of the parent.
print(int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024)
"""
STATEMENTS = (
    "x / zeros",
    "y[:] = 1; y /= zeros",
    "z[:] = big; z *= z",
    "s / 0",
    "big.astype('i1')",
    "m @ m",
    "np.prod(big)",
)


def run(statement: str, steps: int, is_checked: bool) -> tuple[float, float]:
    """The process's milliseconds, and its peak memory in MiB."""
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "program.py")
        script.write_text(PROGRAM.format(statement=statement))
        options = ["-m", "safearray", "--error-exitcode=9"] * is_checked
        command = [sys.executable, *options, str(script), str(steps)]
        env, start = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}, time.perf_counter()
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        elapsed = time.perf_counter() - start
    if done.returncode != 9 * is_checked or (is_checked and f"{steps:,} faulty" not in done.stderr):
        raise RuntimeError(f"the faults were not all reported: {done.stderr}")
    return 1e3 * elapsed, float(done.stdout)


class LoopCase(Case):
    """Its operation is the statement. Each run checks its own report, so it has no result."""

    def bind(self, device: str, inputs: Sequence[Any]) -> dict[str, Call]:
        return {CHECKED: Call(self.operation, False)}


def loops(what: str, target: Ratio) -> tuple[Case, ...]:
    return tuple(
        LoopCase(f"{what} of 10^6 times {each}", lambda _: [], lambda each=each: each, [target])
        for each in STATEMENTS
    )


class ProcessTime:
    """The best of a few."""

    unit = "ms"

    def measure(self, contestants: dict[str, Call]) -> dict[str, float]:
        statement = contestants[CHECKED].function()
        pairs = [
            [run(statement, STEPS, each)[0] for each in (True, False)] for _ in range(PROCESSES)
        ]
        return dict(zip((CHECKED, NUMPY), map(min, zip(*pairs, strict=True)), strict=True))


class ProcessPeak:
    unit = "MiB"

    def measure(self, contestants: dict[str, Call]) -> dict[str, float]:
        statement, lengths = contestants[CHECKED].function(), {CHECKED: STEPS, SHORT: STEPS // 10}
        return {name: run(statement, steps, True)[1] for name, steps in lengths.items()}


class Time(Suite):
    device, meter, timeout = "cpu", ProcessTime(), 300
    cases = loops("time", Ratio(3, NUMPY))


class Memory(Suite):
    device, meter, timeout = "cpu", ProcessPeak(), 300
    cases = loops("peak memory", Ratio(1.02, SHORT))
