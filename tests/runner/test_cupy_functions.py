"""CuPy's functions that recur skip its Python code, and give what it gives."""

import contextlib
import importlib
import random
import sys
import warnings

import numpy as np
import pytest

from safearray._runner.device import cupy_api
from tests import emulator as emulation
from tests.backends.cuda.support import on_cuda, on_gpu
from tests.fuse.support import finish_compiling
from tests.runner.support import checking, faults, needs_hooks, outcome, report_of

pytestmark = [needs_hooks, pytest.mark.usefixtures("as_cupy")]
PASSES = 5
LAYOUTS = "x", "x", "x.T", "x[::-1]", "x[1:]", "x[..., :1]", "cp.asfortranarray(x)"


def described(array):
    flags = array.flags.c_contiguous, array.flags.f_contiguous, array.base is None
    return array.dtype, array.shape, array.strides, flags, array.get().tobytes()


def passes(xp, call, shape, dtype, layout="x", **names):
    """What each pass gives, and what it leaves in its operand, whose values differ each time."""
    rng, found, code = np.random.default_rng(0), [], compile(call, "program.py", "eval")
    for step in range(PASSES):
        values = rng.integers(-9, 9, shape) + 1j * rng.integers(-9, 9, shape)
        x = xp.asarray((values if np.dtype(dtype).kind == "c" else values.real).astype(dtype))
        scope = {"cp": xp, "np": np, "step": step, **names}
        scope["x"] = x = eval(layout, scope | {"x": x})
        found += [outcome(lambda scope=scope: described(eval(code, scope))), x.get().tobytes()]
        finish_compiling()
    return found


def assert_as_unchecked(xp, *arguments, **names):
    expected = passes(xp, *arguments, **names)
    with checking():
        assert passes(xp, *arguments, **names) == expected, arguments


def a_move(rng):
    axis = rng.choice([0, 0, 1, -1, -1, -2, 2, 3, -4, None, True, "np.int64(1)"])
    parts = rng.choices(
        ["x"] * 4 + ["x[::-1]", "x + 1", "x[:1]", "x[0]", "x * 1j"], k=rng.randint(1, 3)
    )
    option = rng.choice([""] * 6 + [", dtype='D'", ", out=None", ", casting='no'", ", bad=None"])
    axes = rng.choice([axis, axis, (0, -1), [0, 0], (-1,), (), (0, 7)])
    shift = rng.choice([0, 1, -1, 7, (1, 2), [-3], "step % 2", 1.5, "np.int64(2)", "cp.array(1)"])
    return rng.choice(
        [
            f"cp.concatenate([{', '.join(parts)}], {axis}{option})",
            f"cp.stack(({', '.join(parts)},), axis={axis}{option})",
            f"cp.roll(x, {shift}, {axes})",
            f"cp.roll(x, axis={axes}, shift={shift})",
        ]
    )


@on_cuda
@pytest.mark.parametrize("seed", range(4))
def test_random_moves(device, xp, seed):
    rng = random.Random(seed)
    dtypes, count = ("d", 12) if xp is emulation.cupy else ("dfFi?e", 60)
    for _ in range(count):
        shape = rng.choice([(5,), (3, 4), (3, 4), (2, 3, 2)])
        assert_as_unchecked(xp, a_move(rng), shape, rng.choice(dtypes), rng.choice(LAYOUTS))


NUMBERS = "2.5, -0.0, 7, 2**63, 1e300, 1e-42, np.nan, True, np.float32(1e-42), np.float64(0.1)"


@on_cuda
@pytest.mark.parametrize(
    "call",
    [
        "cp.asarray(N)",
        "cp.array(N, np.float32)",
        "cp.asarray(N, dtype=np.dtype('d'), copy=None)",
        "cp.asarray(N, copy=False)",
        "cp.array(N, ndmin=1)",
        "cp.array(N, int)",
        "cp.array(cp.array(N, np.dtype('d', metadata={'a': 1})).dtype.metadata is None)",
    ],
)
def test_arrays_of_numbers(device, xp, call):
    for number in NUMBERS.split(", "):
        assert_as_unchecked(xp, call.replace("(N", f"({number}"), 1, "d")


