"""Turns eager operations into programs, with NumPy's own type resolution."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from safearray._ir.dtypes import BOOL, DType, native, require_supported
from safearray._ir.program import Builder, Program
from safearray._ir.rules import Family, Rule
from safearray._ir.table import CAST, Op
from safearray._status.origin import Name

# An operand's dtype, or `int`, `float` or `complex` for a Python scalar, which adapts to the rest.
OperandType = DType | type
# A ufunc's `signature=` argument.
Signature = tuple[Any, ...] | str | None


class LoweredCall(NamedTuple):
    """A resolved ufunc call."""

    program: Program
    # The Python and NumPy scalars to convert on the host first: position and dtype.
    scalars: tuple[tuple[int, DType], ...]


class HostScalar(NamedTuple):
    """The type of a NumPy scalar: it promotes as its dtype, but is converted on the host."""

    dtype: DType


def resolve_loop(
    op: Op,
    types: tuple[OperandType, ...],
    outs: tuple[DType | None, ...] | None = None,
    signature: Signature = None,
    casting: str = "same_kind",
) -> tuple[DType, ...]:
    """Return the dtypes in which NumPy runs `op`: its operands', then its results'."""
    loop: tuple[DType, ...]
    if op.function is np.where:
        common = np.result_type(*(kind() if isinstance(kind, type) else kind for kind in types[1:]))
        loop = (BOOL, *[native(common)] * 3)
    else:
        signature = signature or op.signature
        options = {"signature": signature} if signature else {}
        outs = outs or (None,) * op.function.nout
        if casting == "equiv":  # under which `resolve_dtypes` crashes on a Python scalar
            options = {"signature": resolve_loop(op, types, outs, signature, "safe")}
            types = tuple(map(np.dtype, types))
        loop = op.function.resolve_dtypes(types + outs, casting=casting, **options)
    for dtype in loop:
        require_supported(dtype)
    return loop


@functools.cache
def lower_call(
    op: Op,
    types: tuple[OperandType | HostScalar, ...],
    outs: tuple[DType | None, ...] | None = None,
    signature: Signature = None,
    casting: str = "same_kind",
) -> LoweredCall:
    """Resolve a ufunc call, raising what NumPy raises for dtypes that do not fit."""
    promoted = tuple(kind.dtype if isinstance(kind, HostScalar) else kind for kind in types)
    loop = resolve_loop(op, promoted, outs, signature, casting)
    outs = outs or (None,) * (len(loop) - len(types))
    inputs = [kind if isinstance(kind, np.dtype) else loop[i] for i, kind in enumerate(types)]
    builder = Builder(inputs)
    results = builder.call(op, range(len(types)), loop, op.label)
    outputs = [
        result if dtype is None else builder.cast(result, dtype, op.label)
        for result, dtype in zip(results, outs, strict=True)
    ]
    scalars = tuple((i, loop[i]) for i, kind in enumerate(types) if not isinstance(kind, np.dtype))
    return LoweredCall(builder.finish(outputs), scalars)


@functools.cache
def lower_cast(source: DType, target: DType) -> Program:
    builder = Builder([source])
    return builder.finish([builder.cast(0, target)])


@functools.cache
def lower_scan(dtype: DType) -> Program:
    """Build a program with no output that counts the NaN and Inf in its input."""
    builder = Builder([dtype])
    builder.step(CAST, [0], [dtype], Rule(Family.FOUND), "check_numerics")
    return builder.finish([])


@functools.cache
def lower_part(part: Callable[..., Any], dtype: DType) -> Program:
    """Build a program that takes `part`, `np.real` or `np.imag`, of complex numbers."""
    builder = Builder([dtype])
    return builder.finish([builder.compute(Op(part), [0], np.finfo(dtype).dtype)])


class Update(NamedTuple):
    """What a scatter does to a cell. The program's inputs are the cell, then any operand."""

    name: Name
    op: Op | None  # None assigns
    program: Program
    # If given, the scatter's values are this program's inputs, and the operand is its output.
    source: Program | None = None
    audit: "Update | None" = None  # a second pass over the values, to find duplicate indices
    only_reads: bool = False  # true for an audit, which writes nothing
    is_ordered: bool = False  # a cell's updates must come in the order of the index


@functools.cache
def lower_update(op: Op | None, target: DType, *operand: DType) -> Update:
    """Build the update of `op.at`, or of an assignment. Each result is cast to the cell's dtype."""
    builder = Builder([target, *operand])
    if op is None:
        return Update("setitem", None, builder.finish([builder.cast(1, target)]))
    name, builder.shown = f"{op.name}.at", (0, 1)[: 1 + len(operand)]
    loop = op.function.resolve_dtypes((*map(native, (target, *operand)), None), casting="unsafe")
    (result,) = builder.call(op, range(1 + len(operand)), loop, name, cast_name=name)
    return Update(name, op, builder.finish([builder.cast(result, target, name)]))
