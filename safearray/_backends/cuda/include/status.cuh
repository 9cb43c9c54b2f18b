// How a kernel reports faults: verdicts, a tally per thread, and the slots that the host reads.
// `Kind` and `Slot` come before this header, from `slots.py`.
#pragma once
#include "types.cuh"

constexpr uint32 ALL_LANES = ~0u;

// Three bits per kind: it occurred, it left a NaN, it left an Inf.
using Verdict = uint32;
constexpr Verdict fault(Kind kind, bool nan = false, bool inf = false) {
  return (1u | nan << 1 | inf << 2) << 3 * kind;
}
template <class T> Verdict fault_leaving(Kind kind, T result) {
  return fault(kind, is_nan(result), is_inf(result));
}

inline void raise_to(uint64* word, uint64 value) {
  if (value > *(volatile uint64*)word) atomicMax(word, value);
}

// One thread's faults in one check.
struct Tally {
  uint32 count[KINDS] = {};
  uint64 earliest[KINDS] = {};
  Verdict verdicts = 0;

  void add(Verdict verdict, uint64 position) {
    verdicts |= verdict;
#pragma unroll
    for (int kind = 0; kind < KINDS; ++kind)
      if (verdict & fault(Kind(kind))) {
        ++count[kind];
        if (~position > earliest[kind]) earliest[kind] = ~position;
      }
  }

  // Every thread of the block must call this. Folding by warp and then by block keeps an array
  // that is all faults from queueing up on one global atomic.
  void flush(Slot* slot) const {
    if (!__syncthreads_or(verdicts)) return;
    __shared__ uint32 block_count[KINDS], block_verdicts;
    __shared__ uint64 block_earliest[KINDS];
    int thread = threadIdx.x;
    if (thread < KINDS) block_count[thread] = block_earliest[thread] = 0;
    if (thread == 0) block_verdicts = 0;
    __syncthreads();
    Verdict warp_verdicts = verdicts;
    for (int lanes = 16; lanes; lanes /= 2) warp_verdicts |= __shfl_xor_sync(ALL_LANES, warp_verdicts, lanes);
    if (thread % 32 == 0) atomicOr(&block_verdicts, warp_verdicts);
#pragma unroll
    for (int kind = 0; kind < KINDS; ++kind)
      if (warp_verdicts & fault(Kind(kind))) fold_warp(kind, block_count + kind, block_earliest + kind);
    __syncthreads();
    if (thread < KINDS && block_count[thread]) {
      atomicAdd(slot->count + thread, uint64(block_count[thread]));
      raise_to(slot->earliest + thread, block_earliest[thread]);
    }
    if (thread == 32 && (block_verdicts & ~*(volatile uint64*)&slot->verdicts))
      atomicOr(&slot->verdicts, uint64(block_verdicts));
  }

  void fold_warp(int kind, uint32* block_count, uint64* block_earliest) const {
    uint32 total = count[kind];
    uint64 best = earliest[kind];
    for (int lanes = 16; lanes; lanes /= 2) {
      total += __shfl_xor_sync(ALL_LANES, total, lanes);
      uint64 other = __shfl_xor_sync(ALL_LANES, best, lanes);
      if (other > best) best = other;
    }
    if (threadIdx.x % 32 == 0) atomicAdd(block_count, total), raise_to(block_earliest, best);
  }
};

// A program's `run` computes its steps and `judge` does not. Both hand each checked step to a judge,
// and `run` also tells it when it has seen all the steps of a check.
struct Blind {
  static constexpr bool THOROUGH = false;  // whether it wants the steps whose faults a later one shows
  template <class... Anything> void operator()(Anything...) {}
  void finish(int) {}
};

// The clean path: one cheap test per step.
struct Screen : Blind {
  bool suspect = false;
  template <class Rule, class... Values> void operator()(int, Rule, Values... values) {
    suspect |= Rule::suspect(values...);
  }
};

// The cold path. Steps that share a check count an element once.
template <int CHECKS> struct Verdicts {
  static constexpr bool THOROUGH = true;
  Verdict of[CHECKS ? CHECKS : 1] = {};
  template <class Rule, class... Values> void operator()(int check, Rule, Values... values) {
    of[check] |= Rule::verdict(values...);
  }
};

// Computes the element, and says whether it may have faulted. The second screen costs more, and
// spares an element that is suspect only for the NaN in its inputs.
template <class Element> bool compute_and_screen(Element& element) {
  Screen screen;
  element.run(screen);
  return screen.suspect && element.is_suspect_beyond_missing();
}

template <class Element> bool is_suspect(const Element& element) {
  Screen screen;
  element.judge(screen);
  return screen.suspect;
}

// Adds one verdict to a slot. Lanes that arrive together share an atomic.
inline __noinline__ void report(Slot* slots, int check, Verdict verdict, uint64 position) {
  if (!verdict) return;
  Slot* slot = slots + check;
#pragma unroll 1
  for (int kind = 0; kind < KINDS; ++kind)
    if (verdict & fault(Kind(kind))) {
      uint32 peers = lanes_here_with(uint64(slot->count + kind));
      if (threadIdx.x % 32 == __ffs(peers) - 1) atomicAdd(slot->count + kind, uint64(__popc(peers)));
      raise_to(slot->earliest + kind, ~position);
    }
  if (verdict & ~*(volatile uint64*)&slot->verdicts) atomicOr(&slot->verdicts, uint64(verdict));
}

// Out of line, and called with no branch, so that a long program stays quick to compile.
template <class Rule, class... Values> __noinline__ Verdict verdict_of(Values... values) {
  return Rule::suspect(values...) ? Rule::verdict(values...) : 0;
}

struct Reporter {
  static constexpr bool THOROUGH = true;
  Slot* slots;
  uint64 position;
  Verdict verdict = 0;
  template <class Rule, class... Values> void operator()(int, Rule, Values... values) {
    verdict |= verdict_of<Rule>(values...);
  }
  void finish(int check) {
    report(slots, check, verdict, position);
    verdict = 0;
  }
};

// Runs a long program again on one element. Out of line, it costs the clean path no registers.
template <class Element>
__noinline__ void report_element(Slot* slots, typename Element::Given given, const Datum* data, uint64 position) {
  Element element;
  element.take(given, data);
  element.run(Reporter{slots, position});
}

// Tallies live in registers, so a program with more checks than this reports each fault at once.
constexpr int MOST_TALLIES = 2;

// A tally for each of a program's checks.
template <int CHECKS, bool TALLIES = (CHECKS <= MOST_TALLIES)> struct Tallies {
  Slot* slots;
  const Datum* data;
  Tally of[CHECKS ? CHECKS : 1];

  template <class Element> void add(const Element& element, uint64 position) {
    Verdicts<CHECKS> verdicts;
    element.judge(verdicts);
#pragma unroll
    for (int check = 0; check < CHECKS; ++check) of[check].add(verdicts.of[check], position);
  }

  void flush() const {
#pragma unroll
    for (int check = 0; check < CHECKS; ++check) of[check].flush(slots + check);
  }
};

template <int CHECKS> struct Tallies<CHECKS, false> {
  Slot* slots;
  const Datum* data;
  template <class Element> void add(const Element& element, uint64 position) {
    report_element<Element>(slots, element.given(), data, position);
  }
  void flush() const {}
};
