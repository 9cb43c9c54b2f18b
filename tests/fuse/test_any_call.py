"""What cannot be deferred computes what it needs, and errors are those of the eager run."""

import math

import numpy as np
import pytest

import safearray as sa
from tests.assertions import assert_clean, report
from tests.fuse.support import assert_fused_equals_eager

X = np.array([1.0, -2.0, 3.0])

CALLS = {
    "if": lambda x: x / 0 if (x * 2).sum() > 0 else -x,
    "math": lambda x: x * math.sqrt((x * x).max()),
    "function": lambda x: np.sort(np.log(x + 2)) * 2,
    "composed": lambda x: np.nan_to_num(np.sinc(x)) * np.isclose(x, 1) / np.size(x),
    "matmul": lambda x: (x + 1) @ (1 / (x - 1)) + 1,
    "accumulate": lambda x: np.add.accumulate(x * 5e307) / 2,
    "keyword": lambda x: np.add(x[:, None] * x, 1, order="F"),
    "where of one": lambda x: np.where(x + 2),
    "method": lambda x: (x * 2).cumsum() + 1,
    "mask": lambda x: (1 / (x - 1))[x > 0] + 1,
    "indices": lambda x: (x * 2)[(x * 2).astype("int64")] + 1,
    "element": lambda x: (y := x * 2).__setitem__(0, 7) or (y, y[1] + y),
    "assignment": lambda x: (y := x * 2, x.__setitem__(0, 7), y + x)[2],
    "view of a step": lambda x: (y := x * 2)[1:].__imul__(y[:-1]) + y[:2],
    "part as target": lambda x: (z := x * 1j, np.add(x, 1, out=z.real), z)[2],
    "part of an update": lambda x: (z := x * 1j).imag + np.exp(z, out=z),
    "after at": lambda x: np.add.at(x, [0], (x * 2)[:1]) or x + 1,
    "mask in at": lambda x: np.add.at(x, x > 0, 1),
    "many steps": lambda x: sum(x for _ in range(1300)),
}


@pytest.mark.filterwarnings("ignore::safearray.NumericsWarning")
@pytest.mark.parametrize("function", CALLS.values(), ids=CALLS)
def test_any_call_works(device, function):
    assert_fused_equals_eager(device, function, X)


ERRORS = {
    "truth": lambda x: max(x * 2, 0),
    "scalar": lambda x: math.sqrt(x * 2),
    "shapes": lambda x: x * 2 + x[:2],
    "shape of out": lambda x: np.sum(x * 2, out=x),
    "dtype": lambda x: (x * 2) << 1,
    "cast": lambda x: np.add(x * 1j, 1, out=x),
    "axis": lambda x: (x * 2).sum(axis=1),
    "empty": lambda x: (x[:0] * 2).max(),
    "arguments": lambda x: np.var(x, ddof=1, correction=1),
    "mask of a reduction": lambda x: np.sum(x, where=x),
    "mask of a ufunc": lambda x: np.exp(x, x, where=x),
    "the user's own": lambda x: (x * 2, {}["key"]),
}


@pytest.mark.parametrize("function", ERRORS.values(), ids=ERRORS)
def test_an_error_leaves_the_arrays_as_in_the_eager_run(device, function):
    def body(x, y, kept):
        y /= x - 1
        kept.append(y * 2)
        function(x)
        y += 1

    def outcome(run):
        x, y = (sa.asarray(X, device=device, copy=True) for _ in range(2))
        kept = []
        with pytest.raises((TypeError, ValueError, KeyError)) as caught:
            run(x, y, kept)
        error = caught.type, str(caught.value).strip()
        return error, [(repr(a), report(a)) for a in (x, y, *kept)]

    assert outcome(sa.fuse(body)) == outcome(body)


def test_updates_before_a_read_only_argument_are_made():
    def function(a, b):
        a += 1
        b += 1

    a, b = sa.asarray([1.0]), sa.asarray(np.broadcast_to(1.0, 2))
    with pytest.raises(ValueError, match="read-only"):
        sa.fuse(function)(a, b)
    assert_clean(a, [2])


def test_a_write_through_unwrap_is_not_seen_by_earlier_steps(device):
    def function(x):
        before = x * 2
        raw = x.unwrap()
        between = x * 3
        raw[0] = 7
        return before, between, x + 0

    assert_fused_equals_eager(device, function, X)


@pytest.mark.parametrize("call", [lambda: sa.fuse("name"), lambda: sa.fuse(kernel_name=3)])
def test_the_decorator_checks_its_arguments(call):
    with pytest.raises(TypeError, match="kernel_name"):
        call()
