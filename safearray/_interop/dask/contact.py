"""Registers SafeArray with Dask when the two meet, so that neither has to be imported first."""

import functools
import importlib
import sys
import threading
from collections.abc import Callable
from typing import Any

_thread = threading.local()


def register() -> None:
    if "dask" in sys.modules:
        _load_registrations()


@functools.cache
def _load_registrations() -> None:
    importlib.import_module("safearray._interop.dask.registrations")


def decline(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Leave a NumPy call to another library. Dask refuses types that it does not know yet, and
    may have had its turn, so the first such call is made again."""
    if "dask.array" not in sys.modules or hasattr(_thread, "has_registered"):
        return NotImplemented
    register()
    _thread.has_registered = True  # by thread, as another may register between Dask's turn and ours
    return function(*args, **kwargs)
