// Look-ups in a sorted table, which is contiguous and comes as its address and its length.
#pragma once
#include "ops_comparison.cuh"

namespace ops {

// The last entry that is not above the value, which must not be below the first.
template <class T> int64 entry_before(T value, const T* table, int64 length) {
  if constexpr (is_float<T>) {  // most tables are evenly spaced, and scattered reads are slow
    float share = __fdividef(float(value - table[0]), float(table[length - 1] - table[0]));
    int64 guess = cast<int64>(share * float(length - 1));
    if (guess >= 0 && guess < length - 1 && table[guess] <= value && value < table[guess + 1]) return guess;
  }
  int64 low = 0;
  for (; length > 1; length -= length / 2)
    if (less_equal(table[low + length / 2], value)) low += length / 2;
  return low;
}

// The value's bin between some edges, or the number of bins if it is in none. The last is closed.
template <class T> int64 digitize(T value, uint64 address, int64 length) {
  const T* edges = in_global_memory((const T*)address);
  bool inside = less_equal(edges[0], value) && less_equal(value, edges[length - 1]);
  return inside ? entry_before(value, edges, length - 1) : length - 1;
}

inline double interp(double x, uint64 of_nodes, uint64 of_values, int64 length, double left, double right) {
  const double *nodes = in_global_memory((const double*)of_nodes), *values = in_global_memory((const double*)of_values);
  if (x > nodes[length - 1]) return right;
  if (x < nodes[0]) return left;
  if (length == 1) return values[0];
  if (x != x) return x;
  int64 at = entry_before(x, nodes, length);
  if (at == length - 1 || nodes[at] == x) return values[at];
  double slope = (values[at + 1] - values[at]) / (nodes[at + 1] - nodes[at]);
  // As in NumPy, an infinite value at one end leaves the other to be tried.
  double y = slope * (x - nodes[at]) + values[at];
  if (y != y) y = slope * (x - nodes[at + 1]) + values[at + 1];
  return y != y && values[at] == values[at + 1] ? values[at] : y;
}

}  // namespace ops
