"""Linear algebra on a GPU, on raw arrays, with a NaN result wherever NumPy would raise.

CuPy drops the solvers' status codes unless it may wait, so failures are found from values.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from safearray._backends.protocol import Backend
from safearray._ir.dtypes import BOOL, DType, Raw
from safearray._ir.lowering import lower_cast
from safearray._ir.program import Builder, Program
from safearray._ir.recipes import ZERO_UNLESS
from safearray._ir.reduction import Parameters, Reducer, Reduction
from safearray._ir.table import OPS, WHERE
from safearray._routines.linalg.matrices import MATRIX, for_each, spoil

_FROM_TRUE = Parameters(np.True_, np.True_)


def solve(backend: Backend, a: Raw, b: Raw) -> tuple[Raw, Raw]:
    """The solutions, and `b` with zeros for a singular matrix, which a NaN in it must not excuse.

    The stacks have one dtype and broadcast.
    """
    if a.ndim == b.ndim == 2 and b.size:
        factors, x = (backend.expose(backend.copy(backend.adopt(each), "F")) for each in (a, b))
        backend.solve_in_place(factors, x)
        pivots = backend.strided(backend.adopt(factors), a.shape[:1], (sum(factors.strides),))
        regular = backend.reduce(_lower_regular(a.dtype), [pivots], (0,), _FROM_TRUE)[0]
    else:
        x, regular = _solve_stacks(backend.xp, a, b)
    (x, b), _ = backend.elementwise(
        _lower_spoiling(a.dtype), [regular, x, b, a.dtype.type("nan")], order="C"
    )
    return x, b


def _solve_stacks(xp: Any, a: Raw, b: Raw) -> tuple[Raw, Raw]:
    """CuPy keeps these factors to itself, so an extra column of zeros tells a singular matrix.

    Its solution is exactly zero, unless a pivot is too, which gives 0/0.
    """
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    extended = xp.zeros((*stack, b.shape[-2], b.shape[-1] + 1), b.dtype)
    extended[..., :-1] = b
    if not extended.size:
        return extended[..., :-1], np.True_
    x = xp.linalg.solve(xp.broadcast_to(a, stack + a.shape[-2:]), extended)
    singular = xp.isnan(x[..., -1]).any(axis=-1) & xp.isfinite(a).all(axis=MATRIX)
    return x[..., :-1], for_each(~singular, x)


@functools.cache
def _lower_regular(dtype: DType) -> Reduction:
    """Whether no pivot is zero."""
    return Reduction("", Reducer.FOLD, OPS[np.minimum], lower_cast(dtype, BOOL), BOOL)


@functools.cache
def _lower_spoiling(dtype: DType) -> Program:
    """From whether the matrix is regular, the solution, the right-hand side and NaN."""
    builder = Builder([BOOL, dtype, dtype, dtype])
    x = builder.step(WHERE, [0, 1, 3], [dtype], None, "")
    return builder.finish([*x, *builder.step(ZERO_UNLESS, [2, 0], [dtype], None, "")])


def invert(backend: Backend, a: Raw) -> Raw:
    return solve(backend, a, backend.xp.eye(a.shape[-1], dtype=a.dtype))[0]


def cholesky(xp: Any, a: Raw) -> Raw:
    """The lower factor. A factorisation that stopped early can leave finite numbers behind, but
    then it has a pivot that is not positive, or a row that does not square to the diagonal.
    """
    factor = xp.linalg.cholesky(a)
    pivots, diagonal = (xp.diagonal(x, 0, -2, -1).real for x in (factor, a))
    lengths = xp.square(abs(factor) / xp.sqrt(diagonal)[..., None]).sum(axis=-1)
    eps = float(np.finfo(a.dtype).eps)
    sound = (pivots > 0) & (abs(lengths - 1) <= eps**0.5 + 4 * a.shape[-1] * eps)
    infinite = xp.isposinf(pivots)  # which only an infinite diagonal passes through
    return spoil(xp, ~(sound | infinite).all(axis=-1), factor)


def iterate(xp: Any, solver: Callable[..., Any], a: Raw, /, *args: Any) -> Any:
    """Call a solver that need not converge on a NaN or an Inf, without showing it any."""
    failed = ~xp.isfinite(a).all(axis=MATRIX)
    results = solver(xp.where(for_each(failed, a), a.dtype.type(0), a), *args)
    if isinstance(results, tuple):
        return tuple(spoil(xp, failed, result) for result in results)
    return spoil(xp, failed, results)


def svd(xp: Any, a: Raw, full: bool, vectors: bool, hermitian: bool = False) -> Any:
    if hermitian:  # of which NumPy reads the lower triangle
        below = xp.tril(a, -1)
        a = xp.tril(a) + below.swapaxes(-1, -2).conj()
    return iterate(xp, xp.linalg.svd, a, bool(full), bool(vectors))


def pseudo_inverse(xp: Any, a: Raw, rcond: Raw, hermitian: bool) -> Raw:
    u, s, vh = svd(xp, a.conj(), False, True, hermitian)
    inverted = xp.where(s > rcond[..., None] * s[..., :1], 1 / s, 0)
    return xp.matmul(vh.swapaxes(-1, -2), inverted[..., None] * u.swapaxes(-1, -2))


def least_squares(xp: Any, a: Raw, b: Raw, rcond: float) -> tuple[Raw, Raw, Raw]:
    """The solution for each column of `b`, the rank and the singular values."""
    u, s, vh = svd(xp, a, False, True)
    if not 0 < rcond < 1:  # as LAPACK has it
        rcond = float(np.finfo(s.dtype).epsneg)
    kept = s > rcond * s[:1]
    projected = xp.where(kept, 1 / s, 0)[:, None] * xp.matmul(u.conj().T, b)
    return xp.matmul(vh.conj().T, projected), kept.sum(dtype=np.int32), s


def residuals(xp: Any, a: Raw, b: Raw, x: Raw, rank: Raw) -> Raw:
    """There are none unless the system is overdetermined and of full rank, so this can wait."""
    rows, columns = a.shape
    if rows <= columns or int(rank) != columns:
        return xp.zeros(0, x.real.dtype)
    return xp.square(abs(b - xp.matmul(a, x))).sum(axis=0)
