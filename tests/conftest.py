"""Runs each test that takes `device` on the CPU, on an emulated GPU, and on a real one if any."""

import functools
import gc
import importlib
import os
import shutil
import sys

import numpy as np
import pytest

from safearray._backends.cuda.runtime import load_platform
from safearray._core import devices
from safearray._runner.device import cupy_api
from safearray._status import owners
from tests import emulator as emulation
from tests.emulator.compiler import COMPILER
from tests.emulator.structs import STRUCTS

pytest.register_assert_rewrite("tests.assertions", "tests.runner.support")
os.environ["SAFEARRAY_EXIT_REPORT"] = "0"  # many tests leave faults unread


@functools.cache
def _why_no_gpu():
    try:
        return None if load_platform().device_count() else "CuPy finds no GPU"
    except RuntimeError as error:
        return str(error).partition(";")[0]


def pytest_report_header():
    return f"gpu tests: deselected, as {_why_no_gpu()}" if _why_no_gpu() else "gpu tests: selected"


def _variant(item):
    return item.callspec.params.get("device") if hasattr(item, "callspec") else None


def pytest_collection_modifyitems(config, items):
    if _why_no_gpu():
        config.hook.pytest_deselected(items=[item for item in items if _variant(item) == "gpu"])
        items[:] = [item for item in items if _variant(item) != "gpu"]


@pytest.fixture(scope="module", autouse=True)
def small_heap():
    """Spare each `gc.collect()` a walk through the libraries, and all that earlier modules left."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def emulated_gpus():
    if not shutil.which(COMPILER):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"the emulated GPU needs {COMPILER}")
    with pytest.MonkeyPatch.context() as patch:
        # Like CuPy's, the stand-in's frames are never the user's line.
        packages = (*owners.INTERNAL_PACKAGES, emulation.__name__)
        patch.setattr(owners, "INTERNAL_PACKAGES", packages)
        yield devices.Gpus(emulation.load_platform)


@pytest.fixture
def emulator(emulated_gpus, monkeypatch):
    """Makes "cuda" the emulated GPU, and gives its `waits`, `launches` and `hold_events()`."""
    monkeypatch.setattr(devices, "gpus", emulated_gpus)
    real = cupy_api.structs_of
    monkeypatch.setattr(
        cupy_api, "structs_of", lambda cupy: STRUCTS if cupy is emulation.cupy else real(cupy)
    )
    emulation.monitor.waits = emulation.monitor.launches = 0
    return emulation.monitor


@pytest.fixture(params=["cpu", "emulated", "gpu"])
def device(request):
    """The name to pass as `device=`."""
    if request.param == "emulated":
        request.getfixturevalue("emulator")
    return "cpu" if request.param == "cpu" else "cuda"


@pytest.fixture
def xp(request, device):
    """The module of the arrays that back `device`."""
    variant = _variant(request.node)
    if variant == "gpu":
        return importlib.import_module("cupy")
    return emulation.cupy if variant == "emulated" else np


@pytest.fixture
def as_cupy(request, monkeypatch):
    """`import cupy` gives the module of the test's device."""
    from tests.fuse.support import finish_compiling  # after the assertions' rewriting is set up

    if "device" in request.fixturenames:
        xp = request.getfixturevalue("xp")
        # The emulator finds the real CuPy while it can.
        _ = xp.vdot, xp.tensordot, xp.linalg.norm, xp.fft.fft, xp.roll
        monkeypatch.setitem(sys.modules, "cupy", xp)
        request.addfinalizer(finish_compiling)  # which would otherwise go on in later tests
