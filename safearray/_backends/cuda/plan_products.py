"""Sums of products: by one kernel that also judges them, or as matrices where cuBLAS is faster."""

from typing import Final, final

from safearray._backends.cuda.cublas import Gemm, has_gemm, leading_dimension
from safearray._backends.cuda.geometry import broadcast_shape
from safearray._backends.cuda.launcher import Launcher
from safearray._backends.cuda.runtime import Runtime
from safearray._backends.cuda.view import DeviceView, adopted, size_of
from safearray._backends.protocol import Backend, Outcome, ProductsPlan, ReducePlan, outcome
from safearray._ir.dtypes import DType, Shape, View
from safearray._ir.products import lower_products
from safearray._ir.recipes import default_parameters
from safearray._ir.reduction import Parameters
from safearray._ir.rules import Family
from safearray._ir.witness import Witness
from safearray._native import Size
from safearray._status.history import CLEAN

# Up to so many multiplications, our kernel is done before a second launch could start.
_FEW_TERMS: Final[Size] = 1 << 19
_FEW_ELEMENTS: Final[Size] = 1 << 22  # the same, for a matrix and a vector
_DEEP: Final[Size] = 1024  # see `_is_deep`


@final
class CudaProductsPlan(ProductsPlan):
    _runtime: Runtime
    _name: str
    _launcher: Launcher
    _conjugates: bool
    _kernel: ReducePlan
    _parameters: Parameters
    _gemm: Gemm | None

    def __init__(
        self,
        backend: Backend,
        launcher: Launcher,
        name: str,
        dtype: DType,
        count: Size,
        conjugate: bool,
    ) -> None:
        self.backend, self._name, self.dtype = backend, name, dtype
        self._launcher, self._runtime = launcher, launcher.runtime
        self._conjugates, self._gemm = conjugate and dtype.kind == "c", None
        reduction = lower_products(name, dtype, count, conjugate)
        self._kernel = backend.reduce_plan(reduction)
        self._parameters = default_parameters(reduction.op, reduction.accumulator)

    def run(self, factors: list[View], depth: Size) -> Outcome:
        shape = broadcast_shape(factors)
        outer: Size = len(shape) - depth
        if len(factors) == 2 and size_of(shape) > _FEW_TERMS:
            with self.backend.current():
                result = self._as_matrices(factors[0], factors[1], shape, outer)
            if result is not None:
                if not self.backend.may_be_faulty(result):
                    return outcome(result, CLEAN)
                witnesses = [Witness(factor, depth) for factor in factors]
                return outcome(
                    result, self.backend.judge(result, witnesses, Family.SUM, self._name)
                )
        return self._kernel.run(factors, tuple(range(outer, len(shape))), self._parameters)

    def _as_matrices(
        self, a: DeviceView, b: DeviceView, shape: Shape, outer: Size
    ) -> DeviceView | None:
        """Compute the sums as a product of matrices, or return None if our kernel is better."""
        of_a: list[int] = []
        of_b: list[int] = []
        for axis in range(outer):
            if a.shape[axis] != b.shape[axis]:
                (of_a if a.shape[axis] > 1 else of_b).append(axis)
        if a.shape[outer:] != b.shape[outer:] or size_of(shape[outer:]) < 2:
            return None
        if not of_a:
            return self._with_vector(b, a, shape, outer)
        if not of_b:
            return self._with_vector(a, b, shape, outer)
        if self._conjugates:
            a = adopted(self._runtime, a.array().conj())
        if of_a[-1] > of_b[-1]:
            a, b, of_a, of_b = b, a, of_b, of_a
        # Where the factors' own axes alternate, the earlier ones become those of a stack.
        columns = [axis for axis in of_b if axis > of_a[-1]]
        before = of_b[-len(columns) - 1] if columns != of_b else -1
        rows = [axis for axis in of_a if axis > before]
        stack = [axis for axis in range(outer) if axis not in rows and axis not in columns]
        terms = list(range(outer, len(shape)))
        if size_of(tuple([shape[axis] for axis in stack])) == 1:
            left, right = self._grouped(a, [rows, terms]), self._grouped(b, [terms, columns])
        else:
            singly = [[axis] for axis in stack]
            left = self._grouped(a, [*singly, rows, terms])
            right = self._grouped(b, [*singly, terms, columns])
        product = self._multiply(left, right)
        if product is None:
            return None
        order = stack + rows + columns
        product = product.reshape(tuple([shape[axis] for axis in order]))
        if order == sorted(order):
            return product
        return product.transpose([order.index(axis) for axis in range(outer)])

    def _with_vector(
        self, matrix: DeviceView, vector: DeviceView, shape: Shape, outer: Size
    ) -> DeviceView | None:
        """Multiply by cuBLAS, or return None if our kernel is as fast, as on a small matrix."""
        if len(shape) != 2 or outer != 1 or vector.shape[0] != 1 or matrix.size < _FEW_ELEMENTS:
            return None
        if self._conjugates or not has_gemm(self.dtype) or matrix.itemsize == 2:
            return None
        step: Size = vector.strides[1]
        product = self._by_gemm(matrix, vector.derived((shape[1], 1), (step, vector.itemsize), 0))
        return None if product is None else product.reshape(shape[:1])

    def _grouped(self, view: DeviceView, groups: list[list[int]]) -> DeviceView:
        """Merge each group of axes into one, copying if need be. Any other axes have length 1."""
        extents, strides = [], []
        extent: Size
        stride: Size
        for group in groups:
            extent, stride = 1, view.itemsize
            for axis in group:
                if view.shape[axis] == 1:
                    continue
                if extent > 1 and stride != view.shape[axis] * view.strides[axis]:
                    return self._grouped(self._reordered(view, groups), groups)
                extent, stride = extent * view.shape[axis], view.strides[axis]
            extents.append(extent)
            strides.append(stride)
        return view.derived(tuple(extents), tuple(strides), 0)

    def _reordered(self, view: DeviceView, groups: list[list[int]]) -> DeviceView:
        """A copy whose axes lie in memory as the groups list them."""
        order = [axis for group in groups for axis in group]
        order += [axis for axis in range(view.ndim) if axis not in order]
        copy: DeviceView = self.backend.copy(view.transpose(order), "C")
        return copy.transpose([order.index(axis) for axis in range(view.ndim)])

    def _by_gemm(self, a: DeviceView, b: DeviceView) -> DeviceView | None:
        gemm: Gemm | None = self._gemm
        if gemm is None:
            gemm = self._gemm = Gemm(self._runtime, self.dtype)
        return gemm.run(a, b, self._launcher.is_recording())

    def _multiply(self, a: DeviceView, b: DeviceView) -> DeviceView | None:
        """Return `a @ b`, or None if that needs CuPy's `matmul` during a capture."""
        product: DeviceView | None = None
        if a.itemsize == 2 and has_gemm(self.dtype) and _is_deep(a, b):
            a, b = self._widened(a), self._widened(b)
        elif (a.ndim == 2 or a.itemsize > 2) and has_gemm(self.dtype):
            if a.itemsize == 2:  # which CuPy must not get, unless as a stack
                a, b = self._readable(a), self._readable(b)
            product = self._by_gemm(a, b)
        if product is not None and a.itemsize > 2:
            return product
        if product is None and self._launcher.is_recording():
            return None
        matmul = self._runtime.xp.matmul
        array = matmul(a.array(), b.array()) if product is None else product.array()
        return adopted(self._runtime, array.astype(self.dtype, copy=False))

    def _widened(self, matrix: DeviceView) -> DeviceView:
        return adopted(self._runtime, matrix.array().astype("float32"))

    def _readable(self, matrix: DeviceView) -> DeviceView:
        if leading_dimension(matrix, False) or leading_dimension(matrix, True):
            return matrix
        copy: DeviceView = self.backend.copy(matrix, "C")
        return copy


def _is_deep(a: DeviceView, b: DeviceView) -> bool:
    """Whether the sums are so long that 16-bit factors should be widened, to avoid tensor cores.

    Those can get a sum of 2^20 whole numbers wrong, and such a product is bound by memory anyway.
    """
    return a.ndim == 2 and a.shape[1] > _DEEP * max(a.shape[0], b.shape[1])
