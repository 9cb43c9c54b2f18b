// Roots, exponentials and logarithms. Complex special values follow Annex G of the C standard.
#pragma once
#include "types.cuh"

namespace ops {

template <class T> T sqrt(T a) { return ::sqrt(a); }
template <class T> T exp(T a) { return ::exp(a); }
template <class T> T log(T a) { return ::log(a); }

inline complex128 sqrt(complex128 z) {
  double x = z.re, y = z.im;
  if (is_inf(y)) return {infinity<double>(), y};
  if (is_inf(x)) return x > 0 ? complex128{x, 0 * y} : complex128{::fabs(0 * y), ::copysign(x, y)};
  if (x == 0 && y == 0) return {0, y};
  double largest = ::fmax(::fabs(x), ::fabs(y));
  double scale = largest > 0x1p1020 ? 0.5 : largest < 0x1p-1000 ? 0x1p54 : 1;
  double a = x * scale * scale, b = y * scale * scale;
  double root = ::sqrt((::fabs(a) + ::hypot(a, b)) / 2) / scale, other = y / (2 * root);
  return x >= 0 ? complex128{root, other} : complex128{::fabs(other), ::copysign(root, y)};
}

inline complex128 exp(complex128 z) {
  double x = z.re, y = z.im;
  if (y == 0) return {::exp(x), y};
  if (is_inf(x) && !is_finite(y)) return x < 0 ? complex128{0, ::copysign(0.0, y)} : complex128{x, y - y};
  if (x < 709) return {::exp(x) * ::cos(y), ::exp(x) * ::sin(y)};
  // exp(x) alone overflows where its product with a small sine does not.
  double root = ::exp(x / 4);
  return {root * ::cos(y) * root * root * root, root * ::sin(y) * root * root * root};
}

inline complex128 log(complex128 z) {
  double angle = ::atan2(z.im, z.re), modulus = ::hypot(z.re, z.im);
  if (modulus > 0.71 && modulus < 1.73) {
    double large = ::fmax(::fabs(z.re), ::fabs(z.im)), small = ::fmin(::fabs(z.re), ::fabs(z.im));
    // |z|^2 - 1, with the rounding errors of the squares added back.
    double a = large * large, b = small * small;
    double errors = ::fma(large, large, -a) + ::fma(small, small, -b);
    return {::log1p((a < 0.5 ? (a - 0.5) + (b - 0.5) : (a - 1) + b) + errors) / 2, angle};
  }
  int shift = modulus > 0x1p1000 ? -2 : modulus < 0x1p-1000 ? 54 : 0;
  if (shift) modulus = ::hypot(::ldexp(z.re, shift), ::ldexp(z.im, shift));
  return {::log(modulus) - shift * 0.6931471805599453, angle};
}

inline complex64 sqrt(complex64 z) { return cast<complex64>(sqrt(cast<complex128>(z))); }
inline complex64 exp(complex64 z) { return cast<complex64>(exp(cast<complex128>(z))); }
inline complex64 log(complex64 z) { return cast<complex64>(log(cast<complex128>(z))); }

}  // namespace ops
