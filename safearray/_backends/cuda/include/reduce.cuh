// Map, then reduce. The walk is [outer][length][columns], and `length` is reduced away.
//
// A unit is one output, or with COLUMNS a pack of neighbouring outputs. `lanes` threads of a block
// share a unit. Where there are too few units to fill the device, `splits` blocks share each and
// leave partial states, which a second launch of the same kernel merges.
#pragma once
#include "reducers.cuh"

template <class K> struct ReduceArgs {
  Walk<K> walk;  // its last five data are the result, the partial states and the three parameters
  Locator<K::POSITION_NDIM> inputs;
  Locator<K::RESULT_NDIM> results;
  Divider units_across;
  uint64 outer, length, columns, lanes, splits, split_length;
  uint64 partials;  // in the second launch, how many there are for each output
};

template <class Reducer, class K> struct Reduction {
  using State = typename Reducer::State;
  using T = If<takes_elements<Reducer>, K, decltype(K{}.result())>;
  static constexpr int OUTPUTS = K::COLUMNS ? K::WIDTH : 1;  // per unit
  static constexpr int DEPTH = K::COLUMNS ? 1 : K::WIDTH;    // of a pack, along the reduced axis
  static constexpr int RUN = 32;  // steps summed in a row, before the sum joins the total

  const ReduceArgs<K>& args;
  ReduceParameters parameters;
  int lanes, lane, spacing;  // `spacing` is the distance in threads between a unit's lanes
  uint64 split, outer, column;
  State totals[OUTPUTS];
  TalliesOf<K> tallies;

  Reduction(const ReduceArgs<K>& args, Exhibits<K::CHECKS>& exhibits)
      : args(args), lanes(args.lanes), tallies{args.walk.slots, args.walk.data, exhibits} {
    const Datum* data = args.walk.data + K::OPERANDS - 3;
    parameters = {data[0], data[1], bit_cast<double>(data[2].bits)};
    int units = K::THREADS / lanes, thread = threadIdx.x;
    spacing = K::COLUMNS ? units : 1;
    lane = K::COLUMNS ? thread / units : thread % lanes;
    uint64 block = blockIdx.x, blocks = gridDim.x / uint32(args.splits);
    split = uint32(block) / uint32(blocks);
    outer = (block - split * blocks) * units + (K::COLUMNS ? thread % units : thread / lanes);
    column = K::COLUMNS ? args.units_across.take(outer) * OUTPUTS : 0;
    clear(totals);
  }

  static T value_of(const K& element) {
    if constexpr (takes_elements<Reducer>) return element;
    else return element.result();
  }

  void clear(State (&states)[OUTPUTS]) const {
#pragma unroll
    for (State& state : states) state = Reducer::empty(parameters);
  }

  bool owns(int output) const { return outer < args.outer && column + output < args.columns; }
  uint64 output_index(int output) const { return outer * args.columns + column + output; }

  State& partial(uint64 number, int output) const {
    return ((State*)args.walk.data[K::OPERANDS - 4].address)[number * args.outer * args.columns + output_index(output)];
  }

  Span span_at(uint64 along, uint64 end) const {
    uint64 start = outer * args.length + along;
    if (!K::COLUMNS) return span_before<K::WIDTH>(start, outer * args.length + end);
    return span_before<K::WIDTH>(start * args.columns + column, along < end ? (start + 1) * args.columns : 0);
  }

  // A PLAIN step has full packs of contiguous, aligned operands, and needs no test of any.
  template <bool PLAIN> void step(uint64 along, uint64 end, State (&states)[OUTPUTS]) {
    Span spans[K::PACKS];
    K elements[K::PACKS][K::WIDTH];
    uint64 first = span_at(along, end).start, gap = uint64(lanes) * (K::COLUMNS ? args.columns : DEPTH);
#pragma unroll
    for (int p = 0; p < K::PACKS; ++p) {
      spans[p] = PLAIN ? Span{first + p * gap, K::WIDTH} : span_at(along + p * lanes * DEPTH, end);
      if constexpr (PLAIN) K::Inputs::load_plain(args.walk, spans[p].start, elements[p]);
    }
    if constexpr (!PLAIN) K::Inputs::load(args.walk, spans, elements);
    T values[OUTPUTS][K::PACKS * DEPTH];
    uint32 live[OUTPUTS] = {};
#pragma unroll
    for (int p = 0; p < K::PACKS; ++p) {
      uint32 suspect = compute_pack(elements[p]);
      uint32 in_pack = live_elements(spans[p], elements[p]);
      if (suspect) tally_pack(tallies, args.inputs, spans[p].start, suspect & (1u << spans[p].count) - 1, elements[p]);
#pragma unroll
      for (int i = 0; i < K::WIDTH; ++i) values[i % OUTPUTS][p * DEPTH + i % DEPTH] = value_of(elements[p][i]);
#pragma unroll
      for (int o = 0; o < OUTPUTS; ++o) live[o] |= (K::COLUMNS ? in_pack >> o & 1 : in_pack) << p * DEPTH;
    }
    auto index_of = [&](int i) { return along + i / DEPTH * lanes * DEPTH + i % DEPTH; };
#pragma unroll
    for (int o = 0; o < OUTPUTS; ++o) states[o] = Reducer::merge(states[o], Reducer::of(parameters, values[o], live[o], index_of));
  }

  void read_inputs() {
    uint64 along = split * args.split_length + lane * DEPTH, end = (split + 1) * args.split_length;
    if (end > args.length) end = args.length;
    // Not for a checked program, which may be long, and would be compiled twice.
    if constexpr (K::CHECKS == 0 && K::Inputs::MAY_BE_PLAIN)
      if (K::Inputs::are_plain(args.walk) && (K::COLUMNS ? args.columns : outer * args.length) % K::WIDTH == 0)
        read_steps<true>(along, end);
    read_steps<false>(along, end);
  }

  template <bool PLAIN> void read_steps(uint64& along, uint64 end) {
    // A last step that is not full has a run of its own, so both kinds of step add in one order.
    uint64 full = ((K::PACKS - 1) * lanes + 1) * DEPTH;
    while (along + (PLAIN ? full : 1) <= end) {
      State states[OUTPUTS];
      clear(states);
#pragma unroll 1
      for (int i = 0; i < RUN && (!i || along + full <= end); ++i, along += K::PACKS * lanes * DEPTH) step<PLAIN>(along, end, states);
#pragma unroll
      for (int o = 0; o < OUTPUTS; ++o) totals[o] = Reducer::merge(totals[o], states[o]);
    }
  }

  void read_partials() {
    for (uint64 number = lane; number < args.partials; number += lanes)
#pragma unroll
      for (int o = 0; o < OUTPUTS; ++o)
        if (owns(o)) totals[o] = Reducer::merge(totals[o], partial(number, o));
  }

  // Leaves each unit's totals with its first lane.
  void merge_lanes() {
    __shared__ State shared[K::THREADS];
#pragma unroll
    for (State& total : totals)
      for (int half = lanes / 2; half; half /= 2) {
        if (lane >= half && lane < 2 * half) shared[threadIdx.x] = total;
        __syncthreads();
        if (lane < half) total = Reducer::merge(total, shared[threadIdx.x + half * spacing]);
        __syncthreads();
      }
  }

  void run() {
    if (args.partials) read_partials();
    else if (owns(0)) read_inputs();
    merge_lanes();
    ResultTally<K> tally{args.walk.slots + K::CHECKS};
    auto* results = (typename K::Result*)args.walk.data[K::OPERANDS - 5].address;
#pragma unroll
    for (int o = 0; o < OUTPUTS; ++o) {
      if (lane || !owns(o)) continue;
      if (args.splits > 1) partial(split, o) = totals[o];
      else if (Verdict verdict = Reducer::finish(parameters, totals[o], results[output_index(o)]))
        tally.add(verdict, args.results.position(output_index(o)));
    }
    tallies.flush();
    tally.flush();
  }
};

template <class Reducer, class K> void reduce(const ReduceArgs<K>& args) {
  Exhibits<K::CHECKS> exhibits;
  Reduction<Reducer, K>(args, exhibits).run();
}
