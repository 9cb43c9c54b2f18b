"""The body runs at every call, so its result is never stale and its side effects happen."""

import collections
import dataclasses
import enum
import functools
import gc
import math
import pickle
import types
import weakref

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from safearray._backends.cuda import codegen
from safearray._core.defer import schedules
from tests.assertions import assert_clean, report

RATE = 2.0


def test_sizes_and_scalar_values_reuse_the_plan(device, monkeypatch):
    planned, plan = [], schedules.plan_stages
    monkeypatch.setattr(
        schedules, "plan_stages", lambda *a, **k: planned.append(None) or plan(*a, **k)
    )
    fused = sa.fuse(lambda a, b, rate: a * (1 - rate) / b + np.sqrt(rate))
    fused.clear_cache()
    for size, rate in [(3, 0.0), (700, 0.25), (5, 4.0)]:
        a = sa.asarray(np.ones(size), device=device)
        assert_clean(fused(a, a + 1, rate=rate), np.full(size, (1 - rate) / 2 + rate**0.5))
    assert len(planned) == 1
    fused(a.astype("float32"), a, rate=1.0)
    assert len(planned) == 2
    fused.clear_cache()
    fused(a, a + 1, rate=1.0)
    assert len(planned) == 3


def test_new_sizes_and_values_compile_nothing(emulator, monkeypatch):
    sources, render, offset = [], codegen.render, 0.0
    monkeypatch.setattr(codegen, "render", lambda k: sources.append(render(k)) or sources[-1])
    fused = sa.fuse(lambda a, s: a / math.sqrt(s) + offset, kernel_name='"); evil(); //')
    for size, offset in [(3, 1.5), (1000, 2.5)]:
        assert_clean(
            fused(sa.asarray(np.ones(size), device="cuda"), offset**2), [1 / offset + offset] * size
        )
    assert len(sources) == 1
    assert "evil" not in sources[0]
    assert "lambda" not in sources[0]


def test_branches_and_loops_on_scalars(device):
    def function(x, n, flag=False):
        for _ in range(n):
            x = x * 2 if n > 2 or flag else x + 1
        return x**n if isinstance(n, int) else None

    fused, x = sa.fuse(function), np.array([1.0, 3.0])
    for n, flag in [(1, False), (2, False), (3, False), (1, True), (2, False), (0, False)]:
        assert_clean(fused(sa.asarray(x, device=device), n, flag), function(x, n, flag), ulps=4)


def test_a_shape_that_is_read(device):
    fused = sa.fuse(lambda x: x.sum() / len(x))
    for size in (2, 4):
        assert_clean(fused(sa.full(size, 3.0, device=device)), 3)


def test_sizes_that_happened_to_be_equal(device):
    fused = sa.fuse(lambda a, b: (1 / a, 1 / b))
    for sizes in [(3, 3), (3, 4), (1, 4)]:
        results = fused(*(sa.zeros(size, device=device) for size in sizes))
        assert [report(x) for x in results] == [
            [(Kind.DIVIDE_BY_ZERO, "divide", size, (0,))] for size in sizes
        ]


def test_a_changed_global_or_closure_variable(monkeypatch):
    offset = 1

    def helper(x):
        return x * RATE

    fused, x = sa.fuse(lambda x: helper(x) + offset), sa.asarray([1.0])
    assert_clean(fused(x), [3])
    offset = 2
    assert_clean(fused(x), [4])
    monkeypatch.setitem(globals(), "RATE", 5.0)
    assert_clean(fused(x), [7])


class Base:
    def __call__(self, x):
        return x * self.rate

    def __getitem__(self, name):
        return self.table[name][0]

    def step(self, x):
        return x * self.rate


class Config(Base):
    def __init__(self):
        self.rate, self.inner, self.table = 1.0, types.SimpleNamespace(rate=1.0), {"rate": [1.0]}
        self.layers = collections.ChainMap({"recent": collections.deque([1.0])})

    def step(self, x):
        return super().step(x)

    @property
    def doubled(self):
        return self.rate * 2.0

    def apply(self, x):
        return x * self.rate


@dataclasses.dataclass
class Fields:
    rate: float


def set_all(config, rate):
    config.rate = config.inner.rate = config.table["rate"][0] = rate
    config.layers["recent"][0] = rate


READS = {
    "attribute": lambda config, x: x * config.rate,
    "nested": lambda config, x: x * config.inner.rate,
    "item": lambda config, x: x * config.table["rate"][0],
    "property": lambda config, x: x * config.doubled / 2,
    "method": lambda config, x: config.apply(x),
    "inherited call": lambda config, x: config(x),
    "own getitem": lambda config, x: x * config["rate"],
    "super": lambda config, x: config.step(x),
    "collections": lambda config, x: x * config.layers["recent"][0],
    "fields": lambda config, x: x * dataclasses.asdict(Fields(config.rate))["rate"],
    "getattr": lambda config, x: x * getattr(config, "rate"),  # noqa: B009
}


