"""Judges a kernel that may read and write anywhere in its arrays, by a look before and after."""

import functools
from collections.abc import Callable, Iterator

import numpy as np

from safearray._backends.protocol import Backend
from safearray._core.witnesses import judge, whole
from safearray._ir.dtypes import DType, View, is_inexact, is_supported
from safearray._ir.program import Builder
from safearray._ir.recipes import default_parameters
from safearray._ir.reduction import Reducer, Reduction
from safearray._ir.rules import Family
from safearray._ir.table import OPS
from safearray._status.history import CLEAN, History, merge


def judge_around(
    backend: Backend, name: str, operands: list[object], run: Callable[[], None]
) -> History:
    """Run a launch. A NaN or an Inf in its arrays is a fault, unless an operand had the like."""
    given = [x for x in operands if isinstance(x, float | complex | np.inexact)]
    arrays = list(_float_arrays(backend, operands))
    before = [whole(_peak(backend, part)) for x in arrays for part in _parts(backend, x)]
    run()
    witnesses, own = [*given, *before], CLEAN
    for array in arrays:
        own = merge(own, judge(backend, array, witnesses.copy, Family.LIBRARY, name))
    return own


def _float_arrays(backend: Backend, operands: list[object]) -> Iterator[View]:
    """The arrays that our kernels can read, each once."""
    seen = set()
    for x in operands:
        if isinstance(x, backend.xp.ndarray) and is_supported(x.dtype) and is_inexact(x.dtype):
            place = x.data.ptr, x.shape, x.strides
            is_here = backend.name == f"cuda:{x.data.device_id}"
            if x.size and is_here and place not in seen:
                seen.add(place)
                try:
                    yield backend.adopt(x)
                except ValueError:  # it is not aligned
                    continue


def _parts(backend: Backend, view: View) -> list[View]:
    if view.dtype.kind != "c":
        return [view]
    return [backend.adopt(backend.expose(view).real), backend.adopt(backend.expose(view).imag)]


def _peak(backend: Backend, view: View) -> View:
    """The greatest magnitude: NaN if there is a NaN, and otherwise Inf if there is an Inf."""
    reduction = _lower_peak(view.dtype)
    parameters = default_parameters(reduction.op, reduction.accumulator)
    return backend.reduce_plan(reduction).run([view], tuple(range(view.ndim)), parameters).result


@functools.cache
def _lower_peak(dtype: DType) -> Reduction:
    builder = Builder([dtype])
    magnitude = builder.compute(OPS[np.absolute], [0], dtype)
    return Reduction("peak", Reducer.FOLD, OPS[np.maximum], builder.finish([magnitude]), dtype)
