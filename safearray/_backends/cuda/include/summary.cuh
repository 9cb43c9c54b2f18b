// `summarize`: a reduction of everything to four counts and the finite range.
#pragma once
#include "reduce.cuh"

template <class Part> struct Census {
  uint64 nans, positive_infinities, negative_infinities, zeros;
  Part lowest, highest;
};

template <class T> struct Summarizer {
  using Real = typename RealOf<decltype(widen(T{}))>::Type;
  using Part = If<is_same<Real, bool>, uint8, Real>;
  using State = Census<Part>;
  using Result = Census<If<is_float<Part>, double, If<is_signed<Part>, int64, uint64>>>;

  static State empty(const ReduceParameters&) {
    if constexpr (is_float<Part>) return {0, 0, 0, 0, infinity<Part>(), -infinity<Part>()};
    else return {0, 0, 0, 0, HIGHEST<Part>, LOWEST<Part>};
  }

  // A real value is both of its parts.
  static Pair<Part> parts_of(T value) {
    if constexpr (is_complex<T>) return {value.re, value.im};
    else return {Part(widen(value)), Part(widen(value))};
  }

  static void cover(State& state, Part lowest, Part highest) {
    state.lowest = lowest < state.lowest ? lowest : state.lowest;
    state.highest = highest > state.highest ? highest : state.highest;
  }

  template <int N, class IndexOf>
  static State of(const ReduceParameters& parameters, const T (&values)[N], uint32 live, IndexOf) {
    State state = empty(parameters);
    uint32 nans = 0, positive = 0, negative = 0, zeros = 0;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (!(live >> i & 1)) continue;
      Pair<Part> parts = parts_of(values[i]);
      Part a = parts.first, b = parts.second;
      if (is_finite(a) && is_finite(b)) {
        zeros += a == 0 && b == 0;
        cover(state, a < b ? a : b, a < b ? b : a);
      } else if constexpr (is_float<Part>) {
        nans += is_nan(a) || is_nan(b);
        positive += a == infinity<Part>() || b == infinity<Part>();
        negative += a == -infinity<Part>() || b == -infinity<Part>();
      }
    }
    return {nans, positive, negative, zeros, state.lowest, state.highest};
  }

  static State merge(State a, State b) {
    cover(a, b.lowest, b.highest);
    return {a.nans + b.nans, a.positive_infinities + b.positive_infinities,
            a.negative_infinities + b.negative_infinities, a.zeros + b.zeros, a.lowest, a.highest};
  }

  static Verdict finish(const ReduceParameters&, State state, Result& result) {
    result = {state.nans, state.positive_infinities, state.negative_infinities, state.zeros, state.lowest, state.highest};
    return 0;
  }
};

template <class T, class K> void summary(const ReduceArgs<K>& args) { reduce<Summarizer<T>>(args); }
