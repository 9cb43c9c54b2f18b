"""Ufuncs that are not NumPy's: their own library computes, and each result is judged by value."""

import functools
import inspect
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from safearray._backends.cpu.flags import quietly
from safearray._core import devices
from safearray._core.casts import cast, is_laid_out
from safearray._core.cupy_special import special_on_gpu
from safearray._core.devices import CPU, Backend
from safearray._core.witnesses import judge
from safearray._ir.dtypes import DType, Raw
from safearray._ir.lowering import lower_cast
from safearray._ir.program import Program
from safearray._ir.rules import Family
from safearray._ir.table import CAST, REAL_PART, Op
from safearray._status.history import CLEAN, History, merge
from safearray._status.origin import recorded_as


@functools.cache
def foreign_op(ufunc: np.ufunc) -> Op:
    return Op(ufunc)


def run_foreign(
    backend: Backend,
    program: Program,
    inputs: Sequence[Raw],
    outs: Sequence[Raw] | None = None,
    where: Raw | None = None,
    order: str = "K",
) -> tuple[Sequence[Raw], History]:
    """What `backend.elementwise` does, for the program of one call of a foreign ufunc."""
    step = next(step for step in program.steps if step.op not in (CAST, REAL_PART))
    ufunc, loop = step.op.function, [program.dtypes[value] for value in step.args + step.results]
    args, own = _convert(backend, inputs, loop)
    if backend is CPU:
        results = _on_cpu(ufunc, args, loop, outs, where, order)
    else:
        results = _on_gpu(backend, ufunc, args, loop, outs, where, order)
    with recorded_as(step.op.name):
        for result in results:
            own = merge(own, judge(backend, result, lambda: args, Family.LIBRARY, step.op.name))
        # Only now, since an output may be one of the witnesses.
        for result, out in zip(results, outs or (), strict=False):
            own = merge(own, _write(backend, result, out, where))
    return outs or results, own


def _convert(backend: Backend, inputs: Sequence[Raw], loop: Sequence[DType]) -> Any:
    """The operands in the loop's dtypes, and the faults of converting them."""
    args, history = [], CLEAN
    for x, dtype in zip(inputs, loop, strict=False):
        if x.dtype != dtype:
            x, own = cast(backend if devices.is_device_array(x) else CPU, x, dtype)
            history = merge(history, own)
        args.append(x)
    return args, history


def _on_cpu(
    ufunc: np.ufunc, args: list[Raw], loop: list[DType], outs: Any, where: Any, order: Any
) -> list[Raw]:
    options: dict[str, Any] = {"signature": tuple(loop), "order": order}
    if outs is not None:
        options["out"] = tuple(np.zeros(outs[0].shape, dtype) for dtype in loop[len(args) :])
        options["where"] = True if where is None else where
    results = quietly(ufunc, *args, **options)
    return [np.asarray(result) for result in (results if ufunc.nout > 1 else [results])]


def _on_gpu(
    backend: Backend,
    ufunc: np.ufunc,
    args: list[Raw],
    loop: list[DType],
    outs: Any,
    where: Any,
    order: str,
) -> list[Raw]:
    """CuPy's ufuncs take no mask, so this computes every element and then blanks some."""
    function, xp = _cupy_version(backend.xp, ufunc), backend.xp
    with backend.current():
        computed = function(
            *(x if devices.is_device_array(x) else backend.from_host(np.asarray(x)) for x in args)
        )
    results = []
    for result, dtype in zip(
        computed if ufunc.nout > 1 else [computed], loop[len(args) :], strict=True
    ):
        if outs is not None:
            with backend.current():
                blank = xp.zeros(outs[0].shape, dtype)
            _write(backend, result, blank, where)
            result = blank
        elif result.dtype != dtype or not is_laid_out(result, order):
            result, _ = cast(backend, result, dtype, order)  # an overflow here is judged later
        results.append(result)
    return results


def _cupy_version(xp: Any, ufunc: np.ufunc) -> Any:
    name = ufunc.__name__
    namesake: Any = getattr(sys.modules.get("scipy.special"), name, None)
    if inspect.unwrap(namesake) is not ufunc:  # SCIPY_ARRAY_API puts a dispatcher around some
        raise NotImplementedError(
            f'CuPy has no version of the ufunc {name}; move the operands with to_device("cpu")'
        )
    return special_on_gpu(xp, name)


def _write(backend: Backend, source: Raw, target: Raw, where: Raw | None) -> History:
    return backend.elementwise(lower_cast(source.dtype, target.dtype), [source], [target], where)[1]
