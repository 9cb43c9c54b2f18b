"""Routes NumPy's `__array_ufunc__` calls."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from safearray._core import direct, reductions, routes
from safearray._core.creation import SEQUENCES, adopt, from_literal
from safearray._core.foreign import foreign_op, run_foreign
from safearray._core.indexing import at
from safearray._core.operands import is_foreign, unwrap
from safearray._core.ufuncs import call, call_with_options
from safearray._interop.dask.contact import decline
from safearray._ir.table import OPS
from safearray._status.origin import recorded_as
from safearray._status.reactions import as_one_operation

# The class of arrays joins these once it is defined.
ROUTED_TYPES: set[type] = set(routes.SCALAR_TYPES)
_METHODS: dict[str, Any] = {
    "at": at,
    "reduce": reductions.reduce,
    "accumulate": reductions.accumulate,
    "reduceat": reductions.reduceat,
}


def apply_ufunc(ufunc: np.ufunc, method: str, inputs: Any, options: dict[str, Any]) -> Any:
    op = OPS.get(ufunc)
    is_plain_call = method == "__call__" and not options
    if op is not None and is_plain_call and ROUTED_TYPES.issuperset(map(type, inputs)):
        return routes.call(op, inputs)
    operands = inputs[::2] if method in ("at", "reduceat") else inputs
    for x in (*operands, *options["out"]) if "out" in options else operands:
        if is_foreign(x):
            return decline(getattr(ufunc, method), inputs, options)
    if method == "__call__" and op is not None:
        return call_with_options(op, inputs, **options) if options else call(op, inputs)
    if method == "outer":
        return as_one_operation(_outer, ufunc, inputs, options)
    if op is not None:
        return as_one_operation(_METHODS[method], op, *inputs, **options)
    if method == "__call__" and ufunc.signature is None:
        op = foreign_op(ufunc)
        return as_one_operation(call_with_options, op, inputs, engine=run_foreign, **options)
    raise TypeError(
        f"safearray cannot check {ufunc.__name__}.{method}: of a ufunc that is not NumPy's, only "
        "elementwise calls and outer are supported; pass x.unwrap() to run it unchecked"
    )


def _direct_route(route: Any, ufunc: Any, method: str) -> Callable[..., Any]:
    def general(*inputs: Any) -> Any:
        return apply_ufunc(ufunc, method, inputs, {})

    function: Callable[..., Any] = route(OPS[ufunc], general)
    return function


# By ufunc, method and number of inputs, for calls with a SafeArray first and no keywords.
DIRECT_ROUTES = {
    (ufunc, method, inputs): _direct_route(route, ufunc, method)
    for route, method, nin, inputs in (
        (direct.unary, "__call__", 1, 1),
        (direct.binary, "__call__", 2, 2),
        (direct.at, "at", 2, 3),
    )
    for ufunc in OPS
    if isinstance(ufunc, np.ufunc) and (ufunc.nin, ufunc.nout) == (nin, 1)
}


def _outer(ufunc: np.ufunc, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    with recorded_as(f"{ufunc.__name__}.outer"):
        return apply_ufunc(ufunc, "__call__", _crossed(inputs), options)


def _crossed(inputs: Sequence[Any]) -> tuple[Any, Any]:
    """The operands of `outer`, shaped to broadcast. Here a Python scalar does not adapt."""
    backend = unwrap([x for x in inputs if not isinstance(x, SEQUENCES)])[0]
    a, b = (
        from_literal(x, None, backend) if isinstance(x, SEQUENCES) else adopt(x) for x in inputs
    )
    return a[(..., *[None] * b.ndim)] if a.ndim else a, b
