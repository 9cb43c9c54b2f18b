"""Baselines, as people and their tools save them."""

import json

import pytest

from safearray._runner import baseline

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
