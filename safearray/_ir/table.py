"""The op table: one row per ufunc. A row's CUDA function has its name, in `include/ops_*.cuh`."""

import importlib
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from safearray._ir.dtypes import Array, DType, kind_of
from safearray._ir.rules import Family, Pole, Rule

# Whether the flags miss no fault depends on NumPy's loops and the C library. Elsewhere we scan.
FLAGS_ARE_PROVED = sys.platform == "linux" and os.uname().machine == "x86_64"


@dataclass(frozen=True, eq=False)
class Op:
    """An elementwise function and the ways in which it can fault."""

    function: Any
    # Whether it can make a NaN or an Inf that its operands did not hold.
    creates: bool = False
    pole: Pole | None = None
    integer: Family | None = None
    # The kinds of dtype for which NumPy's status flags miss no fault; a test checks this.
    flags: str = ""
    compares: bool = False
    # Whether `creates` is true of complex operands alone.
    safe_on_reals: bool = False
    # Whether its CUDA function takes 16-bit floats as they are stored, rather than widened.
    reads_bits: bool = False
    # The ufunc that the user called, where this one computes a special case of it.
    stands_for: str = ""
    # The real operands in which a NaN or an Inf always gives a non-finite result.
    spreads: tuple[int, ...] = ()
    # Whether it gives what CuPy's ufunc gives, bit for bit. See `as_cupy.py`.
    follows_cupy: bool = False
    # The dtypes of its only loop, if the operands do not choose one.
    signature: tuple[DType, ...] | None = None

    @property
    def name(self) -> str:
        return str(self.function.__name__)

    @property
    def label(self) -> str:
        """The name under which its faults are recorded."""
        return self.stands_for or self.name

    def rule(self, operands: Sequence[DType]) -> Rule | None:
        """The rule for a loop over these dtypes, or None where it cannot fault."""
        kind = kind_of(operands[0])
        if kind == "c":
            return Rule(Family.COMPLEX, self.pole) if self.creates else None
        if kind == "f":
            return Rule(Family.REAL, self.pole) if self.creates and not self.safe_on_reals else None
        if self.integer is None or kind == "b" or (self.integer is Family.EXPONENT and kind == "u"):
            return None
        return Rule(self.integer)


_ZERO = Pole(operand=0)
_ZERO_DIVISOR = Pole(operand=1, quotient=True)

# The ufunc behind np.clip has no public name.
CLIP = Op(importlib.import_module("numpy._core.umath").clip)

