"""A comment silences its line, and `ignore` can be narrowed to operations and modules."""

import functools
import json

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from tests.assertions import report


@pytest.fixture
def x(device):
    return sa.asarray([1.0, 0.0], device=device)


def ops(result):
    return [fault.op for fault in result.errors]


@pytest.mark.parametrize("wrap", [lambda f: f, sa.fuse], ids=["eager", "fused"])
def test_a_comment_silences_its_line_and_its_kinds(x, wrap):
    def body(x):
        a = x / 0  # safearray: ignore
        b = x / 0  # on purpose # safearray: ignore[invalid]
        c = x / 0  # safearray: ignore[INVALID, divide-by-zero]
        return a, b, c, np.log(x)

    a, b, c, d = wrap(body)(x)
    assert not a.errors and not c.errors and ops(d) == ["log"]
    assert report(b) == [(Kind.DIVIDE_BY_ZERO, "divide", 1, (0,))]


def test_a_comment_outranks_strict_and_keeps_the_history(x):
    faulty = np.log(x)
    with sa.strict():
        assert ops(faulty + 1 / x) == ["log"]  # safearray: ignore


def test_the_same_words_in_a_string_are_no_comment(x):
    result, _ = 1 / x, "# safearray: ignore"
    assert result.errors


def test_a_misspelt_kind_silences_nothing_and_is_named(x):
    result = 1 / x  # safearray: ignore[divide]
    assert "unknown kind, 'divide'" in str(result.errors.first)


@pytest.mark.parametrize("op", ["log", np.log, sa.log, ["exp", "log"]])
def test_ignore_by_operation(x, op):
    with sa.ignore(op=op):
        assert ops(np.log(x) + 1 / x * 0) == ["divide", "multiply"]
    with sa.ignore("overflow", op=op):
        assert ops(np.log(x)) == ["log"]


def test_ignore_by_module_covers_what_it_calls_but_no_callback(x):
    divide = functools.singledispatch(np.reciprocal)  # which a frame of `functools` calls
    callback = functools.singledispatch(lambda x: 1 / x)
    with sa.ignore(module=functools):
        assert not divide(x).errors and callback(x).errors and (1 / x).errors
    with sa.ignore(module=[json, "func"]):
        assert divide(x).errors
    with sa.ignore(module=__name__.partition(".")[0], op="divide"):
        assert not (1 / x).errors and divide(x).errors


def test_the_innermost_control_wins(x):
    with sa.strict(), sa.ignore(op="log"):
        np.log(x)
        with pytest.raises(sa.NumericsError):
            1 / x
        with pytest.raises(sa.NumericsError), sa.strict("divide_by_zero"):
            np.log(x)


@pytest.mark.parametrize("options", [{"op": []}, {"op": 3}, {"module": ""}])
def test_bad_names_are_refused(options):
    with pytest.raises(TypeError, match="must be one or more names"):
        sa.ignore(**options)
