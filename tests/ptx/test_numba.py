"""numba.cuda's kernels. Numba compiles without a GPU, and `Machine` runs what we make of that."""

import inspect
import math
import sys
import textwrap
import warnings
from math import log as ln
from types import SimpleNamespace

import numpy as np
import pytest

from safearray._backends.cuda.ptx.checking import checked_name
from safearray._backends.cuda.ptx.rewriting import rewrite
from safearray._backends.cuda.ptx.source import Source
from safearray._backends.cuda.ptx.tally import read_slot
from safearray._backends.cuda.slots import SLOT
from safearray._backends.cuda.user_kernels.entries import split_entry
from safearray._backends.cuda.user_kernels.numba_kernels import NumbaKernels
from tests.backends.cuda.support import on_gpu, require
from tests.emulator.machine import Machine
from tests.ptx.support import KINDS
from tests.runner.support import needs_hooks, python, run_program

FAR = np.inf


@pytest.fixture
def compiling(monkeypatch):
    """Gives Numba's kernel for a function of three arrays, and what patches Numba."""
    monkeypatch.setattr(np, "row_stack", np.vstack, raising=False)  # NumPy 2.5 has dropped it
    with warnings.catch_warnings(action="ignore"):
        require("numba_cuda")
        dispatcher = require("numba.cuda.dispatcher")
    device = SimpleNamespace(compute_capability=(9, 0))
    monkeypatch.setattr(dispatcher, "get_current_device", lambda: device)
    library = sys.modules["numba.cuda.codegen"].CUDACodeLibrary
    monkeypatch.setattr(library, "_ensure_cc", lambda *_: (9, 0, "a"))
    ours = NumbaKernels(dispatcher, "light", monkeypatch.setattr, lambda: None)

    def compiled(function, dtype="float64", lto=True, **options):
        array = getattr(dispatcher.types, dtype)[::1]
        return dispatcher._Kernel(function, (array,) * 3, lto=lto, **options), ours

    return compiled


def found_by(compiling, function, a, b, dtype="float64", **options):
    kernel, ours = compiling(function, dtype, **options)
    module = rewrite(ours._ptx_of(kernel), Source({}, is_python=True), "light")
    arrays = [np.array(values, dtype) for values in ([a], [b], [0])]
    words = [[*np.int64([0, 0, 1, x.itemsize]), x, *np.int64([1, x.itemsize])] for x in arrays]
    slot, name = np.zeros(1, SLOT), checked_name(kernel.entry_name)
    Machine(module.text).launch(name, (1,), (1,), [slot, *[x for each in words for x in each]])
    found = read_slot(slot.tobytes(), module.sites)
    assert all(each.site.path == __file__ for each in found)
    return [(KINDS[each.kind], each.site.operation, each.site.text) for each in found]


def quotient(a, b, out):
    speed = a[0] / b[0]
    out[0] = 0.5 * speed * speed


def logarithm(a, b, out):
    y = ln(a[0])  # not nan
    out[0] = y + b[0]


def power(a, b, out):
    y = a[0] ** b[0]
    out[0] = y + 1


def guarded(a, b, out):
    q = a[0] / b[0]
    out[0] = q if math.isfinite(q) else FAR


def remainder(a, b, out):
    if a[0] % b[0] == 1:
        out[0] = 1


def guarded_remainder(a, b, out):
    out[0] = a[0] // b[0] if b[0] else 7
    if b[0] != 0:
        out[0] += a[0] % b[0]
    out[0] += a[0] // (b[0] + 1)


@pytest.mark.parametrize("lto", [True, False])
def test_the_line_of_python_is_named(compiling, lto):
    assert found_by(compiling, quotient, 1, 0, lto=lto) == [
        ("divide", "divide", "speed = a[0] / b[0]")
    ]


@pytest.mark.parametrize(
    ("function", "a", "b", "dtype", "expected"),
    [
        (logarithm, 0, 1, "float32", ("divide", "log", "y = ln(a[0])  # not nan")),
        (logarithm, -1, 1, "float64", ("invalid", "log", "y = ln(a[0])  # not nan")),
        (power, -1, 0.5, "float32", ("invalid", "pow", "y = a[0] ** b[0]")),
        (remainder, 1, 0, "int64", ("divide", "remainder", "if a[0] % b[0] == 1:")),
        (quotient, np.nan, 1, "float32", None),
        (guarded, 1, 0, "float64", None),
        (guarded_remainder, 1, 0, "int64", None),
    ],
)
def test_what_is_a_fault(compiling, function, a, b, dtype, expected):
    assert found_by(compiling, function, a, b, dtype) == [expected] * bool(expected)


