"""`show_config`, with a GPU and without."""

import sys

import numpy as np

import safearray as sa
from safearray._backends.cuda.runtime import load_platform
from safearray._core import devices
from tests.backends.cuda.support import on_cuda


def shown(capsys):
    sa.show_config()
    return dict(line.split(": ", 1) for line in capsys.readouterr().out.splitlines())


@on_cuda
def test_it_names_the_gpu(device, capsys):
    facts = shown(capsys)
    assert "compute capability" in facts["cuda:0"]
    assert float(facts["CUDA driver"]) >= 12


def test_it_works_without_cupy_and_with_a_bad_setting(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setattr(devices, "gpus", devices.Gpus(load_platform))
    monkeypatch.setenv("SAFEARRAY_DEVICE", "gpu")
    facts = shown(capsys)
    assert facts["GPU"].startswith("none: the GPU needs CuPy")
    assert (facts["numpy"], facts["SAFEARRAY_DEVICE"]) == (np.__version__, "gpu")
