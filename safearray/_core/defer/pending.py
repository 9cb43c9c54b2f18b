"""Holds one thread's deferred operations, and runs them in batches."""

import os
from contextlib import AbstractContextManager
from threading import RLock
from typing import Any

from safearray._backends.protocol import Already, Backend, NotReady
from safearray._core.defer.deferred import Deferred, collect, deferred, new_mark
from safearray._core.defer.launches import (
    NEEDED,
    OPTIONAL,
    WRITTEN,
    Delivery,
    Launch,
    Schedule,
    run_alone,
)
from safearray._core.defer.layouts import snapshot
from safearray._core.defer.log import CHANGES, NEEDS_VALUES, NOT_COMPILED, WRITES, Kernel, entry
from safearray._core.defer.signatures import find_schedule
from safearray._core.defer.sites import cool_down
from safearray._core.operations import Scatter
from safearray._core.storage import OPEN, Tracked, WorkQueue
from safearray._ir.dtypes import View
from safearray._native import Size, identity, thread_serial, unchecked
from safearray._status.activity import Activity, activity_of_thread
from safearray._status.callsite import calling_frame
from safearray._status.history import CLEAN, History, merge
from safearray._status.policy import DEFAULT_POLICY, Policy, Watcher, current_policy
from safearray._status.reactions import respond, tell

_SAME_STREAM: AbstractContextManager[object] = Already()


