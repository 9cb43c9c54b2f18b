// Stand-ins for maps and judges. What a real kernel is compiled for, these read at run time: the
// rank, the operands' dtypes, and which program to run. `stand_ins.py` describes them.
#pragma once
#include "judge.cuh"

template <class K> struct StandInArgs {
  int64 words[K::WORDS];  // the real kernel's argument, which begins with a Walk and a Locator
  int64 choice, ndim, position_ndim, operands;
  struct { int64 dtype, is_scalar; } formats[K::OPERANDS];
};

inline __noinline__ int64 offset_of(uint64 index, const Divider* axes, const int64* strides, int64 ndim) {
  int64 offset = 0;
#pragma unroll 1
  for (int64 axis = ndim - 1; axis > 0; --axis) offset += int64(axes[axis].take(index)) * strides[axis];
  return offset + int64(index) * strides[0];
}

template <class K> struct Layout {
  const StandInArgs<K>& args;

  Slot* slots() const { return (Slot*)args.words[0]; }
  const int64* datum(int64 operand) const { return args.words + 1 + 2 * operand; }
  uint64 size() const { return *datum(args.operands); }
  const int64* axes() const { return datum(args.operands) + 1; }
  const int64* strides(int64 operand) const { return axes() + (3 + operand) * args.ndim; }
  const int64* end() const { return strides(args.operands) + 4 * args.position_ndim + 1; }

  char* address(int64 operand, uint64 index) const {
    return (char*)*datum(operand) + offset_of(index, (const Divider*)axes(), strides(operand), args.ndim);
  }

  uint64 position(uint64 index) const {
    const int64* axes = strides(args.operands);
    return end()[-1] + offset_of(index, (const Divider*)axes, axes + 3 * args.position_ndim, args.position_ndim);
  }
};

// The value at an address, of the dtype that has this place in a list, as a T.
template <class T, class Stored, class... Others> T read_as(int64 place, const void* address) {
  if constexpr (sizeof...(Others) > 0)
    if (place) return read_as<T, Others...>(place - 1, address);
  // A view can put any byte behind a bool, where C++ assumes 0 or 1.
  if constexpr (is_same<Stored, bool>) return cast<T>(*(const uint8*)address != 0);
  else return cast<T>(*(const Stored*)address);
}

struct alignas(16) AnyScalar { int64 low, high; };

// As `Reporter`, with one copy of the code that writes to a slot, however many rules there are.
inline __noinline__ void locate(Slot* slot, Verdict verdict, uint64 position, Evidence evidence) {
  claim_lanes(slot, verdict, position, [&](int lane) { testify(slot, lane, ~position, evidence); });
}

struct CompactReporter : Reporter {
  template <class Rule, class... Values> void operator()(int check, Rule rule, Values... values) {
    Verdict found = Rule::verdict(values...);
    if (found) locate(slots + check, found, position, shown_by(rule, values...));
    verdict |= found;
  }
  void finish(int check) {
    if (verdict) Reporter::finish(check);
  }
};

// An operand with a dtype of -1 needs no converting.
template <class K> void map_stand_in(const StandInArgs<K>& args) {
  Layout<K> layout{args};
  uint64 index = uint64(blockIdx.x) * K::THREADS + threadIdx.x;
  if (index >= layout.size()) return;
  AnyScalar values[K::OPERANDS];
  char* addresses[K::OPERANDS];
#pragma unroll 1
  for (int64 i = 0; i < args.operands; ++i) {
    values[i] = {layout.datum(i)[0], layout.datum(i)[1]};
    addresses[i] = args.formats[i].is_scalar ? (char*)(values + i) : layout.address(i, index);
    if (args.formats[i].dtype < 0) continue;
    auto converted = K::convert(args.formats[i].dtype, addresses[i]);
    memcpy(values + i, &converted, sizeof(converted));
    addresses[i] = (char*)(values + i);
  }
  K::run(args.choice, addresses, CompactReporter{{layout.slots(), layout.position(index)}});
}

template <class T> void read_input(T& value, const char* address) { value = read_as<T, T>(0, address); }
template <class T> void write_output(T value, char* address) { *(T*)address = value; }

// The choice says whether the result is a sum.
template <class K> void judge_stand_in(const StandInArgs<K>& args) {
  Layout<K> layout{args};
  uint64 index = uint64(blockIdx.x) * K::THREADS + threadIdx.x;
  complex128 value{};
  if (index < layout.size()) value = K::convert(args.formats[0].dtype, layout.address(0, index));
  bool suspect = !is_finite(value);
  if (!__any_sync(WHOLE_WARP, suspect)) return;
  uint64 position = suspect ? layout.position(index) : 0;
  uint32 seen = ((const Inquiry*)layout.end())->seen_behind(position, suspect);
  if (suspect) ResultTally<K>{layout.slots()}.add(judge_by_inputs(args.choice, value, seen), position);
}
