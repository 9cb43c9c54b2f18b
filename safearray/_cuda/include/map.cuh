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

template <class K> void map(const MapArgs<K>& args) {
  Span spans[K::PACKS];
#pragma unroll
  for (int p = 0; p < K::PACKS; ++p) {
    if constexpr (K::TILED) spans[p] = tiled_span(args, p);
    else spans[p] = flat_span<K>(blockIdx.x, p, args.walk.size);
  }
  K elements[K::PACKS][K::WIDTH];
  K::Inputs::load(args.walk, spans, elements);
  Tallies<K::CHECKS> tallies{args.walk.slots, args.walk.data};
#pragma unroll
  for (int p = 0; p < K::PACKS; ++p) {
    uint32 suspect = compute_pack(elements[p]);
    uint32 live = live_elements(spans[p], elements[p]);
    K::Outputs::store(args.walk, spans[p].start, live, elements[p]);
    if (suspect) tally_pack(tallies, args.locator, spans[p].start, live & suspect, elements[p]);
  }
  tallies.flush();
}
