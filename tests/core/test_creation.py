"""Wrapping and creating arrays from data as people pass it."""

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from tests import reference
from tests.assertions import assert_clean, assert_outputs, assert_values

MATRIX = np.array([[1.0, 2.0, 0.0], [0.0, 5.0, 6.0]])
SWAPPED = MATRIX.dtype.newbyteorder()


def misaligned(a):
    packed = np.zeros(a.shape, [("pad", "u1"), ("value", a.dtype)])
    packed["value"] = a
    return packed["value"]


FORMS = {
    "list": MATRIX.tolist(),
    "tuple": tuple(map(tuple, MATRIX.tolist())),
    "list of arrays": list(MATRIX),
    "fortran": np.asfortranarray(MATRIX),
    "negative strides": MATRIX[::-1, ::-1],
    "byte-swapped": MATRIX.astype(SWAPPED),
    "misaligned": misaligned(MATRIX),
    "read-only broadcast": np.broadcast_to(MATRIX[0], (2, 3)),
    "buffer": memoryview(MATRIX),
    "range": range(3),
    "0-d": np.array(0.0),
    "python scalar": 0.0,
    "numpy scalar": np.float32(0),
    "long long": np.array([0, 1], np.longlong),
    "empty": [],
}


@pytest.mark.parametrize("data", FORMS.values(), ids=FORMS)
def test_any_form_of_data(device, data):
    a = np.asarray(data)
    a = a.astype(a.dtype.newbyteorder("="))
    assert_outputs(1 / sa.asarray(data, device=device), reference.elementwise(np.divide, 1, a))


@pytest.mark.parametrize("data", [[2, 0], (2, 0)], ids=repr)
def test_a_sequence_as_an_operand(device, data):
    x = sa.asarray([4.0, 4.0], device=device)
    assert_values(x / data, [2, np.inf])
    assert_clean(data / x, [0.5, 0])


@pytest.mark.parametrize(
    "store", [lambda a: a.astype(SWAPPED), misaligned], ids=["swapped", "packed"]
)
def test_writes_reach_an_unusually_stored_array(store):
    a = store(np.array([1.0, 1e308, 3.0]))
    x = sa.asarray(a)
    x /= [2, 1, 0]
    np.add.at(x, [0, 1], [1, 1e308])
    assert a.tolist() == [1.5, np.inf, np.inf]
    assert x.errors.kinds == Kind.DIVIDE_BY_ZERO | Kind.OVERFLOW


@pytest.mark.parametrize("wrap", [sa.SafeArray, sa.asarray])
def test_wrapping_does_not_copy(device, xp, wrap):
    raw = xp.asarray(MATRIX.copy()).T
    x = wrap(raw)
    assert x.unwrap() is raw
    assert not isinstance(x, xp.ndarray)
    assert x.device == {"cpu": "cpu", "cuda": "cuda:0"}[device]


@pytest.mark.parametrize("wrap", [sa.SafeArray, sa.asarray])
def test_wrapping_a_safearray_shares_its_register(device, wrap):
    x = sa.asarray([1.0], device=device)
    y = wrap(x)
    x /= 0
    assert_values(y, [np.inf])
    assert Kind.DIVIDE_BY_ZERO in y.errors


def test_copy_true_leaves_the_source_alone(device, xp):
    raw = xp.asarray(MATRIX.copy())
    x = sa.asarray(raw, copy=True)
    x += 1
    assert_values(sa.asarray(raw), MATRIX)


def test_copy_false_refuses_to_copy(device):
    x = sa.asarray([1.0], device=device)
    assert sa.asarray(x, dtype="float64", copy=False).unwrap() is x.unwrap()
    with pytest.raises(ValueError, match="copy"):
        sa.asarray(x, dtype="float32", copy=False)
    with pytest.raises(ValueError, match="copy"):
        sa.asarray([1.0], device=device, copy=False)


@pytest.mark.parametrize("data", [[True], [1], [1.0], [1j], [1, 2.5], [2**63]], ids=repr)
def test_dtype_is_inferred_as_in_numpy(device, data):
    assert_clean(sa.asarray(data, device=device), np.asarray(data))


def test_python_integers_are_converted_exactly(device):
    assert_clean(sa.asarray([2**64 - 1, 1], dtype="uint64", device=device), [2**64 - 1, 1])
    with pytest.raises(OverflowError):
        sa.asarray([300], dtype="int8", device=device)
