"""Every elementwise op on every dtype, over a grid of special values."""

import operator

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from tests import reference
from tests.assertions import assert_clean, assert_outputs, assert_values, report
from tests.samples import DTYPES, FLOATS, finfo, special_grid

UFUNCS = [
    *[np.divide, np.floor_divide, np.remainder, np.fmod, np.divmod, np.reciprocal],
    *[np.add, np.subtract, np.multiply, np.negative, np.sqrt, np.exp, np.log],
    *[np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal],
    *[np.isnan, np.isinf, np.isfinite],
]
# Whatever is not listed must match NumPy bit for bit.
REAL_ULPS = {np.exp: 4, np.log: 4}
COMPLEX_ULPS = dict.fromkeys([np.multiply, np.divide, np.reciprocal, np.sqrt, np.exp, np.log], 4)


def numpy_supports(ufunc, dtype):
    try:
        ufunc(*[np.ones(1, dtype)] * ufunc.nin)
    except TypeError:
        return False
    return True


def cases(supported):
    return [
        pytest.param(ufunc, dtype, id=f"{ufunc.__name__}-{dtype}")
        for ufunc in UFUNCS
        for dtype in DTYPES
        if numpy_supports(ufunc, dtype) == supported
    ]


def without_sums_of_overflows(x, y):
    """Drop the complex products that NumPy itself computes differently with and without FMA."""

    def unsettled(a, b):
        largest = finfo(a.dtype).max
        return ((a.real == largest) | (a.imag == largest)) & (b.real != 0) & (b.imag != 0)

    keep = ~(unsettled(x, y) | unsettled(y, x))
    return x[keep], y[keep]


@pytest.mark.parametrize(("ufunc", "dtype"), cases(supported=True))
def test_special_values(device, ufunc, dtype):
    operands = special_grid(*[dtype] * ufunc.nin)
    if ufunc is np.multiply and dtype.kind == "c":
        operands = without_sums_of_overflows(*operands)
    arrays = [sa.asarray(operand.copy(), device=device) for operand in operands]
    ulps = (COMPLEX_ULPS if dtype.kind == "c" else REAL_ULPS).get(ufunc, 0)

    result = ufunc(*arrays)

    assert_outputs(result, reference.elementwise(ufunc, *operands), ulps=ulps, inputs=operands)
    for array, operand in zip(arrays, operands, strict=True):
        assert_clean(array, operand)


@pytest.mark.parametrize(("ufunc", "dtype"), cases(supported=False))
def test_what_numpy_refuses_is_refused(device, ufunc, dtype):
    x = sa.asarray(np.ones(3, dtype), device=device)
    with pytest.raises(TypeError):
        ufunc(*[x] * ufunc.nin)


@pytest.mark.parametrize("dtype", [*FLOATS, np.dtype("int32"), np.dtype("int64")], ids=str)
@pytest.mark.parametrize("ufunc", [np.divide, np.divmod, np.fmod], ids=lambda f: f.__name__)
def test_division_of_random_bit_patterns(device, ufunc, dtype):
    rng = np.random.default_rng(0)
    x, y = np.frombuffer(rng.bytes(2 * 1500 * dtype.itemsize), dtype).reshape(2, -1).copy()
    result = ufunc(sa.asarray(x, device=device), sa.asarray(y, device=device))
    assert_outputs(result, reference.elementwise(ufunc, x, y), inputs=[x, y])


