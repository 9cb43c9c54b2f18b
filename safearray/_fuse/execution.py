"""Runs the stages of a trace on a call's arrays, and gives each result the faults behind it."""

import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from safearray._backends.protocol import Backend
from safearray._core.bind import as_target, device_mismatch
from safearray._core.casts import cast
from safearray._core.commit import commit, deliver
from safearray._core.folds import run_reduction
from safearray._core.indexing import scatter
from safearray._core.keys import parsed_as, select
from safearray._fuse.graph import Mapped, Reduced, Scattered, Value, walk
from safearray._fuse.scalars import resolved
from safearray._fuse.stages import Stage, plan_stages
from safearray._fuse.trace import ScalarUse, Trace
from safearray._ir.dtypes import Raw
from safearray._status.history import CLEAN, History, merge
from safearray._status.origin import at_one_moment
from safearray._status.policy import recorded_as


class Sink(NamedTuple):
    """A result or an updated argument, and where its history comes from."""

    value: Value
    arrays: tuple[int, ...]
    conversions: tuple[int, ...]
    stages: tuple[tuple[int, int | None], ...]  # with a bitmask of checks, unless it is all of them


class Bound(NamedTuple):
    """The scalars of one call."""

    values: dict[Value, Raw]  # ready for the kernels
    conversions: list[History]
    scalars: list[Any]  # as the tape numbers them


class Executable:
    def __init__(self, trace: Trace, results: Sequence[Value], updated: dict[int, Value]) -> None:
        """`updated` has the last value of each array that the function changes, by number."""
        self.captured, self._tape = trace.captured, trace.tape
        self._last_read, self._first_write = trace.last_read, trace.first_write
        self._targets = {value: number for number, value in updated.items()}
        self._stages = _readers_first(plan_stages([*results, *updated.values()]), self._targets)
        used = {value for stage in self._stages for value in _reads(stage)}
        self._arrays = [use for use in trace.arrays if use.value in used]
        self._constants = dict(trace.constants.values())
        self._scalars = trace.scalars
        self._results = [self._sink(trace, value) for value in results]
        self._updated = {number: self._sink(trace, value) for number, value in updated.items()}
        self._scatter_targets = {node: _target_number(trace, node) for node in trace.scatters}
        self._to_copy = self._read_after_writing()

    def _sink(self, trace: Trace, value: Value) -> Sink:
        behind = set(walk([value]))
        arrays = {use.number for use in trace.arrays if use.inherits and use.value.node in behind}
        conversions = (
            number
            for number, use in enumerate(self._scalars)
            if any(each.node in behind for _, each in use.values)
        )
        stages: list[tuple[int, int | None]] = []
        for number, stage in enumerate(self._stages):
            mine = sum(checks for node, checks in stage.checks.items() if node in behind)
            if stage.node in behind or (mine and mine == sum(stage.checks.values())):
                stages.append((number, None))
            elif mine:
                stages.append((number, mine))
        return Sink(value, tuple(sorted(arrays)), tuple(conversions), tuple(stages))

    def _read_after_writing(self) -> set[int]:
        """The arrays whose old values a stage needs after an earlier stage has changed them."""
        numbers = {use.value: use.number for use in self._arrays}
        written: set[int | None] = set()
        found = set()
        for stage in self._stages:
            found |= {numbers[v] for v in _reads(stage) if v in numbers and numbers[v] in written}
            written |= {self._targets.get(value) for value in stage.outputs}
            if isinstance(stage.node, Scattered):
                written.add(self._scatter_targets[stage.node])
        return found

    def bind(self, arguments: list[Any]) -> Bound | None:
        """None if these scalars need another trace."""
        scalars = self._tape.replay(arguments)
        if scalars is None:
            return None
        values, histories = self._constants.copy(), []
        for use in self._scalars:
            program, raws, history = use.convert(resolved(use.operands, scalars))
            if program is not use.program:
                return None
            histories.append(history if history is CLEAN else _traced_conversion(use, scalars))
            for position, value in use.values:
                values[value] = raws[position]
        return Bound(values, histories, scalars)

    def run(
        self, bound: Bound, backend: Backend, arrays: Sequence[Any], raws: list[Raw], given: Any
    ) -> list[Any]:
        """`arrays` are SafeArrays, with their `raws`. `given` are the same as the user passed."""
        values, conversions, scalars = bound
        inherited = [x._storage.history for x in arrays]
        reads = self._safe_to_read(backend, arrays, raws) if self._updated else raws
        for value, number, views, _ in self._arrays:
            raw = reads[number]
            for view in views:
                raw = view(raw)
            values[value] = raw
        if len(self._stages) == 1:
            found = [self._run_stage(self._stages[0], backend, values, raws, scalars)]
        else:
            with at_one_moment():
                found = [self._run_stage(s, backend, values, raws, scalars) for s in self._stages]
        if self._updated:
            with contextlib.ExitStack() as commits:  # all of them, even if `strict` raises at one
                for number, sink in reversed(self._updated.items()):
                    histories = _histories(sink, inherited, conversions, found)
                    commits.callback(commit, (given[number], arrays[number]), *histories)
        return [
            deliver(values[sink.value], backend, *_histories(sink, inherited, conversions, found))
            for sink in self._results
        ]

    def only_map(self, arrays: int) -> tuple[Stage, dict[Value, int]] | None:
        """If this is one map of all the arrays to one result: that, and the arrays' numbers."""
        if len(self._stages) != 1 or len(self._results) != 1 or self._updated or self.captured:
            return None
        stage, has_views = self._stages[0], any(use.views for use in self._arrays)
        if stage.node or has_views or len(self._results[0].arrays) != arrays:
            return None
        return stage, {use.value: use.number for use in self._arrays}

    def _safe_to_read(self, backend: Backend, arrays: Sequence[Any], raws: list[Raw]) -> list[Raw]:
        to_copy = set(self._to_copy)
        for number in self._updated:
            if as_target(arrays[number])._backend is not backend:
                raise device_mismatch(backend, arrays[number]._backend)
            for other, raw in enumerate(raws):
                if other != number and backend.overlaps(raws[number], raw):
                    later = self._last_read.get(other, 0) > self._first_write[number]
                    if later or other in self._updated:
                        raise ValueError(
                            "a fused function updates one argument and then uses another that "
                            "overlaps it; pass a copy of the other"
                        )
                    to_copy.add(other)
        return [cast(backend, x, x.dtype)[0] if i in to_copy else x for i, x in enumerate(raws)]

    def _run_stage(
        self, stage: Stage, backend: Backend, values: dict[Value, Raw], raws: Any, scalars: Any
    ) -> History:
        inputs, node = [values[value] for value in stage.inputs], stage.node
        if node is None:
            outs = self._outputs(stage, backend, raws) if self._updated else None
            results, own = backend.elementwise(stage.work, inputs, outs)
            values.update(zip(stage.outputs, results, strict=True))
        elif isinstance(node, Reduced):
            options = dict(zip(node.options, resolved(node.options.values(), scalars), strict=True))
            result, own = run_reduction(stage.work, backend, inputs, **options)
            extra = result.ndim - len(node.shape)  # a guard has no use for its leading axes
            values[node.results[0]] = result.reshape(result.shape[extra:]) if extra else result
        else:
            target = raws[self._scatter_targets[node]]
            indices = tuple(backend.adopt(values[index]) for index in node.index_values)
            selection = select(parsed_as(backend.adopt(target), 0, indices, None, CLEAN), backend)
            own = scatter(backend, stage.work, selection, backend.adopt_all(inputs))
        return own

    def _outputs(self, stage: Stage, backend: Backend, raws: list[Raw]) -> list[Raw] | None:
        """The arrays to write into, if the stage updates any argument."""
        outs = {v: raws[self._targets[v]] for v in stage.outputs if v in self._targets}
        if len(outs) in (0, len(stage.outputs)):
            return list(outs.values()) or None
        shape = next(iter(outs.values())).shape
        with backend.current():
            return [
                outs[v] if v in outs else backend.xp.empty(shape, v.dtype) for v in stage.outputs
            ]


