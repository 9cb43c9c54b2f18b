// Index arithmetic, all of it in 64 bits. `_backends/cuda/geometry.py` packs these structs.
#pragma once
#include "types.cuh"

// Divides by multiplying, for numerators below 2^63.
struct Divider {
  uint64 extent, magic, shift;
  uint64 quotient(uint64 n) const { return (__umul64hi(n, magic) + n) >> int(shift); }
  // Splits off and returns the remainder.
  uint64 take(uint64& n) const {
    uint64 whole = quotient(n), rest = n - whole * extent;
    n = whole;
    return rest;
  }
};

template <int NDIM> struct Coordinates {
  uint64 along[NDIM];
  int64 dot(const int64 (&strides)[NDIM]) const {
    int64 sum = 0;
#pragma unroll
    for (int axis = 0; axis < NDIM; ++axis) sum += int64(along[axis]) * strides[axis];
    return sum;
  }
};

// The axes in the order in which a kernel walks them.
template <int NDIM> struct Grid {
  Divider axes[NDIM];
  Coordinates<NDIM> locate(uint64 index) const {
    Coordinates<NDIM> at;
#pragma unroll
    for (int axis = NDIM - 1; axis > 0; --axis) at.along[axis] = axes[axis].take(index);
    at.along[0] = index;
    return at;
  }
};

// Maps an index of the walk to the C-order position that a fault reports.
template <int NDIM> struct Locator {
  Grid<NDIM> grid;
  int64 strides[NDIM], offset;
  uint64 position(uint64 index) const { return offset + grid.locate(index).dot(strides); }
  // Whether a lower index has the same position.
  bool repeats(uint64 index) const {
    Coordinates<NDIM> at = grid.locate(index);
    bool repeated = false;
#pragma unroll
    for (int axis = 0; axis < NDIM; ++axis) repeated |= strides[axis] == 0 && at.along[axis] != 0;
    return repeated;
  }
};

// Up to WIDTH consecutive indices of the walk, which one thread handles as a pack.
struct Span { uint64 start; int count; };

template <int WIDTH> Span span_before(uint64 start, uint64 end) {
  return {start, start + WIDTH <= end ? WIDTH : start < end ? int(end - start) : 0};
}

// The calling thread's pack number `pack` in a tile of consecutive indices.
template <class K> Span flat_span(uint64 tile, int pack, uint64 size) {
  return span_before<K::WIDTH>(((tile * K::PACKS + pack) * K::THREADS + threadIdx.x) * K::WIDTH, size);
}
