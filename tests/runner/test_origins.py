"""Where a NaN or an Inf came from, if no operation of the user's made it."""

import ctypes
import ctypes.util
import importlib
import json
import math
import sys
import textwrap

import numpy as np
import pytest

import safearray as sa
from tests.runner.support import (
    assert_as_unchecked,
    checking,
    command,
    execute,
    faults,
    needs_hooks,
    notes,
    places,
    python,
    report_of,
    run_program,
    write,
)

pytestmark = [needs_hooks, pytest.mark.usefixtures("library")]
LIBRARY = """
    import numpy as np
    def inside(x): return np.nan_to_num(x / 0)
    def quietly_inside(x):
        with np.errstate(all="ignore"): return np.where(x > 0, x, np.log(-x))
    def quietly(x):
        with np.errstate(all="ignore"): return x / (x - 1)
    def ratio(x):
        with np.errstate(all="ignore"): return x / x
    def unless(is_missing): return np.asarray(np.nan if is_missing else 1.0)
    def table(x): return f"slope {(x / 0)[0]}"
    def filling(x):
        y = np.full(len(x), np.nan)
        return y, [float(each) > 0 for each in y]
    def refusing(x):
        if not np.isfinite(x / 0).all(): raise ValueError("diverged")
    class Model:
        limit = np.inf
        def fit(self, x):
            self.tolerance, self.layers = np.inf, [{"weights": x / 0}]
    class Secretive:
        def fit(self, x): self._weights = x / 0
        def predict(self): return self._weights.copy()
"""
SETUP = "import ctypes, io, json, math, numpy as np, pandas as pd, library; x = np.arange(1.0, 4)\n"


def report(source, **options):
    """Its own lines begin at the second."""
    return report_of(SETUP + textwrap.dedent(source).strip(), **options)


def compiled_log():
    function = ctypes.CDLL(ctypes.util.find_library("m")).log
    function.argtypes, function.restype = [ctypes.c_double], ctypes.c_double
    return function


COMPUTED = """
from scipy import signal; y = signal.lfilter([1], [1, -3.0], np.ones(999))  | OVERFLOW | lfilter
from scipy import sparse; m = sparse.eye_array(3) * 1e200; y = m @ (x * 1e200) | OVERFLOW | *
from scipy import linalg; print(linalg.expm(np.diag(x) * 900 + 1))          | * | *
y = library.quietly(x)                                                      | DIVIDE_BY_ZERO | divide
print(library.quietly(x).argmax())                                          | DIVIDE_BY_ZERO | divide
t = pd.DataFrame({"a": x, "b": x - 1}); t["c"] = t.a / t.b                  | DIVIDE_BY_ZERO | divide
m = library.Model(); m.fit(x)                                               | DIVIDE_BY_ZERO | divide
y = np.array([200, -200] * 9, "f2").std()                                   | OVERFLOW | std
big = 1e300; y = big * big                                                  | OVERFLOW | y
"""  # noqa: E501


@pytest.mark.parametrize("row", COMPUTED.strip().splitlines())
def test_what_other_code_computes_is_a_fault_of_the_users_line(row):
    line, *expected = [cell.strip() for cell in row.split("|")]
    summary = report(line)
    (lineno, *found), *_ = faults(summary.errors)
    assert [e if e == "*" else f for f, e in zip(found, expected, strict=True)] == expected
    assert (lineno, summary.notes, summary.findings.unseen) == (2, [], [])


def test_what_a_library_computes_as_it_is_imported_is_not_mentioned(tmp_path):
    write(tmp_path / "site-packages", limits="big = 1e308\nis_bounded = big * big < big")
    _, found = run_program(
        tmp_path, "import numpy\nimport limits", path=[tmp_path / "site-packages"]
    )
    assert found["coverage"]["unseen"] == []


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) >= "2.6.0", reason="it no longer warns")
def test_a_ufunc_that_warns_of_a_nan_in_an_unnamed_operand_has_no_fault():
    summary = report("np.logaddexp(x, np.array([0x7FF8 << 48]).view(float))")
    assert (faults(summary.errors), notes(summary)) == ([], [(2, "arrived", "NAN_FOUND")])


