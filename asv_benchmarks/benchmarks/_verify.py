"""A time counts only if the result is right."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ._case import Case
from ._libraries import CHECKED, PEERS, backend, libraries

ROUNDINGS = 8


def run_once(case: Case, device: str, inputs: Sequence[Any], name: str) -> Any:
    if case.in_place:
        inputs = (inputs[0].copy(), *inputs[1:])
    return case.bind(device, inputs)[name].function()


def agree(xp: Any, ours: Any, theirs: Any, rtol: float | None) -> bool:
    if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        return False
    if ours.dtype.kind != "f":
        return bool(xp.array_equal(ours, theirs))
    rtol = rtol or ROUNDINGS * float(np.finfo(ours.dtype).eps)
    return bool(xp.allclose(ours, theirs, rtol=rtol, atol=0.0, equal_nan=True))


def find_mistake(case: Case, device: str, inputs: Sequence[Any]) -> str | None:
    """What is wrong with safearray's faults or values, if anything."""
    result = run_once(case, device, inputs, CHECKED)
    if bool(result.errors) != case.faulty:
        return "the fault was missed" if case.faulty else f"unexpected fault: {result.errors}"
    peers = [name for name in case.bind(device, inputs) if name in PEERS]
    for name in peers:
        theirs = libraries(device)[name].unwrap(run_once(case, device, inputs, name))
        if agree(backend(device), result.unwrap(), theirs, case.rtol):
            return None
    return f"the result differs from that of {' and '.join(peers)}"
