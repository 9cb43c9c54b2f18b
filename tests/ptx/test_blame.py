"""A rewritten kernel blames the line that made a NaN or an Inf that it stores, and nothing else."""

from pathlib import Path

import numpy as np
import pytest
from numpy import inf, nan

from tests.backends.cuda.support import require
from tests.ptx.support import ARCHITECTURES, Seen, faults_of, findings_of

TEMPLATE = """
{preamble}
extern "C" __global__ void k(const {T}* as, const {T}* bs, {T}* out) {{
  typedef {T} T;
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  T a = as[i], b = bs[i];
  {body}
}}"""
C_TYPES = {"f2": "__half", "f4": "float", "f8": "double", "i4": "int", "u8": "unsigned long long"}
MAGIC = "BIG"  # stands for a number whose square overflows


@pytest.fixture(params=ARCHITECTURES)
def architecture(request):
    return request.param


@pytest.fixture(params=["f4", "f8"])
def dtype(request):
    return request.param


@pytest.fixture(params=["light", "deep"])
def mode(request):
    return request.param


def kernel_and_args(body, pairs, dtype, preamble=""):
    preamble += "\n#include <cuda_fp16.h>" * (dtype == "f2")
    preamble += "\n#define INFINITY __int_as_float(0x7f800000)" * ("INFINITY" in body + preamble)
    source = TEMPLATE.format(T=C_TYPES[dtype], body=body.replace("; ", ";\n"), preamble=preamble)
    big = np.finfo(dtype).max / 2 if dtype[0] == "f" else None
    a, b = np.array([[big if x == MAGIC else x for x in pair] for pair in pairs], dtype).T.copy()
    return source, [a, b, np.zeros_like(a)]


@pytest.fixture
def run(architecture, dtype, mode):
    def run(body, *pairs, preamble="", **options):
        source, args = kernel_and_args(body, pairs, dtype, preamble)
        return faults_of(source, args, mode, architecture, **options)

    return run


QUOTIENT = "T q = a / b;"


def test_a_quotient_is_followed_to_the_store(run):
    body = f"{QUOTIENT} out[i] = (q * q - q) * 0.5f;"
    assert run(body, (1, 2), (0, 3)) == []
    assert run(body, (1, 2), (1, 0), (2, 0), (0, 0)) == [
        Seen("divide", "divide", 2, QUOTIENT),
        Seen("invalid", "divide", 1, QUOTIENT),
    ]


def test_what_was_given_is_no_fault(run):
    given = (nan, 1), (1, nan), (inf, 1), (-inf, 0), (nan, 0), (0, inf)
    assert run(f"{QUOTIENT} out[i] = q * 3 + sqrt(b);", *given) == []


@pytest.mark.parametrize(
    "guard",
    [
        "isfinite(q) ? q : 0",
        "b != 0 ? q : 0",
        "fmin(q, T(5))",
        "1 / (1 + q)",
        "exp(-q)",
        "tanh(q)",
    ],
)
def test_a_guarded_value_is_no_fault_and_takes_no_blame(run, guard):
    body = f"{QUOTIENT} T g = {guard}; T r = sqrt(as[i + 1]); out[i] = g + r;"
    assert run(body, (1, 0), (4, 1), block=(1,)) == []
    assert run(body, (1, 0), (nan, 1), block=(1,)) == []
    root = Seen("invalid", "sqrt", 1, "T r = sqrt(as[i + 1]);")
    assert run(body, (1, 0), (-4, 1), block=(1,)) == [root]


@pytest.mark.parametrize("guard", ["isnan(a) ? 0 : a", "fmax(a, T(0))"])
def test_a_given_nan_that_was_removed_excuses_nothing(run, guard):
    body = f"T g = {guard}; T q = 1 / b; out[i] = g + q;"
    assert [(f.kind, f.text) for f in run(body, (nan, 0))] == [("divide", "T q = 1 / b;")]


def test_each_element_of_a_loop_has_its_own_excuse(run):
    body = "for (int j = 0; j < 3 + i; j++)\nout[j] = as[j] / bs[j];"
    found = run(body, (nan, 1), (1, 0), (1, nan), block=(1,))
    assert found == [Seen("divide", "divide", 1, "out[j] = as[j] / bs[j];")]


