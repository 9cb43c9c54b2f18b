"""Shares the time for looks among statements.

Each statement may spend a share of its own time. But statements call each other, and those that
print all count the same stretch of time, so their shares must shrink where they add up to more.
"""

import time

SHARE_OF_TIME = 0.03
# A GPU's own kernels find what is computed, which leaves to the looks only what arrives.
_SHARE_WITH_GPU = 0.01
_PERIOD = 50_000_000  # nanoseconds
_LEAST_SHARE = SHARE_OF_TIME / 64


class Budget:
    def __init__(self) -> None:
        self.share = SHARE_OF_TIME  # that of each statement
        self._began, self._spent = time.perf_counter_ns(), 0

    def spend(self, cost: int, uses_gpu: bool) -> None:
        """Count a look that a smaller share would have made rarer."""
        self._spent += cost
        now = time.perf_counter_ns()
        if now - self._began >= _PERIOD:
            total = _SHARE_WITH_GPU if uses_gpu else SHARE_OF_TIME
            room = total * (now - self._began) / max(1, self._spent)
            self.share = min(max(self.share * room, _LEAST_SHARE), SHARE_OF_TIME)
            self._began, self._spent = now, 0
