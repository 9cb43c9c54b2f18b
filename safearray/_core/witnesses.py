"""Checks by value what a library has computed, with no wait.

A witness stands for the inputs behind some results: NaN if they held a NaN, otherwise Inf if they
held an Inf, and otherwise finite. So an array is its own witness, element for element.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from safearray._backends.cpu.flags import quietly
from safearray._backends.cpu.verdicts import all_finite
from safearray._backends.protocol import Backend
from safearray._ir.dtypes import Raw, Shape, is_inexact, limits, native
from safearray._ir.inquiries import (
    lower_gated_judgement,
    lower_gated_witness,
    lower_scaled_witness,
)
from safearray._ir.lowering import lower_judgement
from safearray._ir.reduction import Parameters, lower_witness
from safearray._ir.rules import Family
from safearray._status.history import CLEAN, History

_FINITE = np.float32(0)
_FROM_FINITE = Parameters(_FINITE, _FINITE)


def witness(backend: Backend, data: Raw, axes: Shape) -> Raw:
    """The witness of `data` along some sorted, non-negative axes, which are dropped."""
    if not is_inexact(data.dtype):
        return _FINITE
    reduction = lower_witness(native(data.dtype))
    return backend.reduce(reduction, [data], axes, _FROM_FINITE)[0]


def judge(
    backend: Backend, result: Raw, witnesses: Callable[[], Sequence[Raw]], family: Family, op: str
) -> History:
    """The faults in `result`, by the rule `Family.SUM` or `Family.LIBRARY`.

    The witnesses broadcast to the result. The CPU asks for them only if the result is suspect.
    """
    if not is_inexact(result.dtype) or (backend.on_host and quietly(all_finite, result)):
        return CLEAN
    inputs = [result, *(each for each in witnesses() if is_inexact(each.dtype))]
    program = lower_judgement(family, op, *(each.dtype for each in inputs))
    return backend.elementwise(program, inputs)[1]


class Look(NamedTuple):
    """Takes witnesses. A GPU reads the data only if `gate`, a 0-d array, turns out non-zero."""

    backend: Backend
    gate: Raw | None

    def __call__(self, data: Raw, axes: Iterable[int] | None = None) -> Raw:
        """Along some axes, which keep a length of 1, or else of everything, with no axes."""
        if not is_inexact(data.dtype):
            return _FINITE
        every = range(data.ndim)
        reduced = tuple(every if axes is None else sorted({every[axis] for axis in axes}))
        if not reduced:
            return data
        if self.gate is None:
            found = witness(self.backend, data, reduced)
        else:
            reduction = lower_gated_witness(data.dtype)
            found = self.backend.reduce(reduction, [data, self.gate], reduced, _FROM_FINITE)[0]
        if axes is None:
            return found
        return found.reshape([1 if axis in reduced else data.shape[axis] for axis in every])


Witnesses = Callable[[Look], Sequence[Raw]]


def examine(
    backend: Backend,
    result: Raw,
    witnesses: Witnesses,
    family: Family,
    op: str,
    gate: Raw | None = None,
) -> History:
    """As `judge`, for witnesses that take a pass over the inputs, which a finite result is spared.

    A `gate` that is zero only if the result is finite spares a GPU the scan of the result too.
    """
    if backend.on_host:
        return judge(backend, result, lambda: witnesses(Look(backend, None)), family, op)
    if not is_inexact(result.dtype) or not result.size:
        return CLEAN
    if gate is None:
        gate = witness(backend, result, tuple(range(result.ndim)))
    with backend.current():
        found = witnesses(Look(backend, gate))
    inputs = [result, *(each for each in found if is_inexact(each.dtype))]
    program = lower_gated_judgement(family, op, *(each.dtype for each in inputs))
    return backend.elementwise(program, [*inputs, gate])[1]


def gate_for_product(backend: Backend, a: Raw, b: Raw, terms: int) -> Raw:
    """Zero if no sum of `terms` products of an element of each array can be non-finite.

    An element that survives the scaling is at most sqrt(largest / (4 * terms)) in each part.
    """
    reduction = lower_scaled_witness(a.dtype)
    scale = quietly(a.dtype.type, math.sqrt(4 * terms) * math.sqrt(limits(a.dtype)[1]))
    first, second = (
        backend.reduce(reduction, [x, scale], tuple(range(x.ndim)), _FROM_FINITE)[0] for x in (a, b)
    )
    with backend.current():
        return first + second
