// What gather and scatter share. K also names INDICES, and has the field `cell`, which starts as
// the address that all-zero indices would pick, and `each_index`.
#pragma once
#include "operands.cuh"

struct IndexedAxis { int64 extent, stride, cell_stride; };

template <class K> struct IndexedArgs {
  Walk<K> walk;
  Locator<K::ENTRY_NDIM> entries;  // positions in the index arrays' broadcast shape
  Locator<K::CELL_NDIM> cells;     // positions in the target, before the indices are added
  Locator<K::UPDATE_NDIM> updates;  // positions in the selection, for the checks of a source
  uint64 bins;
  uint64 reach;  // in bytes, from the indexed array's address to the end of its last cell
  IndexedAxis axes[K::INDICES ? K::INDICES : 1];
};

// Moves `element.cell` to the indexed cell, and `position` with it. False if out of bounds.
template <class K> bool follow_indices(const IndexedArgs<K>& args, K& element, uint64& position) {
  bool in_bounds = true;
  element.each_index([&](int i, auto index) {
    const IndexedAxis& axis = args.axes[i];
    uint64 from_start = uint64(index) + (is_signed<decltype(index)> && int64(index) < 0 ? axis.extent : 0);
    in_bounds &= from_start < uint64(axis.extent);
    element.cell = decltype(element.cell)(uint64(element.cell) + from_start * axis.stride);
    position += from_start * axis.cell_stride;
  });
  return in_bounds;
}

template <class K> bool follow_indices(const IndexedArgs<K>& args, K& element) {
  uint64 unused = 0;
  return follow_indices(args, element, unused);
}

// A bad entry counts once, however long the row that it stands for.
template <class K> void tally_out_of_bounds(const IndexedArgs<K>& args, uint64 index, bool nan, Tally& tally) {
  if (!args.entries.repeats(index)) tally.add(fault(OUT_OF_BOUNDS, nan), args.entries.position(index));
}
