"""The hooks put back what they change. Without them a program runs, and its report says so."""

import builtins
import importlib
import os
import signal
import subprocess
import sys
import textwrap

import numpy as np
import pytest

from safearray._runner.host import settings
from tests.runner.support import checking, needs_hooks, places, python, run_program, write

UNHOOKED = {
    "no core": ({"SAFEARRAY_COMPILED": "0"}, "", "safearray's core is interpreted"),
    "a new NumPy": ({}, "np.__version__ = '3.0.0'", "safearray does not know NumPy 3.0.0"),
    "a moved function": ({}, "del np._core._multiarray_umath.correlate2", "does not know NumPy"),
}
PROGRAM = """
    import threading, numpy as np
    x = np.ones(2)
    x / 0
    with np.errstate(invalid="ignore"):
        print(np.sqrt(-x), np.geterr(), np.geterrcall())
    threading.Thread(target=lambda: np.log(x - 1)).start()
    with np.errstate(over="call", call=print): np.exp(x * 1e9)
"""


def state_of_the_process():
    modules = np, np._core._ufunc_config, builtins, importlib, os, signal._signal, subprocess
    flags = [cls.__flags__ & (1 << 11) for cls in (np.ufunc, type(np.sum))]  # HAVE_VECTORCALL
    names = [(name, id(value)) for module in modules for name, value in vars(module).items()]
    return names, flags, sys.meta_path.copy(), dict(os.environ), np.geterr(), np.geterrcall()


def test_a_session_leaves_nothing_behind():
    before = state_of_the_process()
    with checking() as session:
        assert state_of_the_process() != before
    assert state_of_the_process() == before
    assert not os.path.exists(session.folder)


def test_tables_of_numpys_functions_find_them_before_during_and_after():
    def table():
        return {np.array: 1, np.add.reduce: 2, np.dot: 3, np.ndarray.sum: 4, len: 5}

    before = table()
    with checking():
        during = table()
        assert [before[key] for key in during] == [1, 2, 3, 4, 5]
    assert [during[key] for key in before] == [1, 2, 3, 4, 5]


@needs_hooks
def test_a_subclass_is_watched_whenever_it_was_made():
    early = type("Early", (np.float64,), {})
    with checking() as session, np.errstate(all="ignore"):
        late = type("Late", (np.float64,), {})
        early(1) / 0
        late(1).__truediv__(0)
        assert [fault.op for fault in session.take().faults] == ["scalar divide"] * 2
    assert late(1) / early(2) == 0.5


@needs_hooks
def test_numpys_private_names_are_where_we_expect_them():
    with checking() as session:
        assert settings.are_known() and session.take().unseen == []


@needs_hooks
@pytest.mark.parametrize("reason", UNHOOKED)
def test_without_hooks_the_warnings_are_reported_and_the_rest_is_admitted(tmp_path, reason):
    variables, change, words = UNHOOKED[reason]
    write(tmp_path, early__sitecustomize=change and f"import numpy as np\n{change}")
    done, report = run_program(tmp_path, PROGRAM, path=[tmp_path / "early"], **variables)
    plain = python(tmp_path, "a.py")
    assert done.stdout == plain.stdout
    assert sorted(done.stderr.partition("safearray: ")[0].split("\n")) == sorted(
        plain.stderr.split("\n")
    )
    assert places(report) == [(3, "divide", 1), (6, "log", 1)]
    assert places(report, "acknowledged") == [(5, "sqrt", 1)]
    (unseen,) = report["coverage"]["unseen"]
    assert words in unseen and f"not seen: {unseen}" in done.stderr


def test_the_program_imports_numpy_and_its_own_modules_when_it_asks(tmp_path):
    mine = "MINE = True"
    write(tmp_path, argparse=mine, shlex=mine, queue="print('never imported')")
    write(tmp_path / "html", init=mine)
    (tmp_path / "html" / "init.py").rename(tmp_path / "html" / "__init__.py")
    write(tmp_path, child="import shlex\nprint(shlex.MINE)")
    source = """
        import argparse, html, os, sys
        print("numpy" in sys.modules, argparse.MINE, html.MINE, flush=True)
        os.system(f"{sys.executable} child.py")
        import numpy as np
        np.log(np.zeros(1))
        print(sys.modules["html"].MINE, "queue" in sys.modules)
    """
    done, report = run_program(tmp_path, source)
    assert (done.stdout, places(report)) == ("False True True\nTrue\nTrue False\n", [(5, "log", 1)])


AROUND_A_FAULT = {
    "a mocked open": """
        from unittest import mock
        with mock.patch("builtins.open", mock.mock_open()) as opened: fault()
        print(opened.call_count)
    """,
    "an alarm": """
        def ring(*_): raise ValueError
        signal.signal(signal.SIGALRM, ring)
        try: signal.setitimer(signal.ITIMER_REAL, 0.02), fault(), time.sleep(60)
        except ValueError: print("rang")
    """,
    "reused descriptors": """
        fault(), os.closerange(3, 64)
        files = [open(name, "w") for name in "xyz"]
        print([file.fileno() for file in files])
    """,
    "a temporary folder": "fault(); os.environ['TMPDIR'] = '.'; print(tempfile.gettempdir())",
    "pickled functions": "fault(); print(pickle.dumps([os.system, os._exit, os.execv]))",
}


@pytest.mark.parametrize("name", AROUND_A_FAULT)
def test_a_first_fault_disturbs_nothing(tmp_path, name):
    start = (
        "import os, pickle, signal, tempfile, time, numpy as np\nfault = lambda: np.ones(1) / 0\n"
    )
    done, report = run_program(tmp_path, start + textwrap.dedent(AROUND_A_FAULT[name]))
    assert done.stdout == python(tmp_path, "a.py").stdout != ""
    assert places(report) == [(2, "divide", 1)]


@needs_hooks
def test_a_fault_that_cannot_be_written_fails_the_run_and_not_the_program(tmp_path):
    source = """
        import resource, numpy as np
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
        print(np.ones(1) / 0)
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    """
    done, report = run_program(tmp_path, source)
    assert (done.stdout, done.returncode, report["truncated"]) == ("[inf]\n", 9, True)
