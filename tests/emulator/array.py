"""Stands in for `cupy.ndarray`, and runs NumPy's functions on it by CuPy's rules."""

import functools
import math
import operator
from types import SimpleNamespace

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from safearray._interop.cupy_hooks import SCATTERS
from tests.emulator import cuda
from tests.emulator.memory import Memory, MemoryPointer, address_of, memory_at

_FORWARDED_PROPERTIES = ("T", "mT", "real", "imag")
_FORWARDED_METHODS = """
    all any argmax argmin argpartition argsort choose clip compress conj conjugate copy
    cumprod cumsum diagonal dot fill flatten max mean min nonzero partition prod ravel repeat
    reshape round searchsorted sort squeeze std sum swapaxes trace transpose var view
"""
_CONVERSIONS = (
    "__bool__ __complex__ __float__ __format__ __int__ __repr__ __str__ item tobytes tolist"
)


def _picked(values, key):
    """CuPy gathers into C order."""
    part = values[key]
    return part if np.may_share_memory(part, values) or not part.size else part.copy("C")


class Flags(SimpleNamespace):
    """CuPy has no read-only arrays, and no `writeable`."""

    def __getitem__(self, name):
        return vars(self)[name.lower()]


class ndarray(NDArrayOperatorsMixin):
    __array_priority__ = 100
    __hash__ = None

    def __new__(cls, *args, **kwargs):
        return object.__new__(cls)

    def __init__(self, shape, dtype=float, memptr=None, strides=None, order="C"):
        dtype = np.dtype(dtype)
        if dtype.kind not in "biufc" and dtype.name != "bfloat16":
            raise ValueError(f"Unsupported dtype {dtype}")
        shape = tuple(shape) if np.iterable(shape) else (shape,)
        memory = memptr.mem if memptr else Memory(math.prod(map(int, shape)) * dtype.itemsize)
        address = memptr.ptr if memptr and memptr.ptr else memory.start
        self._host = memory.view(shape, dtype, address, strides, order)
        self.data = MemoryPointer(memory, address - memory.start if memory.size else 0)
        self.base = None

    _init = __init__

    shape = property(operator.attrgetter("_host.shape"))
    strides = property(operator.attrgetter("_host.strides"))
    dtype = property(operator.attrgetter("_host.dtype"))
    size = property(operator.attrgetter("_host.size"))
    ndim = property(operator.attrgetter("_host.ndim"))
    itemsize = property(operator.attrgetter("_host.itemsize"))
    nbytes = property(operator.attrgetter("_host.nbytes"))

    @property
    def device(self):
        return cuda.Device(self.data.device_id)

    @property
    def flags(self):
        c, f = self._host.flags.c_contiguous, self._host.flags.f_contiguous
        owndata = self.base is None
        return Flags(c_contiguous=c, f_contiguous=f, owndata=owndata, forc=c or f, fnc=f and not c)

    @property
    def __cuda_array_interface__(self):
        stream = cuda.get_current_stream().ptr or cuda.runtime.streamLegacy
        return {**self._host.__array_interface__, "data": (self.data.ptr, False), "stream": stream}

    def get(self, stream=None, order="C", out=None, blocking=True):
        stream = stream or cuda.get_current_stream()
        if stream.is_capturing():
            raise RuntimeError("the current stream is capturing, so D2H transfers are disallowed")
        values = self._host.copy(order)
        if out is not None and (out.shape, out.dtype) != (self.shape, self.dtype):
            raise ValueError(f"cannot copy {self.dtype}{self.shape} to {out.dtype}{out.shape}")
        out = np.zeros_like(values) if out is None else out
        cuda.monitor.enqueue(stream, functools.partial(np.copyto, out, values))
        if blocking:
            stream.synchronize()
        return out

    def set(self, arr, stream=None):
        if (arr.shape, arr.dtype) != (self.shape, self.dtype):
            raise ValueError(f"cannot copy {arr.dtype}{arr.shape} to {self.dtype}{self.shape}")
        self._host[...] = arr

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`")

    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        if not all(map(_is_understood, (*inputs, *kwargs.get("out", ())))):
            return NotImplemented
        function = getattr(self._namespace, ufunc.__name__, None)
        return getattr(function, method)(*inputs, **kwargs) if function else NotImplemented

    def __array_function__(self, function, types, args, kwargs):
        path = [*function.__module__.split(".")[1:], function.__name__]
        own = functools.reduce(lambda at, name: getattr(at, name, None), path, self._namespace)
        if own in (None, function) or not all(issubclass(t, ndarray | np.ndarray) for t in types):
            return NotImplemented
        return own(*args, **kwargs)

    def __len__(self):
        return len(self._host)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key):
        return run(_wrapping(_picked), (self, _index(key)))

    def __setitem__(self, key, value):
        run(_wrapping(operator.setitem), (self, _index(key), value))

    def _scatter_op(self, key, value, op):
        run(_wrapping(SCATTERS[op].at), (self, _index(key), value))

    def take(self, indices, axis=None, out=None):
        return run(np.take, (self, indices, axis, out), {"mode": "wrap"})

    def put(self, indices, values, mode="wrap"):
        run(np.put, (self, indices, values, mode))

    def astype(self, dtype, order="K", casting=None, subok=None, copy=True):
        """As in CuPy, a cast is a call of a ufunc."""
        if np.dtype(dtype) == self.dtype:
            return run(np.ndarray.astype, (self, dtype, order), {"copy": copy})
        target = upload(np.zeros_like(self._host, dtype, order))
        return self._namespace._core.elementwise_copy(self, target)

    def __copy__(self):
        return self.copy()

    def __deepcopy__(self, memo):
        with self.device:
            return self.copy()

    def __reduce__(self):
        return upload, (self.get(),)


def _is_understood(operand):
    known = isinstance(operand, ndarray | np.ndarray) or np.isscalar(operand)
    return known or hasattr(operand, "__cuda_array_interface__")


def _index(key):
    """CuPy uploads index arrays, waits to count a mask, and gives a view for an element."""
    parts = key if isinstance(key, tuple) else (key,)
    parts = [upload(part) if isinstance(part, np.ndarray) else part for part in parts]
    if any(isinstance(part, ndarray) and part.dtype == bool for part in parts):
        cuda.monitor.wait(cuda.get_current_stream())
    return tuple(parts) if any(part is ... for part in parts) else (*parts, ...)


def _wrapping(function):
    """CuPy takes each index in an array modulo the length of its axis."""

    def call(host, key, *rest):
        spans = [0 if p is None or p is ... else np.ndim(p) if _is_mask(p) else 1 for p in key]
        parts, axis = [], 0
        for part, span in zip(key, spans, strict=True):
            is_index = isinstance(part, np.ndarray | list) and np.size(part) and not _is_mask(part)
            length = host.shape[axis] if is_index and axis < host.ndim else 0
            parts.append(
                np.asarray(part).astype(np.int64, casting="same_kind") % length if length else part
            )
            axis += host.ndim - sum(spans) if part is ... else span
        return function(host, tuple(parts), *rest)

    return call


def _is_mask(part):
    return isinstance(part, np.ndarray | list | bool) and np.asarray(part).dtype == bool


def upload(values):
    """A copy on the current device, with its axes in the same order in memory."""
    values = np.asarray(values)
    dense = np.empty_like(values, values.dtype.newbyteorder("="))
    array = ndarray(dense.shape, dense.dtype, strides=dense.strides if dense.size else None)
    array._host[...] = values
    return array


def _view(host, memory):
    pointer = SimpleNamespace(ptr=address_of(host), mem=memory)
    return ndarray(host.shape, host.dtype, pointer, host.strides)


def adopt(foreign):
    """A view of an object that has `__cuda_array_interface__`."""
    interface = foreign.__cuda_array_interface__
    shape, dtype, address = interface["shape"], interface["typestr"], interface["data"][0]
    if not address:
        return ndarray(shape, dtype)
    memory = memory_at(address)
    return ndarray(shape, dtype, SimpleNamespace(ptr=address, mem=memory), interface.get("strides"))


def _unwrap(value, arrays):
    if isinstance(value, ndarray):
        arrays.append(value)
        return value._host
    if type(value) in (tuple, list):
        return type(value)(_unwrap(each, arrays) for each in value)
    if hasattr(value, "__cuda_array_interface__") and not isinstance(value, type):
        return _unwrap(adopt(value), arrays)
    if hasattr(type(value), "__array_ufunc__") and not (
        type(value) is np.ndarray and not value.ndim
    ):
        raise TypeError(f"Unsupported type {type(value)}")
    return value


def _wrap(result, arrays):
    if isinstance(result, tuple | list):
        parts = [_wrap(each, arrays) for each in result]
        return result._make(parts) if hasattr(result, "_make") else type(result)(parts)
    if not isinstance(result, np.ndarray | np.generic):
        return result
    for array in arrays:
        if result is array._host:
            return array
    for array in arrays if isinstance(result, np.ndarray) else ():
        if address_of(result) in array.data.mem:
            view = _view(result, array.data.mem)
            view.base = array if array.base is None else array.base
            return view
    _require_current_device(arrays)
    return upload(result)


def _require_current_device(arrays):
    current = cuda.runtime.getDevice()
    for array in arrays:
        if array.data.device_id != current:
            raise ValueError(
                f"The device where the array resides ({array.data.device_id}) is different from "
                f"the current device ({current})"
            )


def run(function, args, kwargs=None):
    """Call a NumPy function. Views stay views, and every other result gets memory of its own."""
    arrays = []
    args = _unwrap(args, arrays)
    kwargs = {name: _unwrap(value, arrays) for name, value in (kwargs or {}).items()}
    stream = cuda.get_current_stream()
    if stream.is_capturing():  # it runs now too, for the result's shape
        written = [array._host for array in arrays if array._host.flags.writeable]
        stream.graph.undoings[:0] = [functools.partial(np.copyto, x, x.copy()) for x in written]
    with np.errstate(all="ignore"):
        result = function(*args, **kwargs)
    if result is None or kwargs.get("out") is not None:
        _require_current_device(arrays)
    wrapped = _wrap(result, arrays)
    cuda.recorded(lambda: _refill(wrapped, np.errstate(all="ignore")(function)(*args, **kwargs)))
    return wrapped


def _refill(wrapped, result):
    if isinstance(wrapped, tuple | list):
        for part, values in zip(wrapped, result, strict=True):
            _refill(part, values)
    elif isinstance(wrapped, ndarray) and not np.may_share_memory(wrapped._host, result):
        wrapped._host[...] = result


def _conversion(name):
    return lambda self, *args: getattr(self.get(), name)(*args)


def add_methods(namespace, forward):
    """Complete `ndarray` with what `forward(name, function)` makes of NumPy's methods."""
    ndarray._namespace = namespace
    for name in _FORWARDED_PROPERTIES:
        setattr(ndarray, name, property(forward(name, operator.attrgetter(name))))
    for name in _FORWARDED_METHODS.split():
        setattr(ndarray, name, forward(name, getattr(np.ndarray, name)))
    for name in _CONVERSIONS.split():
        setattr(ndarray, name, _conversion(name))
