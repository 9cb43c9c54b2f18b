"""Where the examples run when started from the command line."""

import importlib
import importlib.util


def best_device() -> str:
    """The GPU where CuPy is installed and finds one, else the CPU."""
    if importlib.util.find_spec("cupy") and importlib.import_module("cupy").cuda.is_available():
        return "cuda"
    return "cpu"
