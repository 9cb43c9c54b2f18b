"""Programs that also look for the kinds of fault that are recorded only on request."""

import dataclasses
import functools

import numpy as np

from safearray._ir.dtypes import BOOL, DType, is_inexact, limits, native, smallest
from safearray._ir.lowering import Update, lower_cast
from safearray._ir.program import Builder, Program, Step
from safearray._ir.rules import Family, Rule
from safearray._ir.table import CAST, OPS, VANISHING, WRAPPING
from safearray._status.fault import Kind

_DOUBLE = np.dtype(np.float64)


@functools.cache
def detecting(program: Program, kinds: Kind, spared: tuple[Family, ...] = ()) -> Program:
    """Return a program that also checks for `kinds`, or the same one if no step can make them."""
    rules = [_optional_rule(program, step) for step in program.steps]
    rules = [x if x and x.kind in kinds and x.family not in spared else None for x in rules]
    if not any(rules):
        return program
    pairs = zip(program.steps, rules, strict=True)
    steps = tuple(step._replace(optional=rule) for step, rule in pairs)
    builder = Builder(program.dtypes[: program.inputs])
    extended = dataclasses.replace(program, steps=steps)
    return builder.finish(builder.inline(extended, range(program.inputs)))


def noting_wraparound(program: Program) -> Program:
    """Add checks for wraparound, which a checked CuPy program's report notes even unasked.

    A shift is left alone, as on the CPU, since it usually drops bits on purpose.
    """
    return detecting(program, Kind.WRAPAROUND, (Family.LEFT_SHIFT, Family.RIGHT_SHIFT))


def _optional_rule(program: Program, step: Step) -> Rule | None:
    source, result = program.dtypes[step.args[0]], program.dtypes[step.results[0]]
    if is_inexact(source) and is_inexact(result):
        is_narrowed = step.op is CAST and smallest(source) < smallest(result)
        vanishes = is_narrowed or step.op.function in VANISHING
        return Rule(Family.VANISHING, kind=Kind.UNDERFLOW) if vanishes else None
    if source.kind not in "iu" or result.kind not in "iu":
        return None
    family = WRAPPING.get(step.op.function)
    if step.rule and step.rule.family is family:  # scalars already report it, as an overflow
        return None
    if step.op is CAST:
        (low, high), (lowest, highest) = limits(source), limits(result)
        family = Family.NARROWING if low < lowest or high > highest else None
    return family and Rule(family, kind=Kind.WRAPAROUND)


@functools.cache
def detecting_update(update: Update, kinds: Kind) -> Update:
    is_audited = update.op is None and Kind.DUPLICATE_INDEX in kinds
    audit = lower_audit(*update.program.dtypes[:2]) if is_audited else None
    return update._replace(program=detecting(update.program, kinds), audit=audit)


def _unchecked_cast(builder: Builder, value: int, dtype: DType) -> int:
    for step in (program := lower_cast(builder.dtype(value), dtype)).steps:
        value = builder.compute(step.op, [value], program.dtypes[step.results[0]])
    return value


@functools.cache
def lower_audit(target: DType, source: DType) -> Update:
    """Build a pass that runs after an assignment, and flags each value that its cell lacks."""
    builder = Builder([target, source])
    value = _unchecked_cast(builder, 1, target)
    lost = builder.test(np.not_equal, 0, value)
    if is_inexact(target):
        numbers = [builder.test(np.equal, each, each) for each in (0, value)]
        lost = builder.test(np.logical_and, lost, builder.test(np.logical_or, *numbers))
    builder.flag(lost, Kind.DUPLICATE_INDEX, "setitem", (0, value))
    return Update("setitem", None, builder.finish([0]), only_reads=True)


@functools.cache
def lower_masks(name: str, kinds: tuple[Kind, ...]) -> Program:
    """Build a program that takes a mask for each kind, and records the kind where it is true."""
    builder = Builder([BOOL] * len(kinds))
    for mask, kind in enumerate(kinds):
        builder.flag(mask, kind, name, ())
    return builder.finish([])


@functools.cache
def lower_shadow_test(name: str, dtype: DType) -> Program:
    """Build a program that flags wraparound where an integer result is far from its shadow.

    The inputs are the result, the same computed in float64, and the least gap that is a fault.
    """
    builder = Builder([dtype, _DOUBLE, _DOUBLE])
    gap = builder.compute(OPS[np.subtract], [builder.cast(0, _DOUBLE), 1], _DOUBLE)
    gap = builder.compute(OPS[np.absolute], [gap], _DOUBLE)
    builder.flag(builder.test(np.greater_equal, gap, 2), Kind.WRAPAROUND, name, ())
    return builder.finish([])


@functools.cache
def lower_zero_test(name: str, dtype: DType) -> Program:
    """Build a program that flags underflow where a result is 0 but input 1 says it is not."""
    builder = Builder([dtype, BOOL])
    is_zero = builder.test(np.logical_not, builder.cast(0, BOOL))
    builder.flag(builder.test(np.logical_and, is_zero, 1), Kind.UNDERFLOW, name, ())
    return builder.finish([])


@functools.cache
def lower_range_test(dtype: DType, low: DType | None, high: DType | None) -> Program:
    """Build `check_range`. The inputs are the values, then whichever bounds are given."""
    bounds = [(np.greater_equal, low), (np.less_equal, high)]
    given = [(ufunc, native(bound)) for ufunc, bound in bounds if bound is not None]
    builder = Builder([dtype, *[bound for _, bound in given]])
    tests: list[int] = []
    for value, (ufunc, bound) in enumerate(given, 1):
        loop = ufunc.resolve_dtypes((native(dtype), bound, None))
        tests += builder.call(OPS[ufunc], [0, value], loop, "")
    inside = builder.test(np.logical_and, *tests) if len(tests) > 1 else tests[0]
    builder.flag(builder.test(np.logical_not, inside), Kind.OUT_OF_RANGE, "check_range", (0,))
    return builder.finish([])
