"""Slices, reshapes and transposes share their base's data and register. Copies do not."""

import copy

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from tests.assertions import assert_clean, assert_values, report

MATRIX = np.arange(1.0, 13.0).reshape(3, 4)

VIEWS = {
    "row": lambda x: x[1],
    "column": lambda x: x[:, -1],
    "stepped": lambda x: x[::-1, 1::2],
    "new axis": lambda x: x[None, ..., None],
    "ellipsis": lambda x: x[...],
    "T": lambda x: x.T,
    "transpose()": lambda x: x.transpose(),
    "transpose(1, 0)": lambda x: x.transpose(1, 0),
    "np.transpose": lambda x: np.transpose(x, (1, 0)),
    "reshape(2, -1)": lambda x: x.reshape(2, -1),
    "reshape((12,))": lambda x: x.reshape((12,)),
    "np.reshape": lambda x: np.reshape(x, (2, 3, 2)),
    "reshape of a stepped view": lambda x: x[:, ::2].reshape(-1),
    "view of a view": lambda x: x.T[1:].T[:2],
}
COPIES = {
    "copy": lambda x: x.copy(),
    "copy.copy": copy.copy,
    "copy.deepcopy": copy.deepcopy,
    "astype": lambda x: x.astype("float64"),
    "reshape that must copy": lambda x: x.T.reshape(-1),
    "gather": lambda x: x[[0, 1]],
    "asarray": lambda x: sa.asarray(x, copy=True),
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_writing_to_a_view_reaches_the_base(device, view):
    a, x = MATRIX.copy(), sa.asarray(MATRIX.copy(), device=device)
    y = view(x)
    assert_clean(y, view(a))
    y /= 0
    view(a)[...] = np.inf
    assert_values(x, a)
    assert report(x) == report(y) == [(Kind.DIVIDE_BY_ZERO, "divide", y.size, (0,) * y.ndim)]


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_view_sees_later_faults_and_clears_for_both(device, view):
    x = sa.asarray(MATRIX.copy(), device=device)
    y = view(x)
    x /= 0
    assert Kind.DIVIDE_BY_ZERO in y.errors
    y.clear_errors()
    assert not x.errors


@pytest.mark.parametrize("duplicate", COPIES.values(), ids=COPIES)
def test_a_copy_gets_a_snapshot(device, duplicate):
    x = sa.asarray(MATRIX.copy(), device=device)
    x[[9]] = 0
    y = duplicate(x)
    y /= 0
    assert_values(x, MATRIX)
    assert x.errors.kinds == Kind.OUT_OF_BOUNDS
    x.clear_errors()
    assert y.errors.kinds == Kind.OUT_OF_BOUNDS | Kind.DIVIDE_BY_ZERO


def test_an_empty_view_shares_the_register(device):
    x = sa.asarray(MATRIX.copy(), device=device)
    empty = x[:0].reshape(0, 2, 2)
    x /= 0
    assert Kind.DIVIDE_BY_ZERO in empty.errors


def test_attributes(device):
    x = sa.asarray(MATRIX, device=device)
    assert (x.shape, x.ndim, x.size, x.dtype, len(x)) == ((3, 4), 2, 12, np.float64, 3)


def test_iteration_yields_views_of_the_rows(device):
    x = sa.asarray(MATRIX.copy(), device=device)
    for row in x:
        row *= 2
    assert_clean(x, 2 * MATRIX)


def test_assignment_between_overlapping_views(device):
    a = np.arange(5000.0)
    x = sa.asarray(a.copy(), device=device)
    for array in (a, x):
        array[1:] = array[:-1]
        array[:] = array[::-1]
    assert_clean(x, a)


@pytest.mark.parametrize("zero", [0, -0.0, False])
@pytest.mark.parametrize("key", [np.s_[1:3], np.s_[2, 1:], np.s_[:, 1], np.s_[3, 2], np.s_[2:2]])
def test_assigning_zero_changes_only_its_part_and_keeps_its_sign(device, key, zero):
    expected = np.arange(1.0, 21).reshape(4, 5)
    x = sa.asarray(expected, device=device, copy=True)
    x[key] = expected[key] = zero
    assert np.asarray(x.to_device("cpu")).tobytes() == expected.tobytes()


def test_a_storage_is_exported_once_any_view_of_it_is_handed_out(device):
    x = sa.ones(4, device=device) * 2
    part = x[1:]
    assert not x._storage.exported
    plain = part.unwrap()
    assert x._storage.exported
    assert sa.asarray(plain)._storage.exported
