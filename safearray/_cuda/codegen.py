"""Renders a kernel's source: the program as a struct, and the entry point. Pure."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from safearray._ops.dtypes import DType
from safearray._ops.program import Program, Step
from safearray._ops.rules import Family, Rule
from safearray._ops.table import CAST


class Binding(NamedTuple):
    """Ties an entry of the kernel's data to a field of its struct."""

    operand: int
    field: str
    access: str


class Kernel(NamedTuple):
    """Everything that decides a kernel's source. Sizes and scalar values are not among it."""

    loop: str  # the header and function that run it
    args: str  # the type of its one argument
    program: Program
    constants: tuple[tuple[str, int], ...]
    inputs: tuple[Binding, ...]
    outputs: tuple[Binding, ...] = ()
    mask: str = "true"
    members: tuple[str, ...] = ()  # what the loop needs beyond the program
    policy: str = ""

    @property
    def name(self) -> str:
        """What profilers show."""
        ops = [step.op.name for step in self.program.steps if step.op is not CAST]
        return "_".join(["safearray", self.loop, *ops[-1:]])


def c_type(dtype: DType) -> str:
    """`types.cuh` uses NumPy's names."""
    return dtype.name


@functools.cache
def render(kernel: Kernel) -> str:
    policy = f"<{kernel.policy}>" if kernel.policy else ""
    run = f"{kernel.loop}{policy}(args);"
    if kernel.program.gated:
        run = f"if (*(const float*)args.walk.data[{kernel.program.inputs - 1}].address != 0) {run}"
    body = "\n".join(f"  {line}" for line in _members(kernel))
    return f"""\
#include "{kernel.loop}.cuh"
#include "ops.cuh"
#include "rules.cuh"

struct K {{
{body}
}};

extern "C" __global__ void __launch_bounds__(K::THREADS)
{kernel.name}(const __grid_constant__ {kernel.args}<K> args) {{ {run} }}
"""


def _members(kernel: Kernel) -> Iterator[str]:
    program = kernel.program
    constants = (*kernel.constants, ("CHECKS", len(program.checks)))
    yield f"static constexpr int {', '.join(f'{name} = {int(n)}' for name, n in constants)};"
    yield from (f"{c_type(dtype)} v{value};" for value, dtype in enumerate(program.dtypes))
    yield from kernel.members
    for name, bindings in (("Inputs", kernel.inputs), ("Outputs", kernel.outputs)):
        each = (f"Operand<{i}, K, decltype({f}), &K::{f}, {access}>" for i, f, access in bindings)
        yield f"using {name} = Operands<{', '.join(each)}>;"
    yield f"bool enabled() const {{ return {kernel.mask}; }}"
    if program.outputs:
        yield f"auto result() const {{ return v{program.outputs[0]}; }}"
    yield "void compute() {"
    yield from (f"  {_statement(program, step)}" for step in program.steps)
    yield "}"
    yield "template <class Judge> void judge(Judge& check) const {"
    for step in program.steps:
        for result in step.results if step.rule else ():
            values = ", ".join(f"v{value}" for value in (result, *step.args))
            yield f"  check({step.check}, {_rule_type(step.rule)}(), {values});"
    yield "}"


def _statement(program: Program, step: Step) -> str:
    def assign(result: int, expression: str) -> str:
        return f"v{result} = cast<{c_type(program.dtypes[result])}>({expression});"

    if step.op is CAST:
        return assign(step.results[0], f"v{step.args[0]}")
    args = (f"v{arg}" if step.op.reads_bits else f"widen(v{arg})" for arg in step.args)
    call = f"ops::{step.op.name}({', '.join(args)})"
    if len(step.results) == 1:
        return assign(step.results[0], call)
    first, second = step.results
    return f"{{ auto r = {call}; {assign(first, 'r.first')} {assign(second, 'r.second')} }}"


def _rule_type(rule: Rule | None) -> str:
    assert rule is not None
    if rule.family not in (Family.REAL, Family.COMPLEX):
        return str(rule.family.value)
    if rule.pole is None:
        return f"{rule.family.value}<>"
    points = ", ".join(f"Point<{int(z.real)}, {int(z.imag)}>" for z in rule.pole.at)
    return f"{rule.family.value}<Pole<{rule.pole.operand}, {int(rule.pole.quotient)}, {points}>>"
