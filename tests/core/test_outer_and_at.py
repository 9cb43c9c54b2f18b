"""`outer` and `at` of every ufunc that has them."""

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from safearray._ir.table import OPS
from tests import reference
from tests.accuracy import tolerance
from tests.assertions import assert_clean, assert_faults, assert_values, report
from tests.loops import SUPPORTED, name_of
from tests.samples import special_values

F8, I8 = np.dtype("float64"), np.dtype("int64")
# Each ufunc on floats and on integers, as far as it takes them.
CALLS = [call for call in SUPPORTED if call[1] in [(F8,), (I8,), (F8, F8), (I8, I8), (F8, I8)]]
OUTER_CALLS = [(ufunc, dtypes) for ufunc, dtypes in CALLS if ufunc.nin == 2]
# Storing an inexact result in an integer would make its last bit count.
AT_CALLS = [
    (ufunc, dtypes)
    for ufunc, dtypes in CALLS
    if ufunc.nout == 1 and (dtypes[0] == F8 or ufunc.resolve_dtypes((*dtypes, None))[-1] != F8)
]


def everywhere(calls, emulated):
    """Each call on the CPU and on a real GPU, and those of some ufuncs on the emulator."""
    return [
        pytest.param(device, ufunc, dtypes, id=f"{name_of(ufunc)}-{name_of(dtypes)}-{device}")
        for ufunc, dtypes in calls
        for device in ["cpu", "gpu", *["emulated"] * (ufunc in emulated)]
    ]


@pytest.mark.parametrize(
    ("device", "ufunc", "dtypes"), everywhere(OUTER_CALLS, [np.divmod]), indirect=["device"]
)
def test_outer(device, ufunc, dtypes):
    a, b = map(special_values, dtypes)
    results = ufunc.outer(sa.asarray(a, device=device), sa.asarray(b, device=device))
    outputs, faults = reference.elementwise(ufunc, *np.meshgrid(a, b, indexing="ij"))
    name = f"{ufunc.__name__}.outer"
    for result, output in zip(results if ufunc.nout > 1 else [results], outputs, strict=True):
        assert_values(result, output, **tolerance(ufunc.__name__, dtypes[0]))
        assert report(result) == [(f.kind, name, f.count, f.index) for f in faults]


@pytest.mark.parametrize("other", [2.5, [[1, 2, 3]], []], ids=repr)
def test_outer_with_a_scalar_or_a_list(device, other):
    a = np.arange(6, dtype=np.float32).reshape(2, 3)
    x = sa.asarray(a, device=device)
    assert_clean(np.subtract.outer(x, other), np.subtract.outer(a, other))
    assert_clean(np.subtract.outer(other, x), np.subtract.outer(other, a))


def test_outer_inherits_and_takes_out_and_where(device):
    x = sa.asarray([1.0, 0.0], device=device)
    out = sa.asarray(np.full((2, 2), 7.0), device=device)
    assert np.divide.outer(1 / x, x, out=out, where=[True, False]) is out
    assert_values(out, [[1, 7], [np.inf, 7]])
    assert report(out) == [(Kind.DIVIDE_BY_ZERO, "divide", 1, (1,))]


@pytest.mark.parametrize(
    ("device", "ufunc", "dtypes"),
    everywhere(AT_CALLS, [np.log, np.power, np.invert, np.less, np.nextafter, np.reciprocal]),
    indirect=["device"],
)
def test_at(device, ufunc, dtypes):
    """Cell 0 gets the same update twice, so the order is of no account, and one index is bad."""
    cells = special_values(dtypes[0])
    if ufunc.nin == 2:
        cells, updates = (each.ravel() for each in np.meshgrid(cells, special_values(dtypes[1])))
        if ufunc is np.power:  # NumPy's (-inf) ** 0.5 is Inf or NaN, depending on the layout
            cells[(cells == -np.inf) & (updates == 0.5)] = -1
        operands = [np.append(updates, updates[[0, 0]])]
    else:
        operands = []
    index = np.append(np.arange(cells.size), [0, cells.size])
    x = sa.asarray(cells.copy(), device=device)

    ufunc.at(x, *(sa.asarray(each, device=device) for each in (index, *operands)))

    values, faults = reference.scatter(ufunc, cells, (index,), *operands)
    limits = tolerance(ufunc.__name__, dtypes[0])
    limits["ulps"] *= 32  # the second update of cell 0 magnifies the error of the first
    assert_values(x, values, **limits, inputs=[cells])
    assert_faults(x, faults)


def test_a_unary_at_applies_once_for_each_repeat_of_an_index(device):
    x = sa.asarray([1 + 2**-23, 2], dtype="float32", device=device)
    np.square.at(x, [0] * 40)
    assert_values(x, [np.inf, 2])
    assert report(x) == [(Kind.OVERFLOW, "square.at", 1, (0,))]


@pytest.mark.parametrize("ufunc", [ufunc for ufunc in OPS if ufunc.nout > 1], ids=name_of)
def test_a_ufunc_with_two_outputs_has_no_at(ufunc):
    with pytest.raises(ValueError, match="single output"):
        ufunc.at(sa.asarray([1.0]), [0], *[1.0] * (ufunc.nin - 1))


def test_at_takes_a_step_past_64_bits(device):
    x = sa.ones((2, 3), device=device)
    np.divide.at(x, (1, slice(None, None, 2**63)), 0)
    assert (x.errors.first.count, x.errors.first.index) == (1, (1, 0))
    assert x.tolist() == [[1, 1, 1], [np.inf, 1, 1]]
