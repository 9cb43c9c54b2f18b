"""The kernels that run while the real ones compile give the same bits and the same faults."""

import threading
import warnings

import numpy as np
import pytest

from safearray._core import devices
from safearray._runner.summary import summarize
from tests import emulator as emulation
from tests.backends.cuda.support import on_cuda
from tests.fuse.support import finish_compiling
from tests.runner.support import checking, execute, needs_hooks, standing_in

pytestmark = [needs_hooks, pytest.mark.usefixtures("as_cupy")]
SETUP = """
import cupy as cp, numpy as np, safearray as sa
h = np.array([[0, 1, -2, 1e200], [np.inf, 0.5, 0, 3], [1e-320, -0.0, 7, np.nan]])
x, f, i = cp.asarray(h), cp.asarray(h.clip(-9, 9), "f4"), cp.asarray([2, 0, -1, 5], "i1")
z, k = cp.asarray(h + 1j), cp.asarray(np.array([0, 3, 1, 0], "u1").view(bool))
cube = cp.asarray(np.arange(-30.0, 570).reshape(2, 3, 4, 5, 5)).transpose(3, 0, 4, 1, 2)
s = sa.asarray(x)
"""
# The first lines have programs of the menus, and the others do not.
CASES = """
x * x, 1 / x, x.T / 0.0, f / x, x - i, x * k, cp.sqrt(x[::-1, ::2])
cube[0, 0, 0] / cube, cp.where(k, f, x), cp.clip(x, 0, 2), x > 1, cp.add(x, x, out=x.copy())
z / x, z * 1e200j, abs(z), i // i, i % 0, ~k, x.astype("D")
cp.log(x), x.astype("f4"), x.astype("i4"), cp.fmod(f, f), cp.divide(x, 0, out=f.copy())
*np.divmod(s, 0), np.log(s, out=s.copy(), where=k), s.astype("f2") * 9e3
cube.sum((1, 3)), cube[::2, :, ::2].var((0, 2)), (cube * 3e305)[::2, :, :, ::2, 1:].sum((0, 3))
x @ x.T, z.T @ z, x.sum(0), np.cumsum(s[:1] * 1e108 + 1e308), np.fft.fft(s[:1].astype("f4"))
"""


def run(line):
    with checking() as session, warnings.catch_warnings(action="ignore"):
        results = execute(f"{SETUP}results = {line}")["results"]
        errors = summarize(session.take()).errors
        values = [(y.dtype, y.shape, repr(y.get().tolist())) for y in results]
    return values, [(f.op, f.kind, f.count, f.index, repr(f.operands)) for f in errors]


@on_cuda
@pytest.mark.parametrize("line", CASES.strip().splitlines())
def test_a_stand_in_does_what_its_kernel_does(device, line):
    with standing_in(False):
        expected = run(line)
    with standing_in(True):
        assert run(line) == expected
    assert expected[1]


@on_cuda
def test_one_stand_in_serves_a_dtypes_arithmetic(device, monkeypatch):
    with standing_in(True):
        runtime, sources = devices.gpus.open(0).runtime, set()
        load = runtime.load
        monkeypatch.setattr(runtime, "load", lambda *args: sources.add(args[0]) or load(*args))
        run("x + f, cube + 2, -cube, cp.maximum(x, i), x.T <= x.T[0], cp.rint(x)")
    assert len([source for source in sources if "map_stand_in" in source]) == 1


@pytest.mark.parametrize("device", ["emulated"], indirect=True)
def test_a_stand_in_runs_until_the_kernel_has_recurred_and_is_compiled(device, xp, monkeypatch):
    gpus, asked, go_on = devices.Gpus(emulation.load_platform), [], threading.Event()
    monkeypatch.setattr(devices, "gpus", gpus)
    monkeypatch.setattr(emulation.monitor, "has_full_cache", False)
    runtime = gpus.open(0).runtime

    def compile_late(source, architecture, real=runtime.background._compile):
        go_on.wait()
        return real(source, architecture)

    def keep(source, *args, real=runtime._keep):
        asked.extend(["stand_in" in source] * ("as_cupy::divide" in source))
        return real(source, *args)

    monkeypatch.setattr(runtime.background, "_compile", compile_late)
    monkeypatch.setattr(runtime, "_keep", keep)
    source = """
        x, y, found = cp.asarray(np.arange(600.0).reshape(20, 30)), cp.zeros((20, 30)), []
        for step in range(38):
            found.append(cp.divide(x, y if step % 3 == 1 else x).get()[0, :2].tolist())
            if step == 9:
                assert not jobs.unfinished_tasks
            if step == 34:
                assert asked == [True]
                go_on.set(), finish_compiling()
    """
    try:
        with checking() as session:
            names = {"asked": asked, "go_on": go_on, "finish_compiling": finish_compiling}
            found = execute(source, cp=xp, np=np, jobs=runtime.background._queue, **names)["found"]
            errors = summarize(session.take()).errors
    finally:
        go_on.set()
    assert asked == [True, False]
    np.testing.assert_equal(found, [[np.nan, np.inf if step % 3 == 1 else 1] for step in range(38)])
    assert {(f.kind.name, f.count, f.index, f.occurrences, f.operands) for f in errors} == {
        ("INVALID", 1, (0, 0), 38, (0, 0)),
        ("DIVIDE_BY_ZERO", 599, (0, 1), 13, (1, 0)),
    }
