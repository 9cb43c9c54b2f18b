// Slides some taps along a vector: each thread sums the products of one window, and judges the sum.
#pragma once
#include "reducers.cuh"

template <class K> struct SlideArgs {
  Slot* slots;
  const char* values;
  int64 value_step, value_count;
  const char* taps;
  int64 tap_step, tap_count;
  char* results;
  int64 result_count, before;  // the latter is how far the first window hangs over the start
};

template <class K> void slide(const SlideArgs<K>& args) {
  using Result = typename K::Result;
  using T = decltype(K{}.result());
  constexpr int RUN = 64;  // products summed in a row, before the sum joins the total
  int64 output = int64(blockIdx.x) * K::THREADS + threadIdx.x, offset = output - args.before;
  Tally tally;
  if (output < args.result_count) {
    // What hangs over an end takes no part, where padding with zeros would turn an Inf into a NaN.
    int64 first = offset < 0 ? -offset : 0, end = args.value_count - offset;
    if (end > args.tap_count) end = args.tap_count;
    auto term = [&](int64 tap) {
      K element;
      element.v0 = *(const Result*)(args.values + (offset + tap) * args.value_step);
      element.v1 = *(const Result*)(args.taps + tap * args.tap_step);
      element.compute();
      return element;
    };
    T total{};
    for (int64 start = first; start < end; start += RUN) {
      T sum{};
      int count = end - start < RUN ? end - start : RUN;
#pragma unroll 4
      for (int i = 0; i < count; ++i) sum = K::combine(sum, term(start + i).result());
      total = K::combine(total, sum);
    }
    Result result = ((Result*)args.results)[output] = cast<Result>(total);
    if (!is_finite(result)) {
      uint32 seen = 0;
      for (int64 tap = first; tap < end && !(seen & SEEN_NAN); ++tap) seen |= term(tap).seen();
      tally.add(judge_sum(result, seen), output);
    }
  }
  tally.flush(args.slots);
}