@pytest.mark.parametrize("read", READS.values(), ids=READS)
@pytest.mark.parametrize("reach", ["closure", "argument", "partial"])
def test_a_changed_attribute(read, reach):
    config, x = Config(), sa.asarray([1.0])
    fused = sa.fuse(
        {
            "closure": lambda x: read(config, x),
            "argument": read,
            "partial": functools.partial(read, config),
        }[reach]
    )
    for rate in (1.0, 1.0, 3.0, 3.0):
        set_all(config, rate)
        assert_clean(fused(config, x) if reach == "argument" else fused(x), [rate])


@pytest.mark.parametrize("plain", [True, False])
def test_an_array_in_the_closure_is_read_at_every_call(device, xp, plain):
    weights = xp.asarray(np.ones(2)) if plain else sa.ones(2, device=device)
    fused, x = sa.fuse(lambda x: x * weights + 2 * weights), sa.ones(2, device=device)
    assert_clean(fused(x), [3, 3])
    weights[1] = 2
    assert_clean(fused(x), [3, 6])


@sa.fuse
def halve(x):
    return x / 2


def test_a_fused_function_pickles_as_a_function_does():
    assert pickle.loads(pickle.dumps(halve)) is halve
    assert_clean(pickle.loads(pickle.dumps(sa.fuse(np.sqrt)))(sa.asarray([4.0])), [2])


def test_stores_into_a_dict_a_list_and_an_object(device):
    @sa.fuse
    def step(state, recent, owner, g):
        state.update(v=state["v"] + g)
        recent.append(g / 0)
        owner.last = g * 2

    g = sa.ones(2, device=device)
    state, recent, owner = {"v": g + 0}, [], Config()
    step(state, recent, owner, g)
    assert_clean(state["v"], [2, 2])
    assert_clean(owner.last, [2, 2])
    assert report(recent[0]) == [(Kind.DIVIDE_BY_ZERO, "divide", 2, (0,))]


def test_a_dict_of_plain_arrays_stays_the_callers_own(device, xp):
    kept = xp.asarray(np.ones(2))
    state = {"v": kept, "m": kept}
    sa.fuse(lambda s: s.update(v=s["v"] / 0))(state)
    assert state["m"] is kept
    assert Kind.DIVIDE_BY_ZERO in state["v"].errors


def test_a_counter_advances(device):
    @sa.fuse
    def step(optimiser, g):
        optimiser.t += 1
        return g / optimiser.t

    optimiser, g = types.SimpleNamespace(t=0), sa.ones(2, device=device)
    assert [float(step(optimiser, g)[0]) for _ in range(4)] == [1, 1 / 2, 1 / 3, 1 / 4]


def test_an_attribute_that_appears():
    settings = types.SimpleNamespace()
    scaled = sa.fuse(lambda x: x * getattr(settings, "gain", 1.0))
    assert_clean(scaled(sa.ones(1)), [1])
    settings.gain = 5.0
    assert_clean(scaled(sa.ones(1)), [5])


def test_a_scalars_exception_can_be_caught():
    @sa.fuse
    def scaled(x, n):
        try:
            k = 1 / n
        except ZeroDivisionError:
            k = 0.0
        return x * k

    assert [scaled(sa.ones(1), n).tolist() for n in (2, 0)] == [[0.5], [0]]


def test_an_int_enum(device):
    level = enum.IntEnum("level", "LOW HIGH")
    assert_clean(sa.fuse(lambda x, k: x * k)(sa.ones(1, device=device), level.HIGH), [2])


def test_no_argument_is_kept_alive(device):
    scaled = sa.fuse(lambda x, config: x * config.rate + 1)
    config, x = Config(), sa.ones(2, device=device)
    scaled(x, config)
    alive = [weakref.ref(config), weakref.ref(x), weakref.ref(x.unwrap())]
    del config, x
    gc.collect()
    assert [each() for each in alive] == [None] * 3


def test_an_array_that_is_kept_is_an_ordinary_one(device):
    kept = []
    sa.fuse(lambda x: kept.extend([x, x * 2]))(sa.ones(1, device=device))
    assert_clean(kept[0] + kept[1], [3])


def test_the_imaginary_part_of_a_real_array_keeps_its_history(device):
    assert sa.fuse(lambda x: x.imag + 1)(sa.ones(2, device=device) / 0).errors
