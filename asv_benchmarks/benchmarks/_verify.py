"""A time counts only if the result is right."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ._case import Case
from ._libraries import CHECKED, PEERS, backend, libraries

ROUNDINGS = 8


def run_once(case: Case, device: str, inputs: Sequence[Any], name: str) -> list[Any]:
    """The result, and then the plain array that was written, if any."""
    written = [inputs[0].copy()] if case.in_place else []
    return [case.bind(device, [*written, *inputs[len(written) :]])[name].function(), *written]


def agree(case: Case, xp: Any, ours: Any, theirs: Any) -> bool:
    if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        return False
    if not case.initialized:
        return True
    if ours.dtype.kind != "f":
        return bool(xp.array_equal(ours, theirs))
    rtol = case.rtol or ROUNDINGS * float(np.finfo(ours.dtype).eps)
    return bool(xp.allclose(ours, theirs, rtol=rtol, atol=0.0, equal_nan=True))


def find_mistake(case: Case, device: str, inputs: Sequence[Any]) -> str | None:
    """What is wrong with safearray's faults or values, if anything."""
    result, *written = run_once(case, device, inputs, CHECKED)
    if bool(result.errors) != case.faulty:
        return "the fault was missed" if case.faulty else f"unexpected fault: {result.errors}"
    ours = [result.unwrap(), *written]
    peers = [name for name in case.bind(device, inputs) if name in PEERS]
    for name in peers:
        theirs = run_once(case, device, inputs, name)
        theirs[0] = libraries(device)[name].unwrap(theirs[0])
        if all(agree(case, backend(device), *pair) for pair in zip(ours, theirs, strict=True)):
            return None
    return f"the result differs from that of {' and '.join(peers)}"
