import sys

import pytest

from tests.fuse.support import finish_compiling


@pytest.fixture
def as_cupy(request, monkeypatch):
    """`import cupy` gives the module of the test's device."""
    if "device" in request.fixturenames:
        xp = request.getfixturevalue("xp")
        _ = (
            xp.vdot,
            xp.tensordot,
            xp.linalg.norm,
            xp.fft.fft,
        )  # the emulator finds the real CuPy while it can
        monkeypatch.setitem(sys.modules, "cupy", xp)
        request.addfinalizer(finish_compiling)  # which would otherwise go on in later tests
