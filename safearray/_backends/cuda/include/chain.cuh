// A ufunc whose order matters: one thread takes each segment, step by step.
//
// The program takes the running result `v0` and an element `v1`. With SEEDED, `initial` is an input.
#pragma once
#include "lines.cuh"

// A 16-bit result overflows where it first stops holding the running result.
template <class R, class T> Verdict judge_narrowing(R result, T running, R previous) {
  return is_inf(result) && is_finite(running) && is_finite(previous) ? fault_leaving(OVERFLOWED, result) : 0;
}

template <class K> void run_chain(const LineArgs<K>& args, uint64 unit, Tally& tally) {
  using Result = typename K::Result;
  using Running = decltype(K::v0);
  Segment<K> segment(args, unit);
  if (segment.is_missing) {
    args.result()[unit] = missing_value<Result>();
    return;
  }
  K element{};
  if constexpr (K::SEEDED) {
    K::Initial::load_one(args.walk, 0, element);
    element.v0 = cast<Running>(element.initial);
  }
  Verdict verdict = 0;
  for (uint64 along = segment.begin; along < segment.end; ++along) {
    uint64 index = segment.index_of(along);
    K::Inputs::load_one(args.walk, index, element);
    Result previous = cast<Result>(element.v0);
    if (!K::SEEDED && along == segment.begin) {
      element.v0 = cast<Running>(element.v1);
    } else if (element.enabled()) {
      element.compute();
      Verdicts<K::CHECKS> verdicts;
      if (is_suspect(element)) element.judge(verdicts);
      verdict |= verdicts.of[0];
      element.v0 = element.result();
    }
    if constexpr (K::CUMULATIVE) {
      Result result = args.result()[index] = cast<Result>(element.v0);
      verdict |= judge_narrowing(result, element.v0, previous);
      if (verdict) tally.add(verdict, args.results.position(index));
      verdict = 0;
    }
  }
  if constexpr (!K::CUMULATIVE) {
    Result result = args.result()[unit] = cast<Result>(element.v0);
    verdict |= judge_narrowing(result, element.v0, Result{});
    if (verdict) tally.add(verdict, args.results.position(unit));
  }
}

template <class K> void chain(const LineArgs<K>& args) {
  uint64 unit = uint64(blockIdx.x) * K::THREADS + threadIdx.x;
  Tally tally;
  if (unit < args.units) run_chain(args, unit, tally);
  tally.flush(args.walk.slots);
}
