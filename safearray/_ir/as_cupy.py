"""Programs for a checked CuPy program, which must get CuPy's bits and not NumPy's.

The commonest ufuncs have ops that follow CuPy. It runs the others itself, and a *verdict*, a
program that computes nothing, then applies the op's rule to the operands and to CuPy's result.
"""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from safearray._ir.dtypes import BOOL, DType, is_inexact, kind_of
from safearray._ir.lowering import lower_call
from safearray._ir.program import Builder, Program
from safearray._ir.rules import Family, Rule, cast_rule
from safearray._ir.table import CLIP, OPS, REAL_PART, WHERE, Op
from safearray._status.fault import Kind

_REAL_FUNCTIONS = """
    power cbrt hypot exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan arctan2
    sinh cosh tanh arcsinh arccosh arctanh deg2rad rad2deg
"""
# Both tables list ops by the kinds of dtype for which our kernels give CuPy's bits.
# The ops in the first have a function of their own in `include/as_cupy.cuh`.
_WITH_OWN_FORMULAS = {
    "biufc": "add multiply absolute",
    "iufc": "subtract square",
    "fc": "divide exp",
    "iuf": "floor_divide remainder sign",
    "biuf": "maximum minimum fmax fmin clip",
    "iu": "left_shift right_shift",
    "f": _REAL_FUNCTIONS,
}
# CuPy computes these ops as NumPy does, except that it flushes subnormal numbers to zero.
_AS_IN_NUMPY = {
    "biufc": "where",
    "iufc": "negative conjugate",
    "biuf": "equal not_equal less less_equal greater greater_equal",
    "biu": "bitwise_and bitwise_or bitwise_xor invert",
    "b": "logical_and logical_or logical_xor logical_not",
    "f": "sqrt reciprocal fabs rint floor ceil trunc isnan isinf isfinite",
}
# These are too long or too rare for every program to compile them with the rest.
_OFF_THE_MENU = frozenset(
    f"{_REAL_FUNCTIONS} exp sign fabs fmax fmin left_shift right_shift".split()
)
# These ufuncs of CuPy's own give a NaN or an Inf only where they are given one.
_HARMLESS = "angle", "angle_deg", "nan_to_num_"
OWN_FORMULAS = frozenset(" ".join(_WITH_OWN_FORMULAS.values()).split())
_KINDS = {
    name: kinds
    for table in (_WITH_OWN_FORMULAS, _AS_IN_NUMPY)
    for kinds, names in table.items()
    for name in names.split()
}
NUMPYS_OPS = {op.name: op for op in (*OPS.values(), CLIP, WHERE)}
FOLLOWING = {name: dataclasses.replace(NUMPYS_OPS[name], follows_cupy=True) for name in _KINDS}
# CuPy has its own types for the 16-bit floats, which round in other places than ours.
PLAIN_DTYPES = frozenset(map(np.dtype, "?bBhHiIlLqQfdFD"))
_INDEX = np.dtype(np.int64)


def given(*operands: object) -> None:
    """Names the op `GIVEN`, which computes nothing: its result is the program's last input."""


GIVEN = Op(given, follows_cupy=True)
_SAME = Op(np.positive, follows_cupy=True)


@functools.cache
def computing_in(op: Op, dtype: DType) -> Op:
    """An op of `FOLLOWING`, for calls that have this ``dtype=``."""
    return dataclasses.replace(op, signature=(dtype,) * op.function.nargs)


def follows_in(op: Op, loop: Sequence[DType], given: Sequence[DType | type]) -> bool:
    """Whether an op of `FOLLOWING` gives CuPy's bits for operands that are cast to `loop`.

    `given` has each operand's dtype before the cast, or its type if it is a Python number.
    """
    operands = set(loop[op.function is np.where :])
    if len(operands) > 1 or not operands <= PLAIN_DTYPES or loop[-1].kind not in _KINDS[op.name]:
        return False
    # A cast that can fault is left to a verdict, which has the operands as they were given.
    if op.signature and not all(np.can_cast(x, loop[-1]) for x in given if type(x) is not type):
        return False
    return loop[-1].kind != "c" or _contracts_as_usual(op, loop[-1], given)


def _contracts_as_usual(op: Op, dtype: DType, given: Sequence[DType | type]) -> bool:
    """Whether NVRTC fuses the same product of a complex formula into an FMA as with no casts."""
    is_complex = [np.dtype(each).kind == "c" for each in given]
    is_cast = [isinstance(each, np.dtype) and each != dtype for each in given]
    if op.function is np.divide and is_complex[-1] and not is_complex[0]:
        return False
    has_products = op.function in (np.multiply, np.divide)
    return not (has_products and any(map(bool.__and__, is_complex, is_cast)))


@functools.cache
def lower_copy(source: DType, target: DType) -> Program:
    builder = Builder([source])
    return builder.finish([builder.compute(_SAME, [builder.cast(0, target)], target)])


@functools.cache
def simple_programs(loop: DType) -> tuple[Program, ...]:
    """The programs of one short step whose operands have this dtype, but for a condition."""
    programs = [lower_copy(loop, loop)] if loop in PLAIN_DTYPES else []
    for name, op in FOLLOWING.items():
        if programs and loop.kind in _KINDS[name] and name not in _OFF_THE_MENU:
            types = (BOOL, loop, loop) if op.function is np.where else (loop,) * op.function.nin
            programs.append(lower_call(op, types).program)
    return tuple(programs)


@functools.cache
def lower_verdict(name: str, operands: tuple[DType, ...], result: DType) -> Program | None:
    """Build a program that judges a ufunc's result, or return None if the call cannot fault.

    Its inputs are the ufunc's operands and then its result.
    """
    op, builder = NUMPYS_OPS.get(name), Builder([*operands, result])
    args = list(range(len(operands)))
    is_complex = any(kind_of(each) == "c" for each in (*operands, result))
    rule: Rule | None
    if name == "cast":
        source = np.finfo(operands[0]).dtype if is_complex and result.kind != "c" else operands[0]
        if source != operands[0]:
            args = [builder.compute(REAL_PART, args, source)]
        rule = cast_rule(source, result)
    elif op is None:
        can_fault = is_inexact(result) and name not in _HARMLESS
        rule = Rule(Family.COMPLEX if is_complex else Family.REAL) if can_fault else None
    elif is_inexact(result):
        rule = op.rule([np.dtype(complex) if is_complex else result])
    else:
        rule = None if any(map(is_inexact, operands)) else op.rule([result])
        args = [builder.cast(arg, result) for arg in args] if rule else args
    if rule is None:
        return None
    # A slot has room for two operands.
    builder.shown = tuple(args) if len(args) <= 2 else ()
    builder.step(GIVEN, args, [result], rule, name)
    return builder.finish([])


@functools.cache
def lower_bounds(name: str, index: DType) -> Program:
    """Build a program that checks an index (input 0) against its axis's length (input 1)."""
    builder = Builder([index, _INDEX])
    wide = builder.cast(0, _INDEX)
    is_low = builder.test(np.less, wide, builder.compute(OPS[np.negative], [1], _INDEX))
    is_outside = builder.test(np.logical_or, is_low, builder.test(np.greater_equal, wide, 1))
    builder.flag(is_outside, Kind.OUT_OF_BOUNDS, name, (wide, 1))
    return builder.finish([])


def without_checks(program: Program) -> Program:
    steps = tuple(step._replace(rule=None, optional=None, check=-1) for step in program.steps)
    return dataclasses.replace(program, steps=steps, checks=())