@pytest.mark.parametrize(
    "use",
    [
        "y = log(v)",
        "y = log(v + len(np.empty(0)))",
        "np.mean([log(v)])",
        "y = [log(v), 1.0]",
        "x[0] = log(v)",
    ],
)
@pytest.mark.parametrize("step", [0, 5000])
def test_compiled_code_is_seen_in_any_pass(use, step):
    source = f"""
        import numpy as np
        x = np.ones(2)
        for step in range({step + 1}):
            v = -1.0 if step == {step} else 1.0
            {use}
    """
    with checking() as session:
        execute(source, log=compiled_log())
        ((fault), *others) = session.take().faults
    assert (fault.lineno, fault.kind, fault.op, others) == (5, sa.Kind.INVALID, "log", [])


def test_a_nan_from_compiled_code_counts_though_its_flag_was_raised_in_another_thread():
    """`modf` stores its operand and raises nothing, as if a worker had computed that."""
    store = ctypes.CDLL(ctypes.util.find_library("m")).modf
    store.argtypes = [ctypes.c_double, np.ctypeslib.ndpointer(float)]
    made = ctypes.c_double(math.inf - math.inf)
    with checking() as session:
        execute("import numpy as np\nx = np.ones(1)\nstore(made, x)", store=store, made=made)
        assert faults(session.take().faults) == [(3, "INVALID", "store")]


def test_compiled_code_is_seen_after_a_long_plain_loop():
    source = """
        import numpy as np
        total = 0
        for n in range(100_000):
            total += n
        y = log(-1.0)
        total = 0
        np.ones(2) * y
    """
    with checking() as session:
        execute(source, log=compiled_log())
        assert faults(session.take().faults) == [(5, "INVALID", "log")]


@pytest.mark.parametrize("call", ["library.ratio(x[i] - 2)", "log(1.5 - i)"])
def test_an_array_that_was_filled_with_nan_hides_no_fault(call):
    source = SETUP + f"results = np.full(3, np.nan)\nfor i in range(3):\n    results[i] = {call}"
    with checking() as session:
        execute(source, log=compiled_log())
        assert [(f.lineno, f.kind) for f in session.take().faults] == [(4, sa.Kind.INVALID)]


def test_a_missing_value_in_another_column_hides_no_fault():
    summary = report("t = pd.DataFrame({'a': 0.0, 'b': [np.nan]})\ny = library.ratio(t['a'].sum())")
    assert faults(summary.errors) == [(3, "INVALID", "scalar divide")]


@pytest.mark.parametrize(
    "source",
    [
        "for n in range(3000):\n y = library.unless(n == 2500)\n if n % 500 == 0: print(y)",
        "for n in range(3000):\n y = json.loads('NaN' if n == 2500 else '1.0')\n"
        " if n % 500 == 0:\n  print(y)",
        "print(library.table(x))",
        "print(sum([1e308, float(x[0]) * 1e308]))",
    ],
)
def test_a_printed_value_is_never_under_a_bare_all_clear(source):
    summary = report(source)
    assert summary.errors or summary.notes or "kept in no variable" in summary.text()


def test_a_sentinel_hides_no_overflow_in_a_pass_without_a_look():
    summary = report("""
        bound = math.inf
        def grown():
            size = 1.0
            for _ in range(60000):
                size = size * 1.02
            return size
        result = grown()
    """)
    lost = [line for line in summary.text().splitlines() if "an Inf that was computed" in line]
    assert len(lost) + len(summary.errors) == 1


def test_a_test_that_calls_only_compiled_code_is_checked(tmp_path):
    source = """
        import numpy
        from tests.runner.test_origins import compiled_log
        log = compiled_log()
        def test_it():
            y = log(-1.0)
    """
    write(tmp_path, test_a=source)
    done = python(tmp_path, "-m", "pytest", "--safearray", "test_a.py")
    assert "invalid value in log at test_a.py:5" in done.stdout


def test_memory_that_is_freed_or_repeated_is_not_read(tmp_path):
    source = """
        import ctypes, numpy as np
        libc, size = ctypes.CDLL(None), 10**7
        libc.malloc.restype, libc.free.argtypes = ctypes.POINTER(ctypes.c_double), [ctypes.c_void_p]
        view = np.ctypeslib.as_array(libc.malloc(8 * size), (size,))
        view[:] = 1
        libc.free(view.ctypes.data)
        for n in range(300):
            shapes = np.ones(1) * 2, view.shape
        vast = np.broadcast_to(1.0, (10**7, 10**7))
        windows = np.lib.stride_tricks.sliding_window_view(np.ones(size), size // 2)
    """
    done, _ = run_program(tmp_path, source)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("call", ["a.resize(9)", "np.ndarray.resize(a, 9)", "a.resize(*[9])"])
