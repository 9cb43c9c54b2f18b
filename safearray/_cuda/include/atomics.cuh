// An atomic update of a cell of any type by any program. K's field `v0` is the cell's old value,
// and `result()` its new one.
#pragma once
#include "status.cuh"

// Read a cell, then replace it only if nobody else has. Either step may fail and be retried.
template <class T, int BYTES = sizeof(T)> struct Transaction {
  using Word = If<BYTES == 1, uint16, Bits<T>>;  // there is no 8-bit compare-and-swap
  Word* word;
  int shift;
  Word seen;

  // Allocations are aligned and padded to far more than a word, so the word is inside one.
  explicit Transaction(T* cell)
      : word(in_global_memory((Word*)(uint64(cell) & ~uint64(sizeof(Word) - 1)))),
        shift(uint64(cell) % sizeof(Word) * 8) {}

  bool begin(T& value) {
    seen = *(volatile Word*)word;
    value = bit_cast<T>(Bits<T>(seen >> shift));
    return true;
  }

  bool commit(T value) {
    Word others = seen & ~(Word(Bits<T>(~0ull)) << shift);
    Word updated = others | Word(bit_cast<Bits<T>>(value)) << shift;
    return updated == seen || atomicCAS(word, seen, updated) == seen;
  }
};

// Most GPUs have no 16-byte compare-and-swap either, so these cells take a lock.
constexpr int LOCKS = 1 << 14;
template <class T> __device__ uint32 cell_locks[LOCKS];

template <class T> struct Transaction<T, 16> {
  volatile double* parts;
  uint32* lock;

  explicit Transaction(T* cell) : parts((double*)cell), lock(cell_locks<T> + uint64(cell) / 16 % LOCKS) {}

  bool begin(T& value) {
    if (atomicCAS(lock, 0u, 1u)) return false;
    __threadfence();
    value = {parts[0], parts[1]};
    return true;
  }

  bool commit(T value) {
    parts[0] = value.re, parts[1] = value.im;
    __threadfence();
    atomicExch(lock, 0u);
    return true;
  }
};

template <class T> T shuffle(T value, int lane) {
  struct Words { uint32 at[(sizeof(T) + 3) / 4]; } words = {};
  memcpy(&words, &value, sizeof(T));
#pragma unroll
  for (uint32& word : words.at) word = __shfl_sync(ALL_LANES, word, lane);
  return bit_cast<T>(words);
}

// Every lane of the warp must call this. Lanes that aim at one cell apply their updates in turn
// and commit once, which with the back-off keeps a crowded cell moving. On return, `element`
// holds the update as it took effect.
template <class K> void update_atomically(K& element, bool pending) {
  using T = decltype(K::v0);
  int lane = threadIdx.x % 32;
  uint32 peers = __match_any_sync(ALL_LANES, pending ? uint64(element.cell) : uint64(lane));
  int leader = __ffs(peers) - 1;
  Transaction<T> transaction(element.cell);
  for (uint32 delay = 32; __any_sync(ALL_LANES, pending); delay = delay < (1 << 18) ? 2 * delay : delay) {
    if (delay > 64) __nanosleep(delay);
    T value{};
    bool begun = pending && lane == leader && transaction.begin(value);
    value = shuffle(value, leader);
    for (uint32 turns = pending ? peers : 0; __any_sync(ALL_LANES, turns); turns &= turns - 1) {
      int turn = turns ? __ffs(turns) - 1 : lane;
      if (turns && turn == lane) {
        element.v0 = value;
        element.compute();
        value = element.result();
      }
      value = shuffle(value, turn);
    }
    pending &= !shuffle(begun && transaction.commit(value), leader);
  }
}
