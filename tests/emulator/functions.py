"""Stands in for the `cupy` module: NumPy's functions, with CuPy's names, signatures and waits."""

import contextlib
import ctypes
import functools
import importlib
import importlib.util
import inspect
import threading
import warnings
import weakref
from types import ModuleType, SimpleNamespace

import numpy as np
import scipy

from safearray._interop.cupy_hooks import SCATTERS
from tests.emulator import cuda, memory
from tests.emulator.array import add_methods, adopt, ndarray, run, upload

# CuPy reads values back in these, mostly to size the result, and so do cuSOLVER's iterations.
_WAITING = """
    argwhere bincount compress extract flatnonzero intersect1d nonzero place setdiff1d setxor1d
    trim_zeros union1d unique unique_all unique_counts unique_inverse unique_values
    eig eigh eigvals eigvalsh svd
""".split()  # noqa: SIM905
# NumPy warns in these whatever its error state, and CuPy does not.
_WARNING = ("nan", "mean", "median", "var", "std", "average", "cov", "corrcoef")
_GIVING_PYTHON_SCALARS = ("allclose", "array_equal", "array_equiv", "count_nonzero")
_filters_lock = threading.RLock()


@contextlib.contextmanager
def _silence():
    with _filters_lock, warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        yield


def _waits(name, args):
    if name == "repeat":
        return any(isinstance(count, ndarray) for count in args[1:])
    return name in _WAITING or (name == "where" and len(args) == 1)


def _forward(name, function, signature=None):
    def forwarded(*args, **kwargs):
        if signature:
            signature.bind(*args, **kwargs)
        if _waits(name, args):
            cuda.get_current_stream().synchronize()
        with _silence() if name.startswith(_WARNING) else contextlib.nullcontext():
            result = run(function, args, kwargs)
        is_scalar = name in _GIVING_PYTHON_SCALARS and not isinstance(result, ndarray)
        return upload(result) if is_scalar else result

    forwarded.__name__ = name
    return forwarded


class ufunc:
    def __init__(self, function):
        self._function = function
        self.name = self.__name__ = f"cupy_{function.__name__}"
        self.nin, self.nout = function.nin, function.nout
        for method in ("accumulate", "outer", "reduce", "reduceat"):
            setattr(self, method, _forward(method, getattr(function, method)))

    def at(self, a, indices, b=None):
        ops = [op for op, function in SCATTERS.items() if function is self._function]
        if not ops:
            raise NotImplementedError(f"`{self.name}.at` is not supported yet")
        a._scatter_op(indices, b, *ops)

    def __call__(self, *args, **kwargs):
        for operand in args:
            if hasattr(operand, "__cupy_override_elementwise_kernel__"):
                return operand.__cupy_override_elementwise_kernel__(self, *args, **kwargs)
        if unknown := kwargs.keys() - {"out", "dtype", "casting"}:
            raise TypeError(f"Wrong arguments {unknown}")
        return run(self._compute, args, kwargs)

    def _compute(self, *args, **kwargs):
        """A new result is in C order, however the operands lie."""
        return self._function(*args, order="C", **kwargs)


class _Copy(ufunc):
    def __init__(self):
        self.name, self.nin, self.nout = "cupy_copy", 1, 1

    def _compute(self, source, target):
        np.copyto(target, source, "unsafe")
        return target


def _gufunc(name, function):
    forwarded = _forward(name, function)

    def call(*args, **kwargs):
        for operand in args:
            if hasattr(operand, "__cupy_override_elementwise_kernel__"):
                raise TypeError(f"Argument has incorrect type (got {type(operand).__name__})")
        return forwarded(*args, **kwargs)

    return call


def _kernel_class(name):
    """The emulator compiles no program's kernels."""

    def refuse(self, *args, **kwargs):
        raise NotImplementedError(f"the emulator has no {name}")

    return type(name, (), {"__call__": refuse})


def _signature(function):
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):  # compiled, or CuPy is not installed
        return None


def _namespace(title, source):
    """Forwards to a NumPy module. Where CuPy is installed, it has only the names that CuPy has."""
    module = ModuleType(title)  # and no subclass, which would keep statements from fusing

    @functools.cache
    def real_module():
        return importlib.import_module(title) if importlib.util.find_spec("cupy") else None

    def find(name):
        if name.startswith("_"):
            raise AttributeError(name)
        value = getattr(source, name)
        real = getattr(real_module(), name) if real_module() else None
        if isinstance(value, ModuleType):
            value = _namespace(f"{title}.{name}", value)
        elif callable(value) and isinstance(inner := inspect.unwrap(value), np.ufunc):
            value = _gufunc(name, inner) if inner.signature else ufunc(inner)
        elif callable(value) and not isinstance(value, type) and value is not real:
            value = _forward(name, value, _signature(real))
        setattr(module, name, value)
        return value

    module.__getattr__ = find
    return module


def _on_host(value):
    if type(value) in (list, tuple):
        return [_on_host(each) for each in value]
    return value._host if isinstance(value, ndarray) else value