def test_an_array_can_be_resized_unless_it_has_a_view(call):
    setup = f"""
        import numpy as np
        def resized(has_view):
            a = np.zeros(2)
            view = a[:1] if has_view else None
            {call}
            return a.size
    """
    assert_as_unchecked(setup, "resized(0)")
    assert assert_as_unchecked(setup, "resized(1)")[0] is ValueError


def test_a_librarys_own_operation_has_operands_and_is_counted_at_each_return():
    (fault,) = report("for n in range(500):\n    y = library.quietly(x + n % 2)").errors
    assert (fault.operands, fault.occurrences, fault.stack[0].name) == ((1, 0), 250, "quietly")


@pytest.mark.parametrize(
    "line",
    [
        "y = library.inside(x)",
        "y = library.quietly_inside(x)",
        "y = library.inside(x); z = np.linalg.norm(y * 0, np.inf)",
        "for n in range(300): y = library.inside(x)",
        "y = pd.Series(x - 1).rolling(1).sum()",
        "y = np.empty(1000); y[:2] = [float(each) for each in '12']",
    ],
)
def test_what_stays_inside_a_library_is_not_shown(line):
    summary = report(line)
    assert (faults(summary.errors), summary.notes) == ([], [])


def test_what_a_library_has_hidden_counts_once_it_comes_out():
    summary = report("m = library.Secretive()\nm.fit(x)\ny = m.predict()")
    assert (faults(summary.errors), summary.notes) == ([(3, "DIVIDE_BY_ZERO", "divide")], [])


@pytest.mark.parametrize("around", ["{}", "try:\n    {}\nfinally:\n    x = 1"])
def test_a_librarys_fault_counts_if_it_ends_the_program(tmp_path, around):
    source = SETUP + around.format("library.refusing(x)")
    done, found = run_program(tmp_path, source, path=[tmp_path / "site-packages"])
    assert "diverged" in done.stderr and [each["op"] for each in found["faults"]] == ["divide"]


ARRIVED = """
y = np.loadtxt(io.StringIO("1\\n-inf"))                          | INF_FOUND | 1
y = np.genfromtxt(io.StringIO("1,,3"), delimiter=",")            | NAN_FOUND | 1
print(np.loadtxt(io.StringIO("1\\nnan")).sum())                  | NAN_FOUND | 1
y = pd.read_csv(io.StringIO("a,b\\n1,u\\n,v\\n2,"))              | NAN_FOUND | 2
y = pd.Series(x).shift(2)                                        | NAN_FOUND | 2
y = pd.Series(x).rolling(2).apply(sum)                           | NAN_FOUND | 1
y, _ = library.filling(x)                                        | NAN_FOUND | 3
y = np.array([1, None], float)                                   | NAN_FOUND | 1
y = json.loads("[1.5, NaN, 2.5]")                                | NAN_FOUND | 1
x[1:] = np.nan                                                   | NAN_FOUND | 2
y = np.full(4, float("-inf"))                                    | INF_FOUND | 4
y = np.where(x > 2, math.inf, x)                                 | INF_FOUND | 1
y = np.rec.fromarrays([x, [1, float("nan"), 1]])                 | NAN_FOUND | 1
"""


@pytest.mark.parametrize("row", ARRIVED.strip().splitlines())
def test_what_arrives_is_one_note_however_far_it_goes(row):
    line, kind, count = [cell.strip() for cell in row.split("|")]
    summary = report(f"y = x\n{line}\nz = [y, x]\nprint(z[0], pd.Series(x).abs())")
    assert (faults(summary.errors), notes(summary)) == ([], [(3, "arrived", kind)])
    assert summary.notes[0].fault.count == int(count)
    assert "1 note, which fails no run" in summary.text() and not summary.has_failed()


def test_missing_values_hide_no_fault_and_make_none():
    summary = report("""
        t = pd.DataFrame({"a": [np.nan, 0, 1], "b": [np.nan, 0, 2]})
        t.mean(axis=1), t.std(), t.corr(), t.rolling(2).max(), t.describe(), t > 0
        t["c"] = t.a / t.b
    """)
    assert faults(summary.errors) == [(4, "INVALID", "divide")]
    assert notes(summary) == [(2, "arrived", "NAN_FOUND")]


