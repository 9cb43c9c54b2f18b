"""The parser and the rewriter, on the compiler's own output and on damaged copies of it."""

import random
import re

import pytest

from safearray._backends.cuda.ptx.rewriting import as_cuda, rewrite
from safearray._backends.cuda.ptx.source import Source
from safearray._backends.cuda.ptx.syntax import Unsupported, parse
from tests.ptx.support import ARCHITECTURES, FILE, compiled, rewritten

SOURCES = {
    "text and variables": r"""
        __constant__ double table[3] = {1, 2.5, 1e300};
        __device__ const char* names[] = {"a;{\"", "// }"};
        __device__ __managed__ int calls;
        extern "C" __global__ void __launch_bounds__(64, 2) k(double* x, int n) {
            printf("%s %f;\n", names[n], x[0] / table[n]);
            x[1] = pow(x[0], x[2]) + sin(x[3]) + atomicAdd(&calls, 1) % n;
        }""",
    "templates and calls": """
        struct Pair { float a; double b; };
        template <class T> __noinline__ Pair both(T x, T* y) {
            *y = x / *y;
            return {x * x, 1. / x};
        }
        __noinline__ float depth(float x, int n) { return n ? sqrtf(depth(x - 1, n - 1)) : x; }
        extern "C" __global__ void k(float* x, Pair p) {
            float local = p.a;
            Pair q = both(x[0], &local), r = both(x[1], x + 2);
            x[3] = depth(q.a + r.b + local, threadIdx.x);
        }
        __global__ void other(float* x) { x[0] = depth(x[1], 9); }""",
    "jumps and assembly": """
        extern "C" __global__ void k(float* x, int n) {
            extern __shared__ float tile[];
            float v = x[n];
            if (threadIdx.x > n) return;
            #pragma unroll 1
            for (int j = 0; j < n; j++) switch (int(x[j])) {
                case 0: v += 1; break; case 1: v *= v; break; case 2: v = logf(v); break;
                case 3: x[j] = v / 3; return; case 4: v = -v; break; case 5: v = tile[j];
            }
            asm("{ .reg .f32 r0; .reg .pred p; shfl.sync.down.b32 r0|p, %0, 1, 31, -1;"
                "  @p add.f32 r0, r0, %0; @!p bra DONE; mov.f32 %0, r0; DONE: }" : "+f"(v));
            tile[threadIdx.x] = v;
            __syncthreads();
            atomicMax((int*)x, __float_as_int(tile[0] + __ldg(x + 1)));
        }""",
    "narrow floats": """
        #include <cuda_bf16.h>
        #include <cuda_fp16.h>
        extern "C" __global__ void k(__half2* h, __nv_bfloat162* b, double2* z, size_t texture) {
            h[0] = __hfma2(h2log(h[1]), h[2], h[3] / h[4]);
            b[0] = b[1] * b[2] + __float2bfloat162_rn(tex1Dfetch<float>(texture, 1));
            atomicAdd(&h[5].x, hexp(h[6].y));
            z[0] = {z[1].x * z[2].x - z[1].y * z[2].y, fmax(rsqrt(z[3].x), z[3].y)};
        }""",
}
each_source = pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
each_architecture = pytest.mark.parametrize("architecture", [75, *ARCHITECTURES])


def words(ptx):
    """Its tokens, less comments, settings and all that is for a debugger."""
    ptx = re.sub(r'("[^"\n]*")|//.*|/\*[\s\S]*?\*/', lambda m: m[1] or " ", ptx.rstrip("\0"))
    ptx = re.sub(
        r"\.loc\s+\d+\s+\d+\s+\d+(,\s*function_name[^,]*,\s*inlined_at(\s+\d+){3})?", "", ptx
    )
    ptx = re.sub(
        r'\.section\s[^}]*\}|\.file\s+\d+\s+".*"|\.(version|target|address_size) \S+', "", ptx
    )
    return re.findall(r"%?[\w$]+|\S", ptx)


@each_source
@each_architecture
def test_printing_gives_back_what_was_parsed(source, architecture):
    ptx = compiled(source, architecture)
    assert words(str(parse(ptx))) == words(ptx)


@each_source
@each_architecture
@pytest.mark.parametrize("mode", ["light", "deep"])
def test_what_we_write_assembles(source, architecture, mode):
    module = rewritten(source, mode, architecture)
    assert all(outcome.has_copy for outcome in module.kernels.values())
    cubin = compiled(as_cuda(module), architecture, "cubin", ())
    assert b"\0k$checked\0" in cubin and b"\0k\0" in cubin


@each_source
def test_damaged_ptx_is_parsed_whole_or_refused(source):
    ptx, rng, refused = compiled(source), random.Random(source), 0
    pieces = re.findall(r"\s+|[\w.$%]+|.", ptx[ptx.index(".address_size") :])
    for _ in range(100):
        damaged, at = pieces.copy(), rng.randrange(4, len(pieces))
        damaged[at : at + rng.choice([0, 1, 1, 9, 10**6])] = rng.choices(pieces, k=rng.randrange(3))
        try:
            module = parse("".join(damaged))
        except Unsupported:
            refused += 1
        else:
            assert words(str(module)) == words("".join(damaged))
    assert 20 < refused < 100


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("x[0] = ((float (*)(float))x)(x[1]);", "it calls a function through a pointer"),
        ("surf1Dwrite(x[0] / x[1], 0, 0);", "it has the instruction sust.b.1d.b32.trap"),
    ],
)
def test_a_kernel_that_we_cannot_follow_is_refused_alone(body, reason):
    source = f"""extern "C" __global__ void k(float* x) {{ {body} }}
        extern "C" __global__ void fine(float* x) {{ x[0] /= x[1]; }}"""
    kernels = rewrite(compiled(source), Source({FILE: source}), "light").kernels
    assert (kernels["k"].refusal, kernels["k"].has_copy) == (reason, False)
    assert kernels["fine"].has_copy


def test_a_kernel_that_only_copies_needs_no_copy():
    source = 'extern "C" __global__ void k(float* x, int* n) { x[0] = x[*n / 3]; n[1] = x[2] + 1; }'
    assert rewritten(source).kernels["k"] == (False, False, "", 2)


def test_no_check_reads_a_product_that_could_be_fused():
    source = """extern "C" __global__ void k(float* x) {
        x[0] = x[1] * x[2] - x[3] * x[4];
        x[5] = __fdividef(x[6], x[7]) + x[8];
        x[9] = sinf(x[10]) * x[11] * 0.5f;
    }"""
    body = parse(rewritten(source, "deep").text).functions()["k$checked"].instructions()
    own = [each for each in body if "safearray" not in str(each)]
    stored = {r for each in own if each.name == "st" for r in each.sources}
    fusable = [
        i for i in own if i.name == "div" or (i.name, i.modifiers) == ("mul", ("ftz", "f32"))
    ]
    only_summed = {
        register
        for register in {r for each in fusable for r in each.results} - stored
        if all(
            i.name in ("add", "sub") or "0f3F000000" in str(i) for i in own if register in i.sources
        )
    }
    assert len(only_summed) >= 4
    assert not only_summed & {r for each in body if each not in own for r in each.sources}
