"""The contestants on each device, and how an array passes to and from them with no copy."""

import functools
import importlib
import importlib.util
from collections.abc import Callable
from contextlib import suppress
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

import safearray as sa

CHECKED = "safearray"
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


def release_memory(device: str) -> None:
    if device == "cpu":
        return
    # After a kernel has crashed, so does every CUDA call; the case has already reported it.
    with suppress(RuntimeError):
        cupy().get_default_memory_pool().free_all_blocks()
        if TORCH in libraries(device):
            libraries(device)[TORCH].namespace.cuda.empty_cache()
