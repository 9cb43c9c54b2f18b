"""The kinds that are recorded only on request, against exact arithmetic in Python."""

import itertools
import math
import operator
import os
import subprocess
import sys
import warnings

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from tests.assertions import assert_values, host, report
from tests.backends.cuda.support import always_waits, on_gpu
from tests.routines.harness import all_cases

WRAPS, VANISHES, REPEATS = Kind.WRAPAROUND, Kind.UNDERFLOW, Kind.DUPLICATE_INDEX
INTEGERS = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"]
EXACT = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.square: lambda a: a * a,
    np.negative: operator.neg,
    np.absolute: abs,
    np.power: lambda a, b: a ** min(b, 70 + b % 2) if b >= 0 else 0,
    np.left_shift: lambda a, b: a << min(b, 70) if b >= 0 else a and None,
    np.right_shift: lambda a, b: a >> b if b >= 0 else a and None,
    np.gcd: math.gcd,
    np.lcm: math.lcm,
}


def edges(dtype):
    info = np.iinfo(dtype)
    root = math.isqrt(info.max)
    sizes = [0, 1, 2, 3, info.bits - 1, info.bits, root, root + 1, info.max // 2 + 1, info.max]
    return [n for n in {*sizes, *(-n for n in sizes), info.min} if info.min <= n <= info.max]


def detected(call, *arrays, device):
    """The result under `detect`, having checked that nothing else differs without it."""
    plain = call(*[sa.asarray(x, device=device, copy=True) for x in arrays])
    with sa.detect():
        result = call(*[sa.asarray(x, device=device, copy=True) for x in arrays])
    assert_values(result, host(plain))
    assert report(plain) == [f for f in report(result) if f[0] not in WRAPS | VANISHES | REPEATS]
    return result


def untrue(x, exact):
    wrong = [
        i for i, (got, true) in enumerate(zip(host(x).tolist(), exact, strict=True)) if got != true
    ]
    return [(len(wrong), (wrong[0],))] if wrong else []


def wraps(x):
    return [(fault.count, fault.index) for fault in x.errors if fault.kind is WRAPS]


@pytest.mark.parametrize("ufunc", EXACT, ids=lambda ufunc: ufunc.__name__)
def test_wraparound_is_where_the_result_is_untrue(device, request, ufunc):
    is_emulated = request.node.callspec.params["device"] == "emulated"
    for dtype in ["i1", "u8"] + ["i8"] * (ufunc is np.multiply) if is_emulated else INTEGERS:
        rows = list(itertools.product(edges(dtype), repeat=ufunc.nin))
        result = detected(ufunc, *np.array(rows, dtype).T.copy(), device=device)
        assert wraps(result) == untrue(result, [EXACT[ufunc](*row) for row in rows]), dtype
        for fault in result.errors:
            assert fault.operands == rows[fault.index[0]]


@pytest.mark.parametrize("pair", ["i8 u1", "u8 i8", "i1 u8", "u4 i2", "u1 i2"])
def test_narrowing(device, pair):
    source, target = pair.split()
    values = edges(source)
    result = detected(lambda x: x.astype(target), np.array(values, source), device=device)
    assert wraps(result) == untrue(result, values)


def updated(ufunc, x, *args):
    ufunc.at(x, *args)
    return x


def assigned(x, key, value):
    x[key] = value
    return x


HUNDREDS = np.int8([100, 100, -100])


@pytest.mark.parametrize(
    ("call", "given", "expected"),
    [
        (lambda x: x * x, np.int32([70000, 3]), ("multiply", 1, (0,))),
        (lambda x: operator.iadd(x, x), HUNDREDS, ("add", 3, (0,))),
        (lambda x: operator.iadd(x, x.astype(int)), HUNDREDS, ("add", 3, (0,))),
        (lambda x: np.abs(x[0]), np.int8([-128]), ("absolute", 1, ())),
        (lambda x: x.astype("u1"), np.int64([300]), ("cast", 1, (0,))),
        (lambda x: assigned(x, 0, np.int64(300)), HUNDREDS, ("cast", 1, ())),
        (lambda x: assigned(x, [2], x[:1].astype(int) * 2), HUNDREDS, ("cast", 1, (2,))),
        (lambda x: x.cumsum(dtype="i1"), HUNDREDS, ("cumsum", 1, (1,))),
        (lambda x: x.sum(dtype="i1"), HUNDREDS, None),
        (lambda x: x.sum(dtype="i1", where=x > 0), HUNDREDS, ("sum", 1, ())),
        (lambda x: x.sum(dtype="i1", initial=100), HUNDREDS, ("sum", 1, ())),
        (lambda x: x[:2].mean(dtype="i1"), HUNDREDS, ("mean", 1, ())),
        (np.sum, np.int64([2**63 - 1, 1]), ("sum", 1, ())),
        (np.sum, np.int64([2**63 - 2, 1]), None),
        (np.prod, np.arange(1, 22), ("prod", 1, ())),
        (np.prod, np.arange(400)[::-1], None),
        (lambda x: np.add.reduceat(x, [0, 2], dtype="i1"), HUNDREDS, ("add.reduceat", 1, (0,))),
        (lambda x: np.subtract.reduce(-x[::-1]), np.int64([2**62] * 3), None),
        (np.subtract.reduce, np.uint64([1, 2]), ("subtract.reduce", 1, ())),
        (lambda x: x @ x, np.int32([50000]), ("matmul", 1, ())),
        (lambda x: x @ x.T, np.int32([[1, 2], [40000, 40000]]), ("matmul", 1, (1, 1))),
        (lambda x: x @ x, np.int64([3_037_000_499]), None),
        (lambda x: np.einsum("i,i->i", x, x), HUNDREDS, ("einsum", 3, (0,))),
        (lambda x: np.outer(x, x), HUNDREDS, ("outer", 9, (0, 0))),
        (lambda x: np.kron(x, x), HUNDREDS, ("kron", 9, (0,))),
        (lambda x: np.convolve(x, x), HUNDREDS, ("convolve", 5, (0,))),
        (lambda x: np.linalg.matrix_power(x, 2), np.int8([[12]]), ("matrix_power", 1, (0, 0))),
        (lambda x: np.linalg.matrix_power(x, 4096), np.int64([[2]]), ("matrix_power", 1, (0, 0))),
        (lambda x: np.vander(x, 3), np.int64([2**32]), ("vander", 1, (0, 0))),
        (np.trapezoid, np.uint8([200, 200]), ("trapezoid", 1, (0,))),
        (
            lambda x: np.histogram(x, 1, None, None, x)[0],
            np.uint8([200, 99]),
            ("histogram", 1, (0,)),
        ),
        (lambda x: x.sum(dtype="i1"), np.int64([2**62 + 511, -(2**62), -511]), ("cast", 3, (0,))),
        (
            lambda x: x[0] @ x[1],
            10**18 * np.int64([[1, 1, 0], [1, -1, -1]]) + np.int64([[1, 0, 1], [0] * 3]),
            None,
        ),
        (np.diff, np.uint8([1, 2, 1]), ("diff", 1, (1,))),
        (lambda x: updated(np.add, x, [0, 0], 20), HUNDREDS, ("add.at", 1, (0,))),
        (lambda x: updated(np.add, x, [1, 1], x[:2]), np.int32([2**30, 1]), None),
        (lambda x: updated(np.add, x, [1, 1], x[:1]), np.int32([2**30, 1]), ("add.at", 1, (1,))),
    ],
)
def test_wraparound(device, call, given, expected):
    found = report(detected(call, given, device=device))
    assert found == ([(WRAPS, *expected)] if expected else [])


def test_a_histogram_keeps_its_bins():
    assert not detected(lambda x: np.histogram(x, "auto")[0], [1, 2, 3], device="cpu").errors
    x, weights = np.float32([0.1, 0.2, 0.3, 0.7]), np.uint8([200] * 4)
    assert not detected(
        lambda x, w: np.histogram(x, 10, (0, 1), weights=w)[0], x, weights, device="cpu"
    ).errors


def test_overflow_between_scalars_stays_one_fault(device):
    with sa.detect():
        x = sa.asarray([-128], "i1", device=device)[0]
        assert abs(x).errors.kinds == Kind.OVERFLOW


TINY = np.float32([0, 1, 1e-30])


@pytest.mark.parametrize(
    ("call", "given", "expected"),
    [
        (lambda x: x * x, TINY, [("multiply", 1, (2,))]),
        (lambda x: x * 1e-10, TINY, []),  # subnormal
        (lambda x: x**2, TINY, [("power", 1, (2,))]),
        (lambda x: x / 1e30, TINY, [("divide", 1, (2,))]),
        (lambda x: x / np.inf, TINY, []),
        (lambda x: x - x, TINY, []),
        (np.exp, np.float64([-np.inf, -1e4, 0]), [("exp", 1, (1,))]),
        (lambda x: x * x, TINY.astype("c8") * 1j, [("multiply", 1, (2,))]),
        (lambda x: x.astype("f2"), TINY, [("cast", 1, (2,))]),
        (lambda x: x.astype("i4"), TINY, []),
        (lambda x: x + 1e-60, TINY, [("cast", 1, ())]),
        (lambda x: assigned(x, 0, 1e-60), TINY, [("cast", 1, ())]),
        (lambda x: sa.asarray([1e-60], "f4", device=x.device), TINY, [("cast", 1, (0,))]),
        (lambda x: updated(np.multiply, x, [2], x[2]), TINY, [("multiply.at", 1, (2,))]),
        (lambda x: x.prod(1), np.float32([[0, 1e-30], [1e-30, 1e-30]]), [("prod", 1, (1,))]),
        (np.cumprod, np.float32([1e-30, 1e-30, 0]), [("cumprod", 1, (1,))]),
        (lambda x: x @ x, TINY[::2], [("matmul", 1, ())]),
        (lambda x: x.cumsum(dtype="f2"), TINY, [("cast", 1, (2,))]),
        (lambda x: x @ (x[::-1] * [1.0, -1.0]), np.int8([-128, 1]), []),
        (lambda x: x @ abs(x), np.float32([1, -1]), []),
    ],
)
def test_underflow(device, call, given, expected):
    result = detected(call, given, device=device)
    assert report(result) == [(VANISHES, *each) for each in expected]
    assert not result.errors.nan and not result.errors.inf


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("size", [1, 37, 70_001])
def test_underflow_is_found_at_every_place_of_numpys_loops(dtype, size):
    tiny, huge = np.finfo(dtype).tiny, np.finfo(dtype).max
    for place in {0, size // 2, size - 1}:
        x = np.ones(size, dtype)
        x[place] = tiny
        for call in np.square, lambda x: x * x, lambda x: x / huge, lambda x: operator.imul(x, x):
            assert [f[2:] for f in report(detected(call, x, device="cpu"))] == [(1, (place,))]
    with sa.detect():
        element = sa.asarray(x)[place]
        assert (element * element).errors.kinds == VANISHES


def test_an_epsilon_that_vanishes_comes_before_its_effect(device):
    v = sa.asarray([0, 1], "f2", device=device)
    with sa.detect("underflow"):
        first, second = (1 / (np.sqrt(v) + 1e-8)).errors
    assert (first.kind, first.op, first.operands) == (VANISHES, "cast", (1e-8,))
    assert second.kind is Kind.DIVIDE_BY_ZERO


def test_errstate_governs_underflow_while_it_is_detected(device):
    x, calls = sa.asarray(TINY, device=device), []
    with np.errstate(under="raise"):
        assert not (x * x).errors
        with sa.detect(), pytest.raises(sa.NumericsError, match="underflow in multiply"):
            x * x
    with sa.detect():
        (x * x).tolist()  # NumPy ignores it by default
        with np.errstate(under="warn"), pytest.warns(sa.NumericsWarning, match="underflow"):
            (x * x).tolist()
        with np.errstate(under="call", call=lambda *args: calls.append(args)):
            x * x
    assert calls == [("underflow", 4)]


def added(x, key, value):
    x[key] += value
    return x


@pytest.mark.parametrize(
    ("call", "cell"),
    [
        (lambda x: added(x, [0, 0, 2], [1, 2, 4]), (0,)),
        (lambda x: assigned(x, [2, 1, -1], [1, 2, 4]), (2,)),
        (lambda x: assigned(x, [1, 1], [np.nan, 4]), (1,)),
        (lambda x: assigned(x[1:], [0, 0], np.add(x[1:], [1, 2])), (0,)),
        (lambda x: assigned(x[:, None] * [1, 1], [2, 2], [[1, 2], [1, 3]]), (2, 1)),
        (lambda x: np.put(x, [1, 1], [1, 2]) or x, (1,)),
        (lambda x: updated(np.add, x, [0, 0], [1, 2]), None),
        (lambda x: assigned(x, [0, 0], 5), None),
        (lambda x: assigned(x, [0, 0, 1, 1], [np.nan, np.nan, 3, 3]), None),
        (lambda x: assigned(x.astype(int), [0, 0], np.add(x[:2], [1.2, 1.4])), None),
        (lambda x: assigned(added(x, ..., [1, 2, 3]), [1, 2, 0], x), None),
    ],
)
def test_duplicate_indices(device, call, cell):
    with sa.detect("duplicate index"):
        result = call(sa.zeros(3, device=device))
    assert [(f.kind, f.count, f.index) for f in result.errors] == [(REPEATS, 1, cell)] * bool(cell)
    assert not call(sa.zeros(3, device=device)).errors


def test_a_duplicate_names_both_values_beside_a_bad_index(device):
    with sa.detect():
        x = assigned(sa.zeros(3, device=device), [1, 7, 1], [5, 6, 8])
    bad, duplicate = x.errors
    assert (bad.kind, bad.count, bad.occurrences) == (Kind.OUT_OF_BOUNDS, 1, 1)
    assert duplicate.operands[0] == host(x)[1] and set(duplicate.operands) == {5, 8}


@pytest.mark.parametrize("size", [3, 70_000])
def test_fused_steps_are_detected_as_eager_ones(device, size):
    def body(n, x):
        with sa.detect(WRAPS):
            wrapped = (n + 1) * 2
        return wrapped - 100, np.exp(x * x - 200) + 1, (n * 1).sum(dtype="i1")

    n, x = sa.full(size, 100, "i1", device=device), sa.full(size, 1e-30, "f4", device=device)
    with sa.detect(VANISHES):
        eager, fused = body(n, x), sa.fuse(body)(n, x)
    assert [[f.op for f in each.errors] for each in eager] == [
        ["multiply"],
        ["multiply", "exp"],
        [],
    ]
    assert [each.errors for each in fused] == [each.errors for each in eager]
    assert sa.detect(sa.fuse(body))(n, x)[2].errors.kinds == WRAPS


def test_the_other_controls_apply(device):
    x = sa.asarray(HUNDREDS, device=device)
    with sa.strict():
        x + x
        with sa.detect(), pytest.raises(sa.NumericsError, match="integer wraparound in add"):
            x + x
    with sa.detect():
        assert not (x + x).errors  # safearray: ignore[wraparound]
        assert not sa.ignore(WRAPS)(operator.add)(x, x).errors
    with pytest.raises(ValueError, match="unknown kind 'wrap'"):
        sa.detect("wrap")


@sa.detect
def detect_everything(n, x):
    n[n // 100] = n + n
    return n.sum(dtype="i1"), n @ n, (x * x).prod(), x @ x, sa.check_range(x, 0, 1)


def test_nothing_waits(emulator):
    arrays = [sa.asarray(each, device="cuda") for each in (HUNDREDS, TINY)]
    before = emulator.waits
    detect_everything(*arrays)
    assert emulator.waits == before


@on_gpu
def test_nothing_waits_for_a_gpu(device, xp):
    arrays = [sa.asarray(each, device=device) for each in (HUNDREDS, TINY)]
    detect_everything(*arrays)
    assert not always_waits(xp, lambda: lambda: detect_everything(*arrays))


@pytest.mark.parametrize("device", ["cpu", "gpu"], indirect=True)
@pytest.mark.parametrize("part", range(8))
def test_no_function_raises_a_false_alarm(device, part):
    for case in all_cases()[part::8]:
        if not case.expected.raises and not (case.expected.cpu_only and device != "cpu"):
            call, arrays = case.bind(lambda x: sa.asarray(x, device=device))
            with warnings.catch_warnings(action="ignore"), sa.detect(), sa.watch() as w:
                call()
            falls = case.function is np.diff and arrays[0].dtype.kind == "u"
            assert (WRAPS | VANISHES | REPEATS in w.errors) == falls, (str(case), w.errors)


@pytest.mark.parametrize(
    ("setting", "printed"),
    [
        ("", "0"),
        ("Wraparound", "64"),
        (" underflow, wraparound ", "192"),
        ("all", "192"),
        ("wrap", "ValueError: SAFEARRAY_DETECT has the unknown kind 'wrap'"),
    ],
)
def test_the_variable_holds_for_every_thread(setting, printed):
    script = """if 1:
        import threading, safearray as sa
        run = lambda: print((sa.ones(1, "u1") - 2 + sa.ones(1, "f4") * 1e-60).errors.kinds.value)
        threading.Thread(target=run).start()
    """
    environment = os.environ | {"SAFEARRAY_DETECT": setting, "SAFEARRAY_DEVICE": "cpu"}
    done = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )
    assert (done.stdout or done.stderr).splitlines()[-1].split(";")[0] == printed
