"""Calls of NumPy's functions, as data. `test_calls.py` runs each on every device, against NumPy.

A file `cases_<topic>.py` in this folder holds a list `CASES`:

    CASES = [
        Case(np.concatenate, [floats(2, 3), integers(1, 3)], axis=0),
        Case(np.linalg.inv, floats(3, 3)).expect(rtol=1e-10),
        Case(np.nonzero, flags(5)).expect(waits=True),
        Case(np.full_like, floats(2, dtype="f4"), 1e300).expect(
            ignores=[0], faults=[(Kind.OVERFLOW, "full_like")]
        ),
        Case(np.reshape, floats(6), 4).expect(raises=ValueError),
    ]

Every NumPy array among the arguments, in lists and tuples too, becomes a SafeArray on the device;
`Plain(array)` stays a NumPy array. NumPy's own call decides the values, dtypes, shapes and types of
the results, which of them are views or scalars, and which arguments are written.
"""

import dataclasses
import importlib
import pkgutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

# cuSOLVER waits in these to see whether it has converged.
ITERATING = {
    *(np.linalg.eig, np.linalg.eigh, np.linalg.eigvals, np.linalg.eigvalsh, np.linalg.lstsq),
    *(np.linalg.matrix_rank, np.linalg.pinv, np.linalg.svd, np.linalg.svdvals, np.polyfit),
}


@dataclasses.dataclass(frozen=True)
class Expectations:
    """What NumPy's own call cannot tell."""

    rtol: float = 0  # relative to the largest finite magnitude in each result
    atol: float = 0
    # Replaces the comparison of values: `compare(got, expected)` asserts, on NumPy arrays.
    compare: Callable[[Any, Any], None] | None = None
    faults: Sequence[tuple[Any, str]] = ()  # (kind, op), over all the results
    raises: type[Exception] | None = None  # as NumPy does, with nothing changed
    # The arrays, numbered in order of appearance, whose history reaches no result.
    ignores: Sequence[int] = ()
    waits: bool = False  # it may wait for a GPU
    cpu_only: bool = False  # on a GPU it raises NotImplementedError, naming `to_device`
    emulated: bool = True  # False spares the emulator the kernels; a real GPU still runs it
    views: bool = True  # False where it does not matter which results are views


@dataclasses.dataclass(frozen=True)
class Plain:
    array: np.ndarray


class Case:
    def __init__(self, function, /, *args, **kwargs):
        self.function, self.args, self.kwargs = function, args, kwargs
        self.expected = Expectations(waits=function in ITERATING)

    def expect(self, **expectations):
        self.expected = dataclasses.replace(self.expected, **expectations)
        return self

    def __str__(self):
        return name_of(self.function)

    def bind(self, convert):
        """The call on converted copies of the arrays, and those copies in order of appearance."""
        arrays = []

        def visit(value):
            if isinstance(value, np.ndarray):
                arrays.append(convert(value.copy("K")))
                return arrays[-1]
            if type(value) in (list, tuple):
                return type(value)(map(visit, value))
            return value.array.copy("K") if isinstance(value, Plain) else value

        args, kwargs = visit(self.args), {key: visit(value) for key, value in self.kwargs.items()}
        return lambda: self.function(*args, **kwargs), arrays


def name_of(function):
    module = getattr(function, "__module__", "numpy")
    return f"{module}.{function.__name__}".removeprefix("numpy.")


def all_cases():
    modules = pkgutil.iter_modules([str(Path(__file__).parent)])
    names = [module.name for module in modules if module.name.startswith("cases_")]
    return [
        case for name in names for case in importlib.import_module(f"{__package__}.{name}").CASES
    ]


def floats(*shape, dtype=np.float64, seed=0):
    """Values of either sign, between 0.5 and 2 in size. Complex dtypes get both parts."""
    rng = np.random.default_rng([seed, *shape])
    real, imag = rng.uniform(0.5, 2, (2, *shape)) * rng.choice([-1, 1], (2, *shape))
    return np.array(real + 1j * imag if np.dtype(dtype).kind == "c" else real).astype(dtype)


def integers(*shape, below=10, dtype=np.int64, seed=0):
    return np.array(np.random.default_rng([seed, *shape]).integers(0, below, shape), dtype)


def flags(*shape, seed=0):
    return integers(*shape, below=2, dtype=bool, seed=seed)
