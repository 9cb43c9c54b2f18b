"""where, clip, round and fix."""

import numpy as np

from safearray import Kind
from tests.routines.harness import Case, flags, floats, integers

SPECIAL = np.array([np.nan, np.inf, -np.inf, 0.5, 1.5, -2.5, 1234.5678])
BYTES = integers(5, below=100, dtype=np.int8)

CASES = [
    Case(np.where, flags(2, 3), floats(2, 3), floats(3)),
    Case(np.where, flags(7), SPECIAL, 0),
    Case(np.where, SPECIAL * [1, 1, 1, 0, 1, 0, 1], 1, 2.5),
    Case(np.where, flags(5), floats(5, dtype="f2"), 0.1),
    Case(np.where, flags(5), BYTES, floats(5, dtype="f2")).expect(emulated=False),
    Case(np.where, flags(5), floats(5, dtype="f4"), np.float64(0.1)).expect(emulated=False),
    Case(np.where, flags(5), 1j, floats(5, dtype="f4")).expect(emulated=False),
    Case(np.where, flags(5), True, False).expect(emulated=False),
    Case(np.where, [True, False], floats(2), [3, 4]).expect(emulated=False),
    Case(np.where, 0, floats(2), integers(2)).expect(emulated=False),
    Case(np.where, flags(), floats(), 2).expect(emulated=False),
    Case(np.where, flags(5), floats(5, dtype="f4"), 1e300).expect(
        faults=[(Kind.OVERFLOW, "cast")], emulated=False
    ),
    Case(np.where, flags(2, 3)).expect(waits=True),
    Case(np.where, flags(3), floats(3)).expect(raises=ValueError),
    Case(np.where, flags(3), floats(2), 0).expect(raises=ValueError),
    Case(np.clip, SPECIAL, -1, 1),
    Case(np.clip, floats(2, 3), floats(3), floats(2, 1)).expect(emulated=False),
    Case(np.clip, floats(7), None, SPECIAL),
    Case(np.clip, floats(5), min=0),
    Case(np.clip, floats(5)).expect(emulated=False),
    Case(np.clip, BYTES, -1000, 50),
    Case(np.clip, BYTES, 20.5, 50).expect(emulated=False),
    Case(np.clip, 1.5, floats(3, dtype="f4"), 2).expect(emulated=False),
    Case(np.clip, [1, 5], integers(2), 3),
    Case(np.clip, floats(), 0, 1).expect(emulated=False),
    Case(np.clip, floats(3), 0, 1, out=floats(3), where=flags(3)),
    Case(np.clip, SPECIAL, 0, 1e300, out=floats(7, dtype="f4")).expect(
        faults=[(Kind.OVERFLOW, "clip")]
    ),
    Case(np.clip, floats(3), 0).expect(raises=TypeError),
    Case(np.clip, floats(3), 0, 1, max=1).expect(raises=ValueError),
    Case(np.clip, floats(3), 0, 1, out=integers(3)).expect(raises=TypeError),
    Case(np.round, SPECIAL),
    Case(np.round, SPECIAL, 2),
    Case(np.around, SPECIAL, -2),
    Case(np.round, floats(9) * 1e-25, 27),
    Case(np.round, floats(9, dtype="f4"), 3).expect(emulated=False),
    Case(np.round, floats(9, dtype="f2"), 1).expect(emulated=False),
    Case(np.round, floats(2, 3, dtype="c16"), 1).expect(emulated=False),
    Case(np.round, floats(dtype="c8"), 1).expect(emulated=False),
    Case(np.round, floats(), 1).expect(emulated=False),
    Case(np.round, integers(5), 2).expect(views=False),
    Case(np.round, BYTES, -1).expect(emulated=False),
    Case(np.round, flags(5)).expect(emulated=False),
    Case(np.round, floats(3), 1, floats(3, dtype="f4")).expect(emulated=False),
    Case(np.round, np.array([1.0, 1e308]), 2).expect(faults=[(Kind.OVERFLOW, "round")]),
    Case(np.round, np.array([1e308j]), 2).expect(faults=[(Kind.OVERFLOW, "round")], emulated=False),
    Case(np.round, floats(3), 1.5).expect(raises=TypeError),
    Case(np.round, flags(3), 1).expect(raises=TypeError),
    Case(np.round, floats(3), 1, integers(3)).expect(raises=TypeError),
    Case(np.fix, SPECIAL),
    Case(np.fix, integers(3)).expect(emulated=False),
    Case(np.fix, floats(3), out=floats(3)),
]
