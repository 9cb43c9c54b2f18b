"""What a checked program's report says, and what it admits to not having seen."""

import sys

import pytest

import safearray as sa
from safearray._runner import callers
from tests.runner.support import checking, execute, exits, faults, report_of, write


def test_arrays_made_anywhere_in_the_program_are_checked():
    summary = report_of("""
        import numpy as np
        from scipy.integrate import solve_ivp
        class Layer:
            def __init__(self):
                self.w = np.random.default_rng(0).normal(size=3)
        Layer().w / np.array([1, 0, 1])
        solve_ivp(lambda t, y: np.minimum(np.exp(y), 0), (0, 1), np.full(1, 800.0))
    """)
    assert faults(summary.errors) == [(6, "DIVIDE_BY_ZERO", "divide"), (7, "OVERFLOW", "exp")]
    assert summary.errors.first.index == (1,) and summary.errors.first.operands[1] == 0
    assert exits(summary) == {(7, "scipy.integrate.solve_ivp")}


def test_the_step_of_a_loop_is_counted_through_clean_calls():
    source = "import numpy as np\nfor n in range(9):\n    np.ones(2) / (n % 5 - 3)"
    (fault,) = report_of(source).errors
    assert (fault.first_call, fault.occurrences) == (4, 2)


@pytest.mark.parametrize(
    ("line", "kind", "op"),
    [
        ("x /= 0", "DIVIDE_BY_ZERO", "divide"),
        ("x[0] = np.float64(1e300)", "OVERFLOW", "cast"),
        ("(x * 300).astype('u1')", "INVALID", "cast"),
        ("np.einsum('i,i', x * 1e30, x * 1e30)", "OVERFLOW", "einsum"),
        ("(x * 3e38).sum()", "OVERFLOW", "sum"),
        ("x[0] / 0", "DIVIDE_BY_ZERO", "scalar divide"),
        ("np.ma.getdata([1.0]).view(np.ndarray) / 0", "DIVIDE_BY_ZERO", "divide"),
    ],
)
def test_each_way_of_computing_is_seen(line, kind, op):
    summary = report_of(f"import numpy as np\nx = np.ones(2, 'f4')\n{line}")
    assert faults(summary.errors) == [(3, kind, op)]


def test_numpys_events_in_a_library_have_the_programs_line():
    source = "import numpy as np, scipy.linalg\nscipy.linalg.hadamard(2) // 0"
    (fault,) = report_of(source).errors
    assert str(fault).endswith(":2: in a plain array or scalar")


def test_the_programs_own_errstate_acknowledges():
    summary = report_of("""
        import numpy as np
        with np.errstate(divide="ignore"):
            np.arange(2.0) / 0
        old = np.seterr(all="ignore")
        np.exp(np.array([1e9]))
        np.seterr(**old)
        np.log(np.zeros(1))
        np.errstate(all="ignore")(lambda: np.float64(1) / 0)()
    """)
    assert faults(summary.errors) == [(3, "INVALID", "divide"), (7, "DIVIDE_BY_ZERO", "log")]
    assert faults(summary.acknowledged) == [
        (3, "DIVIDE_BY_ZERO", "divide"),
        (5, "OVERFLOW", "exp"),
        (8, "DIVIDE_BY_ZERO", "scalar divide"),
    ]


def test_a_librarys_errstate_acknowledges_nothing():
    summary = report_of("""
        import sys, numpy as np
        sys.modules["numpy"].errstate(all="ignore")(lambda: np.log([0]))()
    """)
    assert faults(summary.errors) == [(2, "DIVIDE_BY_ZERO", "log")]


def test_an_all_clear_says_how_much_was_seen():
    assert "no operation was checked" in report_of("import numpy").text()
    summary = report_of("""
        import numpy as np, scipy.linalg; from fractions import Fraction
        x = np.ones((2, 2)) * 2 + 1
        scipy.linalg.expm(x)
        x * Fraction(1, 2)
        print(x, x.T.copy(), x.tolist())
    """)
    assert "no fault in 2 checked operations" in summary.text()
    assert exits(summary) == {(3, "scipy.linalg.expm"), (4, "numpy.multiply")}


def test_more_faults_are_kept_than_a_register_holds():
    summary = report_of("import numpy as np\n" + "np.ones(1) / 0\n" * 100)
    assert [fault.lineno for fault in summary.errors] == list(range(2, 102))
    assert not summary.errors.truncated and len(summary.to_dict()["faults"]) == 100
    assert "and 60 more" in summary.text()


def test_threads_are_checked():
    summary = report_of("""
        import threading, numpy as np
        thread = threading.Thread(target=lambda: (np.ones(1) / 0, np.float64(0) / 0))
        thread.start(), thread.join()
    """)
    assert [op for _, _, op in faults(summary.errors)] == ["divide", "scalar divide"]


def test_detect_and_ignore():
    source = "import numpy as np\nnp.int8([100]) + np.full(1, 100, 'i1'), np.ones(1) / 0"
    summary = report_of(source, detected=sa.Kind.WRAPAROUND, ignored=sa.Kind.DIVIDE_BY_ZERO)
    assert faults(summary.errors) == [(2, "WRAPAROUND", "add")]


def test_strict_raises_unless_the_program_has_acknowledged():
    source = """
        import numpy as np
        with np.errstate(all="ignore"):
            np.ones(1) / 0
        np.einsum("i,i", [1e300], [1e300])
    """
    with checking(strict=True), pytest.raises(sa.NumericsError, match="overflow in einsum"):
        execute(source)


def test_only_an_included_package_is_checked(tmp_path, monkeypatch):
    code = "import numpy as np\ndef f(x): return np.asarray(x) / np.zeros(1)"
    write(tmp_path / "site-packages", included_one=code, other_one=code)
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    source = """
        import numpy as np, included_one, other_one
        included_one.f(np.ones(1))
        other_one.f(np.ones(1))
    """
    summary = report_of(source, include=("included_one",))
    assert [(f.lineno, f.count) for f in summary.errors] == [(2, 1), (3, 0)]
    assert exits(summary) == {(3, "other_one.f")}
    assert sys.modules.pop("other_one").np is sys.modules["numpy"]
    assert sys.modules.pop("included_one").np is not sys.modules["numpy"]


def test_numpys_methods_are_where_we_expect_them():
    summary = report_of("import numpy as np\nx = np.ones(2)\nx.max(), x.any(), 1 in x")
    assert callers._ARRAY_METHODS in sys.modules and not exits(summary)
