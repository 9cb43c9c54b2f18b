// Follows a graph, whose kernels always write the same slots. It moves those to this replay's own.
#pragma once
#include "operands.cuh"

template <class K> struct RelayArgs {
  Slot *own, *staged;
  uint64 count;
};

template <class K> void relay(const RelayArgs<K>& args) {
  uint64 slot = uint64(blockIdx.x) * K::THREADS + threadIdx.x;
  if (slot >= args.count || !args.staged[slot].verdicts) return;
  uint64 *from = (uint64*)(args.staged + slot), *to = (uint64*)(args.own + slot);
  for (uint64 word = 0; word < sizeof(Slot) / 8; ++word) to[word] = from[word], from[word] = 0;
}
