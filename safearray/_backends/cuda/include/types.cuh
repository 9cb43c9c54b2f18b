// NumPy's dtypes, and casts between them.
#pragma once
#include "intrinsics.cuh"

using int8 = signed char;
using int16 = short;
using int32 = int;
using int64 = long long;
using uint8 = unsigned char;
using uint16 = unsigned short;
using uint32 = unsigned;
using uint64 = unsigned long long;
using float32 = float;
using float64 = double;

// The 16-bit floats are only stored. Arithmetic widens them to float, as NumPy does.
struct float16 { uint16 bits; };
struct bfloat16 { uint16 bits; };

template <class T> struct alignas(2 * sizeof(T)) Complex { T re, im; };
using complex64 = Complex<float>;
using complex128 = Complex<double>;

template <bool CONDITION, class A, class B> struct Choose { using Type = A; };
template <class A, class B> struct Choose<false, A, B> { using Type = B; };
template <bool CONDITION, class A, class B> using If = typename Choose<CONDITION, A, B>::Type;

template <class A, class B> constexpr bool is_same = false;
template <class A> constexpr bool is_same<A, A> = true;
template <class T, class... Ts> constexpr bool is_any = (is_same<T, Ts> || ...);
template <class T> constexpr bool is_signed = is_any<T, int8, int16, int32, int64>;
template <class T> constexpr bool is_unsigned = is_any<T, uint8, uint16, uint32, uint64>;
template <class T> constexpr bool is_integer = is_signed<T> || is_unsigned<T>;
template <class T> constexpr bool is_half = is_any<T, float16, bfloat16>;
template <class T> constexpr bool is_float = is_any<T, float, double>;
template <class T> constexpr bool is_complex = is_any<T, complex64, complex128>;

// The unsigned type of T's size, and the one in which T's arithmetic wraps around.
template <class T>
using Bits = If<sizeof(T) == 1, uint8, If<sizeof(T) == 2, uint16, If<sizeof(T) == 4, uint32, uint64>>>;
template <class T> using Wrapping = If<sizeof(T) == 8, uint64, uint32>;

template <class T> constexpr T HIGHEST = T(Bits<T>(~0ull) >> (is_signed<T> ? 1 : 0));
template <class T> constexpr T LOWEST = T(~HIGHEST<T>);

template <class To, class From> To bit_cast(const From& from) {
  static_assert(sizeof(To) <= sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

template <class T> T infinity() { return T(bit_cast<float>(0x7f800000u)); }
template <class T> T not_a_number() { return T(bit_cast<float>(0x7fc00000u)); }

template <class T> T widen(T x) { return x; }
inline float widen(float16 x) { return half_bits_to_float(x.bits); }
inline float widen(bfloat16 x) { return bit_cast<float>(uint32(x.bits) << 16); }

template <class T> bool is_nan(T x) {
  if constexpr (is_complex<T>) return is_nan(x.re) || is_nan(x.im);
  else return widen(x) != widen(x);
}

template <class T> bool is_inf(T x) {
  if constexpr (is_complex<T>) return is_inf(x.re) || is_inf(x.im);
  else if constexpr (is_float<T> || is_half<T>) return isinf(widen(x));
  else return false;
}

template <class T> bool is_finite(T x) {
  if constexpr (is_complex<T>) return is_finite(x.re) && is_finite(x.im);
  else if constexpr (is_float<T> || is_half<T>) return isfinite(widen(x));
  else return true;
}

// Whether a float, once truncated, is a value of the integer type. Both bounds are exact.
template <class To, class From> bool fits(From x) {
  From whole = trunc(x);
  return whole >= From(LOWEST<To>) && whole < From(2) * From(HIGHEST<To> / 2 + 1);
}

inline bfloat16 to_bfloat16(float x) {
  uint32 bits = bit_cast<uint32>(x);
  return {uint16(x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
}

// Rounds to odd on the way, so that rounding twice gives what rounding once would.
inline bfloat16 to_bfloat16(double x) {
  float near = float(x);
  if (double(near) == x || !isfinite(near)) return to_bfloat16(near);
  uint32 toward_zero = bit_cast<uint32>(near) - (fabs(double(near)) > fabs(x));
  return to_bfloat16(bit_cast<float>(toward_zero | 1));
}

// As NumPy's astype, except that floats saturate integers and NaN gives 0.
template <class To, class From> To cast(From x) {
  using Exact = If<is_same<From, float> || sizeof(From) <= 2, float, double>;
  if constexpr (is_same<To, From>) return x;
  else if constexpr (is_half<From>) return cast<To>(widen(x));
  else if constexpr (is_complex<From> && is_complex<To>) return {cast<decltype(To::re)>(x.re), cast<decltype(To::re)>(x.im)};
  else if constexpr (is_complex<From>) return is_same<To, bool> ? cast<To>(x.re != 0 || x.im != 0) : cast<To>(x.re);
  else if constexpr (is_complex<To>) return {cast<decltype(To::re)>(x), 0};
  else if constexpr (is_same<To, float16>) return {to_half_bits(Exact(x))};
  else if constexpr (is_same<To, bfloat16>) return to_bfloat16(Exact(x));
  else if constexpr (is_float<From> && is_integer<To>) return fits<To>(x) ? To(x) : x > 0 ? HIGHEST<To> : x < 0 ? LOWEST<To> : To(0);
  else return To(x);
}

// The results of a ufunc that has two.
template <class A, class B = A> struct Pair { A first; B second; };

// An operand among a kernel's arguments: an array's address, or a scalar's bytes.
union Datum { char* address; uint64 bits[2]; };
template <class T> T scalar_in(const Datum& datum) {
  uint64 words[] = {datum.bits[0], datum.bits[1]};  // or it would be read byte by byte
  return bit_cast<T>(words);
}
