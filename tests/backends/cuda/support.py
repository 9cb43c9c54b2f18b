"""Marks and helpers for tests of the CUDA backend alone."""

import importlib
import os

import pytest

on_gpu = pytest.mark.parametrize("device", ["gpu"], indirect=True)
on_cuda = pytest.mark.parametrize("device", ["emulated", "gpu"], indirect=True)


def require(module):
    """Import a module that users may lack and CI must have."""
    if os.environ.get("CI") == "true":
        return importlib.import_module(module)
    return pytest.importorskip(
        module, reason=f"needs {module}; install the test extra or a cuda one"
    )


def keep_busy(cupy, seconds):
    """Queue a kernel that spins for about that long, and return the event that follows it."""
    source = """extern "C" __global__ void spin(long long cycles) {
        for (long long start = clock64(); clock64() - start < cycles;) {}
    }"""
    cupy.RawKernel(source, "spin")((1,), (1,), (cupy.int64(seconds * 1.5e9),))
    return cupy.cuda.get_current_stream().record()