def test_sentinels_take_a_few_lines_and_data_comes_first():
    summary = report("best = np.inf\n" * 30 + "y = np.loadtxt(io.StringIO('1 nan'))")
    heading, first, *others, _ = summary.text().splitlines()
    assert "31 notes" in heading and ":32: 1 of 2" in first and len(others) == 3
    assert len(summary.to_dict()["notes"]) == 31


def test_data_that_arrives_in_a_late_pass_is_noted(tmp_path):
    source = """
        import numpy as np
        for n in range(3000):
            batch = np.array([1.0, float("1" if n != 2001 else "n" + "an"[: n])])
            total = batch.sum()
    """
    _, found = run_program(tmp_path, source)
    assert [(each["lineno"], each["reason"]) for each in found["notes"]] == [(3, "arrived")]


def test_what_is_left_in_a_variable_at_the_end_is_shown(tmp_path):
    source = "import numpy\nx = 1.0\nfor n in range(400):\n    x = x * 10\nn = 0"
    done, found = run_program(tmp_path, source)
    assert [(f["lineno"], f["kind"]) for f in found["faults"]] == [(4, "OVERFLOW")]
    assert done.returncode == 9


def test_a_childs_fault_is_not_noted_again_where_its_value_arrives(tmp_path):
    source = """
        import multiprocessing, numpy as np
        def work(n): return np.ones(1) / n
        with multiprocessing.get_context("fork").Pool(1) as pool:
            results = pool.map(work, [0])
    """
    _, found = run_program(tmp_path, source)
    assert (len(found["faults"]), found["notes"]) == (1, [])


def test_comments_options_and_errstate_apply():
    line = "from scipy import signal; y = signal.lfilter([1], [1, -3.0], np.ones(999))"
    assert not report(f"{line}  # safearray: ignore[overflow]\nprint(y)").findings.faults
    assert not report(f"{line}\nprint(y)", ignored=sa.Kind.OVERFLOW).notes
    assert not report("y = np.nan  # safearray: ignore\nprint(y)").notes
    assert not report("y = np.nan", ignored=sa.Kind.NAN_FOUND).notes
    summary = report(f"with np.errstate(over='ignore'):\n    {line}")
    assert not summary.errors and faults(summary.acknowledged) == [(3, "OVERFLOW", "lfilter")]


@pytest.mark.parametrize(
    ("op", "call"),
    [
        ("exp", "np.exp(np.full(2, 1e3))"),
        ("lfilter", "signal.lfilter([1], [1, -3.0], np.ones(999))"),
        ("y", "float(len(__name__)) * 1e308"),
    ],
)
def test_an_ignore_block_applies_to_plain_values(op, call):
    def kinds_under(arguments):
        imports = "import safearray as sa; from scipy import signal"
        summary = report(f"{imports}\nwith sa.ignore({arguments}):\n    y = {call}\nprint(y)")
        return [fault.kind.name for fault in summary.errors]

    assert kinds_under("") == kinds_under("'overflow'") == kinds_under(f"op={op!r}") == []
    assert kinds_under("'invalid'") == kinds_under("op='other'") == ["OVERFLOW"]


def test_strict_raises_only_for_what_comes_back():
    with checking(strict=True), pytest.warns(RuntimeWarning):
        scope = execute(SETUP + "library.inside(x), pd.Series(x).shift()")
        with pytest.raises(sa.NumericsError, match="divide by zero in divide"):
            execute("import library\ny = library.quietly(x)", x=scope["x"])


def test_a_look_runs_no_code_of_the_programs_and_keeps_nothing_alive():
    source = """
        import numpy as np, weakref, library
        asked = []
        class Meta(type):
            def __eq__(cls, other): return asked.append("meta eq")
            def __hash__(cls): return asked.append("meta hash") or 0
            def __getattribute__(cls, name): return asked.append(name)
        class Listed(list):
            def __getattribute__(self, name): return asked.append(name)
        class Spy(metaclass=Meta):
            __dict__ = property(lambda self: asked.append("dict"))
            shape = property(lambda self: asked.append("shape"))
            __class__ = property(lambda self: asked.append("class"))
            def __getattr__(self, name): return asked.append(name)
            def __eq__(self, other): return asked.append("eq")
            def __len__(self): return asked.append("len") or 0
        def work():
            for n in range(70):
                spy, y = Spy(), np.full(2, np.nan)
                both = library.filling(y), [spy], {1: spy}, Listed([1.0]), spy
                alive = weakref.ref(y)
                del y, both
                assert alive() is None
        work()
    """
    with checking() as session:
        assert execute(source)["asked"] == []
        assert session.take().unseen == []


