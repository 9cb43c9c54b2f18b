"""Remembers how the commonest calls were resolved, so that repeating one costs little.

A route serves operands of given forms: SafeArrays on one device, and real scalars. Whatever a
route cannot do, it leaves untouched for the general function, which defines the behaviour.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from safearray._core import ufuncs
from safearray._core.devices import Backend
from safearray._core.keys import cells_of
from safearray._core.tracked import Tracked, deliver
from safearray._ir.dtypes import DType, Raw, Runner, is_inexact, limits, native
from safearray._ir.lowering import HostScalar, lower_call, lower_update
from safearray._ir.powers import POWER
from safearray._ir.selection import Selection
from safearray._ir.table import Op
from safearray._status.history import CLEAN, merge

SCALAR_TYPES = frozenset({float, int, np.float64, np.float32, np.int64})
_MOST_ROUTES = 4096
_EXACT_IN_A_FLOAT = 2**53


class Conversion(NamedTuple):
    """How a scalar within some bounds takes the dtype of the loop, with no fault."""

    position: int
    convert: Callable[[Any], Any]
    lowest: float
    highest: float


Route = tuple[tuple[Conversion, ...], Runner | None]
_NO_ROUTE: Route = (), None


class Routes(dict[tuple[Any, ...], Route]):
    """By the forms of the operands."""

    def __init__(self, find: Callable[[Op, Backend, list[Any]], Route]) -> None:
        self._find = find

    def learn(self, key: Any, op: Op, backend: Backend | None, raws: list[Any], result: Any) -> Any:
        """Pass on the general function's result, which shows that such operands fit."""
        if len(self) >= _MOST_ROUTES:
            self.clear()
        self[key] = self._find(op, backend, raws) if backend else _NO_ROUTE
        return result


def _conversion(position: int, kind: type, dtype: DType) -> Conversion:
    lowest, highest = limits(dtype)
    if kind not in (int, float):  # promotion has made room for a NumPy scalar
        lowest, highest = -math.inf, math.inf
    elif kind is int and is_inexact(dtype):
        lowest, highest = max(lowest, -_EXACT_IN_A_FLOAT), min(highest, _EXACT_IN_A_FLOAT)
    return Conversion(position, dtype.type, lowest, highest)


def _is_array(raw: Raw) -> bool:
    return type(raw) not in SCALAR_TYPES


def find_elementwise(op: Op, backend: Backend, raws: list[Any], in_place: bool = False) -> Route:
    if op is POWER and not _is_array(raws[1]):  # the exponent's value picks the op
        return _NO_ROUTE
    types: Any = tuple(
        x.dtype if _is_array(x) else HostScalar(x.dtype) if isinstance(x, np.generic) else type(x)
        for x in raws
    )
    # Spelled as in `ufuncs.call`, so that both get one program, and the backend plans it once.
    outs = [(raws[0].dtype,)] if in_place else []
    program, scalars = lower_call(op, types, *outs)
    if len(program.outputs) > 1 or any(dtype.kind == "b" for _, dtype in scalars):
        return _NO_ROUTE
    conversions = tuple(_conversion(i, type(raws[i]), dtype) for i, dtype in scalars)
    for position, dtype in scalars:
        raws[position] = dtype.type(0)
    return conversions, backend.bind_elementwise(program, raws, in_place)


def find_at(op: Op, backend: Backend, raws: list[Any]) -> Route:
    if op is POWER or raws[1].dtype.kind not in "iu":
        return _NO_ROUTE
    target, index, value = raws
    conversions: tuple[Conversion, ...] = ()
    if not _is_array(value):
        dtype = np.dtype(type(value))
        conversions, value = (_conversion(2, type(value), dtype),), dtype.type(0)
    update = lower_update(op, target.dtype, native(value.dtype))
    if update.program.discards_imaginary:
        return _NO_ROUTE
    selection = Selection(target, 0, (index,), index.shape, cells_of(target.shape))
    return conversions, backend.bind_scatter(update, selection, value)


_routes = Routes(find_elementwise)


def call(op: Op, operands: Sequence[Any]) -> Any:
    """`ufuncs.call`, by a route where there is one."""
    backend: Any = None
    key: list[Any] = [op]
    inherited, raws = CLEAN, []
    for x in operands:
        if isinstance(x, Tracked):
            if x._backend is not backend:
                if backend is not None:
                    return ufuncs.call(op, operands)
                backend = x._backend
                key.append(backend)
            raws.append(x._data)
            key.append(backend.form(x._data))
            if (history := x._register.history) is not CLEAN:
                inherited = history if inherited is CLEAN else merge(inherited, history)
        elif type(x) in SCALAR_TYPES:
            raws.append(x)
            key.append(type(x))
        else:
            return ufuncs.call(op, operands)
    if (route := _routes.get(tuple(key))) is None:
        return _routes.learn(tuple(key), op, backend, raws, ufuncs.call(op, operands))
    conversions, run = route
    if run is None:
        return ufuncs.call(op, operands)
    for position, convert, lowest, highest in conversions:
        if not lowest <= raws[position] <= highest:
            return ufuncs.call(op, operands)
        raws[position] = convert(raws[position])
    (result,), own = run(raws)
    return deliver(result, backend, inherited, own)
