"""A checked program gets NumPy's values, errors and warnings."""

import warnings

import numpy as np
import pytest

import safearray as sa
from tests.routines.harness import all_cases
from tests.runner.support import assert_as_unchecked, checking, needs_hooks, outcome

SETUP = """
    import copy, ctypes, fractions, functools, inspect, io, json, pickle, random, statistics, sys
    from unittest import mock
    import numpy as np
    import numpy.typing as npt
    class Sub(np.ndarray):
        pass
    x, v, i = np.arange(6.0).reshape(2, 3), np.array([3.0, 1, 2]), np.array([2, 0, 1])
"""
WORKING = """
type(x) is np.ndarray, np is sys.modules["numpy"], x.__array_namespace__() is np, type(x).__module__, {np.ndarray: 1}[type(x)]
s = x.view(Sub); s + x, x + s, np.sum(s), np.asanyarray(s), np.concatenate([s, x]), np.asarray(s)
np.array(["a", "b"])[i[1:]], np.array([1, None]), np.zeros(2, "M8[D]"), np.zeros(2, "i4,f4")["f0"]
i.astype(str), i.astype(object), i.astype("m8[s]"), np.longdouble(1) * v, np.array(2**70)
np.ma.masked_less(x, 2).mean(), np.ma.array(x, mask=x > 3) + x, x * np.ma.array(x)
np.vectorize(abs)(x), np.frompyfunc(abs, 1, 1)(v), np.apply_along_axis(np.sum, 0, x)
json.dumps(x.mean()), json.dumps([x[0, 1], np.sqrt(2), v @ v, *v]), x.tolist()
pickle.dumps(x), pickle.loads(pickle.dumps([type(x), np.exp, np.array])), copy.deepcopy(x)
memoryview(v).tolist(), bytes(i), v.ctypes.data_as(ctypes.POINTER(ctypes.c_double))[1]
[1, 2, 3][i[0]], sorted(v), list(x), statistics.mean(v), 1 in v, f"{v} {v!r} {v[0]:.2f}"
np.random.seed(0); np.random.shuffle(x); x, np.random.rand(2), np.random.choice(v, 2)
r = np.random.default_rng(1); r.shuffle(x); x, r.normal(v), r.spawn(1)[0].random(), repr(r)[:16]
r = np.random.default_rng(1); isinstance(r, np.random.Generator), copy.deepcopy(r).random(2)
r = np.random.RandomState(1); r.randn(2), r.get_state()[1][:2], pickle.loads(pickle.dumps(r)).rand()
np.r_[v, 1], np.c_[v, v], np.mgrid[:2, :2], np.ix_(i, i), np.s_[1:], list(np.nditer(v))
np.poly1d(v)(v), np.polynomial.Polynomial(v)(v), np.matrix(x) * np.matrix(x).T, np.float32(v)
np.lib.stride_tricks.as_strided(v, (2,), (16,)), np.broadcast_arrays(v, x)[0].flags.c_contiguous
v.flags, v.flags["OWNDATA"], v[1:].flags.owndata, v.base, v[1:].base is v, sys.getsizeof(x) > 48
v.resize(5, refcheck=False); v
v.flat[1], v.byteswap(), v.getfield("f8"), v.device, np.asarray(v) is v, np.atleast_1d(v) is v
np.testing.assert_equal({"a": v}, {"a": v}), np.testing.assert_array_equal(v, v, strict=True)
i // 0, i % 0, np.array([np.nan]).astype(int), np.int8(100) + np.int8(100), np.mean([])
np.nanmax([np.nan]), v.var(ddof=3), (v * 100).astype("i1"), np.array([1j]).astype(float)
v /= v - 1; np.log(v - 2, out=v); np.divide.at(x[1], [0], 0.0); v, x
b = np.zeros(3, "i1"); b[:] = v * 100; b, np.multiply(v, 100, out=b.copy(), casting="unsafe")
np.array_equal(v, v), np.allclose(v, v), np.count_nonzero(v), np.isscalar(v[0]), np.argmax(v)
np.errstate(under="warn")(lambda: v * 1e-200 * 1e-200)(), np.geterr(), np.geterrcall()
seen = []; np.errstate(all="call", call=lambda *a: seen.append(a))(lambda: v / 0)(); seen
isinstance(np.add, np.ufunc), np.abs is np.absolute, inspect.signature(np.sum), np.__path__, np
mock.patch("numpy.sum", lambda a: 7)(lambda: np.sum(v))(), np.sum(v), npt.NDArray[np.float64]
v == None, v == "a", v + [1, 2, 3], v * fractions.Fraction(1, 2), np.fromiter(iter(v), float)
np.array(1.0) + 1, np.array(1.0)[...], np.unique_counts(i), np.split(v, 3), divmod(v, 2)
d = [(v, n) for n in range(5)]; np.random.seed(0); np.random.shuffle(d); d
d = list(x.T); np.random.default_rng(0).shuffle(d); d, pickle.loads(pickle.dumps(np.random.Generator))
m = np.matrix([[1, 2], [3, 4]]); x[:, 1:] * m, -v ** np.ma.array(v / 2), v / np.ma.array(v - 1), v < v.view(Sub)
import pytest; pytest.importorskip("numpy") is np
import collections; np.vstack(collections.deque([v, v]))
import pandas as pd; s = pd.Series(v); s[v > 1], s.iloc[i], v + s, np.mean(s), pd.factorize(i)
import pandas as pd; d = pd.DataFrame(x); d.loc[0] = v; d += x; d, np.where(d > 1, d, 0)
import scipy.sparse as sp; m = sp.csr_matrix(x); m @ v, v[:2] @ m, x + m, m[i[1:]].toarray()
import scipy.special as s; s.erf(v, out=x[0]); x, s.gammaln(v - 1)
S = type("S", (np.float64,), {"__array_ufunc__": None}); S(2) * np.float32(3), np.float32(3) * S(2), 2 ** S(2), v[0] / S(0)
R = type("R", (np.int8,), {"__radd__": lambda *a: "mine"}); i[0] + R(1), np.int8(1) + R(1), R(100) + R(100)
np.vectorize(lambda a: np.float64(1) / a)(x), np.vectorize(lambda a: float(a) * 1e308)(v)
a = np.arange(1e6).copy(); a += 1; a /= 0; a[:2], sys.getrefcount(a)
import safearray as sa; np.sqrt(sa.asarray(v) - 2).errors.kinds, type(v + sa.asarray(v))
"""  # noqa: E501
FAILING = """
x[5]
x[[0, 9]]
x.take([9])
np.add.at(v, [7], 1)
v[[0, 7]] = 0; v
x + v[:2]
i ** -1
v.setflags(write=False); v[0] = 1; v
np.linalg.inv(np.zeros((2, 2)))
np.errstate(under="raise")(lambda: v * 1e-200 * 1e-200)()
np.errstate(divide="raise")(lambda: v / 0)()
np.errstate(divide="raise")(lambda: np.divide(v, 0, out=v))()
np.testing.assert_allclose(v, v + 1)
json.dumps(x)
np.nosuch
v[0] = [1.0, 2.0]; v
"""