class Pending(WorkQueue):
    """A thread's queue. Only that thread adds to it, but any thread that needs a result runs it."""

    roots: list[Deferred]  # the entries whose result is a new array
    writes: list[Deferred]  # the entries with a target: all of one shape, one for each storage
    _stranded: list[Deferred]  # roots whose launch failed, which now run only when asked for
    # What all the entries share.
    backend: Backend
    stream: object
    watchers: tuple[Watcher, ...]
    is_fused: bool  # they come from a fused function
    callers_policy: Policy  # the policy under which the fused function was called
    large_arrays: Size  # how many they keep alive, of those that the fused call has made
    # The state of the thread.
    is_captured: bool  # the thread is recording a graph
    logs: list[list[Kernel]]
    users: Size  # how many fused calls and `log_kernels` blocks are open
    is_running: bool
    thread: Size
    _lock: RLock
    _activity: Activity

    def __init__(self) -> None:
        self.roots, self.writes, self._stranded, self.logs, self.watchers = [], [], [], [], ()
        self.is_fused = self.is_captured = self.is_running = False
        self.aliases = None
        self.callers_policy, self.users, self.stream = DEFAULT_POLICY, 0, None
        self.large_arrays = 0
        self.thread, self._lock, self._activity = thread_serial(), RLock(), activity_of_thread()

    def is_empty(self) -> bool:
        return not self.roots and not self.writes

    def join(self, backend: Backend, policy: Policy) -> None:
        """Flush a batch that has another device, stream or watches, and note these for the next."""
        stream = backend.stream()
        if not self.is_empty():
            is_alike: bool = backend is self.backend and stream is self.stream
            if is_alike and policy.watchers is self.watchers:
                return
            self.flush(CHANGES)
        self.backend, self.stream, self.watchers = backend, stream, policy.watchers

    def update_listing(self) -> None:
        """Enter or leave `OPEN`, which lists the queues that hold operations or have users."""
        is_open: bool = self.users > 0 or not self.is_empty() or len(self._stranded) > 0
        if is_open:
            if self not in OPEN:
                OPEN.append(self)
        elif self in OPEN:
            try:  # noqa: SIM105  (another thread may have just done so)
                OPEN.remove(self)
            except ValueError:
                pass

    def compute(self, x: Tracked) -> None:
        operation = deferred(x._lazy_view)
        if operation is None:
            self.run([], NEEDS_VALUES, True)
            return
        if operation.picker is not None and operation.args is not None:  # `.real` or `.imag`
            operation = operation.args[0]
        else:
            operation.array = x  # even if it was taken for a temporary
        self.run([operation], NEEDS_VALUES, False)

    def protect(self, view: View, backend: Backend) -> None:
        if self.roots or self.writes or self._stranded:
            with self._lock:
                self._copy_operands([view], backend, new_mark())
            self.update_listing()

    def flush(self, reason: str) -> None:
        if not self.is_empty():
            self.run(None, reason, True)
        elif self._stranded:
            self._drop_unheld_stranded()
            self.update_listing()

    def run(self, wanted: list[Deferred] | None, reason: str, writing: bool) -> None:
        """Compute the `wanted` entries, or with None all that are held, and report their faults.

        The writes run all together: if `writing` is set, or if a wanted entry reads one of them.
        """
        self._lock.acquire()
        was_running, self.is_running = self.is_running, True
        try:
            context = self._own_stream(self.backend)
            if context is _SAME_STREAM:
                own = self._run(wanted, reason, writing, self._activity)
            else:
                with context:
                    own = self._run(wanted, reason, writing, activity_of_thread())
        finally:
            self.is_running = was_running
            self._lock.release()
            self.update_listing()
        if own is not CLEAN:
            tell(own, self.watchers)
            respond(own, self.callers_policy if self.callers_policy.waits else current_policy())

    def _run(
        self, wanted: list[Deferred] | None, reason: str, writing: bool, activity: Activity
    ) -> History:
        held = self._prune()
        batch, written = self._select(held if wanted is None else wanted, held, writing)
        outer, outer_caller = activity.origins, activity.caller
        try:
            activity.caller = identity(calling_frame())
            inputs: list[Any] = []
            waits: bool = self.is_fused or self.is_captured  # a graph would stay unfused for ever
            fuses: bool = len(batch) > 1
            schedule = find_schedule(batch, inputs, self.is_fused, waits) if fuses else None
            own: History | None = None
            if schedule is not None:
                own = self._launch(schedule, batch, inputs, reason, activity)
            if own is None:
                inputs.clear()
                own = self._step(batch, reason if len(batch) == 1 else NOT_COMPILED, activity)
        except BaseException:  # drop the work, or every later call would fail on it again
            for each in written:
                each.abandon()
            self._stranded += held
            del self.roots[: len(held)]
            raise
        finally:
            activity.origins, activity.caller = outer, outer_caller
        self._prune()
        return own

    def _prune(self) -> list[Deferred]:
        """Drop the roots that nobody holds, and return the rest.

        A statement's discarded result is kept under a watch, which must still hear of its faults.
        """
        count: Size = len(self.roots)
        if not count:
            return []
        keeps_unused: bool = not self.is_fused and len(self.watchers) > 0
        held: list[Deferred] = []
        for place in range(count):
            each = unchecked(Deferred, self.roots[place])
            if each.args is not None and (each.is_held() or (keeps_unused and not each.is_used)):
                held.append(each)
            else:
                each.release()
        if len(held) < count:
            self.roots[:count] = held  # its own thread may be adding more
        return held

    def _select(
        self, wanted: list[Deferred], held: list[Deferred], writing: bool
    ) -> tuple[list[Deferred], list[Deferred]]:
        """Return the batch to run, with each entry's role set, and the writes in it."""
        mark = new_mark()
        batch: list[Deferred] = []
        written: list[Deferred] = []
        each: Deferred
        for each in wanted:
            if each.args is None:
                each.hand_over()
            collect(each, mark, batch)
        for each in self.writes:
            writing = writing or each.mark == mark
        if writing and self.writes:
            written, self.writes = self.writes, []
            for each in written:
                collect(each, mark, batch)
        for each in batch:
            each.role = 0
        if wanted is not held:
            _keep_for_later(batch, held, self.writes, mark)
        for each in wanted:
            each.role = NEEDED
        for each in written:
            each.role = WRITTEN if each.is_map else NEEDED
        return batch, written

    def _launch(
        self,
        schedule: Schedule,
        batch: list[Deferred],
        values: list[Any],
        reason: str,
        activity: Activity,
    ) -> History | None:
        """Run a batch as fused kernels and return its faults, or None if one is not compiled."""
        for _ in range(schedule.results):
            values.append(None)
        self._prepare_writes(batch, schedule.deliveries)
        activity.origins = [unchecked(Deferred, step).origin for step in batch]
        found: list[History] = []
        launch: Launch
        try:
            for launch in unchecked(list, schedule.launches):
                found.append(launch.run(batch, values))
                if self.logs:
                    self._log([batch[n] for n in launch.computes], reason, launch.is_early)
        except NotReady as lack:
            schedule.arrival = lack.args[0]
            return None
        delivery: Delivery
        each: Deferred
        histories = [delivery.history(batch, found) for delivery in schedule.deliveries]
        for each in batch:
            each.is_stale = True
            if not self.is_fused and len(found) >= len(batch):
                cool_down(each.code, each.offset)
        for position in range(len(histories)):
            delivery = schedule.deliveries[position]
            result = values[delivery.place]
            unchecked(Deferred, batch[delivery.number]).finish(result, histories[position])
        own: History = CLEAN
        for history in found:
            own = merge(own, history)
        return own

    def _step(self, batch: list[Any], reason: str, activity: Activity) -> History:
        """Run a batch one operation at a time, and return its faults."""
        self._prepare_writes(batch, None)
        own: History = CLEAN
        for place in range(len(batch)):
            each = unchecked(Deferred, batch[place])
            batch[place] = None  # so that each temporary is freed in its turn
            activity.origins = each.origin
            if self.logs:
                self._log([each], reason, False)
            own = merge(own, run_alone(each))
        return own

    def _prepare_writes(self, batch: list[Deferred], deliveries: list[Delivery] | None) -> None:
        """Copy what the batch will overwrite, for each entry that may still have to run after it.

        A fused batch finishes only its `deliveries`. With None, every entry in it finishes.
        """
        targets = []
        each: Deferred
        for each in batch:
            if each.storage is not None:
                targets.append(each.target)
        if not targets or not (self.roots or self._stranded):
            return
        mark = new_mark()
        for each in batch if deliveries is None else [batch[d.number] for d in deliveries]:
            each.mark = mark
        self._copy_operands(targets, batch[0].backend, mark)

    def waiting(self, mark: Size) -> list[Deferred]:
        """Return every entry that may yet have to run, except those that bear the mark."""
        found: list[Deferred] = []
        self._drop_unheld_stranded()
        for each in self._prune() + self.writes + self._stranded:
            collect(each, mark, found)
        return found

    def _drop_unheld_stranded(self) -> None:
        each: Deferred
        with self._lock:
            for each in self._stranded.copy():
                if each.args is None or not each.is_held():
                    each.release()
                    self._stranded.remove(each)

    def _copy_operands(self, targets: list[View], backend: Backend, mark: Size) -> None:
        """Give a copy to each operation that would read what is about to be overwritten."""
        copies: dict[int, tuple[View, View]] = {}
        each: Deferred
        for each in self.waiting(mark):
            args: list[Any] = unchecked(list, each.args)
            for place in range(len(args) if each.backend is backend else 0):
                view = args[place]
                if deferred(view) is None and _overlaps_any(backend, view, targets):
                    if id(view) not in copies:
                        with self._own_stream(backend):
                            copies[id(view)] = view, snapshot(view, backend)
                    args[place] = copies[id(view)][1]

    def _own_stream(self, backend: Backend) -> AbstractContextManager[object]:
        """Return a context in which work goes to the stream on which the batch was called."""
        is_home: bool = thread_serial() == self.thread and backend.stream() is self.stream
        if is_home or backend is not self.backend:
            return _SAME_STREAM
        return backend.back_on(self.stream)

    def _log(self, operations: list[Deferred], reason: str, is_early: bool) -> None:
        scatters: bool = len(operations) > 0 and type(operations[-1].operation) is Scatter
        self.log(entry(operations, WRITES) if scatters else entry(operations, reason, is_early))

    def log(self, kernel: Kernel) -> None:
        for log in self.logs:
            log.append(kernel)


