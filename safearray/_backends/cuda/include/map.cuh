// The elementwise loop: each block takes one tile.
#pragma once
#include "operands.cuh"

template <class K> struct MapArgs {
  Walk<K> walk;
  Locator<K::POSITION_NDIM> locator;
  Divider row_tiles, column_tiles;
};

// For an operand that is contiguous down the rows. A warp covers 8 rows of 4 packs, so that it uses
// whole sectors in both directions, and a block covers TILE_ROWS.
constexpr int TILE_ROWS = 32;

template <class K> Span tiled_span(const MapArgs<K>& args, int pack) {
  constexpr int ACROSS = K::THREADS / TILE_ROWS;
  uint64 rows = args.walk.grid.axes[K::NDIM - 2].extent, columns = args.walk.grid.axes[K::NDIM - 1].extent;
  uint64 tile = blockIdx.x, thread = threadIdx.x;
  uint64 column = (args.column_tiles.take(tile) * K::PACKS + pack) * ACROSS + thread % 4 + thread / (4 * TILE_ROWS) * 4;
  uint64 row = args.row_tiles.take(tile) * TILE_ROWS + thread / 4 % TILE_ROWS;
  uint64 row_start = (tile * rows + row) * columns;
  return span_before<K::WIDTH>(row_start + column * K::WIDTH, row < rows ? row_start + columns : 0);
}

template <class K> Span map_span(const MapArgs<K>& args, int pack) {
  if constexpr (K::TILED) return tiled_span(args, pack);
  else return flat_span<K>(blockIdx.x, pack, args.walk.size);
}

template <class K> void map(const MapArgs<K>& args) {
  const Walk<K>& walk = args.walk;
  // A whole tile of contiguous operands skips all per-thread tests, which slow ops would feel.
  bool plain = !K::TILED && K::Inputs::are_plain(walk) && K::Outputs::are_plain(walk) &&
               (blockIdx.x + 1ull) * (K::THREADS * K::PACKS * K::WIDTH) <= walk.size;
  K elements[K::PACKS][K::WIDTH];
  if (plain) {
#pragma unroll
    for (int p = 0; p < K::PACKS; ++p) K::Inputs::load_plain(walk, map_span(args, p).start, elements[p]);
  } else {
    Span spans[K::PACKS];
#pragma unroll
    for (int p = 0; p < K::PACKS; ++p) spans[p] = map_span(args, p);
    K::Inputs::load(walk, spans, elements);
  }
  Exhibits<K::CHECKS> exhibits;
  TalliesOf<K> tallies{walk.slots, walk.data, exhibits};
#pragma unroll
  for (int p = 0; p < K::PACKS; ++p) {
    uint32 suspect = compute_pack(elements[p]);
    uint64 start = map_span(args, p).start;
    auto live = [&] { return live_elements(map_span(args, p), elements[p]); };
    bool all_enabled = live_elements({start, K::WIDTH}, elements[p]) == (1u << K::WIDTH) - 1;
    if (plain && all_enabled) K::Outputs::store_plain(walk, start, elements[p]);
    else K::Outputs::store(walk, start, live(), elements[p]);
    if (suspect) tally_pack(tallies, args.locator, start, live() & suspect, elements[p]);
  }
  tallies.flush();
}