def test_a_program_that_counts_references_gets_the_same_counts():
    setup = """
        import sys, numpy as np
        def growth(n):
            before = sys.getrefcount(n)
            np.zeros([n] * 10)
            np.full([n] * 10, 0)
            return sys.getrefcount(n) - before
    """
    assert assert_as_unchecked(setup, "growth(1)") == "0"


def test_another_trace_function_sees_every_line_and_stays():
    source = """
        import sys, numpy as np, library
        before, lines = sys.gettrace(), []
        def trace(frame, event, value):
            lines.extend([frame.f_lineno] * (event == "line" and frame.f_code is work.__code__))
            return trace
        def work():
            y = library.inside(np.ones(1))
            return np.ones(1) / 0
        sys.settrace(trace)
        work()
        after = sys.gettrace()
        sys.settrace(before)
    """
    with checking() as session, pytest.warns(RuntimeWarning):
        scope = execute(source)
        found = session.take()
    assert (scope["before"], scope["lines"], scope["after"]) == (None, [7, 8], scope["trace"])
    if sys.version_info >= (3, 12):
        assert ([fault.lineno for fault in found.faults], found.unseen) == ([8], [])
    else:
        assert [fault.lineno for fault in found.faults] == [7, 8]  # in doubt
        assert "one trace function" in found.unseen[0]


@pytest.mark.parametrize("words", ["safearray -m coverage run", "coverage run -m safearray"])
def test_coverage_measures_what_it_does_unchecked(tmp_path, words):
    pytest.importorskip("coverage")
    write(tmp_path, a="import numpy as np\nx = np.ones(1) / 0\nif x[0] < 0:\n    x = 1\nx = 2")
    done = python(tmp_path, "-m", *words.split(), "a.py")
    python(tmp_path, "-m", "coverage", "json", "--include=a.py")
    measured = json.loads((tmp_path / "coverage.json").read_text())["files"]["a.py"]
    assert measured["executed_lines"] == [1, 2, 3, 5] and "1 fault" in done.stderr


@pytest.mark.parametrize(
    ("lines", "faulty", "noted"),
    [
        ("bound = np.inf", [], [(2, "arrived", "INF_FOUND")]),
        ("big = 1e308 * float(10)", [(2, "OVERFLOW", "big")], []),
        ("y = library.quietly(library.x)", [(2, "DIVIDE_BY_ZERO", "divide")], []),
        ("y = library.quietly_inside(library.x)", [], []),
        ("x = np.sqrt(library.x)\ny = library.filling(x)", [], [(3, "arrived", "NAN_FOUND")]),
        ("class Table:\n    y = library.x / 0", [(3, "DIVIDE_BY_ZERO", "divide")], []),
    ],
)
def test_the_top_level_of_an_included_module(tmp_path, lines, faulty, noted):
    write(tmp_path / "site-packages", included=f"import numpy as np, library\n{lines}")
    importlib.invalidate_caches()
    try:
        summary = report("library.x = x; import included", include=("included",))
    finally:
        sys.modules.pop("included", None)
    assert (faults(summary.errors), notes(summary)) == (faulty, noted)


WORK = """
import _thread, asyncio, atexit, json, multiprocessing.pool, threading, unittest, numpy
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
def work(factor=11):
    big = 1e308 * factor
    return big > 0
""".lstrip()
CALLERS = {
    "thread": "thread = threading.Thread(target=work); thread.start(); thread.join()",
    "bare thread": "done = threading.Event()\n"
    "_thread.start_new_thread(lambda: (work(), done.set()), ()); done.wait()",
    "waiting worker": "pool = ThreadPoolExecutor(1); list(pool.map(abs, range(3000)))\n"
    "pool.submit(work).result()",
    "callback": "json.loads('{}', object_hook=lambda _: work())",
    "coroutine": "async def main():\n    await asyncio.sleep(0); work()\nasyncio.run(main())",
    "test": "class Case(unittest.TestCase):\n    def test(self): work()\nunittest.main()",
    "exit": "atexit.register(work)",
    "process": "with ProcessPoolExecutor(1, multiprocessing.get_context('fork')) as pool:\n"
    "    pool.submit(work).result()",
}


