// `accumulate` of a ufunc whose order does not matter.
//
// A thread runs through a few consecutive elements, from the merged totals of all that precede them.
// Where there are too few lines to fill the device, `splits` blocks share each, and a first launch
// leaves their totals. A thread's last result is the very value from which the next thread starts, so
// each result is judged against the one stored before it, whatever order the totals were merged in.
#pragma once
#include "lines.cuh"

// How the total of some elements is held.
template <class K, class T> struct PlainTotal {
  using State = T;
  static State of(T value) { return value; }
  static State merge(State a, State b) { return K::combine(a, b); }
  static T value(State state) { return state; }
};

// The product of some elements can overflow though no product from the start does, as in
// 0, 2, 2, 2, ... So its exponent is kept apart.
template <class K, class T> struct ScaledProduct {
  struct State { T fraction; int64 exponent; };

  static T scaled(T x, int exponent) {
    return each_part(x, [&](auto part) { return ::ldexp(part, exponent); });
  }

  static State of(T value, int64 carried = 0) {
    int exponent = 0;
    if (is_finite(value)) {
      if constexpr (is_complex<T>) ::frexp(::fmax(::fabs(value.re), ::fabs(value.im)), &exponent);
      else ::frexp(value, &exponent);
    }
    return {scaled(value, -exponent), carried + exponent};
  }

  static State merge(State a, State b) { return of(K::combine(a.fraction, b.fraction), a.exponent + b.exponent); }

  static T value(State state) {
    constexpr int FAR = 1 << 12;
    T product = scaled(state.fraction, state.exponent > FAR ? FAR : state.exponent < -FAR ? -FAR : int(state.exponent));
    // The next step makes a NaN of a complex Inf. Every thread would report that afresh.
    if constexpr (is_complex<T>)
      if (!is_finite(product)) product.im = not_a_number<decltype(product.im)>();
    return product;
  }
};

template <class Total, class K> struct Accumulation {
  using State = typename Total::State;
  using T = decltype(K{}.result());
  using Result = typename K::Result;
  static constexpr int ITEMS = K::PACKS * K::WIDTH;  // per thread and step; WIDTH is 1 down columns

  const LineArgs<K>& args;
  Team<K> team;
  Segment<K> line;
  T neutral, dropped;  // `dropped` stands in for an element that is not used
  uint64 begin, end;

  explicit Accumulation(const LineArgs<K>& args) : args(args), team(args), line(args, team.unit) {
    neutral = bit_cast<T>(args.parameters().neutral.bits);
    dropped = bit_cast<T>(args.parameters().initial.bits);
    begin = team.split * args.split_length;
    end = begin + args.split_length < args.length ? begin + args.split_length : args.length;
  }

  struct Items {
    uint64 along;
    Span spans[K::PACKS];
    K elements[K::PACKS][K::WIDTH];
    T values[ITEMS];
    bool suspect;
  };

  void load(uint64 step, Items& items) const {
    items.along = step + uint64(team.lane) * ITEMS;
#pragma unroll
    for (int p = 0; p < K::PACKS; ++p) {
      uint64 along = items.along + p * K::WIDTH;
      items.spans[p] = {line.index_of(along), span_before<K::WIDTH>(along, line.end).count};
    }
    K::Inputs::load(args.walk, items.spans, items.elements);
    items.suspect = false;
#pragma unroll
    for (int p = 0; p < K::PACKS; ++p) {
      items.suspect |= compute_pack(items.elements[p]);
#pragma unroll
      for (int i = 0; i < K::WIDTH; ++i) {
        const K& element = items.elements[p][i];
        items.values[p * K::WIDTH + i] = i >= items.spans[p].count ? neutral : element.enabled() ? element.result() : dropped;
      }
    }
  }

  static State total_of(const Items& items) {
    return tree<ITEMS>([&](int i) { return Total::of(items.values[i]); }, [](State a, State b) { return Total::merge(a, b); });
  }

  State& split_total(uint64 split) const { return ((State*)args.scratch())[split * args.units + team.unit]; }

  void leave_total() const {
    State total = Total::of(neutral);
    for (uint64 step = begin; step < end; step += team.lanes * ITEMS) {
      Items items;
      load(step, items);
      total = Total::merge(total, total_of(items));
    }
    total = team.template scan<Total>(total).total;
    if (team.lane == 0 && team.unit < args.units) split_total(team.split) = total;
  }

  State total_before(uint64 split) const {
    State total = Total::of(neutral);
    if (args.splits == 1) return total;
    if (team.unit < args.units)
      for (uint64 earlier = team.lane; earlier < split; earlier += team.lanes) total = Total::merge(total, split_total(earlier));
    return team.template scan<Total>(total).total;
  }

  // Runs on from `running` and returns where it ends, which is `last` if that is given.
  T store(Items& items, T running, T last, bool is_given, Tally& tally) const {
#pragma unroll
    for (int p = 0; p < K::PACKS; ++p) {
      Span span = items.spans[p];
#pragma unroll
      for (int i = 0; i < K::WIDTH; ++i) {
        int item = p * K::WIDTH + i;
        T value = items.values[item];
        Result previous = cast<Result>(running);
        running = item == 0 && items.along == 0 ? value : item == ITEMS - 1 && is_given ? last : K::combine(running, value);
        Result result = items.elements[p][i].out = cast<Result>(running);
        if (K::CHECKED && !is_finite(result) && i < span.count)
          if (Verdict verdict = judge_sum(result, seen_in(previous) | seen_in(value))) tally.add(verdict, args.results.position(span.start + i));
      }
      K::Outputs::store(args.walk, span.start, (1u << span.count) - 1, items.elements[p]);
    }
    return running;
  }

  void run() const {
    bool is_alone = team.lanes == 1 && args.splits == 1, hands_over = team.split + 1 < args.splits;
    State carry = total_before(team.split), handed_over = total_before(team.split + 1);
    T running = neutral;
    Exhibits<K::CHECKS> exhibits;
    TalliesOf<K> tallies{args.walk.slots, args.walk.data, exhibits};
    Tally tally;
    for (uint64 step = begin; step < end; step += team.lanes * ITEMS) {
      Items items;
      load(step, items);
      if (items.suspect)
#pragma unroll
        for (int p = 0; p < K::PACKS; ++p)
          tally_pack(tallies, args.results, items.spans[p].start, (1u << items.spans[p].count) - 1, items.elements[p]);
      T last = neutral;
      if (!is_alone) {
        auto scanned = team.template scan<Total>(total_of(items));
        running = Total::value(team.lane ? Total::merge(carry, scanned.before) : carry);
        last = Total::value(hands_over && items.along + ITEMS == end ? handed_over : Total::merge(carry, scanned.through));
        carry = Total::merge(carry, scanned.total);
      }
      running = store(items, running, last, !is_alone, tally);
    }
    tallies.flush();
    tally.flush(args.walk.slots + K::CHECKS);
  }
};

template <class Total, class K> void accumulate(const LineArgs<K>& args) {
  Accumulation<Total, K> accumulation(args);
  if (args.totals_only) accumulation.leave_total();
  else accumulation.run();
}
