"""Shows what fusion has made of some code."""

from safearray._core.defer.log import Kernel
from safearray._core.defer.recorder import recorder_of_thread


class log_kernels:
    """List the kernels that this thread's operations become in a ``with`` block.

    The block gives a list. Each entry has the names of its `ops`, and the `filename`, `lineno` and
    `reason` of its end, and prints as one line. A call that is never fused, such as `matmul`, is
    one entry, however many kernels it launches.
    """

    def __init__(self) -> None:
        self._kernels: list[Kernel] = []

    def __enter__(self) -> list[Kernel]:
        recorder = recorder_of_thread()
        self._kernels = []
        recorder.logs.append(self._kernels)
        recorder.users += 1
        recorder.update_listing()
        return self._kernels

    def __exit__(self, *exception: object) -> None:
        recorder = recorder_of_thread()
        recorder.logs = [log for log in recorder.logs if log is not self._kernels]
        recorder.users -= 1
        recorder.update_listing()
