"""Cases made from one statement on 1024 elements, and the names that such a statement may use."""

from collections.abc import Callable
from typing import Any

import numpy as np

import safearray as sa

from ._case import Case
from ._inputs import Random
from ._libraries import CHECKED, TORCH
from ._statement import Statement, names_in
from ._targets import Target

SIZE, SIDE = 1024, 32
DTYPES = {"cuda": "float32", "cpu": "float64"}
OTHER_FLOAT = {"float32": "float64", "float64": "float32"}
WHERE = {"cuda": "on the GPU", "cpu": "on the CPU"}


def spoiled(array: Any, where: int | slice, value: float) -> Any:
    array[where] = value
    return array


# A statement writes to one of these if it names it. They come first, as `Case.in_place` asks.
WRITTEN: dict[str, Callable[[Random, str], Any]] = {
    "c": lambda r, dtype: r.floats(SIZE, dtype),
    "grid": lambda r, dtype: r.floats((SIDE, SIDE), dtype),
    "counts": lambda r, dtype: r.integers(1, 1000, SIZE),
}
ARRAYS = WRITTEN | {
    "a": lambda r, dtype: r.floats(SIZE, dtype),
    "b": lambda r, dtype: r.floats(SIZE, dtype),
    "m": lambda r, dtype: r.floats((SIDE, SIDE), dtype),
    "row": lambda r, dtype: r.floats(SIDE, dtype),
    "column": lambda r, dtype: r.floats((SIDE, 1), dtype),
    "other_floats": lambda r, dtype: r.floats(SIZE, OTHER_FLOAT[dtype]),
    # Millions of repeated products stay in range.
    "near_one": lambda r, dtype: r.floats(SIZE, dtype, spread=2e-6),
    "mask": lambda r, dtype: r.floats(SIZE) > 1,
    "mask2": lambda r, dtype: r.floats(SIZE) > 1,
    "ints": lambda r, dtype: r.integers(0, SIZE, SIZE),
    # No index repeats, since a GPU may keep any one of the values assigned to a cell.
    "order": lambda r, dtype: r.floats(SIZE).argsort(),
    "some_nan": lambda r, dtype: spoiled(r.floats(SIZE, dtype), slice(7, None, 100), np.nan),
    "one_zero": lambda r, dtype: spoiled(r.floats(SIZE, dtype), 700, 0),
    "one_int_zero": lambda r, dtype: spoiled(r.integers(1, 2, SIZE), 700, 0),
    "one_negative": lambda r, dtype: spoiled(r.floats(SIZE, dtype), 700, -1),
}
# What each library itself gives: a scalar in NumPy, and otherwise a 0-d array.
DERIVED = {"total": "a.sum()", "x": "a[3]", "y": "b[4]"}


def small_case(
    device: str, source: str, target: Target, *, checked: str | None = None, **options: Any
) -> Case:
    """`checked` is safearray's spelling, where that differs."""
    dtype, used = DTYPES[device], names_in(source)
    derived = {name: value for name, value in DERIVED.items() if name in used}
    used = used.union(*map(names_in, derived.values()))
    inputs = [name for name in ARRAYS if name in used]
    constants = {
        "sa": sa,
        "device": device,
        "dtype": np.dtype(dtype).type,
        "other_dtype": np.dtype(OTHER_FLOAT[dtype]).type,
        "numpy_scalar": np.dtype(dtype).type(2.5),
        "i": 3,
        "j": 4,
    }
    return Case(
        f"{source} {WHERE[device]}",
        lambda r: [ARRAYS[name](r, dtype) for name in inputs],
        Statement(source, inputs, constants, derived),
        [target],
        spellings={CHECKED: Statement(checked or source, inputs, constants, derived), TORCH: None},
        in_place=not used.isdisjoint(WRITTEN),
        **options,
    )