@pytest.mark.parametrize("caller", CALLERS)
def test_pythons_own_overflow_is_found_whoever_calls_the_function(tmp_path, caller):
    done, found = run_program(tmp_path, WORK + CALLERS[caller])
    assert (done.returncode, places(found), found["coverage"]["unseen"]) == (9, [(4, "big", 1)], [])


LATE_CALLERS = {
    "thread": "thread = threading.Thread(target=lambda: list(map(work, factors)))\n"
    "thread.start(); thread.join()",
    "second thread": "for some in factors[:-9], factors[-9:]:\n"
    "    with ThreadPoolExecutor(1) as pool: list(pool.map(work, some))",
    "worker after a long loop": "pool = ThreadPoolExecutor(1); pool.submit(abs, 1).result()\n"
    "for _ in range(10**5):\n    pass\npool.submit(work, factors[-1]).result()",
    "daemon": "done = threading.Event()\n"
    "def serve(): list(map(work, factors)), done.set(), threading.Event().wait()\n"
    "threading.Thread(target=serve, daemon=True).start(); done.wait()",
    "open pool": "list(ThreadPoolExecutor(2).map(work, factors))",
    "process": "with multiprocessing.get_context('fork').Pool(1) as pool: pool.map(work, factors)",
}


@pytest.mark.parametrize("caller", LATE_CALLERS)
@pytest.mark.parametrize("last", [1, 11])
def test_an_overflow_without_a_look_outlives_its_thread(tmp_path, caller, last):
    source = f"{WORK}factors = [1.0] * 9000 + [{last}.0]\n{LATE_CALLERS[caller]}"
    done, found = run_program(tmp_path, source)
    lost = [
        line for line in found["coverage"]["unseen"] if line.startswith("an Inf that was computed")
    ]
    assert len(found["coverage"]["unseen"]) == len(lost) and "Traceback" not in done.stderr
    assert len(lost) + len(found["faults"]) == (last == 11)


DRIVER = """
import numpy
def call_late(function):
    for _ in range(10**5): pass
    function()
    numpy.ones(2) + 1
def call_each(function, values):
    for value in values: function(value)
    numpy.ones(2) + 1
def call_each_and_scale(function, values, x=numpy.float64(1)):
    for value in values: function(value), x * x
def call_each_late(function, values):
    call_late(lambda: call_each(function, values))
def overflow_then_add():
    import scipy.stats
    return overflow() + numpy.ones(2)
def compare(nan=float("nan")):
    return nan < 1.0
def overflow(scale=11.0):
    return min(1e308 * scale, 1.0)
"""


@pytest.mark.parametrize("show", ["print", "logging.error", "bool"])
@pytest.mark.parametrize("big", ["1e308 * factor", "1e308j / (1 / factor)"])
@pytest.mark.parametrize("call", ["call_late(work)", "Pool().submit(call_late, work).result()"])
def test_an_overflow_in_a_callback_that_a_library_reaches_late(tmp_path, show, big, call):
    source = f"""
        import logging; from concurrent.futures import ThreadPoolExecutor as Pool
        from driver import call_late
        def work(factor=11):
            big = {big}
            {show}(big)
        {call}
    """
    write(tmp_path / "site-packages", driver=DRIVER)
    _, found = run_program(
        tmp_path, textwrap.dedent(source).strip(), path=[tmp_path / "site-packages"]
    )
    assert places(found) == [(4, "big", 1)]


BESIDE_A_LIBRARY = {
    "callback": "driver.call_each(work, factors)",
    "callback that ran before": "list(map(work, factors[:99])); driver.call_each(work, factors)",
    "each of many callbacks": "for n in range(0, 90001, 100):\n"
    "    driver.call_each(lambda x: (work(x), driver.compare()), factors[n : n + 100])",
    "callback in a pool": "ThreadPoolExecutor().submit(driver.call_each, work, factors).result()",
    "callback that is reached late": "driver.call_late(lambda: driver.call_each(work, factors))",
    "pickled callback": "import joblib\n"
    "joblib.Parallel(2)([joblib.delayed(driver.call_each_late)(work, factors)])",
    "NumPy's scalars in between": "x = numpy.float64(1)\nfor factor in factors + factors:\n"
    "    ok = work(factor)\n    x = x * x",
    "NumPy's scalars in the library": "driver.call_each_and_scale(work, factors)",
    "long loop before": "def main():\n    for factor in factors:\n        big = 1e308 * factor\n"
    "        del big\n    driver.call_each(abs, [])\nmain()",
    "long loop before an import": "for factor in factors:\n    big = 1e308 * factor\n"
    "    del big\nimport scipy.stats",
}


