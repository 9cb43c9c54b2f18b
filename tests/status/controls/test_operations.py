"""Every kind of operation that records a fault obeys every control."""

import contextlib
import operator
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.special

import safearray as sa
from safearray import Kind
from tests.assertions import assert_values, host

DIVIDE, INVALID, OVERFLOW, BOUNDS = list(Kind)[:4]
BIG = 1e308


def arrays(device):
    """`out` and `narrow` are the targets."""
    values = {
        "x": [1.0, 2.0],
        "zero": [0.0, 0.0],
        "big": [BIG, BIG],
        "nan": [np.nan, 1.0],
        "good": [0, 0],
        "bad": [0, 2],
        "out": [5.0, 5.0],
        "narrow": np.full(2, 5, np.float32),
    }
    return SimpleNamespace(**{k: sa.asarray(v, device=device) for k, v in values.items()})


def put(target, key, value):
    target[key] = value


@sa.fuse
def fused_pair(x, zero):
    first = x / zero
    return first, first - first


@sa.fuse
def fused_update(out, zero):
    out /= zero


@sa.fuse
def fused_scatter(out, index, x):
    np.add.at(out, index, x * x)


RESULTS = {
    "operator": (lambda a: a.x / a.zero, [(DIVIDE, "divide")]),
    "scalar operand": (lambda a: a.x / 0, [(DIVIDE, "divide")]),
    "keywords": (lambda a: np.divide(a.x, a.zero, dtype=float), [(DIVIDE, "divide")]),
    "two outputs": (lambda a: divmod(a.bad, a.good), [(DIVIDE, "divmod")]),
    "outer": (lambda a: np.divide.outer(a.x, a.zero), [(DIVIDE, "divide.outer")]),
    "scalar conversion": (lambda a: a.narrow < BIG, [(OVERFLOW, "cast")]),
    "astype": (lambda a: a.big.astype("f4"), [(OVERFLOW, "cast")]),
    "asarray": (lambda a: sa.asarray(a.big, "f4"), [(OVERFLOW, "cast")]),
    "literal": (lambda a: sa.asarray([BIG], "f4", device=a.x.device), [(OVERFLOW, "cast")]),
    "list of arrays": (lambda a: sa.asarray([a.x, a.big], "f4"), [(OVERFLOW, "cast")]),
    "full": (lambda a: sa.full(2, BIG, "f4", device=a.x.device), [(OVERFLOW, "full")]),
    "arange": (lambda a: sa.arange(0, 1e5, 4e4, "f2", like=a.x), [(OVERFLOW, "arange")]),
    "random": (lambda a: sa.random.lognormal(1e4, 1, 2), [(OVERFLOW, "lognormal")]),
    "gather": (lambda a: a.x[a.bad], [(BOUNDS, "getitem")]),
    "take": (lambda a: a.x.take(a.bad), [(BOUNDS, "take")]),
    "sum": (lambda a: a.big.sum(), [(OVERFLOW, "sum")]),
    "cumsum": (lambda a: a.big.cumsum(), [(OVERFLOW, "cumsum")]),
    "reduce": (lambda a: np.divide.reduce(a.zero), [(INVALID, "divide.reduce")]),
    "reduceat": (lambda a: np.add.reduceat(a.big, [0]), [(OVERFLOW, "add.reduceat")]),
    "round": (lambda a: np.round(a.big, 2), [(OVERFLOW, "round")]),
    "composed": (lambda a: np.average(a.big, weights=a.x), [(OVERFLOW, "average")]),
    "matmul": (lambda a: a.big @ a.x, [(OVERFLOW, "matmul")]),
    "library": (lambda a: np.convolve(a.big, a.x), [(OVERFLOW, "convolve")]),
    "foreign ufunc": (lambda a: scipy.special.exp10(a.big), [(OVERFLOW, "exp10")]),
    "fused": (lambda a: fused_pair(a.x, a.zero), [(DIVIDE, "divide"), (INVALID, "subtract")]),
}
WRITES = {
    "in place": (lambda a: operator.itruediv(a.out, a.zero), [(DIVIDE, "divide")]),
    "out": (lambda a: np.divide(a.x, a.zero, out=a.out), [(DIVIDE, "divide")]),
    "assign": (lambda a: put(a.narrow, ..., a.big), [(OVERFLOW, "cast")]),
    "assign a scalar": (lambda a: put(a.narrow, 0, BIG), [(OVERFLOW, "cast")]),
    "assign a list": (lambda a: put(a.narrow, ..., [BIG, 1]), [(OVERFLOW, "cast")]),
    "assign flat": (lambda a: put(a.narrow.flat, slice(2), [BIG]), [(OVERFLOW, "cast")]),
    "at": (lambda a: np.add.at(a.out, a.good, a.big), [(OVERFLOW, "add.at")]),
    "put": (lambda a: np.put(a.narrow, a.good, [BIG]), [(OVERFLOW, "put")]),
    "copyto": (lambda a: np.copyto(a.narrow, a.big), [(OVERFLOW, "copyto")]),
    "take into": (lambda a: a.x.take(a.bad, out=a.out), [(BOUNDS, "take")]),
    "cumsum into": (lambda a: np.cumsum(a.big, out=a.out), [(OVERFLOW, "cumsum")]),
    "method into": (lambda a: np.add.accumulate(a.big, out=a.out), [(OVERFLOW, "add.accumulate")]),
    "check_numerics": (lambda a: sa.check_numerics(a.nan), [(Kind.NAN_FOUND, "check_numerics")]),
    "fused update": (lambda a: fused_update(a.out, a.zero), [(DIVIDE, "divide")]),
}
BAD_SCATTERS = {
    "assign at": (lambda a: put(a.out, a.bad, a.x), [(BOUNDS, "setitem")]),
    "add at": (lambda a: np.add.at(a.out, a.bad, a.x), [(BOUNDS, "add.at")]),
    "put at": (lambda a: np.put(a.out, a.bad, a.x), [(BOUNDS, "put")]),
    "fused at": (lambda a: fused_scatter(a.out, a.bad, a.x), [(BOUNDS, "add.at")]),
}
EVERY = RESULTS | WRITES | BAD_SCATTERS


