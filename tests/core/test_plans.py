"""A cached plan serves every value, size and control, and each spelling of a call does the same."""

import contextlib
import itertools
import operator
import tracemalloc
from math import inf, nan

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from tests.assertions import host
from tests.samples import special_values

CONTROLS = [
    sa.ignore,  # first, since nothing learnt under it may hide a later fault
    contextlib.nullcontext,
    sa.strict,
    lambda: sa.strict(Kind.OVERFLOW),
    lambda: np.errstate(all="raise"),
]
SCALARS = [2, 0, -1, 300, 2**53 + 1, 2**64, 10**400, 1.5, 0.0, -0.0, 1e-50, 1e300, inf, nan]
SCALARS += [np.float32(0), np.float64(1e300), np.int64(-1)]

DTYPES = ["float32", "int8", "uint64", "float16", "complex64"]
each_dtype = pytest.mark.parametrize(
    ("device", "dtype"),
    [("emulated", "float32"), *itertools.product(["cpu", "gpu"], DTYPES)],
    indirect=["device"],
)


def described(x):
    if not isinstance(x, sa.SafeArray):
        return x
    faults = [(f.kind, f.op, f.count, f.index, f.filename) for f in x.errors]
    return x.dtype, x.shape, repr(host(x).tolist()), faults


def outcome(function, operands, control):
    """The result or the type of error, the operands afterwards, and what a watch saw."""
    with sa.watch() as watch, control():
        try:
            result = function(*operands)
        except (ArithmeticError, IndexError, TypeError, ValueError) as error:
            result = type(error)
    return [*map(described, (result, *operands))], [(f.kind, f.count) for f in watch.errors]


def assert_alike(device, plain, spelt_out, cases):
    """Arrays among the cases are copied to `device`, and each in turn is given a history."""
    history = sa.check_numerics(sa.full(1, nan))._storage.history

    def placed(case, marked):
        operands = [
            sa.asarray(x, device=device, copy=True) if type(x) is np.ndarray else x for x in case
        ]
        for x in operands[marked : marked + 1]:
            if isinstance(x, sa.SafeArray):
                x._storage.add(history)
        return operands

    for case, control in itertools.product(cases, CONTROLS):
        for marked in range(len(case) + 1):
            expected = outcome(spelt_out, placed(case, marked), control)
            assert outcome(plain, placed(case, marked), control) == expected, case


def arrays(dtype, device):
    """Clean, faulty, 0-d and empty. The CPU also holds the other byte order."""
    special = special_values(dtype)
    found = [np.full_like(special, 2), special, np.zeros((), dtype), special[:0]]
    return [*found, special.astype(special.dtype.newbyteorder())] if device == "cpu" else found


def pairs(dtype, device):
    each = arrays(dtype, device)
    # The kernels for other scalars and shapes are tested elsewhere, and are slow to build.
    if device != "cpu":
        return [*itertools.product(each[:2], [*each[:2], *SCALARS[:-2]])]
    return [*itertools.product(each, each), *itertools.product(each[:2], SCALARS)]


def with_a_keyword(ufunc):
    """The keyword changes nothing, but has the call's options read."""
    return lambda *operands: ufunc(*operands, subok=True)


@each_dtype
def test_one_operand(device, dtype):
    cases = [[x] for x in arrays(dtype, device)]
    assert_alike(device, np.reciprocal, with_a_keyword(np.reciprocal), cases)


@each_dtype
def test_two_operands_in_either_order(device, dtype):
    cases = pairs(dtype, device)
    cases += [case[::-1] for case in cases[-len(SCALARS) :]]
    assert_alike(device, operator.truediv, with_a_keyword(np.divide), cases)


@pytest.mark.parametrize("ufunc", [np.floor_divide, np.power, np.less, np.logical_and, np.ldexp])
@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_ufuncs_that_treat_scalars_in_their_own_way(ufunc, dtype):
    assert_alike("cpu", ufunc, with_a_keyword(ufunc), pairs(dtype, "cpu"))


@each_dtype
def test_in_place(device, dtype):
    def spelt_out(x, y):
        return np.multiply(x, y, out=x)

    assert_alike(device, operator.imul, spelt_out, pairs(dtype, device))
    for cut in (slice(1, 5), slice(0, 4), slice(4, 8)):
        assert_alike(
            device,
            lambda x, cut=cut: operator.imul(x[1:5], x[cut]),
            lambda x, cut=cut: spelt_out(x[1:5], x[cut]),
            [[x] for x in (np.arange(8).astype(dtype), special_values(dtype)[-8:])],
        )


def test_an_update_that_does_not_fit_is_refused_without_computing_it():
    column, row = sa.ones((5000, 1)), sa.ones(5000)
    row += row
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="broadcast"):
            column += row
        assert tracemalloc.get_traced_memory()[1] < 1e6
    finally:
        tracemalloc.stop()


@each_dtype
def test_at(device, dtype):
    def spelt_out(x, index, value):
        return np.multiply.at(x, (index,), value)

    special = special_values(dtype)
    # No cell is named twice, since a GPU updates it in any order.
    indices = [np.array(each) for each in ([0, 1, -2], [0, 99, -2])]
    values = [special[:3], special[-3:], *([2, 1e300, 2**64] if device == "cpu" else [])]
    cases = list(itertools.product([special], indices, values))
    assert_alike(device, np.multiply.at, spelt_out, cases)
    assert_alike(
        device,
        lambda x, index: np.multiply.at(x, index, x[-3:]),
        lambda x, index: spelt_out(x, index, x[-3:]),
        [(special, index) for index in indices],
    )


@pytest.mark.parametrize("function", [np.sum, np.max, np.mean, np.argmin])
@each_dtype
def test_reductions(function, device, dtype):
    cases = [[x, keepdims] for x in arrays(dtype, device) for keepdims in (False, True)]
    cases += [[np.full(40, special_values(dtype)[-5]), False]]  # which overflows
    assert_alike(
        device,
        lambda x, keepdims: function(x, 0, keepdims=keepdims),
        lambda x, keepdims: function(x, np.int64(0), keepdims=keepdims),
        cases,
    )


def test_slices(device):
    cuts = [slice(None), slice(9, 2, -3), slice(0, 0), slice(1.0), slice(0, 1, 0), 1, -9]
    cases = itertools.product([np.array(1.0), np.arange(6.0), np.ones((2, 3))], cuts)
    assert_alike(device, operator.getitem, lambda x, cut: x[cut,], list(cases))


@each_dtype
def test_a_fused_function(device, dtype):
    def formula(x, y):
        return x / y

    fused = sa.fuse(formula)
    assert_alike(device, fused, formula, pairs(dtype, device))
    aliased = [[x] for x in arrays(dtype, device)[:2]]
    assert_alike(device, lambda x: fused(x, x), lambda x: formula(x, x), aliased)
