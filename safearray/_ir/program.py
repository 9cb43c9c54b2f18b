"""A small typed program: what one kernel, or one pass over blocks, does to each element."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from safearray._ir.dtypes import DType, kind_of, native
from safearray._ir.rules import Rule, cast_rule
from safearray._ir.table import CAST, REAL_PART, Op
from safearray._status.origin import Name

ALWAYS, NEVER = -1, -2


class Step(NamedTuple):
    """One op. Values are numbered, the program's inputs first."""

    op: Op
    args: tuple[int, ...]
    results: tuple[int, ...]
    rule: Rule | None
    # The check that this step's faults are counted in. Steps may share one.
    check: int


@dataclass(frozen=True, eq=False)
class Program:
    """Compared by identity, which makes it a cheap cache key: build each one once."""

    inputs: int
    dtypes: tuple[DType, ...]  # of every value
    steps: tuple[Step, ...]
    outputs: tuple[int, ...]
    checks: tuple[Name, ...]  # the name under which each check records
    discards_imaginary: bool
    # Fused programs have one for each check: the boolean value without which an element's faults
    # do not count, or ALWAYS or NEVER.
    guards: tuple[int, ...] | None = None

    def guard_of(self, step: Step) -> int:
        return ALWAYS if self.guards is None else self.guards[step.check]

    @functools.cached_property
    def output_dtypes(self) -> list[DType]:
        return [self.dtypes[value] for value in self.outputs]


class Builder:
    """Assembles a program step by step."""

    def __init__(self, inputs: Sequence[DType]) -> None:
        self._inputs = len(inputs)
        self._dtypes = [native(dtype) for dtype in inputs]
        self._steps: list[Step] = []
        self._checks: list[Name] = []

    def dtype(self, value: int) -> DType:
        return self._dtypes[value]

    def step(
        self, op: Op, args: Sequence[int], results: Sequence[DType], rule: Rule | None, name: Name
    ) -> tuple[int, ...]:
        """Append a step that records as `name`. Neighbours with one name share a check."""
        if rule and self._checks[-1:] != [name]:
            self._checks.append(name)
        values = tuple(range(len(self._dtypes), len(self._dtypes) + len(results)))
        self._dtypes += map(native, results)
        self._steps.append(Step(op, tuple(args), values, rule, len(self._checks) - 1))
        return values

    def cast(self, value: int, dtype: DType, name: str = "cast") -> int:
        source = self._dtypes[value]
        if source.kind == "c" and kind_of(dtype) not in "cb":
            source = np.finfo(source).dtype
            (value,) = self.step(REAL_PART, [value], [source], None, name)
        if source == native(dtype):
            return value
        return self.step(CAST, [value], [dtype], cast_rule(source, dtype), name)[0]

    def call(
        self, op: Op, args: Sequence[int], loop: Sequence[DType], name: str, cast_name: str = "cast"
    ) -> tuple[int, ...]:
        """Append `op`, run in the dtypes of `loop`: its operands', then its results'."""
        operands, results = loop[: len(args)], loop[len(args) :]
        args = [self.cast(arg, dtype, cast_name) for arg, dtype in zip(args, operands, strict=True)]
        return self.step(op, args, results, op.rule(operands), name)

    def inline(self, program: Program, args: Sequence[int]) -> tuple[int, ...]:
        """Append another program, run on `args`, and return its outputs."""
        values = dict(enumerate(args))
        for step in program.steps:
            dtypes = [program.dtypes[result] for result in step.results]
            name = program.checks[step.check] if step.rule else ""
            results = self.step(step.op, [values[a] for a in step.args], dtypes, step.rule, name)
            values.update(zip(step.results, results, strict=True))
        return tuple(values[output] for output in program.outputs)

    def finish(self, outputs: Sequence[int]) -> Program:
        return Program(
            inputs=self._inputs,
            dtypes=tuple(self._dtypes),
            steps=tuple(self._steps),
            outputs=tuple(outputs),
            checks=tuple(self._checks),
            discards_imaginary=any(step.op is REAL_PART for step in self._steps),
        )
