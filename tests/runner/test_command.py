"""The command, in a process of its own."""

import json
import signal
import sys

import pytest

from safearray._runner import command as parsing
from tests.runner.support import ROOT, command, needs_hooks, python, write

FAULTY = "import numpy as np\nnp.log(np.ones(2) / 0 * 0 - 1)\n"


@pytest.mark.parametrize("words", [["sub/show.py"], ["-m", "sub.show"]])
def test_the_program_sees_what_python_shows_it(tmp_path, words):
    source = """
        import pickle, sys, __main__
        class Own: pass
        print(sys.argv, sys.path[0], __name__, __file__, __package__, __spec__ and __spec__.name)
        print(__main__.Own is Own, pickle.loads(pickle.dumps(Own())).__class__ is Own)
        sys.exit(7)
    """
    write(tmp_path, sub__show=source)
    words = [*words, "--strict", "--", "-m", "a b"]
    plain, checked = python(tmp_path, *words), command(tmp_path, "--error-exitcode", 3, *words)
    assert (checked.stdout, checked.returncode) == (plain.stdout, 7)


def test_a_crash_gives_pythons_traceback_and_then_the_report(tmp_path):
    write(tmp_path, crash=FAULTY + "def f(): return np.take(np.ones(2), [5])\nf()")
    plain, checked = python(tmp_path, "crash.py"), command(tmp_path, "crash.py")
    own, _, report = checked.stderr.partition("safearray: ")
    assert (own, checked.returncode) == (plain.stderr, 1)
    assert report.startswith(
        "3 faults, the likely cause first\n\ndivide by zero in divide at crash.py:2"
    )
    assert "1.0 / 0.0 at (0,)" in report and "index 5 for an axis of length 2" in report


def test_ctrl_c_gives_the_report_and_the_signal(tmp_path):
    ctrl_c = [
        "import signal",
        "signal.signal(signal.SIGINT, signal.default_int_handler)",  # a background job ignores it
        "signal.raise_signal(signal.SIGINT)",
    ]
    write(tmp_path, stopped=FAULTY + "\n".join(ctrl_c))
    done = command(tmp_path, "stopped.py")
    assert done.returncode == -signal.SIGINT
    assert "KeyboardInterrupt\nsafearray: 2 faults" in done.stderr


def test_json_and_the_exit_code(tmp_path):
    write(tmp_path, a=FAULTY + "import os\nos.chdir('..')\nnp.ma.sum(np.ones(1))\nprint('done')")
    done = command(tmp_path, "--json=r.json", "--error-exitcode=3", "--ignore=Invalid", "a.py")
    report = json.loads((tmp_path / "r.json").read_text())
    assert (done.returncode, done.stdout) == (3, "done\n")
    assert [(f["kind"], f["lineno"]) for f in report["faults"]] == [("DIVIDE_BY_ZERO", 2)]
    assert report["coverage"]["operations"] == 4
    assert [place["lineno"] for place in report["coverage"]["exits"]] == [5]


def test_the_report_comes_after_all_else_and_loses_nothing(tmp_path):
    source = """
        import atexit, multiprocessing, sys, threading, numpy as np
        def fault(op): op(np.zeros(1) - 1)
        results = open("results", "w")
        results.write("kept")
        multiprocessing.get_context("fork").Process(target=fault, args=[np.log]).start()
        threading.Timer(0.2, fault, [np.sqrt]).start()
        atexit.register(lambda: (fault(np.log2), sys.stdout.close(), sys.stderr.close()))
    """
    write(tmp_path, a=source)
    done = command(tmp_path, "--json=r.json", "--error-exitcode=3", "a.py")
    found = json.loads((tmp_path / "r.json").read_text())["faults"]
    assert {fault["op"] for fault in found} == {"log", "sqrt", "log2"}
    assert (done.returncode, (tmp_path / "results").read_text()) == (3, "kept")


def test_a_report_that_cannot_be_written_fails_the_run(tmp_path):
    write(tmp_path, out__a="import shutil\nshutil.rmtree('out')")
    done = command(tmp_path, "--json=out/r.json", "out/a.py")
    assert done.returncode == 2 and "r.json" in done.stderr


def test_a_baseline_excuses_old_faults_wherever_they_move(tmp_path):
    options = "--baseline", "known.json", "--error-exitcode", 3
    write(tmp_path, a=FAULTY)
    assert command(tmp_path, *options, "--write-baseline", "a.py").returncode == 0
    moved = "import numpy as np\n\nif True:\n    np.log(np.ones(2)/0\n           * 0 - 1)\n"
    write(tmp_path, a=moved)
    done = command(tmp_path, *options, "a.py")
    assert done.returncode == 0 and "2 faults in the baseline" in done.stderr
    write(tmp_path, a=moved + "np.ones(2) / 0")
    done = command(tmp_path, *options, "a.py")
    assert done.returncode == 3 and "1 fault, the likely cause first" in done.stderr


def test_a_failed_program_leaves_the_baseline_alone(tmp_path):
    write(tmp_path, a=FAULTY + "raise SystemExit(2)")
    done = command(tmp_path, "--baseline", "known.json", "--write-baseline", "a.py")
    assert done.returncode == 2 and not (tmp_path / "known.json").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "name a script"),
        ("missing.py", "there is no file 'missing.py'"),
        ("-m missing", "there is no module 'missing'"),
        ("--detect wrap a.py", "unknown kind 'wrap'"),
        ("--detect invalid a.py", "invalid is always recorded"),
        ("--error-exitcode 256 a.py", "from 0 to 255"),
        ("--include missing a.py", "there is no package 'missing'"),
        ("--include numpy a.py", "numpy cannot be included"),
        ("--json no/r.json a.py", "its folder is missing"),
        ("--json a.py/r.json a.py", "its folder is missing"),
        ("--json a.py a.py", "would write over"),
        ("--write-baseline a.py", "needs --baseline"),
        ("--baseline b.json a.py", "make it with --write-baseline"),
        ("--baseline a.py --write-baseline a.py", "it is not JSON"),
    ],
)
def test_bad_options_stop_it_before_the_program(words, message, tmp_path, monkeypatch, capsys):
    write(tmp_path, a="raise AssertionError")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["safearray", *words.split()])
    monkeypatch.setattr(sys, "path", sys.path.copy())
    with pytest.raises(SystemExit, match="2"):
        parsing.main()
    assert message in capsys.readouterr().err


def test_the_readmes_example_prints_what_it_shows():
    assert "safearray" not in (ROOT / "examples" / "classify.py").read_text()
    done = command(ROOT, "examples/classify.py")
    report = done.stderr[done.stderr.index("safearray: ") :].replace(f"{ROOT}/", "")
    assert "5391 of 115008 elements" in report
    assert done.stdout + report in (ROOT / "README.md").read_text(encoding="utf-8")


@needs_hooks
def test_code_that_first_runs_while_python_empties_its_modules(tmp_path):
    source = """
        import numpy, sys, textwrap
        sys.modules["safearray._runner.hooks"].STANDARD = None
        print(textwrap.shorten("a  b", 9), flush=True)
        import os; os._exit(0)
    """
    write(tmp_path, a=source)
    assert command(tmp_path, "a.py").stdout == "a b\n"
