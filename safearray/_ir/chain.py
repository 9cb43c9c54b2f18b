"""A reduction or an accumulation whose order matters, so that each step waits for the last."""

import functools
from typing import NamedTuple

import numpy as np

from safearray._ir.dtypes import BOOL, DType
from safearray._ir.program import Builder, Program
from safearray._ir.recipes import shielded, widened
from safearray._ir.table import Op


class Chain(NamedTuple):
    """Its operands are the elements, then the initial value and the mask if it has them."""

    name: str
    op: Op
    step: Program  # from the running result and an element to the next running result
    dtype: DType  # of the result
    cumulative: bool  # every running result is kept

    @property
    def accumulator(self) -> DType:
        return self.step.dtypes[0]


@functools.cache
def lower_chain(op: Op, method: str, dtype: DType, element: DType) -> Chain:
    name = f"{op.name}.{method}"
    # A neighbour in a wider dtype would round back to where it started.
    running, operand = (
        each if op.function is np.nextafter else widened(each) for each in (dtype, element)
    )
    builder = Builder([running, element])
    step = builder.finish(builder.call(op, [0, 1], [running, operand, running], name))
    return Chain(name, op, step, dtype, method == "accumulate")


@functools.cache
def lower_masked_cast(source: DType, target: DType) -> Program:
    """A cast of the first input that cannot fault where the second is false."""
    builder = Builder([source, BOOL])
    return builder.finish([builder.cast(shielded(builder, 0, [1]), target)])
