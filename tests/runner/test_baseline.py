"""Baselines, as people and their tools save them."""

import json

import pytest

from safearray._runner import baseline
from tests.runner.support import run_program

ENTRY = {"file": "a/b.py", "function": "f", "kind": "INVALID", "op": "divide", "code": "é/x"}
VERSION_1 = json.dumps({"version": 1, "faults": [ENTRY]}, indent=2, ensure_ascii=False)


@pytest.mark.parametrize(
    "saved",
    [
        VERSION_1.encode(),
        VERSION_1.replace("\n", "\r\n").encode("utf-8-sig"),
        VERSION_1.encode("utf-16"),
        VERSION_1.replace("a/b", "a\\\\b").replace("INVALID", "invalid").encode(),
        VERSION_1.replace("é/x", "é / x").encode(),
    ],
)
def test_version_1_opens(saved, tmp_path):
    (tmp_path / "b").write_bytes(saved)
    assert baseline.read(tmp_path / "b") == {baseline.Entry(**ENTRY): 1}


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ("", "not JSON"),
        (VERSION_1[:-9], "not JSON"),
        ("[]", "no version"),
        ('{"version": 2}', "has version 2"),
        ('{"version": 1}', 'no list of "faults"'),
        (VERSION_1.replace('"op"', '"po"'), 'fault 1 has no text for "op"'),
        (VERSION_1.replace("INVALID", "BAD"), "unknown kind 'BAD'"),
    ],
)
def test_a_bad_one_is_refused_with_the_cause(saved, cause, tmp_path):
    (tmp_path / "b").write_text(saved, encoding="utf-8")
    with pytest.raises(ValueError, match=cause):
        baseline.read(tmp_path / "b")


def test_one_from_before_the_hooks_still_matches(tmp_path):
    """Then a plain array's fault had the name that is in NumPy's warning."""
    source = """
        import numpy as np
        x = np.full(2, 1e308)
        x.sum()
        np.mean(x[:0])
        x / 0
        np.log(x * 0)
    """
    known = [
        ("OVERFLOW", "reduce", "x.sum()"),
        ("INVALID", "scalar divide", "np.mean(x[:0])"),
        ("DIVIDE_BY_ZERO", "divide", "x/0"),
        ("DIVIDE_BY_ZERO", "divide", "np.log(x*0)"),  # another ufunc is another fault
    ]
    entries = [baseline.Entry("a.py", "<module>", *each)._asdict() for each in known]
    (tmp_path / "b.json").write_text(json.dumps({"version": 1, "faults": entries}))
    _, report = run_program(tmp_path, source, "--baseline=b.json")
    assert [[f["lineno"] for f in report[group]] for group in ("known", "faults")] == [
        [3, 4, 5],
        [6],
    ]
