"""Matrix products, einsum and convolution."""

import numpy as np

from tests.routines.harness import Case, flags, floats, integers
from tests.samples import BFLOAT16

TOLERANCES = {"f2": 4e-3, "f4": 1e-5, "c8": 1e-5, "c16": 1e-12} | dict.fromkeys(BFLOAT16, 3e-2)


def close(function, /, *args, **kwargs):
    return Case(function, *args, **kwargs).expect(rtol=1e-12)


def refused(error, function, /, *args, **kwargs):
    return Case(function, *args, **kwargs).expect(raises=error)


A, B, V, STACK = floats(2, 3), floats(3, 4), floats(3), floats(5, 2, 3)
Z, W = floats(2, 3, dtype="c16"), floats(3, dtype="c16")

CASES = [
    close(np.matmul, A, B),
    close(np.matmul, V, B),
    close(np.matmul, A, V),
    close(np.matmul, V, V),
    close(np.matmul, STACK, B),
    close(np.matmul, STACK, V),
    close(np.matmul, V, floats(5, 3, 2)),
    close(np.matmul, floats(4, 1, 2, 3), floats(5, 3, 2)),
    close(np.matmul, floats(5, 1, 3), floats(3, 1)),
    close(np.matmul, np.asfortranarray(STACK), B.tolist()),
    close(np.matmul, floats(2, 0), floats(0, 3)),
    close(np.matmul, floats(0), floats(0)),
    close(np.matmul, floats(0, 2, 3), B),
    close(np.matmul, A, B, out=np.zeros((2, 4))),
    close(np.matmul, A, B, out=np.zeros((3, 2, 4))),
    close(np.matmul, A.T, B.T, axes=[(1, 0), (1, 0), (1, 0)]),
    close(np.matmul, A, B, order="F"),
    close(np.matmul, integers(2, 3), B),
    Case(np.matmul, A, B, dtype="f4").expect(rtol=1e-5),
    Case(np.matmul, integers(2, 3, dtype="i2"), integers(3, 2, dtype="u1")),
    Case(np.matmul, flags(4, 3), flags(3, 5)),
    Case(np.matmul, flags(6), flags(6)).expect(emulated=False),
    refused(ValueError, np.matmul, A, A),
    refused(ValueError, np.matmul, floats(1), V),
    refused(ValueError, np.matmul, A, 2.0),
    refused(ValueError, np.matmul, STACK, floats(4, 3, 2)),
    refused(ValueError, np.matmul, A, floats(3, 1), out=np.zeros((2, 4))),
    refused(ValueError, np.matmul, A, B, axes=[(0, 1), (0, 1)]),
    refused(TypeError, np.matmul, A, B, out=np.zeros((2, 4), int)),
    refused(TypeError, np.matmul, A, B, axis=0),
    close(np.linalg.matmul, A, B),
    close(np.vecdot, A, V),
    close(np.vecdot, Z, W),
    close(np.vecdot, A, A, axis=0),
    close(np.vecdot, A, A, axis=0, keepdims=True),
    refused(ValueError, np.vecdot, A, B, axes=[0, 0]),
    close(np.vecdot, A, A.T, axes=[1, 0]),
    close(np.linalg.vecdot, A, A, axis=0),
    *(
        [
            close(np.matvec, STACK, V),
            close(np.matvec, Z, W),
            close(np.vecmat, A, B),
            close(np.vecmat, W, Z.T),
            refused(ValueError, np.matvec, V, V),
        ]
        if hasattr(np, "matvec")
        else []
    ),
    close(np.dot, A, B),
    close(np.dot, V, V),
    close(np.dot, STACK, floats(2, 3, 4)),
    close(np.dot, STACK, V),
    close(np.dot, A, 2),
    close(np.dot, floats(), floats()),
    close(np.dot, integers(2, 3), B),
    close(np.dot, floats(2, 0), floats(0, 3)),
    close(np.dot, A, B, out=np.zeros((2, 4))),
    Case(np.dot, integers(3), integers(3)),
    refused(ValueError, np.dot, A, A),
    refused(ValueError, np.dot, A, B, out=np.zeros((2, 4), "f4")),
    close(np.inner, STACK, A),
    close(np.inner, 2.0, A),
    close(np.vdot, Z, A.T),
    refused(ValueError, np.vdot, A, V),
    close(np.tensordot, STACK, A),
    close(np.tensordot, A, A),
    close(np.tensordot, A, V, 0),
    close(np.tensordot, STACK, floats(3, 4, 5), ([0, -1], [2, 0])),
    refused(ValueError, np.tensordot, A, B),
    close(np.linalg.tensordot, A, B, axes=1),
    close(np.linalg.multi_dot, [A, B]),
    close(np.linalg.multi_dot, [A, B, floats(4, 6), floats(6, 1)]),
    close(np.linalg.multi_dot, [V, B, B.T, V]),
    close(np.linalg.multi_dot, [A, integers(3, 4), floats(4)]),
    refused(ValueError, np.linalg.multi_dot, [A]),
    refused(np.linalg.LinAlgError, np.linalg.multi_dot, [A, V, V]),
    close(np.einsum, "ij,jk", A, B),
    close(np.einsum, "...j, jk -> k...", STACK, B),
    close(np.einsum, "ij,jk,lk->il", A, B, B, optimize=True),
    close(np.einsum, "ij,ij->ij", A, A[:1]),
    close(np.einsum, "ii", floats(3, 3)),
    close(np.einsum, "ii->i", floats(3, 3)),
    close(np.einsum, "ji", A),
    close(np.einsum, A, [0, 1], V, [1], [0]),
    close(np.einsum, "ij,jk", floats(0, 3), B),
    close(np.einsum, "ij,j", integers(2, 3), V, out=np.zeros(2)),
    Case(np.einsum, "i,i", integers(3), integers(3), dtype=float),
    refused(ValueError, np.einsum, "ij,jk", A, A),
    refused(ValueError, np.einsum, "i", A),
    refused(TypeError, np.einsum, "i,i", V, V, dtype="f4"),
    Case(np.einsum_path, "ij,jk,lk->il", A, B, B),
    close(np.convolve, 2.0, V),
    Case(np.convolve, integers(6), integers(3)),
    close(np.correlate, W, floats(5, dtype="c16"), "same"),
    refused(ValueError, np.convolve, V, floats(0)),
    refused(ValueError, np.convolve, A, V),
    refused(ValueError, np.correlate, V, V, "all"),
]
CASES += [
    close(function, floats(m), floats(n), mode)
    for function in (np.convolve, np.correlate)
    for mode in ("full", "same", "valid")
    for m, n in ((7, 4), (4, 7), (3, 6), (4, 4))
]
CASES += [
    Case(function, floats(*a, dtype=dtype), floats(*b, dtype=dtype)).expect(
        rtol=rtol, atol=rtol, emulated=False
    )
    for dtype, rtol in TOLERANCES.items()
    for function, a, b in (
        (np.matmul, (4, 2, 3), (4, 3, 5)),
        (np.dot, (2, 3), (3, 5)),
        (np.vecdot, (2, 3), (3,)),
        (np.vdot, (3,), (3,)),
        (np.convolve, (6,), (3,)),
    )
]
