"""Reductions and `ufunc.at` in a fused function."""

import tracemalloc

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from safearray._ir.recipes import RECIPES
from tests.assertions import assert_clean, report
from tests.fuse.support import assert_fused_equals_eager

RNG = np.random.default_rng(1)
# Small whole numbers and their quotients by powers of two add up exactly in any order.
A = RNG.integers(1, 9, (3, 200, 70)).astype("float64")
B = RNG.choice([1.0, 2.0, -4.0], A.shape)
B[1, 150, 7] = B[2, 3, 9] = 0
A[2, 3, 9] = 0


@pytest.mark.parametrize("name", RECIPES)
def test_every_reduction(device, name):
    def function(a, b):
        return getattr(np, name)(a / b, axis=2 if "prod" in name else 1)

    ulps = 200 if name.endswith(("var", "std", "prod", "mean")) else 0
    assert Kind.INVALID in assert_fused_equals_eager(device, function, A, B, ulps=ulps).errors


@pytest.mark.parametrize("name", ["sum", "var", "argmax"])
@pytest.mark.parametrize("axis", [None, 0, -1])
def test_other_axes(device, name, axis):
    def function(a, b, axis):
        return getattr(a * b, name)(axis=axis, keepdims=True)

    assert_fused_equals_eager(device, function, A.T, B.T, axis, ulps=200 * (name == "var"))


REDUCTIONS = {
    "two axes": lambda a, b: ((a - b) ** 2 / b).sum(axis=(0, 2)),
    "overflows itself": lambda a, b: np.sum(a * 1e307, axis=2),
    "where and initial": lambda a, b: np.max(a / b, axis=0, where=a > 2, initial=1),
    "dtype": lambda a, b: np.sum(a / b, axis=0, dtype="int8"),
    "of a ufunc": lambda a, b: np.logical_and.reduce(a / b > 0),
    "of a smaller step": lambda a, b: np.min(a + 1 / b[1:2]),
    "in the middle": lambda a, b: np.log(a / b - np.max(a / b, axis=2, keepdims=True)),
    "beside its own input": lambda a, b: (lambda q: (q, np.sqrt(q).max(), b.sum()))(a / b),
    "of nothing": lambda a, b: np.mean(a[:0] / b[:0], axis=0),
}


@pytest.mark.parametrize("function", REDUCTIONS.values(), ids=REDUCTIONS)
def test_forms_of_reduction(device, function):
    assert_fused_equals_eager(device, function, A, B)


def two_scatters(out, index, a, b):
    old = out.max()
    np.add.at(out, index, a / b)
    np.maximum.at(out, -index, old * a)
    return out


SCATTERS = {
    "elements": lambda out, index, a, b: np.add.at(out, index, a / b),
    "compare and swap": lambda out, index, a, b: np.divide.at(out, index, (b + 4) / (b + 4)),
    "smaller updates": lambda out, index, a, b: np.subtract.at(out, index, 1 / b[1:2, 150:151]),
    "a scalar": lambda out, index, a, b: np.add.at(out, index, 1),
    "unary": lambda out, index, a, b: np.negative.at(out, index),
    "a computed index": lambda out, index, a, b: np.add.at(out, (a / b).astype("int64"), a),
    "two": two_scatters,
}


@pytest.mark.parametrize("function", SCATTERS.values(), ids=SCATTERS)
def test_scatter(device, function):
    index = np.arange(A.size).reshape(A.shape) % 50
    index[1, 150, 7] = index[2, 100, 1] = 50
    assert_fused_equals_eager(device, function, np.ones(50), index, A, B)


def test_scatter_of_rows_and_pairs(device):
    def function(rows, cells, i, j, a, b):
        np.add.at(rows, i, a / b)
        np.add.at(cells, (i[:, None], j), np.sqrt(b * b * np.sign(b)))

    i, j = np.arange(200) % 11, np.arange(70) % 4
    a, b = (x[1].astype("float32") for x in (A, B))
    rows, cells = np.zeros((10, 70), "float32"), np.zeros((11, 3), "float32")
    assert_fused_equals_eager(device, function, rows, cells, i, j, a, b)


def test_a_scatter_reads_the_old_values_of_updated_arguments(device):
    def function(out, index, a):
        update = 2 * a
        a += out
        np.add.at(out, index, update + 0)

    assert_fused_equals_eager(device, function, np.ones(3), np.array([2, 2, 0]), np.arange(3.0))


def test_divide_and_scatter_is_one_kernel(emulator):
    out, index, a = (sa.asarray(x, device="cuda") for x in ([0.0, 0.0], [1, 1], [2.0, 4.0]))
    sa.fuse(lambda out, index, a, b: np.add.at(out, index, b / a))(out, index, a, 1)
    assert (emulator.launches, emulator.waits) == (1, 0)
    assert_clean(out, [0, 0.75])


def test_a_skipped_update_keeps_the_fault_in_its_value(device):
    out, index, a = (sa.asarray(x, device=device) for x in ([0.0], [0, 5], [1.0, 0.0]))
    sa.fuse(lambda out, index, a: np.add.at(out, index, 1 / a))(out, index, a)
    assert report(out) == [
        (Kind.DIVIDE_BY_ZERO, "divide", 1, (1,)),
        (Kind.OUT_OF_BOUNDS, "add.at", 1, (1,)),
    ]


@pytest.mark.parametrize(
    "function",
    [
        lambda out, index, a: np.multiply(a, np.log(a) / (a + 1), out=a),
        lambda out, index, a: np.sum((a - 1) ** 2 / a),
        lambda out, index, a: np.var(1 / a),
        lambda out, index, a: np.argmin(1 / a),
        lambda out, index, a: np.add.at(out, index, 1 / a),
    ],
    ids=["update", "sum", "var", "argmin", "add.at"],
)
def test_the_cpu_makes_no_full_size_temporary(function):
    a = np.arange(2e6)
    args = sa.asarray(np.zeros(10)), sa.asarray(np.ones(a.size, "int64")), sa.asarray(a)
    tracemalloc.start()
    try:
        sa.fuse(function)(*args)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < a.nbytes / 3


@pytest.mark.parametrize(("source", "target"), [("f4", "f8"), ("f8", "f4")])
def test_a_reduction_into_another_dtype(device, source, target):
    def function(a, out):
        np.sum(a, axis=0, out=out)

    assert_fused_equals_eager(device, function, np.full((2, 3), 3e38, source), np.ones(3, target))
