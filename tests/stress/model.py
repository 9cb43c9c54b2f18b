"""The register's rules in plain Python, and a session that runs each statement on both sides.

Nothing here comes from the product: values and faults are those of `tests.reference`.
"""

import dataclasses
import functools
import pickle

import numpy as np

import safearray as sa
from tests.reference import Expected

FILENAME = "sequence.py"
_FIELDS = [field.name for field in dataclasses.fields(Expected)]


@dataclasses.dataclass
class Modelled:
    """`register` is a set of (time, place, fault), which views share."""

    values: np.ndarray
    register: set

    def view(self, key):
        return Modelled(self.values[key], self.register)


def reported(register):
    """Oldest first, and only the earliest for each place, operation and kind."""
    earliest = {}
    for _, place, fault in sorted(register, key=lambda entry: entry[0]):
        earliest.setdefault((place, fault.op, fault.kind), (FILENAME, place[0], fault))
    return list(earliest.values())


def observed(errors):
    return [
        (fault.filename, fault.lineno, Expected(*(getattr(fault, name) for name in _FIELDS)))
        for fault in errors
    ]


@functools.lru_cache(4096)
def _compiled(text, line):
    return compile("\n" * (line - 1) + text, FILENAME, "exec")


class Session:
    """Variables, each as a SafeArray in `names` and as a `Modelled` in `model`."""

    def __init__(self, **names):
        self.names = {"np": np, "sa": sa, "pickle": pickle, "inf": np.inf, "nan": np.nan, **names}
        self.model, self.script, self.all_faults = {}, [], set()
        self.line, self.ignored, self._columns = 1, None, {}

    def run(self, text):
        """Each statement has columns of its own, so two share a place only if they are the same."""
        start = f"with sa.ignore({self.ignored.name!r}): pass;" if self.ignored else "pass;"
        self._column = self._columns.setdefault(text, 500 * (1 + len(self._columns)))
        self.script.append(f"{start} {text}  # line {self.line}")
        exec(_compiled(start.ljust(self._column) + text, self.line), self.names)

    def history(self, faults, *operands):
        """What the operands pass on, and then the faults that the last statement made."""
        kept = [fault for fault in faults if fault.kind != self.ignored]
        place = self.line, self._column
        own = {((len(self.all_faults) + n), place, fault) for n, fault in enumerate(kept)}
        self.all_faults |= own
        return own.union(*(x.register for x in operands if isinstance(x, Modelled)))

    def bind(self, name, values, faults, *operands):
        self.model[name] = Modelled(np.array(values), self.history(faults, *operands))

    def write(self, target, values, faults, *operands):
        target.values[...] = values
        target.register.update(self.history(faults, *operands))

    def check(self, name):
        x, expected = self.names[name], self.model[name]
        values = x.unwrap() if x.device == "cpu" else x.unwrap().get()
        assert (values.dtype, values.shape) == (expected.values.dtype, expected.values.shape), name
        assert np.array_equal(values, expected.values, equal_nan=True), (name, values, expected)
        assert observed(x.errors) == reported(expected.register), name
