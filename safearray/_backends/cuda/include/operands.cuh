// Moves operands between memory and a thread's elements, 16 bytes at a time where it can.
//
// A generated kernel type K holds one element's values as fields, and names:
//   THREADS, PACKS, WIDTH   a block's threads, a thread's packs, a pack's elements
//   NDIM, OPERANDS          the sizes of Walk
//   Inputs, Outputs         Operands<...>, which tie memory to the fields
//   compute, judge, enabled the program
#pragma once
#include "geometry.cuh"
#include "status.cuh"

enum Access {
  VALUE,    // a scalar among the kernel's arguments
  DENSE,    // contiguous over the whole walk
  ROW,      // contiguous along the last axis
  REPEAT,   // constant along the last axis
  STRIDED,  // anything else
  ADDRESS,  // not read: the field gets the element's address
};

template <class K> struct Walk {
  Slot* slots;
  Datum data[K::OPERANDS];
  uint64 size;
  Grid<K::NDIM> grid;
  int64 strides[K::OPERANDS][K::NDIM];  // in bytes
};

// Words rather than elements, or the compiler may split the access up.
template <int BYTES> struct alignas(BYTES < 16 ? BYTES : 16) Vector {
  using Word = If<BYTES == 1, uint8, If<BYTES == 2, uint16, uint32>>;
  Word words[BYTES / sizeof(Word)];
};
template <class T, int WIDTH> struct Pack { T at[WIDTH]; };

template <int ID, class K, class T, T K::*FIELD, Access ACCESS> struct Operand {
  using At = Coordinates<K::NDIM>;
  using Whole = Vector<sizeof(T) * K::WIDTH>;
  static constexpr int WIDTH = K::WIDTH, LAST = K::NDIM - 1;
  static constexpr bool CONTIGUOUS = ACCESS == DENSE || ACCESS == ROW, MAY_BE_PLAIN = ACCESS == DENSE || ACCESS == VALUE;

  static char* address(const Walk<K>& walk, uint64 index, const At& at) {
    return walk.data[ID].address + (ACCESS == DENSE ? index * sizeof(T) : at.dot(walk.strides[ID]));
  }

  // Whether a full pack can be moved without locating each of its elements.
  static bool is_regular(const Walk<K>& walk, uint64 index, const At& at) {
    if (ACCESS == VALUE || WIDTH == 1) return true;
    bool in_one_row = ACCESS == DENSE || LAST == 0 || at.along[LAST] + WIDTH <= walk.grid.axes[LAST].extent;
    return in_one_row & (!CONTIGUOUS || uint64(address(walk, index, at)) % alignof(Whole) == 0);
  }

  // Whether every pack that starts at a multiple of WIDTH is regular.
  static bool is_plain(const Walk<K>& walk) {
    return ACCESS == VALUE || (ACCESS == DENSE && uint64(walk.data[ID].address) % alignof(Whole) == 0);
  }

  // A view can put any byte behind a bool, where C++ assumes 0 or 1.
  using Stored = If<is_same<T, bool>, uint8, T>;

  static T read(const Walk<K>& walk, char* from) {
    if constexpr (ACCESS == VALUE) return scalar_in<T>(walk.data[ID]);
    else if constexpr (ACCESS == ADDRESS) return T(from);
    else return T(*(const Stored*)from);
  }

  static void load_one(const Walk<K>& walk, uint64 index, const At& at, K& element) {
    element.*FIELD = read(walk, address(walk, index, at));
  }

  static void store_one(const Walk<K>& walk, uint64 index, const At& at, const K& element) {
    *(T*)address(walk, index, at) = element.*FIELD;
  }

  static void load_pack(const Walk<K>& walk, uint64 index, const At& at, K (&elements)[WIDTH]) {
    char* from = address(walk, index, at);
    Pack<Stored, WIDTH> pack;
    if constexpr (CONTIGUOUS) {
      Whole whole = *(const Whole*)from;
      pack = bit_cast<Pack<Stored, WIDTH>>(whole);
    }
#pragma unroll
    for (int i = 0; i < WIDTH; ++i)
      elements[i].*FIELD = CONTIGUOUS ? T(pack.at[i]) : read(walk, from + (ACCESS == REPEAT ? 0 : i * walk.strides[ID][LAST]));
  }

  static void store_pack(const Walk<K>& walk, uint64 index, const At& at, const K (&elements)[WIDTH]) {
    char* to = address(walk, index, at);
    Pack<T, WIDTH> pack;
#pragma unroll
    for (int i = 0; i < WIDTH; ++i) {
      pack.at[i] = elements[i].*FIELD;
      if (!CONTIGUOUS) *(T*)(to + i * walk.strides[ID][LAST]) = pack.at[i];
    }
    if (CONTIGUOUS) *(Whole*)to = bit_cast<Whole>(pack);
  }
};

