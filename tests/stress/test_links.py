"""Random statements on CuPy's arrays, which recur under the command until they are fused and taped.

They must give the values of the plain run, and the faults of a run with no fusion. Half of them
run on stand-ins.
"""

import os
import random

import numpy as np
import pytest

from safearray._runner.device.arrays import CUPY
from safearray._runner.summary import summarize
from tests.backends.cuda.support import on_cuda
from tests.fuse.support import finish_compiling
from tests.runner.support import checking, execute, needs_hooks, standing_in

pytestmark = [needs_hooks, pytest.mark.usefixtures("as_cupy")]
PROGRAMS = int(os.environ.get("SAFEARRAY_STRESS_PROGRAMS", 40))
BATCHES, PASSES = max(2, min(16, PROGRAMS // 500)), 14
TOGETHER = 10
# Few, since each is several kernels to compile. X is an array, and N a number.
FORMS = [
    "X / X + N",
    "X * X - X / X",
    "cp.sqrt(X - N) * X + X * X",
    "cp.where(X > N, X / X, X)",
    "-(N / X) ** 2",
    "cp.divide(cp.sign(X), cp.fmax(X, N) + 0, dtype=float)",  # the emulator may pick the other zero
]
VIEWS = ["a", "b", "c", "m[0]", "m[at]", "m[:2].ravel()[at : at + 4]"]
ODD_OPERANDS = [
    "(m[1, 1] / m[0, 2])",  # with no axes
    "cp.add(a, N, out=b)",
    "cp.multiply(a, N, m[0])",
    "change(a)",
    "m[0, 9 * (step % 5 == 3) :][:4]",  # which is sometimes of another shape
    "m[0][index]",
    "m[m[:, 0] > -1][0]",
    "a[b > -2]",  # which is sometimes too short
    "a.cumsum()",
    "cp.roll(a, at + 1, 0)",
    "cp.concatenate([a[:2], b[2:]])",
    "cp.stack((a, b))[at]",
    "cp.asarray(N)",
    "(a if step % 2 else b * N)",
    "others[step % 7 == 6]",
]
NUMBERS = ["2.0", "step", "step - 11.0", "np.float64(step)", "1e308"]
STATEMENTS = [
    "r = {}",
    "{}",
    "V[...] = {}",
    "m[at] = {}",
    "m[1:] = {}",
    "V += {}",
    "m[at, ::-1] /= {}",
    "m[m[:, at] > N] = {}",
    "m[m > 1] *= ({})[0]",
    "cp.subtract({}, V, out=V)",
    "r = ({}).max() + 0",  # a maximum may be either zero
    "r = cp.sum(({}) > 1, axis=step % 6 // 5)",
    "r = [{}, change(b)][0]",
]
LOOP = """
def change(x):
    x += 1
    return x
class Other:
    __array_ufunc__ = None
    def __init__(self, array):
        self.array = array
    def take(self, x):
        assert type(x) in (cp.ndarray, float, int, np.float64, Other), type(x)
        return change(self.array)
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = take
    __truediv__ = __rtruediv__ = take
def run(step, m, a, b, c, at, index):
    r, others = None, [a, Other(c)]
    try:
        STATEMENT
    except (IndexError, TypeError, ValueError) as error:
        r = type(error).__name__
        a += 3
    return r
"""


def filled(text, rng):
    def operand():
        return rng.choice(ODD_OPERANDS if rng.random() < 0.12 else VIEWS)

    for mark, choose in (
        ("X", operand),
        ("V", lambda: rng.choice("abc")),
        ("N", lambda: rng.choice(NUMBERS)),
    ):
        first, *rest = text.split(mark)
        text = first + "".join(choose() + each for each in rest)
    return text


def outcomes(xp, statement, seed):
    rng, values, found = random.Random(seed), np.random.default_rng(seed), []
    run = execute(LOOP.replace("STATEMENT", statement), cp=xp, np=np)["run"]
    for step in range(PASSES):
        m = xp.asarray(values.integers(-2, 4, (6, 4)).astype(float))
        rows = [1, 2, 3] if rng.random() < 0.8 else rng.choices(range(3), k=3)
        a, b, c = (m[row] for row in rows)
        r = run(step, m, a, b, c, rng.choice([0, 0, 0, 1]), xp.asarray([3, 0, 1, 1]))
        found += [repr(x.get().tolist() if hasattr(x, "get") else x) for x in (r, m)]
        finish_compiling()
    return found


def checked(xp, programs):
    """Several share a check, and so meet the tapes and the kernels of those before them."""
    with checking() as session:
        return [(outcomes(xp, *each), faults_of(session)) for each in programs]


def faults_of(session):
    summary = summarize(session.take())
    faults = [*summary.errors, *[note.fault for note in summary.notes if note.reason != "arrived"]]
    described = [
        (f.lineno, f._span, f.op, f.kind.name, f.count, f.index, f.occurrences, f.first_call)
        for f in faults
    ]
    return sorted(zip(map(repr, described), [repr(f.operands) for f in faults], strict=True))


def program(seed):
    rng = random.Random(seed)
    return filled(rng.choice(STATEMENTS).format(rng.choice(FORMS)), rng), seed


@on_cuda
@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # of the emulator's NumPy
@pytest.mark.parametrize("batch", range(BATCHES))
def test_fusion_changes_no_value_and_no_fault(device, xp, monkeypatch, batch):
    seeds = range(batch, PROGRAMS, BATCHES)
    for turn, start in enumerate(range(0, len(seeds), TOGETHER)):
        programs = [program(seed) for seed in seeds[start : start + TOGETHER]]
        monkeypatch.setenv("SAFEARRAY_FUSE", "0")
        unfused = checked(xp, programs)
        monkeypatch.setenv("SAFEARRAY_FUSE", "1")
        monkeypatch.setattr(CUPY, "bytes_worth_a_batch", 2**24 * ((turn // 2 + batch) % 2))
        with standing_in(turn % 2 == 1):
            fused = checked(xp, programs)
        for each, (_, faults), found in zip(programs, unfused, fused, strict=True):
            assert found == (outcomes(xp, *each), faults), each