def test_a_sum_keeps_the_tag_of_its_term(run):
    body = "T s = 0; for (int j = 0; j < 5 + i; j++)\ns += as[j] / bs[j]; out[i] = s * 2;"
    ones = [(1, 1)] * 3
    assert run(body, (1, 1), (1, 0), *ones, block=(1,))[0][:3] == ("divide", "divide", 1)
    assert run(body, (1, 1), (nan, 1), *ones, block=(1,)) == []


def test_a_later_line_does_not_take_the_blame_in_the_next_pass(run):
    body = "for (int j = 0; j < 3 + i; j++) {\na = sqrt(a); a = a / bs[j]; } out[i] = a;"
    assert [f.text for f in run(body, (4, 0), (0, 1), (0, 1), block=(1,))] == ["a = a / bs[j];"]


def test_light_says_where_an_overflow_was_stored_and_deep_where_it_was_made(run, mode):
    found = run("T p = a * a; T s = p * b; out[i] = s / 3;", (MAGIC, 2), (1, 2))
    place = ("multiply", "T p = a * a;") if mode == "deep" else ("", "out[i] = s / 3;")
    assert found == [Seen("overflow", place[0], 1, place[1])]


def test_a_nan_from_given_infinities_is_a_fault(run, mode):
    found = run("T d = a - b; out[i] = d * 3;", (inf, inf), (inf, 1))
    place = ("subtract", "T d = a - b;") if mode == "deep" else ("", "out[i] = d * 3;")
    assert found == [Seen("invalid", place[0], 1, place[1])]


@pytest.mark.parametrize(
    "body",
    [
        "out[i] = a > 0 ? a * b : INFINITY;",
        "out[i] = a > 0 ? log(a) : -INFINITY;",
        "T y; if (a > 0)\ny = log(a); else\ny = -INFINITY; out[i] = y * 2;",
        "T y = -INFINITY; if (a > 0)\ny = pow(a, b); out[i] = y;",
        "T fill = -INFINITY; out[i] = a > 0 ? exp(a) : fill;",
        "T m = -INFINITY; for (int j = 0; j < a; j++)\nm = fmax(m, bs[j]); out[i] = m + 1;",
        'out[i] = a > 0 ? a * b : nan("");',
        "T best = 1.0 / 0.0; for (int j = 0; j < a; j++)\nbest = fmin(best, bs[j]); out[i] = best;",
        "out[i] = a < 0 ? T(0.0 / 0.0) : sqrt(a);",
        "T y = log(b);out[i] = a > 0 ? y : INFINITY;",
        "out[i] = copysign(T(INFINITY), a * b);",
        "out[i] = __int_as_float(0x7f800000 | __float_as_int(a * b));",
    ],
)
def test_what_the_source_means_is_no_fault(run, body):
    assert run(body, (0, 1), (-1, 2), (1, 3)) == []


def test_a_meant_infinity_does_not_excuse_the_maximum_that_beats_it(run):
    body = "T m = -INFINITY; for (int j = 0; j <= i; j++)\nm = fmax(m, a / bs[j]); out[i] = m;"
    assert [f[:3] for f in run(body, (1, 0))] == [("divide", "divide", 1)]


FUNCTIONS = {
    "log(a)": [((0, 0), "divide"), ((-1, 0), "invalid")],
    "log2(a)": [((0, 0), "divide")],
    "log10(a)": [((-1, 0), "invalid")],
    "log1p(a)": [((-1, 0), "divide"), ((-2, 0), "invalid")],
    "exp(a)": [((1000, 0), "overflow")],
    "exp2(a)": [((2000, 0), "overflow")],
    "expm1(a)": [((1000, 0), "overflow")],
    "pow(a, b)": [((-1, 0.5), "invalid"), ((10, 400), "overflow")],
    "cosh(a)": [((1000, 0), "overflow")],
    "sinh(a)": [((-1000, 0), "overflow")],
    "acos(a)": [((2, 0), "invalid")],
    "acosh(a)": [((0, 0), "invalid")],
    "atanh(a)": [((1, 0), "divide"), ((2, 0), "invalid")],
    "fmod(a, b)": [((1, 0), "invalid")],
    "lgamma(a)": [((0, 0), "overflow")],
    "erfinv(a)": [((1, 0), "divide")],
    "hypot(a, b)": [],
    "atan2(a, b)": [],
    "erfc(a)": [],
    "rsqrt(a)": [((0, 0), "divide"), ((-1, 0), "invalid")],
}


