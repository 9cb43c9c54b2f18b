// A scatter whose updates reach each cell in the order of the index's entries.
//
// One launch gives each entry a word: its cell's number, and below that its own. Once those are
// sorted, a cell's updates are a run of words, and a second launch has one warp walk each run.
#pragma once
#include "atomics.cuh"
#include "indexed.cuh"

constexpr uint64 NO_ENTRY = ~0ull;  // out of bounds, or past the end

template <class K> struct OrderedArgs {
  IndexedArgs<K> indexed;  // which walks the selection in C order
  uint64* words;
  uint64 entries, entry_bits;
  uint64 columns, inner;  // the elements for each entry, and those of them that follow its axes
  uint64 is_sorted;

  uint64 word(uint64 at) const { return at < entries ? words[at] : NO_ENTRY; }
};

template <class K> void number_entries(const OrderedArgs<K>& args) {
  const IndexedArgs<K>& indexed = args.indexed;
  Exhibits<1> bad_indices;
  Tally bounds;
  uint64 entry = uint64(blockIdx.x) * K::THREADS + threadIdx.x, cell = 0;
  if (entry < args.entries) {
    K element;
    K::Inputs::load_one(indexed.walk, entry * args.inner, element);
    element.each_index([&](int i, auto index) { cell = cell * indexed.axes[i].extent + counted_from_start(index, indexed.axes[i]); });
    bool in_bounds = follow_indices(indexed, element);
    args.words[entry] = in_bounds ? cell << args.entry_bits | entry : NO_ENTRY;
    if (!in_bounds) tally_out_of_bounds(indexed, entry * args.inner, false, bounds, bad_indices);
  }
  bounds.flush(indexed.walk.slots + K::CHECKS, bad_indices.of[0]);
}

// Loads a word's update, and gives its cell's position. The cell's number spares reading the indices.
template <class K> uint64 load_update(const OrderedArgs<K>& args, uint64 word, uint64 column, K& element) {
  const IndexedArgs<K>& indexed = args.indexed;
  uint64 cell = word >> args.entry_bits, index = word - (cell << args.entry_bits);
  if (args.columns > 1) index = (column / args.inner * args.entries + index) * args.inner + column % args.inner;
  K::Inputs::load_one(indexed.walk, index, element);
  uint64 position = indexed.cells.position(index);
#pragma unroll
  for (int i = K::INDICES - 1; i >= 0; --i) {
    const IndexedAxis& axis = indexed.axes[i];
    uint64 along = i ? cell % axis.extent : cell;
    if (i) cell /= axis.extent;
    element.cell = decltype(element.cell)(uint64(element.cell) + along * axis.stride);
    position += along * axis.cell_stride;
  }
  return position;
}

// One lane tallies for the warp, so that a cell's evidence is always that of its first fault.
template <class K> void tally_in_order(TalliesOf<K>& tallies, const K& element, uint64 position, bool live) {
  Verdict any = 0;
  if (live && is_suspect(element)) {
    Verdicts<K::CHECKS> verdicts;
    element.judge(verdicts);
    for (Verdict each : verdicts.of) any |= each;
  }
  for (uint32 faulty = __ballot_sync(WHOLE_WARP, any); faulty; faulty &= faulty - 1) {
    K theirs{};
    theirs.take(shuffle(element.given(), __ffs(faulty) - 1), tallies.data);
    theirs.compute();
    uint64 where = shuffle(position, __ffs(faulty) - 1);
    if (threadIdx.x % 32 == 0) tallies.add(theirs, where);
  }
}

// A warp takes the runs that begin among its 32 words, and follows the last of them to its end.
template <class K> void walk_runs(const OrderedArgs<K>& args) {
  using T = decltype(K::v0);
  Exhibits<K::CHECKS> exhibits;
  TalliesOf<K> tallies{args.indexed.walk.slots, args.indexed.walk.data, exhibits};
  int lane = threadIdx.x % 32, bits = args.entry_bits;
  uint64 warp = (uint64(blockIdx.x) * K::THREADS + threadIdx.x) / 32, column = 0;
  if (args.columns > 1) column = warp % args.columns, warp /= args.columns;
  uint64 at = warp * 32 + lane, word = args.word(at);
  bool live = word != NO_ENTRY && word >> bits != args.word(warp * 32 - 1) >> bits, continues = false;
  T carried{};
  while (__any_sync(WHOLE_WARP, live)) {
    K element{};
    uint64 position = live ? load_update(args, word, column, element) : 0, cell = word >> bits;
    uint64 later = args.word(at + 32);
    bool starts = cell != __shfl_up_sync(WHOLE_WARP, cell, 1) || lane == 0;
    bool ends = cell != args.word(at + 1) >> bits;
    if (live && starts) element.v0 = continues ? carried : *in_global_memory(element.cell);
    element.compute();
    // Each turn settles one more lane of every run.
    for (uint32 unsettled = __ballot_sync(WHOLE_WARP, live && !starts); unsettled; unsettled &= unsettled << 1) {
      T before = shuffle(T(element.result()), lane ? lane - 1 : 0);
      if (!starts) element.v0 = before;
      element.compute();
    }
    if (live && ends) *in_global_memory(element.cell) = element.result();
    tally_in_order(tallies, element, position, live);
    continues = shuffle(live && !ends, 31);
    carried = shuffle(T(element.result()), 31);
    at += 32, word = later;
    live = (word >> bits == shuffle(cell, 31)) && continues;
  }
  tallies.flush();
}

template <class K> void ordered(const OrderedArgs<K>& args) {
  if (args.is_sorted) walk_runs(args);
  else number_entries(args);
}
