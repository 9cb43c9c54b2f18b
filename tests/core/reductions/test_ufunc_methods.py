"""`reduce`, `accumulate` and `reduceat` of every ufunc that has them."""

from math import inf, nan

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import safearray as sa
from safearray import Kind
from tests import layouts
from tests.assertions import assert_clean, assert_values, report
from tests.core.reductions import reference
from tests.core.reductions.support import assert_outcome, whole_numbers, without_emulator

BINARY = sorted(
    {
        each
        for each in vars(np).values()
        if isinstance(each, np.ufunc) and (each.nin, each.nout, each.signature) == (2, 1, None)
    },
    key=str,
)
METHODS = {"reduce": (), "accumulate": (), "reduceat": ([0, 2, 1],)}


def compare_methods(device, ufunc, array):
    """Whether NumPy takes the array at all. Where it does not, safearray must not."""
    x, taken = sa.asarray(array, device=device), False
    for method, args in METHODS.items():
        try:
            expected = reference.numpy(getattr(ufunc, method), array, *args, axis=1)
        except TypeError:
            with pytest.raises(TypeError):
                getattr(ufunc, method)(x, *args, axis=1)
        else:
            taken = True
            if ufunc in (np.arctan2, np.ldexp, np.power):
                expected = step_by_step(ufunc, method, array.astype(expected.dtype), array)
            assert_clean(getattr(ufunc, method)(x, *args, axis=1), expected, ulps=16)
    return taken


def step_by_step(ufunc, method, first, rest):
    """With AVX-512, NumPy's own reductions by some ufuncs skip elements. Its calls are right."""
    running = [first[:, 0]]
    for column in rest.T[1:]:
        running.append(ufunc(running[-1], column).astype(first.dtype))
    last_segment = ufunc(first[:, 1], rest[:, 2]).astype(first.dtype)
    segments = [running[1], first[:, 2], last_segment]
    return (
        running[-1] if method == "reduce" else np.stack(segments if METHODS[method] else running, 1)
    )


@without_emulator
@pytest.mark.parametrize("ufunc", BINARY, ids=lambda ufunc: ufunc.__name__)
def test_every_ufunc_gives_numpy_s_result(device, ufunc):
    numbers = np.array([[7, 4, 2], [11, 6, 3]])
    arrays = [numbers.astype("f8"), numbers.astype("i4")]
    if device == "cpu" or ufunc.types[0] == "??->?":
        arrays.append(numbers > 0)
    assert sum(compare_methods(device, ufunc, array) for array in arrays)


@pytest.mark.parametrize(
    ("ufunc", "dtype"),
    [
        (np.gcd, "i2"),
        (np.fmax, "f2"),
        (np.logical_xor, "f8"),
        (np.ldexp, "i1"),
        (np.nextafter, "f2"),
    ],
)
def test_ufuncs_with_ways_of_their_own(device, ufunc, dtype):
    assert compare_methods(device, ufunc, np.array([[-6, 4, 0], [9, -3, 1]], dtype))


