"""The same checks under pytest and IPython."""

import re

from tests.runner.support import python, write

TESTS = """
    import multiprocessing, sys, numpy as np, pytest
    @pytest.fixture
    def infinite(): return np.ones(1) / 0
    def test_clean(): assert np.sqrt(np.full(1, 4.0)) == pytest.approx([2])
    def test_faulty(): np.log(np.zeros(3))
    def test_through_a_fixture(infinite): pass
    def test_acknowledged():
        with np.errstate(all="ignore"): np.ones(1) / 0
    @pytest.mark.allow_faults("divide_by_zero")
    def test_allowed(): np.ones(1) / 0
    @pytest.mark.allow_faults("overflow")
    def test_another_allowed(): np.ones(1) / 0
    @pytest.mark.allow_faults
    def test_all_allowed(): np.zeros(1) / 0
    def test_in_a_child():
        child = multiprocessing.get_context("fork").Process(target=np.log, args=[[0]])
        child.start(), child.join()
    @pytest.fixture
    def untidy(): yield; np.ones(1) / 0
    def test_teardown(untidy): pass
    def test_imports(): assert "safearray" not in sys.modules
"""


def pytest_in(folder, monkeypatch, *words):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    write(folder, test_a=TESTS)
    return python(folder, "-m", "pytest", "-p", "pytest_safearray", "--strict-markers", *words)


def test_the_plugin_fails_the_tests_that_make_faults(tmp_path, monkeypatch):
    output = pytest_in(tmp_path, monkeypatch, "--safearray").stdout
    failed = " ".join(re.findall(r"^(?:FAILED|ERROR) test_a.py::test_(\w+)", output, re.M))
    assert failed == "faulty through_a_fixture another_allowed in_a_child imports teardown"
    assert "log(0.0) at (0,)" in output and "checked operations" in output


def test_without_the_flag_it_does_nothing(tmp_path, monkeypatch):
    assert "10 passed" in pytest_in(tmp_path, monkeypatch).stdout


def test_a_notebook_reports_under_each_cell(tmp_path):
    source = """
        import sys
        from IPython import InteractiveShell
        shell = InteractiveShell.instance()
        for cell in [
            "import numpy as np, warnings; warnings.simplefilter('ignore')",
            "%load_ext safearray",
            "x = np.ones(2) / np.arange(2)",
            "import scipy.linalg; y = x + 1, scipy.linalg.norm(np.ones((2, 2)))",
            "%unload_ext safearray",
            "z = np.ones(2) / 0; assert type(z) is np.ndarray",
        ]:
            shell.run_cell(cell).raise_error()
            print("end of cell", file=sys.stderr)
    """
    write(tmp_path, a=source)
    done = python(tmp_path, "a.py")
    cells = done.stderr.split("end of cell\n")
    assert [bool(cell) for cell in cells] == [False, False, True, False, False, False, False]
    assert "1.0 / 0.0 at (0,)" in cells[2] and "np.ones(2) / np.arange(2)" in cells[2]
