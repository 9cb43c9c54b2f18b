"""The op table: one row per ufunc. A row's CUDA function has its name, in `include/ops.cuh`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from safearray._ops.dtypes import DType, kind_of
from safearray._ops.rules import Family, Pole, Rule


@dataclass(frozen=True, eq=False)
class Op:
    """An elementwise function and the ways in which it can fault."""

    function: Any
    # Whether it can make a NaN or an Inf that its operands did not hold.
    creates: bool = False
    pole: Pole | None = None
    integer: Family | None = None
    # The kinds of dtype for which NumPy's status flags miss no fault; a test holds them to it.
    flags: str = ""
    compares: bool = False

    @property
    def name(self) -> str:
        return str(self.function.__name__)

    def rule(self, operands: Sequence[DType]) -> Rule | None:
        """The rule for a loop over these dtypes, or None where it cannot fault."""
        kind = kind_of(operands[0])
        if kind in "fc":
            family = Family.REAL if kind == "f" else Family.COMPLEX
            return Rule(family, self.pole) if self.creates else None
        return Rule(self.integer) if self.integer else None


_ZERO = Pole(operand=0)
_ZERO_DIVISOR = Pole(operand=1, quotient=True)

_ROWS = (
    Op(np.add, creates=True, flags="f"),
    Op(np.subtract, creates=True, flags="f"),
    Op(np.multiply, creates=True, flags="f"),
    Op(np.negative),
    Op(np.minimum),
    Op(np.maximum),
    Op(np.divide, creates=True, pole=_ZERO_DIVISOR, flags="f"),
    Op(np.floor_divide, creates=True, pole=_ZERO_DIVISOR, integer=Family.QUOTIENT, flags="iu"),
    Op(np.divmod, creates=True, pole=_ZERO_DIVISOR, integer=Family.QUOTIENT, flags="iu"),
    Op(np.remainder, creates=True, integer=Family.DIVISOR, flags="fiu"),
    Op(np.fmod, creates=True, integer=Family.DIVISOR, flags="fiu"),
    Op(np.reciprocal, creates=True, pole=_ZERO, integer=Family.DIVISOR, flags="f"),
    Op(np.sqrt, creates=True, flags="f"),
    Op(np.exp, creates=True, flags="f"),
    Op(np.log, creates=True, pole=_ZERO, flags="f"),
    Op(np.equal, compares=True),
    Op(np.not_equal, compares=True),
    Op(np.less, compares=True),
    Op(np.less_equal, compares=True),
    Op(np.greater, compares=True),
    Op(np.greater_equal, compares=True),
    Op(np.isnan),
    Op(np.isinf),
    Op(np.isfinite),
)

OPS: dict[Callable[..., Any], Op] = {op.function: op for op in _ROWS}

# Steps that are not ufuncs.
CAST = Op(np.astype)
REAL_PART = Op(np.real)


def first(result: Any, *witnesses: Any) -> Any:
    return result


def nonfinite_part(x: Any) -> Any:
    """NaN for a NaN, +Inf for either infinity, and otherwise 0."""
    return np.where(np.isnan(x), np.float32("nan"), np.where(np.isinf(x), np.float32("inf"), 0))


JUDGED = Op(first)
WITNESS = Op(nonfinite_part)
