"""A call that recurs runs from a tape, and gives what it gave without one."""

import itertools
import random
import sys

import numpy as np
import pytest

from safearray._runner.summary import summarize
from tests.backends.cuda.support import on_cuda, on_gpu
from tests.fuse.support import finish_compiling
from tests.runner.support import (
    assert_as_unchecked,
    checking,
    execute,
    faults,
    needs_hooks,
    report_of,
)

pytestmark = [needs_hooks, pytest.mark.usefixtures("as_cupy")]
PASSES = 12
# Whole numbers, so that no sum depends on its order. `a`, `b` and `c` may overlap.
ANYWHERE = """
r = a + b
r = a * number
r = cp.maximum(number, a)
r = cp.where(a > b, number, b)
r = cp.fmod(a, 3.0)
r = cp.multiply(a.astype("f4"), number, dtype=float), cp.add(i, number, dtype="c16")
cp.divide(i.astype("i1")[0], b, dtype="d", out=c)
r = cp.sign(a) * cp.fmax(b, number) + cp.fabs(c), (i << 3) >> 1
a += b
a -= number
cp.subtract(a, b, out=c)
a[...] = b
a[1:] = b[0]
a[2] = number
r = a.astype("f4")
r = a.sum(axis=step % 2, keepdims=step % 3 == 0)
r = a @ b.T
r = a[i]
r = a[:, i, None]
r = a[i, i[::-1]]
r = a.take(i, axis=1)
a[i[:1]] = b[0]
a[:, i] = number
a[b > 0] = number
cp.add.at(a, i, number)
"""
ON_A_GPU = """
r = a.copy(), a.T.copy(), cp.concatenate([a, b])
r = a.mean(axis=0), cp.vdot(a, b), a.max(), a.cumsum(axis=1), cp.diff(a)
r = cp.tile(a, (40, 40)) @ cp.tile(b, (40, 40)), cp.tile(a, (400, 400)).sum()
r = cp.tile(a, (3, 20, 20)) @ cp.tile(b, (2, 3, 20, 20))[step % 2].transpose(0, 2, 1)
r = cp.fft.fft2(a, norm="ortho"), cp.exp(a * 1j), cp.sinc(a), cp.linspace(0, number, 5)
r = cp.linalg.solve(a + 99 * cp.eye(4), b), cp.pad(a, 2, "linear_ramp"), cp.cov(a)
r = cp.tensordot(a, b.reshape(2, 4, 2), axes=([0], [1])), cp.tensordot(a, b), a.reshape(2, 4, 2) @ b[:2]
r = kernel(a, number), kernel(a, number, c), kernel(a.T, b[0]), kernel(a[::2, ::-1], step, c[:2])
r = cp.arctan2(a, number), cp.hypot(a, b[0], c), cp.hypot(a.T, b, out=c), *cp.modf(a / 4), cp.cbrt(a)
r = [cp.less(abs(a).astype("u1"), n) for n in (step, 60 * step, -step)], cp.bitwise_xor(i, step); r = (*r[0], r[1])
r = cp.power(a + 1j, number), cp.ldexp(a, step), cp.nextafter(a.astype("f4"), number), cp.sinh(a, c)
r = cp.cumsum(a), a[a > 0], cp.roll(a, step, 1), cp.arange(step, step + 3), cp.linspace(number, 1, 3)
r = cp.zeros(3, "f4"), cp.ones((2, 1, 3), np.int8, "F"), cp.full((), number), cp.zeros_like(a.T)
"""  # noqa: E501


def outcomes(xp, statement, seed):
    """Of each pass, in which the operands lie elsewhere, and have other values."""
    rng, values, found = random.Random(seed), np.random.default_rng(seed), []
    code = compile(statement, "program.py", "exec")
    scope = {"cp": xp, "np": np}
    if "kernel" in statement:
        scope["kernel"] = xp.ElementwiseKernel("T x, T n", "T y", "y = x * n")
    for step in range(PASSES):
        memory = xp.asarray(values.integers(-9, 9, (12, 4)).astype(float))
        starts = [0, 4, 8] if step < 4 else [rng.choice([0, 0, 1, 4]) for _ in "abc"]
        scope |= {name: memory[at : at + 4] for name, at in zip("abc", starts, strict=True)}
        scope |= {"i": xp.asarray(values.integers(-9, 9, 3)), "step": step, "r": ()}
        scope["number"] = rng.choice([step + 0.5] * 5 + [-0.0, float("inf"), 1e300, step])
        exec(code, scope)
        finish_compiling()
        results = scope["r"] if type(scope["r"]) is tuple else [scope["r"]]
        found += [(x.dtype, x.shape, x.strides, repr(x.get().tolist())) for x in (memory, *results)]
    return found


