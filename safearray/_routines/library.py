"""One call of a library: its arrays on one backend, and the way to its checked results."""

from collections.abc import Callable
from typing import Any

import numpy as np

from safearray._backends.cpu.flags import quietly
from safearray._core.bind import unwrap
from safearray._core.casts import cast
from safearray._core.commit import deliver
from safearray._core.storage import Tracked, wrap
from safearray._core.witnesses import Witnesses, examine
from safearray._ir.dtypes import DType, Raw, native, require_supported
from safearray._ir.rules import Family
from safearray._status.history import CLEAN, merge
from safearray._status.policy import recorded_as


def as_float(option: Any) -> float | None:
    """A scalar keyword on the host. It is an operand too, so its history is not lost."""
    return (
        None if option is None else float(option._data if isinstance(option, Tracked) else option)
    )


class Call:
    """Gathers the faults of the function `op`. Among its operands, None stays None."""

    def __init__(self, op: str, *operands: Any) -> None:
        self.op, self.own = op, CLEAN
        self.backend, raws, self.inherited = unwrap([x for x in operands if x is not None])
        self.xp, self.on_cpu = self.backend.xp, self.backend.on_host
        arrays = map(self._as_array, raws)
        self.arrays: list[Raw] = [None if x is None else next(arrays) for x in operands]

    def _as_array(self, raw: Any) -> Raw:
        if isinstance(raw, self.xp.ndarray):
            return raw
        scalar = np.asarray(raw)
        require_supported(scalar.dtype)
        return self.backend.from_host(scalar)

    def tracked(self) -> list[Any]:
        """The operands as SafeArrays on one device, for a function that passes them on."""
        return [wrap(x, self.backend, self.inherited) for x in self.arrays]

    def run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Compute on raw arrays, unchecked."""
        if self.on_cpu:
            return quietly(function, *args, **kwargs)
        with self.backend.current():
            return function(*args, **kwargs)

    def convert(self, data: Raw, dtype: DType) -> Raw:
        """`data` in `dtype`. An overflow on the way is a fault of its own."""
        if native(data.dtype) == dtype:
            return data
        converted, found = cast(self.backend, data, dtype)
        self.own = merge(self.own, found)
        return converted

    def check(
        self,
        result: Raw,
        witnesses: Witnesses,
        family: Family = Family.LIBRARY,
        gate: Raw | None = None,
    ) -> None:
        result = np.asarray(result) if self.on_cpu else result
        self.own = merge(self.own, examine(self.backend, result, witnesses, family, self.op, gate))

    def reject(self, mask: Raw) -> None:
        """Record INVALID where NumPy would have raised, for a result that holds no NaN to show."""
        with self.backend.current(), recorded_as(self.op):
            marks = self.xp.where(mask, np.float32("nan"), np.float32(0))
            self.convert(marks, np.dtype(np.int8))

    def deliver(self, result: Raw) -> Any:
        data = np.asarray(result) if self.on_cpu else result
        return deliver(data, self.backend, self.inherited, self.own)

    def finish(self, result: Raw, witnesses: Witnesses, family: Family = Family.LIBRARY) -> Any:
        self.check(result, witnesses, family)
        return self.deliver(result)

    def on_host(
        self, function: Callable[..., Any], empty: Raw, /, *args: Any, **kwargs: Any
    ) -> Any:
        """NumPy's answer for an array of no elements, of which CuPy refuses many."""
        results = quietly(function, np.empty(empty.shape, empty.dtype), *args, **kwargs)
        if isinstance(results, tuple):
            return tuple(self.backend.from_host(np.asarray(result)) for result in results)
        return self.backend.from_host(np.asarray(results))