@pytest.mark.parametrize(
    ("ufunc", "operands", "kind"),
    [
        (np.divide, (1.0, 0.0), Kind.DIVIDE_BY_ZERO),
        (np.divide, (0.0, 0.0), Kind.INVALID),
        (np.divide, (np.inf, np.inf), Kind.INVALID),
        (np.divide, (1e300, 1e-300), Kind.OVERFLOW),
        (np.divide, (np.inf, 0.0), None),
        (np.divide, (np.nan, 0.0), None),
        (np.divide, (1e-300, 1e300), None),
        (np.floor_divide, (1e300, 1e-300), Kind.OVERFLOW),
        (np.remainder, (1.0, 0.0), Kind.INVALID),
        (np.subtract, (np.inf, np.inf), Kind.INVALID),
        (np.add, (np.inf, 1.0), None),
        (np.add, (2**63 - 1, 1), None),
        (np.multiply, (0.0, np.inf), Kind.INVALID),
        (np.negative, (-(2**63),), None),
        (np.sqrt, (-1.0,), Kind.INVALID),
        (np.exp, (1000.0,), Kind.OVERFLOW),
        (np.log, (0.0,), Kind.DIVIDE_BY_ZERO),
        (np.log, (-1.0,), Kind.INVALID),
        (np.reciprocal, (5e-324,), Kind.OVERFLOW),
        (np.reciprocal, (0,), Kind.DIVIDE_BY_ZERO),
        (np.divmod, (1, 0), Kind.DIVIDE_BY_ZERO),
        (np.divmod, (-(2**63), -1), Kind.OVERFLOW),
        (np.fmod, (-(2**63), -1), None),
        (np.divide, (1j, 0j), Kind.DIVIDE_BY_ZERO),
        (np.divide, (0j, 0j), Kind.INVALID),
        (np.reciprocal, (0j,), Kind.DIVIDE_BY_ZERO),
        (np.log, (0j,), Kind.DIVIDE_BY_ZERO),
        (np.multiply, (1e300 + 1e300j, 1e300 + 1e300j), Kind.OVERFLOW),
        (np.subtract, (complex(np.inf), complex(np.inf)), None),
    ],
)
def test_a_lone_fault_is_found(device, ufunc, operands, kind):
    """In the grid, a neighbour's fault could trip the filter that a lone one slips through."""
    arrays = [np.array([1] * 21 + [value] + [1] * 15) for value in operands]
    result = ufunc(*[sa.asarray(array, device=device) for array in arrays])
    expected = [(kind, ufunc.__name__, 1, (21,))] if kind else []
    assert report(result[0] if ufunc.nout > 1 else result) == expected


OPERATORS = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.divide,
    operator.floordiv: np.floor_divide,
    operator.mod: np.remainder,
    divmod: np.divmod,
    operator.eq: np.equal,
    operator.ne: np.not_equal,
    operator.lt: np.less,
    operator.le: np.less_equal,
    operator.gt: np.greater,
    operator.ge: np.greater_equal,
}
IN_PLACE_OPERATORS = {
    operator.iadd: np.add,
    operator.isub: np.subtract,
    operator.imul: np.multiply,
    operator.itruediv: np.divide,
    operator.ifloordiv: np.floor_divide,
    operator.imod: np.remainder,
}


@pytest.mark.parametrize("function", OPERATORS, ids=lambda f: f.__name__)
def test_operators_with_a_plain_array_on_either_side(device, xp, function):
    a, b = special_grid("float64", "float64")
    x, y = sa.asarray(a, device=device), sa.asarray(b, device=device)
    expected = reference.elementwise(OPERATORS[function], a, b)
    assert_outputs(function(x, y), expected)
    assert_outputs(function(x, xp.asarray(b)), expected)
    assert_outputs(function(xp.asarray(a), y), expected)


@pytest.mark.parametrize("function", IN_PLACE_OPERATORS, ids=lambda f: f.__name__)
def test_in_place_operators(device, function):
    a, b = special_grid("float64", "float64")
    x = sa.asarray(a.copy(), device=device)
    assert function(x, sa.asarray(b, device=device)) is x
    assert_outputs(x, reference.elementwise(IN_PLACE_OPERATORS[function], a, b))


def test_unary_minus(device):
    assert_clean(-sa.asarray([1.0, 0.0, np.inf], device=device), [-1.0, -0.0, -np.inf])


@pytest.mark.parametrize("mode", ["raise", "warn", "ignore"])
def test_numpy_error_state_is_neither_obeyed_nor_changed(device, mode):
    x = sa.asarray([1.0, 0.0, 1e-300], device=device)
    with np.errstate(all=mode):
        y = x * x / 0
        assert set(np.geterr().values()) == {mode}
    assert_values(y, [np.inf, np.nan, np.nan])
    assert y.errors.kinds == Kind.DIVIDE_BY_ZERO | Kind.INVALID


def test_an_earlier_fault_does_not_leak_into_an_unrelated_result(device):
    x = sa.asarray([1.0, 2.0], device=device)
    assert (x / 0).errors
    assert_clean(x / 1, [1, 2])
