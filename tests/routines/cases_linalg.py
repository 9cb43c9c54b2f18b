"""numpy.linalg, apart from its products."""

import numpy as np
from numpy import linalg
from numpy.linalg import LinAlgError

from tests.routines.cases_products import refused
from tests.routines.harness import ITERATING, Case, floats, integers


def close(function, /, *args, **kwargs):
    return Case(function, *args, **kwargs).expect(rtol=1e-9)


def positive(*shape, dtype=float):
    a = floats(*shape, dtype=dtype)
    return a @ a.conj().mT + np.eye(shape[-1], dtype=dtype)


def same_sizes(got, expected):
    """Factors are unique only up to the sign of each vector."""
    for ours, theirs in zip(got, expected, strict=True):
        np.testing.assert_allclose(abs(ours), abs(theirs), atol=1e-8)


def same_eigenvalues(got, expected):
    np.testing.assert_allclose(np.sort_complex(got.round(8)), np.sort_complex(expected.round(8)))


def same_eigenpairs(got, expected):
    same_eigenvalues(got.eigenvalues, expected.eigenvalues)
    values, vectors = got
    np.testing.assert_allclose(SPIRAL @ vectors, vectors * values, atol=1e-9)
    np.testing.assert_allclose(linalg.norm(vectors, axis=0), 1)


A, STACK, TALL, V = floats(3, 3), floats(2, 3, 3), floats(5, 3), floats(3)
Z, WHOLE = floats(3, 3, dtype="c16"), np.array([[2, 1], [1, 3]])
SPIRAL = np.array([[1.0, -2, 0], [2, 1, 1], [0, 0, 3]])  # its eigenvalues are not all real
FLAT = np.outer([1.0, 2, 3, 4], [1, 2, 4])

