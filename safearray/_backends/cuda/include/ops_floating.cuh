// Rounding, and the sign, exponent and neighbours of a float.
#pragma once
#include "types.cuh"

namespace ops {

template <class T> T rint(T a) { return ::rint(a); }
template <class T> Complex<T> rint(Complex<T> z) { return {::rint(z.re), ::rint(z.im)}; }

template <class T> T floor(T a) {
  if constexpr (is_float<T>) return ::floor(a);
  else return a;
}

template <class T> T ceil(T a) {
  if constexpr (is_float<T>) return ::ceil(a);
  else return a;
}

template <class T> T trunc(T a) {
  if constexpr (is_float<T>) return ::trunc(a);
  else return a;
}

template <class T> Pair<T> modf(T a) {
  T whole = ::trunc(a);
  return {::copysign(is_inf(a) ? T(0) : a - whole, a), whole};
}

template <class T> Pair<T, int32> frexp(T a) {
  int exponent = 0;
  T fraction = is_finite(a) ? ::frexp(a, &exponent) : a;
  return {fraction, exponent};
}

template <class T, class Exponent> T ldexp(T a, Exponent exponent) {
  constexpr int PAST_ANY_FLOAT = 4096;
  return ::ldexp(a, exponent > PAST_ANY_FLOAT ? PAST_ANY_FLOAT : exponent < -PAST_ANY_FLOAT ? -PAST_ANY_FLOAT : int(exponent));
}

// The rest get 16-bit floats as stored: widening loses a NaN's sign, and changes the neighbours.
template <class T> constexpr Bits<T> SIGN_BIT = Bits<T>(1) << (8 * sizeof(T) - 1);

template <class T> bool signbit(T a) { return bit_cast<Bits<T>>(a) & SIGN_BIT<T>; }

template <class T> T copysign(T a, T b) {
  return bit_cast<T>(Bits<T>((bit_cast<Bits<T>>(a) & ~SIGN_BIT<T>) | (bit_cast<Bits<T>>(b) & SIGN_BIT<T>)));
}

template <class T> T nextafter(T a, T toward) {
  auto from = widen(a), to = widen(toward);
  if (is_nan(a)) return a;
  if (is_nan(toward) || from == to) return toward;
  if (from == 0) return copysign(bit_cast<T>(Bits<T>(1)), toward);
  Bits<T> bits = bit_cast<Bits<T>>(a);
  return bit_cast<T>(Bits<T>((from < to) == (from > 0) ? bits + 1 : bits - 1));
}

// The step away from zero. NumPy steps upwards from -0, and from every float16.
template <class T> auto spacing(T a) {
  using Wide = decltype(widen(a));
  bool downwards = is_same<T, bfloat16> ? signbit(a) : !is_same<T, float16> && widen(a) < 0;
  T next = nextafter(a, cast<T>(downwards ? -infinity<Wide>() : infinity<Wide>()));
  return is_inf(a) ? not_a_number<Wide>() : widen(next) - widen(a);
}

}  // namespace ops
