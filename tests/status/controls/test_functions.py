"""Runs every call case on the CPU with values that make faults, under each control."""

import contextlib

import numpy as np
import pytest

import safearray as sa
from tests.routines.harness import all_cases

CASES = [case for case in all_cases() if not case.expected.raises]
REFUSALS = ValueError, TypeError, IndexError, OverflowError, ZeroDivisionError


def spoil(array, how):
    if array.dtype.kind in "fc" and array.size:
        big = np.finfo(array.dtype).max
        if how == "mixed":
            array.flat[::3] = [big, np.nan, 0, -np.inf, big]
        else:
            array[...] = np.where(array.real < 0, -1, 1) * {"huge": big, "zero": 0}[how]
    return array


def run(case, how):
    """The faults in the results and the arguments."""
    call, arrays = case.bind(lambda array: sa.asarray(spoil(array, how)))
    return sa.errors([call(), arrays])


def watched(case, how):
    with sa.watch() as w, contextlib.suppress(*REFUSALS):
        return run(case, how), w.errors
    return None, None  # it refuses these values, as NumPy does


@pytest.mark.parametrize("how", ["huge", "zero", "mixed"])
def test_the_controls_see_exactly_the_faults_that_a_function_records(how):
    faulty = set()
    for case in CASES:
        recorded, seen = watched(case, how)
        assert seen == recorded, case
        if recorded:
            faulty.add(case.function)
            with sa.ignore():
                assert not run(case, how), case
            with sa.strict(), pytest.raises(sa.NumericsError) as raised:
                run(case, how)
            assert raised.value.errors.first.op == recorded.first.op, case
        elif recorded is not None:
            with sa.strict():
                run(case, how)
    assert len(faulty) > 20
