"""The contestants on each device, and how an array passes to and from them with no copy."""

import functools
import importlib
import importlib.util
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

import safearray as sa
from safearray._core import devices

CHECKED = "safearray"
UNFUSED = "SAFEARRAY_FUSE=0"
CUPY, TORCH, NUMPY = PEERS = ("CuPy", "PyTorch", "NumPy")


class Library(NamedTuple):
    namespace: ModuleType
    wrap: Callable[[Any], Any] = lambda array: array
    unwrap: Callable[[Any], Any] = lambda array: array


def cupy() -> ModuleType:
    return importlib.import_module("cupy")


def has_gpu() -> bool:
    return importlib.util.find_spec("cupy") is not None and cupy().cuda.is_available()


def backend(device: str) -> ModuleType:
    return np if device == "cpu" else cupy()


@functools.cache
def libraries(device: str) -> dict[str, Library]:
    """safearray, which is called through NumPy's names, and then its peers."""
    found = {CHECKED: Library(np, sa.asarray, sa.SafeArray.unwrap)}
    if device == "cpu":
        return found | {NUMPY: Library(np)}
    found[CUPY] = Library(cupy())
    if importlib.util.find_spec("torch"):
        torch = importlib.import_module("torch")
        if torch.cuda.is_available():
            found[TORCH] = Library(torch, torch.from_dlpack, cupy().from_dlpack)
    return found


def finish_compiling() -> None:
    """Wait for the kernels that statements have asked for, so that what follows is warm."""
    if "cupy" in sys.modules and has_gpu():
        devices.gpus.open(None).runtime.background.wait()


@contextmanager
def statements_unfused() -> Iterator[None]:
    before = os.environ.get("SAFEARRAY_FUSE", "")
    os.environ["SAFEARRAY_FUSE"] = "0"
    try:
        yield
    finally:
        os.environ["SAFEARRAY_FUSE"] = before


def release_memory(device: str) -> None:
    if device == "cpu":
        return
    # After a kernel has crashed, so does every CUDA call; the case has already reported it.
    with suppress(RuntimeError):
        cupy().get_default_memory_pool().free_all_blocks()
        if TORCH in libraries(device):
            libraries(device)[TORCH].namespace.cuda.empty_cache()
