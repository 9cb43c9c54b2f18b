"""One GPU. Its views are `DeviceView`s, and operands on the host travel as kernel arguments."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, final

import numpy as np

from safearray._backends.cuda.codegen import Kernel
from safearray._backends.cuda.cufft import transform_rows
from safearray._backends.cuda.foreign import call_foreign
from safearray._backends.cuda.graphs import CudaGraph, FollowedCapture
from safearray._backends.cuda.kernels import (
    accumulate_kernel,
    chain_kernel,
    reduce_kernel,
    segments_kernel,
    slide_kernel,
)
from safearray._backends.cuda.launcher import Functions, LaunchContext, Launcher
from safearray._backends.cuda.overlap import overlaps
from safearray._backends.cuda.plan_indexed import GatherPlan, ScatterPlan
from safearray._backends.cuda.plan_judge import JudgePlan
from safearray._backends.cuda.plan_lines import accumulate, reduce_segments, run_chain
from safearray._backends.cuda.plan_map import CudaMapPlan
from safearray._backends.cuda.plan_nonzero import NonzeroPlan
from safearray._backends.cuda.plan_poll import PollPlan
from safearray._backends.cuda.plan_products import CudaProductsPlan
from safearray._backends.cuda.plan_reduce import CudaReducePlan
from safearray._backends.cuda.plan_slide import slide
from safearray._backends.cuda.runtime import Runtime, Stream
from safearray._backends.cuda.special import special_function
from safearray._backends.cuda.summary import plan_summary, summarize
from safearray._backends.cuda.tapes import tape_of
from safearray._backends.cuda.view import DeviceView, adopted, allocated, size_of
from safearray._backends.protocol import (
    ALREADY_CURRENT,
    Backend,
    Graph,
    MapPlan,
    Outcome,
    ProductsPlan,
    Recording,
    ReducePlan,
    Tape,
)
from safearray._backends.taping import Taping
from safearray._ir.chain import Chain
from safearray._ir.dtypes import BOOL, Array, DType, Raw, Shape, View, checked_shape, native
from safearray._ir.lowering import Update, lower_cast
from safearray._ir.program import Program
from safearray._ir.reduction import Parameters, Reduction
from safearray._ir.rules import Family
from safearray._ir.selection import Selection, selection_of
from safearray._ir.summary import Summary
from safearray._ir.witness import Witness
from safearray._native import Size
from safearray._status.fault import Kind
from safearray._status.history import CLEAN, History, merge
from safearray._status.origin import Checks, Name

_LONG = 2**62
_SUM = Family.SUM
_BOUND_BY_MEMORY = 2**20  # elements, past which a copy's speed is that of the memory
_SECTOR_BYTES = 32
_MOST_COPIES = 8  # past which CuPy joins arrays in one kernel


@final
class CudaBackend(Backend):
    runtime: Runtime
    _launcher: Launcher
    _poll: PollPlan
    _nonzero: NonzeroPlan
    _array_type: type
    _array_over: Callable[..., Raw]
    _judges: tuple[dict[DType, JudgePlan], ...]  # for Family.LIBRARY, then for Family.SUM

    def __init__(self, runtime: Runtime) -> None:
        Backend.__init__(self, f"cuda:{runtime.index}", runtime.xp, False)
        self.runtime, self._launcher = runtime, Launcher(runtime)
        self._array_type, self._judges = runtime.array_type, ({}, {})
        self._poll, self._array_over = PollPlan(self._launcher), runtime.array_over
        self._nonzero = NonzeroPlan(self._launcher)

    def current(self) -> AbstractContextManager[object]:
        if self._launcher.is_current():
            return ALREADY_CURRENT
        return self.runtime.current()

    def stream(self) -> Stream:
        return self._launcher.stream()

    def back_on(self, stream: Stream) -> AbstractContextManager[object]:
        return self.runtime.back_on(stream)

    def new_graph(self) -> Graph:
        with self.current():
            return CudaGraph(self._launcher, self._poll)

    def follow_capture(self, stream: Stream) -> Recording:
        return FollowedCapture(self._launcher, stream)

    def begin_launch(self, checks: Checks | None) -> LaunchContext:
        """Take slots for a kernel that another library will launch on the current stream."""
        return self._launcher.begin(checks)

    def use_stand_ins(self, wanted: bool) -> None:
        self.runtime.uses_stand_ins = wanted

    def can_launch(self) -> bool:
        stream = self._launcher.stream()
        return not stream.ptr or self._launcher.is_recording() or not stream.is_capturing()

    def is_recording(self) -> bool:
        return self._launcher.is_recording()

    def tape(self, taping: Taping, operands: list[View]) -> Tape | None:
        return tape_of(taping, self._launcher, operands)

    def owning_array(self, view: View) -> Raw:
        result: DeviceView = self.addressable(view)
        if not result.is_dense(False) or result.address != result.pointer.ptr:
            result = self.copy(result, "C")
        return self._array_over(result.shape, result.dtype, result.pointer, None)

    def any_fault(self, history: History, kinds: Kind) -> View:
        with self.current():
            answer = allocated(self.runtime, BOOL, 1, (), None)
            self._poll.run(history, kinds, answer)
        return answer

    def adopt(self, array: Raw) -> View:
        return adopted(self.runtime, array) if isinstance(array, self._array_type) else array

    def expose(self, view: View) -> Raw:
        return view.array() if isinstance(view, DeviceView) else view

    def from_host(self, array: Array) -> Raw:
        if self._launcher.is_recording():
            raise RuntimeError("it copies from the host; make that array before the capture")
        array = np.asarray(array, native(array.dtype))
        with self.current():
            if array.size and self.runtime.is_pinned(array):  # which CuPy would read later
                array = array.copy("K")
            if array.ndim or array:
                return self.xp.asarray(array)
            # CuPy would drop the sign of a lone zero.
            return self.xp.asarray(array.reshape(1)).reshape(()).copy()

    def to_host(self, array: Raw | View) -> Raw:
        with self.current():
            return self.expose(array).get(order="A")

    def empty(self, shape: Any, dtype: DType, order: Any) -> View:
        if not self._launcher.is_current():
            with self.current():
                return self.empty(shape, dtype, order)
        is_plain = type(shape) is int and 0 <= shape < _LONG and order == "C"
        extents = (shape,) if is_plain else checked_shape(shape, order)
        axes = list(range(len(extents)))[::-1] if order in ("F", "f") else None
        return allocated(self.runtime, native(dtype), dtype.itemsize, extents, axes)

    def zeros(self, shape: Any, dtype: DType, order: Any) -> View:
        if not self._launcher.is_current():
            with self.current():
                return self.zeros(shape, dtype, order)
        view: DeviceView = self.empty(shape, dtype, order)
        view.clear()
        return view

    def copy_apart(self, view: View) -> View:
        width = view.dtype.itemsize
        memory = self.runtime.zeros_apart(view.size * width)
        self.runtime.copy_spaced(memory.data.ptr, view.address, view.strides[0], width, view.size)
        return self.adopt(memory.view(view.dtype))

    def flat(self, view: View, order: str) -> View:
        source: DeviceView = view
        if order == "K" and not source.is_dense(False):
            with self.current():
                source, order = adopted(self.runtime, source.array().ravel(order)), "C"
        if not source.is_dense(order == "F"):  # even CuPy's result may be a strided vector
            source = self.copy(source, order)
        flat = source.derived((source.size,), (source.itemsize,), 0)
        flat.is_whole = source.is_whole and source is not view
        return flat

    def strided(self, view: View, shape: Shape, strides: Shape) -> View:
        source: DeviceView = view
        return source.derived(shape, strides, 0)

    def join(self, views: list[View], axis: Any) -> View:
        is_recording = self._launcher.is_recording()  # CuPy's one kernel needs an upload
        shape = _joined_shape(views, axis) if len(views) <= _MOST_COPIES or is_recording else None
        if shape is not None and (is_recording or not _interleaves(views[0], axis % len(shape))):
            return self._join_by_copies(views, axis % len(shape), shape)
        with self.current():
            return self.adopt(self.xp.concatenate([self.expose(view) for view in views], axis))

    def _join_by_copies(self, views: list[View], axis: Size, shape: Shape) -> DeviceView:
        whole: DeviceView = self.empty(shape, views[0].dtype, "C")
        plan = self.copy_plan(whole.dtype)
        offset: Size = 0
        view: DeviceView
        for view in views:
            plan.run([view], [whole.derived(view.shape, whole.strides, offset)], None, "K")
            offset += view.shape[axis] * whole.strides[axis]
        return whole

    def is_view(self, result: Raw | View, source: Raw | View) -> bool:
        first, second = self.adopt(result).pointer, self.adopt(source).pointer
        return first is second or bool(first.mem.ptr == second.mem.ptr)

    def overlaps(self, a: Raw | View, b: Raw | View) -> bool:
        return overlaps(self.adopt(a), self.adopt(b))

    def new_map_plan(self, program: Program) -> MapPlan:
        return CudaMapPlan(self, self._launcher, program)

    def new_reduce_plan(self, reduction: Reduction) -> ReducePlan:
        return CudaReducePlan(self, self._launcher, reduction, partial(reduce_kernel, reduction))

    def products_plan(self, name: str, dtype: DType, count: int, conjugate: bool) -> ProductsPlan:
        key = name, dtype, count, conjugate
        plan: ProductsPlan = self._plans.get(key) or self.remember(
            key, CudaProductsPlan(self, self._launcher, name, dtype, count, conjugate)
        )
        return plan

    def gather(self, selection: Selection, op: Name) -> Outcome:
        if not self._launcher.is_current():
            with self.current():
                return self.gather(selection, op)
        dtype = selection.view.dtype
        plan: GatherPlan = self._plans.get((GatherPlan, dtype)) or self.remember(
            (GatherPlan, dtype), GatherPlan(self._launcher, lower_cast(dtype, dtype), None)
        )
        made = plan.run(selection, op)
        if not made.result.size:
            made.history = self.check_bounds(selection, op)
        return made

    def scatter(self, update: Update, selection: Selection, values: list[View]) -> History:
        if not self._launcher.is_current():
            with self.current():
                return self.scatter(update, selection, values)
        if not size_of(selection.shape):
            return self.check_bounds(selection, update.name)
        view: DeviceView = selection.view
        selection = selection.with_indices(
            tuple([self._unaliased(view, index) for index in selection.indices]),
            selection.index_shape,
        )
        selection.mask = self._unaliased(view, selection.mask)
        values = [self._unaliased(view, value) for value in values]
        history = self._scatter_plan(update).run(selection, values)
        if update.audit is None:
            return history
        return merge(history, self._scatter_plan(update.audit).run(selection, values))

    def _scatter_plan(self, update: Update) -> ScatterPlan:
        plan: ScatterPlan = self._plans.get(update) or self.remember(
            update, ScatterPlan(self._launcher, update)
        )
        return plan

    def _unaliased(self, target: DeviceView, operand: View) -> View:
        return self.copy(operand, "K") if overlaps(target, operand) else operand

    def check_bounds(self, selection: Selection, op: Name) -> History:
        if not selection.indices or not size_of(selection.index_shape):
            return CLEAN
        extents = selection.view.shape[selection.indexed()]
        stand_in = self.zeros((), BOOL, "C").derived(extents, (0,) * len(extents), 0)
        indices, shape = selection.indices, selection.index_shape
        return self.gather(selection_of(stand_in, 0, indices, shape), op).history

    def nonzero(self, mask: View) -> tuple[View, ...]:
        if not isinstance(mask, DeviceView):
            return tuple([self.adopt(self.from_host(found)) for found in mask.nonzero()])
        rows: DeviceView = self.argwhere(mask)
        shape, strides = rows.shape[:1], rows.strides[:1]
        return tuple([rows.derived(shape, strides, 8 * axis) for axis in range(mask.ndim)])

    def argwhere(self, mask: View) -> View:
        view: DeviceView = mask
        with self.current():
            return self._nonzero.run(view if view.is_dense(False) else self.copy(view, "C"))

    def _functions(self, describe: Callable[..., Kernel], work: Reduction | Chain) -> Functions:
        functions: Functions = self._plans.get((describe, work)) or self.remember(
            (describe, work), Functions(self.runtime, partial(describe, work))
        )
        return functions

    def accumulate(
        self, reduction: Reduction, data: View, axis: int, parameters: Parameters
    ) -> Outcome:
        functions = self._functions(accumulate_kernel, reduction)
        with self.current():
            return accumulate(self._launcher, functions, reduction, data, axis, parameters)

    def reduceat(
        self, reduction: Reduction, data: View, indices: View, axis: int, parameters: Parameters
    ) -> Outcome:
        launcher, functions = self._launcher, self._functions(segments_kernel, reduction)
        with self.current():
            return reduce_segments(launcher, functions, reduction, data, indices, axis, parameters)

    def chain(
        self, chain: Chain, operands: list[View], axis: int | None, indices: View | None
    ) -> Outcome:
        functions = self._functions(chain_kernel, chain)
        with self.current():
            return run_chain(self._launcher, functions, chain, operands, axis, indices)

    def slide(
        self, sums: Reduction, values: View, taps: View, overhang: tuple[int, int]
    ) -> Outcome:
        functions = self._functions(slide_kernel, sums)
        with self.current():
            return slide(self._launcher, functions, str(sums.name), values, taps, overhang)

    def summarize(self, data: View) -> Summary:
        plan = self._plans.get((Summary, data.dtype)) or self.remember(
            (Summary, data.dtype), plan_summary(self, self._launcher, data.dtype)
        )
        return summarize(plan, data)

    def may_be_faulty(self, result: View) -> bool:
        view: DeviceView = result
        return view.size > 0 and view.dtype.kind not in "biu"

    def judge(self, result: View, witnesses: list[Witness], family: Family, op: str) -> History:
        if not self._launcher.is_current():
            with self.current():
                return self.judge(result, witnesses, family, op)
        view: DeviceView = result
        plans = self._judges[family is _SUM]
        plan: JudgePlan | None = plans.get(view.dtype)
        if plan is None:
            plan = plans[view.dtype] = JudgePlan(self._launcher, view.dtype, family)
        return plan.run(view, witnesses, op)

    def planning(self) -> AbstractContextManager[object]:
        return self.runtime.planning()

    def transform_rows(self, rows: View, length: int, dtype: DType, forward: bool) -> View:
        view: DeviceView = rows
        if not view.is_dense(False) or view.address % max(view.itemsize, dtype.itemsize):
            view = self.copy(view, "C")
        return transform_rows(self.runtime, view, length, dtype, forward)

    def solve_in_place(self, a: Raw, b: Raw) -> None:
        self.runtime.solve_in_place(a, b)

    def special_function(self, name: str, on_host: Callable[..., Any]) -> Callable[..., Any]:
        return special_function(self.runtime, name)

    def call_foreign(
        self,
        ufunc: np.ufunc,
        args: list[Raw],
        loop: list[DType],
        outs: Sequence[Raw] | None,
        where: Raw | None,
        order: str,
    ) -> list[Raw]:
        return call_foreign(self, ufunc, args, loop, outs, where, order)


def _interleaves(view: DeviceView, axis: Size) -> bool:
    """Whether a large array's copy would fill only parts of the memory's sectors."""
    return (
        view.size > _BOUND_BY_MEMORY and size_of(view.shape[axis:]) * view.itemsize < _SECTOR_BYTES
    )


def _joined_shape(views: list[View], axis: object) -> Shape | None:
    """Return the shape of the views' concatenation, or None if they or the axis do not fit."""
    first: Shape = views[0].shape
    if type(axis) is not int or not -len(first) <= axis < len(first):
        return None
    extents = list(first)
    length: Size = 0
    for view in views:
        shape: Shape = view.shape
        if len(shape) != len(first):
            return None
        extents[axis] = shape[axis]
        if tuple(extents) != shape:
            return None
        length += shape[axis]
    extents[axis] = length
    return tuple(extents)
