"""Where the CPU trusts NumPy's status flags, or its scalars' operators, they must deserve it."""

import itertools

import numpy as np
import pytest

import safearray as sa
from safearray._backends.cpu.evaluate import FLAGGED_CASTS
from safearray._backends.cpu.plan_map import SCALAR_OPERATORS
from tests import reference
from tests.assertions import assert_values, report
from tests.core.test_casts import edges
from tests.samples import INTEGERS, special_values

REALS = [*INTEGERS, np.dtype("float32"), np.dtype("float64")]


def raises_a_flag(function, *args):
    raised = []
    with np.errstate(all="call", under="ignore", call=lambda kind, _: raised.append(kind)):
        function(*args)
    return bool(raised)


@pytest.mark.parametrize(("source", "target"), sorted(FLAGGED_CASTS, key=str), ids=str)
def test_each_fault_of_a_trusted_cast_raises_a_flag(source, target):
    values = np.concatenate([special_values(source), reference.quietly(edges, source, target)])
    faulty = [value for value in values if reference.cast(np.array([value]), target)[1]]
    assert len(faulty) >= 4
    # Alone, and in the vectorised body, the tail and the strided form of NumPy's loop.
    places = [(1, 0, 1), (67, 0, 1), (67, 37, 1), (67, 66, 1), (67, 36, 2), (67, 5, -1)]
    for value, (size, position, step) in itertools.product(faulty, places):
        a = np.ones(size, source)
        a[position] = value
        assert raises_a_flag(a[::step].astype, target), (value, size, position, step)
        assert sa.asarray(a)[::step].astype(target).errors.first.count == 1


def has_loop(ufunc, dtype):
    return f"{dtype.char * ufunc.nin}->" in "".join(ufunc.types)


@pytest.mark.parametrize(
    ("ufunc", "dtype"),
    [each for each in itertools.product(SCALAR_OPERATORS, REALS) if has_loop(*each)],
    ids=lambda each: getattr(each, "__name__", None) or str(each),
)
def test_elements_give_the_values_and_faults_of_vectors(ufunc, dtype):
    """Elements go through a scalar's operator, and vectors through the ufunc."""
    special = special_values(dtype)
    if dtype.kind == "f":  # the values between, at which only `exp` goes wrong, are left out
        special = special[~((abs(special) > 10) & (abs(special) < 1000))]
    for values in itertools.product(special, repeat=ufunc.nin):
        vectors = [sa.asarray(np.array([value])) for value in values]
        got, expected = ufunc(*[x[0] for x in vectors]), ufunc(*vectors)
        assert (got.dtype, got.shape) == (expected.dtype, ())
        assert repr(got.unwrap()[()]) == repr(expected.unwrap()[0]), values
        assert [f[:3] for f in report(got)] == [f[:3] for f in report(expected)], values


@pytest.mark.parametrize("ufunc", [np.equal, np.not_equal, np.less, np.greater_equal])
def test_elements_of_either_signedness_compare_exactly(ufunc):
    for a, b in itertools.product(special_values("int64"), special_values("uint64")):
        x, y = sa.asarray([a])[0], sa.asarray([b])[0]
        assert_values(ufunc(x, y), ufunc(a, b))
        assert_values(ufunc(y, x), ufunc(b, a))
