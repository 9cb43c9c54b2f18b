"""A fault names the nearest line of the user's own code."""

import sysconfig
from pathlib import Path
from threading import Thread

import numpy as np
import pytest

import safearray as sa

LIBRARY_FILE = str(Path(sysconfig.get_path("purelib"), "somelibrary", "core.py"))


def sites(x):
    return {(fault.filename, fault.lineno) for fault in x.errors}


def run(source, filename, **names):
    exec(compile(source, filename, "exec"), names)
    return names


@pytest.mark.parametrize(
    "statement",
    [
        "x = x / 0",
        "x = 1 / x",
        "x = np.float64(1) / x",
        "x /= 0",
        "x = np.log(x)",
        "x = divmod(x, 0)[1]",
        "np.divide(1, x, out=x)",
        "x = x.astype('int32')",
        "x = x.astype('float32') < 1e300",
        "x = x[[5]]",
        "x = np.take(x, [5])",
        "x[[5]] = 1",
        "np.add.at(x, [5], 1)",
        "sa.check_numerics(x)",
    ],
)
def test_every_way_in(device, statement):
    x = sa.asarray([0.0, np.nan], device=device)
    x = run(f"pass\n{statement}\npass", "user.py", np=np, sa=sa, x=x)["x"]
    assert sites(x) == {("user.py", 2)}


def test_the_nearest_frame_wins(device):
    def invert(x):
        return 1 / x

    y = invert(sa.asarray([0.0], device=device))
    assert sites(y) == {(__file__, invert.__code__.co_firstlineno + 1)}


def test_an_expression_over_several_lines(device):
    source = "y = (\n    1 / x\n    + np.reciprocal(x)\n)"
    y = run(source, "user.py", np=np, x=sa.asarray([0.0], device=device))["y"]
    assert sites(y) == {("user.py", 2), ("user.py", 3)}


def test_identical_code_in_two_files_is_told_apart(device):
    x = sa.asarray([0.0], device=device)
    first, second = (run("y = 1 / x", name, x=x)["y"] for name in ("a.py", "b.py"))
    assert sites(first + second) == {("a.py", 1), ("b.py", 1)}


def test_installed_libraries_are_skipped(device):
    invert = run("def invert(x):\n    return 1 / x", LIBRARY_FILE)["invert"]
    x = sa.asarray([0.0], device=device)
    y = run("y = invert(x)\ny = y + invert(x)", "user.py", invert=invert, x=x)["y"]
    assert sites(y) == {("user.py", 1), ("user.py", 2)}


def test_with_no_user_frame_the_library_is_named(device):
    spoil = run("def spoil(x):\n    x /= 0", LIBRARY_FILE)["spoil"]
    x = sa.asarray([1.0], device=device)
    thread = Thread(target=spoil, args=[x])
    thread.start()
    thread.join()
    assert sites(x) == {(LIBRARY_FILE, 2)}


def test_a_user_file_named_like_the_package_is_not_skipped():
    filename = str(Path(sa.__file__).parent) + "_demo.py"
    assert sites(run("y = 1 / x", filename, x=sa.asarray([0.0]))["y"]) == {(filename, 1)}
