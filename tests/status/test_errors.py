"""`Errors`, `Fault`, `NumericsError`, and how they print."""

import pickle

import numpy as np
import pytest

import safearray as sa
from safearray import Kind


@pytest.fixture
def faulty(device):
    names = {"np": np, "x": sa.asarray([6.0, 0.0, -2.0], device=device)}
    exec(compile("\n\n\n\ny = np.sqrt(x / 0)", "demo.py", "exec"), names)
    return names["y"]


def test_kinds_in_order():
    names = "DIVIDE_BY_ZERO INVALID OVERFLOW OUT_OF_BOUNDS NAN_FOUND INF_FOUND"
    names += " WRAPAROUND UNDERFLOW DUPLICATE_INDEX OUT_OF_RANGE"
    assert " ".join(kind.name for kind in Kind) == names


def test_a_clean_report(device):
    errors = (sa.asarray([1.0], device=device) / 2).errors
    assert isinstance(errors, sa.Errors)
    assert (bool(errors), len(errors), list(errors), errors.first) == (False, 0, [], None)
    assert (errors.kinds, errors.nan, errors.inf, errors.truncated) == (
        Kind(0),
        False,
        False,
        False,
    )
    assert not any(kind in errors for kind in Kind)
    assert str(errors)
    errors.raise_if_any()


def test_a_faulty_report(faulty):
    errors = faulty.errors
    assert (bool(errors), len(errors), errors.nan, errors.inf) == (True, 3, True, True)
    assert errors.kinds == Kind.DIVIDE_BY_ZERO | Kind.INVALID
    assert [kind for kind in Kind if kind in errors] == [Kind.DIVIDE_BY_ZERO, Kind.INVALID]
    assert errors.first == next(iter(errors))


def test_the_fields_of_a_fault(faulty):
    fault = faulty.errors.first
    assert isinstance(fault, sa.Fault)
    assert (fault.kind, fault.op, fault.count) == (Kind.DIVIDE_BY_ZERO, "divide", 2)
    assert (fault.index, fault.shape, fault.chunk) == ((0,), (3,), None)
    assert (fault.filename, fault.lineno, fault.message) == ("demo.py", 5, "")
    assert [type(n) for n in (fault.count, *fault.index, *fault.shape)] == [int] * 3
    assert (fault.nan, fault.inf) == (False, True)
    assert type(fault.nan) is type(fault.inf) is bool


@pytest.mark.parametrize(
    ("numerator", "nan", "inf"), [(1.0, False, True), (0.0, True, False), (1, False, False)]
)
def test_nan_and_inf_say_what_was_made(device, numerator, nan, inf):
    errors = (sa.asarray([numerator], device=device) // 0).errors
    assert (bool(errors), errors.nan, errors.inf) == (True, nan, inf)


def test_reports_are_immutable(faulty):
    with pytest.raises(AttributeError):
        faulty.errors.first.count = 0
    with pytest.raises(AttributeError):
        faulty.errors.kinds = Kind(0)
    with pytest.raises(AttributeError):
        faulty.errors = None


def test_the_printed_report(faulty):
    assert str(faulty.errors).splitlines() == [
        "divide by zero in divide at demo.py:5: 2 of 3 elements, first at (0,)",
        "invalid value in divide at demo.py:5: 1 of 3 elements, first at (1,)",
        "invalid value in sqrt at demo.py:5: 1 of 3 elements, first at (2,)",
    ]


def test_raise_if_any(faulty):
    with pytest.raises(sa.NumericsError, match=r"divide by zero in divide at demo\.py:5") as caught:
        faulty.errors.raise_if_any()
    assert isinstance(caught.value, FloatingPointError)
    assert not isinstance(caught.value, IndexError)
    assert list(caught.value.errors) == list(faulty.errors)


def test_a_bad_index_raises_an_index_error_too(faulty):
    with pytest.raises(IndexError) as caught:
        faulty[[3]].errors.raise_if_any()
    assert isinstance(caught.value, sa.NumericsError)


def test_the_exception_can_cross_a_process_boundary(faulty):
    with pytest.raises(sa.NumericsError) as caught:
        faulty[[3]].errors.raise_if_any()
    copy = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(copy, IndexError)
    assert (str(copy), list(copy.errors)) == (str(caught.value), list(caught.value.errors))


def test_repr_of_a_clean_array_is_one_line_of_values(device):
    text = repr(sa.asarray([1.5, 2.5], device=device))
    assert text.startswith("SafeArray([1.5, 2.5]")
    assert "\n" not in text


def test_repr_adds_a_line_for_faults(faulty):
    values, note = repr(faulty).splitlines()
    assert "[inf, nan, nan]" in values
    assert "divide" in note.lower()


def test_repr_of_a_large_array_is_abridged(device):
    text = repr(sa.asarray(np.zeros((300, 300)), device=device))
    assert "..." in text
    assert len(text) < 1000
