"""An operation that has been called, and has yet to run."""

from __future__ import annotations

import math
from typing import Any, Final, final

from safearray._backends.protocol import Backend
from safearray._backends.views import is_in_c_order, shape_in
from safearray._core.storage import Storage, Tracked, new_storage
from safearray._ir.dtypes import DType, Shape, View
from safearray._ir.shapes import joined, mismatch
from safearray._native import Size, acyclic, inline, pooled, references_to, unchecked
from safearray._status.history import CLEAN, History, merge
from safearray._status.origin import Origin

MAP: Final[Size] = 0
REDUCTION: Final[Size] = 1
SCATTER: Final[Size] = 2

_marks: Size = 0


@final
@acyclic
@pooled
class Deferred:
    """While it waits it stands in for its array's view, and answers what binding asks of one."""

    kind: Size
    work: Any  # a Lowered, a LoweredReduction or an Update
    details: Any  # a map's order, a reduction's axes and parameters, or a scatter's selection
    args: list[Any] | None  # views, scalars and other operations; None once it has run
    recorder: Any
    backend: Backend
    dtype: DType
    shape: Shape
    order: Shape | None  # its long axes in memory order, counted from the end, unless that is C's
    is_uniform: bool  # all that is behind it lies in C order, in a function maybe with gaps
    selects: bool  # it is a `where` that excuses the branch that it does not select
    # What its views brought, and once it has run, its result's whole history.
    history: History
    result: View
    # Where it was called.
    origin: Origin | None  # if it can fault
    code: Any
    offset: Size
    is_urgent: bool  # it must be launched before the call returns
    # Who gets the result: an array, with views of its real or imaginary part, or else a write.
    array: Tracked | None
    parts: list[Deferred] | None
    target: View
    storage: Storage | None
    is_used: bool  # by another operation
    is_stale: bool  # it has run, within a kernel that did not store it
    # Notes of whoever is computing it.
    mark: Size
    number: Size
    role: Size
    user: Deferred | None  # to which `collect` goes back

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def references(self) -> Size:
        return references_to(self.array)

    def is_held(self) -> bool:
        """Whether anybody could still ask for its result."""
        if self.array is not None and self.references() > _UNHELD:
            return True
        part: Deferred
        for part in self.parts or ():
            if part.is_held():
                return True
        return False

    def release(self) -> None:
        """Break the cycles through its arrays, which can still have it run."""
        part: Deferred
        for part in self.parts or ():
            part.release()
        self.array = self.parts = None

    def abandon(self) -> None:
        """Write nothing, or nothing more."""
        storage = self.storage
        if storage is not None:
            storage.backlog = storage.write = self.storage = self.target = None

    def finish(self, result: View, history: History) -> None:
        self.result, self.history, self.args, self.details = result, history, None, None
        storage = self.storage
        if storage is not None:
            storage.add(history)
            self.abandon()
        elif self.array is not None or self.parts is not None:
            self.hand_over()

    def hand_over(self) -> None:
        """Let its arrays be ordinary ones."""
        backend = self.backend
        if self.parts is not None:
            self.result = backend.addressable(self.result)
        storage = new_storage(self.result, backend, self.history)
        x, parts, self.array, self.parts = self.array, self.parts, None, None
        if x is not None and x._form is self:
            x._form, x._home = self.result, storage
        part: Deferred
        for part in parts or ():
            x, part.array = part.array, None
            if x is not None:
                of_whole = part.work.program.steps[0].op.function
                x._form, x._home = backend.adopt(of_whole(backend.expose(self.result))), storage

    def allocate(self) -> View:
        """Memory for its result, laid out as in the eager run."""
        order, ndim = self.order, len(self.shape)
        if order is None or list(order) == sorted(order, reverse=True):
            return self.backend.empty(self.shape, self.dtype, "C" if order is None else "F")
        axes = [axis for axis in range(-ndim, 0) if axis not in order] + list(order)
        stored = self.backend.empty([self.shape[axis] for axis in axes], self.dtype, "C")
        return stored.transpose([axes.index(axis) for axis in range(-ndim, 0)])


def new_operation(backend: Backend, code: Any, offset: Size) -> Deferred:
    made: Deferred = Deferred.__new__(Deferred)
    made.kind, made.backend, made.code, made.offset = MAP, backend, code, offset
    made.order = made.origin = made.array = made.parts = made.storage = None
    made.target = made.result = None
    made.selects = made.is_urgent = made.is_used = made.is_stale = False
    made.mark, made.role, made.history, made.is_uniform = 0, 0, CLEAN, True
    return made


