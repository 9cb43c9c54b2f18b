"""Bad input gets an error that names the cause, and changes no data and no register."""

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from tests.assertions import assert_clean, assert_values, report

BAD_DATA = {
    "strings": (["a", "b", "c"], TypeError, "(?i)string|<U1|str"),
    "numeric strings": (np.array(["1", "2", "3"]), TypeError, "(?i)string|<U1|str"),
    "objects": (np.array([1, None, 3]), TypeError, "object"),
    "dates": (np.arange(3).astype("datetime64[D]"), TypeError, "datetime"),
    "masked": (np.ma.array([1.0, 2.0, 3.0], mask=[0, 1, 0]), TypeError, "(?i)mask"),
    "ragged": ([[1.0, 2.0], [3.0]], ValueError, "ragged|inhomogeneous"),
}
bad_data = pytest.mark.parametrize(("data", "error", "cause"), BAD_DATA.values(), ids=BAD_DATA)


@pytest.fixture
def x(device):
    """A clean array, which must still be as it was when the test ends."""
    x = sa.asarray([1.0, 2.0, 3.0], device=device)
    yield x
    assert_clean(x, [1, 2, 3])


@pytest.fixture
def faulty(device):
    """An operand whose history must not reach the target of a call that fails."""
    return sa.asarray([1.0, 0.0], device=device) / 0


@bad_data
def test_unsupported_data_is_not_wrapped(device, data, error, cause):
    with pytest.raises(error, match=cause):
        sa.asarray(data, device=device)
    with pytest.raises(error, match=cause):
        sa.SafeArray(data)


@bad_data
@pytest.mark.parametrize(
    "statement",
    [
        "x / data",
        "x /= data",
        "x[:] = data",
        "x[[0, 1, 2]] = data",
        "np.add.at(x, [0, 1, 2], data)",
    ],
)
def test_unsupported_data_is_not_an_operand(x, statement, data, error, cause):
    if np.ma.isMaskedArray(data) and "/" in statement:  # an operator acts as an ndarray's does
        statement = "np.divide(x, data, out=x)" if "=" in statement else "np.divide.outer(x, data)"
    with pytest.raises(error, match=cause):
        exec(statement, {"np": np, "x": x, "data": data})


@pytest.mark.parametrize(
    ("statement", "error", "cause"),
    [
        ("x / faulty", ValueError, "broadcast"),
        ("x /= faulty", ValueError, "broadcast"),
        ("x /= faulty[:, None]", ValueError, "broadcast|shape"),
        ("np.divide(faulty, 0, out=x)", ValueError, "broadcast|shape"),
        ("np.divide(x, 0, out=x, where=faulty > 0)", ValueError, "broadcast"),
        ("np.divide(x, 0, out=x, where=x)", TypeError, "bool"),
        ("np.divmod(x, 0, out=(x, faulty))", ValueError, "broadcast|shape"),
        ("x *= faulty[0] * 1j", TypeError, "(?i)cast"),
        ("np.divide(x, 0, dtype='int32')", TypeError, "loop|(?i:cast)"),
        ("x[:] = faulty", ValueError, "broadcast|shape"),
        ("x[[0, 1, 7]] = faulty", ValueError, "broadcast|shape"),
        ("x[x > 0] = faulty", ValueError, "broadcast|shape|assign"),
        ("np.add.at(x, [0, 1, 7], faulty)", ValueError, "broadcast|shape"),
        ("np.add.at(x, [0])", ValueError, "operand"),
        ("x.astype(str)", TypeError, "dtype"),
        ("x.astype(object)", TypeError, "object"),
        ("x.reshape(2, 2)", ValueError, "reshape"),
        ("np.take(x, [0], axis=1)", np.exceptions.AxisError, "axis"),
        ("np.take(x, [0], mode='nearest')", ValueError, "mode"),
        ("np.take(x, [0.5])", (TypeError, IndexError), "int"),
    ],
)
def test_mismatched_shapes_and_types(x, faulty, statement, error, cause):
    with pytest.raises(error, match=cause):
        exec(statement, {"np": np, "x": x, "faulty": faulty})


