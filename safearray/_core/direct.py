"""Routes written out for the commonest patterns of operands, which spares them a loop.

Each takes a SafeArray first. As in `routes.py`, the general function defines the behaviour.
"""

import functools
from collections.abc import Callable
from typing import Any

from safearray._core.routes import SCALAR_TYPES, Routes, find_at, find_elementwise
from safearray._core.tracked import Tracked, commit_to, deliver
from safearray._ir.table import Op
from safearray._status.controls import CONTROLS
from safearray._status.fault import NO_KINDS
from safearray._status.history import CLEAN, merge

General = Callable[..., Any]


def unary(op: Op, general: General) -> Callable[[Any], Any]:
    routes = Routes(find_elementwise)

    def call(a: Tracked) -> Any:
        backend, raws = a._backend, [a._data]
        key = backend, backend.form(a._data)
        if (route := routes.get(key)) is None:
            return routes.learn(key, op, backend, raws, general(a))
        if (run := route[1]) is None:
            return general(a)
        inherited = a._register.history
        (result,), own = run(raws)
        return deliver(result, backend, inherited, own)

    return call


def binary(op: Op, general: General, in_place: bool = False) -> Callable[[Any, Any], Any]:
    routes = Routes(functools.partial(find_elementwise, in_place=in_place))

    def call(a: Tracked, b: Any) -> Any:
        if in_place and a._scalar:
            return general(a, b)
        backend, inherited, kind = a._backend, CLEAN if in_place else a._register.history, type(b)
        form: Any = backend.form
        if kind is type(a) and b._backend is backend:
            raws, key = [a._data, b._data], (backend, form(a._data), form(b._data))
            if (other := b._register.history) is not CLEAN:
                inherited = merge(inherited, other)
        elif kind in SCALAR_TYPES:
            raws, key = [a._data, b], (backend, form(a._data), kind)
        else:
            return general(a, b)
        if (route := routes.get(key)) is None:
            return routes.learn(key, op, backend, raws, general(a, b))
        conversions, run = route
        if run is None:
            return general(a, b)
        for _, convert, lowest, highest in conversions:
            if not lowest <= b <= highest:
                return general(a, b)
            raws[1] = convert(b)
        if in_place:
            return commit_to(a, inherited, outcome[1]) if (outcome := run(raws)) else general(a, b)
        (result,), own = run(raws)
        return deliver(result, backend, inherited, own)

    return call


def at(op: Op, general: General) -> Callable[[Any, Any, Any], None]:
    routes = Routes(find_at)

    def call(a: Tracked, index: Any, b: Any) -> Any:
        backend, kind = a._backend, type(b)
        if type(index) is not type(a) or index._backend is not backend:
            return general(a, index, b)
        form: Any = backend.form
        inherited = index._register.history
        if kind is type(a) and b._backend is backend:
            raws, kind = [a._data, index._data, b._data], form(b._data)
            inherited = merge(inherited, b._register.history)
        elif kind in SCALAR_TYPES:
            raws = [a._data, index._data, b]
        else:
            return general(a, index, b)
        key = backend, form(a._data), form(index._data), kind
        if (route := routes.get(key)) is None:
            return routes.learn(key, op, backend, raws, general(a, index, b))
        conversions, run = route
        for _, convert, lowest, highest in conversions:
            if not lowest <= b <= highest:
                return general(a, index, b)
            raws[2] = convert(b)
        # Under `strict`, the bounds are checked before anything is written.
        if run and CONTROLS.get().strict is NO_KINDS and (outcome := run(raws)):
            commit_to(a, inherited, outcome[1])
            return None
        return general(a, index, b)

    return call
