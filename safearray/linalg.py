"""The array API's linear algebra extension, and the rest of `numpy.linalg`."""

import numpy.linalg as _linalg
from numpy.linalg import LinAlgError

from safearray._namespace.linalg import eig, eigvals, pinv
from safearray._namespace.wrappers import checked as _checked

# fmt: off
__all__ = [
    "LinAlgError", "cholesky", "cond", "cross", "det", "diagonal", "eig", "eigh", "eigvals",
    "eigvalsh", "inv", "lstsq", "matmul", "matrix_norm", "matrix_power", "matrix_rank",
    "matrix_transpose", "multi_dot", "norm", "outer", "pinv", "qr", "slogdet", "solve", "svd",
    "svdvals", "tensordot", "tensorinv", "tensorsolve", "trace", "vecdot", "vector_norm",
]
# fmt: on

cholesky = _checked(_linalg.cholesky)
cond = _checked(_linalg.cond)
cross = _checked(_linalg.cross)
det = _checked(_linalg.det)
diagonal = _checked(_linalg.diagonal)
eigh = _checked(_linalg.eigh)
eigvalsh = _checked(_linalg.eigvalsh)
inv = _checked(_linalg.inv)
lstsq = _checked(_linalg.lstsq)
matmul = _checked(_linalg.matmul)
matrix_norm = _checked(_linalg.matrix_norm)
matrix_power = _checked(_linalg.matrix_power)
matrix_rank = _checked(_linalg.matrix_rank)
matrix_transpose = _checked(_linalg.matrix_transpose)
multi_dot = _checked(_linalg.multi_dot)
norm = _checked(_linalg.norm)
outer = _checked(_linalg.outer)
qr = _checked(_linalg.qr)
slogdet = _checked(_linalg.slogdet)
solve = _checked(_linalg.solve)
svd = _checked(_linalg.svd)
svdvals = _checked(_linalg.svdvals)
tensordot = _checked(_linalg.tensordot)
tensorinv = _checked(_linalg.tensorinv)
tensorsolve = _checked(_linalg.tensorsolve)
trace = _checked(_linalg.trace)
vecdot = _checked(_linalg.vecdot)
vector_norm = _checked(_linalg.vector_norm)