def each(table):
    return pytest.mark.parametrize(("operation", "expected"), table.values(), ids=table)


def twice(device):
    """Fresh operands, for a call that may have to make its plan and then for one that reuses it."""
    return arrays(device), arrays(device)


def names(errors):
    return [(fault.kind, fault.op) for fault in errors]


@each(EVERY)
def test_watch_sees_what_the_registers_hold(operation, expected, device):
    for a in twice(device):
        with sa.watch() as w:
            result = operation(a)
        assert names(w.errors) == expected
        assert w.errors == sa.errors([result, a])
        assert w.errors.first.filename == __file__


@each(EVERY)
def test_ignore_records_nothing(operation, expected, device):
    for a in twice(device):
        with sa.watch() as w, sa.strict(), np.errstate(all="raise"), sa.ignore():
            result = operation(a)
        assert not sa.errors([result, a])
        assert not w.errors


@each(EVERY)
def test_strict_raises_and_a_watch_sees_why(operation, expected, device):
    for a in twice(device):
        with sa.watch() as w, sa.strict(), pytest.raises(sa.NumericsError) as raised:
            operation(a)
        assert names(raised.value.errors) == expected
        assert w.errors == raised.value.errors
        assert isinstance(raised.value, IndexError) == (expected[0][0] is BOUNDS)


@each(EVERY)
def test_other_kinds_are_left_alone(operation, expected, device):
    others = set(Kind) - {kind for kind, _ in expected}
    for control, a in zip((sa.strict, sa.ignore), twice(device), strict=True):
        with control(others):
            result = operation(a)
        assert names(sa.errors([result, a])) == expected


@each(EVERY)
def test_errstate_raises_for_numpys_kinds(operation, expected, device):
    is_numpys = expected[0][0] in DIVIDE | INVALID | OVERFLOW
    for a in twice(device):
        outcome = pytest.raises(FloatingPointError) if is_numpys else contextlib.nullcontext()
        with np.errstate(all="raise"), outcome:
            operation(a)


@each(EVERY)
def test_the_operation_leaves_its_faults_to_be_warned_of(operation, expected, device):
    a = arrays(device)
    result = operation(a)
    results = result if isinstance(result, tuple) else [] if result is None else [result]
    with warnings.catch_warnings(record=True, action="always") as caught:
        for x in (*results, *vars(a).values()):
            x.tolist()
    assert [warning.category for warning in caught] == [sa.NumericsWarning] * len(expected)


@each(WRITES)
def test_under_strict_a_target_is_written_and_keeps_the_fault(operation, expected, device):
    operation(lenient := arrays(device))
    for a in twice(device):
        with sa.strict(), pytest.raises(sa.NumericsError):
            operation(a)
        assert names(sa.errors(a)) == expected
        for name, x in vars(a).items():
            assert_values(x, host(vars(lenient)[name]))


@each(BAD_SCATTERS)
def test_under_strict_a_bad_index_raises_before_any_write(operation, expected, device):
    operation(arrays(device))
    for a in twice(device):
        with sa.strict(BOUNDS), pytest.raises(IndexError):
            operation(a)
        assert a.out.tolist() == [5, 5]


@each(EVERY)
def test_only_strict_waits(operation, expected, emulator):
    for a in twice("cuda"):
        with sa.watch(), sa.ignore(Kind.INF_FOUND), np.errstate(over="ignore", under="raise"):
            operation(a)
    assert emulator.waits == 0


def test_a_plain_target_is_written_and_strict_outranks_its_warning(device, xp):
    a = arrays(device)
    for write in (lambda out: np.cumsum(a.big, out=out), lambda out: np.add(a.big, a.big, out=out)):
        plain = xp.zeros(2)
        with sa.strict(), pytest.raises(sa.NumericsError):
            write(plain)
        assert plain.tolist()[1] == np.inf


def test_a_callback_raises_from_its_own_operation(device):
    a, reached = arrays(device), []
    with sa.strict(), pytest.raises(sa.NumericsError, match="in divide"):
        np.apply_along_axis(lambda row: reached.append(row / 0), 0, a.x)
    assert reached == []
