"""Adds operations to their thread's batch. See "Deferral" in the architecture."""

from threading import local
from typing import Any, Final, final

from safearray._backends.protocol import Backend
from safearray._backends.views import is_in_c_order, is_same, ndim_of
from safearray._core.defer.deferred import Deferred, collect, deferred, new_deferred, new_mark
from safearray._core.defer.layouts import broadcast, lay_out, order_of
from safearray._core.defer.log import ENDS_STATEMENT, IS_FULL, WRITES, undeferred
from safearray._core.defer.pending import Pending
from safearray._core.defer.scopes import Scope, Statement
from safearray._core.defer.sites import consumer_of, site_at
from safearray._core.defer.terms import OF_SAFEARRAYS
from safearray._core.operations import Map, Operation, Reduce, Scatter, new_map, reduced_shape
from safearray._core.plans import Lowered
from safearray._core.storage import (
    OBSERVERS,
    OPEN,
    Storage,
    Tracked,
    WorkQueue,
    array_on,
    meet,
    new_storage,
    outline,
    ready,
    tracked,
)
from safearray._ir.dtypes import View
from safearray._ir.shapes import are_equal
from safearray._native import Size, frame_code, frame_offset, thread_serial, unchecked
from safearray._status.callsite import NO_CODE, calling_frame
from safearray._status.history import CLEAN
from safearray._status.origin import origin_here

# Limits on one kernel. Past a limit we flush at the next `where`, so that its branches stay
# together, and at 125% we flush anyway.
MOST_OPERATIONS: Final[Size] = 1000
_MOST_OPERANDS: Final[Size] = 500  # since a kernel's argument is limited
_MOST_LARGE_ARRAYS: Final[Size] = 8  # made in the fused call, and kept alive by the batch


