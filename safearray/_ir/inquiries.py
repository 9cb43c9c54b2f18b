"""The programs that look into a library's result on a GPU, and the sums that stand in for one."""

import dataclasses
import functools

import numpy as np

from safearray._ir.dtypes import BOOL, DType, is_inexact
from safearray._ir.lowering import lower_judgement
from safearray._ir.program import Builder, Program
from safearray._ir.reduction import Reducer, Reduction, lower_witness
from safearray._ir.rules import Family
from safearray._ir.table import CAST, OPS, WITNESS

_SINGLE = np.dtype(np.float32)


def _gated(program: Program) -> Program:
    """The same program with the gate as a further input, for which its other values make room."""
    gate = program.inputs

    def shifted(values: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(value + (value >= gate) for value in values)

    return dataclasses.replace(
        program,
        inputs=gate + 1,
        dtypes=(*program.dtypes[:gate], _SINGLE, *program.dtypes[gate:]),
        steps=tuple(
            step._replace(args=shifted(step.args), results=shifted(step.results))
            for step in program.steps
        ),
        outputs=shifted(program.outputs),
        gated=True,
    )


@functools.cache
def lower_gated_witness(dtype: DType) -> Reduction:
    reduction = lower_witness(dtype)
    return reduction._replace(program=_gated(reduction.program))


@functools.cache
def lower_gated_judgement(family: Family, name: str, *dtypes: DType) -> Program:
    return _gated(lower_judgement(family, name, *dtypes))


@functools.cache
def lower_scaled_witness(dtype: DType) -> Reduction:
    """The witness of an array times a scalar, which tells whether any element is large."""
    builder = Builder([dtype, dtype])
    scaled = builder.step(OPS[np.multiply], [0, 1], [dtype], None, "")
    part = builder.step(WITNESS, scaled, [_SINGLE], None, "")
    return lower_witness(dtype)._replace(program=builder.finish(part))


@functools.cache
def lower_sum_of_products(dtype: DType, conjugate: bool, masked: bool) -> Reduction:
    """Of two arrays, the first perhaps conjugated, where a third is true if there is one."""
    builder = Builder([dtype, dtype] + [BOOL] * masked)
    wide = _SINGLE if is_inexact(dtype) and dtype.itemsize < _SINGLE.itemsize else dtype
    factors = [0, 1]
    if wide != dtype:
        factors = [builder.step(CAST, [factor], [wide], None, "")[0] for factor in factors]
    if conjugate and dtype.kind == "c":
        (factors[0],) = builder.step(OPS[np.conjugate], factors[:1], [wide], None, "")
    product = builder.step(OPS[np.multiply], factors, [wide], None, "")
    program = builder.finish([*product, *[2] * masked])
    return Reduction("", Reducer.FOLD, OPS[np.add], program, dtype)
