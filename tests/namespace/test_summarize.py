"""`summarize` against a count made element by element."""

import cmath
import tracemalloc

import numpy as np
import pytest

import safearray as sa
from safearray import Summary
from tests.samples import DTYPES, special_values

ON_THE_EMULATOR = ("bool", "int64", "uint64", "float16", "float32", "complex64")


def by_hand(array):
    values = (array.astype(float) if array.dtype.name == "bfloat16" else array).ravel().tolist()
    parts = [(v.real, v.imag) if type(v) is complex else (v,) for v in values]
    finite = [part for each in parts if all(map(cmath.isfinite, each)) for part in each]
    return Summary(
        size=len(values),
        nan=sum(map(cmath.isnan, values)),
        posinf=sum(np.inf in each for each in parts),
        neginf=sum(-np.inf in each for each in parts),
        zeros=values.count(0),
        min=min(finite, default=None),
        max=max(finite, default=None),
    )


@pytest.mark.parametrize(
    ("dtype", "device"),
    [
        pytest.param(dtype, device, id=f"{dtype}-{device}")
        for dtype in DTYPES
        for device in ("cpu", "emulated", "gpu")
        if device != "emulated" or dtype.name in ON_THE_EMULATOR
    ],
    indirect=["device"],
)
def test_special_values(dtype, device):
    values = special_values(dtype)
    for size in (len(values), 70_001):  # the second takes several blocks on either backend
        array = np.resize(values, size)
        assert sa.summarize(sa.asarray(array, device=device)) == by_hand(array)


def test_extremes_in_different_blocks(device):
    array = np.ones(100_003, np.float32)
    array[[0, 40_000, 70_000, 70_001, -1]] = 7, np.nan, -1e-42, -np.inf, 0
    assert sa.summarize(sa.asarray(array, device=device)) == by_hand(array)


def test_a_strided_view(device):
    array = np.arange(120, dtype=np.float32).reshape(4, 5, 6) - 30
    array[1] = np.inf
    view = sa.asarray(array, device=device)[1:, ::-2, 1::2].T
    assert sa.summarize(view) == by_hand(array[1:, ::-2, 1::2])


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([], Summary(0)),
        (np.zeros((3, 0)), Summary(0)),
        ([np.nan, np.inf, np.inf], Summary(3, nan=1, posinf=2)),
        (2.5, Summary(1, min=2.5, max=2.5)),
    ],
)
def test_few_or_no_finite_values(values, expected, device):
    assert sa.summarize(sa.asarray(values, "float32", device=device)) == expected


def test_plain_input_and_python_numbers():
    summary = sa.summarize(np.array([2**63 - 1, 0], ">i8"))
    assert summary == sa.summarize([2**63 - 1, 0]) == Summary(2, zeros=1, min=0, max=2**63 - 1)
    assert {type(each) for each in (summary.nan, summary.zeros, summary.max)} == {int}


def test_it_leaves_the_register_alone(device):
    y = sa.asarray([1, 0], "float32", device=device) / 0
    with sa.strict(), sa.watch() as w:
        assert sa.summarize(y) == Summary(2, nan=1, posinf=1)
    assert not w.errors
    with pytest.warns(sa.NumericsWarning):
        y.tolist()


def test_a_small_array_takes_one_kernel_and_one_wait(emulator):
    sa.summarize(sa.asarray(np.ones(1000, np.float32), device="cuda"))
    assert (emulator.launches, emulator.waits) == (1, 1)


def test_the_cpu_makes_no_copy():
    array = np.full(1 << 21, np.nan)
    tracemalloc.start()
    summary, (_, peak) = sa.summarize(array), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert summary.nan == array.size
    assert peak < array.size // 2