template <class... Each> struct Operands {
  static constexpr bool MAY_BE_PLAIN = (Each::MAY_BE_PLAIN && ...);

  template <class K> static bool are_plain(const Walk<K>& walk) { return (Each::is_plain(walk) & ... & true); }

  template <class K> static void load_plain(const Walk<K>& walk, uint64 start, K (&elements)[K::WIDTH]) {
    (Each::load_pack(walk, start, {}, elements), ...);
  }

  template <class K> static void store_plain(const Walk<K>& walk, uint64 start, const K (&elements)[K::WIDTH]) {
    (Each::store_pack(walk, start, {}, elements), ...);
  }

  template <class K> static void load_one(const Walk<K>& walk, uint64 index, K& element) {
    auto at = walk.grid.locate(index);
    (Each::load_one(walk, index, at, element), ...);
  }

  // One branch for all packs, so that every load is in flight before the first is used. Elements
  // past a span's count get the values of another element.
  template <class K>
  static void load(const Walk<K>& walk, const Span (&spans)[K::PACKS], K (&elements)[K::PACKS][K::WIDTH]) {
    Coordinates<K::NDIM> at[K::PACKS];
    bool regular = true;
#pragma unroll
    for (int p = 0; p < K::PACKS; ++p) {
      at[p] = walk.grid.locate(spans[p].start);
      regular &= (spans[p].count == K::WIDTH) & (Each::is_regular(walk, spans[p].start, at[p]) & ...);
    }
    if (regular) {
#pragma unroll
      for (int p = 0; p < K::PACKS; ++p) (Each::load_pack(walk, spans[p].start, at[p], elements[p]), ...);
      return;
    }
#pragma unroll
    for (int p = 0; p < K::PACKS; ++p)
#pragma unroll
      for (int i = 0; i < K::WIDTH; ++i) load_one(walk, i < spans[p].count ? spans[p].start + i : 0, elements[p][i]);
  }

  // Bit i of `live` says whether to store element i.
  template <class K>
  static void store(const Walk<K>& walk, uint64 start, uint32 live, const K (&elements)[K::WIDTH]) {
    auto at = walk.grid.locate(start);
    if (live == (1u << K::WIDTH) - 1 && (Each::is_regular(walk, start, at) && ...)) {
      (Each::store_pack(walk, start, at, elements), ...);
      return;
    }
#pragma unroll
    for (int i = 0; i < K::WIDTH; ++i)
      if (live >> i & 1) {
        at = walk.grid.locate(start + i);
        (Each::store_one(walk, start + i, at, elements[i]), ...);
      }
  }
};

// The elements of a pack that are inside the span and not masked off, as a bitmask.
template <class K> uint32 live_elements(Span span, const K (&elements)[K::WIDTH]) {
  uint32 enabled = 0;
#pragma unroll
  for (int i = 0; i < K::WIDTH; ++i) enabled |= uint32(elements[i].enabled()) << i;
  return enabled & ((1u << span.count) - 1);
}

// Runs the program on a pack, and returns a bitmask with every element that may have faulted.
template <class K> uint32 compute_pack(K (&elements)[K::WIDTH]) {
  bool suspect = false;
  uint32 each = 0;
#pragma unroll
  for (int i = 0; i < K::WIDTH; ++i) {
    bool this_one = compute_and_screen(elements[i]);
    suspect |= this_one;
    each |= uint32(this_one) << i;
  }
  // Telling the elements apart pays only where each would be run again.
  return !is_tallied<K> ? each : suspect ? ~0u : 0;
}

template <class K, int NDIM>
void tally_pack(TalliesOf<K>& tallies, const Locator<NDIM>& locator, uint64 start, uint32 live,
                const K (&elements)[K::WIDTH]) {
#pragma unroll
  for (int i = 0; i < K::WIDTH; ++i)
    if (live >> i & 1) tallies.add(elements[i], locator.position(start + i));
}
