"""Memory that others made: pinned, misaligned, or known only by its interface."""

import importlib

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from tests.assertions import assert_clean
from tests.backends.cuda.support import keep_busy, on_cuda, on_gpu


@on_gpu
@pytest.mark.parametrize("upload", [sa.asarray, lambda x, device: sa.asarray(x).to_device(device)])
def test_an_upload_has_read_pinned_memory_when_it_returns(device, xp, upload):
    batch = importlib.import_module("cupyx").zeros_pinned(1 << 16, "float32")
    upload(batch, device=device)
    keep_busy(xp, seconds=0.2)
    x = upload(batch[1:], device=device)
    batch[:] = 1
    assert not x.get().any()


@on_cuda
@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[1:].view("complex64"),
        lambda x: x.reshape(3, 3)[:, :2].view("float64"),
        lambda x: x.view("uint8")[1:5].view("int32"),
    ],
    ids=["start", "stride", "bytes"],
)
def test_a_misaligned_view_is_refused(device, xp, view):
    plain = xp.ones(9, "float32")
    with pytest.raises(ValueError, match="not aligned"):
        view(sa.asarray(plain))
    with pytest.raises(ValueError, match="not aligned"):
        sa.ones(1, device=device) * view(plain)
    assert_clean(sa.asarray(plain)[1:].copy().view("complex64") * 2, np.complex64([2 + 2j] * 4))


class Foreign:
    def __init__(self, array, **changes):
        self._array = array
        self.__cuda_array_interface__ = array.__cuda_array_interface__ | changes


@on_cuda
def test_an_array_that_offers_only_the_interface_is_adopted(device, xp):
    plain = xp.arange(4.0)
    x = sa.asarray(Foreign(plain))
    x += 1
    assert plain.tolist() == [1, 2, 3, 4] and x.device == "cuda:0"
    assert Kind.DIVIDE_BY_ZERO in (x / Foreign(plain - 1)).errors
    assert (x == Foreign(plain)).tolist() == [True] * 4
    assert Kind.INVALID in sa.sqrt(Foreign(-plain)).errors


def test_an_array_that_copies_itself_to_the_host_does_so_once():
    copies = []

    class Obliging:
        __cuda_array_interface__ = None

        def __array__(self, dtype=None, copy=None):
            copies.append(np.arange(2.0))
            return copies[-1]

    assert_clean(sa.asarray(Obliging()), [0, 1])
    assert len(copies) == 1


@on_cuda
def test_read_only_memory_is_copied(device, xp):
    plain = xp.zeros(2)
    sa.asarray(Foreign(plain, data=(plain.data.ptr, True)))[:] = 1
    assert not plain.any()


def test_it_stays_on_its_own_gpu(emulator):
    assert sa.asarray(Foreign(sa.ones(2, device="cuda:1").unwrap())).device == "cuda:1"


@on_gpu
def test_its_stream_is_obeyed(device, xp):
    plain = xp.zeros(4)
    assert_clean(sa.asarray(plain) + 1, [1] * 4)
    plain += 0
    with xp.cuda.Stream(non_blocking=True) as stream:
        keep_busy(xp, seconds=0.2)
        plain += 1
    assert_clean(sa.asarray(Foreign(plain, stream=stream.ptr)) + 1, [2] * 4)
