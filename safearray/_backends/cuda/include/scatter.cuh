// Writes through index arrays. The field `v1` is the update.
//
// A policy's `apply` takes a pack's live elements, makes the updates that provably cannot fault,
// and returns the others. Those, and bad indices, go one at a time through the careful path.
#pragma once
#include "atomics.cuh"
#include "indexed.cuh"
#include "ops_arithmetic.cuh"

// Calls `attempt` on each live element, and returns those for which it was false.
template <class K, class F> uint32 each_remaining(K (&elements)[K::WIDTH], uint32 live, F attempt) {
  uint32 remaining = 0;
#pragma unroll
  for (int i = 0; i < K::WIDTH; ++i)
    if ((live >> i & 1) && !attempt(elements[i])) remaining |= 1u << i;
  return remaining;
}

// Every update is a compare-and-swap.
template <class K> struct Swapping {
  static constexpr bool WRITES = true;
  uint64 end;
  explicit Swapping(const IndexedArgs<K>& args) : end(uint64(args.walk.data[0].address) + args.reach) {}
  uint32 apply(K (&)[K::WIDTH], uint32 live) { return live; }
  void apply_carefully(K& element, bool pending) const { update_atomically(element, pending, end); }
  void finish() {}
};

template <class K> struct Storing : Swapping<K> {
  using Swapping<K>::Swapping;
  uint32 apply(K (&elements)[K::WIDTH], uint32 live) {
    return each_remaining(elements, live, [](K& element) {
      apply_carefully(element, true);
      return !is_suspect(element);
    });
  }
  static void apply_carefully(K& element, bool pending) {
    element.compute();
    if (pending) *in_global_memory(element.cell) = element.result();
  }
};

// A second pass, which judges each cell with its update and changes nothing.
template <class K> struct Auditing : Swapping<K> {
  using Swapping<K>::Swapping;
  static constexpr bool WRITES = false;
  uint32 apply(K (&elements)[K::WIDTH], uint32 live) {
    return each_remaining(elements, live, [](K& element) {
      apply_carefully(element, true);
      return !is_suspect(element);
    });
  }
  static void apply_carefully(K& element, bool pending) {
    if (pending) element.v0 = *in_global_memory(element.cell);
    element.compute();
  }
};

// The integer updates that the hardware has, for 32- and 64-bit cells.
template <class K, bool IS_MAXIMUM> struct Bounding : Swapping<K> {
  using Swapping<K>::Swapping;
  uint32 apply(K (&elements)[K::WIDTH], uint32 live) {
    return each_remaining(elements, live, [](K& element) {
      auto update = cast<decltype(K::v0)>(element.v1);
      IS_MAXIMUM ? post_max(element.cell, update) : post_min(element.cell, update);
      return true;
    });
  }
};

// What the hardware adds for a cell of type T.
template <class T> using Addend = If<is_float<T>, T, Bits<T>>;

template <bool SUBTRACTS, class K> auto addend(const K& element) {
  auto update = cast<Addend<decltype(K::v0)>>(element.v1);
  return SUBTRACTS ? ops::negative(update) : update;
}

// Under half an ulp of the largest float, an update cannot overflow any cell. `headroom` is for
// updates that are added up first. NaN fails the test, and takes the careful path.
template <class T> bool cannot_overflow(T update, double headroom = 1) {
  if constexpr (is_float<T>) return fabs(update) < T((sizeof(T) == 4 ? 0x1p103 : 0x1p970) / headroom);
  else return true;
}

// The hardware's float32 addition flushes subnormals in global memory. From this size of update
// on, a subnormal cell is below rounding and the sum is never subnormal.
template <class T> bool cannot_flush(T update) {
  if constexpr (is_same<T, float>) return fabs(update) >= 0x1p-100f;
  else return true;
}

template <class T> bool is_plain(T update) { return cannot_overflow(update) && cannot_flush(update); }

template <class K, bool SUBTRACTS> struct Adding : Swapping<K> {
  using Swapping<K>::Swapping;
  using T = Addend<decltype(K::v0)>;

  uint32 apply(K (&elements)[K::WIDTH], uint32 live) {
    if constexpr (is_same<T, float> && K::WIDTH == 4)
      if (live == 15 && add_row(elements)) return 0;
    return each_remaining(elements, live, [](K& element) {
      T update = addend<SUBTRACTS>(element), *cell = in_global_memory((T*)element.cell);
      if (is_plain(update)) post_add(cell, update);
      // Adding zero changes only a cell of -0, and subtracting it changes nothing.
      else if (bit_cast<Bits<T>>(update) == 0) atomicCAS((Bits<T>*)cell, bit_cast<Bits<T>>(T(-0.0)), Bits<T>(0));
      else return update == 0;
      return true;
    });
  }

  static bool add_row(K (&elements)[4]) {
    float updates[4], *cells = elements[0].cell;
    bool whole = uint64(cells) % 16 == 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      updates[i] = addend<SUBTRACTS>(elements[i]);
      whole &= (elements[i].cell == cells + i) & is_plain(updates[i]);
    }
    if (whole) post_add4(cells, updates[0], updates[1], updates[2], updates[3]);
    return whole;
  }
};

