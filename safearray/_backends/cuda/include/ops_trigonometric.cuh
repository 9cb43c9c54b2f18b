// The circular and hyperbolic functions. Complex special values follow Annex G of the C standard.
#pragma once
#include "ops_exponential.cuh"

namespace ops {

constexpr double PI = 3.141592653589793;

template <class T> T degrees(T a) { return a * (T(180) / T(PI)); }
template <class T> T radians(T a) { return a * (T(PI) / T(180)); }
template <class T> T rad2deg(T a) { return degrees(a); }
template <class T> T deg2rad(T a) { return radians(a); }

template <class T> T sin(T a) { return ::sin(a); }
template <class T> T cos(T a) { return ::cos(a); }
template <class T> T tan(T a) { return ::tan(a); }
template <class T> T sinh(T a) { return ::sinh(a); }
template <class T> T cosh(T a) { return ::cosh(a); }
template <class T> T tanh(T a) { return ::tanh(a); }
template <class T> T arcsin(T a) { return ::asin(a); }
template <class T> T arccos(T a) { return ::acos(a); }
template <class T> T arctan(T a) { return ::atan(a); }
template <class T> T arctan2(T y, T x) { return ::atan2(y, x); }
template <class T> T arcsinh(T a) { return ::asinh(a); }
template <class T> T arccosh(T a) { return ::acosh(a); }
template <class T> T arctanh(T a) { return ::atanh(a); }

// cosh(x) times the real part, and sinh(x) times the imaginary part.
inline complex128 times_cosh_and_sinh(double x, complex128 z) {
  if (::fabs(x) < EXP_IS_FINITE_BELOW) return {::cosh(x) * z.re, ::sinh(x) * z.im};
  return {times_exp(::fabs(x), z.re, 0.5), times_exp(::fabs(x), z.im, ::copysign(0.5, x))};
}

inline complex128 swapped(complex128 z) { return {z.im, z.re}; }

inline complex128 sinh(complex128 z) {
  double x = z.re, y = z.im;
  if (y == 0) return {::sinh(x), y};
  if (!is_finite(y) && (x == 0 || is_inf(x))) return {x, y - y};
  return swapped(times_cosh_and_sinh(x, {::sin(y), ::cos(y)}));
}

inline complex128 cosh(complex128 z) {
  double x = z.re, y = z.im;
  if (y == 0) return {::cosh(x), ::copysign(1.0, x) * y};
  if (!is_finite(y) && x == 0) return {y - y, 0};
  if (!is_finite(y) && is_inf(x)) return {::fabs(x), y - y};
  return times_cosh_and_sinh(x, {::cos(y), ::sin(y)});
}

// Kahan's form, in which nothing cancels.
inline complex128 tanh(complex128 z) {
  double x = z.re, y = z.im;
  if (y == 0) return {::tanh(x), y};
  if (!is_finite(y)) return is_inf(x) ? complex128{::copysign(1.0, x), ::copysign(0.0, y)} : complex128{x == 0 ? x : y - y, y - y};
  if (::fabs(x) > 22) return {::copysign(1.0, x), 4 * ::sin(y) * ::cos(y) * ::exp(-2 * ::fabs(x))};
  double t = ::tan(y), s = ::sinh(x), secant2 = 1 + t * t, divisor = 1 + secant2 * s * s;
  return {secant2 * ::sqrt(1 + s * s) * s / divisor, t / divisor};
}

inline complex128 sin(complex128 z) { return swapped(sinh(swapped(z))); }
inline complex128 cos(complex128 z) { return cosh(complex128{-z.im, z.re}); }
inline complex128 tan(complex128 z) { return swapped(tanh(swapped(z))); }

// Whether 1 vanishes beside z, with room to square anything smaller.
inline bool is_huge(complex128 z) { return ::fabs(z.re) > 0x1p500 || ::fabs(z.im) > 0x1p500; }

// The arcsine and the arccosine, by Kahan's square roots.
inline Pair<complex128> inverse_sines(complex128 z) {
  double x = z.re, y = z.im;
  if (x == 0 && is_nan(y)) return {z, {PI / 2, y}};
  if (is_huge(z)) {
    double im = ::copysign(log(z).re + LN2, y);
    return {{::atan2(x, ::fabs(y)), im}, {::atan2(::fabs(y), x), -im}};
  }
  complex128 a = sqrt(complex128{1 - x, -y}), b = sqrt(complex128{1 + x, y});
  double im = ::copysign(::asinh(a.re * b.im - a.im * b.re), y);
  return {{::atan2(x, a.re * b.re - a.im * b.im), im}, {2 * ::atan2(a.re, b.re), -im}};
}

inline complex128 arcsin(complex128 z) { return inverse_sines(z).first; }
inline complex128 arccos(complex128 z) { return inverse_sines(z).second; }
inline complex128 arcsinh(complex128 z) { return swapped(arcsin(swapped(z))); }

inline complex128 arccosh(complex128 z) {
  complex128 angle = arccos(z);
  return {::fabs(angle.im), is_nan(z.im) ? angle.re : ::copysign(angle.re, z.im)};
}

inline complex128 arctanh(complex128 z) {
  double x = ::fabs(z.re), y = z.im;
  if (x == 0) return {z.re, ::atan(y)};
  if (is_inf(z)) return {::copysign(0.0, z.re), is_nan(y) ? y : ::copysign(PI / 2, y)};
  if (is_nan(z)) return {x + y, x + y};
  if (is_huge(z)) {
    double half_modulus = ::hypot(x / 2, y / 2);
    return {z.re / 4 / half_modulus / half_modulus, ::copysign(PI / 2, y)};
  }
  bool square_underflows = x == 1 && ::fabs(y) < 0x1p-500;
  double re = square_underflows ? (LN2 - ::log(::fabs(y))) / 2 : ::log1p(4 * x / ((1 - x) * (1 - x) + y * y)) / 4;
  return {::copysign(re, z.re), ::atan2(2 * y, (1 - x) * (1 + x) - y * y) / 2};
}

inline complex128 arctan(complex128 z) { return swapped(arctanh(swapped(z))); }

VIA_COMPLEX128(sin) VIA_COMPLEX128(cos) VIA_COMPLEX128(tan)
VIA_COMPLEX128(sinh) VIA_COMPLEX128(cosh) VIA_COMPLEX128(tanh)
VIA_COMPLEX128(arcsin) VIA_COMPLEX128(arccos) VIA_COMPLEX128(arctan)
VIA_COMPLEX128(arcsinh) VIA_COMPLEX128(arccosh) VIA_COMPLEX128(arctanh)

}  // namespace ops