def _readers_first(stages: list[Stage], targets: dict[Value, int]) -> list[Stage]:
    def rank(stage: Stage) -> int:
        return 2 if isinstance(stage.node, Scattered) else any(v in targets for v in stage.outputs)

    return sorted(stages, key=rank)


def _reads(stage: Stage) -> list[Value]:
    indices = stage.node.index_values if type(stage.node) is Scattered else ()
    return [*stage.inputs, *(index for index in indices if not isinstance(index.node, Mapped))]


def _target_number(trace: Trace, node: Scattered) -> int:
    target = node.args[0]
    while isinstance(target.node, Scattered):
        target = target.node.args[0]
    return next(use.number for use in trace.arrays if use.value is target)


def _traced_conversion(use: ScalarUse, scalars: list[Any]) -> History:
    """Convert again, this time recording the fault at the function's own line."""
    with recorded_as(use.place.name("cast")):
        history: History = use.convert(resolved(use.operands, scalars))[2]
    return history


def _histories(
    sink: Sink, arrays: list[History], conversions: list[History], found: list[History]
) -> tuple[History, History]:
    """What a sink inherits, and its part of the call's own faults."""
    inherited = own = CLEAN
    for number in sink.arrays:
        inherited = merge(inherited, arrays[number])
    for number in sink.conversions:
        own = merge(own, conversions[number])
    for number, checks in sink.stages:
        own = merge(own, found[number] if checks is None else found[number].of_checks(checks))
    return inherited, own
