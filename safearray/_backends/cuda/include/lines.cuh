// What the loops that run along one axis share. The walk is [outer][length][columns], and a line is
// the `length` elements of one outer index and one column. `plan_lines.py` packs the arguments.
#pragma once
#include "reducers.cuh"
#include "rules.cuh"

template <class K> struct LineArgs {
  Walk<K> walk;  // its last data are the result, the scratch space and the two parameters
  Locator<K::RESULT_NDIM> results;
  Divider columns, segments;  // a line that is not cut has one segment
  uint64 length, units;       // a unit is one segment of one line
  int64 index_stride;
  uint64 lanes, splits, split_length;
  uint64 totals_only;  // the first of an accumulation's two launches

  auto* result() const { return (typename K::Result*)walk.data[K::OPERANDS - 4].address; }
  char* scratch() const { return walk.data[K::OPERANDS - 3].address; }
  ReduceParameters parameters() const { return {walk.data[K::OPERANDS - 2], walk.data[K::OPERANDS - 1], 0}; }
  // With SEGMENTED, the indices come just before the result.
  int64 index(uint64 segment) const {
    return *(const int64*)(walk.data[K::OPERANDS - 5].address + int64(segment) * index_stride);
  }
};

// The part of a line that a unit covers. It is empty where the unit's index is out of bounds.
template <class K> struct Segment {
  uint64 origin = 0, stride = 0, begin = 0, end = 0;
  bool is_missing = false;

  Segment(const LineArgs<K>& args, uint64 unit) {
    if (unit >= args.units) return;
    uint64 column = args.columns.take(unit), segment = args.segments.take(unit);
    stride = args.columns.extent;
    origin = unit * args.length * stride + column;
    end = args.length;
    if constexpr (K::SEGMENTED) {
      int64 first = args.index(segment);
      int64 next = segment + 1 < args.segments.extent ? args.index(segment + 1) : int64(args.length);
      is_missing = uint64(first) >= args.length;
      begin = is_missing ? 0 : first;
      end = is_missing ? 0 : next <= first ? begin + 1 : uint64(next) < args.length ? uint64(next) : args.length;
    }
  }

  uint64 index_of(uint64 along) const { return origin + along * stride; }
};

template <class T> T missing_value() {
  if constexpr (is_integer<T> || is_same<T, bool>) return T{};
  else return cast<T>(not_a_number<float>());
}

// The threads of a block that share a unit. Neighbouring threads read neighbouring elements.
template <class K> struct Team {
  int lanes, lane, spacing;  // `spacing` is the distance in threads between lanes
  uint64 unit, split;

  explicit Team(const LineArgs<K>& args) : lanes(args.lanes) {
    int teams = K::THREADS / lanes, thread = threadIdx.x;
    bool across = args.columns.extent > 1;
    spacing = across ? teams : 1;
    lane = across ? thread / teams : thread % lanes;
    uint32 blocks = gridDim.x / uint32(args.splits);
    split = blockIdx.x / blocks;
    unit = uint64(blockIdx.x % blocks) * teams + (across ? thread % teams : thread / lanes);
  }

  // The merged values of the earlier lanes (unless this is the first), of those and this, and of all.
  template <class T> struct Scanned { T before, through, total; };

  // Every thread of the block must call this.
  template <class Merger, class T> Scanned<T> scan(T value) const {
    if (lanes == 1) return {value, value, value};
    __shared__ T shared[K::THREADS];
    int thread = threadIdx.x;
    for (int reach = 1; reach < lanes; reach *= 2) {
      shared[thread] = value;
      __syncthreads();
      if (lane >= reach) value = Merger::merge(shared[thread - reach * spacing], value);
      __syncthreads();
    }
    shared[thread] = value;
    __syncthreads();
    Scanned<T> scanned = {shared[lane ? thread - spacing : thread], value, shared[thread + (lanes - 1 - lane) * spacing]};
    __syncthreads();
    return scanned;
  }
};