_ROWS = (
    # Arithmetic.
    Op(np.add, creates=True, flags="f", spreads=(0, 1)),
    Op(np.subtract, creates=True, flags="f", spreads=(0, 1)),
    Op(np.multiply, creates=True, flags="f", spreads=(0, 1)),
    Op(np.square, creates=True, flags="f", spreads=(0,)),
    Op(np.negative, spreads=(0,)),
    Op(np.positive, spreads=(0,)),
    Op(np.conjugate),
    Op(np.absolute, creates=True, safe_on_reals=True, spreads=(0,)),
    Op(np.fabs, spreads=(0,)),
    Op(np.sign, creates=True, safe_on_reals=True, reads_bits=True),
    Op(np.heaviside),
    Op(np.divide, creates=True, pole=_ZERO_DIVISOR, flags="f", spreads=(0,)),
    Op(np.floor_divide, creates=True, pole=_ZERO_DIVISOR, integer=Family.QUOTIENT, flags="iu"),
    Op(np.divmod, creates=True, pole=_ZERO_DIVISOR, integer=Family.QUOTIENT, flags="iu"),
    Op(np.remainder, creates=True, integer=Family.DIVISOR, flags="fiu"),
    Op(np.fmod, creates=True, integer=Family.DIVISOR, flags="fiu"),
    Op(np.reciprocal, creates=True, pole=_ZERO, integer=Family.DIVISOR, flags="f"),
    # Powers, exponentials and logarithms.
    Op(np.power, creates=True, pole=_ZERO, integer=Family.EXPONENT, flags="f"),
    Op(np.float_power, creates=True, pole=_ZERO, flags="f"),
    Op(np.sqrt, creates=True, flags="f", spreads=(0,)),
    Op(np.cbrt),
    Op(np.hypot, creates=True, flags="f"),
    Op(np.exp, creates=True, flags="f"),
    Op(np.exp2, creates=True, flags="f"),
    Op(np.expm1, creates=True, flags="f"),
    Op(np.log, creates=True, pole=_ZERO, flags="f", spreads=(0,)),
    Op(np.log2, creates=True, pole=_ZERO, flags="f"),
    Op(np.log10, creates=True, pole=_ZERO, flags="f"),
    Op(np.log1p, creates=True, pole=Pole(operand=0, at=(-1,)), flags="f"),
    Op(np.logaddexp),
    Op(np.logaddexp2),
    # Angles, and the circular and hyperbolic functions.
    Op(np.degrees, creates=True, flags="f"),
    Op(np.rad2deg, creates=True, flags="f"),
    Op(np.radians),
    Op(np.deg2rad),
    Op(np.sin, creates=True, flags="f", spreads=(0,)),
    Op(np.cos, creates=True, flags="f", spreads=(0,)),
    Op(np.tan, creates=True, flags="f"),
    Op(np.arcsin, creates=True, flags="f"),
    Op(np.arccos, creates=True, flags="f"),
    Op(np.arctan, creates=True, pole=Pole(operand=0, at=(1j, -1j)), safe_on_reals=True),
    Op(np.arctan2),
    Op(np.sinh, creates=True, flags="f"),
    Op(np.cosh, creates=True, flags="f"),
    Op(np.tanh, creates=True, safe_on_reals=True),
    Op(np.arcsinh),
    Op(np.arccosh, creates=True, flags="f"),
    Op(np.arctanh, creates=True, pole=Pole(operand=0, at=(1, -1)), flags="f"),
    # Rounding, and the parts of a float.
    Op(np.rint),
    Op(np.floor),
    Op(np.ceil),
    Op(np.trunc),
    Op(np.modf),
    Op(np.frexp),
    Op(np.ldexp, creates=True, flags="f"),
    Op(np.signbit, reads_bits=True),
    Op(np.copysign, reads_bits=True),
    Op(np.nextafter, reads_bits=True),
    Op(np.spacing, creates=True, reads_bits=True),
    # Integers and truth values.
    Op(np.gcd),
    Op(np.lcm),
    Op(np.invert),
    Op(np.bitwise_and),
    Op(np.bitwise_or),
    Op(np.bitwise_xor),
    Op(np.bitwise_count),
    Op(np.left_shift),
    Op(np.right_shift),
    Op(np.logical_not),
    Op(np.logical_and),
    Op(np.logical_or),
    Op(np.logical_xor),
    # Comparisons, extremes and tests for special values.
    Op(np.equal, compares=True),
    Op(np.not_equal, compares=True),
    Op(np.less, compares=True),
    Op(np.less_equal, compares=True),
    Op(np.greater, compares=True),
    Op(np.greater_equal, compares=True),
    Op(np.minimum),
    Op(np.maximum),
    Op(np.fmin),
    Op(np.fmax),
    CLIP,
    Op(np.isnan),
    Op(np.isinf),
    Op(np.isfinite),
)

OPS: dict[Callable[..., Any], Op] = {op.function: op for op in _ROWS}

# For each ufunc that can wrap around on integers, the rule that finds when it has.
WRAPPING: dict[np.ufunc, Family] = {
    np.add: Family.ADDITION,
    np.subtract: Family.SUBTRACTION,
    np.multiply: Family.MULTIPLICATION,
    np.square: Family.MULTIPLICATION,
    np.negative: Family.NEGATION,
    np.absolute: Family.MAGNITUDE,
    np.gcd: Family.MAGNITUDE,
    np.power: Family.EXPONENTIATION,
    np.left_shift: Family.LEFT_SHIFT,
    np.right_shift: Family.RIGHT_SHIFT,
    np.lcm: Family.COMMON_MULTIPLE,
}
# Ufuncs that can underflow to 0. On finite floats, their true result is 0 only if an operand is.
VANISHING: set[np.ufunc] = {
    *(np.multiply, np.square, np.divide, np.reciprocal, np.power, np.float_power, np.exp, np.exp2),
    *(np.radians, np.deg2rad, np.arctan2, np.ldexp),
}

# Python's operators on integer scalars, whose overflow NumPy warns of.
ON_INTEGER_SCALARS: dict[Op, Op] = {
    OPS[ufunc]: Op(ufunc, integer=WRAPPING[ufunc])
    for ufunc in (np.add, np.subtract, np.multiply, np.negative, np.absolute)
}

# Steps that are not ufuncs.
CAST = Op(np.astype, spreads=(0,))
REAL_PART = Op(np.real)
WHERE = Op(np.where, reads_bits=True)

# On real floats, a NaN in any operand of these gives a NaN. A test checks this.
_ALSO_KEEP_NAN = """
    arccos arcsin arctan arctan2 cbrt ceil cosh exp exp2 expm1 floor log10 log1p log2 maximum
    minimum reciprocal rint sinh tan tanh trunc
"""
KEEP_NAN = frozenset(op for op in (*_ROWS, CAST) if op.spreads or op.name in _ALSO_KEEP_NAN.split())


def nonfinite_part(x: Array) -> Array:
    """NaN for a NaN, +Inf for either infinity, and otherwise 0."""
    return np.where(np.isnan(x), np.float32("nan"), np.where(np.isinf(x), np.float32("inf"), 0))


WITNESS = Op(nonfinite_part)
