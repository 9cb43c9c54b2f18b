"""Runs a program on whole arrays: step by step, or as one NumPy call where it is one."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from safearray._backends.cpu.blocks import BLOCK
from safearray._backends.cpu.flags import FLAGGED, WATCHING, quietly
from safearray._backends.cpu.tally import Finding
from safearray._backends.cpu.verdicts import is_clean, judge, mend
from safearray._ir.dtypes import Raw
from safearray._ir.program import ALWAYS, NEVER, Program, Step
from safearray._ir.rules import Family, Rule
from safearray._ir.table import CAST, WHERE


def evaluate(program: Program, inputs: Sequence[Raw]) -> tuple[list[Raw], list[Finding]]:
    """The outputs and the findings of every step. Call it with NumPy's warnings off."""
    values = list(inputs)
    found = []
    for step in program.steps:
        args = [values[arg] for arg in step.args]
        for result in _compute(program, step, args):
            if step.rule and not is_clean(step.rule, result, args):
                verdict = judge(step.rule, result, args)
                result = mend(step.rule, result, args, verdict)
                found.append((program.guard_of(step), Finding(step.check, verdict, result)))
            values.append(result)
    findings = [
        finding if guard == ALWAYS else _guarded(finding, values[guard])
        for guard, finding in found
        if guard != NEVER
    ]
    return [values[output] for output in program.outputs], findings


def _guarded(finding: Finding, guard: Raw) -> Finding:
    return finding._replace(verdict={kind: mask & guard for kind, mask in finding.verdict.items()})


def evaluate_block(program: Program, inputs: Sequence[Raw]) -> tuple[list[Raw], list[Finding]]:
    """As `evaluate`, but first hoping that NumPy's flags will show the block to be clean."""
    context = WATCHING.copy()
    outputs = context.run(_evaluate_if_clean, program, inputs)
    if outputs is None or FLAGGED in context:
        return quietly(evaluate, program, inputs)
    return outputs, []


def _evaluate_if_clean(program: Program, inputs: Sequence[Raw]) -> list[Raw] | None:
    values: list[Raw] = list(inputs)
    for step, rule, spent in _schedule(program):
        args = [values[arg] for arg in step.args]
        results = _compute(program, step, args)
        if rule and not all(is_clean(rule, result, args) for result in results):
            return None
        values += results
        for value in spent:  # so that the next step reuses memory that is still in the cache
            values[value] = None
    return [values[output] for output in program.outputs]


@functools.lru_cache(1024)
def _schedule(program: Program) -> list[tuple[Step, Rule | None, list[int]]]:
    """Each step, its rule unless flags cover it, and the values that no later step reads."""
    needed, schedule = set(program.outputs), []
    for step in reversed(program.steps):
        spent = [value for value in (*step.args, *step.results) if value not in needed]
        needed.update(step.args)
        schedule.append((step, None if trusts_flags(program, step) else step.rule, spent))
    return schedule[::-1]


def block_size(program: Program) -> int:
    """Judging a block keeps all of its intermediates, so a long program takes smaller ones."""
    return max(1024, BLOCK // (1 + len(program.steps) // 8))


def _compute(program: Program, step: Step, args: Sequence[Raw]) -> Sequence[Raw]:
    if step.op is CAST:
        return [args[0].astype(program.dtypes[step.results[0]], copy=False)]
    results = _function(step)(*args)
    return results if len(step.results) > 1 else [results]


def _function(step: Step) -> Any:
    return _integer_power if step.rule and step.rule.family is Family.EXPONENT else step.op.function


def _integer_power(base: Raw, exponent: Raw, **options: Any) -> Raw:
    """NumPy would raise at a negative exponent. The rule mends those elements afterwards."""
    if exponent.size and exponent.min() < 0:
        exponent = np.maximum(exponent, 0)
    return np.power(base, exponent, **options)


def trusts_flags(program: Program, step: Step) -> bool:
    """Whether NumPy's status flags see every fault of a step. It emulates the 16-bit floats."""
    dtype = program.dtypes[step.args[0]]
    return dtype.kind in step.op.flags and dtype != np.float16


class Shortcut(NamedTuple):
    """A program that is one NumPy call, and a cheap proof that a run of it was clean."""

    function: Callable[..., Any]
    rule: Rule | None
    by_flags: bool

    def attempt(self, inputs: Sequence[Raw], options: dict[str, Any]) -> tuple[Any, bool]:
        """What the call returns, and whether it certainly made no fault."""
        function, rule, by_flags = self
        context = WATCHING.copy()
        results = context.run(function, *inputs, **options)
        if rule is None:
            return results, True
        if by_flags:
            return results, FLAGGED not in context
        each = results if isinstance(results, tuple) else [results]
        return results, all(quietly(is_clean, rule, result, inputs) for result in each)


@functools.lru_cache(4096)
def find_shortcut(program: Program) -> Shortcut | None:
    """None unless the program is a lone cast, or a ufunc after casts that cannot fault."""
    if not program.outputs or program.guards is not None:
        return None
    if not program.steps or (len(program.steps) == 1 and program.steps[0].op is CAST):
        rule = program.steps[0].rule if program.steps else None
        return Shortcut(functools.partial(_cast, program.output_dtypes[0]), rule, False)
    *casts, last = program.steps
    ufunc = last.op.function
    if any(step.op is not CAST or step.rule for step in casts):
        return None
    if last.op is WHERE:
        return Shortcut(functools.partial(_where, program.output_dtypes[0]), None, False)
    if not isinstance(ufunc, np.ufunc):
        return None
    loop = tuple(program.dtypes[value] for value in last.args + last.results)
    inputs = program.dtypes[: program.inputs]
    by_flags = trusts_flags(program, last)
    if casts and last.op.integer and not by_flags and loop[0].kind in "iu":
        return None  # these rules read the operands, which they need in the loop's dtype
    with contextlib.suppress(TypeError):
        if ufunc.resolve_dtypes(inputs + (None,) * ufunc.nout) == loop:
            return Shortcut(_function(last), last.rule, by_flags)
    return Shortcut(functools.partial(ufunc, signature=loop, casting="unsafe"), last.rule, by_flags)


def _cast(dtype: Any, source: Raw, out: Any = None, where: Any = True, order: Any = "K") -> Raw:
    if out is None:
        return source.astype(dtype, order=order)
    # NumPy reads what it has just written where two vectors overlap with different steps.
    if (
        out[0].ndim == 1
        and source.strides != out[0].strides
        and np.may_share_memory(source, out[0])
    ):
        source = source.copy()
    np.copyto(out[0], source, casting="unsafe", where=where)
    return out[0]


def _where(dtype: Any, condition: Raw, x: Raw, y: Raw, **options: Any) -> Raw:
    chosen: Raw = np.where(condition, x, y)
    return _cast(dtype, chosen, **options) if options or chosen.dtype != dtype else chosen
