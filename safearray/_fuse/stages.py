"""Cuts a graph into stages, each of which is one program and one kernel.

Stages share no intermediates but the results of reductions: each computes again what it needs.
A step is judged in exactly one stage, which has the step's own shape, so that its count and index
are those of the eager run. A step that is smaller than every result gets a stage of its own.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from safearray._fuse.graph import Mapped, Node, Place, Reduced, Scattered, Value, walk
from safearray._fuse.guards import find_guards
from safearray._ir.dtypes import Shape
from safearray._ir.lowering import Update, lower_update
from safearray._ir.program import ALWAYS, NEVER, Builder, Program
from safearray._ir.recipes import end_in_reduction
from safearray._ir.reduction import Reduction
from safearray._status.origin import Name


@dataclass(eq=False)
class Stage:
    """A map of `outputs`, or else the reduction or scatter `node`."""

    shape: Shape
    node: Reduced | Scattered | None = None
    outputs: list[Value] = field(default_factory=list)
    judged: list[Mapped] = field(default_factory=list)
    # These are set once it is lowered.
    work: Any = None  # a Program, Reduction or Update
    inputs: list[Value] = field(default_factory=list)
    checks: dict[Node, int] = field(default_factory=dict)  # each judged step's, as a bitmask


def plan_stages(sinks: Sequence[Value]) -> list[Stage]:
    """The stages, in running order, that compute `sinks` and judge all the steps behind them."""
    guards = find_guards(list(sinks))
    nodes = list(walk([*sinks, *guards.values()]))
    stages = [_stage_of(node) for node in nodes if isinstance(node, Reduced | Scattered)]
    maps: dict[Shape, Stage] = {}
    indices = [i for node in nodes if isinstance(node, Scattered) for i in node.index_values]
    for value in dict.fromkeys([*sinks, *indices]):
        if isinstance(value.node, Mapped):
            maps.setdefault(value.shape, Stage(value.shape)).outputs.append(value)

    judges = _Judges(sinks, stages, guards)
    for node in nodes:
        if isinstance(node, Mapped) and node.program.checks:
            stage = judges.find(node) or maps.setdefault(node.shape, Stage(node.shape))
            stage.judged.append(node)

    reductions = [stage for stage in stages if isinstance(stage.node, Reduced)]
    ordered = [*reductions, *maps.values(), *(each for each in stages if each not in reductions)]
    for stage in ordered:
        _lower(stage, guards)
    return ordered


def _mapped_values(node: Reduced | Scattered) -> tuple[Value, ...]:
    """The arguments that the node's own kernel computes."""
    return node.args if isinstance(node, Reduced) else node.args[1 + node.indices :]


def _stage_of(node: Reduced | Scattered) -> Stage:
    return Stage(node.args[0].shape if isinstance(node, Reduced) else node.selected, node)


class _Judges:
    """Finds the reduction or scatter, if any, in which a step can be judged."""

    def __init__(self, sinks: Sequence[Value], stages: list[Stage], guards: dict[Node, Value]):
        self._stages, self._guards = stages, guards
        self._behind_sinks = [set(walk([sink])) for sink in sinks]
        self._computed = {
            stage: set(walk(_mapped_values(stage.node), (Mapped,)))
            for stage in stages
            if stage.node
        }

    def find(self, node: Mapped) -> Stage | None:
        guard = [self._guards[node]] if node in self._guards else []
        needed = {each for each in walk(guard) if isinstance(each, Reduced)}
        for stage in self._stages:
            # Whatever must inherit the step's faults gets those of the whole stage.
            shared = all(stage.node in behind for behind in self._behind_sinks if node in behind)
            if (
                node in self._computed[stage]
                and node.shape == stage.shape
                and shared
                and not needed
            ):
                return stage
            needed.discard(stage.node)
        return None


class _TracedBuilder(Builder):
    """Names and guards each check after the node that is being added."""

    def __init__(self, inputs: Sequence[Value]) -> None:
        super().__init__([value.dtype for value in inputs])
        self.numbers = {value: number for number, value in enumerate(inputs)}
        self.place: Place | None = None
        self.owners: list[Node | None] = []  # of each check
        self.owner: Node | None = None

    def step(self, op: Any, args: Any, results: Any, rule: Any, name: Name) -> tuple[int, ...]:
        values = super().step(
            op, args, results, rule, self.place.name(name) if self.place else name
        )
        self.owners += [self.owner] * (len(self._checks) - len(self.owners))
        return values

    def add(self, node: Mapped) -> None:
        self.place, self.owner = node.place, node
        numbers = self.inline(node.program, [self.numbers[arg] for arg in node.args])
        self.numbers.update(zip(node.results, numbers, strict=True))

    def guarded(self, program: Program, stage: Stage, guards: dict[Node, Value]) -> Program:
        judged: set[Node | None] = {stage.node, *stage.judged}
        conditions = []
        for check, owner in enumerate(self.owners):
            assert owner is not None
            if owner in judged:
                stage.checks[owner] = stage.checks.get(owner, 0) | 1 << check
            guard = self.numbers[guards[owner]] if owner in judged and owner in guards else ALWAYS
            conditions.append(guard if owner in judged else NEVER)
        return dataclasses.replace(program, guards=tuple(conditions))


def _lower(stage: Stage, guards: dict[Node, Value]) -> None:
    node = stage.node
    wanted = [
        *(_mapped_values(node) if node else stage.outputs),
        *(step.results[0] for step in stage.judged),
        *(guards[step] for step in stage.judged if step in guards),
    ]
    nodes = list(walk(wanted, (Mapped,)))
    stage.inputs = [each.results[0] for each in nodes if not isinstance(each, Mapped)]
    builder = _TracedBuilder(stage.inputs)
    for each in nodes:
        if isinstance(each, Mapped):
            builder.add(each)
    if isinstance(node, Reduced):
        reduction = _lower_reduction(builder, node)
        stage.work = reduction._replace(program=builder.guarded(reduction.program, stage, guards))
        return
    outputs = _mapped_values(node) if node else stage.outputs
    program = builder.guarded(builder.finish([builder.numbers[v] for v in outputs]), stage, guards)
    stage.work = _lower_update(node, program) if node else program


def _lower_reduction(builder: _TracedBuilder, node: Reduced) -> Reduction:
    builder.place, builder.owner = node.place, node
    value, *mask = (builder.numbers[arg] for arg in node.args)
    reduction = end_in_reduction(builder, value, node.recipe, node.dtype, *mask)
    return reduction._replace(name=node.place.name(reduction.name)) if node.place else reduction


def _lower_update(node: Scattered, source: Program) -> Update:
    update = lower_update(node.op, node.args[0].dtype, *source.output_dtypes)
    checks = tuple(map(node.place.name, update.program.checks))
    program = dataclasses.replace(update.program, checks=checks)
    return Update(node.place.name(update.name), node.op, program, source if source.steps else None)
