// How a kernel reports faults: verdicts, a tally per thread, and the slots that the host reads.
// `Kind`, `Slot` and its lanes come before this header, from `slots.py`.
#pragma once
#include "evidence.cuh"

constexpr uint32 WHOLE_WARP = ~0u;

// Each lane gets the fold of all the lanes' values. From Ampere on, that is one instruction.
#if __CUDA_ARCH__ >= 800
#define WARP_FOLD(name, instruction, folded) \
  inline uint32 name(uint32 a) { return instruction(WHOLE_WARP, a); }
#else
#define WARP_FOLD(name, instruction, folded)            \
  inline uint32 name(uint32 a) {                        \
    for (int apart = 16; apart; apart /= 2) {           \
      uint32 b = __shfl_xor_sync(WHOLE_WARP, a, apart); \
      a = folded;                                       \
    }                                                   \
    return a;                                           \
  }
#endif
WARP_FOLD(warp_or, __reduce_or_sync, a | b)
WARP_FOLD(warp_sum, __reduce_add_sync, a + b)
WARP_FOLD(warp_max, __reduce_max_sync, a > b ? a : b)
#undef WARP_FOLD

// Three bits per kind: it occurred, it left a NaN, it left an Inf.
using Verdict = uint32;
constexpr Verdict fault(Kind kind, bool nan = false, bool inf = false) {
  return (1u | nan << 1 | inf << 2) << 3 * kind;
}
template <class T> Verdict fault_leaving(Kind kind, T result) {
  return fault(kind, is_nan(result), is_inf(result));
}

// One thread's faults in one check.
struct Tally {
  uint32 count[LANES] = {};
  uint64 earliest[LANES] = {};
  Verdict verdicts = 0;

  // Gives a bitmask of the lanes in which the position is the lowest so far.
  uint32 locate(Verdict verdict, uint64 position) {
    uint32 lowered = 0;
#pragma unroll
    for (int lane = 0; lane < LANES; ++lane)
      if ((verdict & faults_in_lane(lane)) && ~position > earliest[lane]) earliest[lane] = ~position, lowered |= 1u << lane;
    return lowered;
  }

  void count_one(Verdict verdict) {
    verdicts |= verdict;
#pragma unroll
    for (int lane = 0; lane < LANES; ++lane)
      if (verdict & faults_in_lane(lane)) ++count[lane];
  }

  uint32 add(Verdict verdict, uint64 position) {
    count_one(verdict);
    return locate(verdict, position);
  }

  // Every thread of the block must call this. Folding by warp and then by block keeps an array
  // that is all faults from queueing up on one global atomic. `evidence` has an entry for each lane.
  void flush(Slot* slot, const Evidence* evidence = nullptr) const {
    if (!__syncthreads_or(verdicts)) return;
    __shared__ uint32 block_count[LANES], block_verdicts;
    __shared__ uint64 block_earliest[LANES];
    int thread = threadIdx.x;
    if (thread < LANES) block_count[thread] = block_earliest[thread] = 0;
    if (thread == 0) block_verdicts = 0;
    __syncthreads();
    Verdict warp_verdicts = warp_or(verdicts);
    if (thread % 32 == 0) atomicOr(&block_verdicts, warp_verdicts);
#pragma unroll
    for (int lane = 0; lane < LANES; ++lane)
      if (warp_verdicts & faults_in_lane(lane)) fold_warp(lane, block_count + lane, block_earliest + lane);
    __syncthreads();
    if (thread < LANES && block_count[thread]) post_add(slot->count + thread, uint64(block_count[thread]));
    if (thread == 32 && (block_verdicts & ~*(volatile uint64*)&slot->verdicts))
      atomicOr(&slot->verdicts, uint64(block_verdicts));
    uint32 leads = 0;
#pragma unroll
    for (int lane = 0; lane < LANES; ++lane) leads |= uint32(earliest[lane] && earliest[lane] == block_earliest[lane]) << lane;
    for (; leads; leads &= leads - 1) {
      int lane = __ffs(leads) - 1;
      if (claim(slot, lane, block_earliest[lane]) && evidence) testify(slot, lane, block_earliest[lane], evidence[lane]);
    }
  }

