"""The faults that are printed at exit, because nobody has read them."""

import os
import subprocess
import sys

import numpy as np
import pytest

import safearray as sa
from safearray._status import unread


@pytest.fixture
def printed(monkeypatch, capsys):
    def at_exit():
        unread._print_unread()
        return [
            line.split(" at ")[0] for line in capsys.readouterr().err.splitlines() if " at " in line
        ]

    monkeypatch.delenv("SAFEARRAY_EXIT_REPORT")
    monkeypatch.setattr(unread, "_is_silenced", False)
    at_exit()  # which takes in what earlier tests left on the devices
    monkeypatch.setattr(unread, "_faults", {})
    return at_exit


def test_only_what_numpy_would_warn_of_and_nobody_read(device, printed):
    x = sa.asarray([1.0], device=device)
    for _ in range(3):
        x / 0
    assert np.log(x - 1).errors
    with np.errstate(invalid="ignore"):
        np.sqrt(-x)
    with sa.ignore():
        np.exp(x * 1e9)
    x[[5]]
    assert printed() == ["divide by zero in divide"]


def test_a_warning_or_an_exception_counts_as_read(device, printed):
    x = sa.asarray([1.0], device=device)
    with pytest.warns(sa.NumericsWarning):
        (x / 0).item()
    with pytest.raises(sa.NumericsError), sa.strict():
        np.log(x - 1)
    assert printed() == []


@pytest.mark.parametrize(("setting", "times"), [("", 1), ("0", 0)])
def test_a_process_prints_them_unless_told_not_to(setting, times):
    command = [sys.executable, "-c", "import safearray as sa\nfor _ in 1, 2: sa.ones(1) / 0"]
    env = os.environ | {"SAFEARRAY_EXIT_REPORT": setting}
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
    assert done.stderr.count("divide by zero in divide") == times


def test_a_forked_child_prints_its_own():
    script = """if 1:
        import multiprocessing, safearray as sa
        sa.ones(1) / 0
        child = multiprocessing.get_context("fork").Process(target=lambda: sa.log(sa.zeros(1)))
        child.start(), child.join()
    """
    env = os.environ | {"SAFEARRAY_EXIT_REPORT": ""}
    printed = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True).stderr
    assert printed.count(b"in divide") == printed.count(b"in log") == 1
