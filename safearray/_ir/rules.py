"""The fault rules as data. `cpu/verdicts.py` and `rules.cuh` each implement every family."""

import enum
from typing import NamedTuple

from safearray._ir.dtypes import DType, is_inexact, kind_of, limits


class Family(enum.Enum):
    """How a step's values are judged. The value is the rule's name in `rules.cuh`."""

    REAL = "RealRule"  # a NaN from no NaN, or an Inf from finite operands
    COMPLEX = "ComplexRule"  # anything non-finite from finite operands
    DIVISOR = "DivisorRule"  # an integer's last operand is zero
    QUOTIENT = "QuotientRule"  # the same, or INT_MIN // -1
    EXPONENT = "ExponentRule"  # an integer to a negative power
    # An integer result that is not the true one.
    ADDITION = "AdditionRule"
    SUBTRACTION = "SubtractionRule"
    MULTIPLICATION = "MultiplicationRule"
    NEGATION = "NegationRule"
    MAGNITUDE = "MagnitudeRule"
    TO_INTEGER = "ToIntegerRule"  # a float that the integer type cannot hold
    FOUND = "FoundRule"  # a NaN or Inf is present, whoever made it
    # These two judge no step, but a library's result by its witnesses.
    SUM = "judge_by_inputs<true>"  # anything non-finite from finite inputs, or a NaN from no NaN
    LIBRARY = "judge_by_inputs<false>"  # a NaN from no NaN, or an Inf from finite inputs


class Pole(NamedTuple):
    """Where a function is infinite by nature, as opposed to overflowing."""

    operand: int
    at: tuple[complex, ...] = (0,)
    # A quotient whose other operand is zero too is undefined rather than infinite.
    quotient: bool = False


class Rule(NamedTuple):
    family: Family
    pole: Pole | None = None


def cast_rule(source: DType, target: DType) -> Rule | None:
    """The rule for a cast, or None where it cannot fault."""
    if is_inexact(target):
        if limits(source)[1] <= limits(target)[1]:
            return None
        return Rule(Family.COMPLEX if kind_of(target) == "c" else Family.REAL)
    return Rule(Family.TO_INTEGER) if is_inexact(source) and target.kind != "b" else None
