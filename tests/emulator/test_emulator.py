"""The emulator catches the mistakes that other tests count on it to catch."""

import ctypes

import numpy as np
import pytest

from tests.emulator import cupy, load_platform

KERNEL = """
struct Args { char* data; int64 mistake; };
extern "C" __global__ void kernel(const Args args) {
  if (args.mistake == 1 && threadIdx.x == 5) return;
  if (args.mistake == 2) *(Vector<16>*)(args.data + 4) = *(Vector<16>*)args.data;
  if (args.mistake == 3) args.data[64] = 0;
  __syncthreads();
  args.data[threadIdx.x] = __shfl_xor_sync(WHOLE_WARP, threadIdx.x, 1);
}
"""


def launch(array, mistake):
    runtime = load_platform().open(0)
    argument = np.array([array.data.ptr, mistake])
    table = ctypes.c_void_p(argument.ctypes.data)
    function = runtime.load(KERNEL, "kernel")
    runtime.launch(function.ptr, 1, 1, 1, 64, 1, 1, 0, 0, ctypes.addressof(table), 0)


@pytest.mark.parametrize(("mistake", "message"), [(1, "deadlock"), (2, "misaligned")])
def test_a_broken_kernel_fails_and_the_next_one_runs(emulator, mistake, message):
    x = cupy.empty(64, np.int8)
    with pytest.raises(RuntimeError, match=message):
        launch(x, mistake)
    launch(x, 0)
    assert x.tolist() == [thread ^ 1 for thread in range(64)]


def test_a_write_past_the_end_is_noticed(emulator, monkeypatch):
    x, complaints = cupy.empty(64, np.int8), []
    monkeypatch.setattr("sys.unraisablehook", lambda error: complaints.append(str(error.exc_value)))
    launch(x, 3)
    del x
    assert "outside an allocation" in complaints[0]


def test_only_reading_values_waits(emulator):
    x = cupy.asarray([[3.0, 0.0], [1.0, 2.0]])
    total = cupy.linalg.inv(cupy.sort(x, axis=0) @ x.T / 0).sum()
    assert (type(total), total.shape, emulator.waits) == (cupy.ndarray, (), 0)
    for waits, read in enumerate([total.item, x.get, x.nonzero, lambda: x[x > 0]], 1):
        read()
        assert emulator.waits == waits


def test_a_held_copy_arrives_with_its_event(emulator):
    x, out = cupy.ones(2), np.zeros(2)
    with emulator.hold_events():
        x.get(out=out, blocking=False)
        event = cupy.cuda.get_current_stream().record()
        assert (event.done, out.tolist()) == (False, [0, 0])
    assert (event.done, out.tolist()) == (True, [1, 1])


def test_views_share_memory_and_copies_do_not(emulator):
    x = cupy.zeros((2, 3), np.complex64)
    for view in (x[1, 2], x[::-1], x.T, x.imag, cupy.broadcast_to(x, (2, 2, 3)), x[:0]):
        assert view.base is x and view.data.mem is x.data.mem
    for copy in (x[[1]], x.copy(), np.concatenate([x, x]), cupy.fft.fft(x), x + 1):
        assert copy.data.mem is not x.data.mem and copy.data.ptr % 512 == 0
    x[1, 2].imag[...] = 5
    assert x.sum().item() == 5j


def test_memory_stays_on_its_device(emulator):
    x = cupy.ones(2)
    for mix in (np.asarray, lambda x: x + np.ones(2), lambda x: cupy.concatenate([x, np.ones(2)])):
        with pytest.raises(TypeError):
            mix(x)
    with cupy.cuda.Device(1):
        assert (x[1:].device.id, cupy.asarray(x).device.id) == (0, 1)
        with pytest.raises(ValueError, match="current device"):
            x + 1