@pytest.mark.parametrize("call", FUNCTIONS)
def test_a_math_function_is_blamed_only_for_what_it_makes(architecture, dtype, call):
    def run(*pairs):
        source, args = kernel_and_args(f"T y = {call}; out[i] = y + 1;", pairs, dtype)
        return faults_of(source, args, "light", architecture), args[2]

    for pair, kind in FUNCTIONS[call]:
        assert run(pair)[0] == [Seen(kind, call.partition("(")[0], 1, f"T y = {call};")]
    values = [nan, inf, -inf, 0, 0.5, 2]
    pairs = [(a, b) for a in values for b in (values if "b)" in call else [1])]
    found, out = run(*pairs)
    a, b = np.array(pairs).T
    is_made = np.where(np.isnan(out), ~np.isnan(a) & ~np.isnan(b), np.isfinite(a) & np.isfinite(b))
    assert sum(f.count for f in found) == np.sum(is_made & ~np.isfinite(out))


def test_an_overflow_that_a_sigmoid_absorbs_is_no_fault(run):
    assert run("out[i] = 1 / (1 + exp(-a));", (-1000, 0), (1000, 0), (nan, 0)) == []


def test_a_quotient_beside_a_math_function_keeps_its_kind(run):
    assert [f[:2] for f in run("out[i] = exp(a) / b;", (1, 0))] == [("divide", "divide")]


def test_a_function_inside_a_macro_is_known(run):
    found = run("out[i] = ENTROPY(a);", (0, 0), preamble="#define ENTROPY(p) (p * log(p))")
    assert [f[:3] for f in found] == [("invalid", "log", 1)]


def test_fast_math(run):
    found = run("T y = log(a); out[i] = y / b + 1;", (0, 1), (2, 1), options=("--use_fast_math",))
    assert found == [Seen("divide", "log", 1, "T y = log(a);")]


SHARING = {
    "shared memory": """__shared__ T tile[4]; tile[i] = q; __syncthreads();
        if (i == 0) { T s = tile[0] + tile[1] + tile[2] + tile[3]; STORE }""",
    "a copy from shared memory": """__shared__ T tile[4]; tile[i] = q; __syncthreads();
        if (i == 0) { T s = tile[2]; STORE }""",
    "a shuffle": """T s = q + __shfl_down_sync(15, q, 2); if (i == 0) { STORE }""",
    "local memory": """T kept[9]; for (int j = 0; j < 9; j++) kept[j] = j; kept[i] = q;
        T s = kept[int(fabs(bs[0])) + 1]; if (i == 2) { STORE }""",
    "a call": "T s = twice(q); STORE",
    "its bits": "float f = q; T s = __int_as_float(__float_as_int(f) ^ i << 31); STORE",
}


@pytest.mark.parametrize("way", SHARING)
def test_a_value_is_followed_through(run, way):
    def through(pair, store):
        body = f"{QUOTIENT} {SHARING[way]}".replace("STORE", store)
        preamble = "template <class T> __noinline__ T twice(T x) { return x + x; }"
        return run(body, (1, 1), (1, 1), pair, (1, 1), preamble=preamble)

    assert through((1, 0), "out[i] = s;") == [Seen("divide", "divide", 1, QUOTIENT)]
    assert through((1, 0), "out[i] = isfinite(s) ? s : 0;") == []
    assert through((nan, 1), "out[i] = s;") == []