def a_transform(rng):
    name = rng.choice(sorted(cupy_api.TRANSFORMS))
    length, axis = ("s", "axes") if name[-1] in "2n" else ("n", "axis")
    choices = {
        length: [(4, 4), (3, 9), (6, 2)] if length == "s" else [3, 4, 9],
        axis: [(0, 1), (-1, 0), (-2, -1), (1,)] if length == "s" else [0, 1, -1],
        "norm": ["ortho", "forward", "backward", None],
    }
    module = rng.choice(["cp.fft", "fft"])
    choices |= {"overwrite_x": [True]} if module == "fft" else {}
    options = [
        f"{key}={rng.choice(among)!r}" for key, among in choices.items() if rng.random() < 0.4
    ]
    return f"{module}.{name}({', '.join(['x', *options])})"


@on_gpu
@pytest.mark.parametrize("seed", range(8))
def test_random_transforms(device, xp, seed):
    rng, fft = random.Random(seed), importlib.import_module("cupyx.scipy.fft")
    # CuPy takes a lone column for Fortran's order, and `irfftn` then leaves some memory unwritten.
    layouts = [layout.replace(":1]", ":2]") for layout in LAYOUTS]
    for _ in range(40):
        shape, layout = rng.choice([(8,), (4, 4), (4, 6), (3, 4, 4)]), rng.choice(layouts)
        assert_as_unchecked(xp, a_transform(rng), shape, rng.choice("fFFdDi"), layout, fft=fft)


@on_gpu
@pytest.mark.parametrize(
    "call",
    [
        "fft.fftn(x[0, :1].copy()[..., None], s=(4, 1), overwrite_x=True)",
        "cp.fft.ifft(x, None, -1, 'ortho')",
        "fft.fft(x if step < 3 else x[...], overwrite_x=True)",
        "fft.fft(x if step > 2 else x[...], overwrite_x=True)",
        "(step < 3 or cp.fft.config.get_plan_cache().clear(), cp.fft.ifft2(x))[1]",
        "with_plan(step > 2 and fftpack.get_fft_plan(x[1:]), lambda: cp.fft.fft2(x))",
        "signal.fftconvolve(x, x[:2, :3], 'same')",
        "cp.fft.fftshift(cp.fft.hfft(x))",
    ],
)
def test_what_else_decides_a_transform(device, xp, call):
    def with_plan(plan, function):
        with plan or contextlib.nullcontext():
            return function()

    names = "fft", "fftpack", "signal"
    with warnings.catch_warnings(action="ignore"):  # of CuPy's experimental features
        modules = {x: importlib.import_module(f"cupyx.scipy.{x}") for x in names}
    assert_as_unchecked(xp, call, (4, 6), "F", with_plan=with_plan, **modules)


@on_gpu
@pytest.mark.parametrize("call", ["cp.var(x[:, :2] * 2, 1, ddof=1)", "x[:, :2].std(1, ddof=2)"])
def test_a_spread_with_freedom_to_spare_or_none(device, xp, call):
    assert_as_unchecked(xp, call, (4, 6), "d")


@on_gpu
@pytest.mark.parametrize(
    "call",
    [
        "cp.concatenate([x, x])",
        "cp.stack([x, x], -1)",
        "cp.roll(x, (1, 2), (0, 1))",
        "cp.asarray(2.0)",
        "cp.fft.ifft2(x)",
        "cp.fft.rfft(x, 9)",
    ],
)
def test_a_call_that_recurs_runs_none_of_cupys_function(device, xp, call):
    x, code, called = xp.ones((4, 6)), compile(call, "program.py", "eval"), []
    with checking():
        for _ in range(PASSES):
            eval(code, {"cp": xp, "x": x})
            finish_compiling()
        try:
            sys.setprofile(lambda frame, event, _: called.append(frame.f_code.co_name))
            eval(code, {"cp": xp, "x": x})
        finally:
            sys.setprofile(None)
    assert called and call.partition("(")[0].rpartition(".")[2] not in called


@on_gpu
def test_a_fault_in_a_late_transform_is_reported(device):
    source = """
        import cupy as cp
        for step in range(9):
            x = cp.full((4, 4), 1e308 if step == 7 else 1.0)
            y = cp.fft.fft2(x)
    """
    assert (4, "OVERFLOW", "fft2") in faults(report_of(source).errors)
