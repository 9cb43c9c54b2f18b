"""SafeArrays as chunks under Dask's threaded scheduler."""

import inspect
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from tests.assertions import assert_clean, assert_values, host
from tests.backends.cuda.support import require

da = require("dask.array")
require("distributed")
sizeof = require("dask.sizeof").sizeof
tokenize = require("dask.base").tokenize

VALUES = np.random.default_rng(0).random((6, 6)) + 1
# The zeros are in chunks (0, 1), (1, 0) and (2, 1), of three by two.
DIVISORS = np.ones((6, 6))
DIVISORS[[1, 2, 4, 5], [5, 1, 3, 3]] = 0
ZEROS = [((0, 1), 1, (1, 2)), ((1, 0), 1, (0, 1)), ((2, 1), 2, (0, 0))]


def chunked(values, device, chunks=(2, 3)):
    return sa.dask.wrap(da.from_array(values, chunks), device=device)


def quotient(device):
    return chunked(VALUES, device) / chunked(DIVISORS, device)


def places(errors):
    return [(fault.chunk, fault.count, fault.index) for fault in errors]


def with_history(values, device):
    """Finite values with a fault behind them."""
    return sa.asarray(values, device=device) + np.isnan(sa.ones(1, device=device) / 0)


def test_wrapping_is_lazy_and_copies_nothing(device, xp):
    chunks = []

    def make():
        chunks.append(xp.ones(3))
        return chunks[-1]

    source = da.from_delayed(require("dask").delayed(make)(), (3,), meta=xp.ones(0))
    x = sa.dask.wrap(source)
    assert (x.chunks, x.dtype, chunks) == (source.chunks, source.dtype, [])
    assert "chunktype=safearray.SafeArray" in repr(x)
    assert x.to_delayed()[0].compute().unwrap() is chunks[0]


def test_wrapping_again_keeps_the_history(device):
    moved = sa.dask.wrap(sa.dask.wrap(quotient(device)), device="cpu").compute()
    assert (moved.device, places(moved.errors)) == ("cpu", ZEROS)


def test_a_scalar_chunk_stays_where_it_is(emulator):
    with sa.default_device("cuda"):
        assert sa.dask.wrap(da.ones(4, chunks=2).sum()).compute().device == "cpu"


@pytest.mark.parametrize(
    ("array", "device", "error", "words"),
    [
        (VALUES, None, TypeError, "expected a Dask array, got ndarray"),
        (da.from_array(np.array(["a"])), None, TypeError, "U1"),
        (da.ma.masked_equal(da.ones(2), 1), None, TypeError, "masked"),
        (da.ones(2), "gpu", ValueError, "device must be"),
    ],
    ids=["not Dask's", "text", "masked", "device"],
)
def test_wrap_refuses_bad_input_at_once(array, device, error, words):
    with pytest.raises(error, match=words):
        sa.dask.wrap(array, device=device)


def test_compute_gives_the_values_and_every_chunks_faults(device):
    result = quotient(device).compute()
    assert_values(result, np.where(DIVISORS, VALUES, np.inf))
    assert result.device.startswith(device)
    assert places(result.errors) == ZEROS
    assert {(f.kind, f.op, f.shape) for f in result.errors} == {
        (Kind.DIVIDE_BY_ZERO, "divide", (2, 3))
    }


@pytest.mark.parametrize(
    "later",
    [da.sum, lambda x: x.mean(axis=0), lambda x: x.rechunk((6, 1)), lambda x: x[x > 0]],
    ids=["sum", "mean", "rechunk", "mask"],
)
def test_faults_keep_their_chunks_behind_later_steps(device, later):
    assert places(later(quotient(device)).compute().errors) == ZEROS
    assert places(sa.errors(later(quotient(device)))) == ZEROS


@pytest.mark.parametrize(
    "later", [da.transpose, lambda x: x + da.ones((2, 6, 6), chunks=(1, 2, 3))]
)
def test_errors_numbers_chunks_as_the_faulty_step_does(later):
    assert places(sa.errors(later(quotient("cpu")))) == ZEROS


@pytest.mark.parametrize("scheduler", ["threads", "sync"])
def test_a_chunk_is_that_of_the_faulty_step_not_of_the_source(scheduler):
    result = (1 / chunked(DIVISORS, "cpu")[2:, :3]).compute(scheduler=scheduler)
    assert places(result.errors) == [((0, 0), 1, (0, 1))]


def test_only_the_chunks_that_are_used_count():
    assert places(sa.errors(quotient("cpu")[4:])) == ZEROS[2:]
    assert not sa.errors(quotient("cpu")[:2, :3])


