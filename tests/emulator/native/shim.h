// CUDA's built-ins, for the host compiler. It includes no system header, to keep compiles short.
#pragma once
#include "scheduler.h"

#define SAFEARRAY_INTRINSICS
#define __global__
#define __device__
#define __host__
#define __grid_constant__
#define __launch_bounds__(...)
#define __forceinline__ inline
#define __noinline__
#define __shared__ static
#define memcpy __builtin_memcpy

#define in_global_memory(...) (__VA_ARGS__)

template <class T> T rounded_sum(T a, T b) { return a + b; }
template <class T> T rounded_difference(T a, T b) { return a - b; }
template <class T> T rounded_product(T a, T b) { return a * b; }
template <class T> T rounded_fma(T a, T b, T c) { return a * b + c; }
template <class T> T opaque(T x) { return x; }

// Integers.
#define __popc __builtin_popcount
#define __popcll __builtin_popcountll
#define __ffs __builtin_ffs
#define __ffsll __builtin_ffsll
inline int __clz(unsigned x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(unsigned long long x) { return x ? __builtin_clzll(x) : 64; }
#define __umul64hi(a, b) ((unsigned long long)((unsigned __int128)(a) * (unsigned long long)(b) >> 64))

// Warps.
template <class T> T __shfl_sync(unsigned mask, T value, int lane) {
  static_assert(sizeof(T) <= 8);
  unsigned long long bits = 0;
  memcpy(&bits, &value, sizeof(T));
  bits = emulator_collective(Collective::SHUFFLE, mask, bits, lane);
  memcpy(&value, &bits, sizeof(T));
  return value;
}
#define __shfl_xor_sync(mask, value, lanes) __shfl_sync(mask, value, threadIdx.x ^ (lanes))
template <class T> T __shfl_up_sync(unsigned mask, T value, unsigned lanes) {
  return __shfl_sync(mask, value, threadIdx.x - (threadIdx.x % 32 >= lanes ? lanes : 0));
}
template <class T> T __shfl_down_sync(unsigned mask, T value, unsigned lanes) {
  return __shfl_sync(mask, value, threadIdx.x + (threadIdx.x % 32 + lanes < 32 ? lanes : 0));
}
#define __ballot_sync(mask, vote) unsigned(emulator_collective(Collective::BALLOT, mask, bool(vote), 0))
#define __any_sync(mask, vote) int(__ballot_sync(mask, vote) != 0)
#define __all_sync(mask, vote) int(__ballot_sync(mask, !(vote)) == 0)
#define __match_any_sync(mask, value) unsigned(emulator_collective(Collective::MATCH, mask, value, 0))
// Each lane on its own, as a GPU may also run them.
#define lanes_here_with(key) (1u << threadIdx.x % 32)
inline float __fdividef(float a, float b) { return a / b; }
inline void __syncwarp(unsigned mask = ~0u) { emulator_collective(Collective::BALLOT, mask, 0, 0); }

// Atomics, for the types that CUDA has them for. Fibers switch only when they ask to.
#define __threadfence()
#define EMULATOR_ATOMIC(T, name, updated, ...)         \
  inline T name(T* cell, ##__VA_ARGS__, T value) {     \
    emulator_require_aligned(cell, sizeof(T));         \
    T old = *cell;                                     \
    *cell = updated;                                   \
    return old;                                        \
  }
#define EMULATOR_BOUNDS(T)                                 \
  EMULATOR_ATOMIC(T, atomicMin, value < old ? value : old) \
  EMULATOR_ATOMIC(T, atomicMax, value > old ? value : old)
#define EMULATOR_CAS(T) EMULATOR_ATOMIC(T, atomicCAS, old == expected ? value : old, T expected)
#define EMULATOR_ATOMICS(T)                  \
  EMULATOR_BOUNDS(T)                         \
  EMULATOR_CAS(T)                            \
  EMULATOR_ATOMIC(T, atomicAdd, old + value) \
  EMULATOR_ATOMIC(T, atomicAnd, old & value) \
  EMULATOR_ATOMIC(T, atomicOr, old | value)  \
  EMULATOR_ATOMIC(T, atomicXor, old ^ value) \
  EMULATOR_ATOMIC(T, atomicExch, value)
EMULATOR_ATOMICS(int)
EMULATOR_ATOMICS(unsigned)
EMULATOR_ATOMICS(unsigned long long)
EMULATOR_BOUNDS(long long)
EMULATOR_CAS(unsigned short)
EMULATOR_ATOMIC(double, atomicAdd, old + value)
template <class T> void post_add(T* cell, T value) { atomicAdd(cell, value); }
template <class T> void post_min(T* cell, T value) { atomicMin(cell, value); }
template <class T> void post_max(T* cell, T value) { atomicMax(cell, value); }

// The C math library, with CUDA's overloads for float. T stands for the floating type.
#define EMULATOR_MATH(name, Result, ...)                           \
  namespace emulator_double {                                      \
  using T = double;                                                \
  Result name(__VA_ARGS__) asm(#name);                             \
  }                                                                \
  namespace emulator_float {                                       \
  using T = float;                                                 \
  Result name(__VA_ARGS__) asm(#name "f");                         \
  Result name##f(__VA_ARGS__) asm(#name "f");                      \
  }                                                                \
  using emulator_double::name, emulator_float::name, emulator_float::name##f;
#define UNARY(name) EMULATOR_MATH(name, T, T)
#define BINARY(name) EMULATOR_MATH(name, T, T, T)
#pragma GCC visibility push(default)
UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan)
UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh)
UNARY(exp) UNARY(exp2) UNARY(exp10) UNARY(expm1) UNARY(log) UNARY(log2) UNARY(log10) UNARY(log1p)
UNARY(logb) UNARY(sqrt) UNARY(cbrt) UNARY(erf) UNARY(erfc) UNARY(tgamma) UNARY(lgamma)
UNARY(fabs) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(round) UNARY(rint) UNARY(nearbyint)
BINARY(atan2) BINARY(hypot) BINARY(pow) BINARY(fmod) BINARY(remainder) BINARY(copysign)
BINARY(fmin) BINARY(fmax) BINARY(fdim) BINARY(nextafter)
EMULATOR_MATH(fma, T, T, T, T)
EMULATOR_MATH(ldexp, T, T, int)
EMULATOR_MATH(scalbn, T, T, int)
EMULATOR_MATH(frexp, T, T, int*)
EMULATOR_MATH(modf, T, T, T*)
EMULATOR_MATH(ilogb, int, T)
EMULATOR_MATH(sincos, void, T, T*, T*)
#pragma GCC visibility pop
#undef UNARY
#undef BINARY

#define EMULATOR_TEST(name)                                   \
  inline bool name(float x) { return __builtin_##name(x); }   \
  inline bool name(double x) { return __builtin_##name(x); }
EMULATOR_TEST(isnan) EMULATOR_TEST(isinf) EMULATOR_TEST(isfinite) EMULATOR_TEST(signbit)

// The entry point that the scheduler calls for each thread. Each gets its own copy of the argument.
template <class Argument> Argument emulator_argument_of(void (*)(Argument));
#define EMULATOR_ENTRY(kernel)                                                        \
  extern "C" [[gnu::externally_visible]] void kernel##_thread(const void* argument) { \
    using Argument = decltype(emulator_argument_of(kernel));                          \
    static_assert(sizeof(Argument) <= 32764, "more than the driver takes");            \
    kernel(*(const Argument*)argument);                                               \
  }
