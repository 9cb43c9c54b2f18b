"""Routes NumPy's `__array_ufunc__` calls."""

from typing import Any

import numpy as np

from safearray._dispatch.indexing import at
from safearray._dispatch.operands import is_foreign
from safearray._dispatch.ufuncs import call, call_with_options
from safearray._ops.table import OPS


def apply_ufunc(ufunc: np.ufunc, method: str, inputs: Any, options: dict[str, Any]) -> Any:
    operands = inputs[::2] if method in ("at", "reduceat") else inputs
    for x in (*operands, *options["out"]) if "out" in options else operands:
        if is_foreign(x):
            return NotImplemented
    op = OPS.get(ufunc)
    if op is None:
        raise TypeError(f"safearray does not support the ufunc {ufunc.__name__}")
    if method == "__call__":
        return call_with_options(op, inputs, **options) if options else call(op, inputs)
    if method == "at":
        return at(op, *inputs)
    raise TypeError(f"safearray does not support {ufunc.__name__}.{method}")