def _count_own_references() -> Size:
    """Those that a call takes for itself differ between Pythons, and when compiled."""
    probe: Deferred = Deferred.__new__(Deferred)
    probe.array = Tracked.__new__(Tracked)
    return probe.references()


_UNHELD: Final[Size] = _count_own_references()


@inline
def deferred(operand: Any) -> Deferred | None:
    """None for a view or a scalar."""
    return unchecked(Deferred, operand) if type(operand) is Deferred else None


def new_mark() -> Size:
    global _marks
    _marks += 1
    return _marks


def collect(root: Deferred, mark: Size, found: list[Deferred]) -> None:
    """Add what has yet to run for `root`, arguments first, unless it bears the mark already."""
    if root.mark == mark or root.args is None:
        return
    top: Deferred | None = root
    root.user = None
    while top is not None:
        waiting = _waiting_argument(top, mark)
        if waiting is None:
            top.mark, top.number = mark, len(found)
            found.append(top)
            waiting, top.user = top.user, None
        else:
            waiting.user = top
        top = waiting


def _waiting_argument(operation: Deferred, mark: Size) -> Deferred | None:
    for operand in unchecked(list, operation.args):
        arg = deferred(operand)
        if arg is not None and arg.args is None:
            views_and_waiting(operation)
        elif arg is not None and arg.mark != mark:
            return arg
    return None


def views_and_waiting(operation: Deferred) -> list[Any]:
    """Its arguments, in which each operation that has run has given way to its result."""
    args: list[Any] = unchecked(list, operation.args)
    for place in range(len(args)):
        arg = deferred(args[place])
        if arg is not None and arg.args is None:
            operation.history, args[place] = merge(operation.history, arg.history), arg.result
    return args


def shape_of(operand: Any) -> Shape:
    arg = deferred(operand)
    return shape_in(operand) if arg is None else arg.shape


def broadcast(args: list[Any]) -> Shape:
    shape: Shape | None = ()
    for arg in args:
        shape = joined(unchecked(tuple, shape), shape_of(arg))
        if shape is None:
            raise mismatch([shape_of(each) for each in args])
    return unchecked(tuple, shape)


def lay_out(operation: Deferred, args: list[Any], allows_gaps: bool) -> None:
    """Find the order of NumPy's "K"."""
    in_c_order: bool = True
    for operand in args:
        arg = deferred(operand)
        if arg is not None:
            operation.is_uniform = operation.is_uniform and arg.is_uniform
            in_c_order = in_c_order and arg.order is None
        elif not is_in_c_order(operand):
            axes, in_c_order = order_of(operand), False
            operation.is_uniform = operation.is_uniform and allows_gaps and axes == sorted(axes)
    if not in_c_order:
        long = _long_axes(operation.shape)
        order = _by_memory(long.copy(), [order_of(operand) for operand in args])
        operation.order = None if order == long else tuple(order)


def _by_memory(axes: list[int], orders: list[list[int]]) -> list[int]:
    """NumPy's sort: an axis moves inside another if all operands that have both agree."""
    for start in range(len(axes) - 2, -1, -1):
        axis, place = axes[start], start
        for position in range(start + 1, len(axes)):
            inner = axes[position]
            votes = [x.index(axis) > x.index(inner) for x in orders if axis in x and inner in x]
            if not all(votes):
                break
            if votes:
                place = position
        axes.insert(place, axes.pop(start))
    return axes


def snapshot(view: View, backend: Backend) -> View:
    """A copy that leads to the same layouts, so one that is broadcast stays so."""
    if 0 not in view.strides:
        return backend.copy(view, "K")
    key = tuple([slice(None if step else 1) for step in view.strides])
    cells = backend.expose(backend.copy(view[key], "K"))
    return backend.adopt(backend.xp.broadcast_to(cells, view.shape))


def _long_axes(shape: Shape) -> list[int]:
    return [axis for axis in range(-len(shape), 0) if shape[axis] != 1]


def order_of(operand: Any) -> list[int]:
    """The axes along which it moves, counted from the end, outermost first."""
    arg, axes = deferred(operand), _long_axes(shape_of(operand))
    if arg is not None:
        return axes if arg.order is None else list(arg.order)
    steps = [(-abs(operand.strides[axis]), axis) for axis in axes]
    return [axis for step, axis in sorted(steps) if step]
