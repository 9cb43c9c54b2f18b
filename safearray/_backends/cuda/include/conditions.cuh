// Rules of one kind each. A condition takes a step's result, then its operands.
#pragma once
#include "ops_integer.cuh"
#include "rules.cuh"

template <class Condition, Kind KIND> struct When {
  template <class... Values> static bool suspect(Values... values) { return Condition::holds(values...); }
  template <class... Values> static Verdict verdict(Values... values) { return suspect(values...) ? fault(KIND) : 0; }
};

struct Flagged {
  static bool holds(bool result, bool) { return result; }
};

struct Vanishing {
  template <class R, class... Args> static bool holds(R result, Args... args) {
    return Point<0>::is(result) && ((is_finite(args) && !Point<0>::is(args)) && ...);
  }
};

// The rest hold where an integer result is not the true one.

struct Addition {
  template <class T> static bool holds(T result, T a, T b) { return (result < a) != ops::is_negative(b); }
};

struct Subtraction {
  template <class T> static bool holds(T result, T a, T b) { return (result > a) != ops::is_negative(b); }
};

struct Negation {
  template <class T> static bool holds(T, T a) { return is_signed<T> ? a == LOWEST<T> : a != 0; }
};

struct Magnitude {
  template <class T, class... Args> static bool holds(T result, Args...) { return ops::is_negative(result); }
};

struct Multiplication {
  template <class T> static bool holds(T result, T a, T b) {
    using Wide = If<is_signed<T>, If<(sizeof(T) < 4), int32, int64>, If<(sizeof(T) < 4), uint32, uint64>>;
    if constexpr (sizeof(T) < 8) {
      return Wide(a) * Wide(b) != Wide(result);
    } else {
      uint64 high = __umul64hi(uint64(a), uint64(b)) - (ops::is_negative(a) ? b : 0) - (ops::is_negative(b) ? a : 0);
      return high != (ops::is_negative(result) ? ~0ull : 0);
    }
  }
  template <class T> static bool holds(T result, T a) { return holds(result, a, a); }
};

struct Exponentiation {
  template <class T> static bool holds(T, T base, T exponent) {
    if (ops::magnitude(base) < 2) return false;
    for (T power = 1; exponent > 0; --exponent) {
      T next = ops::multiply(power, base);
      if (Multiplication::holds(next, power, base)) return true;
      power = next;
    }
    return false;
  }
};

struct LeftShift {
  template <class T> static bool holds(T result, T a, T count) {
    return ops::keeps_bits(count) ? T(result >> count) != a : a != 0;
  }
};

struct RightShift {
  template <class T> static bool holds(T, T a, T count) { return ops::is_negative(count) && a != 0; }
};

struct CommonMultiple {
  template <class T> static bool holds(T, T a, T b) {
    return a != 0 && b != 0 && ops::magnitude(a) / ops::gcd(a, b) > Wrapping<T>(HIGHEST<T>) / ops::magnitude(b);
  }
};

struct Narrowing {
  template <class R, class T> static bool holds(R result, T x) {
    return T(result) != x || ops::is_negative(result) != ops::is_negative(x);
  }
};