@pytest.mark.parametrize("inlining", ["__noinline__", "__forceinline__"])
def test_a_device_functions_own_line_is_named(run, inlining):
    line = "*to = x / y;"
    preamble = f"template <class T> {inlining} void put(T* to, T x, T y) {{\n{line}\n}}"
    assert run("put(out + i, a, b);", (1, 0), (nan, 0), preamble=preamble) == [
        Seen("divide", "divide", 1, line)
    ]
    body = "T q; put(&q, a, b); out[i] = q;"
    assert run(body, (1, 0), preamble=preamble) == [Seen("divide", "divide", 1, line)]
    assert run(body.replace("= q", "= isinf(q) ? 0 : q"), (1, 0), preamble=preamble) == []


@pytest.mark.parametrize("body", ["atomicAdd(out, a);", "out[i + 1] = atomicAdd(out, a) > 0;"])
def test_a_sum_that_overflows_inside_an_atomic(run, body):
    big, guarded = [(MAGIC, 1)] * 4, f"if (i < 4) {body}"
    assert [each[:3] for each in run(guarded, *big, (1, 1))] == [("overflow", "atomic add", 1)]
    assert run(guarded, *big[:2], (1, 1), (-1, 1), (1, 1)) == []
    assert run(guarded, (inf, 1), (nan, 1), *big[:3]) == []
    opposite = run(guarded, (inf, 1), (-inf, 1), *big[:3])
    assert [each[:3] for each in opposite] == [("invalid", "atomic add", 1)]


def test_a_sum_that_overflows_in_shared_memory_counts_once_stored(run):
    body = "__shared__ T s; s = 0; __syncthreads(); atomicAdd(&s, a); __syncthreads(); out[i] = "
    big = [(MAGIC, 1)] * 3
    assert [each[:3] for each in run(body + "s;", *big)] == [("overflow", "atomic add", 3)]
    assert run(body + "s > 0;", *big) == []


def test_an_atomic_is_a_store(run):
    body = f"{QUOTIENT} atomicAdd(out, q);"
    assert run(body, (1, 0), (1, 1), (nan, 1)) == [Seen("divide", "divide", 1, QUOTIENT)]


def test_a_vector_is_stored_lane_by_lane(architecture):
    body = f"{QUOTIENT} ((float4*)out)[0] = make_float4(q, a, q + as[1], -q);"
    source, args = kernel_and_args(body, [(1, 0), (nan, 0), (0, 0), (0, 0)], "f4")
    assert faults_of(source, args, "light", architecture, block=(1,))[0][:3] == (
        "divide",
        "divide",
        2,
    )


@pytest.mark.parametrize(
    "body",
    [
        "out[i] = a * b;",
        "out[i] = __float2half(__half2float(a) * __half2float(b));",
        "if (i == 0) *(__half2*)out = __hmul2(*(__half2*)as, *(__half2*)bs);",
        "if (i == 0) *(__half2*)out = __floats2half2_rn(float(a) * float(b), float(as[1]) * 2);",
    ],
)
def test_float16_overflows(architecture, mode, body):
    def run(*pairs):
        return faults_of(*kernel_and_args(body, pairs, "f2"), mode, architecture)

    assert [(f.kind, f.count, f.text) for f in run((300, 300), (1, 1))] == [("overflow", 1, body)]
    assert run((inf, 2), (200, 200)) == run((nan, 2), (200, 200)) == []


@pytest.mark.parametrize("dtype", ["i4", "u8"])
@pytest.mark.parametrize(("sign", "operation"), [("/", "divide"), ("%", "remainder")])
def test_integer_division_by_zero(architecture, dtype, sign, operation):
    source, args = kernel_and_args(f"out[i] = a {sign} b;", [(6, 3), (7, 0), (8, 0)], dtype)
    (found,) = findings_of(source, args, "light", architecture)
    assert (found.kind, found.site.operation, found.count) == (0, operation, 2)
    assert (found.thread, found.operands) == (1, (7, 0))


