// An atomic update of a cell of any type by any program. K's field `v0` is the cell's old value,
// and `result()` its new one.
#pragma once
#include "status.cuh"

// A transaction reads a cell, then replaces it only if nobody else has. Either step may fail and be
// retried. `end` is the address past the target's last cell.
template <class T> struct Swap {
  using Word = If<sizeof(T) == 1, uint16, Bits<T>>;  // there is no 8-bit compare-and-swap
  Word* word;
  int shift;
  Word seen;

  explicit Swap(T* cell, uint64 end = 0)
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

template <int LOCKS> __device__ uint32 cell_locks[LOCKS];

// Most GPUs have no 16-byte compare-and-swap either, so those cells take a lock.
template <class T, class Part, int LOCKS> struct Locked {
  static constexpr int PARTS = sizeof(T) / sizeof(Part);
  struct Parts { Part at[PARTS]; };
  volatile Part* parts;
  uint32* lock;

  Locked(T* cell, uint64 end) : parts((Part*)cell), lock(cell_locks<LOCKS> + uint64(cell) / sizeof(T) % LOCKS) {}

  bool begin(T& value) {
    if (atomicCAS(lock, 0u, 1u)) return false;
    __threadfence();
    Parts read;
    for (int i = 0; i < PARTS; ++i) read.at[i] = parts[i];
    value = bit_cast<T>(read);
    return true;
  }

  bool commit(T value) {
    for (int i = 0; i < PARTS; ++i) parts[i] = bit_cast<Parts>(value).at[i];
    __threadfence();
    atomicExch(lock, 0u);
    return true;
  }
};

// The hardware swaps a small cell by its aligned four bytes, which may pass the buffer's end.
template <class T> struct SwapUnlessLast {
  Swap<T> swap;
  Locked<T, Bits<T>, 4> locked;
  bool is_last;

  SwapUnlessLast(T* cell, uint64 end) : swap(cell), locked(cell, end), is_last((uint64(cell) | 3) >= end) {}
  bool begin(T& value) { return is_last ? locked.begin(value) : swap.begin(value); }
  bool commit(T value) { return is_last ? locked.commit(value) : swap.commit(value); }
};

template <class T>
using Transaction = If<sizeof(T) == 16, Locked<T, double, 1 << 14>, If<(sizeof(T) < 4), SwapUnlessLast<T>, Swap<T>>>;

template <class T> T shuffle(T value, int lane) {
  struct Words { uint32 at[(sizeof(T) + 3) / 4]; } words = {};
  memcpy(&words, &value, sizeof(T));
#pragma unroll
  for (uint32& word : words.at) word = __shfl_sync(WHOLE_WARP, word, lane);
  return bit_cast<T>(words);
}

// Every lane of the warp must call this. Lanes that aim at one cell apply their updates in turn
// and commit once, which with the back-off keeps a crowded cell moving. On return, `element`
// holds the update as it took effect.
template <class K> void update_atomically(K& element, bool pending, uint64 end) {
  using T = decltype(K::v0);
  int lane = threadIdx.x % 32;
  uint32 peers = __match_any_sync(WHOLE_WARP, pending ? uint64(element.cell) : uint64(lane));
  int leader = __ffs(peers) - 1;
  Transaction<T> transaction(element.cell, end);
  for (uint32 delay = 32; __any_sync(WHOLE_WARP, pending); delay = delay < (1 << 18) ? 2 * delay : delay) {
    if (delay > 64) __nanosleep(delay);
    T value{};
    bool begun = pending && lane == leader && transaction.begin(value);
    value = shuffle(value, leader);
    for (uint32 turns = pending ? peers : 0; __any_sync(WHOLE_WARP, turns); turns &= turns - 1) {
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
