"""What is not supported gets one clear message, and what is not proved is not trusted."""

import os
import subprocess
import sys
import types

import pytest

import safearray as sa
from safearray._backends.cuda import runtime
from safearray._core import devices
from tests import emulator as emulation
from tests.backends.cuda.support import require


@pytest.mark.parametrize(
    ("version", "is_hip", "words"), [("13.6.0", False, "13.6.0"), ("14.0.1", True, "for ROCm")]
)
def test_an_unsupported_cupy(monkeypatch, version, is_hip, words):
    require("cupy")
    cuda = types.SimpleNamespace(runtime=types.SimpleNamespace(is_hip=is_hip))
    monkeypatch.setitem(sys.modules, "cupy", types.SimpleNamespace(__version__=version, cuda=cuda))
    monkeypatch.setattr(devices, "gpus", devices.Gpus(runtime.load_platform))
    with pytest.raises(RuntimeError, match=f"needs CuPy 14.0 or later.*{words}"):
        sa.ones(1, device="cuda")


@pytest.mark.parametrize(("capability", "remedy"), [("70", "cuda12"), ("130", "upgrade CUDA")])
def test_a_card_that_cuda_does_not_compile_for(monkeypatch, capability, remedy):
    monkeypatch.setattr(emulation.cupy.cuda.Device, "compute_capability", capability)
    monkeypatch.setattr(devices, "gpus", devices.Gpus(emulation.load_platform))
    with pytest.raises(RuntimeError, match=rf"compiles for 7\.5 to 9\.0; .*{remedy}"):
        sa.ones(1, device="cuda")


def test_elsewhere_faults_are_found_though_the_processor_raises_no_flag():
    script = """if True:
        import os, types, numpy as np
        os.uname = lambda: types.SimpleNamespace(machine="riscv64")
        seterr = np.seterr
        np.seterr = lambda **modes: seterr(all="ignore")
        import safearray as sa
        x, n = sa.asarray([1e308, 1e308]), sa.asarray([1, 0])
        cells = x.copy()
        np.add.at(cells, [0], 1e308)
        results = x * x, x.sum(), x.cumsum(), x.astype("f4"), 1 // n, sa.fuse(np.exp)(x), cells
        print([bool(each.errors) for each in results])"""
    environment = os.environ | {"SAFEARRAY_DEVICE": "cpu"}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert output.strip() == str([True] * 7)
