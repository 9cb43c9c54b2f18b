"""`np.errstate` and `np.seterr`, against what NumPy does with them."""

import contextvars
import io
import warnings

import numpy as np
import pytest

import safearray as sa
from safearray import Kind

# The operands of a division that sets each of NumPy's flags.
DIVISIONS = {"divide": (1.0, 0.0), "over": (1e308, 0.1), "invalid": (0.0, 0.0)}
each_category = pytest.mark.parametrize("category", DIVISIONS)


def divide(category, device=None):
    a, b = DIVISIONS[category]
    return (np.array([a]) if device is None else sa.asarray([a], device=device)) / b


@each_category
def test_raise_is_strict_for_that_kind_alone(category, device):
    with np.errstate(**{category: "raise"}):
        with pytest.raises(sa.NumericsError):
            divide(category, device)
        assert all(divide(other, device).errors for other in DIVISIONS.keys() - {category})


@each_category
def test_ignore_silences_the_warning_and_still_records(category, device):
    with np.errstate(**{category: "ignore"}):
        results = {each: divide(each, device) for each in DIVISIONS}
    for each, y in results.items():
        with warnings.catch_warnings(record=True, action="always") as caught:
            y.item()
        assert len(caught) == (each != category)
        assert len(y.errors) == 1


def test_the_setting_that_counts_is_the_one_at_the_call(device):
    y = divide("divide", device)
    with np.errstate(all="raise"):
        y = y / 1
    with np.errstate(all="ignore"), pytest.warns(sa.NumericsWarning):
        y.item()


def test_seterr(device):
    def work():
        old = np.seterr(divide="raise")
        with pytest.raises(sa.NumericsError):
            divide("divide", device)
        np.seterr(**old)
        return divide("divide", device)

    with pytest.warns(sa.NumericsWarning):
        contextvars.copy_context().run(work).item()


def test_strict_and_ignore_outrank_it_from_outside_too(device):
    with sa.strict(), np.errstate(all="ignore"), pytest.raises(sa.NumericsError):
        divide("over", device)
    with sa.strict(), np.errstate(all="call", call=pytest.fail), pytest.raises(sa.NumericsError):
        divide("over", device)
    with sa.ignore(), np.errstate(all="raise"):
        assert not divide("over", device).errors


@each_category
def test_call_log_and_print_say_what_numpy_says(category, device, capfd):
    def responses(device):
        calls, log = [], io.StringIO()
        for mode, handler in ("call", lambda *a: calls.append(a)), ("log", log), ("print", None):
            with np.errstate(all=mode, call=handler):
                divide(category, device).item()  # with no warning
        return calls, log.getvalue(), capfd.readouterr().err

    assert responses(device) == responses(None)


def test_a_handler_is_called_once_for_two_outputs(device):
    calls = []
    with np.errstate(divide="call", call=lambda *args: calls.append(args)):
        quotient, remainder = divmod(*(sa.asarray([n], device=device) for n in (1, 0)))
    assert calls == [("divide by zero", 1)]
    assert quotient.errors.kinds == remainder.errors.kinds == Kind.DIVIDE_BY_ZERO


def test_call_with_no_handler_raises_as_numpy_does(device):
    for where in None, device:
        with np.errstate(all="call", call=None), pytest.raises(NameError):
            divide("divide", where)


def test_under_has_no_effect(device):
    with np.errstate(under="raise"):
        assert (sa.asarray([1e-300], device=device) / 1e300).item() == 0
