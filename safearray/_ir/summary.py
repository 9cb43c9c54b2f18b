"""What `summarize` finds."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Summary:
    """What an array held when `summarize` looked, as Python numbers.

    Attributes
    ----------
    size : int
        The number of elements.
    nan, posinf, neginf : int
        How many are NaN, +Inf and -Inf. A complex element counts wherever either part does.
    zeros : int
        How many equal 0.
    min, max : float, int or None
        The range of the finite elements, or None if there are none. For complex elements it is
        the range of their real and imaginary parts. Booleans count as the integers 0 and 1.
    """

    __module__ = "safearray"  # for pickles, which must outlive a move

    size: int
    nan: int = 0
    posinf: int = 0
    neginf: int = 0
    zeros: int = 0
    min: float | None = None
    max: float | None = None
