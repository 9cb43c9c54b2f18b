"""Products so large that a GPU gives them to cuBLAS, in every layout that it must then undo."""

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from tests.assertions import host, report

LENGTHS = dict(zip("abcijklm", (2, 3, 1, 70, 90, 100, 4, 5), strict=True))
SUBSCRIPTS = """
    ij,jk->ik ij,jk->ki ji,kj->ik aij,jk->aik ij,ajk->aik aij,ajk->aik aij,bjk->abik ija,jka->ika
    ijl,jlk->ik ilj,jkl->ki aij,jkb->aibk iaj,kaj->iak cij,cjk->cik iij,jk->ik ijl,jk->ik
    ij,jk,kl->il
"""
LAYOUTS = {
    "dense": lambda x: x,
    "fortran": lambda x: x.copy("F"),
    "padded": lambda x: np.concatenate([x, x], -1)[..., : x.shape[-1]],
    "reversed": lambda x: x[..., ::-1].copy()[..., ::-1],
}


def whole_numbers(labels, dtype):
    """Their sums are exact in any order."""
    shape = [LENGTHS[label] for label in labels]
    real, imag = np.random.default_rng(shape).integers(-3, 4, (2, *shape))
    return (real + 1j * imag if np.dtype(dtype).kind == "c" else real).astype(dtype)


@pytest.mark.parametrize("subscripts", SUBSCRIPTS.split())
def test_einsum(device, subscripts):
    arrays = [whole_numbers(term, "f4") for term in subscripts.partition("->")[0].split(",")]
    result = np.einsum(subscripts, *(sa.asarray(x, device=device) for x in arrays))
    np.testing.assert_array_equal(host(result), np.einsum(subscripts, *arrays, optimize=True))
    assert not result.errors


@pytest.mark.parametrize("left", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("right", LAYOUTS.values(), ids=LAYOUTS)
def test_matmul_in_any_layout(device, left, right):
    a, b = whole_numbers("ij", "f8"), whole_numbers("jk", "f8")
    result = left(sa.asarray(a, device=device)) @ right(sa.asarray(b, device=device))
    np.testing.assert_array_equal(host(result), a @ b)
    assert result.flags.c_contiguous


@pytest.mark.parametrize("dtype", ["f2", "c8", "c16", "i4"])
def test_a_stack_of_vectors_is_conjugated(device, dtype):
    a, b = whole_numbers("ij", dtype), whole_numbers("jk", dtype)
    result = np.vecmat(sa.asarray(a, device=device), sa.asarray(b, device=device))
    np.testing.assert_array_equal(host(result), np.vecmat(a, b), strict=True)


def test_each_result_is_judged_by_its_own_row_and_column(device):
    a, b = np.ones((70, 90), "f4"), np.ones((90, 100), "f4")
    a[3, 89], b[0, 5], a[7, 1], b[1, 8:10] = np.nan, np.nan, 1e30, 1e30
    a[20, 2], b[2, 40] = np.inf, 0
    x, y = sa.asarray(a, device=device), sa.asarray(b, device=device)
    assert report(x @ y) == [
        (Kind.INVALID, "matmul", 1, (20, 40)),
        (Kind.OVERFLOW, "matmul", 2, (7, 8)),
    ]
    assert [fault.index for fault in np.einsum("ij,jk->ki", x, y).errors] == [(40, 20), (8, 7)]


@pytest.mark.parametrize("shapes", ["j j", "ij j", "j jk", "aij j", "lm ml", "ij jk"])
def test_a_product_takes_one_launch_of_ours(emulator, shapes):
    a, b = (sa.asarray(whole_numbers(labels, "f4"), device="cuda") for labels in shapes.split())
    emulator.launches = 0
    a @ b
    assert (emulator.launches, emulator.waits) == (1, 0)


@pytest.mark.parametrize("shapes", ["lm mb", "ml lb"])
def test_a_small_product_of_transposes_is_in_c_order(device, shapes):
    a, b = (sa.asarray(whole_numbers(x[::-1], "f4"), device=device).T for x in shapes.split())
    assert (a @ b).flags.c_contiguous
    np.testing.assert_array_equal(host(a @ b), host(a) @ host(b))


def test_bfloat16_stays_so(device):
    dtype = pytest.importorskip("ml_dtypes").bfloat16
    a, b = whole_numbers("ij", dtype), whole_numbers("jk", dtype)
    result = np.dot(sa.asarray(a, device=device), sa.asarray(b, device=device))
    assert result.dtype == dtype
    np.testing.assert_allclose(host(result).astype("f4"), a.astype("f4") @ b.astype("f4"), atol=1)


@pytest.mark.parametrize("shape", [(2048, 2048), (1 << 18, 16)])
@pytest.mark.parametrize("device", ["cpu", "gpu"], indirect=True)
def test_a_large_matrix_and_a_vector(device, shape):
    m = np.random.default_rng(0).integers(-3, 4, shape).astype("f4")
    m[5, 7] = np.nan
    x = sa.asarray(m, device=device)
    for ours, theirs in (x @ x[0], m @ m[0]), (x[:, 1] @ x, m[:, 1] @ m):
        np.testing.assert_array_equal(host(ours), theirs)
        assert not ours.errors
