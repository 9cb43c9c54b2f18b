// What gather and scatter share. K also names INDICES and WRAPS, and has the field `cell`, which starts as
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

template <class T> uint64 counted_from_start(T index, const IndexedAxis& axis) {
  return uint64(index) + (is_signed<T> && int64(index) < 0 ? axis.extent : 0);
}

// Moves `element.cell` to the indexed cell, and `position` with it. False if out of bounds,
// where the cell is to be used only if K::WRAPS.
template <class K> bool follow_indices(const IndexedArgs<K>& args, K& element, uint64& position) {
  bool in_bounds = true;
  element.each_index([&](int i, auto index) {
    const IndexedAxis& axis = args.axes[i];
    uint64 from_start = counted_from_start(index, axis);
    in_bounds &= from_start < uint64(axis.extent);
    if constexpr (K::WRAPS)
      if (from_start >= uint64(axis.extent)) from_start = counted_from_start(int64(index) % axis.extent, axis);
    element.cell = decltype(element.cell)(uint64(element.cell) + from_start * axis.stride);
    position += from_start * axis.cell_stride;
  });
  return in_bounds;
}

template <class K> bool follow_indices(const IndexedArgs<K>& args, K& element) {
  uint64 unused = 0;
  return follow_indices(args, element, unused);
}

// A bad entry counts once, however long the row that it stands for. Its evidence is its first bad
// index, and the length of that one's axis.
template <class K>
void tally_out_of_bounds(const IndexedArgs<K>& args, uint64 index, bool nan, Tally& tally, Exhibits<1>& exhibits) {
  if (args.entries.repeats(index)) return;
  uint32 lanes = tally.add(fault(OUT_OF_BOUNDS, nan), args.entries.position(index));
  if (!lanes) return;
  K element;
  K::Inputs::load_one(args.walk, index, element);
  element.each_index([&](int i, auto value) {
    if (!lanes || counted_from_start(value, args.axes[i]) < uint64(args.axes[i].extent)) return;
    exhibits.of[0][__ffs(lanes) - 1] = evidence_of(value, args.axes[i].extent);
    lanes = 0;
  });
}
