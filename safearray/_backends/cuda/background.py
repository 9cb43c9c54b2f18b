"""Compiles kernels that nobody waits for, while the program goes on without them."""

import os
import queue
import threading
import warnings
from collections.abc import Callable

from safearray._backends.protocol import Arrival, NotReady

MOST_KERNELS = 1024  # for one device, in the life of a process
_MOST_THREADS = max(1, min(8, (os.cpu_count() or 1) // 2))
_IDLE_SECONDS = 2


class _Job(Arrival):
    def __init__(self, source: str) -> None:
        super().__init__()
        self.source, self.cubin = source, b""


class Background:
    """Compiles on daemon threads, which never touch the GPU and end when there is no work."""

    def __init__(self, compile_cubin: Callable[[str, str], bytes], architecture: str) -> None:
        self._compile, self._architecture = compile_cubin, architecture
        self._jobs: dict[str, _Job] = {}
        self._queue: queue.Queue[_Job] = queue.Queue()
        self._threads: set[threading.Thread] = set()
        self._lock = threading.RLock()

    def cubin(self, source: str) -> bytes:
        """Return a compiled kernel. Raises `NotReady` until then, and for ever if that fails."""
        job = self._jobs.get(source)
        if job is None:
            job = _Job(source)
            if len(self._jobs) < MOST_KERNELS:
                self._submit(job)
        if not job.is_done:
            raise NotReady(job)
        return job.cubin

    def wait(self) -> None:
        """Block until every kernel that was asked for is compiled. For tests and benchmarks."""
        self._queue.join()

    def _submit(self, job: _Job) -> None:
        with self._lock:
            self._queue.put(job)
            self._jobs[job.source] = job
            if len(self._threads) < min(_MOST_THREADS, self._queue.unfinished_tasks):
                thread = threading.Thread(target=self._work, name="safearray compiler", daemon=True)
                try:
                    thread.start()
                except RuntimeError:  # Python is shutting down, or may have no more threads
                    return
                self._threads.add(thread)

    def _work(self) -> None:
        while job := self._next_job():
            try:
                job.cubin = self._compile(job.source, self._architecture)
                job.is_done = True
            except Exception as error:
                message = f"safearray could not fuse a statement, which will run unfused: {error}"
                warnings.warn(message, RuntimeWarning, stacklevel=1)
            finally:
                self._queue.task_done()

    def _next_job(self) -> _Job | None:
        while True:
            try:
                return self._queue.get(timeout=_IDLE_SECONDS)
            except queue.Empty:
                with self._lock:
                    if self._queue.empty():
                        self._threads.discard(threading.current_thread())
                        return None