@on_cuda
@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # of the emulator's NumPy
@pytest.mark.parametrize(
    ("statement", "seed"), list(itertools.product(ANYWHERE.strip().splitlines(), [0, 1]))
)
def test_each_pass_gives_what_cupy_gives(device, xp, statement, seed):
    expected = outcomes(xp, statement, seed)
    with checking():
        assert outcomes(xp, statement, seed) == expected


@on_gpu
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("statement", ON_A_GPU.strip().splitlines())
def test_so_do_cupys_own_functions(device, xp, statement):
    expected = outcomes(xp, statement, 0)
    with checking():
        assert outcomes(xp, statement, 0) == expected


@pytest.mark.parametrize("device", ["emulated"], indirect=True)
@pytest.mark.parametrize(
    "statement",
    [
        "x / n",
        "x.__iadd__(x)",
        "cp.add(i, n, dtype=float)",
        "x[1:] = n",
        "x.sum(0)",
        "x.var()",
        "x.dot(x)",
        "x[i]",
        "x[i] = n",
    ],
)
def test_a_call_that_recurs_is_not_planned_again(device, xp, monkeypatch, statement):
    """To be planned, an operand is first asked for its `itemsize`."""
    with checking():
        scope = execute(f"""
            import cupy as cp
            x, i = cp.ones((3, 3)), cp.arange(2)
            def step(n):
                {statement}
        """)
        for n in 1.0, 2.0, 3.0:
            scope["step"](n)
            finish_compiling()
        asked, itemsize = [], xp.ndarray.itemsize
        spy = property(lambda x: asked.append(sys._getframe(1).f_globals) or itemsize.fget(x))
        monkeypatch.setattr(xp.ndarray, "itemsize", spy)
        scope["step"](4.0)
        assert not [each for each in asked if each is scope]


@on_cuda
@pytest.mark.parametrize(
    ("statement", "kind", "op", "operands"),
    [
        ("x / (step - 5.0)", "DIVIDE_BY_ZERO", "divide", (2.0, 0.0)),
        ("cp.divide(x.astype('f4'), step - 5, dtype='d')", "DIVIDE_BY_ZERO", "divide", (2.0, 0.0)),
        ("cp.fmod(x, step - 5.0)", "INVALID", "fmod", (2.0, 0.0)),
        ("cp.full(3, 1e308 if step == 5 else 1.0).sum()", "OVERFLOW", "sum", ()),
        ("x[cp.full(2, 7 if step == 5 else 0)]", "OUT_OF_BOUNDS", "getitem", (7,)),
        ("x[cp.full(2, 7 if step == 5 else 0)] = 2.0", "OUT_OF_BOUNDS", "setitem", (7,)),
    ],
)
def test_a_fault_on_a_late_pass_is_reported(device, statement, kind, op, operands):
    summary = report_of(f"""
        import cupy as cp
        x = cp.full(3, 2.0)
        for step in range(8):
            {statement}
    """)
    (fault,) = [each for each in summary.errors if each.count]
    assert faults([fault]) == [(4, kind, op)]
    assert (fault.operands, fault.occurrences) == (operands, 1)


@on_cuda
def test_an_index_that_lies_where_the_indexed_part_begins(device):
    setup = "import cupy as cp; p = cp.asarray(cp.arange(16).reshape(4, 4) * 7 // 3 % 4)"
    assert_as_unchecked(setup, "[p[1:, p[k]].tolist() for k in (2, 1, 3, 2)]")


@on_cuda
def test_a_call_that_cuts_in_does_not_join_a_tape(device, xp):
    with checking():
        x, flag, pool = xp.ones(4), xp.zeros(4), xp.cuda.MemoryPool()

        def allocate(size):
            flag[...] = x
            return pool.malloc(size)

        for _ in range(4):
            flag[...] = x
            finish_compiling()
        x + x
        with xp.cuda.using_allocator(allocate):
            x + x
        flag.fill(7)
        assert ((x + x).tolist(), flag.tolist()) == ([2] * 4, [7] * 4)


@on_gpu
@pytest.mark.parametrize("call", ["cp.fft.fft2(x)", "x @ x", "x.dot(x)", "x.cumsum()"])
def test_an_excuse_does_not_outlive_its_pass(device, call):
    with checking() as session:
        step = execute(f"""
            import cupy as cp
            def step(value):
                x = cp.full((128, 128), value)
                {call}
        """)["step"]
        for _ in range(5):
            step(np.nan)
        assert not summarize(session.take()).errors
        step(1e308)
        assert {fault.lineno for fault in summarize(session.take()).errors} == {4}
