"""Multiplies matrices, or stacks of them, by calling cuBLAS, since CuPy's wrapper costs more."""

from __future__ import annotations

from collections.abc import Callable
from typing import Final, final

import numpy as np

from safearray._backends.cuda.runtime import Runtime
from safearray._backends.cuda.view import DeviceView, allocated, size_of
from safearray._backends.taping import open_taping
from safearray._ir.dtypes import Array, DType, Shape
from safearray._native import Size

_LONGEST: Final[Size] = 2**31 - 1
# The numbers of cudaDataType and cublasComputeType.
_TYPES = {"f": (0, 68), "d": (1, 70), "F": (4, 68), "D": (5, 70), "e": (2, 68), "E": (14, 68)}
_SINGLE = np.dtype(np.float32)
_DEFAULT, _DEFAULT_TENSOR_OP = -1, 99  # of cublasGemmAlgo_t


def has_gemm(dtype: DType) -> bool:
    return dtype.char in _TYPES


def leading_dimension(matrix: DeviceView, transposed: bool) -> Size:
    """Elements from one row to the next, or 0 if cuBLAS cannot read the rows as they lie."""
    columns: Size = matrix.shape[-2 if transposed else -1]
    across: Size = matrix.strides[-2 if transposed else -1]
    down: Size = matrix.strides[-1 if transposed else -2]
    if across != matrix.itemsize or down % across or not columns <= down // across <= _LONGEST:
        return 0
    return down // across


def _spacing(matrices: DeviceView, stack: Shape) -> Size:
    """Elements from one matrix to the next as they broadcast to `stack`, or -1 if that varies."""
    spacing: Size = 0
    count: Size = 1
    for axis in reversed(range(len(stack))):
        extent: Size = stack[axis]
        stride: Size = matrices.strides[axis] if matrices.shape[axis] > 1 else 0
        if count == 1:
            spacing = stride
        elif extent > 1 and stride != count * spacing:
            return -1
        count *= extent
    return -1 if spacing < 0 or spacing % matrices.itemsize else spacing // matrices.itemsize


@final
class Gemm:
    """Multiplies matrices of one dtype, or stacks of them that have one rank.

    16-bit floats give float32, since cuBLAS keeps partial sums in the result's dtype.
    """

    _runtime: Runtime
    _dtype: DType  # of the result
    _gemm: Callable[..., None]
    _gemm_of_stacks: Callable[..., None]
    _is_narrow: bool
    _type: int
    _result_type: int
    _compute_type: int
    _algorithm: int
    _scalars: Array
    _one: int  # addresses in `_scalars`
    _zero: int

    def __init__(self, runtime: Runtime, dtype: DType) -> None:
        self._type, self._compute_type = _TYPES[dtype.char]
        self._is_narrow = dtype.itemsize == 2
        # Before compute capability 8.0, TENSOR_OP lets cuBLAS round float32 factors to float16.
        is_exact: bool = runtime.capability >= 80 or dtype == np.float16
        self._algorithm = _DEFAULT_TENSOR_OP if is_exact else _DEFAULT
        dtype = _SINGLE if self._is_narrow else dtype
        self._runtime, self._dtype = runtime, dtype
        self._gemm, self._gemm_of_stacks = runtime.load_gemms()
        self._result_type = _TYPES[dtype.char][0]
        self._scalars = np.array([1, 0], dtype)
        self._one = self._scalars.ctypes.data
        self._zero = self._one + dtype.itemsize

    def is_usable(self) -> bool:
        return self._is_narrow or self._runtime.has_default_precision(self._dtype)

    def run(self, a: DeviceView, b: DeviceView, is_captured: bool) -> DeviceView | None:
        """Return `a @ b`, or None if CuPy must, as for a copy or a user's choice of precision."""
        rows: Size = a.shape[-2]
        terms: Size = a.shape[-1]
        columns: Size = b.shape[-1]
        a_rows, b_rows = leading_dimension(a, False), leading_dimension(b, False)
        a_step, b_step = a_rows or leading_dimension(a, True), b_rows or leading_dimension(b, True)
        if not a_step or not b_step or max(rows, terms, columns) > _LONGEST:
            return None
        if not self.is_usable():
            return None
        stack = tuple([max(a.shape[axis], b.shape[axis]) for axis in range(a.ndim - 2)])
        a_spacing, b_spacing, count = _spacing(a, stack), _spacing(b, stack), size_of(stack)
        if count > 1 and (is_captured or a_spacing < 0 or b_spacing < 0 or count > _LONGEST):
            return None
        layout: tuple[int, ...] = (
            not b_rows, not a_rows, columns, rows, terms, b_step, a_step,
            b_spacing, a_spacing, count,
        )  # fmt: skip
        itemsize: Size = max(a.itemsize, 4)
        product = allocated(self._runtime, self._dtype, itemsize, (*stack, rows, columns), None)
        taping = open_taping()
        if taping is not None:
            taping.steps.append(TapedProduct(self, layout, [(0, a), (1, b), (2, product)]))
        self.call(layout, a.address, b.address, product.address, is_captured)
        return product

    def call(
        self, layout: tuple[int, ...], a: Size, b: Size, product: Size, is_captured: bool
    ) -> None:
        """cuBLAS reads by columns, so it is asked for the transpose of the product."""
        flips_b, flips_a, columns, rows, terms, b_step, a_step, b_spacing, a_spacing, count = layout
        kind = self._type
        if count > 1:
            self._gemm_of_stacks(
                self._runtime.cublas_handle(), flips_b, flips_a, columns, rows, terms,
                self._one, b, kind, b_step, b_spacing, a, kind, a_step, a_spacing,
                self._zero, product, self._result_type, columns, rows * columns,
                count, self._compute_type, _DEFAULT,
            )  # fmt: skip
            return
        gemm = self._runtime.load_bare_gemm() if is_captured else self._gemm
        gemm(
            self._runtime.cublas_handle(), flips_b, flips_a, columns, rows, terms,
            self._one, b, kind, b_step, a, kind, a_step,
            self._zero, product, self._result_type, columns, self._compute_type, self._algorithm,
        )  # fmt: skip


@final
class TapedProduct:
    """A call of cuBLAS on a tape. `views` has its two factors and its result."""

    gemm: Gemm
    _layout: tuple[int, ...]
    views: list[tuple[int, DeviceView]]

    def __init__(
        self, gemm: Gemm, layout: tuple[int, ...], views: list[tuple[int, DeviceView]]
    ) -> None:
        self.gemm, self._layout, self.views = gemm, layout, views

    def run(self, a: Size, b: Size, product: Size) -> None:
        self.gemm.call(self._layout, a, b, product, False)
