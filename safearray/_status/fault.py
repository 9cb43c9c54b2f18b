"""One kind of thing that went wrong in one operation."""

import enum
import math
import os
from dataclasses import dataclass, field


class Kind(enum.Flag):
    """The kinds of fault. Combine them with ``|``."""

    __module__ = "safearray"  # for pickles, which must outlive a move

    DIVIDE_BY_ZERO = 1
    INVALID = 2
    OVERFLOW = 4
    OUT_OF_BOUNDS = 8
    NAN_FOUND = 16
    INF_FOUND = 32


NO_KINDS = Kind(0)

_PHRASES = {
    Kind.DIVIDE_BY_ZERO: "divide by zero",
    Kind.INVALID: "invalid value",
    Kind.OVERFLOW: "overflow",
    Kind.OUT_OF_BOUNDS: "index out of bounds",
    Kind.NAN_FOUND: "NaN found",
    Kind.INF_FOUND: "Inf found",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Fault:
    """One kind of fault in one operation. Read these from ``x.errors``.

    Attributes
    ----------
    kind : Kind
    op : str
        NumPy's name for the operation, such as ``"divide"`` or ``"add.at"``.
    count : int
        How many elements were affected.
    index : tuple of int
        The first of them in C order.
    shape : tuple of int
        The shape that `index` refers to.
    filename, lineno : str, int
        The line that called the operation.
    nan, inf : bool
        Whether the fault made, or found, a NaN or an Inf.
    message : str
        The text given to `check_numerics`.
    chunk : tuple of int or None
        The Dask chunk that `index` is in.
    """

    kind: Kind
    op: str
    count: int
    index: tuple[int, ...]
    shape: tuple[int, ...]
    filename: str
    lineno: int
    nan: bool = False
    inf: bool = False
    message: str = ""
    chunk: tuple[int, ...] | None = None
    _time: int = field(default=0, repr=False, compare=False)
    # These two change later: once the user has been told, and once NumPy's handler has been.
    _noticed: bool = field(default=False, repr=False, compare=False)
    _response: tuple[str, object] | None = field(default=None, repr=False, compare=False)

    def __str__(self) -> str:
        place = f"{os.path.basename(self.filename)}:{self.lineno}"
        note = f" ({self.message})" if self.message else ""
        chunk = "" if self.chunk is None else f" of chunk {self.chunk}"
        return f"{_PHRASES[self.kind]} in {self.op} at {place}: {self._extent()}{chunk}{note}"

    def _extent(self) -> str:
        size = math.prod(self.shape)
        if self.count > size:  # a scatter can fault many times in one cell
            return f"{self.count} updates, first at {self.index}"
        elements = "element" if size == 1 else "elements"
        return f"{self.count} of {size} {elements}, first at {self.index}"