def array(obj, dtype=None, copy=True, order="K", subok=False, ndmin=0, *, blocking=False):
    if not isinstance(obj, ndarray) and hasattr(obj, "__cuda_array_interface__"):
        obj = adopt(obj)
    options = {"dtype": dtype, "order": order, "ndmin": ndmin}
    if isinstance(obj, ndarray) and obj.device == cuda.Device():
        return run(np.array, (obj,), {"copy": copy, **options})
    if copy is False:
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    with np.errstate(all="ignore"):
        values = np.array(_on_host(obj), **options)
    # CuPy fills a 0-d array, and clears its bytes for any value that equals 0.
    return upload(np.zeros_like(values) if not values.ndim and values == 0 else values)


def asarray(a, dtype=None, order=None, *, copy=None, blocking=False):
    return array(a, dtype, copy, order or "K")


def asnumpy(a, stream=None, order="C", out=None, *, blocking=True):
    return a.get(stream, order, out, blocking) if isinstance(a, ndarray) else np.asarray(a)


def empty(shape, dtype=float, order="C"):
    return ndarray(shape, dtype, order=order)


def empty_like(prototype, dtype=None, order="K", subok=None, shape=None):
    like = np.empty_like(prototype._host, dtype, order, shape=shape)
    return ndarray(like.shape, like.dtype, strides=like.strides if like.size else None)


def _nan_if_singular(name):
    """Where NumPy raises for a matrix's values, CuPy gives NaN. So does NumPy's inner gufunc."""
    gufuncs = np.linalg._umath_linalg

    def compute(*arrays):
        try:
            return getattr(np.linalg, name)(*arrays)
        except np.linalg.LinAlgError:
            if arrays[0].ndim < 2 or arrays[0].shape[-1] != arrays[0].shape[-2]:
                raise
        inner = {"cholesky": "cholesky_lo", "solve": "solve1" if arrays[-1].ndim == 1 else "solve"}
        return getattr(gufuncs, inner.get(name, name))(*arrays)

    return _forward(name, compute)


def _in_c_order(name):
    def join(tup, axis=0, out=None, *, dtype=None, casting="same_kind"):
        joined = getattr(np, name)(tup, axis, out, dtype=dtype, casting=casting)
        return joined if out is not None else np.ascontiguousarray(joined)

    return join


def _digitize(x, bins, right=False):
    """CuPy tells the direction of the bins from their ends, and does not check their order."""
    step = -1 if bins.size and bins[0] > bins[-1] else 1
    return np.digitize(x, np.sort(bins)[::step], right)


def _interp(x, xp, fp, left=None, right=None, period=None):
    fills = [None if fill is None else np.asarray(fill)[()] for fill in (left, right)]
    return np.interp(x, xp, fp, *fills, period)


def _gesv(a, b):
    if cuda.get_current_stream().is_capturing():
        raise NotImplementedError("calling cuSOLVER API during stream capture is unsupported")
    assert a.flags.f_contiguous and b.flags.f_contiguous and a.dtype == b.dtype
    getrf, getrs = scipy.linalg.get_lapack_funcs(["getrf", "getrs"], [a._host])
    a._host[...], pivots, _ = getrf(a._host)
    b._host[...], _ = getrs(a._host, pivots, b._host)


_DATA_TYPES = {0: "f4", 1: "f8", 2: "f2", 4: "c8", 5: "c16", 14: "bfloat16"}


def _gemm(
    handle, flip_a, flip_b, m, n, k, one, a, kind, lda, b, _, ldb, zero, c, of_c, ldc, *modes
):
    """cuBLAS's, whose matrices lie by columns."""
    if cuda.get_current_stream().is_capturing():
        raise NotImplementedError("calling cuBLAS API during stream capture is unsupported")
    cuda.monitor.algorithm = modes[-1]
    result = np.dtype(_DATA_TYPES[of_c])

    def matrix(address, rows, columns, leading, kind=kind):
        assert leading >= rows
        dtype = np.dtype(_DATA_TYPES[kind])
        strides = dtype.itemsize, leading * dtype.itemsize
        return memory.memory_at(address).view((rows, columns), dtype, address, strides, "C")

    left = matrix(a, k, m, lda).T if flip_a else matrix(a, m, k, lda)
    right = matrix(b, n, k, ldb).T if flip_b else matrix(b, k, n, ldb)
    scalars = [np.frombuffer(ctypes.string_at(x, result.itemsize), result)[0] for x in (one, zero)]
    assert scalars == [1, 0]
    with np.errstate(all="ignore"):
        matrix(c, m, n, ldc, of_c)[...] = left.astype(result) @ right.astype(result)


