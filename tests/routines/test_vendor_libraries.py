"""Where CuPy's or NVIDIA's own routines would flush, round or alias, the results are NumPy's."""

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from tests.assertions import assert_clean, host, report
from tests.backends.cuda.support import on_cuda, on_gpu


@on_gpu
@pytest.mark.parametrize(
    "product",
    [
        np.matmul,
        lambda a, b: a[:, ::2] @ b[::2, ::2],
        lambda a, b: a[None] @ np.stack([b, b]),
        lambda a, b: np.einsum("ij,jk,k->ik", a, b, b[0], optimize=True),
        lambda a, b: np.tensordot(a, b, 1),
    ],
    ids=["matmul", "strided", "stacked", "einsum", "tensordot"],
)
def test_float16_products_accumulate_in_float32(device, product):
    rows = sa.asarray(np.repeat(np.float16([8, -8]), 1 << 19), device=device)
    result = product(np.tile(rows, (32, 1)), sa.ones((1 << 20, 32), "float16", device=device))
    assert not result.errors and not result.any()


@on_cuda
@pytest.mark.parametrize("shape", [(2, 1 << 18), (96, 1 << 15)], ids=["deep", "by tensor cores"])
def test_partial_sums_beyond_float16_do_not_overflow(device, shape):
    count, terms = shape
    rows = np.tile(np.repeat(np.float16([4096, -4096]), terms // 2), (count, 1))
    product = sa.asarray(rows, device=device) @ sa.ones((terms, count), "float16", device=device)
    assert_clean(product, np.zeros((count, count), "float16"))


@pytest.mark.parametrize("diagonal", [np.float32([1e-38, 1, 1e38]), np.array([1e-308, 1, 1e308])])
def test_cholesky_of_a_wide_range_is_clean(device, diagonal):
    for matrix in np.diag(diagonal), np.stack([np.diag(diagonal)] * 2):
        factor = np.linalg.cholesky(sa.asarray(matrix, device=device))
        assert not factor.errors
        np.testing.assert_allclose(host(factor), np.sqrt(matrix), rtol=1e-6)


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("subscripts", ["i,i->i", "i,j->i", "i,j,j->i", "i,i,i"])
def test_einsum_keeps_subnormals(device, subscripts, optimize):
    arrays = [np.full(4, 1e-40, "f4"), *[np.ones(4, "f4")] * subscripts.count(",")]
    ours = [sa.asarray(x, device=device) for x in arrays]
    assert_clean(np.einsum(subscripts, *ours, optimize=optimize), np.einsum(subscripts, *arrays))


@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)]),
        ("iij,jk,m->ki", [(2, 2, 3), (1, 4), (5,)]),
        ("...j,jk,...k", [(2, 1, 3), (3, 4), (5, 4)]),
        ("ij,k,->", [(2, 3), (4,), ()]),
    ],
)
@pytest.mark.parametrize("dtypes", [("int8", "int64"), ("float16", "float16"), ("bool", "bool")])
def test_einsum_in_steps(device, subscripts, shapes, dtypes):
    random = np.random.default_rng(0)
    highest = 100 if dtypes[0] == "int8" else 3
    arrays = [
        np.asarray(random.integers(0, highest, shape), dtypes[place > 0])
        for place, shape in enumerate(shapes)
    ]
    optimize = device != "cpu"  # NumPy's own steps can wrap around
    got = np.einsum(subscripts, *[sa.asarray(x, device=device) for x in arrays], optimize=optimize)
    assert_clean(got, np.einsum(subscripts, *arrays))


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("subscripts", ["ij,ij->ij", "ij,jk->ik", "ij->i", "ij,ij,ij->j"])
def test_an_einsum_of_empty_arrays_has_its_own_register(device, subscripts, optimize):
    x = sa.ones((0, 0), device=device)
    result = np.einsum(subscripts, *[x] * (1 + subscripts.count(",")), optimize=optimize)
    result += sa.ones((), device=device) / 0
    assert Kind.DIVIDE_BY_ZERO in result.errors and not x.errors


@pytest.mark.parametrize("value", [2.0, 2 + 1j])
@pytest.mark.parametrize("options", [{}, {"left": -1, "right": -2}, {"period": 3.0}])
def test_interp_with_one_node_and_a_nan(device, value, options):
    arrays = np.array([np.nan, 0, 1, 2]), np.ones(1), np.array([value])
    got = np.interp(*[sa.asarray(x, device=device) for x in arrays], **options)
    expected = np.interp(*arrays, **options)
    np.testing.assert_array_equal(host(got), expected, strict=True)
    assert not got.errors


# Of two stacks of matrices, which cuBLAS can read as they lie in only some of these.
STACKED_PRODUCTS = """
a @ b
a.mT @ b
a[:, :, 1:, :-3] @ b[:, :, 3:].mT.mT
a[:1] @ b
a[:, :1] @ b
a[0, 0] @ b
a[::-1, ::-1] @ b
a.swapaxes(0, 1) @ b.swapaxes(0, 1).mT
a[:, ::2, :, ::2] @ b[:, 1:, ::2]
np.broadcast_to(a[0, 0], a.shape) @ b
np.einsum("pqij,pqkj->pqik", a, b)
"""


@pytest.mark.parametrize("dtype", "fD")
@pytest.mark.parametrize("product", STACKED_PRODUCTS.strip().splitlines())
def test_stacks_of_large_matrices_in_any_layout(device, product, dtype):
    plain = np.random.default_rng(0).integers(-9, 9, (2, 2, 3, 72, 72)).astype(dtype)
    a, b = sa.asarray(plain, device=device)
    expected = eval(product, {"np": np, "a": plain[0], "b": plain[1]})
    assert_clean(eval(product, {"np": np, "a": a, "b": b}), expected)


@pytest.mark.parametrize("dtype", "fF")
def test_a_stack_keeps_all_its_digits(device, dtype):
    plain = np.full((4, 128, 128), 1 + 2.0**-20, dtype)
    identities = np.tile(np.eye(128, dtype=dtype), (4, 1, 1))
    assert_clean(sa.asarray(plain, device=device) @ sa.asarray(identities, device=device), plain)


def test_a_fault_in_a_stack_of_large_matrices_has_its_place(device):
    plain = np.ones((5, 64, 64), "f4")
    plain[1, 0, 0], plain[3, 2, 2] = np.nan, 1e30
    stack = sa.asarray(plain, device=device)
    assert report(stack @ stack) == [(Kind.OVERFLOW, "matmul", 1, (3, 2, 2))]
