"""Under `deterministic`, a GPU's scatters give the CPU's bits and faults."""

import sys

import numpy as np
import pytest

import safearray as sa
from tests.assertions import host
from tests.backends.cuda.support import always_waits, on_cuda
from tests.emulator import monitor

rng = np.random.default_rng(0)


def wide(*shape, dtype="f4"):
    """Of many magnitudes, so that the order of a sum shows."""
    return (rng.normal(size=shape) * 10.0 ** rng.integers(-6, 6, shape)).astype(dtype)


def outcome(device, function, *arrays):
    arrays = [sa.asarray(x, device=device, copy=True) for x in arrays]
    with sa.deterministic():
        result = function(*arrays)
    result = arrays[0] if result is None else result
    values = host(result)
    values = np.where(values != values, np.nan, values) if values.dtype.kind == "f" else values
    faults = [
        (f.kind, f.op, f.count, f.index, repr(f.operands), f.axis_size) for f in result.errors
    ]
    return values.dtype, values.tobytes(), faults


def assert_as_on_the_cpu(function, *arrays):
    expected = outcome("cpu", function, *arrays)
    assert outcome("cuda", function, *arrays) == expected
    return expected


@on_cuda
@pytest.mark.parametrize(("cells", "updates"), [(1, 200), (3, 32), (7, 700), (300, 700), (5, 1)])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_sums_come_in_numpys_order(device, dtype, cells, updates):
    target, values = wide(cells, dtype=dtype), wide(updates, dtype=dtype)
    index = rng.integers(-cells, cells, updates)
    found = assert_as_on_the_cpu(np.add.at, target, index, values)[1]
    np.add.at(target, index, values)
    assert found == target.tobytes()


KEYS = {
    "rows": (lambda i, j: i, (9, 4, 3, 2)),
    "middle": (lambda i, j: (slice(None), i), (5, 9, 4, 2)),
    "two": (lambda i, j: (slice(None, None, -2), i, j), (3, 9, 4)),
    "apart": (lambda i, j: (i, slice(None), j), (9, 4, 3)),
}


@on_cuda
@pytest.mark.parametrize("name", KEYS)
def test_any_index_and_layout(device, name):
    key, shape = KEYS[name]
    i, j = rng.integers(0, 3, (4, 9)).T, rng.integers(0, 2, 4)
    arrays = np.asfortranarray(wide(5, 3, 2)), i, j, wide(*shape[::-1]).T
    assert_as_on_the_cpu(lambda x, i, j, v: np.subtract.at(x, key(i, j), v), *arrays)


@on_cuda
def test_the_last_assignment_wins(device):
    index = rng.integers(0, 5, 300)
    assert_as_on_the_cpu(sa.SafeArray.__setitem__, wide(6), index, wide(300, dtype="f8") * 1e36)


@on_cuda
@pytest.mark.parametrize(
    ("ufunc", "target", "values"),
    [
        (np.add, np.zeros(4, "f4"), np.float32([3e38, -3e38, 2e38, -np.inf, 1e-45])),
        (np.divide, np.ones(4), np.float64([0, 2, 1e-200, 3, np.nan])),
        (np.floor_divide, np.full(4, 2**30, "i4"), np.int32([1, 2, 1, 0, -1])),
        (np.add, np.zeros(4, "i8"), np.int64([1, 2**62, 3, -4, 5])),
    ],
)
def test_faults_are_the_cpus(device, ufunc, target, values):
    index = rng.integers(-5, 5, 150)
    assert assert_as_on_the_cpu(ufunc.at, target, index, rng.choice(values, 150))[2]


@on_cuda
@pytest.mark.parametrize("specials", [[], [3e38, 3e38, np.nan, np.inf, -np.inf] * 3])
@pytest.mark.parametrize(
    "function",
    [
        lambda a, w: np.bincount((a * 9).astype(int), w),
        lambda a, w: np.histogram(a, 9, (0.1, 1), weights=w)[0],
        lambda a, w: np.histogram(a, [0.1, 0.2, 0.7, 0.8], weights=w)[0],
        lambda a, w: np.histogram2d(a, 1 - a, 3, [(0, 1), (0, 1)], weights=w)[0],
    ],
)
def test_weighted_counts(device, function, specials):
    weights = np.concatenate([wide(400), np.float32(specials)])
    assert_as_on_the_cpu(function, rng.random(weights.size), weights)


@pytest.mark.parametrize("device", ["gpu"], indirect=True)
def test_large_ones_on_every_run(device):
    a, w = rng.random(300_000), wide(300_000)
    for _ in range(3):
        assert_as_on_the_cpu(lambda a, w: np.histogram(a, 50, weights=w)[0], a, w)
        assert_as_on_the_cpu(np.add.at, wide(999), (a * 999).astype(int), w)


@on_cuda
def test_nothing_waits_and_it_can_be_captured(device, xp):
    arrays = wide(3), rng.integers(0, 3, 99), wide(99)
    x, index, values = (sa.asarray(each, device=device) for each in arrays)
    waits = monitor.waits
    add = sa.deterministic(sa.fuse(lambda x: np.add.at(x, index, values * 2)))
    add(x)
    assert monitor.waits == waits
    sa.capture(add, x)()
    for _ in range(2):
        np.add.at(arrays[0], arrays[1], arrays[2] * 2)
    assert host(x).tobytes() == arrays[0].tobytes()
    assert xp is not sys.modules.get("cupy") or not always_waits(xp, lambda: lambda: add(x))


@on_cuda
def test_layout_and_wider_updates_change_nothing(device):
    index, values = np.array([[0, 1], [1, 0]]), np.array([[1.0, 2], [3, 4]])
    assert_as_on_the_cpu(sa.SafeArray.__setitem__, np.zeros(2), index.T, values.T)
    values = np.array([-2.8999999999999997e38, 1.9e38, 2.5e38])
    assert_as_on_the_cpu(np.add.at, np.zeros(1, "f4"), np.zeros(3, int), values)