def _overlaps_any(backend: Backend, view: View, targets: list[View]) -> bool:
    for target in targets:
        if backend.overlaps(target, view):
            return True
    return False


def _keep_for_later(
    batch: list[Deferred], held: list[Deferred], writes: list[Deferred], mark: Size
) -> None:
    """Give a role to the steps of a batch that are held, or that operations outside it use.

    Most are variables that die unused, so they are stored only once they would run a third time.
    """
    others: list[Deferred] = []
    kept: list[Deferred] = []
    each: Deferred
    for each in held + writes:
        if each.mark == mark:
            kept.append(each)
    for each in held + writes:
        collect(each, mark, others)
    for each in others:
        for operand in unchecked(list, each.args):
            arg = deferred(operand)
            if arg is not None and arg.number < len(batch) and batch[arg.number] is arg:
                kept.append(arg)
    for each in batch if kept else ():
        for operand in unchecked(list, each.args):
            arg = deferred(operand)
            each.is_stale = each.is_stale or (arg is not None and arg.is_stale)
    for each in kept:
        is_part: bool = each.picker is not None  # `.real` or `.imag`, which must become a view
        each.role = NEEDED if not each.is_map else OPTIONAL if each.is_stale and not is_part else 0


def run_watched(watcher: Watcher) -> None:
    """Run what any thread has deferred under a watch."""
    each: Pending
    for each in OPEN.copy():
        if watcher in each.watchers:
            each.flush(CHANGES)


def _forget_other_threads() -> None:
    """Drop the other threads' queues after a fork, since their locks may be held for ever."""
    OPEN[:] = [each for each in OPEN if unchecked(Pending, each).thread == thread_serial()]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)
