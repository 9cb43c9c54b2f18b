"""A checked CuPy program."""

import sys
import warnings

import pytest

from tests.backends.cuda.support import on_cuda, on_gpu, require
from tests.runner.support import assert_as_unchecked, checking, execute, exits, faults, report_of

SETUP = """
    import pickle
    import cupy as cp, numpy as np
    h = np.array([3.0, 1, 2])
    x, v, i = cp.arange(6.0).reshape(2, 3), cp.array(h), cp.asarray([2, 0, 1])
    def show(*values):
        return [(isinstance(a, cp.ndarray), a.dtype, a.shape, cp.asnumpy(a)) for a in values]
"""
ANYWHERE = """
show(x, v, i, cp.zeros(2), cp.zeros_like(v), cp.asarray(h, "f4"), cp.sqrt(4.0), x @ v, v.sum())
show(v[np.array([1, 0])], v * np.float64(2), np.exp(v * 0), v.get(), cp.maximum(2, v), v[0])
e = v[0]; e += 1; cp.sum(x, out=v[1]); s = t = x.sum(); s *= 2; show(v, t)
v.set(h * 2); v.get(out=h); show(v, h, cp.concatenate([v, v]), *cp.split(v, 3))
v.device.id, v.data.ptr == v[:1].data.ptr, show(pickle.loads(pickle.dumps(v)))
cp.add.at(v, i, 1.0); show(v, cp.add.reduce(v), cp.where(v > 2, v, 0))
np.errstate(all="raise")(lambda: show(v / 0))()
e = v.take(0); e += 1; p = pickle.loads(pickle.dumps(v)); p += v; show(v, p < v, p @ v, p * v)
a = cp.ndarray(3); a[:] = v; show(a), type(pickle.loads(pickle.dumps(a))) == cp.ndarray
"""
ON_A_GPU = """
cp.get_array_module(v) is cp, cp.get_array_module(h) is np, repr(v), str(v), cp.broadcast(x, v).shape
cp.random.seed(1); show(cp.random.rand(2), cp.random.choice(v, 2), cp.random.permutation(3))
show(cp.random.RandomState(1).normal(size=2), cp.random.default_rng(1).random(2))
show(cp.fuse(kernel_name="f")(lambda a, b: cp.sqrt(a * a) + b)(v, v), cp.fft.fft(cp.ones(4)))
k = cp.ElementwiseKernel("raw T a", "T b", "b = a[2 - i]"); show(k(v, size=3))
show(cp.ReductionKernel("T a", "T b", "a", "a + b", "b = a", "0")(x, axis=1), cp.r_[v, v])
k = cp.RawKernel('extern "C" __global__ void f(double* p) {*p = 9;}', "f"); k((1,), (1,), (v,)); show(v)
import cupyx.scipy.sparse as sp; m = sp.csr_matrix(x); show(m @ v, v[:2] @ m, m.dot(v), m.toarray())
import cupyx.scipy.sparse as sp; show(sp.coo_matrix((v, (i, i))).tocsr() * v)
import cupyx.scipy.sparse.linalg as sl; show(sl.cg(sl.LinearOperator((3, 3), lambda a: cp.multiply(a, 2)), v)[0])
import cupyx.scipy.ndimage, cupyx; show(cupyx.scipy.ndimage.maximum_filter(x, 2), cupyx.rsqrt(v * v))
s = cp.cuda.Stream(); s.use(); y = v * 2; s.synchronize(); cp.cuda.Stream.null.use(); show(y)
v[i] = h; v[v > 2] = h[:1]; cp.put(v, [7], cp.ones(1)); show(v, np.allclose(h, v))
k = cp.ElementwiseKernel("T a", "T b", "b = a"); show(k(v), cp.fuse(lambda a: a * 2)(h)), isinstance(k, cp.ElementwiseKernel)
cp.testing.assert_array_equal(v, h), show(cp.linalg.norm(cp.ones(4)), cp.fft.fftfreq(2))
"""  # noqa: E501


