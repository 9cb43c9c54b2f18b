"""Origins, notes and stories on a GPU, where nothing waits for a look."""

import importlib
import sys
import textwrap
import threading

import pytest

import safearray as sa
from tests.backends.cuda.support import on_cuda, on_gpu
from tests.runner.support import checking, execute, faults, needs_hooks, notes, report_of, write

pytestmark = [needs_hooks, pytest.mark.usefixtures("as_cupy", "library")]
LIBRARY = """
    import cupy as cp
    def inside(x): return cp.where(x > 0, 1 / x, 0)
    def outside(x): return 1 / x
    def swallowed(x): return cp.maximum(-1 / x, 0)
    def total(x): return float((1 / x).sum())
    def in_place(x): x /= x
    def filling(x): return cp.where(x > 0, x, cp.nan)
    def hashing(x): return x * x
"""
SETUP = "import cupy as cp, numpy as np, library; v = cp.array([3.0, 0])\n"


def report(source, **options):
    summary = report_of(SETUP + textwrap.dedent(source).strip(), **options)
    assert summary.findings.unseen == []
    return summary


@on_cuda
@pytest.mark.parametrize(
    ("line", "is_shown"),
    [
        ("y = library.inside(v)", False),
        ("print(library.swallowed(v))", False),
        ("y = library.outside(v)", True),
        ("y = cp.minimum(library.outside(v), 1)", True),
        ("y = library.total(v)", True),
        ("library.in_place(v)", True),
    ],
)
def test_a_librarys_fault_counts_if_it_comes_back(device, line, is_shown):
    summary = report(line)
    assert ([at for at, *_ in faults(summary.errors)], summary.notes) == ([2] * is_shown, [])


@on_cuda
def test_what_another_thread_has_deferred_does_not_keep_a_fault_from_being_excused(device):
    has_deferred, may_end = threading.Event(), threading.Event()

    @sa.fuse
    def waiting(x):
        y = x * 2
        has_deferred.set(), may_end.wait()
        return y

    thread = threading.Thread(target=waiting, args=[sa.ones(2, device=device)])
    thread.start()
    try:
        has_deferred.wait()
        assert not report("print(library.swallowed(v))").errors
    finally:
        may_end.set(), thread.join()


@on_cuda
@pytest.mark.parametrize(
    "body",
    [
        "y = cp.where(v != 0, 1 / v, 0)",
        "y = 1 / v\ny[v == 0] = 0",
        "y = cp.where(v > 0, cp.log(v), 0).sum()",
    ],
)
def test_a_value_that_is_discarded_makes_a_note(device, body):
    summary = report("for n in range(700):\n" + textwrap.indent(body, "    "))
    assert (faults(summary.errors), notes(summary)) == ([], [(3, "discarded", "DIVIDE_BY_ZERO")])
    assert summary.notes[0].fault.occurrences == 700


@on_cuda
@pytest.mark.parametrize("step", [0, 3, 1500])
@pytest.mark.parametrize(
    "line", ["y = cp.where(v > low, 1 / v, 0)", "y = (library.inside, library.outside)[low < 0](v)"]
)
def test_one_harmful_pass_among_harmless_ones_is_a_fault(device, line, step):
    summary = report(f"for n in range(1502):\n    low = -(n == {step})\n    {line}")
    assert [(at, kind) for at, kind, _ in faults(summary.errors)] == [(4, "DIVIDE_BY_ZERO")]


@on_cuda
@pytest.mark.parametrize(
    "line",
    [
        "y = cp.array([1, np.nan])",
        "y = cp.asarray(np.loadtxt(['1 nan']))",
        "y = v.copy(); y[1] = float('nan')",
        "y = library.filling(v)",
    ],
)
def test_what_arrives_is_one_note(device, line):
    summary = report(f"{line}\nz = y * 2\nw = float(z.sum())\nh = z.get()")
    assert (faults(summary.errors), notes(summary)) == ([], [(2, "arrived", "NAN_FOUND")])


@on_gpu
def test_what_empty_memory_holds_is_not_shown(device):
    summary = report("cp.full(99, -1)\ny = cp.empty(99)\nassert cp.isnan(y).all()\ny[0] = 1")
    assert (faults(summary.errors), summary.notes) == ([], [])


@on_cuda
def test_a_faults_values_are_not_noted_again(device):
    summary = report("def f(): return v / v\ny = f()\nz = library.hashing(y).get()\nprint(z)")
    assert (faults(summary.errors), summary.notes) == ([(2, "INVALID", "divide")], [])