BAD_KEYS = {
    "float": (lambda x: 1.0, "integer"),
    "list of floats": (lambda x: [0.0, 1.0], "integer"),
    "array of floats": (lambda x: x, "integer"),
    "string": (lambda x: "a", "integer"),
    "too many": (lambda x: ([0], [0]), "too many"),
    "two ellipses": (lambda x: (..., [0], ...), "ellipsis"),
    "short mask": (lambda x: [True, False], "boolean|mask"),
    "long mask": (lambda x: [True, False, False, False], "boolean|mask"),
}


@pytest.mark.parametrize("statement", ["x[key]", "x[key] = value", "np.add.at(x, key, value)"])
@pytest.mark.parametrize(("key", "cause"), BAD_KEYS.values(), ids=BAD_KEYS)
def test_bad_indices(x, faulty, statement, key, cause):
    with pytest.raises(IndexError, match=cause):
        exec(statement, {"np": np, "x": x, "key": key(x), "value": faulty[0]})


def test_index_arrays_that_do_not_broadcast(x):
    with pytest.raises(IndexError, match="broadcast"):
        x[None][[0, 0], [0, 1, 2]] = 0


def test_an_integer_array_is_not_divided_in_place(device):
    x = sa.asarray([4, 2], device=device)
    with pytest.raises(TypeError, match=r"(?i)cast"):
        x /= 0
    assert_clean(x, [4, 2])


def test_subtract_at_refuses_booleans(device):
    x = sa.asarray([True], device=device)
    with pytest.raises(TypeError):
        np.subtract.at(x, [0], True)
    assert_clean(x, [True])


@pytest.mark.parametrize(
    "statement",
    [
        "x /= 0",
        "np.divide(1, 0.0, out=x)",
        "np.divmod(other, 0, out=(other, x))",
        "x[0] = 5",
        "x[:] = 5",
        "x[[0, 7]] = 5",
        "x[x > 0] = 5",
        "np.add.at(x, [0, 7], 5.0)",
        "np.add.at(x[::-1], [0], 5.0)",
    ],
)
def test_read_only_targets(statement):
    a = np.array([1.0, 2.0])
    a.flags.writeable = False
    x, other = sa.asarray(a), sa.asarray([3.0, 4.0])
    with pytest.raises(ValueError, match="read-only"):
        exec(statement, {"np": np, "x": x, "other": other})
    assert_clean(x, [1, 2])
    assert_clean(other, [3, 4])


@pytest.mark.parametrize(
    "call",
    [np.isnat, np.is_busday, np.datetime_as_string, lambda x: np.busday_count(x, x)],
    ids=["isnat", "is_busday", "datetime_as_string", "busday_count"],
)
def test_an_unsupported_function_never_runs_unchecked(device, call):
    with pytest.raises(TypeError):
        call(sa.asarray([1, 2], device=device))


def test_a_failed_call_keeps_the_history_and_the_next_call_works(faulty):
    before = report(faulty)
    with pytest.raises(ValueError, match="broadcast"):
        faulty /= [1, 2, 3]
    assert report(faulty) == before
    faulty -= faulty
    assert_values(faulty, [np.nan, np.nan])
    assert report(faulty) == [*before, (Kind.INVALID, "subtract", 1, (0,))]


def test_an_operand_that_opts_out_of_ufuncs_gets_its_turn(x):
    class Unit:
        __array_ufunc__ = None

        def __rtruediv__(self, other):
            return "per unit"

    assert x / Unit() == "per unit"


@pytest.mark.parametrize(
    "use",
    [
        lambda x, loop: sa.asarray(loop),
        lambda x, loop: x + loop,
        lambda x, loop: x[loop],
        lambda x, loop: np.zeros_like(x, shape=loop),
        lambda x, loop: np.concatenate([x, loop]),
    ],
)
def test_a_list_that_holds_itself_is_refused(use):
    loop = []
    loop.append(loop)
    with pytest.raises(RecursionError):
        use(sa.ones(3, device="cpu"), loop)