@final
class Recorder(Pending):
    """A thread's queue, with the code that decides what enters it."""

    scope: Scope
    is_paused: bool  # one of our own functions is running, whose steps work on memory
    _placeholder: Storage | None  # the storage of the arrays that are still deferred
    _operations: Size  # this and the next count towards the limits
    _operands: Size

    def __init__(self) -> None:
        Pending.__init__(self)
        self.scope, self.is_paused, self._placeholder = Statement(), False, None
        self._operations = self._operands = 0

    def admit(self, operation: Operation, target: Tracked | None) -> None:
        """Let the scope say whether the running operation joins the batch."""
        backend, scope = operation.backend, self.scope
        if self.is_paused or self.is_running:
            return
        if backend.on_host and not self.is_empty() and backend is not self.backend:
            return
        frame = calling_frame()
        operation.code = NO_CODE if frame is None else frame_code(frame)
        operation.offset = 0 if frame is None else frame_offset(frame)
        scope.admit(self, operation, frame)
        if operation.joins_batch and self.is_empty():
            self._begin_batch(backend)
        # A write cannot wait if others could read the memory, or if it ends a statement.
        if target is not None and (target._lazy_storage.exported or not scope.is_function):
            operation.is_urgent = True

    def _begin_batch(self, backend: Backend) -> None:
        self.is_fused = self.scope.is_function
        self._operations = self._operands = self.large_arrays = 0
        if self._placeholder is None or self._placeholder.backend is not backend:
            self._placeholder = new_storage(None, backend, CLEAN)
            self._placeholder.queue = self

    def operand(self, operation: Operation, x: Tracked) -> Any:
        """Return what the operation reads for `x`: a view, a scalar, or a `Deferred`."""
        storage = x._lazy_storage
        if OBSERVERS:
            meet(storage)
        if storage is self._placeholder:
            return x._lazy_view
        if storage.queue is not None:
            write = deferred(storage.write)
            if storage.queue is self and write is not None and is_same(write.target, x._lazy_view):
                return write
            ready(x)
            storage = x._lazy_storage
        view = x._lazy_view
        if storage.backend.on_host and not ndim_of(view):
            return view[()]
        return view if operation.is_urgent else self.scope.guard(self, operation, storage, view)

    def record(self, operation: Operation) -> Any:
        """Add an admitted and bound operation. Return what the user's call returns."""
        entry = new_deferred(operation)
        # The entry must not hold its target: a reference would look like the program's.
        targets, operation.targets = operation.targets, None
        target = None if targets is None else tracked(targets[0])
        if type(operation) is Reduce:
            return self._reduce(entry, unchecked(Reduce, operation))
        if target is None:
            call = unchecked(Map, operation)
            return self._map(entry, call) if call.lowered.results == 1 else self._map_each(call)
        if type(operation) is Map:
            self._write(entry, unchecked(Map, operation), target)
        else:
            self._scatter(entry, unchecked(Scatter, operation), target)
        return target

    def _map(self, entry: Deferred, call: Map) -> Tracked:
        entry.shape = broadcast(call.args)
        lay_out(entry, call.args, self.scope.is_function)
        if call.order != "K":
            entry.axis_order = None
        self._count_map(entry, call.lowered)
        return self._give(entry)

    def _map_each(self, call: Map) -> tuple[Tracked, ...]:
        """Record a ufunc with two results as one operation for each. They find the same faults."""
        other = new_map(call.args.copy())
        other.backend, other.inherited = call.backend, call.inherited
        other.code, other.offset = call.code, call.offset
        call.lowered, other.lowered = call.lowered.each_result()
        first, second = new_deferred(call), new_deferred(other)
        results = self._map(first, call), self._map(second, other)
        second.origin = first.origin
        return results

    def _count_map(self, entry: Deferred, lowered: Lowered) -> None:
        entry.dtype, entry.selects = lowered.dtype, lowered.selects and self.scope.is_function
        self._count(entry, lowered.can_fault)

    def _count(self, entry: Deferred, can_fault: bool) -> None:
        """Note an entry's origin, and count it and its operands towards the limits."""
        if can_fault:
            entry.origin = origin_here()
        self._operations += 1
        for operand in unchecked(list, entry.args):
            arg = deferred(operand)
            if arg is None:
                self._operands += 1
            else:
                arg.is_used = True

    def _give(self, entry: Deferred) -> Tracked:
        """Add an entry, and return the array that stands for its result."""
        x = array_on(unchecked(Storage, self._placeholder), entry, not entry.shape)
        entry.array = x
        self._add(entry, entry.operation)
        return x

    def _add(self, entry: Deferred, operation: Operation) -> None:
        # Not `entry.operation`, which is gone if another thread has already run this write.
        if operation.is_urgent:
            self._let_go(operation)
            writes: bool = entry.storage is not None
            try:
                self.run([entry], WRITES if writes else ENDS_STATEMENT, writes)
            finally:
                entry.release()
            return
        if entry.storage is None:
            self.roots.append(entry)
        if self not in OPEN:
            self.update_listing()
        if self._is_over(4 if entry.selects else 5):
            self._make_room(entry)

    def _let_go(self, operation: Operation) -> None:
        """Drop the temporaries that the interpreter holds only until this call returns."""
        for operand in operation.args:
            arg = deferred(operand)
            if arg is not None and arg.code is operation.code and arg.parts is None:
                site = site_at(arg.code, arg.offset)
                if site is not None and site.consumer is site_at(arg.code, operation.offset):
                    is_sure: bool = not self.scope.is_function
                    if is_sure or consumer_of(site, calling_frame(), OF_SAFEARRAYS) is not None:
                        arg.array = None

    def _is_over(self, quarters: Size) -> bool:
        """Whether the batch is past that many quarters of any limit."""
        return (
            4 * self._operations > quarters * MOST_OPERATIONS
            or 4 * self._operands > quarters * _MOST_OPERANDS
            or 4 * self.large_arrays > quarters * _MOST_LARGE_ARRAYS
        )

    def _make_room(self, latest: Deferred) -> None:
        """Run the latest entry, and flush the rest too unless little of the batch is left."""
        self.run([latest], IS_FULL, True)
        with self._lock:
            left = self.waiting(new_mark())
        self._operations, self._operands = len(left), 0
        for each in left:
            self._operands += len([x for x in each.args or () if deferred(x) is None])
        self.large_arrays = 0
        if self._is_over(1) or len(self.roots) > _MOST_LARGE_ARRAYS:
            self.flush(IS_FULL)
            self._operations = self._operands = 0

    def _write(self, entry: Deferred, call: Map, x: Tracked) -> None:
        """Record a map into part of `x`, or into all of an `x` that is itself still deferred."""
        view, call.outs = unchecked(list, call.outs)[0], None
        earlier, shape = deferred(view), broadcast(call.args)
        entry.shape = view.shape
        fills_it: bool = are_equal(shape, entry.shape)
        lay_out(entry, call.args, self.scope.is_function)
        self._count_map(entry, call.lowered)
        if earlier is not None:
            if fills_it and self._can_replace(earlier, call.args, x):
                entry.axis_order, call.order = None, "C"
                earlier.array, entry.array, x._lazy_view = None, x, entry
                self._add(entry, call)
                return
            view = outline(x)
        entry.axis_order = None if is_in_c_order(view) else tuple(order_of(view))
        entry.is_uniform = entry.is_uniform and entry.axis_order is None
        call.is_urgent = call.is_urgent or not fills_it
        self._add_write(entry, x, view)

    def _can_replace(self, earlier: Deferred, args: list[Any], x: Tracked) -> bool:
        """Whether an in-place update of a deferred `x` can just become its new deferred value."""
        is_plain: bool = earlier.parts is None and earlier.picker is None
        if not is_plain or earlier.args is None or earlier.axis_order is not None:
            return False
        for arg in args:
            if arg is earlier:
                return x._lazy_storage is self._placeholder
        return False

    def _add_write(self, entry: Deferred, x: Tracked, view: View) -> None:
        storage, operation = x._lazy_storage, entry.operation
        earlier = deferred(storage.write)
        if storage.queue is self and earlier is not None:
            with self._lock:
                if earlier.storage is not None and _supersedes(entry, earlier, view):
                    self.writes.remove(earlier)
                    earlier.abandon()
        ready(x)
        if self.writes and not are_equal(unchecked(Deferred, self.writes[0]).shape, entry.shape):
            self.run([], WRITES, True)
        other: WorkQueue
        for other in OPEN.copy():
            if other is not self:
                other.protect(view, storage.backend)
        entry.target, entry.storage = view, storage
        storage.queue, storage.write = self, entry
        self.writes.append(entry)
        self._add(entry, operation)

    def _reduce(self, entry: Deferred, call: Reduce) -> Tracked:
        entry.shape = call.shape
        lay_out(entry, call.args, self.scope.is_function)
        shape = reduced_shape(call.shape, call.axes, call.keepdims)
        entry.shape, entry.dtype, entry.axis_order = shape, call.lowered.dtype, None
        # Launch now if only the backend knows the result's layout, or if this is in a statement.
        has_layout: bool = not entry.is_uniform and len(shape) - shape.count(1) > 1
        call.is_urgent = call.is_urgent or has_layout or not self.scope.is_function
        self._count(entry, True)
        return self._give(entry)

    def _scatter(self, entry: Deferred, call: Scatter, x: Tracked) -> None:
        """Launch `ufunc.at` now, in the kernel that computes its deferred value."""
        entry.shape, entry.dtype, call.is_urgent = call.selection.shape, call.args[0].dtype, True
        self._count(entry, True)
        if self.writes:
            self.run([], WRITES, True)
        self._add_write(entry, x, x._lazy_view)

    def part(self, x: Tracked, lowered: Lowered) -> Tracked | None:
        """Defer `.real` or `.imag` of a deferred `x` in a fused function, or else return None.

        The result becomes a view of `x` once that has run.
        """
        whole = deferred(x._lazy_view)
        if whole is None or x._lazy_storage is not self._placeholder or not self.scope.is_function:
            return None
        call = new_map([whole])
        call.backend, call.inherited, call.lowered = whole.backend, CLEAN, lowered
        call.code, call.offset = whole.code, whole.offset
        entry = new_deferred(call)
        entry.shape, entry.axis_order, entry.is_uniform = whole.shape, whole.axis_order, False
        entry.picker = lowered.program.steps[0].op.function
        self._count_map(entry, lowered)
        entry.array = array_on(x._lazy_storage, entry, x._scalar)
        whole.parts = [*(whole.parts or ()), entry]
        return entry.array