// For small targets: each block adds into shared memory, and then adds that to the target.
constexpr int BIN_BYTES = 32768;

template <class K, bool SUBTRACTS> struct Binning : Swapping<K> {
  using T = Addend<decltype(K::v0)>;
  T *bins, *target;
  int size;

  // -0 leaves any cell as it is. Such bins are skipped, which spares the gaps of a strided target.
  static T empty() { return T(is_float<T> ? -0.0 : 0.0); }

  explicit Binning(const IndexedArgs<K>& args)
      : Swapping<K>(args), target((T*)args.walk.data[0].address), size(args.bins) {
    __shared__ T shared[BIN_BYTES / sizeof(T)];
    bins = shared;
    for (int bin = threadIdx.x; bin < size; bin += K::THREADS) bins[bin] = empty();
    __syncthreads();
  }

  uint32 apply(K (&elements)[K::WIDTH], uint32 live) {
    return each_remaining(elements, live, [this](K& element) {
      T update = addend<SUBTRACTS>(element);
      if (!cannot_overflow(update, 0x1p44)) return false;
      atomicAdd(bins + uint32((T*)element.cell - target), update);
      return true;
    });
  }

  void finish() {
    __syncthreads();
    for (int bin = threadIdx.x; bin < size; bin += K::THREADS)
      if (bit_cast<Bits<T>>(bins[bin]) != bit_cast<Bits<T>>(empty())) add_exactly(target + bin, bins[bin]);
  }

  static void add_exactly(T* cell, T update) {
    if (cannot_flush(update)) return post_add(cell, update);
    Swap<T> transaction(cell);
    for (T value; !(transaction.begin(value) && transaction.commit(value + update));) {}
  }
};

// The slots are those of the program's checks, then one for bad indices, then the source's.
template <class K> struct ScatterTallies {
  Tally bounds;
  Exhibits<1>& bad_indices;
  TalliesOf<K> program;
};

template <class Policy, class K>
void scatter_carefully(const Policy& policy, const IndexedArgs<K>& args, uint64 index, bool pending, ScatterTallies<K>& tallies) {
  K element{};
  K::Inputs::load_one(args.walk, pending ? index : 0, element);
  element.prepare();
  uint64 position = args.cells.position(index);
  if (!follow_indices(args, element, position) && pending) {
    if (Policy::WRITES) tally_out_of_bounds(args, index, false, tallies.bounds, tallies.bad_indices);
    pending = K::WRAPS;
  }
  policy.apply_carefully(element, pending);
  if (pending) tallies.program.add(element, position);
}

// Computes the updates, where they come from a program. K's `prepare` says if it may have faulted.
template <class K> void prepare_pack(const IndexedArgs<K>& args, uint64 start, uint32 live, K (&elements)[K::WIDTH]) {
#pragma unroll
  for (int i = 0; i < K::WIDTH; ++i)
    if (elements[i].prepare() && (live >> i & 1))
      elements[i].report_source(args.walk.slots + K::CHECKS + 1, args.updates.position(start + i));
}

template <class Policy, class K> void scatter(const IndexedArgs<K>& args) {
  Policy policy(args);
  Exhibits<1> bad_indices;
  Exhibits<K::CHECKS> exhibits;
  ScatterTallies<K> tallies{{}, bad_indices, {args.walk.slots, args.walk.data, exhibits}};
  for (uint64 tile = blockIdx.x; tile * (K::THREADS * K::PACKS * K::WIDTH) < args.walk.size; tile += gridDim.x) {
    Span spans[K::PACKS];
#pragma unroll
    for (int p = 0; p < K::PACKS; ++p) spans[p] = flat_span<K>(tile, p, args.walk.size);
    K elements[K::PACKS][K::WIDTH];
    K::Inputs::load(args.walk, spans, elements);
    uint32 remaining = 0;
#pragma unroll
    for (int p = 0; p < K::PACKS; ++p) {
      uint32 live = live_elements(spans[p], elements[p]);
      prepare_pack(args, spans[p].start, live, elements[p]);
      uint32 bad = each_remaining(elements[p], live, [&](K& element) { return follow_indices(args, element); });
      remaining |= (bad | policy.apply(elements[p], live & ~bad)) << p * K::WIDTH;
    }
    for (; __any_sync(WHOLE_WARP, remaining); remaining &= remaining - 1) {
      int next = remaining ? __ffs(remaining) - 1 : 0;
      uint64 index = flat_span<K>(tile, next / K::WIDTH, args.walk.size).start + next % K::WIDTH;
      scatter_carefully(policy, args, index, remaining != 0, tallies);
    }
  }
  policy.finish();
  tallies.program.flush();
  tallies.bounds.flush(args.walk.slots + K::CHECKS, bad_indices.of[0]);
}
