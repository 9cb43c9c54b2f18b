"""Keeps our own bursts of allocation from setting off the garbage collector.

Each 70,000 new objects can cost a full collection, which takes a tenth of a second in a program
that has imported SciPy. Objects made during a pause count only once, and only if they last.
"""

import gc
import threading


class CollectorPaused:
    """A context manager. With other threads it does nothing, since they would see the pause."""

    def __enter__(self) -> None:
        self._pauses = gc.isenabled() and threading.active_count() == 1
        if self._pauses:
            gc.disable()

    def __exit__(self, *error: object) -> None:
        if self._pauses:
            gc.enable()