def test_errors_looks_into_holders_and_computes_shared_work_once():
    calls = []

    def count(block):
        calls.append(block.shape)
        return block

    x = quotient("cpu")
    x = x.map_blocks(count, meta=x._meta)
    eager = np.sqrt(sa.asarray([-1.0]))
    errors = sa.errors({"a": x, "b": [x.sum(), eager], "plain": da.ones(3)})
    assert places(errors) == [(None, 1, (0,)), *ZEROS]
    assert len(calls) == x.npartitions


def test_chunks_come_in_index_order_whichever_ran_first():
    x = 1 / chunked(np.zeros(70), "cpu", 1)
    backwards = [block.compute(scheduler="sync") for block in x.to_delayed()[::-1]]
    errors = np.concatenate(backwards).errors
    assert [fault.chunk for fault in errors] == [(i,) for i in range(64)]
    assert errors.truncated


def test_steps_before_and_after_the_chunks_keep_their_places():
    before = da.from_array(np.log(sa.asarray([1.0, 1.0, 0.0, 0.0])), 2)
    after = (da.exp(1000 - before) - 2 * before).sum().compute() * 0
    assert [(fault.op, fault.chunk) for fault in after.errors] == [
        ("log", None),
        ("exp", (0,)),
        ("multiply", None),
    ]


def test_a_fault_in_the_last_step_of_a_reduction_follows_its_causes():
    total = (chunked(np.array([1.0, -1.0]), "cpu", 1) / 0).sum().compute()
    assert [(fault.kind, fault.chunk) for fault in total.errors] == [
        (Kind.DIVIDE_BY_ZERO, (0,)),
        (Kind.DIVIDE_BY_ZERO, (1,)),
        (Kind.INVALID, ()),
    ]


def invert(block):
    return 1 / block


def test_a_fault_in_a_mapped_function_names_its_line(device):
    errors = sa.errors(chunked(DIVISORS, device).map_blocks(invert))
    assert places(errors) == ZEROS
    assert {(f.filename, f.lineno) for f in errors} == {
        (__file__, invert.__code__.co_firstlineno + 1)
    }


def assigned(x):
    x = x.copy()
    x[1:3, 2] = 5
    x[x > 1.9] = 0
    return x


EVERYWHERE = {
    "mean": lambda x: x.mean(),
    "std": lambda x: x.std(axis=1, ddof=1),
    "percentile": lambda x: da.percentile(x.ravel(), [20, 50]),
    "concatenate": lambda x: da.concatenate([x, x.T.rechunk(x.chunks)]),
}
ON_THE_CPU = {
    "max": lambda x: x.max(axis=0),
    "argmin": lambda x: x.argmin(axis=1),
    "nanvar": lambda x: da.nanvar(x, axis=0),
    "median": lambda x: da.median(x, axis=0),
    "cumsum": lambda x: x.cumsum(axis=0),
    "matmul": lambda x: x @ x,
    "einsum": lambda x: da.einsum("ij,jk", x, x),
    "take": lambda x: x[[4, 0, 2]],
    "vindex": lambda x: x.vindex[[0, 4], [1, 5]],
    "assignment": assigned,
    "overlap": lambda x: x.map_overlap(lambda block: np.roll(block, 1, 0), 1, boundary="reflect"),
    "histogram": lambda x: da.histogram(x, 4, (1, 2))[0],
    "unique": lambda x: da.unique(x.round(1)),
    "topk": lambda x: da.topk(x, 2),
    "svd": lambda x: da.linalg.svd(x.rechunk((3, 6)))[1],
    "fft": lambda x: da.fft.rfft(x.rechunk((3, 6))),
    "plain operands": lambda x: VALUES * x + da.ones((6, 6), chunks=3),
}


def assert_like_plain_chunks(function, device):
    source = with_history(VALUES, device)
    with sa.strict():
        result = function(da.from_array(source, 3)).compute()
    expected = function(da.from_array(VALUES, 3)).compute()
    np.testing.assert_allclose(host(result), expected, rtol=1e-10, atol=1e-12, strict=True)
    assert (result.device, result.errors) == (source.device, source.errors)


@pytest.mark.parametrize("name", EVERYWHERE)
def test_functions_that_use_dasks_dispatch_tables(device, name):
    assert_like_plain_chunks(EVERYWHERE[name], device)


@pytest.mark.parametrize("name", ON_THE_CPU)
def test_functions_keep_values_and_history(name):
    assert_like_plain_chunks(ON_THE_CPU[name], "cpu")


def test_a_safearray_is_an_operand(device):
    x, zeros = chunked(VALUES, device), sa.zeros(6, device=device)
    assert sa.errors(x / zeros).kinds == Kind.DIVIDE_BY_ZERO
    assert_clean((zeros / x).compute(), np.zeros((6, 6)))