@pytest.mark.parametrize(
    ("ufunc", "values"),
    [
        (np.divide, np.array([1, 0, 1e-300, 1e300, inf, nan])),
        (np.floor_divide, np.array([-128, -1, 0, 5], "i1")),
        (np.power, np.array([-1, 0, 3], "i8")),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
@pytest.mark.parametrize("method", METHODS)
def test_each_step_follows_the_elementwise_rule(device, ufunc, values, method):
    rows = np.stack(np.meshgrid(values, values, values), -1).reshape(-1, 3)
    result = getattr(ufunc, method)(sa.asarray(rows, device=device), *METHODS[method], axis=1)
    assert_outcome(result, reference.chain(ufunc, method, rows, 1, *METHODS[method]))


@pytest.mark.parametrize("method", METHODS)
@layouts.seeded(8)
@given(data=st.data())
def test_order_is_kept_in_any_layout(device, method, data):
    shape = data.draw(st.lists(st.sampled_from([3, 4, 5]), min_size=1, max_size=3).map(tuple))
    view, axis = data.draw(layouts.views(shape, "f8")), data.draw(st.integers(0, len(shape) - 1))
    result = getattr(np.divide, method)(view.on(device), *METHODS[method], axis=axis)
    assert_outcome(
        result, reference.chain(np.divide, method, view.on_host(), axis, *METHODS[method])
    )


@pytest.mark.parametrize("on_device", [False, True])
def test_masked_steps_are_not_taken(device, on_device):
    rows = np.array([[0, 2, 4], [2, 0, 0], [0, 0, 0.0]])
    mask = np.array([[0, 1, 1], [1, 0, 1], [0, 0, 0]], bool)
    x, where = (sa.asarray(each, device=device) for each in (rows, mask))
    initial = sa.asarray(8, device=device) if on_device else 8
    expected = reference.chain(np.divide, "reduce", rows, 1, initial=8, where=mask)
    assert_outcome(np.divide.reduce(x, 1, initial=initial, where=where), expected)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((), {}),
        ((2, 3), {"axis": ()}),
        ((2, 3), {"axis": (), "initial": 2}),
        ((2, 3), {"axis": -1, "keepdims": True}),
        ((3,), {"axis": None}),
        ((0, 3), {"initial": 2}),
        ((3, 0), {}),
    ],
)
def test_unusual_shapes(device, shape, options):
    array = whole_numbers(shape)
    result = np.subtract.reduce(sa.asarray(array, device=device), **options)
    assert_clean(result, np.subtract.reduce(array, **options))


def test_float16_steps_run_in_float32(device):
    x = sa.asarray(np.array([6e4, -6e4, 0, 6e4, -6e4], "f2"), device=device)
    assert_clean(np.subtract.reduce(x[:4]), np.float16(6e4))
    assert report(np.subtract.reduce(x)) == [(Kind.OVERFLOW, "subtract.reduce", 1, ())]
    assert report(np.subtract.accumulate(x)) == [(Kind.OVERFLOW, "subtract.accumulate", 2, (1,))]


