// Reads through index arrays into the field `v0`.
#pragma once
#include "indexed.cuh"

template <class K> void gather(const IndexedArgs<K>& args) {
  using T = decltype(K::v0);
  const T missing = is_integer<T> || is_same<T, bool> ? T{} : cast<T>(not_a_number<float>());
  Span spans[K::PACKS];
#pragma unroll
  for (int p = 0; p < K::PACKS; ++p) spans[p] = flat_span<K>(blockIdx.x, p, args.walk.size);
  K elements[K::PACKS][K::WIDTH];
  K::Inputs::load(args.walk, spans, elements);
  uint32 bad[K::PACKS] = {};
#pragma unroll
  for (int p = 0; p < K::PACKS; ++p)
#pragma unroll
    for (int i = 0; i < K::WIDTH; ++i) {
      K& element = elements[p][i];
      bool in_bounds = follow_indices(args, element);
      // As one conditional expression over a struct, this sends NVRTC 13.0 into an endless loop.
      element.v0 = missing;
      if (in_bounds || K::WRAPS) element.v0 = *in_global_memory(element.cell);
      bad[p] |= uint32(!in_bounds) << i;
    }
  Tally tally;
  Exhibits<1> exhibits;
#pragma unroll
  for (int p = 0; p < K::PACKS; ++p) {
    uint32 live = live_elements(spans[p], elements[p]);
    K::Outputs::store(args.walk, spans[p].start, live, elements[p]);
    for (uint32 rest = bad[p] & live; rest; rest &= rest - 1)
      tally_out_of_bounds(args, spans[p].start + __ffs(rest) - 1, is_nan(missing) && !K::WRAPS, tally, exhibits);
  }
  tally.flush(args.walk.slots, exhibits.of[0]);
}