@pytest.fixture(autouse=True)
def cupy(request, monkeypatch):
    if "device" in request.fixturenames:
        monkeypatch.setitem(sys.modules, "cupy", request.getfixturevalue("xp"))


@on_cuda
@pytest.mark.parametrize("line", ANYWHERE.strip().splitlines())
def test_it_gives_what_cupy_gives(device, line):
    assert isinstance(assert_as_unchecked(SETUP, line), str)


@on_gpu
@pytest.mark.parametrize("line", ON_A_GPU.strip().splitlines())
def test_so_do_kernels_generators_and_cupyx(device, line):
    assert isinstance(assert_as_unchecked(SETUP, line), str)


@on_cuda
def test_numpy_still_refuses_to_convert_a_gpu_array(device):
    with pytest.raises(TypeError):
        report_of("import cupy, numpy\nnumpy.asarray(cupy.ones(1))")


@on_cuda
def test_faults_on_the_gpu_are_reported(device):
    summary = report_of("""
        import cupy as cp, numpy as np
        x = cp.array(np.arange(3.0))
        for step in range(3):
            y = cp.sqrt(x + 1) / (x - step) * 2 + 1
        x[cp.array([1, 7])]
        with np.errstate(all="ignore"):
            cp.log(x)
    """)
    assert faults(summary.errors) == [
        (4, "DIVIDE_BY_ZERO", "divide"),
        (5, "OUT_OF_BOUNDS", "getitem"),
    ]
    assert summary.errors.first.occurrences == 3 and len(summary.acknowledged) == 1
    assert not exits(summary)


@pytest.mark.parametrize("device", ["emulated"], indirect=True)
def test_statements_fuse_and_nothing_waits(device, emulator, monkeypatch):
    source = """
        import cupy as cp
        from tests.emulator import monitor
        from tests.fuse.support import finish_compiling
        x = cp.ones(9)
        for _ in range(4):
            finish_compiling()
            launches, waits = monitor.launches, monitor.waits
            y = cp.exp(x / 2) * x + 1
            y.data
        assert (monitor.launches - launches, monitor.waits - waits) == (1, 0)
    """
    assert report_of(source).findings.operations == 17


@on_gpu
def test_a_users_kernel_is_judged_or_listed(device):
    summary = report_of("""
        import cupy as cp
        x = cp.ElementwiseKernel("T a", "T b", "b = 1 / a", "invert")(cp.zeros(2))
        cp.RawKernel('extern "C" __global__ void f(double* p) {}', "f")((1,), (1,), (x,))
    """)
    assert [(f.lineno, f.op) for f in summary.errors] == [(2, "invert")]
    assert exits(summary) == {(3, "cupy.RawKernel")}


@on_cuda
def test_every_form_of_import_is_checked(device):
    source = """
        import importlib, cupy, pytest
        from cupy import ones
        made = [
            cupy.ones(1), ones(1), importlib.import_module("cupy").ones(1),
            __import__("cupy").ones(1), pytest.importorskip("cupy").ones(1),
        ]
    """
    with checking():
        assert [hasattr(x, "errors") for x in execute(source)["made"]] == [True] * 5
    assert [hasattr(x, "errors") for x in execute(source)["made"]] == [False] * 5


@pytest.mark.parametrize("name", ["cupy", "cupy.fft", "cupy.linalg", "cupyx", "cupyx.jit"])
def test_every_public_name_has_a_stand_in(name):
    """CuPy imports without a GPU."""
    with warnings.catch_warnings(action="ignore"), checking() as session:
        real = require(name)
        names = [each for each in vars(real) if not each.startswith("_")]
        found = {each: getattr(session.checks.mirror_of(real), each) for each in names}
    assert [n for n in names if callable(found[n]) != callable(vars(real)[n])] == []
