// The only inline PTX. Writing it here spares every kernel the toolkit's headers, which are slow
// to parse. Every function in these files is device code: see the compiler's options.
#ifndef SAFEARRAY_INTRINSICS
#define SAFEARRAY_INTRINSICS

inline float half_bits_to_float(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

inline unsigned short to_half_bits(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

inline unsigned short to_half_bits(double value) {
  unsigned short bits;
  asm("cvt.rn.f16.f64 %0, %1;" : "=h"(bits) : "d"(value));
  return bits;
}

// Four atomic additions to aligned neighbours.
inline void atomic_add4(float* cells, float a, float b, float c, float d) {
#if __CUDA_ARCH__ >= 900
  asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(__cvta_generic_to_global(cells)),
               "f"(a), "f"(b), "f"(c), "f"(d)
               : "memory");
#else
  atomicAdd(cells, a), atomicAdd(cells + 1, b), atomicAdd(cells + 2, c), atomicAdd(cells + 3, d);
#endif
}

// The lanes that are here now with the same key. For code in which a warp has diverged.
inline unsigned lanes_here_with(unsigned long long key) { return __match_any_sync(__activemask(), key); }

// Addresses that were computed as integers would otherwise get slower, generic instructions.
template <class T> T* in_global_memory(T* address) {
  return (T*)__cvta_global_to_generic((size_t)address);
}

#endif
