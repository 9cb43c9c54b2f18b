// Sums, products, signs and the division family.
#pragma once
#include "types.cuh"

namespace ops {

template <class T> T real(Complex<T> z) { return z.re; }
template <class T> T imag(Complex<T> z) { return z.im; }

template <class T> T add(T a, T b) {
  if constexpr (is_complex<T>) return {a.re + b.re, a.im + b.im};
  else if constexpr (is_integer<T>) return T(Wrapping<T>(a) + Wrapping<T>(b));
  else return a + b;
}

template <class T> T subtract(T a, T b) {
  if constexpr (is_complex<T>) return {a.re - b.re, a.im - b.im};
  else if constexpr (is_integer<T>) return T(Wrapping<T>(a) - Wrapping<T>(b));
  else return a - b;
}

template <class T> T negative(T a) {
  if constexpr (is_complex<T>) return {-a.re, -a.im};
  else if constexpr (is_integer<T>) return T(0 - Wrapping<T>(a));
  else return -a;
}

template <class T> T multiply(T a, T b) {
  // Fused as in NumPy's vector loops, which decides where a product overflows.
  if constexpr (is_complex<T>) return {fma(a.re, b.re, -(a.im * b.im)), fma(a.re, b.im, a.im * b.re)};
  else if constexpr (is_integer<T>) return T(Wrapping<T>(a) * Wrapping<T>(b));
  else return a * b;
}

template <class T> T square(T a) { return multiply(a, a); }
template <class T> T positive(T a) { return a; }

template <class T> T conjugate(T a) { return a; }
template <class T> Complex<T> conjugate(Complex<T> z) { return {z.re, -z.im}; }

template <class T> bool is_negative(T a) {
  if constexpr (is_signed<T> || is_float<T>) return a < 0;
  else return false;
}

template <class T> T fabs(T a) { return ::fabs(a); }

// CUDA's may be off by an ulp or two even where one side is negligible, as in abs(3 + 0j).
template <class T> T hypot(T a, T b) {
  constexpr T NEGLIGIBLE = sizeof(T) == 4 ? 0x1p-13 : 0x1p-27;
  a = ::fabs(a), b = ::fabs(b);
  return b < a * NEGLIGIBLE ? a : a < b * NEGLIGIBLE ? b : ::hypot(a, b);
}

template <class T> auto absolute(T a) {
  if constexpr (is_complex<T>) return hypot(a.re, a.im);
  else if constexpr (is_float<T>) return ::fabs(a);
  else if constexpr (is_signed<T>) return a < 0 ? negative(a) : a;
  else return a;
}

template <class T> T sign(T a) { return a > 0 ? T(1) : is_negative(a) ? T(-1) : is_nan(a) ? a : T(0); }
inline float sign(float16 a) { return sign(widen(a)); }
inline float sign(bfloat16 a) { return widen(a) == 0 ? widen(a) : sign(widen(a)); }  // ml_dtypes keeps -0

template <class T> Complex<T> sign(Complex<T> z) {
  T modulus = absolute(z), nan = not_a_number<T>();
  if (modulus == 0) return {0, 0};
  if (!is_inf(modulus)) return {z.re / modulus, z.im / modulus};
  if (is_inf(z.re) && is_inf(z.im)) return {nan, nan};
  return is_inf(z.re) ? Complex<T>{sign(z.re), 0} : Complex<T>{0, sign(z.im)};
}

template <class T> T heaviside(T a, T at_zero) { return is_nan(a) ? a : a == 0 ? at_zero : T(a > 0); }

template <class T> T divide(T a, T b) { return a / b; }

// Smith's method, which avoids squaring the divisor.
template <class T> Complex<T> divide(Complex<T> a, Complex<T> b) {
  if (::fabs(b.re) >= ::fabs(b.im)) {
    if (b.re == 0) return {a.re / T(0), a.im / T(0)};
    T ratio = b.im / b.re, scale = 1 / (b.re + b.im * ratio);
    return {(a.re + a.im * ratio) * scale, (a.im - a.re * ratio) * scale};
  }
  T ratio = b.re / b.im, scale = 1 / (b.im + b.re * ratio);
  return {(a.re * ratio + a.im) * scale, (a.im * ratio - a.re) * scale};
}

template <class T> T reciprocal(T a) {
  if constexpr (is_integer<T>) return a == 1 || (is_signed<T> && a == T(-1)) ? a : 0;
  else return 1 / a;
}

template <class T> Complex<T> reciprocal(Complex<T> z) {
  if (::fabs(z.im) <= ::fabs(z.re)) {
    T ratio = z.im / z.re, divisor = z.re + z.im * ratio;
    return {1 / divisor, -ratio / divisor};
  }
  T ratio = z.re / z.im, divisor = z.re * ratio + z.im;
  return {ratio / divisor, -1 / divisor};
}

template <class T> T fmod(T a, T b) {
  if constexpr (is_integer<T>) return b == 0 || (is_signed<T> && b == T(-1)) ? 0 : a % b;
  else return ::fmod(a, b);
}

template <class T> Pair<T> integer_divmod(T a, T b) {
  if (b == 0) return {0, 0};
  if (is_signed<T> && b == T(-1)) return {negative(a), 0};
  T quotient = a / b, rest = a - quotient * b;
  bool rounded_up = rest != 0 && (rest < T(0)) != (b < T(0));
  return {T(quotient - rounded_up), T(rounded_up ? rest + b : rest)};
}

// The quotient comes from the exact remainder: floor(1.0 / 0.1) is 10, but 1.0 // 0.1 is 9.
template <class T> Pair<T> float_divmod(T a, T b) {
  T rest = ::fmod(a, b);
  if (b == 0) return {a / b, rest};
  T quotient = (a - rest) / b;
  if (rest == 0) rest = ::copysign(T(0), b);
  else if ((rest < 0) != (b < 0)) rest += b, quotient -= 1;
  if (quotient == 0) return {::copysign(T(0), a / b), rest};
  T whole = ::floor(quotient);
  return {quotient - whole > T(0.5) ? whole + 1 : whole, rest};
}

template <class T> Pair<T> divmod(T a, T b) {
  if constexpr (is_integer<T>) return integer_divmod(a, b);
  else return float_divmod(a, b);
}

template <class T> T floor_divide(T a, T b) { return divmod(a, b).first; }
template <class T> T remainder(T a, T b) { return divmod(a, b).second; }

}  // namespace ops