@pytest.mark.parametrize("line", WORKING.strip().splitlines())
def test_it_gives_what_numpy_gives(line):
    assert isinstance(assert_as_unchecked(SETUP, line), str)


@pytest.mark.parametrize("line", FAILING.strip().splitlines())
def test_it_fails_as_numpy_fails(line):
    assert not isinstance(assert_as_unchecked(SETUP, line), str)


def test_a_bad_index_leaves_what_numpy_leaves():
    source = "import contextlib\nwith contextlib.suppress(IndexError): np.add.at(v, [0, 7], 1)"
    assert_as_unchecked(SETUP, f"{source}; v")


def as_the_program_calls(case):
    return case.bind(lambda array: array)


def is_comparable(case):
    uses_up = {np.fromfile, np.fromiter, np.genfromtxt, np.loadtxt}
    is_public = hasattr(case.function, "__module__") and "._" not in case.function.__module__
    return is_public and case.function not in {np.empty, np.empty_like, *uses_up}


def test_every_function_gives_what_numpy_gives():
    cases = list(filter(is_comparable, all_cases()))
    calls = [as_the_program_calls(case) for case in cases]
    expected = [(outcome(call), repr(arrays)) for call, arrays in calls]
    with checking():
        calls = [as_the_program_calls(case) for case in cases]
        found = [(outcome(call), repr(arrays)) for call, arrays in calls]
    assert len(cases) > 1000
    assert [(str(c), a, b) for c, a, b in zip(cases, found, expected, strict=True) if a != b] == []


@needs_hooks
def test_every_function_records_the_faults_that_the_library_does():
    cases = [case for case in all_cases() if is_comparable(case) and not case.expected.raises]
    wrong = []
    with checking() as session, warnings.catch_warnings(action="ignore"):
        for case in cases:
            try:
                as_the_program_calls(case)[0]()
            except (IndexError, np.linalg.LinAlgError):
                continue
            found = {(fault.kind, fault.op) for fault in session.take().faults}
            wrong += [(str(case), found)] * (found != set(case.expected.faults))
    assert wrong == []


@needs_hooks
@pytest.mark.parametrize("dtype", ["i1", "f2", "f4", "f8", "c16"])
def test_no_ufuncs_fault_gets_past_the_screen(dtype):
    values = [0, 1, -1, 2, -128, 127] + [0.5, 6e4, 1e30, 1e300, np.inf, np.nan] * (dtype != "i1")
    with np.errstate(all="ignore"):
        values = np.array(values).astype(dtype)[:, None]
    calls = [
        (function, operands)
        for function in {each for each in vars(np).values() if isinstance(each, np.ufunc)}
        for operands in np.stack(np.broadcast_arrays(values, values.T), -1).reshape(-1, 2, 1)
        if not function.signature
        and f"{np.dtype(dtype).char * function.nin}->" in str(function.types)
    ]

    def kinds(convert, read):
        with warnings.catch_warnings(action="ignore"):
            return [read(f, [convert(x) for x in operands[: f.nin]]) for f, operands in calls]

    def of_library(function, operands):
        return sa.errors(function(*operands)).kinds

    def of_program(function, operands):
        function(*operands)
        return sa.Kind(sum({fault.kind.value for fault in session.take().faults}))

    calls = [(f, x) for f, x in calls if not (f is np.power and dtype == "i1" and x[1] < 0)]
    expected = kinds(sa.asarray, of_library)
    with checking() as session:
        found = kinds(np.asarray, of_program)
    assert not [each for each in zip(calls, found, expected, strict=True) if each[1] != each[2]]
    assert any(expected)
