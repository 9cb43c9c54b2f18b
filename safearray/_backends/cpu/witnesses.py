"""Judges a library's result, reading no more of its inputs than it must. NumPy must not warn."""

import math
from typing import Any

import numpy as np

from safearray._backends.cpu.verdicts import Verdict, any_true
from safearray._ir.dtypes import Raw
from safearray._ir.rules import Family
from safearray._ir.witness import Witness
from safearray._status.fault import Kind

# Elements of each line, and of all lines together, that the first step of a search reads.
_FIRST_LENGTH, _FIRST_SIZE = 128, 1 << 12
_LARGEST_STEP = 1 << 21
_SPARSE = 4  # picking out lines pays once no more than one in so many is left


def judge_by_witnesses(result: Raw, witnesses: list[Witness], family: Family) -> Verdict:
    suspect = _unexcused(np.asarray(~np.isfinite(result)), witnesses, np.isnan)
    if not any_true(suspect):
        return {}
    from_finite = _unexcused(suspect.copy(), witnesses, np.isinf)
    overflowed = from_finite if family is Family.SUM else from_finite & np.isinf(result)
    return {Kind.INVALID: suspect & np.isnan(result) & ~overflowed, Kind.OVERFLOW: overflowed}


def _unexcused(suspect: Raw, witnesses: list[Witness], test: np.ufunc) -> Raw:
    """Clear, in place, the elements behind which an input passes `test`."""
    for witness in witnesses:
        view, part = np.asarray(witness.view), suspect
        shape = view.shape[: view.ndim - witness.depth]
        if witness.axis:
            cut = slice(witness.start, witness.start + shape[witness.axis])
            part = suspect[(..., cut, *[slice(None)] * (-1 - witness.axis))]
        if any_true(part):
            found = _search(view, _wanted(part, shape), test) if witness.depth else test(view)
            np.greater(part, found, out=part)
    return suspect


def _wanted(suspect: Raw, shape: tuple[int, ...]) -> Raw:
    """Which of the lines, which have that shape, stand behind a suspect."""
    padded = (1,) * (suspect.ndim - len(shape)) + shape
    shared = tuple(axis for axis, n in enumerate(padded) if n != suspect.shape[axis])
    return np.array(suspect.any(shared) if shared else suspect).reshape(shape)


def _search(view: Raw, pending: Raw, test: np.ufunc) -> Raw:
    """Which of the pending lines hold an element that passes. Each is left at its first."""
    found, lines = np.zeros_like(pending), pending.ndim
    if not view.size:
        return found
    inner = sorted(range(lines, view.ndim), key=lambda axis: -abs(view.strides[axis]))
    inner.sort(key=lambda axis: view.shape[axis] == 1)
    view = view.transpose([*range(lines), *inner])
    width = math.prod(view.shape[lines + 1 :])
    start, length = 0, max(_FIRST_LENGTH, _FIRST_SIZE // pending.size)
    while start < view.shape[lines] and (count := int(np.count_nonzero(pending))):
        is_sparse = count * _SPARSE <= pending.size
        length = min(length, _LARGEST_STEP // (count if is_sparse else pending.size))
        step = max(1, length // width)
        part = view[(*[slice(None)] * lines, slice(start, start + step))]
        picked: Any = pending.nonzero() if is_sparse else ...
        found[picked] |= _any_along(test(part[picked]), len(inner))
        np.greater(pending, found, out=pending)
        start, length = start + step, 2 * length
    return found


def _any_along(passed: Raw, depth: int) -> Raw:
    if depth > 1 or passed.shape[-1] > _SPARSE:
        return passed.any(tuple(range(-depth, 0)))
    # NumPy is slow to reduce very short lines.
    found = passed[..., 0]
    for place in range(1, passed.shape[-1]):
        found = found | passed[..., place]
    return found
