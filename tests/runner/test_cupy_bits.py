"""On a GPU, checked arithmetic gives CuPy's very bits, in CuPy's layout."""

import functools
import itertools
import random
import re
import warnings

import numpy as np
import pytest

from safearray._ir.as_cupy import FOLLOWING
from tests.backends.cuda.support import on_gpu
from tests.fuse.support import finish_compiling
from tests.runner.support import checking, needs_hooks, standing_in

pytestmark = [on_gpu, needs_hooks]
DTYPES = ["?", "i1", "u1", "i4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]
SIZE = 64


def edge_values(dtype):
    if dtype.kind == "b":
        return [False, True]
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return [0, 1, 2, 7, limits.max, limits.min, *([-1, -3] if limits.min else [])]
    limits = np.finfo(dtype)
    sizes = [0.0, 1.0, 0.5, 3.0, limits.max, limits.tiny, limits.smallest_subnormal * 5, np.inf]
    return [*sizes, *[-size for size in sizes], np.nan]


def sample(dtype, seed):
    """A square of values, half of them at the edges of the dtype."""
    dtype, rng = np.dtype(dtype), np.random.default_rng(seed)
    if dtype.kind == "c":
        values = np.empty((SIZE, SIZE), dtype)
        values.real, values.imag = (
            sample(values.real.dtype, [*np.ravel(seed), part]) for part in (0, 1)
        )
        return values
    usual = rng.normal(size=(SIZE, SIZE)) * 10.0 ** rng.integers(-2, 3, (SIZE, SIZE))
    usual = (usual if dtype.kind == "f" else usual.astype(np.int64)).astype(dtype)
    edges = rng.choice(np.array(edge_values(dtype), dtype), (SIZE, SIZE))
    return np.where(rng.random((SIZE, SIZE)) < 0.5, usual, edges)


def described(call):
    """A NaN's sign and payload are left out: the compiler is free to choose them."""
    try:
        with warnings.catch_warnings(action="ignore"):
            result = call()
    except Exception as error:
        # A compiler's message names a new temporary folder each time.
        return (type(error), re.sub(r"\S+/(?=\w+\.cubin)", "", str(error))), None
    values = np.ascontiguousarray(result.get())
    if values.dtype.kind in "fc":
        values = values.view(values.real.dtype)
        values[np.isnan(values)] = np.nan
    form = type(result), result.dtype, result.shape, result.strides, result.base is None
    return form, values


def differences(calls, passes=1):
    """A statement is fused from its second pass."""
    expected = {name: described(call) for name, call in calls.items()}
    kinds = (False, True)[: 1 + (passes == 1)]  # a fused statement has no stand-in
    return {
        (name, stands_in): difference
        for stands_in in kinds
        for name, difference in _differences(calls, expected, passes, stands_in).items()
    }


def _differences(calls, expected, passes, stands_in):
    found = {}
    with standing_in(stands_in), checking():
        for _, (name, call) in itertools.product(range(passes), calls.items()):
            finish_compiling()
            (form, values), (right_form, right) = described(call), expected[name]
            if form != right_form:
                found[name] = form, right_form
            elif values is not None and values.tobytes() != right.tobytes():
                bits = f"u{values.itemsize}"
                places = np.flatnonzero(values.view(bits) != right.view(bits))
                found[name] = len(places), *[a.flat[places[:3]] for a in (values, right)]
    return found


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", [*FOLLOWING, "fmod", "logaddexp", "copysign"])
def test_each_ufunc(device, xp, name, dtype):
    function = getattr(xp, name)
    count = getattr(function, "nin", 3)
    args = [xp.asarray(sample(dtype, seed)).T for seed in range(count)]
    if name == "where":
        args[0] = xp.asarray(sample("?", 9))
    calls = {"arrays": lambda: function(*args)}
    if count > 1 and dtype in ("i4", "f4", "c16"):
        calls["an int"] = lambda: function(*args[:-1], 3)
        calls["a float"] = lambda: function(*args[:-1], 0.1)
    assert differences(calls) == {}


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
@pytest.mark.parametrize("name", ["add", "multiply", "divide", "power", "absolute", "exp", "less"])
def test_a_ufunc_with_a_dtype(device, xp, name, dtype):
    function, calls = getattr(xp, name), {}
    for given in "u1", "f4", "f8", "c8":
        args = [xp.asarray(sample(given, seed)).T for seed in range(function.nin)]
        calls[given] = functools.partial(function, *args, dtype=dtype)
        if function.nin > 1 and given != "f8":
            calls[given, 0.1] = functools.partial(function, args[0], 0.1, dtype=dtype)
    assert differences(calls) == {}


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "u4", "i8", "u8"])
def test_a_shift_by_any_count(device, xp, dtype):
    counts = np.array([*range(-70, 300), *[2**n + 1 for n in (8, 16, 31, 32, 40)]]).astype(dtype)
    scope = {"a": xp.asarray(sample(dtype, 0))[0, :, None], "n": xp.asarray(counts)}
    sources = "a << n", "a >> n", "(a ^ (a >> n)) << 3"
    assert differences({each: eval(f"lambda: {each}", scope) for each in sources}) == {}


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_rarer_ufuncs_in_a_fused_statement(device, xp, dtype):
    scope = {name: xp.asarray(sample(dtype, at)) for at, name in enumerate("abc")} | {"cp": xp}
    sources = [f"cp.{name}(a * b) * c + a" for name in ("sign", "fabs", "exp2", "deg2rad")]
    sources += ["a * b + cp.rad2deg(c + a)", "1 / cp.fmax(a * b, c) - 1 / cp.fmin(a * c, b)"]
    sources += ["cp.add(a * b, c, dtype=float) * a + cp.multiply(a, 0.1, dtype=a.dtype)"]
    assert differences({each: eval(f"lambda: {each}", scope) for each in sources}, passes=4) == {}


