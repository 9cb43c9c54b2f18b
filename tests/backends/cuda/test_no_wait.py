"""Operations return before the device has run them, and their status is not lost for it."""

import gc
import pickle
from pathlib import Path

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from safearray._backends.cuda.pages import SLOTS, DevicePage
from tests.assertions import report
from tests.backends.cuda.support import always_waits, keep_busy, on_cuda, on_gpu


def work(x, index):
    y = np.add(np.sqrt(x / 0), [1.0, 2.0, 3.0])
    y[index] = x[index]
    y[[0, 1]] = 1e300
    y[y > 0] = 2
    y[1:] += y[0]
    np.add.at(y, index, 1.0)
    np.divide(y, 2, out=y, where=x > 0)
    y = sa.check_numerics(y.astype("float16"))
    x.copy().clear_errors()
    return y * sa.all_finite(y)


def inputs():
    return sa.asarray([1, 0, -1], "float32", device="cuda"), sa.asarray([2, 3], device="cuda")


def test_nothing_waits_on_the_emulated_device(emulator):
    x, index = inputs()
    with emulator.hold_events():
        results = [work(x, index) for _ in range(SLOTS // 4)]
    assert emulator.waits == 0
    assert Kind.OUT_OF_BOUNDS in results[-1].errors
    assert emulator.waits > 0
    assert report(results[0]) == report(results[-1])


@on_gpu
def test_operations_return_while_a_long_kernel_runs(device, xp):
    x, index = inputs()
    expected = report(work(x, index))
    for _ in range(40):  # loads the kernels and fills CuPy's pools
        work(x, index)
    finished = keep_busy(xp, seconds=3)
    results = [work(x, index) for _ in range(30)]
    assert not finished.done
    assert report(results[-1]) == report(results[0]) == expected
    assert finished.done


@on_cuda
def test_work_runs_on_the_current_stream(device, xp):
    with xp.cuda.Stream(non_blocking=True):
        y = sa.asarray([1.0, 0.0], device=device) / 0
    with xp.cuda.Stream(non_blocking=True):
        assert y.errors.kinds == Kind.DIVIDE_BY_ZERO | Kind.INVALID


@on_gpu
def test_reading_errors_waits_for_the_stream_that_made_them(device, xp):
    x = sa.asarray([1.0], device=device)
    assert (x / 0).errors
    with xp.cuda.Stream(non_blocking=True):
        assert (x / 0).errors  # the stream's first memory comes from the driver, which may wait
        finished = keep_busy(xp, seconds=0.3)
        y = x / 0
    assert not finished.done
    assert report(y) == [(Kind.DIVIDE_BY_ZERO, "divide", 1, (0,))]


@on_gpu
def test_the_gate_tells_a_call_that_waits(device, xp):
    x = sa.asarray([1.0], device=device)
    assert always_waits(xp, lambda: x.tolist) and not always_waits(xp, lambda: x.copy)


def test_a_long_chain_holds_few_pages(emulator):
    def pages():
        gc.collect()
        return sum(isinstance(each, DevicePage) for each in gc.get_objects())

    before, x = pages(), sa.asarray([1.0, 0.0], device="cuda") / 0
    for _ in range(8 * SLOTS):
        x = x / 1
    assert pages() <= before + 3
    assert x.errors.kinds == Kind.DIVIDE_BY_ZERO | Kind.INVALID


WAITS = {
    "x.errors": "Reading `.errors`",
    "sa.errors([x])": "`sa.errors`",
    "sa.summarize(x)": "`summarize`",
    "repr(x)": "printing",
    "pickle.dumps(x)": "pickling",
    "bool(x[0] > 0)": "`if x > 0:`",
    "x[: index[0]]": "slice bound",
    "x[x > 0]": "`x[mask]`",
    "np.sqrt(x, out=x.unwrap())": "writes into a plain array",
    "sa.check_numerics({'plain': x.unwrap()})": "plain array in a container",
    "sa.strict(np.sqrt)(x)": "under `strict`",
    "np.errstate(all='raise')(np.sqrt)(x)": '`"raise"`',
    "x.to_device('cpu')": "`to_device`",
}
if np.lib.NumpyVersion(np.__version__) >= "2.4.0":
    WAITS["x.astype('f8', casting='same_value')"] = "same_value"


@pytest.mark.parametrize("code", WAITS)
def test_what_the_manual_says_waits_does(emulator, code):
    limits = (Path(__file__).parents[3] / "docs" / "limits.md").read_text(encoding="utf-8")
    assert WAITS[code] in limits.partition("## What waits")[2].partition("\n## ")[0]
    x, index = sa.sqrt(sa.ones(3, "float32", device="cuda")), inputs()[1]
    with emulator.hold_events():
        eval(code, {"np": np, "sa": sa, "pickle": pickle, "x": x, "index": index})
    assert emulator.waits > 0
