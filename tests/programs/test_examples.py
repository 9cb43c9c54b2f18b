"""The digits example reports the fault that is in the data, on every device."""

import linecache
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

import safearray as sa
from examples import digits

ROOT = Path(__file__).parents[2]


def test_digits_reports_the_blank_pixels(device, capsys):
    standardised = digits.main(device)

    (fault,) = standardised.errors
    assert standardised.device.startswith(device)
    assert (fault.kind, fault.op) == (sa.Kind.INVALID, "divide")
    assert (fault.count, fault.index, fault.shape) == (5391, (0, 0), (1797, 64))
    assert Path(fault.filename).samefile(digits.__file__)
    assert "centred / np.sqrt(variance)" in linecache.getline(fault.filename, fault.lineno)
    assert str(standardised.errors) in capsys.readouterr().out


def test_digits_gives_numpys_values(device):
    pixels = load_digits().data
    with np.errstate(invalid="ignore"):
        expected = (pixels - pixels.mean(axis=0)) / pixels.std(axis=0)

    actual = digits.main(device).to_device("cpu").unwrap()

    np.testing.assert_allclose(actual, expected, rtol=1e-10, atol=1e-12)


def test_digits_script_prints_its_report(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    command = [sys.executable, "examples/digits.py"]
    output = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout

    report = output.partition("\n")[2]
    assert report == (
        "invalid value in divide at digits.py:31: 5391 of 115008 elements, first at (0, 0)\n"
        "    return centred / np.sqrt(variance)\n"
        "           ^^^^^^^^^^^^^^^^^^^^^^^^^^^\n"
    )
