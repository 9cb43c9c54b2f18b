// Powers, roots, exponentials and logarithms. Complex special values follow Annex G of the C standard.
#pragma once
#include "ops_arithmetic.cuh"
#include "power.cuh"

#define VIA_COMPLEX128(name) \
  inline complex64 name(complex64 z) { return cast<complex64>(name(cast<complex128>(z))); }

namespace ops {

constexpr double LN2 = 0.6931471805599453, LOG2E = 1.4426950408889634, LOG10E = 0.4342944819032518;
constexpr double EXP_IS_FINITE_BELOW = 709;

template <class T> T sqrt(T a) { return ::sqrt(a); }
template <class T> T cbrt(T a) { return ::cbrt(a); }
template <class T> T exp(T a) { return ::exp(a); }
template <class T> T exp2(T a) { return ::exp2(a); }
template <class T> T expm1(T a) { return ::expm1(a); }
template <class T> T log(T a) { return ::log(a); }
template <class T> T log2(T a) { return ::log2(a); }
template <class T> T log10(T a) { return ::log10(a); }
template <class T> T log1p(T a) { return ::log1p(a); }

// Equal operands are set apart because the difference of two infinities is NaN.
template <class T> T logaddexp(T a, T b) {
  return a == b ? a + T(LN2) : (a > b ? a : b) + ::log1p(::exp(-::fabs(a - b)));
}

template <class T> T logaddexp2(T a, T b) {
  return a == b ? a + 1 : (a > b ? a : b) + T(LOG2E) * ::log1p(::exp2(-::fabs(a - b)));
}

// For a large x, whose exponential alone overflows where its product with a small sine does not.
inline double times_exp(double x, double sine, double scale = 1) {
  double root = ::exp(x / 4);
  return root * scale * sine * root * root * root;
}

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
  if (x < EXP_IS_FINITE_BELOW) return {::exp(x) * ::cos(y), ::exp(x) * ::sin(y)};
  return {times_exp(x, ::cos(y)), times_exp(x, ::sin(y))};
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
  return {::log(modulus) - shift * LN2, angle};
}

VIA_COMPLEX128(sqrt) VIA_COMPLEX128(exp) VIA_COMPLEX128(log)

// C has none of the next five, so these are NumPy's formulas, which decide where they overflow.
template <class T> Complex<T> scaled(Complex<T> z, double factor) { return {z.re * T(factor), z.im * T(factor)}; }
template <class T> Complex<T> exp2(Complex<T> z) { return exp(scaled(z, LN2)); }
template <class T> Complex<T> log2(Complex<T> z) { return scaled(log(z), LOG2E); }
template <class T> Complex<T> log10(Complex<T> z) { return scaled(log(z), LOG10E); }

template <class T> Complex<T> log1p(Complex<T> z) {
  return {::log(hypot(z.re + 1, z.im)), ::atan2(z.im, z.re + 1)};
}

template <class T> Complex<T> expm1(Complex<T> z) {
  T half_sine = ::sin(z.im / 2);
  return {::expm1(z.re) * ::cos(z.im) - 2 * half_sine * half_sine, ::exp(z.re) * ::sin(z.im)};
}

// With each operation rounded, unlike `multiply`.
template <class T> T product(T a, T b) {
  if constexpr (is_complex<T>) return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
  else return multiply(a, b);
}

template <class T, class Count> T repeated_product(T base, Count count) {
  T result = cast<T>(1);
  for (; count; count >>= 1, base = product(base, base))
    if (count & 1) result = product(result, base);
  return result;
}

// C's product, which is infinite rather than NaN if a factor is infinite or a term overflows.
template <class T> Complex<T> product_keeping_infinities(Complex<T> a, Complex<T> b) {
  Complex<T> plain = product(a, b);
  if (!is_nan(plain.re) || !is_nan(plain.im)) return plain;
  bool overflowed = is_inf(a.re * b.re) || is_inf(a.im * b.im) || is_inf(a.re * b.im) || is_inf(a.im * b.re);
  if (!is_inf(a) && !is_inf(b) && !overflowed) return plain;
  auto direction = [](Complex<T> z) {
    auto part = [&](T x) { return is_inf(z) || is_nan(x) ? ::copysign(T(is_inf(x)), x) : x; };
    return Complex<T>{part(z.re), part(z.im)};
  };
  return scaled(product(direction(a), direction(b)), infinity<double>());
}

template <class T> T power(T base, T exponent) {
  if constexpr (is_float<T>) return real_power(base, exponent);
  else return is_negative(exponent) ? T(0) : repeated_product(base, exponent);
}

template <class T> Complex<T> power(Complex<T> base, Complex<T> exponent) {
  T n = exponent.re, nan = not_a_number<T>();
  if (n == 0 && exponent.im == 0) return {1, 0};
  if (base.re == 0 && base.im == 0) return n > 0 ? Complex<T>{0, 0} : Complex<T>{nan, nan};
  if (exponent.im != 0 || n != ::trunc(n) || ::fabs(n) >= 100) return exp(product_keeping_infinities(exponent, log(base)));
  // Starting from 1 would turn an infinite base into NaN.
  if (n == 1) return base;
  if (n == 2) return product(base, base);
  if (n == 3) return product(base, product(base, base));
  Complex<T> result = repeated_product(base, int(::fabs(n)));
  return n < 0 ? divide(Complex<T>{1, 0}, result) : result;
}

template <class T> T float_power(T base, T exponent) { return power(base, exponent); }

}  // namespace ops