@pytest.mark.parametrize("caller", BESIDE_A_LIBRARY)
@pytest.mark.parametrize("last", [1.0, 11.0])
def test_an_overflow_without_a_look_is_not_taken_for_a_librarys(tmp_path, caller, last):
    write(tmp_path / "site-packages", driver=DRIVER)
    source = f"{WORK}import driver\nfactors = [1.0] * 90000 + [{last}]\n{BESIDE_A_LIBRARY[caller]}"
    done, found = run_program(tmp_path, source, path=[tmp_path / "site-packages"])
    lost = [line for line in found["coverage"]["unseen"] if line.startswith("an Inf that was")]
    assert len(lost) + len(found["faults"]) == (last == 11) and "Traceback" not in done.stderr


def test_a_callback_may_overflow_with_no_operator(tmp_path):
    write(tmp_path / "site-packages", driver=DRIVER)
    source = """
        import driver
        def work(x): return sum([1e308, x]) > 0
        driver.call_each(work, [1.0] * 90000 + [1e308])
    """
    _, found = run_program(tmp_path, textwrap.dedent(source), path=[tmp_path / "site-packages"])
    (line,) = found["coverage"]["unseen"]
    assert line.startswith("an Inf that was computed")


@pytest.mark.parametrize("earlier", [2, 20])
def test_a_workers_harmless_overflows_do_not_hide_a_callbacks(tmp_path, earlier):
    write(tmp_path / "site-packages", driver=DRIVER)
    source = f"""
        import driver, joblib.externals.loky as loky
        def work(factor): return 1e308 * factor > 0
        pool = loky.get_reusable_executor(1)
        for _ in range({earlier}): pool.submit(driver.overflow_then_add).result()
        pool.submit(driver.call_each_late, work, [1.0] * 90000 + [11.0]).result()
    """
    _, found = run_program(tmp_path, textwrap.dedent(source), path=[tmp_path / "site-packages"])
    (line,) = found["coverage"]["unseen"]
    assert line.startswith("an Inf that was computed")


def test_an_overflow_that_is_printed_after_a_long_loop_has_its_line(tmp_path):
    source = """
        import numpy
        def main():
            for factor in [1.0] * 90000 + [11.0]: pass
            big = 1e308 * factor
            print(big)
        main()
    """
    _, found = run_program(tmp_path, textwrap.dedent(source).strip())
    assert places(found) == [(4, "big", 1)]


@pytest.mark.parametrize(
    "lines",
    [
        "driver.call_late(driver.overflow)",
        "import joblib\njoblib.Parallel(2)([joblib.delayed(driver.overflow_then_add)()])",
        "def work(x): return x + 1\nimport overflowing",
        "def work(x): return x + 1\nwith numpy.errstate(over='ignore'):\n    driver.overflow()",
    ],
)
def test_an_overflow_that_is_a_librarys_or_is_allowed_is_not_listed(tmp_path, lines):
    write(tmp_path / "site-packages", driver=DRIVER, overflowing="import driver; driver.overflow()")
    source = f"import numpy, driver\n{lines}"
    done, found = run_program(tmp_path, source, path=[tmp_path / "site-packages"])
    assert (done.returncode, found["coverage"]["unseen"]) == (0, [])


@pytest.mark.parametrize(
    "call",
    [
        "driver.call_each(lambda f: f(), [driver.overflow, relax])",
        "def main():\n    for n in range(60000): ok = 1e308 * (1.0 + (n == 50000)) > 0\n"
        "    relax(math.inf)\nmain()",
    ],
)
def test_a_sentinel_is_not_blamed_for_an_earlier_overflow(tmp_path, call):
    write(tmp_path / "site-packages", driver=DRIVER)
    relax = "def relax(best=math.inf):\n    bound = best + 1.0\n    return bound < 5"
    source = f"import math, driver\n{relax}\n{call}"
    done, found = run_program(tmp_path, source, path=[tmp_path / "site-packages"])
    assert (done.returncode, found["faults"]) == (0, [])


