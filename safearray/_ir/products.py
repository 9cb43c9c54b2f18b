"""The sums of products that a GPU computes and judges in one kernel of ours."""

import functools

import numpy as np

from safearray._ir.dtypes import DType, is_inexact
from safearray._ir.program import Builder
from safearray._ir.reduction import Reducer, Reduction
from safearray._ir.table import CAST, OPS, Op

_SINGLE = np.dtype(np.float32)


@functools.cache
def lower_products(name: str, dtype: DType, count: int, conjugate: bool) -> Reduction:
    """Of `count` factors, the first perhaps conjugated."""
    builder = Builder([dtype] * count)
    wide = _SINGLE if is_inexact(dtype) and dtype.itemsize < _SINGLE.itemsize else dtype
    product, *others = [
        factor if wide == dtype else builder.step(CAST, [factor], [wide], None, "")[0]
        for factor in range(count)
    ]
    if conjugate and dtype.kind == "c":
        (product,) = builder.step(OPS[np.conjugate], [product], [wide], None, "")
    for factor in others:
        (product,) = builder.step(OPS[np.multiply], [product, factor], [wide], None, "")
    program = builder.finish([product])
    return Reduction(name, Reducer.PRODUCTS, OPS[np.add], program, dtype)


@functools.cache
def lower_length(name: str, dtype: DType) -> Reduction:
    """The Euclidean norm, in single or double precision."""
    builder, real = Builder([dtype]), np.finfo(dtype).dtype
    parts = [0]
    if dtype.kind == "c":
        parts = [builder.step(Op(part), [0], [real], None, "")[0] for part in (np.real, np.imag)]
    squares = [builder.step(OPS[np.square], [part], [real], None, "")[0] for part in parts]
    total = builder.step(OPS[np.add], squares, [real], None, "") if len(parts) > 1 else squares
    return Reduction(name, Reducer.LENGTH, OPS[np.add], builder.finish(total), real)
