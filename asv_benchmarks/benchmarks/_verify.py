"""A time counts only if the result is right."""

from collections.abc import Iterator, Sequence
from numbers import Number
from typing import Any

import numpy as np

import safearray as sa

from ._case import Case
from ._libraries import CHECKED, PEERS, backend, libraries

ROUNDINGS = 8


def run_once(case: Case, device: str, inputs: Sequence[Any], name: str) -> list[Any]:
    """The result, and then the plain array that was written, if any."""
    written = [inputs[0].copy()] if case.in_place else []
    return [case.bind(device, [*written, *inputs[len(written) :]])[name].function(), *written]


def leaves(result: Any) -> Iterator[Any]:
    if isinstance(result, tuple | list):
        for part in result:
            yield from leaves(part)
    else:
        yield result


def agree(case: Case, xp: Any, ours: Any, theirs: Any) -> bool:
    numeric = (Number, np.generic, np.ndarray, xp.ndarray)
    if not (isinstance(ours, numeric) and isinstance(theirs, numeric)):
        return type(ours) is type(theirs) and (not case.initialized or ours == theirs)
    ours, theirs = xp.asarray(ours), xp.asarray(theirs)
    if ours.shape != theirs.shape:
        return False
    if not case.initialized:
        return bool(ours.dtype == theirs.dtype)
    if case.agree:
        return case.agree(xp, ours, theirs)
    if ours.dtype != theirs.dtype:
        return False
    if ours.dtype.kind not in "fc":
        return bool(xp.array_equal(ours, theirs))
    rtol = case.rtol or ROUNDINGS * float(np.finfo(ours.dtype).eps)
    return bool(xp.allclose(ours, theirs, rtol=rtol, atol=0.0, equal_nan=True))


def find_mistake(case: Case, device: str, inputs: Sequence[Any]) -> str | None:
    """What is wrong with safearray's faults or, if any peer can run the case, with its values."""
    # The peers go first: what they cannot run is skipped, whatever safearray would make of it.
    peers = [name for name in case.bind(device, inputs) if name in PEERS]
    expected = {name: run_once(case, device, inputs, name) for name in peers}
    results = list(leaves(run_once(case, device, inputs, CHECKED)))
    errors = sa.errors(results)
    if case.faulty is not None and bool(errors) != case.faulty:
        return "the fault was missed" if case.faulty else f"unexpected fault: {errors}"
    ours = [each.unwrap() if isinstance(each, sa.SafeArray) else each for each in results]
    for name, (result, *written) in expected.items():
        theirs = [*map(libraries(device)[name].unwrap, leaves(result)), *written]
        pairs = zip(ours, theirs, strict=True)
        if len(ours) == len(theirs) and all(agree(case, backend(device), *p) for p in pairs):
            return None
    return f"the result differs from that of {' and '.join(peers)}" if peers else None
