"""One GPU behind the interface that dispatch expects of a backend.

Operands are CuPy arrays, or NumPy scalars and 0-d arrays, which travel as kernel arguments.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from safearray._cuda.geometry import Layout
from safearray._cuda.launcher import Launcher, Ready
from safearray._cuda.overlap import clobbers, overlaps, same_view
from safearray._cuda.plan import Source
from safearray._cuda.plan_indexed import plan_gather, plan_scatter
from safearray._cuda.plan_lines import plan_lines
from safearray._cuda.plan_map import plan_map
from safearray._cuda.plan_reduce import plan_reduce
from safearray._cuda.runtime import Runtime
from safearray._ops.chain import Chain
from safearray._ops.dtypes import BOOL, Raw, Shape, native
from safearray._ops.lowering import Update, lower_cast
from safearray._ops.program import Program
from safearray._ops.reduction import Parameters, Reduction
from safearray._ops.selection import Cells, Selection
from safearray._status.history import CLEAN, History

_CACHED_PLANS = 4096


class CudaBackend:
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
        self._lines = remember(self._prepare_lines)

    def from_host(self, array: Raw) -> Raw:
        with self.current():
            return self.xp.asarray(array.astype(native(array.dtype), copy=False))

    def to_host(self, array: Raw) -> Raw:
        with self.current():
            return array.get(order="A")

    def is_view(self, result: Raw, source: Raw) -> bool:
        """Whether `result`, which some function made from `source`, is a view and not a copy."""
        return bool(result.data.mem.ptr == source.data.mem.ptr)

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
            sources, data = self._describe(inputs)
            return self._launcher.run(self._map(program, False, order, *sources), data)
        reads = inputs if where is None else [*inputs, where]
        for out in outs:
            reads = [self._copy(x) if self._is_array(x) and clobbers(out, x) else x for x in reads]
        sources, data = self._describe([*reads, *outs])
        return outs, self._launcher.run(self._map(program, True, order, *sources), data)[1]

    def gather(self, selection: Selection, op: str) -> tuple[Raw, History]:
        view, axis, indices, index_shape, _, _ = selection
        sources, data = self._describe([view, *indices])
        (result,), history = self._launcher.run(self._gather(op, axis, index_shape, *sources), data)
        return result, history if result.size else self._check_bounds(selection, op)

    def scatter(self, update: Update, selection: Selection, values: Sequence[Raw]) -> History:
        view, axis, indices, index_shape, cells, mask = selection
        if 0 in index_shape or (not view.size and 0 in selection.shape):
            return self._check_bounds(selection, update.name)
        reads = [*indices, *values] if mask is None else [*values, mask]
        reads = [self._copy(x) if self._is_array(x) and overlaps(view, x) else x for x in reads]
        sources, data = self._describe([view, *reads])
        ready = self._scatter(update, axis, len(indices), index_shape, cells, *sources)
        return self._launcher.run(ready, data)[1]

    def reduce(
        self,
        reduction: Reduction,
        inputs: Sequence[Raw],
        axes: tuple[int, ...],
        parameters: Parameters,
    ) -> tuple[Raw, History]:
        sources, data = self._describe(inputs)
        scalars = [scalar.tobytes() for scalar in parameters]
        results, history = self._launcher.run(
            self._reduce(reduction, axes, *sources), data, scalars
        )
        return results[0], history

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
        sources, data = self._describe(operands if indices is None else [*operands, indices])
        scalars = [each.tobytes() for each in parameters[:2]] if parameters else [b"", b""]
        ready = self._lines(work, axis, indices is not None, *sources)
        results, history = self._launcher.run(ready, data, scalars)
        return results[0], history

    def _is_array(self, operand: Raw) -> bool:
        return isinstance(operand, self._array_type)

    def _copy(self, array: Raw) -> Raw:
        return self.elementwise(lower_cast(array.dtype, array.dtype), [array])[0][0]

    def _check_bounds(self, selection: Selection, op: str) -> History:
        """For a selection of no elements, whose indices can still be wrong."""
        if not selection.indices or not math.prod(selection.index_shape):
            return CLEAN
        with self.current():
            extents = selection.view.shape[selection.indexed]
            stand_in = self.xp.broadcast_to(self.xp.zeros((), BOOL), extents)
        return self.gather(selection._replace(view=stand_in, axis=0), op)[1]

    def _describe(self, operands: Sequence[Raw]) -> tuple[list[Any], list[Any]]:
        """What plans are cached by, as plain tuples for speed, and what kernels are given."""
        sources: list[Any] = []
        data = []
        for x in operands:
            if isinstance(x, self._array_type):
                sources.append((x.dtype, x.shape, x.strides))
                data.append(x.data.ptr)
            else:
                scalar = x[()] if type(x) is np.ndarray else x
                sources.append((scalar.dtype,))
                data.append(scalar.tobytes())
        return sources, data

    def _prepare_map(self, program: Program, has_outs: bool, order: str, *described: Any) -> Ready:
        return self._launcher.prepare(plan_map(program, _sources(described), has_outs, order))

    def _prepare_gather(self, op: str, axis: int, index_shape: Shape, *described: Any) -> Ready:
        view, *indices = _sources(described)
        unused = Cells((), 0, (0,) * len(view.shape))
        selection = Selection(view, axis, tuple(indices), index_shape, unused)
        return self._launcher.prepare(plan_gather(selection, op))

    def _prepare_scatter(
        self, update: Update, axis: int, count: int, shape: Shape, cells: Cells, *described: Any
    ) -> Ready:
        view, *reads = _sources(described)
        indices, values = tuple(reads[:count]), reads[count:]
        mask = values.pop() if len(values) == update.program.inputs else None
        selection = Selection(view, axis, indices, shape, cells, mask)
        return self._launcher.prepare(plan_scatter(update, selection, values, self._processors))

    def _prepare_reduce(self, reduction: Reduction, axes: Shape, *described: Any) -> Ready:
        plan = plan_reduce(reduction, _sources(described), axes, self._processors)
        return self._launcher.prepare(plan)

    def _prepare_lines(
        self, work: Reduction | Chain, axis: int | None, segmented: bool, *described: Any
    ) -> Ready:
        sources = _sources(described[: len(described) - segmented])
        indices = Layout(*described[-1]) if segmented else None
        return self._launcher.prepare(plan_lines(work, sources, indices, axis, self._processors))


def _sources(described: Sequence[Any]) -> list[Source]:
    return [Layout(*each) if len(each) > 1 else each[0] for each in described]
