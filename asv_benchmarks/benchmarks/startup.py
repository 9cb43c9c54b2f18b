"""What `import safearray` adds to the import of NumPy."""

import os
import statistics
import subprocess
import sys
import tempfile

from ._case import Case, Suite
from ._libraries import CHECKED
from ._meters import Call
from ._operations import divide
from ._targets import Under

PROCESSES = 5


class ImportTime:
    """The median over new processes, with bytecode compiled, as it is after an install."""

    unit = "ms"
    script = """if True:
        import time, numpy
        start = time.perf_counter()
        import safearray
        print(1e3 * (time.perf_counter() - start))"""

    def measure(self, contestants: dict[str, Call]) -> dict[str, float]:
        with tempfile.TemporaryDirectory() as bytecode:
            env = os.environ | {"PYTHONPYCACHEPREFIX": bytecode, "PYTHONDONTWRITEBYTECODE": ""}
            command = [sys.executable, "-c", self.script]
            times = [float(subprocess.check_output(command, env=env)) for _ in range(1 + PROCESSES)]
        return {CHECKED: statistics.median(times[1:])}


class Import(Suite):
    device, meter = "cpu", ImportTime()
    cases = (Case("import safearray", lambda r: r.pair(1), divide, [Under(100)]),)
