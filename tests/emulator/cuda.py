"""Stands in for `cupy.cuda`."""

import contextlib
import ctypes
import itertools
import os
import threading
from types import SimpleNamespace

from tests.emulator.compiler import scheduler

_DEVICES = 2
_PROCESSORS = 2  # so few that small arrays already take several blocks
_handles = itertools.count(0x1000, 0x10)


class Monitor:
    """What tests can watch and control."""

    def __init__(self):
        self.waits = 0  # how often the host would have waited for a GPU
        self.launches = 0
        self.has_full_cache = True
        self.algorithm = None  # that cuBLAS was last asked for
        self.orderings = []  # each a stream, and one that was made to follow it
        self._holding = False
        self._held = []

    @contextlib.contextmanager
    def hold_events(self):
        """Keep new events and copies to the host in flight, unless their stream is waited for."""
        self._holding = True
        try:
            yield
        finally:
            self._holding = False
            self._release(None)

    def enqueue(self, stream, action):
        if self._holding:
            self._held.append((stream, action))
        else:
            action()

    def wait(self, stream=None):
        _refuse_capture()
        self.waits += 1
        self._release(stream)

    def _release(self, stream):
        held, self._held = self._held, []
        for owner, action in held:
            if stream is None or owner.ptr == stream.ptr:
                action()
            else:
                self._held.append((owner, action))


monitor = Monitor()


class _PerThread(threading.local):
    def __init__(self):
        self.device = 0
        self.outer_devices = []
        self.streams = [[Stream.null] for _ in range(_DEVICES)]


class CUDARuntimeError(RuntimeError):
    pass


class CUDADriverError(RuntimeError):
    pass


def _set_device(index):
    if index not in range(_DEVICES):
        raise CUDARuntimeError("cudaErrorInvalidDevice: invalid device ordinal")
    _thread.device = index


class Device:
    compute_capability = "90"
    mem_info = 1 << 30, 1 << 30

    def __init__(self, device=None):
        self.id = _thread.device if device is None else int(device)

    @property
    def attributes(self):
        with self:
            return {"MultiProcessorCount": _PROCESSORS}

    def __enter__(self):
        outer = _thread.device
        _set_device(self.id)
        _thread.outer_devices.append(outer)
        return self

    def __exit__(self, *exception):
        _set_device(_thread.outer_devices.pop())

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return isinstance(other, Device) and self.id == other.id

    def __repr__(self):
        return f"<CUDA Device {self.id}>"

    def use(self):
        _set_device(self.id)
        return self

    def synchronize(self):
        monitor.wait()


class Event:
    def __init__(self, block=False, disable_timing=False, interprocess=False):
        self.done, self._stream = True, None

    def record(self, stream=None):
        self.done, self._stream = False, stream or get_current_stream()
        self._stream.require_current_device()
        monitor.enqueue(self._stream, lambda: setattr(self, "done", True))

    def synchronize(self):
        monitor.wait(self._stream)


class Graph:
    """Like CUDA's, it keeps no kernel's memory alive."""

    def __init__(self):
        self.actions, self.undoings = [], []

    def launch(self, stream=None):
        launches = monitor.launches
        for action in self.actions:
            action()
        monitor.launches = launches + 1


def recorded(action):
    """Whether the current stream is capturing, and so has kept the action for later."""
    stream = get_current_stream()
    if stream.is_capturing():
        stream.graph.actions.append(action)
    return stream.is_capturing()


@contextlib.contextmanager
def capture_paused(handle, synchronize):
    stream = synchronize.__self__
    stream._capturing = False
    try:
        yield
    finally:
        stream._capturing = True


def _refuse_capture():
    if get_current_stream().is_capturing():
        raise CUDARuntimeError("operation not permitted when stream is capturing")


