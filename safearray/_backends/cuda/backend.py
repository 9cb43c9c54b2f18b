"""One GPU behind the interface that dispatch expects of a backend.

Operands are CuPy arrays, or NumPy scalars and 0-d arrays, which travel as kernel arguments.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from safearray._backends.cuda.geometry import Layout
from safearray._backends.cuda.launcher import Launcher, Ready, as_bytes
from safearray._backends.cuda.overlap import clobbers, overlaps, same_view
from safearray._backends.cuda.plan import Source
from safearray._backends.cuda.plan_indexed import plan_gather, plan_scatter
from safearray._backends.cuda.plan_lines import plan_lines
from safearray._backends.cuda.plan_map import plan_map
from safearray._backends.cuda.plan_reduce import plan_reduce
from safearray._backends.cuda.plan_summary import plan_summary, read_summary
from safearray._backends.cuda.runtime import Runtime
from safearray._ir.chain import Chain
from safearray._ir.dtypes import BOOL, Raw, Runner, Shape, native
from safearray._ir.lowering import Update, lower_cast
from safearray._ir.program import Program
from safearray._ir.reduction import Parameters, Reduction
from safearray._ir.selection import Cells, Selection
from safearray._ir.summary import Summary
from safearray._status.history import CLEAN, History
from safearray._status.origin import Name

_CACHED_PLANS = 4096


class CudaBackend:
    # All that decides how a call on an array runs.
    form = operator.attrgetter("dtype", "shape", "strides")

    def __init__(self, runtime: Runtime) -> None:
        self.name = f"cuda:{runtime.index}"
        self.xp: Any = runtime.xp
        self.current = runtime.current
        self._array_type = runtime.array_type
        self._processors = runtime.processors
        self._launcher = Launcher(runtime)
        remember = functools.lru_cache(_CACHED_PLANS)
        self._map = remember(self._prepare_map)
        self._gather = remember(self._prepare_gather)
        self._scatter = remember(self._prepare_scatter)
        self._reduce = remember(self._prepare_reduce)
        self._summary = remember(self._prepare_summary)
        self._lines = remember(self._prepare_lines)

    def from_host(self, array: Raw) -> Raw:
        array = array.astype(native(array.dtype), copy=False)
        with self.current():
            if array.ndim or array:
                return self.xp.asarray(array)
            # CuPy would drop the sign of a lone zero.
            return self.xp.asarray(array.reshape(1)).reshape(()).copy()

    def to_host(self, array: Raw) -> Raw:
        with self.current():
            return array.get(order="A")

    def is_view(self, result: Raw, source: Raw) -> bool:
        """Whether `result`, which some function made from `source`, is a view and not a copy."""
        return bool(result.data.mem.ptr == source.data.mem.ptr)

    def overlaps(self, a: Raw, b: Raw) -> bool:
        return self._is_array(b) and overlaps(a, b)

    def is_same_view(self, a: Raw, b: Raw) -> bool:
        return same_view(a, b) and a.dtype == b.dtype

    def elementwise(
        self,
        program: Program,
        inputs: Sequence[Raw],
        outs: Sequence[Raw] | None = None,
        where: Raw | None = None,
        order: str = "K",
    ) -> tuple[Sequence[Raw], History]:
        if outs is None:
            return self._map(program, False, order, *self._describe(inputs))(inputs)
        reads = inputs if where is None else [*inputs, where]
        for out in outs:
            reads = [self._copy(x) if self._is_array(x) and clobbers(out, x) else x for x in reads]
        operands = [*reads, *outs]
        return outs, self._map(program, True, order, *self._describe(operands))(operands)[1]

    def bind_elementwise(self, program: Program, inputs: Sequence[Raw], in_place: bool) -> Runner:
        if not in_place:
            return self._map(program, False, "K", *self._describe(inputs))
        ready = self._map(program, True, "K", *self._describe([*inputs, inputs[0]]))
        may_overlap = self._is_array(inputs[1])

        def run(raws: list[Raw]) -> Any:
            target, other = raws
            return None if may_overlap and clobbers(target, other) else ready((*raws, target))

        return run

    def gather(self, selection: Selection, op: Name) -> tuple[Raw, History]:
        view, axis, indices, index_shape, _, _ = selection
        operands = [view, *indices]
        (result,), own = self._gather(op, axis, index_shape, *self._describe(operands))(operands)
        return result, own if result.size else self.check_bounds(selection, op)

    def scatter(self, update: Update, selection: Selection, values: Sequence[Raw]) -> History:
        view, _, indices, _, _, mask = selection
        if 0 in selection.shape:
            return self.check_bounds(selection, update.name)
        reads = [*indices, *values] if mask is None else [*values, mask]
        reads = [self._copy(x) if self._is_array(x) and overlaps(view, x) else x for x in reads]
        return self._ready_to_scatter(update, selection, reads)([view, *reads])[1]

    def bind_scatter(self, update: Update, selection: Selection, value: Raw) -> Runner | None:
        """The runner takes the target, one index array for its first axis, and the values."""
        if 0 in selection.shape:
            return None
        ready = self._ready_to_scatter(update, selection, [*selection.indices, value])
        may_overlap = self._is_array(value)

        def run(raws: list[Raw]) -> Any:
            aliased = overlaps(raws[0], raws[1]) or (may_overlap and overlaps(raws[0], raws[2]))
            return None if aliased else ready(raws)

        return run

    def _ready_to_scatter(self, update: Update, selection: Selection, reads: list[Raw]) -> Ready:
        view, axis, indices, index_shape, cells, _ = selection
        sources = self._describe([view, *reads])
        return self._scatter(update, axis, len(indices), index_shape, cells, *sources)

    def reduce(
        self,
        reduction: Reduction,
        inputs: Sequence[Raw],
        axes: tuple[int, ...],
        parameters: Parameters,
    ) -> tuple[Raw, History]:
        ready = self._reduce(reduction, axes, *self._describe(inputs))
        results, history = ready(inputs, [as_bytes(scalar) for scalar in parameters])
        return results[0], history

    def bind_reduce(
        self, reduction: Reduction, form: Any, axes: Shape, parameters: Parameters
    ) -> Callable[[Raw], tuple[Raw, History]]:
        ready, scalars = self._reduce(reduction, axes, form), list(map(as_bytes, parameters))

        def run(data: Raw) -> tuple[Raw, History]:
            results, history = ready((data,), scalars)
            return results[0], history

        return run

    def summarize(self, data: Raw) -> Summary:
        (words, *_), _ = self._summary(self.form(data))([data], [b""] * len(Parameters._fields))
        return read_summary(self.to_host(words), data.dtype, data.size)

    def accumulate(
        self, reduction: Reduction, data: Raw, axis: int, parameters: Parameters
    ) -> tuple[Raw, History]:
        return self._along(reduction, [data], axis, None, parameters)

    def reduceat(
        self, reduction: Reduction, data: Raw, indices: Raw, axis: int, parameters: Parameters
    ) -> tuple[Raw, History]:
        return self._along(reduction, [data], axis, indices, parameters)

    def chain(
        self, chain: Chain, operands: Sequence[Raw], axis: int | None, indices: Raw | None = None
    ) -> tuple[Raw, History]:
        return self._along(chain, operands, axis, indices, None)

    def _along(
        self,
        work: Reduction | Chain,
        operands: Sequence[Raw],
        axis: int | None,
        indices: Raw | None,
        parameters: Parameters | None,
    ) -> tuple[Raw, History]:
        operands = operands if indices is None else [*operands, indices]
        scalars = [each.tobytes() for each in parameters[:2]] if parameters else [b"", b""]
        ready = self._lines(work, axis, indices is not None, *self._describe(operands))
        results, history = ready(operands, scalars)
        return results[0], history

    def _is_array(self, operand: Raw) -> bool:
        return isinstance(operand, self._array_type)

    def _copy(self, array: Raw) -> Raw:
        return self.elementwise(lower_cast(array.dtype, array.dtype), [array])[0][0]

    def check_bounds(self, selection: Selection, op: Name) -> History:
        """The faults of the indices alone, with nothing read or written."""
        if not selection.indices or not math.prod(selection.index_shape):
            return CLEAN
        with self.current():
            extents = selection.view.shape[selection.indexed]
            stand_in = self.xp.broadcast_to(self.xp.zeros((), BOOL), extents)
        return self.gather(selection._replace(view=stand_in, axis=0), op)[1]

    def _describe(self, operands: Sequence[Raw]) -> list[Any]:
        """What plans are cached by, as plain tuples for speed."""
        array_type, form = self._array_type, self.form
        return [form(x) if isinstance(x, array_type) else (native(x.dtype),) for x in operands]

    def _prepare_map(self, program: Program, has_outs: bool, order: str, *described: Any) -> Ready:
        return self._launcher.prepare(plan_map(program, _sources(described), has_outs, order))

    def _prepare_gather(self, op: Name, axis: int, index_shape: Shape, *described: Any) -> Ready:
        view, *indices = _sources(described)
        unused = Cells((), 0, (0,) * len(view.shape))
        selection = Selection(view, axis, tuple(indices), index_shape, unused)
        return self._launcher.prepare(plan_gather(selection, op))

    def _prepare_scatter(
        self, update: Update, axis: int, count: int, shape: Shape, cells: Cells, *described: Any
    ) -> Ready:
        view, *reads = _sources(described)
        indices, values = tuple(reads[:count]), reads[count:]
        masked = update.source is None and len(values) == update.program.inputs
        mask = values.pop() if masked else None
        selection = Selection(view, axis, indices, shape, cells, mask)
        return self._launcher.prepare(plan_scatter(update, selection, values, self._processors))

    def _prepare_reduce(self, reduction: Reduction, axes: Shape, *described: Any) -> Ready:
        plan = plan_reduce(reduction, _sources(described), axes, self._processors)
        return self._launcher.prepare(plan)

    def _prepare_summary(self, form: Any) -> Ready:
        return self._launcher.prepare(plan_summary(Layout(*form), self._processors))

    def _prepare_lines(
        self, work: Reduction | Chain, axis: int | None, segmented: bool, *described: Any
    ) -> Ready:
        sources = _sources(described[: len(described) - segmented])
        indices = Layout(*described[-1]) if segmented else None
        return self._launcher.prepare(plan_lines(work, sources, indices, axis, self._processors))


def _sources(described: Sequence[Any]) -> list[Source]:
    return [Layout(*each) if len(each) > 1 else each[0] for each in described]
