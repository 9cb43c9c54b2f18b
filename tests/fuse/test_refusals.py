"""What cannot be traced raises an error that names the line and a remedy, and changes nothing."""

import math

import numpy as np
import pytest

import safearray as sa
from tests.assertions import assert_clean

ELSEWHERE = np.zeros(3)

REFUSED = {
    "if": (lambda x: x if x.sum() > 0 else -x, TypeError, "np.where"),
    "max": (lambda x: max(x, 0), TypeError, "np.where"),
    "math": (lambda x: math.sqrt(x), TypeError, "values"),
    "asarray": (lambda x: np.asarray(x), TypeError, "values"),
    "function": (lambda x: np.sort(x), TypeError, "sort.*outside"),
    "matmul": (lambda x: x @ x, TypeError, "matmul.*outside"),
    "accumulate": (lambda x: np.add.accumulate(x), TypeError, "add.accumulate.*outside"),
    "keyword": (lambda x: np.add(x, 1, order="F"), TypeError, "order"),
    "where of one": (lambda x: np.where(x), TypeError, "where"),
    "method": (lambda x: x.cumsum(), AttributeError, "cumsum.*outside"),
    "index": (lambda x: x[x > 0], TypeError, "indices.*outside"),
    "assignment": (lambda x: x.__setitem__(0, 1), TypeError, "np.where"),
    "other target": (lambda x: np.add(x, 1, out=ELSEWHERE), TypeError, "not an argument"),
    "part as target": (lambda x: np.add(x, 1, out=(x * 1j).real), TypeError, "part.*copy"),
    "stale part": (lambda x: (z := x * 1j).imag + np.exp(z, out=z), TypeError, "part.*copy"),
    "after at": (lambda x: np.add.at(x, [0], 1) or x + 1, TypeError, "last"),
    "mask in at": (lambda x: np.add.at(x, x > 0, 1), TypeError, "integer"),
    "shapes": (lambda x: x + np.ones(2), ValueError, "broadcast"),
    "shape of out": (lambda x: np.sum(x, out=x), ValueError, "another shape"),
    "too long": (lambda x: sum(x for _ in range(1001)), ValueError, "1000 steps.*split"),
}


@pytest.mark.parametrize(("function", "error", "words"), REFUSED.values(), ids=REFUSED)
def test_refusal(device, function, error, words):
    x = sa.asarray([1.0, 2.0, 3.0], device=device)
    with pytest.raises(
        error, match=f"test_refusals.py:{function.__code__.co_firstlineno}:.*{words}"
    ):
        sa.fuse(function)(x)
    assert_clean(x, [1, 2, 3])


def test_an_update_before_the_refusal_is_not_made(device):
    def function(x):
        x /= 0
        return np.sort(x)

    x = sa.asarray([1.0], device=device)
    with pytest.raises(TypeError):
        sa.fuse(function)(x)
    assert_clean(x, [1])


@pytest.mark.parametrize(
    "function", [lambda x: np.sum(x, where=x), lambda x: np.exp(x, x, where=x)]
)
def test_a_mask_must_be_boolean(function):
    with pytest.raises(TypeError, match="where must have dtype bool"):
        sa.fuse(function)(sa.ones(2))


def test_a_read_only_argument_stops_every_update():
    def function(a, b):
        a += 1
        b += 1

    a, b = sa.asarray([1.0]), sa.asarray(np.broadcast_to(1.0, 2))
    with pytest.raises(ValueError, match="read-only"):
        sa.fuse(function)(a, b)
    assert_clean(a, [1])


def test_an_array_kept_from_a_trace_is_refused():
    kept = []
    sa.fuse(lambda x: kept.append(x))(sa.asarray([1.0]))
    with pytest.raises(TypeError, match="return it"):
        kept[0] + 1


@pytest.mark.parametrize("call", [lambda: sa.fuse("name"), lambda: sa.fuse(kernel_name=3)])
def test_the_decorator_checks_its_arguments(call):
    with pytest.raises(TypeError, match="kernel_name"):
        call()