class Stream:
    def __init__(self, null=False, non_blocking=False, ptds=False):
        self._capturing = False
        if null or ptds:
            self.ptr, self.device_id = 0 if null else runtime.streamPerThread, -1
        else:
            self.ptr, self.device_id = next(_handles), _thread.device

    def require_current_device(self):
        if self.device_id not in (-1, _thread.device):
            raise RuntimeError(f"a stream of device {self.device_id} on device {_thread.device}")

    def __enter__(self):
        self.require_current_device()
        _thread.streams[_thread.device].append(self)
        return self

    def __exit__(self, *exception):
        _thread.streams[_thread.device].pop()

    def is_capturing(self):
        return self._capturing

    def begin_capture(self):
        self._capturing, self.graph = True, Graph()

    def end_capture(self):
        graph, self._capturing, self.graph = self.graph, False, None
        for action in graph.undoings:
            action()
        return graph

    def use(self):
        self.require_current_device()
        _thread.streams[_thread.device][-1] = self
        return self

    @property
    def done(self):
        return self.record().done

    def record(self, event=None):
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event):
        monitor.orderings.append((event._stream, self))

    def synchronize(self):
        monitor.wait(self)


def get_current_stream(device_id=-1):
    return _thread.streams[_thread.device if device_id == -1 else device_id][-1]


_functions = {}


class Module:
    def load(self, cubin):
        scheduler()
        self._library, self._device = ctypes.PyDLL(os.fsdecode(cubin)), _thread.device

    def get_function(self, name):
        entry = self._library[f"{name}_thread"]
        function = SimpleNamespace(ptr=next(_handles), name=name, device=self._device, entry=entry)
        _functions[function.ptr] = function
        return function


def _launch_kernel(handle, blocks, gy, gz, threads, by, bz, shared, stream, arguments, extra):
    """Runs the kernel to its end, holding the GIL, so the arguments cannot change under it."""
    if isinstance(handle, str):  # a user's kernel, of `kernels.py`
        return handle.launch_words((blocks, gy, gz), (threads, by, bz), arguments)
    function = _functions[handle]
    if (gy, gz, by, bz, shared, extra) != (1, 1, 1, 1, 0, 0):
        raise NotImplementedError("only one-dimensional launches with static shared memory")
    if not (0 < blocks < 2**31 and 0 < threads <= 1024):
        raise CUDADriverError(f"CUDA_ERROR_INVALID_VALUE: {blocks} blocks of {threads} threads")
    if function.device != _thread.device:
        raise CUDADriverError(f"CUDA_ERROR_INVALID_HANDLE: {function.name} is of another device")
    if get_current_stream().is_capturing():
        copy = (ctypes.c_char * 32760).from_buffer_copy(
            ctypes.string_at(ctypes.c_void_p.from_address(arguments).value, 32760)
        )
        table = ctypes.pointer(ctypes.pointer(copy))
        recorded(lambda: _run_kernel(function, blocks, threads, table))
    else:
        _run_kernel(function, blocks, threads, arguments)


def _run_kernel(function, blocks, threads, arguments):
    monitor.launches += 1
    if failure := scheduler().emulator_launch(function.entry, blocks, threads, arguments):
        raise CUDADriverError(f"{function.name}: {failure.decode()}")


def _copy_rows(target, target_pitch, source, source_pitch, width, height, kind, stream):
    _refuse_capture()
    assert width <= min(target_pitch, source_pitch) and stream == get_current_stream().ptr
    for row in range(height):
        ctypes.memmove(target + row * target_pitch, source + row * source_pitch, width)


_PROPERTIES = {"name": b"Emulated", "major": 9, "minor": 0, "totalGlobalMem": 2**30}
driver = SimpleNamespace(launchKernel=_launch_kernel, CUDADriverError=CUDADriverError)
runtime = SimpleNamespace(
    CUDARuntimeError=CUDARuntimeError,
    deviceSynchronize=monitor.wait,
    driverGetVersion=lambda: 13000,
    runtimeGetVersion=lambda: 12090,
    getDeviceProperties=lambda _: _PROPERTIES,
    getDevice=lambda: _thread.device,
    getDeviceCount=lambda: _DEVICES,
    memcpy2DAsync=_copy_rows,
    memcpyDefault=4,
    setDevice=_set_device,
    streamLegacy=1,
    streamPerThread=2,
)
Stream.null, Stream.ptds = Stream(null=True), Stream(ptds=True)
_thread = _PerThread()