CASES = [
    close(linalg.solve, A, V),
    close(linalg.solve, STACK, V),
    close(linalg.solve, STACK, floats(3, 4)),
    close(linalg.solve, A, floats(2, 3, 1)),
    close(linalg.solve, WHOLE, [1, 2]),
    close(linalg.solve, A, floats(3, 0)),
    close(linalg.solve, floats(0, 0), floats(0)),
    refused(ValueError, linalg.solve, A, floats(4)),
    refused(LinAlgError, linalg.solve, TALL, V),
    close(linalg.inv, A),
    close(linalg.inv, STACK),
    close(linalg.inv, WHOLE),
    close(linalg.inv, floats(0, 2, 2)),
    refused(LinAlgError, linalg.inv, V),
    refused(TypeError, linalg.inv, A.astype("f2")),
    close(linalg.tensorsolve, floats(2, 3, 6), floats(2, 3)),
    close(linalg.tensorsolve, floats(6, 2, 3), floats(2, 3), axes=[0]),
    refused(LinAlgError, linalg.tensorsolve, TALL, floats(5)),
    close(linalg.tensorinv, floats(2, 3, 6)),
    refused(ValueError, linalg.tensorinv, A, 0),
    *(close(linalg.matrix_power, STACK, n) for n in (0, 1, 5, -1, -2)),
    Case(linalg.matrix_power, WHOLE, 4),
    refused(TypeError, linalg.matrix_power, A, 1.5),
    close(linalg.pinv, TALL),
    close(linalg.pinv, FLAT, 1e-10),
    close(linalg.pinv, STACK, rtol=np.array([0.5, 1e-3])),
    close(linalg.pinv, Z[:2], rtol=None),
    close(linalg.pinv, A, hermitian=True),
    close(linalg.pinv, floats(0, 3)),
    refused(ValueError, linalg.pinv, A, 0.1, rtol=0.1),
    close(linalg.lstsq, TALL, floats(5)).expect(waits=True),
    close(linalg.lstsq, TALL, floats(5, 2)).expect(waits=True),
    close(linalg.lstsq, FLAT, integers(4), 1e-10).expect(waits=True),
    close(linalg.lstsq, TALL.T, V),
    close(linalg.lstsq, TALL.T, V, np.array(1e-10)).expect(waits=True),
    refused(LinAlgError, linalg.lstsq, TALL, V),
    close(linalg.cholesky, positive(3, 3)),
    close(linalg.cholesky, np.tril(positive(2, 40, 40))),
    close(linalg.cholesky, np.triu(positive(3, 3, dtype="c16")), upper=True),
    close(linalg.cholesky, WHOLE),
    refused(LinAlgError, linalg.cholesky, TALL),
    Case(linalg.qr, TALL).expect(compare=same_sizes),
    Case(linalg.qr, STACK, "complete").expect(compare=same_sizes),
    Case(linalg.qr, TALL, "r").expect(compare=same_sizes),
    Case(linalg.qr, TALL, "raw").expect(compare=same_sizes),
    refused(ValueError, linalg.qr, TALL, "q"),
    Case(linalg.svd, TALL, full_matrices=False).expect(compare=same_sizes),
    Case(linalg.svd, STACK).expect(compare=same_sizes),
    Case(linalg.svd, A, hermitian=True).expect(compare=same_sizes),
    close(linalg.svd, TALL, compute_uv=False),
    close(linalg.svd, floats(0, 2)),
    refused(LinAlgError, linalg.svd, V),
    close(linalg.svdvals, STACK),
    Case(linalg.eig, SPIRAL).expect(compare=same_eigenpairs),
    Case(linalg.eigvals, SPIRAL).expect(compare=same_eigenvalues),
    refused(LinAlgError, linalg.eig, TALL),
    Case(linalg.eigh, A).expect(compare=same_sizes),
    Case(linalg.eigh, STACK, "u").expect(compare=same_sizes),
    close(linalg.eigvalsh, A, UPLO="U"),
    refused(ValueError, linalg.eigh, A, "X"),
    close(linalg.det, A),
    close(linalg.det, STACK),
    close(linalg.det, WHOLE),
    close(linalg.det, floats(0, 0)),
    close(linalg.slogdet, STACK),
    close(linalg.slogdet, Z),
    close(linalg.norm, STACK),
    close(linalg.norm, floats()),
    close(linalg.norm, integers(4), keepdims=True),
    close(linalg.norm, floats(0), np.inf),
    *(close(linalg.norm, TALL, order, 1) for order in (None, 0, 1, 3, -1, np.inf, -np.inf)),
    *(close(linalg.norm, TALL, order) for order in ("fro", 1, -np.inf)),
    *(close(linalg.norm, TALL, order).expect(waits=True) for order in ("nuc", 2, -2)),
    *(close(linalg.norm, STACK, order, (2, 0), True) for order in (None, 1)),
    close(linalg.norm, STACK, 2, (2, 0), True).expect(waits=True),
    close(linalg.matrix_norm, STACK, ord=2).expect(waits=True),
    refused(ValueError, linalg.norm, V, "fro"),
    refused(ValueError, linalg.norm, STACK, 2),
    refused(np.exceptions.AxisError, linalg.norm, V, axis=1),
    close(linalg.matrix_norm, STACK, ord=1, keepdims=True),
    close(linalg.vector_norm, STACK),
    close(linalg.vector_norm, STACK, axis=(0, 2), ord=1, keepdims=True),
    *(close(linalg.cond, STACK, order) for order in (1, "fro")),
    *(close(linalg.cond, STACK, order).expect(waits=True) for order in (None, -2, "nuc")),
    close(linalg.cond, TALL).expect(waits=True),
    refused(LinAlgError, linalg.cond, TALL, 1),
    refused(LinAlgError, linalg.cond, floats(0, 0)),
    Case(linalg.matrix_rank, STACK),
    Case(linalg.matrix_rank, FLAT, 1e-9),
    Case(linalg.matrix_rank, STACK, rtol=np.array([0.5, 1e-3])),
    Case(linalg.matrix_rank, A, hermitian=True),
    Case(linalg.matrix_rank, V),
    refused(ValueError, linalg.matrix_rank, A, 1, rtol=1),
]
CASES += [
    Case(function, positive(*shape, dtype=dtype)).expect(
        rtol=1e-3, emulated=False, waits=function in (*ITERATING, linalg.cond)
    )
    for dtype in ("f4", "c8")
    for shape in ((4, 4), (2, 4, 4))
    for function in (
        *(linalg.inv, linalg.pinv, linalg.cholesky, linalg.svdvals, linalg.eigvalsh),
        *(linalg.det, linalg.norm, linalg.cond, linalg.matrix_rank),
    )
]