@on_cuda
def test_wraparound_makes_a_note_in_the_users_own_line(device):
    source = "u = cp.array([10, 200], 'u1')\nlibrary.hashing(u)\nfor n in range(50):\n    u + n * 2"
    summary = report(source)
    assert (faults(summary.errors), notes(summary)) == ([], [(5, "wraparound", "WRAPAROUND")])
    assert (summary.notes[0].fault.operands, summary.notes[0].fault.first_call) == ((200, 56), 29)
    assert len(report(source, strict=True).notes) == 1
    assert len(report(source, detected=sa.Kind.WRAPAROUND).errors) == 2


@on_cuda
def test_a_shift_drops_bits_unnoted_unless_that_is_asked_for(device):
    source = "u = cp.array([10, 200], 'u1')\nfor n in range(9):\n    (u << 3) ^ (u >> 9)"
    summary = report(source)
    assert (faults(summary.errors), summary.notes) == ([], [])
    asked = report(source, detected=sa.Kind.WRAPAROUND)
    assert (4, "WRAPAROUND", "left_shift") in faults(asked.errors)


@on_cuda
def test_what_spread_comes_first(device):
    summary = report("p = 1 / (1 + cp.exp(v * 800))\nloss = cp.log(p)")
    assert [op for *_, op in faults(summary.errors)] == ["log", "exp"]


@on_cuda
def test_a_blow_up_is_one_story(device):
    summary = report("""
        u = v + 1
        for step in range(10, 700):
            u = u * 3
            energy = (u * u).sum()
            ratio = energy / u
    """)
    found = summary.to_dict()
    assert len(summary.causes) == 1 and len(found["faults"]) > 2 and found["notes"] == []
    assert found["faults"][0]["loops"] == {"step": 331}
    assert found["growth"][0]["name"] == "u"
    assert found["growth"][0]["factor"] == pytest.approx(3, rel=0.02)


@on_cuda
def test_strict_raises_only_for_what_counts(device):
    with checking(strict=True):
        execute(SETUP + "y = library.inside(v)\ny = cp.where(v != 0, 1 / v, 0)\ny = 1")
        for line in "library.outside(v)", "cp.where(v > -1, 1 / v, 0)":
            with pytest.raises(sa.NumericsError):
                execute(f"{SETUP}y = {line}\ny = 1")


@pytest.mark.parametrize("device", ["emulated"], indirect=True)
def test_no_look_waits(device, emulator):
    source = "for n in range(200):\n    v = library.inside(v) + cp.where(v > 0, 1 / v, cp.nan)"
    with checking():
        scope = execute(SETUP + "library.inside(v)")
        emulator.waits = 0
        execute(source, **scope)
        assert emulator.waits == 0


@on_gpu
def test_a_nan_from_a_users_kernel_is_a_fault_of_its_line(device):
    summary = report(
        """
        k = cp.RawKernel('extern "C" __global__ void f(double* p) { *p = sqrt(-*p); }', "f")
        k((1,), (1,), (v,))
        y = v + 1
    """,
    )
    assert (faults(summary.errors), summary.notes) == ([(3, "INVALID", "f")], [])


@on_cuda
@pytest.mark.parametrize("first_use", ["", "cp.ones(1) + 1"])
@pytest.mark.parametrize(
    ("lines", "faulty", "noted"),
    [
        ("y = library.outside(given)", [(2, "DIVIDE_BY_ZERO", "divide")], []),
        ("y = library.inside(given)", [], []),
        ("y = cp.where(given > 0, 1 / given, 0)", [], [(2, "discarded", "DIVIDE_BY_ZERO")]),
        ("class Table:\n    y = library.inside(given)", [], []),
        ("y = numpy.sqrt(4.0) * library.inside(given)", [], []),
        ("y = numpy.sqrt(4.0) * library.outside(given)", [(2, "DIVIDE_BY_ZERO", "divide")], []),
        ("y = given * 2\nz = library.filling(y)", [], [(3, "arrived", "NAN_FOUND")]),
    ],
)
def test_the_top_level_of_an_included_module(device, xp, tmp_path, first_use, lines, faulty, noted):
    source = f"import cupy as cp, numpy, library; given = library.given\n{lines}"
    write(tmp_path / "site-packages", included=source)
    importlib.invalidate_caches()
    importlib.import_module("library").given = xp.array([3.0, 0])
    try:
        summary = report_of(
            f"import cupy as cp; {first_use}\nimport included", include=("included",)
        )
    finally:
        sys.modules.pop("included", None)
    assert (faults(summary.errors), notes(summary)) == (faulty, noted)
