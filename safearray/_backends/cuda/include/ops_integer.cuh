// Bits, truth values and divisors.
#pragma once
#include "ops_arithmetic.cuh"

namespace ops {

template <class T> T bitwise_and(T a, T b) { return a & b; }
template <class T> T bitwise_or(T a, T b) { return a | b; }
template <class T> T bitwise_xor(T a, T b) { return a ^ b; }
template <class T> T invert(T a) { return ~a; }
inline bool invert(bool a) { return !a; }

template <class T> Wrapping<T> magnitude(T a) { return Bits<T>(absolute(a)); }

template <class T> int bitwise_count(T a) { return sizeof(T) == 8 ? __popcll(magnitude(a)) : __popc(uint32(magnitude(a))); }

// A shift by a negative count, or by the width or more, moves every bit out.
template <class T> bool keeps_bits(T count) { return Bits<T>(count) < 8 * sizeof(T); }
template <class T> T left_shift(T a, T count) { return keeps_bits(count) ? T(Wrapping<T>(a) << count) : T(0); }
template <class T> T right_shift(T a, T count) { return keeps_bits(count) ? T(a >> count) : is_negative(a) ? T(-1) : T(0); }

template <class T> bool logical_not(T a) { return !cast<bool>(a); }
template <class T> bool logical_and(T a, T b) { return cast<bool>(a) && cast<bool>(b); }
template <class T> bool logical_or(T a, T b) { return cast<bool>(a) || cast<bool>(b); }
template <class T> bool logical_xor(T a, T b) { return cast<bool>(a) != cast<bool>(b); }

template <class T> Wrapping<T> gcd(T a, T b) {
  Wrapping<T> divisor = magnitude(a), rest = magnitude(b);
  while (rest) {
    Wrapping<T> next = divisor % rest;
    divisor = rest, rest = next;
  }
  return divisor;
}

template <class T> Wrapping<T> lcm(T a, T b) { return a == 0 ? 0 : magnitude(a) / gcd(a, b) * magnitude(b); }

}  // namespace ops