@pytest.mark.parametrize("other", ["c8", "c16", "f4", "f8", "i4"])
@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_complex_arithmetic_on_mixed_operands(device, xp, dtype, other):
    scope = {"a": xp.asarray(sample(dtype, 0)), "b": xp.asarray(sample(other, 1))}
    scope["number"] = np.dtype(other).type(0.3 + 0.7j if other[0] == "c" else 3.3)
    pairs = [("a", each) for each in ("b", "b.T", "b[0]", "number", "number.item()")]
    sources = [f" {sign} ".join(pair[::way]) for pair in pairs for sign in "*/" for way in (1, -1)]
    assert differences({source: eval(f"lambda: {source}", scope) for source in sources}) == {}


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_a_complex_exponential_whose_size_overflows(device, xp, dtype):
    limits, rng = np.finfo(dtype), np.random.default_rng(0)
    ends = np.log(limits.max), np.log(limits.max) - np.log(limits.smallest_subnormal)
    near = [end * (1 + np.arange(-256, 256) * step) for end in ends for step in (limits.eps, 1e-8)]
    real = np.concatenate([*near, np.linspace(0.9 * ends[0], 1.1 * ends[1], 2048)])
    imag = rng.normal(size=64) * 2.0 ** np.linspace(limits.minexp - 5, 3, 64)
    z = xp.asarray((real[:, None] + 1j * imag).astype(dtype))
    assert differences({"exp": lambda: xp.exp(z)}) == {}


@pytest.mark.parametrize("source", DTYPES)
def test_each_cast(device, xp, source):
    x = xp.asarray(sample(source, 0)).T
    calls = {target: lambda target=target: x.astype(target) for target in DTYPES}
    assert differences(calls) == {}


@pytest.mark.parametrize("dtype", ["i4", "f4", "f8", "c8"])
def test_powers_and_updates_in_place(device, xp, dtype):
    x, wide = xp.asarray(sample(dtype, 0)), xp.asarray(sample("f8", 1))

    def updated(statement):
        scope = {"a": x.copy(), "b": wide, "cp": xp}
        exec(statement, scope)
        return scope["a"]

    statements = [f"a = a ** {exponent}" for exponent in (2, 2.0, 0.5, -1, -1.0, 3, 0, 1.5)]
    statements += ["a **= 2", "a += b", "a[1:] -= a[:-1]", "a /= a.T", "a *= 1e300", "a //= 0"]
    statements += ["a[1:] = a[:-1] * 2 + 1", "a[...] = b * 3", "cp.add(a, 1, out=a.T)"]
    assert differences({each: lambda each=each: updated(each) for each in statements}) == {}


def expression(rng, depth):
    if not depth:
        return rng.choice(["a", "b", "c", "a.T", "b[0]"])
    x, y = expression(rng, depth - 1), expression(rng, rng.randrange(depth))
    operator = rng.choice("++--**/")
    return rng.choice(
        [f"({x} {operator} {y})"] * 6
        + [f"({x} {operator} 0.3)", f"(2 {operator} {x})", f"(-{x})", f"abs({x})", f"{x} ** 2"]
        + [f"cp.{rng.choice(['exp', 'sqrt', 'sin', 'log', 'tanh'])}({x})"] * 2
        + [f"cp.where({x} > 1, {y}, 0.5)", f"cp.maximum({x}, {y})", f"(abs({x}) % abs({y}))"]
    )


@pytest.mark.parametrize("seed", range(20))
def test_a_fused_statement_rounds_each_step(device, xp, seed):
    rng = random.Random(seed)
    dtypes = [["f4"] * 3, ["f8"] * 3, ["f4", "f8", "i4"], ["c8", "c8", "f4"], ["c16", "f8", "c8"]][
        seed % 5
    ]
    scope = {name: xp.asarray(sample(dtypes[at], [seed, at])) for at, name in enumerate("abc")}
    sources = [expression(rng, 4) for _ in range(4)]
    calls = {source: eval(f"lambda: {source}", scope | {"cp": xp}) for source in sources}
    assert differences(calls, passes=4) == {}