def test_values_that_leave_dask_warn():
    with pytest.warns(sa.NumericsWarning, match="of chunk") as caught:
        np.asarray(quotient("cpu"))
    assert len(caught) == len(ZEROS)
    with pytest.raises(sa.NumericsWarning, match="of chunk"):
        quotient("cpu").store(np.empty((6, 6)))


def test_controls_reach_the_threads():
    with sa.watch() as watch:
        quotient("cpu").compute()
    assert places(watch.errors) == ZEROS
    with sa.ignore():
        assert not sa.errors(quotient("cpu"))
    with sa.strict(), pytest.raises(sa.NumericsError, match=r"of chunk \(1, 0\)"):
        quotient("cpu")[2:4].compute()


def test_the_size_is_that_of_the_data(device):
    x = sa.zeros(10**6, device=device)
    assert 0 <= sizeof(x) - 8_000_000 < 200
    assert 0 <= sizeof(np.broadcast_to(x[:100], (1000, 100))) - 800 < 200


def test_tokens_tell_values_and_histories_apart(device):
    def made(values=VALUES, **options):
        return sa.asarray(values, device=device, **options)

    faulty = with_history(VALUES, device)
    assert_values(faulty, VALUES)
    different = [made(), faulty, made().T, made(VALUES + 1), made().ravel(), VALUES]
    different += [made(np.zeros(2, dtype)) for dtype in (np.float16, ml_dtypes.bfloat16)]
    different += [made()[0, 0], made(VALUES[0, 0])]
    tokens = [tokenize(x, ensure_deterministic=True) for x in different]
    assert len(set(tokens)) == len(different)
    assert faulty.errors  # reading them changes nothing
    assert tokens[:2] == [tokenize(made(copy=True)), tokenize(faulty.copy())]


def faulty_on_nothing(block, axis=None, keepdims=False):
    """Clean on the real data. On zeros or an empty array it faults, and exports the fault."""
    total = block.sum(axis=axis, keepdims=keepdims) / block.sum()
    callers.update(frame.function for frame in inspect.stack(0))
    total.tolist()
    return total


callers = set()
INFERRING = {
    "apply_infer_dtype": lambda x: x.map_blocks(faulty_on_nothing, 0, True),
    "compute_meta": lambda x: x.map_blocks(faulty_on_nothing, 0, True, dtype=float),
    "partial_reduce": lambda x: da.reduction(x, np.sum, faulty_on_nothing, dtype=float),
}


@pytest.mark.parametrize("caller", INFERRING)
def test_inference_neither_raises_nor_warns_nor_reaches_a_watch(device, caller):
    x = chunked(VALUES, device)
    callers.clear()
    with sa.strict(), sa.watch() as watch:
        lazy = INFERRING[caller](x)
    with np.errstate(all="raise"):
        INFERRING[caller](x)
    assert caller in callers
    assert isinstance(lazy._meta, sa.SafeArray)  # Dask falls back to NumPy's if the call raises
    assert not watch.errors
    assert not lazy.compute().errors


def test_casting_the_stand_in_for_a_result_is_inference_too():
    with sa.watch() as watch:
        da.utils.meta_from_array(sa.asarray(np.nan), dtype=int)
    assert not watch.errors


def test_only_dasks_own_functions_count_as_inference():
    def compute_meta(block):
        return 1 / block

    with sa.strict():
        with pytest.raises(sa.NumericsError):
            compute_meta(sa.zeros(1))
        assert chunked(VALUES, "cpu").map_blocks(compute_meta).dtype == float


FIRST_CONTACTS = """
import os, traceback
import numpy as np
{imports}
import distributed  # once, rather than in each child

plain, safe = da.ones(4, chunks=2), sa.zeros(4)
for first in [
    "plain / safe", "safe / plain", "np.divide(plain, safe)", "np.matmul(plain, safe)",
    "np.concatenate([plain, safe])", "da.percentile(plain.map_blocks(sa.asarray), 50)",
]:
    if not os.fork():  # so that each is the first in its process
        try:
            print(type(eval(first).compute(scheduler="sync")).__name__, flush=True)
        except Exception:
            traceback.print_exc()
        os._exit(0)
    os.wait()
"""


@pytest.mark.parametrize("step", [1, -1], ids=["safearray first", "Dask first"])
def test_no_call_is_needed_to_register(step):
    imports = "\n".join(["import safearray as sa", "import dask.array as da"][::step])
    command = [sys.executable, "-c", FIRST_CONTACTS.format(imports=imports)]
    printed = subprocess.check_output(command, cwd=Path(sa.__file__).parents[1], text=True)
    assert printed.split() == ["SafeArray"] * 6