@pytest.mark.parametrize(("shape", "axis"), [((40,), 0), ((3, 9000), 1), ((2, 900, 5), 1)])
def test_a_nan_in_one_segment_does_not_reach_the_others(device, shape, axis):
    array = whole_numbers(shape, special=12, seed=2)
    indices = (np.array([1, 3, 3, 9, 20, 5, 6, 30]) * shape[axis] // 40).tolist()
    result = np.add.reduceat(sa.asarray(array, device=device), indices, axis)
    assert_outcome(result, reference.segment_sums(array, indices, axis))


@pytest.mark.parametrize(("ufunc", "good"), [(np.add, [3, 7, 2]), (np.subtract, [-1, -1, 2])])
@pytest.mark.parametrize(("dtype", "missing"), [("f8", nan), ("i8", 0)])
def test_a_bad_index_reads_as_missing(device, ufunc, good, dtype, missing):
    x = sa.asarray(np.array([1, 2, 3, 4], dtype), device=device)
    result = ufunc.reduceat(x, sa.asarray([0, 2, 4, 1, -1, 2**40], device=device))
    assert_values(result, [*good[:2], missing, good[2], missing, missing])
    assert report(result) == [(Kind.OUT_OF_BOUNDS, f"{ufunc.__name__}.reduceat", 3, (2,))]


@pytest.mark.parametrize("ufunc", [np.add, np.subtract])
@pytest.mark.parametrize("shape", [(0,), (2, 0)])
def test_a_bad_index_is_reported_when_there_is_nothing_to_read(device, ufunc, shape):
    result = ufunc.reduceat(sa.asarray(np.ones(shape), device=device), [2])
    assert_values(result, np.full((1, *shape[1:]), nan))
    assert [fault.kind for fault in result.errors] == [Kind.OUT_OF_BOUNDS]


def test_indices_may_be_strided_or_narrow_or_none(device):
    x = sa.asarray([1.0, 2, 3, 4], device=device)
    starts = sa.asarray([3, 9, 1, 9, 0], device=device)
    for indices in (starts[::-2], starts.astype("u1")[::-2], np.array([0, 1, 3]), (0, 1, 3)):
        assert_clean(np.add.reduceat(x, indices), [1, 5, 4])
    assert_clean(np.add.reduceat(x, []), np.ones(0))


@pytest.mark.parametrize("ufunc", [np.add, np.subtract])
def test_every_argument_s_history_reaches_the_result(device, ufunc):
    def ops(result):
        return {fault.op for fault in result.errors}

    zero = sa.asarray([0, 0], device=device)
    x, where, initial, indices = zero / 0, zero // 0 == 0, (zero % 0)[0], np.fmod(zero, 0)
    assert ops(ufunc.reduce(x, where=where, initial=initial)) == {
        "divide",
        "floor_divide",
        "remainder",
    }
    assert ops(ufunc.accumulate(x)) == {"divide"}
    assert ops(ufunc.reduceat(x, indices)) == {"divide", "fmod"}


@pytest.mark.parametrize("ufunc", [np.add, np.subtract])
@pytest.mark.parametrize("method", METHODS)
def test_out_takes_part_in_choosing_the_dtype(device, ufunc, method):
    array = np.array([[1, 2.0**-30, 2.0**-31]], "f4")
    shape = getattr(ufunc, method)(array, *METHODS[method], axis=1).shape
    expected = getattr(ufunc, method)(array.astype("f8"), *METHODS[method], axis=1)
    x, out = sa.asarray(array, device=device), sa.asarray(np.zeros(shape), device=device)
    assert getattr(ufunc, method)(x, *METHODS[method], axis=1, out=out) is out
    assert_clean(out, expected)


def test_nothing_waits_for_the_device(emulator):
    x = sa.asarray(whole_numbers((2, 3)), device="cuda")
    start = sa.asarray(1.0, device="cuda")
    for ufunc in (np.add, np.subtract):
        ufunc.reduce(x, 1, initial=start), ufunc.accumulate(x, 1), ufunc.reduceat(x, [0, 2], 1)
    assert emulator.waits == 0


BAD_CALLS = {
    "two axes in order": lambda x: np.subtract.reduce(x, None),
    "nothing to start from": lambda x: np.subtract.reduce(x[:0]),
    "a mask and no start": lambda x: np.subtract.reduce(x, where=x > 0),
    "no start on request": lambda x: np.add.reduce(x[:0], initial=None),
    "an array to start from": lambda x: np.subtract.reduce(x, initial=x[0]),
    "accumulating a scalar": lambda x: np.add.accumulate(x[0, 0, ...]),
    "accumulating two axes": lambda x: np.subtract.accumulate(x, None),
    "a missing axis": lambda x: np.add.reduceat(x, [0], 2),
    "float indices": lambda x: np.add.reduceat(x, x[0]),
    "indices of two axes": lambda x: np.add.reduceat(x, [[0]]),
    "one index": lambda x: np.add.reduceat(x, 0),
    "the wrong out": lambda x: np.add.accumulate(x, out=x[0, :2]),
}


@pytest.mark.parametrize("call", BAD_CALLS.values(), ids=BAD_CALLS)
def test_bad_input_raises_what_numpy_raises(device, call):
    array = whole_numbers((2, 3))
    with pytest.raises((TypeError, ValueError)) as raised:
        call(array.copy())
    x = sa.asarray(array.copy(), device=device)
    with pytest.raises(raised.type):
        call(x)
    assert_clean(x, array)


def test_a_masked_element_s_cast_is_not_checked(device):
    x, where = sa.asarray([nan, 2, inf], device=device), [False, True, True]
    result = np.subtract.reduce(x, dtype="i8", initial=1, where=where)
    assert report(result) == [(Kind.INVALID, "cast", 1, (2,))]