  void fold_warp(int lane, uint32* block_count, uint64* block_earliest) const {
    uint32 total = warp_sum(count[lane]), high = warp_max(earliest[lane] >> 32);
    uint64 best = uint64(high) << 32 | warp_max(earliest[lane] >> 32 == high ? uint32(earliest[lane]) : 0);
    if (threadIdx.x % 32) return;
    atomicAdd(block_count, total);
    if (best > *(volatile uint64*)block_earliest) atomicMax(block_earliest, best);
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

// Counts one verdict in a slot. Threads that arrive together share an atomic.
inline __noinline__ void report(Slot* slot, Verdict verdict) {
  if (!verdict) return;
#pragma unroll 1
  for (int lane = 0; lane < LANES; ++lane)
    if (verdict & faults_in_lane(lane)) {
      uint32 peers = lanes_here_with(uint64(slot->count + lane));
      if (threadIdx.x % 32 == __ffs(peers) - 1) post_add(slot->count + lane, uint64(__popc(peers)));
    }
  if (verdict & ~*(volatile uint64*)&slot->verdicts) atomicOr(&slot->verdicts, uint64(verdict));
}

// Calls `claimed` with each of a verdict's lanes in which this position is now the slot's earliest.
template <class Action> void claim_lanes(Slot* slot, Verdict verdict, uint64 position, Action claimed) {
#pragma unroll 1
  for (int lane = 0; lane < LANES; ++lane)
    if ((verdict & faults_in_lane(lane)) && claim(slot, lane, ~position)) claimed(lane);
}

// Out of line, and called with no branch, so that a long program stays quick to compile.
template <class Rule, class... Values> __noinline__ Verdict verdict_of(Slot* slot, uint64 position, Rule rule, Values... values) {
  Verdict verdict = Rule::suspect(values...) ? Rule::verdict(values...) : 0;
  if (verdict) claim_lanes(slot, verdict, position, [&](int lane) { testify(slot, lane, ~position, shown_by(rule, values...)); });
  return verdict;
}

struct Reporter {
  static constexpr bool THOROUGH = true;
  Slot* slots;
  uint64 position;
  Verdict verdict = 0;
  template <class Rule, class... Values> void operator()(int check, Rule rule, Values... values) {
    verdict |= verdict_of(slots + check, position, rule, values...);
  }
  void finish(int check) {
    report(slots + check, verdict);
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
// So does a stand-in, since tallies take half of the time to compile a kernel.
constexpr int MOST_TALLIES = 2;
template <class K> constexpr bool is_tallied = K::CHECKS <= (K::STANDS_IN ? 0 : MOST_TALLIES);

template <class Rule> constexpr bool finds_two_kinds = false;  // in one value

// The evidence behind some tallies. It is a variable of its own, and is indexed at run time, so that
// it stays out of the registers.
template <int CHECKS> struct Exhibits { Evidence of[CHECKS && CHECKS <= MOST_TALLIES ? CHECKS : 1][LANES]; };

// A tally for each of a program's checks.
template <int CHECKS, bool IS_TALLIED> struct Tallies {
  Slot* slots;
  const Datum* data;
  Exhibits<CHECKS>& exhibits;
  Tally of[CHECKS ? CHECKS : 1];

  struct Judge : Verdicts<CHECKS> {
    Tallies& tallies;
    uint64 position;
    template <class Rule, class... Values> void operator()(int check, Rule rule, Values... values) {
      Verdict verdict = Rule::verdict(values...);
      this->of[check] |= verdict;
      if (uint32 lanes = tallies.of[check].locate(verdict, position)) {  // a loop would take more registers
        tallies.exhibits.of[check][__ffs(lanes) - 1] = shown_by(rule, values...);
        if constexpr (finds_two_kinds<Rule>) tallies.exhibits.of[check][31 - __clz(lanes)] = shown_by(rule, values...);
      }
    }
  };

  template <class Element> void add(const Element& element, uint64 position) {
    Judge judge{{}, *this, position};
    element.judge(judge);
#pragma unroll
    for (int check = 0; check < CHECKS; ++check) of[check].count_one(judge.of[check]);
  }

  void flush() const {
#pragma unroll
    for (int check = 0; check < CHECKS; ++check) of[check].flush(slots + check, exhibits.of[check]);
  }
};

template <int CHECKS> struct Tallies<CHECKS, false> {
  Slot* slots;
  const Datum* data;
  Exhibits<CHECKS>& exhibits;
  template <class Element> void add(const Element& element, uint64 position) {
    report_element<Element>(slots, element.given(), data, position);
  }
  void flush() const {}
};

template <class K> using TalliesOf = Tallies<K::CHECKS, is_tallied<K>>;

// One thread's faults in a check of results, which shows no operands.
template <class K> struct ResultTally {
  Slot* slot;
  Tally tally;

  void add(Verdict verdict, uint64 position) {
    if constexpr (K::STANDS_IN) {
      claim_lanes(slot, verdict, position, [](int) {});
      report(slot, verdict);
    } else {
      tally.add(verdict, position);
    }
  }

  void flush() const {
    if constexpr (!K::STANDS_IN) tally.flush(slot);
  }
};
