// The operands of a faulty element, and how those of the first one reach a slot.
#pragma once
#include "types.cuh"

// Each operand starts on a word. It has a byte of `types`: its size, times 8, plus its class.
struct Evidence { uint64 types, words[EVIDENCE_WORDS]; };

template <class T> constexpr uint64 class_of = is_signed<T> ? 1 : is_unsigned<T> ? 2 : is_float<T> ? 3 : is_complex<T> ? 4 : 0;

template <class... Values> Evidence evidence_of(Values... values) {
  Evidence evidence = {};
  int operand = 0, word = 0;
  auto add = [&](auto value) {
    evidence.types |= (sizeof(value) * 8 + class_of<decltype(value)>) << 8 * operand++;
    memcpy(evidence.words + word, &value, sizeof(value));
    word += (sizeof(value) + 7) / 8;
  };
  static_assert((0 + ... + ((sizeof(Values) + 7) / 8)) <= EVIDENCE_WORDS);
  (add(widen(values)), ...);
  return evidence;
}

// A rule whose faults show other values than its step's own operands.
template <class Rule, class A, class B, int COUNT> struct Showing : Rule { A first; B second; };

template <class Rule> Showing<Rule, bool, bool, 0> showing(Rule) { return {}; }
template <class Rule, class A> Showing<Rule, A, A, 1> showing(Rule, A a) { return {{}, a, a}; }
template <class Rule, class A, class B> Showing<Rule, A, B, 2> showing(Rule, A a, B b) { return {{}, a, b}; }

template <class Rule, class R, class... Args> Evidence shown_by(Rule, R, Args... args) { return evidence_of(args...); }

template <class Rule, class A, class B, int COUNT, class R, class... Args>
Evidence shown_by(Showing<Rule, A, B, COUNT> rule, R, Args...) {
  if constexpr (COUNT == 0) return {};
  else if constexpr (COUNT == 1) return evidence_of(rule.first);
  else return evidence_of(rule.first, rule.second);
}

// True if `earliest`, the complement of a position, is now the slot's.
inline bool claim(Slot* slot, int lane, uint64 earliest) {
  uint64* word = slot->earliest + lane;
  return earliest > *(volatile uint64*)word && earliest > atomicMax(word, earliest);
}

// After a claim. A thread writes only under the lock, and only if its claim still stands. The
// last claim always does, so that is the evidence which remains.
inline void testify(Slot* slot, int lane, uint64 earliest, const Evidence& evidence) {
  volatile Slot* shared = slot;
  for (bool is_done = false; !is_done && shared->earliest[lane] == earliest;)
    if (atomicCAS(&slot->lock, 0ull, 1ull) == 0) {
      __threadfence();
      if (shared->earliest[lane] == earliest) {
        shared->types[lane] = evidence.types;
#pragma unroll
        for (int word = 0; word < EVIDENCE_WORDS; ++word) shared->operands[lane][word] = evidence.words[word];
      }
      __threadfence();
      atomicExch(&slot->lock, 0ull);
      is_done = true;
    }
}
