// The ufuncs whose bits differ between NumPy and CuPy, as CuPy computes them. A source that includes
// this is compiled with CuPy's options: subnormal float32 flush to zero, and a product may be fused
// with a sum. CuPy launches each ufunc by itself, so nothing may be fused across two of them.
#pragma once
#include "ops.cuh"

namespace as_cupy {

// Ends a computation, so that its last product is rounded before the next ufunc adds to it.
template <class T> T finished(T x) { return rounded_product(x, T(1)); }

// a * b + c * d, as NVRTC contracts it in CuPy's kernels. In a longer one it might choose otherwise.
template <class T> T sum_of_products(T a, T b, T c, T d) { return rounded_fma(a, b, rounded_product(c, d)); }

// C's own conversion, whatever that gives for a float out of an integer's range.
template <class To, class From> To converted(From x) {
  if constexpr (is_float<From> && is_integer<To>) return To(x);
  else return cast<To>(x);
}

template <class T> T add(T a, T b) {
  if constexpr (is_complex<T>) return {add(a.re, b.re), add(a.im, b.im)};
  else if constexpr (is_float<T>) return rounded_sum(a, b);
  else return ops::add(a, b);
}

template <class T> T subtract(T a, T b) {
  if constexpr (is_complex<T>) return {subtract(a.re, b.re), subtract(a.im, b.im)};
  else if constexpr (is_float<T>) return rounded_difference(a, b);
  else return ops::subtract(a, b);
}

template <class T> T multiply(T a, T b) {
  if constexpr (is_complex<T>) return {sum_of_products(a.re, b.re, -a.im, b.im), sum_of_products(a.re, b.im, a.im, b.re)};
  else if constexpr (is_float<T>) return rounded_product(a, b);
  else return ops::multiply(a, b);
}

template <class T> T square(T a) { return multiply(a, a); }
template <class T> T divide(T a, T b) { return a / b; }

// Both operands are scaled by the divisor's 1-norm first.
template <class T> Complex<T> divide(Complex<T> a, Complex<T> b) {
  T scale = T(1) / rounded_sum(::fabs(b.re), ::fabs(b.im));
  a = {rounded_product(a.re, scale), rounded_product(a.im, scale)};
  b = {rounded_product(b.re, scale), rounded_product(b.im, scale)};
  T inverse = T(1) / sum_of_products(b.re, b.re, b.im, b.im);
  return {rounded_product(sum_of_products(a.re, b.re, a.im, b.im), inverse),
          rounded_product(sum_of_products(a.im, b.re, -a.re, b.im), inverse)};
}

template <class T> T floor_divide(T a, T b) {
  if constexpr (is_float<T>) return ::floor(a / b);
  else return ops::floor_divide(a, b);
}

template <class T> T remainder(T a, T b) {
  if constexpr (is_float<T>) return rounded_fma(-b, floor_divide(a, b), a);
  else return ops::remainder(a, b);
}

template <class T> T absolute(T a) { return ops::absolute(a); }
template <class T> T absolute(Complex<T> z) { return finished(::hypot(opaque(z.re), opaque(z.im))); }

template <class T> T maximum(T a, T b) {
  if constexpr (is_float<T>) return is_nan(a) || is_nan(b) ? T(bit_cast<float>(0x7fffffffu)) : ::fmax(a, b);
  else return ops::maximum(a, b);
}

template <class T> T minimum(T a, T b) {
  if constexpr (is_float<T>) return is_nan(a) || is_nan(b) ? T(bit_cast<float>(0x7fffffffu)) : ::fmin(a, b);
  else return ops::minimum(a, b);
}

template <class T> T fmax(T a, T b) {
  if constexpr (is_float<T>) return ::fmax(a, b);
  else return ops::maximum(a, b);
}

template <class T> T fmin(T a, T b) {
  if constexpr (is_float<T>) return ::fmin(a, b);
  else return ops::minimum(a, b);
}

template <class T> T sign(T a) {
  if constexpr (is_float<T>) return a < 0 ? T(-1) : a > 0 ? T(1) : rounded_difference(a, a);
  else return ops::sign(a);
}

// The GPU reads only the low 32 bits of a count.
template <class T> T left_shift(T a, T count) { return ops::left_shift(a, T(uint32(count))); }
template <class T> T right_shift(T a, T count) { return ops::right_shift(a, T(uint32(count))); }

template <class T> T deg2rad(T a) { return rounded_product(a, T(3.14159265358979323846 / 180)); }
template <class T> T rad2deg(T a) { return rounded_product(a, T(180 / 3.14159265358979323846)); }

template <class T> T clip(T a, T low, T high) { return low > high ? high : a < low ? low : a > high ? high : a; }

#define FROM_CUDA(name, function) \
  template <class... T> auto name(T... args) { return finished(::function(opaque(args)...)); }
FROM_CUDA(power, pow) FROM_CUDA(cbrt, cbrt) FROM_CUDA(hypot, hypot) FROM_CUDA(expm1, expm1)
FROM_CUDA(log, log) FROM_CUDA(log2, log2) FROM_CUDA(log10, log10) FROM_CUDA(log1p, log1p)
FROM_CUDA(sin, sin) FROM_CUDA(cos, cos) FROM_CUDA(tan, tan)
FROM_CUDA(arcsin, asin) FROM_CUDA(arccos, acos) FROM_CUDA(arctan, atan) FROM_CUDA(arctan2, atan2)
FROM_CUDA(sinh, sinh) FROM_CUDA(cosh, cosh) FROM_CUDA(tanh, tanh)
FROM_CUDA(arcsinh, asinh) FROM_CUDA(arccosh, acosh) FROM_CUDA(arctanh, atanh)
#undef FROM_CUDA

template <class T> T exp2(T a) { return finished(::pow(T(2), opaque(a))); }
template <class T> T exp(T a) { return finished(::exp(opaque(a))); }

// Where exp(x) overflows though its product with a sine may not, CuPy takes exp(x - SHIFT ln 2), and
// scales the product back. It tells that range by the high 32 bits of x.
template <class T> struct ScaledExp {
  static constexpr bool IS_SINGLE = sizeof(T) == 4;
  static constexpr uint32 FIRST = IS_SINGLE ? 0x42b17218 : 0x40862e42, LAST = IS_SINGLE ? 0x43400074 : 0x4096b8e4;
  static constexpr int SHIFT = IS_SINGLE ? 235 : 1799, HEADROOM = IS_SINGLE ? 128 : 1024;
  static constexpr T SHIFT_LN2 = IS_SINGLE ? 162.88958740f : 1246.97177782734161156;

  static bool is_needed(T x) { return uint32(bit_cast<Bits<T>>(x) >> (8 * sizeof(T) - 32)) - FIRST <= LAST - FIRST; }

  static __noinline__ Complex<T> times(T x, Complex<T> phase) {
    int exponent;
    T size = ::ldexp(::frexp(exp(rounded_difference(x, SHIFT_LN2)), &exponent), HEADROOM);
    exponent += SHIFT - HEADROOM;
    return {::ldexp(rounded_product(phase.re, size), exponent), ::ldexp(rounded_product(phase.im, size), exponent)};
  }
};

template <class T> Complex<T> exp(Complex<T> z) {
  T size = exp(z.re);
  if (!(bit_cast<Bits<T>>(z.im) << 1)) return {size, z.im};  // a subnormal is not 0 here
  if (is_inf(z.re) && !is_finite(z.im)) return {size, z.re < 0 ? T(0) : not_a_number<T>()};
  Complex<T> phase = {cos(z.im), sin(z.im)};
  if (ScaledExp<T>::is_needed(z.re)) return ScaledExp<T>::times(z.re, phase);
  return {rounded_product(size, phase.re), rounded_product(size, phase.im)};
}

}  // namespace as_cupy