def test_the_first_thread_is_named_with_its_operands(architecture, dtype):
    source = f"""extern "C" __global__ void k(const {C_TYPES[dtype]}* a, {C_TYPES[dtype]}* out) {{
        int block = blockIdx.y * gridDim.x + blockIdx.x;
        int i = (block * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
        out[i] = sqrt(a[i]);
    }}"""
    a = np.ones((3, 2, 5, 8), dtype)
    a[1, 1, 4, 2:], a[2] = -np.arange(3, 9), -1
    (found,) = findings_of(source, [a, a * 0], "light", architecture, (2, 3), (8, 5))
    assert (found.count, found.block, found.thread) == (86, 3, 34)
    assert (found.grid_size, found.block_size, found.operands) == ((2, 3, 1), (8, 5, 1), (-3,))
    assert found.site.line == 4


def test_an_argument_is_given(architecture):
    source = 'extern "C" __global__ void k(float* out, float x) { out[0] = x * out[0]; }'
    assert faults_of(source, [np.ones(1, "f4"), np.float32(nan)], "light", architecture) == []


@pytest.mark.parametrize(
    ("preamble", "body"),
    [
        ("template <class T> T f(T x) { return log(x); }", "out[i] = f(a);"),
        ("", "if (i < 5) { out[i] = log(a); }"),
        ("", "T t = a * 2;out[i] = log(t);"),
        ("#define LOWEST -INFINITY", "T row_max = b; out[i] = row_max + log(a);"),
        ("", "out[i] = OPTION(a);"),
    ],
)
def test_a_function_is_found_however_its_line_is_written(run, preamble, body):
    found = run(body, (0, 1), preamble=preamble, options=("-DOPTION=log",))
    assert [f[:3] for f in found] == [("divide", "log", 1)]


def test_an_index_beside_staged_floats_is_no_nan(architecture):
    source = """extern "C" __global__ void k(const float* a, float* least, int* where) {
        __shared__ float values[2];
        __shared__ int indices[2];
        int i = threadIdx.x;
        values[i] = 1 / a[i], indices[i] = -1;
        __syncthreads();
        least[i] = fminf(values[0], values[1]), where[i] = indices[1 - i];
    }"""
    args = [np.array([0, 1], "f4"), np.zeros(2, "f4"), np.zeros(2, "i4")]
    assert faults_of(source, args, "light", architecture) == []
    assert args[2].tolist() == [-1, -1]


@pytest.mark.parametrize(
    ("function", "faulty", "kind"),
    [("exp", 1000 + 0j, "overflow"), ("log", 0, "divide"), ("sqrt", None, None)],
)
def test_cupys_complex_functions(dtype, function, faulty, kind):
    include = Path(require("cupy").__file__).parent / "_core" / "include"
    folders = include, *[include / "cupy" / "_cccl" / x for x in ("libcudacxx", "thrust", "cub")]
    source = f"""#include <cupy/complex.cuh>
    extern "C" __global__ void k(complex<{C_TYPES[dtype]}>* z, complex<{C_TYPES[dtype]}>* out) {{
        out[threadIdx.x] = {function}(z[threadIdx.x]);
    }}"""

    def run(*values):
        z = np.array(values, np.result_type(dtype, 1j))
        return faults_of(source, [z, np.zeros_like(z)], options=tuple(f"-I{x}" for x in folders))

    assert run(1 + 2j, -4, complex(nan, 1), complex(1, nan), complex(nan, 0)) == []
    if kind:
        assert [f[:2] for f in run(faulty)] == [(kind, function)]


STAGING = """__shared__ T made[2], other[2];
    made[i] = a / b; other[i] = OTHER; __syncthreads();
    out[i] = i ? other[0] : RESULT;"""


@pytest.mark.parametrize(("other", "given"), [("as[2]", nan), ("as[2]", inf), ("INFINITY", 1)])
def test_a_guarded_value_in_shared_memory_is_not_blamed_for_a_given_one(run, other, given):
    body = STAGING.replace("OTHER", other).replace("RESULT", "fmin(made[0], made[1])")
    assert run(body, (1, 1), (1, 0), (given, 1), block=(2,)) == []


def test_a_meant_inf_in_shared_memory_excuses_no_nan(run):
    body = STAGING.replace("OTHER", "INFINITY").replace("RESULT", "made[0] + made[1]")
    assert [f[:3] for f in run(body, (1, 1), (0, 0))] == [("invalid", "divide", 1)]
