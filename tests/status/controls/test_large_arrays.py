"""The controls hold at sizes where the CPU judges in blocks."""

import numpy as np
import pytest

import safearray as sa
from safearray._backends.cpu.blocks import BLOCK

SIZE = 5 * BLOCK + 1
STATEMENTS = """
    big / zero; np.log(zero); big.astype("f4"); big.astype("i4"); count // count; big.__imul__(big)
    np.divide(big, zero, out=zero); np.divide(big, zero, out=big, where=zero == 0); big.sum()
    big.cumsum(); big.var(); big @ big; np.divide.reduce(zero); np.divide.outer(big, zero[:2])
    np.add.at(big, count, big); np.add.reduceat(big, [0]); big[count + SIZE]; np.fft.rfft(big)
    np.divmod(big, zero); sa.fuse(lambda: (big * big).max())(); np.diff(big * (-1) ** every)
"""


def run(statement):
    arrays = np.full(SIZE, 1e308), np.zeros(SIZE), np.zeros(SIZE, int), np.arange(SIZE)
    scope = dict(zip(["big", "zero", "count", "every"], map(sa.asarray, arrays), strict=True))
    return eval(statement, scope | {"np": np, "sa": sa, "SIZE": SIZE})


@pytest.mark.parametrize("statement", STATEMENTS.strip().replace("\n   ", ";").split("; "))
def test_strict_raises_and_ignore_records_nothing(statement):
    with pytest.raises(sa.NumericsError), sa.strict():
        run(statement)
    with sa.watch() as watch, sa.ignore():
        result = run(statement)
    assert not watch.errors and not sa.errors(result)


def test_errstate_the_warning_and_the_name():
    with pytest.raises(FloatingPointError), np.errstate(divide="raise"):
        run("big / zero")
    with pytest.warns(sa.NumericsWarning):
        np.asarray(run("big / zero"))
    assert run("np.divide.outer(big, zero[:2])").errors.first.op == "divide.outer"
