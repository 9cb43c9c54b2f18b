"""Where an array lives, how it moves, and what may be mixed."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from tests.assertions import assert_clean, assert_values, report

NAMES = {"cpu": "cpu", "cuda": "cuda:0"}
on_cuda = pytest.mark.parametrize("device", ["emulated", "gpu"], indirect=True)


@pytest.fixture(autouse=True)
def no_device_from_the_environment(monkeypatch):
    monkeypatch.delenv("SAFEARRAY_DEVICE", raising=False)


def test_the_cpu_is_the_default(device):
    assert sa.asarray([1.0]).device == "cpu"


def test_results_stay_on_the_device(device, xp):
    x = sa.asarray([1.0, 2.0], device=device)
    for result in (x, x / 2, x[0], x[[1]], x.T, x.astype("int32"), sa.asarray(x)):
        assert result.device == NAMES[device]
        assert isinstance(result.unwrap(), xp.ndarray)


def test_history_moves_with_the_data(device):
    x = 1 / sa.asarray([0.0, -1.0])
    y = np.sqrt(x.to_device(device))
    for moved in (y.to_device("cpu"), sa.asarray(y, device="cpu"), y.to_device(y.device)):
        assert_values(moved, [np.inf, np.nan])
        assert report(moved) == [
            (Kind.DIVIDE_BY_ZERO, "divide", 1, (0,)),
            (Kind.INVALID, "sqrt", 1, (1,)),
        ]


@on_cuda
def test_a_move_is_a_copy(device):
    x = sa.asarray([1.0])
    y = x.to_device(device)
    z = y.to_device("cpu")
    y /= 0
    assert_clean(x, [1])
    assert_clean(z, [1])
    with pytest.raises(ValueError, match="copy"):
        sa.asarray(x, device=device, copy=False)


def test_default_device_nests_and_restores(device):
    with sa.default_device(device):
        assert sa.asarray([1.0]).device == sa.asarray(1.0).device == NAMES[device]
        with pytest.raises(KeyError), sa.default_device("cpu"):
            assert sa.asarray([1.0]).device == "cpu"
            raise KeyError
        assert sa.asarray([1.0]).device == NAMES[device]
    assert sa.asarray([1.0]).device == "cpu"


def test_default_device_moves_no_existing_data(device):
    with sa.default_device(device):
        x = sa.asarray(np.ones(2))
        assert x.device == (x + np.ones(2)).device == (x * [1, 2]).device == "cpu"
        assert sa.asarray([1.0], device="cpu").device == "cpu"


def test_default_device_does_not_reach_a_running_thread(device):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        with sa.default_device(device):
            assert pool.submit(sa.asarray, [1.0]).result().device == "cpu"


def test_the_environment_variable_comes_last(device, monkeypatch):
    monkeypatch.setenv("SAFEARRAY_DEVICE", device)
    assert sa.asarray([1.0]).device == NAMES[device]
    assert sa.asarray([1.0], device="cpu").device == sa.asarray(np.ones(1)).device == "cpu"
    with sa.default_device("cpu"):
        assert sa.asarray([1.0]).device == "cpu"


@pytest.mark.parametrize("name", ["tpu", "cuda:x", "cuda:-1", "cuda:", "cuda0"])
def test_an_unknown_device(name, monkeypatch):
    with pytest.raises(ValueError, match=name):
        sa.asarray([1.0], device=name)
    with pytest.raises(ValueError, match=name):
        sa.asarray([1.0]).to_device(name)
    with pytest.raises(ValueError, match=name), sa.default_device(name):
        sa.asarray([1.0])
    monkeypatch.setenv("SAFEARRAY_DEVICE", name)
    with pytest.raises(ValueError, match=name):
        sa.asarray([1.0])


def test_a_zero_dimensional_cpu_array_mixes_and_brings_its_history(device):
    x, scalar = sa.asarray([1.0, 2.0], device=device), sa.asarray(1.0) / 0
    for result in (x * scalar, scalar * x):
        assert result.device == x.device
        assert_values(result, [np.inf, np.inf])
        assert report(result) == report(scalar)
    x[[0]] = scalar
    assert_values(x, [np.inf, 2])
    assert report(x) == report(scalar)


@on_cuda
@pytest.mark.parametrize("wrap", [np.asarray, sa.asarray], ids=["plain", "safe"])
@pytest.mark.parametrize(
    "statement",
    [
        "x / host",
        "host / x",
        "x /= host",
        "host /= x",
        "np.add(x, x, out=host)",
        "np.add(x, x, out=x, where=host > 0)",
        "x[:] = host",
        "x[[0, 1]] = host",
        "np.add.at(x, [0, 1], host)",
        "np.add.at(host, [0, 1], x)",
    ],
)
def test_other_mixes_are_refused(device, wrap, statement):
    x, host = sa.asarray([1.0, 2.0], device=device), wrap([0.0, 4.0])
    with pytest.raises(ValueError, match="to_device"):
        exec(statement, {"np": np, "x": x, "host": host})
    assert_clean(x, [1, 2])
    assert_clean(sa.asarray(host), [0, 4])


@on_cuda
def test_a_device_array_is_not_downloaded_to_serve_a_cpu_array(device):
    x, index = sa.asarray([1.0, 2.0]), sa.asarray([1, 0], device=device)
    with pytest.raises(ValueError, match="to_device"):
        x[index]
    with pytest.raises(ValueError, match="to_device"):
        x[:] = index
    assert_clean(x, [1, 2])


@on_cuda
def test_numpy_cannot_take_a_device_array(device):
    with pytest.raises(TypeError, match=r"to_device\(.cpu.\)"):
        np.asarray(sa.asarray([1.0], device=device))


def test_numpy_takes_a_cpu_array():
    a = np.ones(2)
    assert type(np.asarray(sa.asarray(a))) is np.ndarray
    assert np.shares_memory(np.asarray(sa.asarray(a)), a)
    assert not np.shares_memory(np.array(sa.asarray(a)), a)


@pytest.mark.parametrize(
    ("set_up", "cause"),
    [
        pytest.param(
            "sys.modules['cupy'] = sys.modules['cuda'] = None", "pip install", id="no CuPy"
        ),
        pytest.param(
            "os.environ['CUDA_VISIBLE_DEVICES'] = ''", "device='cpu'|CuPy|GPU", id="no GPU"
        ),
    ],
)
def test_without_cuda_the_cpu_works_and_cuda_explains(set_up, cause):
    script = f"""
import os, sys, pytest
{set_up}
import safearray as sa
x = sa.asarray([1.0]) / 0
assert sys.modules.get("cupy") is None
with pytest.raises(RuntimeError, match={cause!r}):
    x.to_device("cuda")
with pytest.raises(RuntimeError, match={cause!r}):
    sa.asarray([1.0], device="cuda")
assert x.errors.kinds == sa.Kind.DIVIDE_BY_ZERO
"""
    environment = {**os.environ, "PYTHONPATH": str(Path(sa.__file__).parents[1])}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


@pytest.mark.parametrize("zero", [-0.0, complex(0, -0.0)])
def test_a_zero_keeps_its_sign_on_the_way_to_a_device(device, zero):
    for x in sa.asarray(zero, device=device), sa.asarray(zero).to_device(device):
        assert repr(x.item()) == repr(zero)
