"""Keeps our own bursts of allocation from setting off the garbage collector.

Each 70,000 new objects can cost a full collection, which takes a tenth of a second in a program
that has imported SciPy. Objects made during a pause count only once, and only if they last.
"""

import gc
import threading
from collections.abc import Callable
from typing import TypeVar

Given = TypeVar("Given")
Result = TypeVar("Result")


def with_collector_paused(work: Callable[[Given], Result], given: Given) -> Result:
    """Call `work(given)`. With other threads there is no pause, since they would see it."""
    if not gc.isenabled() or threading.active_count() > 1:
        return work(given)
    # Ctrl-C can come between any two lines, and so at the start of an `__exit__` or a `finally`.
    try:
        gc.disable()
        result = work(given)
        gc.enable()
    except BaseException:
        gc.enable()
        raise
    return result
