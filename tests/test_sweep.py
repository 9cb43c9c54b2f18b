"""The benchmarks' sweep has every function, and its calls are right. Nothing is timed here."""

import numpy as np
import pytest

from asv_benchmarks.benchmarks import sweep
from asv_benchmarks.benchmarks._statement import functions_in, look_up
from asv_benchmarks.benchmarks._sweep import ROWS
from asv_benchmarks.benchmarks._verify import find_mistake
from safearray._routines.registry import FUNCTIONS


def test_the_sweep_calls_every_supported_function():
    called = {look_up(np, name) for source in ROWS for name in functions_in(source)}
    missing = [f"{f.__module__}.{f.__name__}" for f in FUNCTIONS if f not in called]
    assert not missing, "add a call to asv_benchmarks/benchmarks/_sweep_table.py"


@pytest.mark.filterwarnings("ignore:`in1d` is deprecated")
@pytest.mark.parametrize("case", sweep.CpuSmall.cases, ids=lambda case: case.operation.source)
def test_a_small_case_agrees_with_numpy(case):
    inputs = case.make_inputs("cpu")
    with sweep.CpuSmall().surroundings():
        assert find_mistake(case, "cpu", inputs) is None
        calls = case.bind("cpu", inputs)
        assert len(calls) == 2
        for call in calls.values():
            call.loop(1)()
