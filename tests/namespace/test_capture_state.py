"""A replay does what another call would, or `capture` refuses and changes nothing."""

import functools
import gc
from types import SimpleNamespace

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from tests.assertions import assert_values, host
from tests.backends.cuda.support import on_cuda, on_gpu

REPLACES, KEEPS = "replaces an array that it reads", "keeps an array that it makes"
# Bodies of a function, which has these names from `scope_of`.
CARRIED = {
    "running total": ("d['total'] += x.sum()", REPLACES),
    "attribute": ("o.w = o.w - x", REPLACES),
    "slot": ("s.w = s.w - x", REPLACES),
    "global": ("global g; g = g + x", REPLACES),
    "closure": ("advance()", REPLACES),
    "item": ("items[0] = items[0] * 2", REPLACES),
    "in a tuple": ("o.pair = o.pair[0] + x, o.pair[1]", REPLACES),
    "swap": ("o.w[...] = o.v + 1; o.v, o.w = o.w, o.v", REPLACES),
    "swap of views": ("o.head[...] = o.tail + 1; o.head, o.tail = o.tail, o.head", REPLACES),
    "plain": ("o.plain = o.plain + 1", REPLACES),
    "new plain": ("d['new'] = o.plain + 1", "makes a CuPy array and keeps it"),
    "cache": ("return x * d.setdefault('scale', np.ones_like(x) * 3)", KEEPS),
    "first use": ("o.m = np.zeros_like(x) if o.m is None else o.m; o.m += x; return o.m", KEEPS),
    "growing list": ("items.append(x * 2)", KEEPS),
}
PRELUDE = """
def counter(total):
    def advance():
        nonlocal total
        total = total + x
    return advance
advance = counter(x * 0)
"""


class Slotted:
    __slots__ = ("w",)


def scope_of(device, xp, body):
    def new():
        return sa.asarray([1.0, 4.0], device=device)

    whole, slotted = sa.ones(4, device=device), Slotted()
    slotted.w = new()
    held = SimpleNamespace(v=new(), w=new(), m=None, pair=(new(), new()), plain=xp.ones(2))
    held.head, held.tail = whole[:2], whole[2:]
    scope = {"np": np, "x": new(), "g": new(), "o": held, "s": slotted, "items": [new()]}
    scope["d"] = {"total": new().sum()}
    exec(f"{PRELUDE}def f(x):\n    {body}", scope)
    return scope


def state_of(scope):
    held = [*vars(scope["o"]).values(), *scope["d"].values(), *scope["items"]]
    held += [scope["g"], scope["s"].w, scope["advance"].__closure__[0].cell_contents]
    return [(id(x), repr(x)) for x in held]


@on_cuda
@pytest.mark.parametrize("name", CARRIED)
def test_state_that_is_not_updated_in_place_is_refused_and_restored(device, xp, name):
    body, reason = CARRIED[name]
    scope = scope_of(device, xp, body)
    before = state_of(scope)
    with pytest.raises(RuntimeError, match=f"cannot capture the function: it {reason}"):
        sa.capture(scope["f"], scope["x"])
    assert state_of(scope) == before


@on_cuda
@pytest.mark.parametrize("name", ["cache", "first use"])
def test_a_call_beforehand_makes_it_capturable(device, xp, name):
    eager, captured = (scope_of(device, xp, CARRIED[name][0]) for _ in range(2))
    for scope in eager, captured:
        scope["f"](scope["x"])
    step = sa.capture(captured["f"], captured["x"])
    for _ in range(3):
        assert_values(step(), host(eager["f"](eager["x"])))


@on_cuda
def test_a_capture_that_fails_restores_the_variables(device, xp):
    scope = scope_of(device, xp, "o.w = o.w + 1; d['new'] = x * 2; float(x[0])")
    before = state_of(scope)
    with pytest.raises(RuntimeError, match="cannot capture"):
        sa.capture(scope["f"], scope["x"])
    assert state_of(scope) == before


def test_outputs_may_be_left_in_variables_that_were_unset(device):
    x, log = sa.ones(2, device=device), SimpleNamespace()
    out: object

    def function():
        nonlocal out
        out = x + 1
        log.saved = x, out * 2

    step = sa.capture(function)
    for value in 1, 5:
        x.fill(value)
        step()
        assert_values(out, np.full(2, value + 1.0))
        assert_values(log.saved[1], np.full(2, 2 * value + 2.0))


