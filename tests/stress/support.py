"""Ways to disturb an operation, and to see what it leaves behind."""

import functools
import gc
import itertools
import linecache
import os
import sys
import threading
import tracemalloc

import safearray as sa
from safearray._loader import CORE

_PACKAGE = os.path.dirname(sa.__file__) + os.sep
PATIENCE = 120  # seconds, after which a wait counts as a hang


@functools.cache
def _is_interruptible(filename, line):
    """Python handles no signal between the end of a with block and the release of its lock."""
    return not linecache.getline(filename, line).lstrip().startswith("with ")


class Intrusion:
    """In its block, calls `action` once safearray has run `position` different lines."""

    def __init__(self, position, action):
        self._position, self._action = position, action
        self._seen, self.happened = set(), False

    def __enter__(self):
        self._outer = sys.gettrace()
        sys.settrace(self._trace)

    def __exit__(self, *exception):
        sys.settrace(self._outer)

    def _trace(self, frame, event, _):
        filename = frame.f_code.co_filename
        if self.happened or not filename.startswith(_PACKAGE):
            return None
        if event == "line" and _is_interruptible(*(line := (filename, frame.f_lineno))):
            self._seen.add(line)
            if len(self._seen) > self._position:
                self.happened = True
                self._action()
        return self._trace


def at_every_line(action):
    """An `Intrusion` for each line in turn, until one's block ends too soon for it."""
    for position in itertools.count():
        intrusion = Intrusion(position, action)
        yield intrusion
        if not intrusion.happened:
            # Compiled code has no lines to stop at: a signal waits for the next of Python's.
            assert position > 10 or CORE == "compiled", "the block ran hardly any of safearray"
            return


def in_threads(function, count=1):
    """The results of `function(0)`, `function(1)` and so on, from threads that have since ended."""
    results, failures, barrier = [None] * count, [], threading.Barrier(count)

    def work(n):
        try:
            barrier.wait(PATIENCE)
            results[n] = function(n)
        except BaseException as error:
            failures.append(error)

    threads = [threading.Thread(target=work, args=(n,), daemon=True) for n in range(count)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(PATIENCE)
        assert not thread.is_alive(), "a thread hangs"
    if failures:
        raise failures[0]
    return results


def collect_garbage():
    """Also from Python's cache of attributes, which keeps the names that NumPy looks up."""
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
    gc.collect()


def bytes_kept_by(work, warm_up):
    """How much more memory Python holds after `work()` than it did after `warm_up()`."""
    return bytes_kept_by_each([work], warm_up)[0]


def bytes_kept_by_each(works, warm_up):
    """The same for several in turn, within one tracing."""
    tracemalloc.start()
    try:
        held = []
        for step in warm_up, *works:  # from one line, since a fault remembers each new caller
            step()
            collect_garbage()
            held.append(tracemalloc.get_traced_memory()[0])
        return [after - before for before, after in itertools.pairwise(held)]
    finally:
        tracemalloc.stop()
