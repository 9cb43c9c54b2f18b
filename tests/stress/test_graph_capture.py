"""A graph that CuPy itself captures could record no fault, so that is refused."""

import contextlib

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from tests.assertions import assert_values, host, report
from tests.backends.cuda.support import on_cuda, on_gpu
from tests.stress.support import in_threads

BY_ZERO = (Kind.DIVIDE_BY_ZERO, "divide", 1, (1,))


@contextlib.contextmanager
def capturing(stream):
    with stream:
        stream.begin_capture()
        try:
            yield
        finally:
            stream.end_capture()  # raises if anything has spoilt the capture


def operands(xp, size=2):
    x = sa.asarray(np.resize(np.float32([3e38, 0]), size), device="cuda")
    index = sa.asarray([0, size], "int32", device="cuda")
    xp.cuda.Device().synchronize()
    return x, index


# Each makes a fault.
OPERATIONS = {
    "eager": lambda x, i: x / x,
    "in place": lambda x, i: x.__itruediv__(x),
    "fused": sa.fuse(lambda x, i: x / x + x),
    "reduction": lambda x, i: np.sum(np.broadcast_to(x, (2, x.size))),
    "scan": lambda x, i: sa.check_numerics(x * x),
    "gather": lambda x, i: x[i],
    "scatter": lambda x, i: np.add.at(x, i, np.float32(1)) or x,
}
LIBRARY_CALLS = {
    "matmul": lambda x, i: x[:, None] @ x[None],
    "fft": lambda x, i: np.fft.fft(np.repeat(x, 2)),
    "inv": lambda x, i: np.linalg.inv(np.diag(x)),
}


@on_cuda
@pytest.mark.parametrize("name", OPERATIONS)
def test_capture_is_refused_for_new_and_repeated_calls(device, xp, name):
    operate, stream = OPERATIONS[name], xp.cuda.Stream(non_blocking=True)
    size = 1234 + list(OPERATIONS).index(name)  # which no plan has been made for
    for _ in range(3):
        x, index = operands(xp, size)
        before = host(x)
        with capturing(stream), pytest.raises(RuntimeError, match=r"with safearray\.capture"):
            operate(x, index)
        assert_values(x, before)
        assert not x.errors
        with stream:
            assert operate(x, index).errors


@on_gpu
@pytest.mark.parametrize("name", LIBRARY_CALLS)
def test_capture_is_refused_for_library_calls(device, xp, name):
    """CuPy itself refuses some, before safearray's check can."""
    operate, stream = LIBRARY_CALLS[name], xp.cuda.Stream(non_blocking=True)
    x, index = operands(xp)
    with stream:
        expected = report(operate(x, index))
    with capturing(stream), pytest.raises(RuntimeError, match="captur"):
        operate(x, index)
    with stream:
        assert report(operate(x, index)) == expected != []


@on_cuda
def test_pending_faults_survive_a_capture_on_their_stream(device, xp):
    (x, _), (captured, other) = operands(xp), (xp.cuda.Stream(non_blocking=True) for _ in range(2))

    def work(stream):
        with stream:
            return x[:1] / x

    assert report(work(other)) == [BY_ZERO]
    (y,) = in_threads(lambda _: work(captured))  # the thread ends, so its page is due for a copy
    with capturing(captured):
        with pytest.raises(RuntimeError, match="captur"):
            report(y)
        (z,) = in_threads(lambda _: work(other))
    assert report(y) == report(z) == [BY_ZERO]


@on_gpu
def test_replays_of_plain_cupy_code_can_be_checked(device, xp):
    x, stream = xp.ones(2), xp.cuda.Stream()
    y = 1 / x
    with stream:
        stream.begin_capture()
        xp.divide(1, x, out=y)
        graph = stream.end_capture()
        for value, faults in [(0, [(Kind.INF_FOUND, "check_numerics", 1, (1,))]), (1, [])]:
            x[1] = value
            graph.launch(stream)
            assert report(sa.check_numerics(y)) == faults