def _supersedes(entry: Deferred, earlier: Deferred, view: View) -> bool:
    """Whether `entry` overwrites just the cells of `earlier`, and inherits that one's faults."""
    if not entry.is_map or not is_same(earlier.target, view):
        return False
    mark = new_mark()
    collect(entry, mark, [])
    return earlier.mark == mark


@final
class _ThreadEnd:
    """Dies with its thread, and then breaks the cycle between the recorder and its placeholder.

    The collector cannot do that, since it skips a compiled `Storage`.
    """

    recorder: Recorder

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder

    def __del__(self) -> None:
        self.recorder._placeholder = None


_thread: local = local()
_latest: Recorder | None = None


def recorder_of_thread() -> Recorder:
    global _latest
    recorder = _latest
    if recorder is None or recorder.thread != thread_serial():
        recorder = unchecked(Recorder, getattr(_thread, "recorder", None))
        if recorder is None:
            recorder = _thread.recorder = Recorder()
            _thread.end = _ThreadEnd(recorder)
        _latest = recorder
    return recorder


def is_temporary(x: Tracked) -> bool:
    """Whether `x` is deferred in a statement, which must launch it before it ends."""
    if x._lazy_storage.memory is not None:
        return False
    return not unchecked(Pending, x._lazy_storage.queue).is_fused


def admit(operation: Operation, backend: Backend, target: Tracked | None) -> None:
    """Put an operation on a backend, and decide whether it joins the thread's batch."""
    operation.backend = backend
    if OPEN or not backend.on_host:  # the CPU defers only in a fused function
        recorder_of_thread().admit(operation, target)


def note_undeferred(name: str) -> None:
    """Tell `log_kernels` of a call that is never deferred."""
    if OPEN:
        recorder = recorder_of_thread()
        if recorder.logs and not recorder.is_paused:
            recorder.log(undeferred(name))
