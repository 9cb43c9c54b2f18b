// Comparisons, extremes and tests for special values.
#pragma once
#include "types.cuh"

namespace ops {

template <class T> bool isnan(T a) { return is_nan(a); }
template <class T> bool isinf(T a) { return is_inf(a); }
template <class T> bool isfinite(T a) { return is_finite(a); }

template <class T> T zero_unless(T value, bool condition) { return condition ? value : T{}; }
template <class T> float nonfinite_part(T a) { return is_nan(a) ? not_a_number<float>() : is_inf(a) ? infinity<float>() : 0; }

template <class T> bool equal(T a, T b) { return a == b; }
template <class T> bool less(T a, T b) { return a < b; }
template <class T> bool less_equal(T a, T b) { return a <= b; }

// NumPy compares int64 with uint64 exactly.
inline bool equal(int64 a, uint64 b) { return a >= 0 && uint64(a) == b; }
inline bool equal(uint64 a, int64 b) { return equal(b, a); }
inline bool less(int64 a, uint64 b) { return a < 0 || uint64(a) < b; }
inline bool less(uint64 a, int64 b) { return b > 0 && a < uint64(b); }
inline bool less_equal(int64 a, uint64 b) { return !less(b, a); }
inline bool less_equal(uint64 a, int64 b) { return !less(b, a); }

// Complex numbers are ordered by real part, then imaginary; with a NaN in either, not at all.
template <class T> bool equal(Complex<T> a, Complex<T> b) { return a.re == b.re && a.im == b.im; }
template <class T> bool less(Complex<T> a, Complex<T> b) {
  return a.re == b.re ? a.im < b.im : a.re < b.re && !is_nan(a.im) && !is_nan(b.im);
}
template <class T> bool less_equal(Complex<T> a, Complex<T> b) { return less(a, b) || equal(a, b); }

template <class A, class B> bool not_equal(A a, B b) { return !equal(a, b); }
template <class A, class B> bool greater(A a, B b) { return less(b, a); }
template <class A, class B> bool greater_equal(A a, B b) { return less_equal(b, a); }

template <class T> T minimum(T a, T b) { return is_nan(a) || less_equal(a, b) ? a : b; }
template <class T> T maximum(T a, T b) { return is_nan(a) || less_equal(b, a) ? a : b; }

template <class T> T fmin(T a, T b) { return is_nan(b) || less_equal(a, b) ? a : b; }
template <class T> T fmax(T a, T b) { return is_nan(b) || less_equal(b, a) ? a : b; }

template <class T> T clip(T a, T low, T high) { return minimum(maximum(a, low), high); }

// Unlike minimum and maximum, NumPy's clip orders by the real parts in spite of an imaginary NaN.
template <class T> Complex<T> clip(Complex<T> a, Complex<T> low, Complex<T> high) {
  auto precedes = [](Complex<T> p, Complex<T> q) { return p.re == q.re ? p.im < q.im : p.re < q.re; };
  Complex<T> raised = is_nan(a) || precedes(low, a) ? a : low;
  return is_nan(raised) || precedes(raised, high) ? raised : high;
}

template <class T> T where(bool condition, T a, T b) { return condition ? a : b; }

}  // namespace ops
