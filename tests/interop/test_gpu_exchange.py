"""Sharing GPU memory with PyTorch and JAX."""

import os

import numpy as np
import pytest

import safearray as sa
from tests.assertions import assert_clean
from tests.backends.cuda.support import keep_busy, on_cuda, on_gpu

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX would take most of the GPU


def address(x):
    return x.unwrap().data.ptr


def filled_late(cupy, device):
    """Ones, which the current stream writes only after a while."""
    x = sa.zeros(1024, "float32", device=device)
    x += 0  # compiles the kernel
    cupy.cuda.get_current_stream().synchronize()
    keep_busy(cupy, 0.5)
    x += 1
    return x


def test_a_cpu_array_has_no_cuda_array_interface():
    assert not hasattr(sa.zeros(2, device="cpu"), "__cuda_array_interface__")


@on_cuda
def test_the_interface_describes_the_view_and_names_the_current_stream(device, xp):
    x = sa.zeros(6, device=device)
    with xp.cuda.Stream() as stream:
        interface = x[1::2].__cuda_array_interface__
    assert interface["data"][0] == address(x) + 8
    assert (interface["shape"], interface["strides"]) == ((3,), (16,))
    assert interface["stream"] == stream.ptr
    xp.asarray(x)[0] = 9
    assert_clean(x[:2], [9, 0])


def test_the_interface_does_not_wait(emulator):
    x = sa.ones(2, device="cuda") / 0
    before = emulator.waits
    assert x.__cuda_array_interface__["shape"] == (2,)
    assert emulator.waits == before


@on_gpu
@pytest.mark.parametrize("share", ["as_tensor", "from_dlpack"])
def test_pytorch_shares_our_memory(device, share):
    torch, x = pytest.importorskip("torch"), sa.zeros(3, device=device)
    tensor = torch.from_dlpack(x) if share == "from_dlpack" else torch.as_tensor(x, device="cuda")
    assert tensor.data_ptr() == address(x)
    tensor[1] = 9
    torch.cuda.synchronize()
    assert_clean(x, [0, 9, 0])


@on_gpu
def test_pytorchs_stream_waits_for_ours(device, xp):
    torch = pytest.importorskip("torch")
    with torch.cuda.stream(torch.cuda.Stream()), xp.cuda.Stream(non_blocking=True):
        assert torch.from_dlpack(filled_late(xp, device)).cpu().numpy().all()


@on_gpu
def test_our_stream_waits_for_pytorchs(device, xp):
    torch = pytest.importorskip("torch")
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        tensor = torch.zeros(4, device="cuda").add_(0)
        with xp.cuda.Stream(non_blocking=True):
            assert_clean(sa.from_dlpack(tensor) * 2, [0] * 4)  # compiles the kernel
            torch.cuda._sleep(750_000_000)
            x = sa.from_dlpack(tensor.add_(1))
            assert address(x) == tensor.data_ptr()
            assert_clean(x * 2, [2] * 4)
    stream.synchronize()


@on_gpu
def test_jax_shares_memory_both_ways_and_waits(device, xp):
    jnp = pytest.importorskip("jax.numpy")
    theirs = jnp.arange(4.0)
    assert address(sa.from_dlpack(theirs)) == theirs.unsafe_buffer_pointer()
    assert_clean(sa.from_dlpack(theirs), [0, 1, 2, 3])
    with xp.cuda.Stream(non_blocking=True):
        x = filled_late(xp, device)
        shared = jnp.from_dlpack(x)
    assert shared.unsafe_buffer_pointer() == address(x)
    assert np.asarray(shared).all()
