// The power of real floats. CUDA's powf spends half its instructions on special operands, which
// makes it slower than memory, so ordinary float32 operands take a path of their own.
#pragma once
#include "types.cuh"

// A value as the sum of two floats, which is twice as precise as one.
struct TwoFloats { float high, low; };

// For a positive, normal x = m * 2^e: log2(m) = 2 / ln 2 * atanh(u), where u = (m - 1) / (m + 1).
inline TwoFloats precise_log2(float x) {
  constexpr uint32 ROOT_HALF = 0x3f3504f3;
  constexpr float SLOPE = 0x1.715476p+1f, SLOPE_LOW = 3.85192598e-8f;  // 2 / ln 2
  int32 e = int32(bit_cast<uint32>(x) - ROOT_HALF) >> 23;
  float m = bit_cast<float>(bit_cast<uint32>(x) - (uint32(e) << 23));
  float f = m - 1, inverse = __fdividef(1, m + 1), u = f * inverse, s = u * u;
  float u_low = fmaf(-u, f, fmaf(-2, u, f)) * inverse;
  // The series beyond its first term, over u: a minimax fit for |u| < 0.1716.
  float rest = s * fmaf(fmaf(fmaf(0.340220451f, s, 0.411706239f), s, 0.577082872f), s, 0.961796701f);
  float high = fmaf(u, SLOPE, float(e));
  float low = fmaf(u, SLOPE, float(e) - high);
  low = fmaf(u, rest, fmaf(u_low, fmaf(3, rest, SLOPE), fmaf(u, SLOPE_LOW, low)));
  float sum = high + low;
  return {sum, low - (sum - high)};
}

constexpr float LARGEST_ORDINARY_LOG2 = 125;  // of a result that is sure to be normal

inline float ordinary_exp2(TwoFloats x) {
  constexpr float ROUNDER = 0x1.8p23f;  // adding it leaves the nearest integer in the low bits
  float rounded = x.high + ROUNDER, r = x.high - (rounded - ROUNDER) + x.low;
  // A minimax fit for |r| <= 0.5.
  float series = fmaf(fmaf(fmaf(1.5353362e-4f, r, 1.3398875e-3f), r, 9.61843692e-3f), r, 5.55033237e-2f);
  series = fmaf(fmaf(fmaf(series, r, 0.240226477f), r, 0.693147182f), r, 1);
  return bit_cast<float>(bit_cast<uint32>(series) + (bit_cast<uint32>(rounded) << 23));
}

inline bool is_positive_and_normal(float x) { return bit_cast<uint32>(x) - 0x00800000 < 0x7f000000; }

// `magnitude` is right for |base| if `in_range`. Negative and zero bases are common enough to spare.
inline __noinline__ float unusual_power(float base, float exponent, float magnitude, bool in_range) {
  if (exponent == 1) return base;
  bool is_whole = exponent == truncf(exponent), is_odd = is_whole && exponent / 2 != truncf(exponent / 2);
  if (base == 0 && exponent > 0) return is_odd ? base : 0;
  if (in_range && is_whole && is_positive_and_normal(-base)) return is_odd ? -magnitude : magnitude;
  return powf(base, exponent);
}

inline float real_power(float base, float exponent) {
  TwoFloats log = precise_log2(fabsf(base));
  float high = log.high * exponent;
  float magnitude = ordinary_exp2({high, fmaf(log.low, exponent, fmaf(log.high, exponent, -high))});
  bool in_range = fabsf(high) < LARGEST_ORDINARY_LOG2;
  if (in_range & is_positive_and_normal(base) & (exponent != 1)) return magnitude;
  return unusual_power(base, exponent, magnitude, in_range);
}

// CUDA's pow(x, 1) need not be x.
inline double real_power(double base, double exponent) { return exponent == 1 ? base : pow(base, exponent); }