@on_cuda
def test_an_output_cannot_be_read_before_the_first_replay(device):
    x, log = sa.ones(2, device=device), {}
    first = sa.capture(lambda: log.update(y=x + 1))
    second = sa.capture(lambda: log["y"] * 2)
    for use in second, log["y"].tolist, lambda: log["y"][1:] + 1, lambda: log["y"].errors:
        with pytest.raises(RuntimeError, match="only once that step has been replayed"):
            use()
    first()
    assert_values(second(), np.full(2, 4.0))


@on_cuda
def test_nor_can_one_in_a_cache_that_we_cannot_see_into(device):
    x = sa.ones(2, device=device)
    scale = functools.cache(lambda: x * 3)
    with pytest.raises(RuntimeError, match=KEEPS):
        sa.capture(lambda x: x * scale(), x)
    with pytest.raises(RuntimeError, match=r"was made during safearray\.capture"):
        x * scale()


HOST_USES = [
    *("np.add(x, rate, out=x)", "x * rates[1, ...]", "np.clip(x, 0, rate)", "x.fill(rate)"),
    *("x * (rate / 2)", "x * globals()['rate']"),
    *("x[0] = rate", "np.where(x > 0, rate, x)", "x.sum(initial=rate)", "np.full_like(x, rate)"),
    *("x[place]", "x[place:]", "x.take(place)", "np.roll(x, place)", "x.var(ddof=place)"),
]


@on_cuda
@pytest.mark.parametrize("use", HOST_USES)
def test_a_host_array_that_could_change_is_refused(device, use):
    scope = {"np": np, "rate": np.array(1.0), "rates": np.ones(2), "place": np.array(1)}
    exec(f"def f(x):\n    {use}", scope)
    with pytest.raises(RuntimeError, match=r"array on the host|copies from the host"):
        sa.capture(scope["f"], sa.ones(2, device=device))


@on_cuda
def test_one_that_cannot_change_is_a_constant(device):
    fixed = np.array(3.0)
    fixed.flags.writeable = False
    step = sa.capture(lambda x: x * np.array(2.0) + fixed, sa.ones(2, device=device))
    assert_values(step(), np.full(2, 5.0))


@on_cuda
def test_a_watch_that_the_function_opens_sees_each_replay(device):
    x, watch = sa.ones(2, device=device), sa.watch()

    def function(x):
        np.log(x)
        with watch:
            1 / x

    step = sa.capture(function, x)
    step()
    assert not watch.errors
    x[0] = 0
    step()
    assert [fault.op for fault in watch.errors] == ["divide"]


def test_has_faults_heeds_an_ignore_around_the_replay(device):
    step = sa.capture(lambda x: sa.has_faults(1 / x), sa.zeros(1, device=device))
    for ignored, answer in [("overflow", True), (Kind.DIVIDE_BY_ZERO, False), ("invalid", True)]:
        with sa.ignore(ignored):
            assert bool(step()) is answer
    assert step()
    if device != "cpu":
        with sa.ignore(op="divide"), pytest.raises(RuntimeError, match="inside the captured"):
            step()


@on_cuda
@pytest.mark.parametrize("size", [0, 16])
def test_a_graph_keeps_its_fft_plans_whatever_the_cache_holds(device, xp, size):
    cache = xp.fft.config.get_plan_cache()
    hosts = [np.arange(n) % 5 + 0j for n in (1021, *range(30, 50))]
    arrays, before = [sa.asarray(x, device=device) for x in hosts], cache.get_size()
    try:
        cache.set_size(size)
        step = sa.capture(lambda xs: [np.fft.fft(x) for x in xs], arrays)
        assert cache.get_size() == size and len(list(cache)) <= size
        cache.set_size(0)
    finally:
        cache.set_size(before)
    gc.collect()
    for result, x in zip(step(), hosts, strict=True):
        np.testing.assert_allclose(host(result), np.fft.fft(x), atol=1e-9)


@on_gpu
def test_a_capture_makes_way_for_cupys_fft_plans(device):
    x = sa.asarray(np.arange(37.0 * 1031).reshape(37, 1031) % 7, device=device)
    step = sa.capture(lambda: np.fft.irfft2(np.fft.rfft2(x + 1) * 2, x.shape) - 2)
    x += 1
    np.testing.assert_allclose(host(step()), 2 * host(x), atol=1e-9)


@on_cuda
def test_swapping_two_empty_arrays_is_refused(device):
    state = {"a": sa.zeros(0, device=device), "b": sa.zeros(0, device=device)}

    def step():
        state["a"][...] = state["a"] + state["b"]
        state["a"], state["b"] = state["b"], state["a"]

    with pytest.raises(RuntimeError, match="replaces an array"):
        sa.capture(step)
