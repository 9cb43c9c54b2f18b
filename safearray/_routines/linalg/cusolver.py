"""Linear algebra on a GPU, on raw arrays, with a NaN result wherever NumPy would raise.

CuPy drops the solvers' status codes unless it may wait, so failures are found from values.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from safearray._backends.protocol import Backend
from safearray._core.storage import wrap
from safearray._ir.dtypes import Raw
from safearray._routines.linalg.matrices import MATRIX, for_each, spoil
from safearray._status.policy import unrecorded


def cholesky(backend: Backend, a: Raw) -> Raw:
    """The lower factor. A factorisation that stopped early can leave finite numbers behind, but
    then it has a pivot that is not positive, or a row that does not square to the diagonal.
    """
    factor, matrices = wrap(backend.xp.linalg.cholesky(a), backend), wrap(a, backend)
    eps = float(np.finfo(a.dtype).eps)
    with unrecorded():  # in our own kernels, since CuPy's take subnormals for zero
        pivots, diagonal = (np.diagonal(x, 0, -2, -1).real for x in (factor, matrices))
        lengths = np.linalg.norm(factor / np.sqrt(diagonal)[..., None], axis=-1)
        sound = (pivots > 0) & (abs(lengths - 1) <= eps**0.5 / 2 + 2 * a.shape[-1] * eps)
        infinite = pivots == np.inf  # which only an infinite diagonal passes through
        kept = (sound | infinite).all(axis=-1)[..., None, None]
        result: Any = np.where(kept, factor, a.dtype.type("nan"))
    return result._data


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