def _gemm_of_stacks(*arguments):
    heading, (*a, a_step), (*b, b_step) = arguments[:7], arguments[7:11], arguments[11:15]
    zero, (*c, c_step), count, modes = (
        arguments[15],
        arguments[16:20],
        arguments[20],
        arguments[21:],
    )
    for place in range(count):
        left, right, result = (
            (address + place * step * np.dtype(_DATA_TYPES[kind]).itemsize, kind, leading)
            for (address, kind, leading), step in ((a, a_step), (b, b_step), (c, c_step))
        )
        _gemm(*heading, *left, *right, zero, *result, *modes)


def load_bare_gemm():
    return lambda *arguments: cuda.recorded(lambda: _gemm(*arguments))


class Plan1d:
    """cuFFT's, which overwrites a half spectrum that it is given, and pairs odd real rows."""

    def __init__(self, length, kind, rows):
        assert not cuda.get_current_stream().is_capturing()
        self.length, self.rows = length, rows
        self.codes = {0x2A: "fF", 0x2C: "Ff", 0x29: "FF", 0x6A: "dD", 0x6C: "Dd", 0x69: "DD"}[kind]

    @np.errstate(all="ignore")
    def fft(self, a, out, direction):
        plan = weakref.ref(self)  # a graph does not keep it
        if cuda.recorded(lambda: plan().fft(a, out, direction)):
            return
        assert a.dtype.char + out.dtype.char == self.codes
        assert a.flags.c_contiguous and a.size // a.shape[-1] == self.rows
        assert a.data.ptr % max(a.itemsize, out.itemsize) == 0
        name = ("i" if direction == 1 else "") + ("fft" if self.codes.isupper() else "rfft")
        norm = "forward" if direction == 1 else "backward"
        out._host[...] = getattr(np.fft, name)(a._host, self.length, norm=norm)
        if self.length % 2 and self.rows > 1 and "r" in name:
            rows = out._host.reshape(self.rows, -1)
            rows[:2] += 0 * rows[1::-1]
        if name == "irfft":
            a._host[...] = np.nan


class PlanCache:
    """CuPy's, which drops its oldest plans. Here each plan takes one byte."""

    def __init__(self):
        self._plans, self._limits = {}, {"size": 16, "memsize": -1}
        for name in self._limits:
            setattr(self, f"get_{name}", functools.partial(self._limits.get, name))
            setattr(self, f"set_{name}", functools.partial(self._limit, name))
        self.get = self._plans.get

    def _limit(self, name, value):
        self._limits[name] = value
        while any(0 <= limit < len(self._plans) for limit in self._limits.values()):
            del self._plans[next(iter(self._plans))]

    def __setitem__(self, key, plan):
        self._plans[key] = plan
        self.set_size(self.get_size())

    def __iter__(self):
        return ((key, SimpleNamespace(plan=plan)) for key, plan in self._plans.items())


cupy = _namespace("cupy", np)
cupy.concatenate, cupy.stack = (_forward(x, _in_c_order(x)) for x in ("concatenate", "stack"))
cupy.digitize, cupy.interp = _forward("digitize", _digitize), _forward("interp", _interp)
cuda.MemoryPool, cuda.using_allocator = memory.MemoryPool, memory.using_allocator
cuda.alloc, cuda.alloc_pinned_memory = memory.alloc, memory.alloc_pinned_memory
cuda.cublas = SimpleNamespace(
    gemmEx=_gemm, gemmStridedBatchedEx=_gemm_of_stacks, setStream=lambda handle, stream: None
)
cuda.get_cublas_handle, cuda.runtime.pointerGetAttributes = int, memory.pointer_attributes
cupy._core = SimpleNamespace(get_compute_type=lambda dtype: 1, elementwise_copy=_Copy())
cupy.__version__, cupy.fuse = "14.2.0", lambda function, cls=_kernel_class("Fusion"): cls()  # noqa: B008
vars(cupy).update(
    {name: _kernel_class(name) for name in ("ElementwiseKernel", "RawKernel", "ReductionKernel")}
)
cuda.nvrtc = None  # tests/ptx brings CuPy's own compiler instead
cuda.compiler = SimpleNamespace(
    _compile_module_with_cache=None,
    _NVRTCProgram=type("_NVRTCProgram", (), {"compile": None}),
    CompileException=RuntimeError,
    function=SimpleNamespace(
        Module=object, Function=type("Function", (), {"linear_launch": None}), CIntptr=int
    ),
)
cuda.cufft = SimpleNamespace(Plan1d=Plan1d)
cupy.fft.config = SimpleNamespace(get_plan_cache=functools.cache(PlanCache))
lapack = SimpleNamespace(gesv=_gesv)
cupy.cuda, cupy.ndarray, cupy.ufunc = cuda, ndarray, ufunc
cupy.array, cupy.asarray, cupy.asanyarray, cupy.asnumpy = array, asarray, asarray, asnumpy
cupy.empty, cupy.empty_like = empty, empty_like
cupy.linalg = _namespace("cupy.linalg", np.linalg)
vars(cupy.linalg).update({name: _nan_if_singular(name) for name in ("cholesky", "inv", "solve")})
special = _namespace("cupyx.scipy.special", scipy.special)
add_methods(cupy, _forward)