def test_a_threads_flags_are_kept_if_a_library_is_the_program(tmp_path):
    case = "class Case(unittest.TestCase):\n    def test(self): " + LATE_CALLERS["open pool"]
    write(tmp_path, cases=f"{WORK}factors = [1.0] * 9000 + [11.0]\n{case}")
    done = command(tmp_path, "-m", "unittest", "cases")
    assert "not seen: an Inf that was computed" in done.stderr


def test_a_daemon_that_waits_in_compiled_code_gives_up_its_flags(tmp_path):
    source = """
        import numpy, queue, threading
        factors, results = queue.SimpleQueue(), queue.SimpleQueue()
        def serve():
            while factor := factors.get():
                results.put(1e308 * factor > 0)
        threading.Thread(target=serve, daemon=True).start()
        for step in range(40000):
            factors.put(11.0 if step == 39001 else 1.0), results.get()
    """
    _, found = run_program(tmp_path, textwrap.dedent(source))
    (line,) = found["coverage"]["unseen"]
    assert line.startswith("an Inf that was computed")


def test_a_message_takes_no_flags_from_the_statement_that_sends_it(tmp_path):
    source = """
        import multiprocessing, numpy
        def work(pipe, big=1e308):
            x = pipe.send(big * 10) or big * 10
        ends = multiprocessing.Pipe()
        child = multiprocessing.get_context("fork").Process(target=work, args=ends[:1])
        child.start(), child.join()
    """
    _, found = run_program(tmp_path, textwrap.dedent(source).strip())
    assert ([line for line, *_ in places(found)], found["coverage"]["unseen"]) == ([3], [])


def test_a_thread_inherits_no_flags_from_a_library_that_starts_it(tmp_path):
    harmless = """
        import threading
        def run(work, scale=1e308):
            thread = threading.Thread(target=work, args=[min(scale * scale, 1.0)])
            thread.start(), thread.join()
    """
    write(tmp_path / "site-packages", harmless=textwrap.dedent(harmless))
    source = "import numpy, harmless\nharmless.run(lambda x: x)"
    done, found = run_program(tmp_path, source, path=[tmp_path / "site-packages"])
    assert (done.returncode, found["coverage"]["unseen"]) == (0, [])


@pytest.mark.parametrize("pool", ["ThreadPoolExecutor", "ProcessPoolExecutor"])
def test_lapack_in_a_pool_loses_no_value(tmp_path, pool):
    source = f"""
        import concurrent.futures, numpy, scipy.linalg
        if __name__ == "__main__":
            with concurrent.futures.{pool}(1) as pool:
                pool.submit(scipy.linalg.svdvals, numpy.tri(30)).result()
    """
    done, found = run_program(tmp_path, textwrap.dedent(source))
    assert (done.returncode, found["coverage"]["unseen"]) == (0, [])


@pytest.mark.parametrize("slots", [False, True])
def test_a_librarys_result_is_opened_however_it_keeps_its_attributes(tmp_path, slots):
    results = f"""
        import dataclasses, numpy as np
        @dataclasses.dataclass(slots={slots})
        class Result:
            values: np.ndarray
            borrowed = type("Other", (), dict(__slots__=["x"])).x
        def invert(x):
            with np.errstate(all="ignore"):
                return Result(1 / x)
    """
    write(tmp_path / "site-packages", results=textwrap.dedent(results))
    source = "import numpy, results\nresult = results.invert(numpy.zeros(2))"
    _, found = run_program(tmp_path, source, path=[tmp_path / "site-packages"])
    assert places(found) == [(2, "divide", 1)]


def test_code_that_a_library_executes_is_followed(tmp_path):
    write(tmp_path, settings="scale = 10.0\nbig = 1e308 * scale")
    summary = report(f"""
        import runpy
        runpy.run_path({str(tmp_path / "settings.py")!r}).clear()
        assert hash(exec) == {hash(exec)}
    """)
    assert faults(summary.errors) == [(2, "OVERFLOW", "big")]


def test_an_included_module_that_is_the_program_is_looked_at_from_its_start(tmp_path):
    write(tmp_path / "site-packages", included="import numpy, json\ny = json.loads('[NaN]')")
    words = "--include=included", "--json=r.json", "-m", "included"
    command(tmp_path, *words, path=[tmp_path / "site-packages"])
    assert [note["lineno"] for note in json.loads((tmp_path / "r.json").read_text())["notes"]] == [
        2
    ]
