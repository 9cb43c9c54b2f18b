"""A checked CuPy program."""

import importlib.util
import sys
import types

import pytest

from safearray._runner.device.arrays import CUPY
from tests.backends.cuda.support import always_waits, on_cuda, on_gpu
from tests.runner.support import (
    assert_as_unchecked,
    checking,
    execute,
    exits,
    faults,
    needs_hooks,
    notes,
    outcome,
    python,
    report_of,
    run_program,
    write,
)

pytestmark = [needs_hooks, pytest.mark.usefixtures("as_cupy")]
SETUP = """
    import pickle
    import cupy as cp, numpy as np
    h = np.array([3.0, 1, 2])
    x, v, i = cp.arange(6.0).reshape(2, 3), cp.array(h), cp.asarray([2, 0, 1])
    def show(*values):
        return [(type(a), a.dtype, a.shape, a.strides, cp.asnumpy(a)) for a in values]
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
y = x.T * 2 + 1; y.ravel()[::2] = 0; show(y, x.T.sum(0), -x.T, x.T > 1), y.base, y[1:].base is y
v[i + 2] = v * 2; show(v, v[i + 5], v.take(i - 9), x[:, i * 2], x[[0, 3], 1])
show(i // 0, i % 0, cp.add(v, 1, out=v), cp.clip(v, 1, 2), v.max(), x.mean(axis=1, keepdims=True))
y = [v * 2, v + v][0]; z = (v * 3 if len(v) else v) + 1; show(y, z, abs(v - 2), +(v * 2), (v * 2) @ v)
w = type("Other", (), {"__array_ufunc__": None, "__radd__": lambda _, a: type(a)})(); v * 2 + w
t = cp.arange(24.0).reshape(2, 3, 4); show(*[r for n in [0, 1, -1, 0] for r in (t[n, i], t[n, :, i], t[:, n, i], t[..., i, n], t[n, i[n], n], t[n, i, i])])
t = cp.zeros((2, 3, 4)); [t.__setitem__(k, v + n) for n in [0, 1, -1, 0] for k in [(n, i, 1), (n, i, i), (..., i, n)]]; show(t)
show(*[r for _ in range(4) for r in (np.float64(2) * v, np.float32(2) < i, np.add(v, v), np.negative(i), np.add.outer(v, v))])
show(*[r for _ in range(4) for r in (x.astype("f4").sum(0, "f8"), cp.mean(i, dtype=float), i.prod(dtype="f8"), x.sum(dtype="f4"), x.var(1, x.dtype))])
n = cp.linalg.norm; m = cp.array([[3.0, 4], [0, 0], [0, 12]]) * cp.array([[1], [1], [0]]); show(*[r for _ in range(4) for r in (n(m, axis=1), n(m[0], 2), n(m, "fro"), n(m, None, 0, True), n(m, 1), n(m * 1j, axis=-1))])
show(*[r for n in range(12) for r in ((v * n).clip(2, 9) + 1, i.clip(0, n), x.clip(None, n), (x * 2).clip(max=n), v.take(i - 2), x.take(i))])
show(v * 2 + cp.modf(v / 2, None, v)[0], v, (x * x + x * x + x).sum(axis=(0, 1)))
t = cp.arange(24.0).reshape(2, 3, 4); k = t % 5 < 2; show(*[r for _ in range(3) for r in (t[k], t.T[k.T], t[k[..., 0]], t[:, k[0]], t[::-1, k[0, :, 0], 1:], t[..., k[0, 0], None], t[t < 0], i[i > 0])]), t[k].base
t = cp.arange(24.0).reshape(2, 3, 4); k = t % 5 < 2; t[k] = -t[k]; t.T[k.T] += 1; t[:, k[0, :, 0]] = t[0, 0]; t[..., k[0, 0]] = 7; t[t > 99] = v[:1]; t[k[0, :2, 0]] = v[:1]; v[v > 1] = v[1:]; show(t, v)
k = cp.arange(9000).reshape(30, 3, 100) % 7 < 2; [[a.tolist() for a in r] for r in (k.nonzero(), cp.nonzero(k.T), cp.where(k[0, 0, ::2]), (v < 0).nonzero(), v.nonzero())]
k = cp.asarray(np.array([0, 3, 2], "u1").view(bool)); y, z = v < 0, v < 0; y[v > 0] = k; z[i] = k; [a.get().view("u1") for a in (y, z, k[v > 0])]
show(*[r.copy() for _ in range(4) for r in (cp.add(i, i, dtype="f4"), cp.fmod(v, 2, out=v), cp.right_shift(i, 1, i), cp.angle(v + 0j), cp.arange(3))])
"""  # noqa: E501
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
k = cp.random.rand(3, 1 << 20) > 2; k[:, ::3] = True; r = k.nonzero(); show(*r, r[0].base, *(v > 9).nonzero(), *(x > 1).T.nonzero(), cp.flatnonzero(k), cp.arange(k.size).reshape(k.shape)[k])
v[i] = h; v[v > 2] = h[:1]; cp.put(v, [7], cp.ones(1)); show(v, np.allclose(h, v))
k = cp.ElementwiseKernel("T a", "T b", "b = a"); show(k(v), cp.fuse(lambda a: a * 2)(h)), isinstance(k, cp.ElementwiseKernel)
cp.testing.assert_array_equal(v, h), show(cp.linalg.norm(cp.ones(4)), cp.fft.fftfreq(2))
Mine = type("Mine", (cp.ndarray,), {}); w = v.view(Mine); show(w, w * 2, v + w, w.sum(), w[i], w @ v)
pool = cp.get_default_memory_pool(); used = pool.used_bytes(); y = v / 2 * v + 1; del y; pool.used_bytes() - used
show((v * 1e300).astype("i4"), (v - 9).astype("u1"), v.argmax(dtype="i4"), i.sum(), (v > 1).sum(), i.mean())
show(cp.from_dlpack(v) * 2, 2 @ cp.eye(1) if not len(v) else x.T @ (x * 2), divmod(v * 2, 4)[1])
show(v + cp.array([3, -1, 0], "i1").view(bool), cp.array([3, 0], "i1").view(bool).copy().view("i1"))
f = cp.ones((2, 3, 4), order="F"); show(f.sum(0), f.max(2), f.sum(0, keepdims=True), x.sum(axis=False)), x.sum(keepdims=True).base is None
show(v[[[i[0], i[1]]]], v.__rpow__(2, None), pickle.loads(pickle.dumps(cp.ndarray.sum))(v))
show(*[i[:2] * 2 + cp.argmax(x.T, axis=0, out=i[:2]) for _ in range(3)])
f = cp.ones((4, 5, 6), order="F"); show(cp.linalg.norm(f, axis=0), cp.linalg.norm(f, 2, 1, True), (f * f + f * f + f).sum(axis=(0, True)))
show(*[cp.add(v, v, out=v, dtype=complex, casting="unsafe") for _ in range(4)])
cp.add.__name__, cp.sum.__name__, pickle.loads(pickle.dumps(cp.linalg.solve)) is cp.linalg.solve
"""  # noqa: E501
REFUSED = """
v + x.T
i += v; i
v[0, 0]
v.sum(axis=2)
x @ x
cp.add(v, [1, 2, 3])
v[:2] = v * 2; v
cp.add.at(v, i, x)
i * 2**70
cp.subtract.at(v, i, 1.0)
cp.vdot(v, v, None)
cp.add(v, 1, None, out=v)
v.sum(out=False)
v.sum(dtype="none")
x[2, i]
x[v > 1]
import cupyx; cupyx.allow_synchronize(False)(lambda: v[v > 1])()
import cupyx; cupyx.allow_synchronize(False)(lambda: (v > 1).nonzero())()
v[v > 1] = v; v
cp.modf(v, out=v)
cp.linalg.norm(v, "fro")
cp.linalg.norm(x, axis=2)
cp.linalg.norm(x, axes=1)
"""
# Each line, and the kind and the operation of its fault.
FAULTY = """
1 / pickle.loads(pickle.dumps(v - 1)) | DIVIDE_BY_ZERO divide
1 / cp.from_dlpack(v - 1) | DIVIDE_BY_ZERO divide
cp.log(cp.random.rand(3) - 2) | INVALID log
i // (i - 1) | DIVIDE_BY_ZERO floor_divide
cp.fmod(v, 0) | INVALID fmod
v % 0 | INVALID remainder
cp.exp(v * 1000 + 1j) | OVERFLOW exp
cp.round(big, 5) | OVERFLOW round
cp.trace(cp.diag(big)) | OVERFLOW sum
cp.diag(big).trace() | OVERFLOW sum
(v * 1e300).astype("f4") | OVERFLOW cast
i[:] = v * 1e300 | INVALID cast
(v.astype("f2") * 300) ** 2 | OVERFLOW square
v /= v - 1 | DIVIDE_BY_ZERO divide
big.sum() | OVERFLOW sum
big.cumsum() | OVERFLOW cumsum
cp.cumprod(big) | OVERFLOW cumprod
cp.add.reduce(big) | OVERFLOW sum
big @ big | OVERFLOW matmul
cp.einsum("i,i", big, big) | OVERFLOW einsum
cp.linalg.inv(cp.eye(2) * 1e-320) | INVALID inv
cp.fft.fft(big) | OVERFLOW fft
import cupyx.scipy.fft; cupyx.scipy.fft.rfft(big) | OVERFLOW rfft
import cupyx.scipy.special as s; s.gamma(v * 500) | OVERFLOW gamma
import cupyx.scipy.ndimage as n; n.convolve(big, v) | OVERFLOW convolve
import cupyx.scipy.sparse as s; s.csr_matrix(x) @ big | OVERFLOW matmul
import cupyx.scipy.interpolate as s; s.CubicHermiteSpline(x[0] * 1e-200, v, v * 0) | OVERFLOW CubicHermiteSpline
import cupyx.scipy.interpolate as s; s.PPoly(cp.stack([big[1:]] * 3), x[0]).derivative() | OVERFLOW derivative
import cupyx.scipy.interpolate as s; s.PPoly(cp.stack([big[1:]] * 3), x[0], False)(x[0] + 0.9) | OVERFLOW PPoly
import cupyx; cupyx.scatter_add(v, i + 1, 1.0) | OUT_OF_BOUNDS add.at
import cupyx; cupyx.scatter_add(big, i, big) | OVERFLOW add.at
v.put(i + 1, v) | OUT_OF_BOUNDS put
cp.put(v, i + 1, v) | OUT_OF_BOUNDS put
v.put(indices=i + 1, values=v) | OUT_OF_BOUNDS put
cp.put_along_axis(v, i + 1, v, 0) | OUT_OF_BOUNDS setitem
j = i + 1; i.take(j, out=j) | OUT_OF_BOUNDS take
v[[[i[0] + 5]]] | OUT_OF_BOUNDS getitem
cp.take(v, i + 1) | OUT_OF_BOUNDS take
x[0, i - 4] = 1 | OUT_OF_BOUNDS setitem
cp.fuse(kernel_name="f")(lambda a: 1 / (a - 1))(v) | OVERFLOW fuse
"""  # noqa: E501
HARMLESS = """
cp.sinc(v - 1), cp.nan_to_num(v * cp.inf), cp.nanmean(cp.array([1, cp.nan])), cp.roll(v, 5)
cp.round(big), cp.angle(v * 0j), cp.angle(big + big * 1j, True), cp.nan_to_num(v * cp.nan, nan=cp.inf)
cp.linalg.pinv(x * 0), cp.linalg.norm(v * 0), cp.linalg.slogdet(cp.eye(2)), cp.unwrap(v), cp.median(x)
cp.pad(v, 7, "wrap"), cp.histogram(v), cp.unique(i), cp.interp(v, v * 0 + i, v), cp.percentile(v, 100)
cp.put(v, i + 5, v, mode="wrap"), cp.random.standard_gamma(0.1, 99), cp.random.choice(3, 5, p=v / 6)
cp.fuse(kernel_name="f")(lambda a: cp.where(a > 1, a, -cp.inf))(v)
(i + 10).take(i, out=i)
cp.fft.fft(v * cp.nan), cp.full(3, cp.inf) @ v, cp.isclose(v * cp.inf, cp.inf), cp.linspace(0, 1, 1)
import cupyx.scipy.special as s; s.xlogy(v * 0, v * 0), s.logsumexp(big), s.softmax(big), s.expit(-big)
import cupyx.scipy.signal as s; s.firwin(9, 0.3), s.resample(v, 8), s.get_window("hann", 8)
import cupyx.scipy.interpolate as s; [f(x[0], v * 0)(x[0]) for f in (s.PchipInterpolator, s.Akima1DInterpolator, s.CubicSpline, s.interp1d) * 3]
import cupyx.scipy.interpolate as s; s.PPoly(x[:, 1:] * cp.nan, x[0]).derivative()(x[0])
import cupyx.scipy.interpolate as s; s.make_interp_spline(x[0], v, k=2).antiderivative()(v), s.RBFInterpolator(v[:, None], v)(v[:, None])
import cupyx.scipy.interpolate as s; s.NearestNDInterpolator(x.T, v)(x.T), s.RegularGridInterpolator([x[0]], v)(x[0][:, None])
import cupyx.scipy.interpolate as s; s.Akima1DInterpolator(x[0], v)(v), s.CubicSpline(x[0], v)(v, 0, False), s.CubicSpline(x[0], v).integrate(0, 9, extrapolate=False)
"""  # noqa: E501
WITH_BIG = SETUP + "    big = cp.full(3, 1e308)\n"


@on_cuda
@pytest.mark.parametrize("line", ANYWHERE.strip().splitlines())
def test_it_gives_what_cupy_gives(device, line):
    assert isinstance(assert_as_unchecked(SETUP, line), str)


@on_gpu
@pytest.mark.parametrize("line", ON_A_GPU.strip().splitlines())
def test_so_do_kernels_generators_and_cupyx(device, line):
    assert isinstance(assert_as_unchecked(SETUP, line), str)


@on_gpu
@pytest.mark.parametrize("line", REFUSED.strip().splitlines())
def test_errors_are_cupys(device, line):
    assert not isinstance(assert_as_unchecked(SETUP, line), str)


@on_gpu
@pytest.mark.parametrize("case", FAULTY.strip().splitlines())
def test_a_fault_is_reported_whoever_computes(device, case):
    line, expected = case.split(" | ")
    source = f"{WITH_BIG}    {line}"
    assert faults(report_of(source).errors) == [(len(source.splitlines()) - 1, *expected.split())]


@on_gpu
@pytest.mark.parametrize("line", HARMLESS.strip().splitlines())
def test_cupys_own_steps_raise_no_alarm(device, line):
    assert not report_of(f"{WITH_BIG}    {line}").errors


@on_gpu
@pytest.mark.parametrize(
    "line", ["v / 0", "cp.fmod(v, 0)", "big.sum()", "big @ big", "cp.fft.fft(big)", "v[i + 1]"]
)
def test_no_check_waits(device, xp, line):
    with checking():
        call = execute(f"{WITH_BIG}    call = lambda: {line}")["call"]
        call()
        assert not always_waits(xp, lambda: call)


@on_cuda
@pytest.mark.parametrize(
    "case",
    [
        "cp.fmod(y, d, out=y) | INVALID fmod",
        "cp.fmod(y, d, out=cp.empty(3), casting='unsafe') | INVALID fmod",
        "cp.divide(y, d, dtype='f4') | DIVIDE_BY_ZERO divide",
        "np.float64(1) / (y * d) | DIVIDE_BY_ZERO divide",
        "x[step % 2, i + (1 - d) * 9] | OUT_OF_BOUNDS getitem",
        "x[step % 2, i + (1 - d) * 9] = y | OUT_OF_BOUNDS setitem",
        "cp.linalg.norm(x * (1 - d) * 1e200, axis=0) | OVERFLOW norm",
        "(y * (1 - d) * 5e307).sum(dtype='f8') | OVERFLOW sum",
    ],
)
def test_a_call_that_recurs_is_still_checked(device, case):
    line, expected = case.split(" | ")
    source = f"{SETUP}    for step in range(7): y, d = v + 0, int(step != 5); {line}"
    (fault,) = report_of(source).errors
    assert (fault.kind.name, fault.op, fault.occurrences) == (*expected.split(), 1)


@on_cuda
@pytest.mark.parametrize(("scale", "expected"), [(1, []), (1e308, ["OVERFLOW"])])
def test_an_interpolator_is_not_judged_by_its_settings(device, xp, monkeypatch, scale, expected):
    module = types.ModuleType("cupyx.scipy.interpolate.nearest")

    class Nearest:
        __module__ = module.__name__

        def __init__(self, values):
            self.fill_value, self.values = xp.asarray(float("nan")), values * 2

    module.Nearest = Nearest
    monkeypatch.setitem(sys.modules, module.__name__, module)
    source = f"{SETUP}    import sys; sys.modules[{module.__name__!r}].Nearest(cp.full(3, {scale}))"
    assert [kind for _, kind, op in faults(report_of(source).errors) if op == "Nearest"] == expected


@on_cuda
@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("Spline(False)(v)", []),
        ("Spline(True)(v, False)", []),
        ("Spline(True)(v, extrapolate=np.False_)", []),
        ("Spline(False)(v * 1e200)", ["OVERFLOW"]),
        ("Spline(False)(v, True)", ["INVALID"]),
        ("Spline('periodic')(v)", ["INVALID"]),
    ],
)
def test_a_nan_in_place_of_extrapolation_is_no_fault(device, xp, monkeypatch, call, expected):
    module = types.ModuleType("cupyx.scipy.interpolate.spline")

    class Spline:
        def __init__(self, extrapolate):
            self.extrapolate = extrapolate

        def __call__(self, x, extrapolate=None):
            return xp.where(x == x[0], float("nan"), x * x)

    module.Spline, Spline.__call__.__module__ = Spline, module.__name__
    monkeypatch.setitem(sys.modules, module.__name__, module)
    found = report_of(f"{SETUP}    import sys; y = sys.modules[{module.__name__!r}].{call}")
    assert [kind for _, kind, op in faults(found.errors) if op == "Spline"] == expected


@on_gpu
def test_a_nan_in_place_of_extrapolation_makes_a_note(device):
    imports = "from cupyx.scipy.interpolate import CubicSpline"
    found = report_of(f"{SETUP}    {imports}\n    y = CubicSpline(x[0], v, extrapolate=False)(v)")
    assert not found.errors and [each[1:] for each in notes(found)] == [("arrived", "NAN_FOUND")]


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
@pytest.mark.parametrize(
    ("size", "statement", "launches"),
    [(9, "cp.exp(x / 2) * x + x * 3", 1), (2**19, "x * 2 + 1", 1), (9, "x * 2 + 1", 2)],
)
def test_long_or_large_statements_fuse_soon_and_nothing_waits(device, size, statement, launches):
    source = f"""
        import cupy as cp
        from tests.emulator import monitor
        from tests.fuse.support import finish_compiling
        x = cp.ones({size})
        for _ in range(4):
            finish_compiling()
            launches, waits = monitor.launches, monitor.waits
            y = {statement}
        assert (monitor.launches - launches, monitor.waits - waits) == ({launches}, 0)
    """
    assert not report_of(source).errors


@pytest.mark.parametrize("device", ["emulated"], indirect=True)
@pytest.mark.parametrize(
    ("statement", "launches"),
    [
        *[(each, 1) for each in ("y = x * 2 + 1", "x[1:] = x[1:] / 2", "x += x * n")],
        ("y = cp.exp(x * 2 + x / 3).sum()", 1),
        ("y = cp.exp(x[1:] * 2 + x[1:] / 3).sum()", 2),  # too small to be worth a batch
    ],
)
def test_a_short_statement_that_keeps_recurring_fuses(device, monkeypatch, statement, launches):
    monkeypatch.setattr(CUPY, "bytes_worth_a_batch", 9 * 8)
    source = f"""
        import cupy as cp
        from tests.emulator import monitor
        from tests.fuse.support import finish_compiling
        x = cp.zeros(9)
        for n in range(13):
            finish_compiling()
            launches = monitor.launches
            {statement}
        assert monitor.launches - launches == {launches}
    """
    assert not report_of(source).errors


@on_cuda
def test_callers_are_told_apart_and_no_fault_is_lost_among_many(device):
    calls = "".join(f"    invert(x)  # {number}\n" for number in range(100))
    summary = report_of(
        "import cupy\nx = cupy.zeros(2)\ndef invert(x):\n    1 / x\nfor _ in range(9):\n" + calls
    )
    assert [(f.stack[1].lineno, f.occurrences) for f in summary.errors] == [
        (6 + n, 9) for n in range(100)
    ]
    assert not summary.errors.truncated


@on_gpu
def test_a_users_kernel_is_judged_or_listed(device):
    summary = report_of(
        """
        import cupy as cp
        x = cp.ElementwiseKernel("T a", "T b", "b = 1 / a", "invert")(cp.zeros(2))
        cp.RawKernel('extern "C" __global__ void f(double* p) {}', "f")((1,), (1,), (x,))
    """,
        kernels="off",
    )
    assert [(f.lineno, f.op) for f in summary.errors] == [(2, "invert")]
    assert exits(summary) == {(3, "cupy.RawKernel")}


@on_cuda
def test_no_program_can_hold_a_temporary(device, xp):
    source = """
        import cupy as cp, functools, operator
        from tests.fuse.support import finish_compiling
        x, held = cp.ones(9), []
        class Keeper:
            __array_ufunc__ = None
            def __radd__(self, other):
                held.append(other)
                return x
        for other in [x, x, x, Keeper(), x, Keeper()]:
            finish_compiling()
            held += [x * 2 + other, functools.reduce(operator.mul, [x, x, x]) + x, (y := x / 2) + x, y]
            held += [sum([x, x]) * 2, *map(cp.exp, [x * 2]), (x * 2).T, (x + 1)[1:]]
    """  # noqa: E501
    with checking():
        assert set(map(type, execute(source)["held"])) == {xp.ndarray}


@on_cuda
@pytest.mark.parametrize(("before", "after"), [(0.0, 1.0), (1.0, 0.0)])
def test_a_statement_that_raises_has_run_up_to_there(device, before, after):
    summary = report_of(f"""
        import cupy as cp, numpy as np, weakref
        a, t = cp.full(2, {before}), cp.ones((2, 2))
        try:
            1 / a + t[5]
        except IndexError:
            a.set(np.full(2, {after}))
            operand, a = weakref.ref(a), None
        assert operand() is None
    """)
    assert faults(summary.errors) == [(4, "DIVIDE_BY_ZERO", "divide")] * (before == 0)


@on_cuda
def test_a_mask_whose_list_finds_no_memory_is_left_to_cupy(device):
    assert not report_of("""
        import cupy as cp
        x, k = cp.ones((22, 22, 22), "u1")[1:-1, 1:-1, 1:-1], cp.ones((20, 20, 20), bool)
        pool = cp.cuda.MemoryPool()
        pool.set_limit(size=100_000)
        with cp.cuda.using_allocator(pool.malloc):
            x[k] = x[k]
            assert x[k].size == k.size
    """).errors


@on_cuda
def test_a_program_can_go_on_when_a_statement_runs_out_of_memory(device):
    assert not report_of("""
        import cupy as cp
        x, pool = cp.ones(2000), cp.cuda.MemoryPool()
        pool.set_limit(size=2**20)
        with cp.cuda.using_allocator(pool.malloc):
            try:
                y = cp.exp(x[:, None] - x) + 0.1 * cp.eye(2000)
            except MemoryError:
                y = x * 2 + 1
        assert y.shape == x.shape
    """).errors


@on_cuda
@pytest.mark.parametrize("term", ["a[i]", "a.copy().reshape(-1)"])
def test_a_long_statement_keeps_few_of_its_temporary_arrays(device, term):
    assert not report_of(f"""
        import cupy as cp
        a, i, pool = cp.ones(2**15), cp.zeros(2**15, int), cp.cuda.MemoryPool()
        pool.set_limit(size=6 * a.nbytes)
        with cp.cuda.using_allocator(pool.malloc):
            for _ in range(3):
                assert ({" + ".join([f"{term} * 2"] * 10)})[0] == 20
    """).errors


@on_cuda
def test_all_is_as_before_afterwards(device, xp):
    classes = xp.ndarray, xp.ufunc, xp.ElementwiseKernel, xp.cuda.Graph
    before = [dict(vars(cls)) for cls in classes]
    with checking():
        assert dict(vars(xp.ndarray)) != before[0]
    assert [dict(vars(cls)) for cls in classes] == before


@on_cuda
@pytest.mark.parametrize(("name", "value"), [("__version__", "99.0.0"), ("cuda.Graph", object)])
def test_an_unknown_cupy_runs_unchanged_and_is_named(device, xp, monkeypatch, name, value):
    monkeypatch.setattr(f"cupy.{name}", value)
    summary = report_of("import cupy\nassert (1 / cupy.zeros(1)).get() > 9")
    assert not summary.errors
    assert [f"CuPy {xp.__version__}" in each for each in summary.findings.unseen] == [True]


@on_cuda
def test_a_librarys_fault_has_the_users_line(device, tmp_path, monkeypatch):
    write(tmp_path / "site-packages", optics="def focus(x):\n    return 1 / x\n")
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    monkeypatch.delitem(sys.modules, "optics", raising=False)
    summary = report_of("import cupy, optics\n\noptics.focus(cupy.zeros(2))")
    (fault,) = summary.errors
    del sys.modules["optics"]
    assert (fault.lineno, fault.op) == (3, "divide")
    assert [(frame.name, frame.lineno) for frame in fault.stack[:2]] == [
        ("focus", 2),
        ("<module>", 3),
    ]


@on_gpu
def test_faults_in_a_replayed_graph_are_reported(device):
    summary = report_of("""
        import cupy as cp
        x, out = cp.ones(4), cp.zeros(4)
        cp.cuda.Device().synchronize()
        with cp.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            out[:] = 1 / x + cp.fmod(x, 2).sum()
            graph = stream.end_capture()
            for value in 1, 0, 0, 2:
                x.fill(value)
                graph.launch(stream)
            assert out.get().tolist() == [0.5] * 4
    """)
    assert faults(summary.errors) == [(6, "DIVIDE_BY_ZERO", "divide")]
    assert summary.errors.first.occurrences == 2


@on_gpu
def test_a_captured_graph_holds_no_more_memory_than_it_needs(device):
    source = """
        import cupy as cp
        pool = cp.cuda.MemoryPool()
        with cp.cuda.Stream(non_blocking=True) as stream, cp.cuda.using_allocator(pool.malloc):
            x = cp.ones(2**17)
            y = x * 1 + 1
            stream.begin_capture()
            y = x
            for _ in range(50):
                y = y * 1 + 1
            graph = stream.end_capture()
            graph.launch(stream)
            assert y.get()[0] == 51 and pool.total_bytes() < 2**23
            del graph, x, y
            assert not pool.used_bytes()
    """
    assert not report_of(source).errors


@on_gpu
def test_numbas_kernels_take_and_give_arrays(device):
    pytest.importorskip("numba_cuda")
    setup = """
        import cupy as cp, numpy as np, pytest
        with pytest.MonkeyPatch.context() as patch:  # it needs a name that NumPy 2.5 has dropped
            patch.setattr(np, "row_stack", np.vstack, raising=False)
            from numba import cuda
            @cuda.jit
            def double(a):
                a[cuda.grid(1), 0] *= 2
            x = cp.arange(6.0).reshape(2, 3).T + 1
            double[1, 3](x)
    """
    outcome(lambda: execute(setup))  # Numba warns of some things only once
    result = assert_as_unchecked(setup, "(x * cuda.to_device(np.ones(2))).tolist()")
    assert result == "[[2.0, 4.0], [4.0, 5.0], [6.0, 6.0]]"


@on_gpu
def test_a_job_that_is_stopped_reports_its_gpus_faults(device, tmp_path):
    source = """
        import os, signal, time
        import cupy as cp
        1 / cp.zeros(2)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(60)
    """
    _, report = run_program(tmp_path, source)
    assert [(fault["lineno"], fault["op"]) for fault in report["faults"]] == [(3, "divide")]


def test_cupys_lazy_modules_stay_lazy(tmp_path):
    if not importlib.util.find_spec("cupy"):
        pytest.skip("needs CuPy, but no GPU")
    source = """
        import sys, cupy
        print(sorted(name for name in sys.modules if name.startswith(("cupyx", "cupy.testing"))))
        import cupyx
        print(cupyx.empty_pinned.__name__, cupy.testing.assert_allclose.__name__)
    """
    done, report = run_program(tmp_path, source)
    assert (done.returncode, done.stdout) == (0, python(tmp_path, "a.py").stdout), done.stderr
    assert not report["coverage"]["unseen"]


@on_gpu
def test_checking_loads_neither_cupyx_nor_scipy(device, tmp_path):
    source = """
        import sys, cupy
        x = cupy.arange(9.0)
        print((x / 0)[x > 1].sum(), sorted({"cupyx.scipy", "scipy"} & set(sys.modules)))
    """
    done, report = run_program(tmp_path, source)
    assert done.stdout == "inf []\n" and report["faults"], done.stderr


@on_gpu
def test_our_compiler_is_no_process_of_the_programs(device, tmp_path):
    source = """
        import cupy as cp
        from tests.fuse.support import finish_compiling
        x = cp.ones(2)
        for _ in range(3):
            y = x * 2 + 1
        finish_compiling()
    """
    done, report = run_program(tmp_path, source, XDG_CACHE_HOME=str(tmp_path))
    assert "could not fuse" not in done.stderr and not report["coverage"]["unfollowed"]
