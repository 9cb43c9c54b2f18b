"""Makes cases from the rows of `_sweep_table`."""

import functools
import io
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import safearray as sa

from ._case import Case
from ._inputs import Random
from ._libraries import CHECKED, CUPY, NUMPY, TORCH
from ._small import DTYPES, OTHER_FLOAT, SIDE, WHERE
from ._statement import Statement, names_in
from ._sweep_inputs import ARRAYS, DERIVED, WRITTEN, Draw, stored
from ._sweep_table import TABLE, Row
from ._targets import Overhead, Ratio, Target

# Some functions are only in some versions of NumPy.
ROWS = {row.source: row for row in TABLE if Statement(row.source, ()).exists_in(np)}
# Enough to tell a wrong result from another order of summation. The tests see to accuracy.
RTOL = {"cuda": 1e-3, "cpu": 1e-9}
CONSTANT_OVERHEAD = 5  # µs, as for a call on ten elements


def close(rtol: float, rounded_counts: bool, xp: Any, ours: Any, theirs: Any) -> bool:
    """Within `rtol` of the largest finite magnitude, since sums that cancel have no other scale."""
    if xp is np and ours.dtype != theirs.dtype:  # CuPy's dtypes are not always NumPy's
        return False
    if theirs.dtype.kind not in "fc" and not rounded_counts:
        return bool(xp.array_equal(ours, theirs))
    largest = float(xp.where(xp.isfinite(theirs), abs(theirs), 0).max()) if theirs.size else 0.0
    return bool(xp.allclose(ours, theirs, rtol=0, atol=rtol * largest, equal_nan=True))


@dataclass(frozen=True)
class Setting:
    """Where the rows run, and on what data."""

    device: str
    large: bool
    nan: bool = False

    @property
    def peer(self) -> str:
        return NUMPY if self.device == "cpu" else CUPY

    def case(self, row: Row, target: Target, side: int | None = None) -> Case:
        device, on_gpu = self.device, self.device != "cpu"
        side = side or (row.scale.side(device) if self.large else SIDE)
        used = names_in(row.source)
        derived = {name: value for name, value in DERIVED.items() if name in used}
        used = used.union(*map(names_in, derived.values()))
        inputs = [name for name in ARRAYS if name in used]
        constants = {
            "sa": sa,
            "BytesIO": io.BytesIO,
            "stored": stored,
            "dtype": np.dtype(DTYPES[device]).type,
            "other_dtype": np.dtype(OTHER_FLOAT[DTYPES[device]]).type,
            "side": side,
            "n": side * side,
        }
        statement = Statement(row.source, inputs, constants, derived, row.essence)
        spellings: dict[str, Statement | None] = {TORCH: None}
        if row.creates:
            spellings[CHECKED] = replace(statement, source=row.source.replace("np.", "sa.", 1))
        if not row.in_cupy:
            spellings[CUPY] = None

        def draw_inputs(random: Random) -> list[Any]:
            return [ARRAYS[name](Draw(random, device, side, self.nan)) for name in inputs]

        size = f"{'large' if self.large else 'small'} ({side}^2)"
        rtol = row.rtol if on_gpu else None
        return Case(
            f"{row.source}, {size}, {'1% NaN' if self.nan else 'clean'}, {WHERE[device]}",
            draw_inputs,
            statement,
            [target],
            spellings=spellings,
            in_place=not used.isdisjoint(WRITTEN),
            faulty=self.nan and row.nan_faults,
            initialized=row.initialized,
            agree=functools.partial(close, rtol or RTOL[device], bool(rtol)),
        )

    def named(self, limits: dict[str, float]) -> tuple[Case, ...]:
        """The rows with these sources, each with its own limit on the ratio."""
        return tuple(self.case(ROWS[s], Ratio(limit, self.peer)) for s, limit in limits.items())

    def others(self, named: Collection[str], limit: float) -> tuple[Case, ...]:
        ratio, overhead = Ratio(limit, self.peer), Overhead(CONSTANT_OVERHEAD, self.peer)
        return tuple(
            self.case(row, overhead if self.large and self.device in row.constant_on else ratio)
            for row in ROWS.values()
            if row.source not in named and (row.takes_nan or not self.nan)
        )


GPU_SMALL, GPU_LARGE = Setting("cuda", large=False), Setting("cuda", large=True)
CPU_SMALL, CPU_LARGE = Setting("cpu", large=False), Setting("cpu", large=True)
CPU_NAN = Setting("cpu", large=True, nan=True)