def test_a_device_function_has_its_own_lines(compiling):
    inner = require("numba.cuda").jit(device=True)(quotient)

    def outer(a, b, out):
        inner(a, b, out)

    assert found_by(compiling, outer, 1, 0) == [("divide", "divide", "speed = a[0] / b[0]")]


def test_the_copy_assembles_and_is_cached(compiling, monkeypatch):
    kernel, ours = compiling(quotient)
    text = ours._ptx_of(kernel)
    entry = ours._entry(kernel.library, text, [])
    cubin, contents = split_entry(entry)
    assert checked_name(kernel.entry_name).encode() in cubin and not contents.refusal
    monkeypatch.setattr("safearray._backends.cuda.user_kernels.entries.rewrite", None)
    assert ours._entry(kernel.library, text, []) == entry


def test_a_function_with_no_source_compiles_as_it_did(compiling):
    scope = {}
    exec(inspect.getsource(quotient), scope)
    with warnings.catch_warnings(action="error"):
        kernel, ours = compiling(scope["quotient"])
    assert ".file" not in ours._ptx_of(kernel)


def test_numba_launches_as_we_assume(compiling):
    kernel, ours = compiling(quotient)
    dispatcher = sys.modules["numba.cuda.dispatcher"]
    assert "launch(stream, config, kernel, *kernelargs)" in inspect.getsource(type(kernel).launch)
    assert dispatcher.launch == ours._launch_copy
    assert "cuDevicePrimaryCtxReset" in inspect.getsource(dispatcher.driver.Device.reset)


SOLVER = """
    import math, numpy as np
    np.row_stack = np.vstack
    from numba import cuda
    cuda.config.CUDA_LOW_OCCUPANCY_WARNINGS = cuda.config.CUDA_WARN_ON_IMPLICIT_COPY = 0
    @cuda.jit(**OPTIONS)
    def flow(mass, momentum, energy, scale):
        i = cuda.grid(1)
        speed = momentum[i] / mass[i]
        energy[i] = scale[0] * speed * speed - math.exp(scale[1]) * speed
    mass, momentum, energy = np.array([2, 1, MASS, 4]), np.ones(4), np.zeros(4)
"""
LAUNCHES = {
    "host arrays": "flow[2, 2](mass, momentum, energy, (0.5, 0.1))",
    "a stream that goes": """
        stream = cuda.stream()
        arrays = [cuda.to_device(x, stream) for x in (mass, momentum, energy)]
        flow[2, 2, stream](*arrays, (0.5, 0.1))
        energy = arrays[2].copy_to_host(stream=stream); stream.synchronize()
        del stream, arrays; flow.configure.cache_clear()
        cuda.current_context().deallocations.clear()
    """,
    "cupy": """
        import cupy as cp
        energy = cp.zeros(4)
        flow.forall(4, 2)(cp.array(mass) * 1, cp.ones(4), energy, (0.5, 0.1))
    """,
    "a reset": "flow[2, 2](mass, momentum, energy, (0.5, 0.1)); cuda.close()",
}


def solver(launch, mass=0.0, **options):
    source = textwrap.dedent(SOLVER).replace("OPTIONS", repr(options)).replace("MASS", str(mass))
    return f"{source}{textwrap.dedent(LAUNCHES[launch]).strip()}\nprint(energy.tolist())"


@needs_hooks
@on_gpu
@pytest.mark.parametrize("launch", LAUNCHES)
def test_a_program_is_checked(device, tmp_path, launch):
    pytest.importorskip("numba_cuda")
    done, report = run_program(tmp_path, solver(launch))
    assert (done.returncode, done.stdout) == (9, python(tmp_path, "a.py").stdout), done.stderr
    (fault,) = report["faults"]
    assert (fault["kind"], fault["op"], fault["count"]) == ("DIVIDE_BY_ZERO", "flow", 1)
    assert "flow" in (tmp_path / "a.py").read_text().splitlines()[fault["lineno"] - 1]
    assert fault["kernel"]["source"] == "speed = momentum[i] / mass[i]"
    assert "Exception ignored" not in done.stderr and not report["notes"], done.stderr


@needs_hooks
@on_gpu
@pytest.mark.parametrize("launch", ["host arrays", "a stream that goes"])
@pytest.mark.parametrize(("mass", "status"), [(0.0, 9), ("np.float64('N' + 'aN')", 0)])
def test_a_debug_build_is_judged(device, tmp_path, launch, mass, status):
    pytest.importorskip("numba_cuda")
    source = solver(launch, mass, debug=True, opt=False)
    done, _ = run_program(tmp_path, source.replace("momentum[i] / mass[i]", "math.log(mass[i])"))
    assert done.returncode == status, done.stderr
    assert "since it is compiled for debugging, so its arrays are judged" in done.stderr
