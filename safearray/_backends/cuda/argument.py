"""A kernel's one argument, written word by word as the structs of the headers lay it out."""

import itertools
import os
from typing import Any, Final, final

import numpy as np

from safearray._backends.cuda.view import DeviceView, on_device
from safearray._backends.taping import open_taping
from safearray._ir.dtypes import Array, View
from safearray._native import Size, Words, copy_bytes, words_at

ARGUMENT_BYTES = 32760  # what a kernel may take since CUDA 12.1
_CAPACITY: Final[Size] = ARGUMENT_BYTES // 8
_DIGIT_BITS: Final[Size] = 7  # enough for a rank
_FULL: Final[Size] = 2**56
_BUFFERS: dict[type, None] = dict.fromkeys([np.dtype(code).type for code in "?bhilqBHILQefdFD"])
# From a random start, so that no data which the pool's memory held before can pass for a stamp.
_stamps = itertools.count(int.from_bytes(os.urandom(7)) << 6, 4)


@final
class Argument:
    """A buffer for the argument. It also collects the *pattern*, which picks the kernel."""

    table: int  # the address of what the driver takes: a table of pointers to arguments
    length: Size  # in words
    place_of_stamp: Size  # 0 if there is no stamp
    # While the call is being taped: the scalars and views written, each with its word's place.
    scalars: list[tuple[int, Any]] | None
    views: list[tuple[int, DeviceView]] | None
    _words: Words
    _memory: Array
    # The pattern's latest numbers as digits after a leading 1, and any earlier such words.
    _digits: Size
    _earlier: tuple[int, ...]

    def __init__(self) -> None:
        self._memory = np.zeros(1 + _CAPACITY, np.int64)
        self.table = self._memory.ctypes.data
        self._memory[0] = self.table + 8
        self._words = words_at(self.table + 8, _CAPACITY)
        self.restart()

    def restart(self) -> None:
        self.length, self._digits, self._earlier = 0, 1, ()
        self.place_of_stamp, self.scalars, self.views = 0, None, None

    def address_of_slots(self) -> Size:
        address: Size = self._words[0]
        return address

    def table_of_words(self) -> Size:
        """Append a table of pointers to each of the words, and return its address."""
        first: Size = self.table + 8
        count: Size = self.length
        for place in range(count):
            self.word(first + 8 * place)
        return first + 8 * count

    def saved(self) -> bytes:
        """Copy all the words but the first, which is the address of the slots."""
        return self._memory[2 : 1 + self.length].tobytes()

    def restore(self, words: bytes, place_of_stamp: Size) -> None:
        copy_bytes(self._words, 1, words, 8 * (_CAPACITY - 1))
        if place_of_stamp:
            self._words[place_of_stamp] = next(_stamps)

    def stamp(self) -> None:
        """Append a word that no other launch has."""
        self.place_of_stamp = self.length
        self.word(next(_stamps))

    def word(self, value: Size) -> None:
        if self.length == _CAPACITY:
            _refuse()
        self._words[self.length] = value
        self.length += 1

    def words(self, first: Size, second: Size, third: Size) -> None:
        if self.length + 3 > _CAPACITY:
            _refuse()
        self._words[self.length] = first
        self._words[self.length + 1] = second
        self._words[self.length + 2] = third
        self.length += 3

    def pad(self, length: Size) -> None:
        """Extend to `length` words without writing the new ones, which the kernel never reads."""
        if length > _CAPACITY:
            _refuse()
        self.length = length

    def rewrite(self, place: Size, value: Size) -> None:
        """Replace a word that has been written."""
        self._words[place] = value

    def datum(self, operand: View | None) -> None:
        """Append a `Datum`: a view's address, a host operand's value, or zeros for None."""
        view = on_device(operand)
        self.word(0)
        self.word(0)
        if view is not None:
            self.point(self.length - 2, view)
        elif operand is not None:
            self.rewrite_scalar(self.length - 2, operand)
            if open_taping() is not None:
                self.scalars = [*(self.scalars or ()), (self.length - 2, operand[()])]

    def point(self, place: Size, view: DeviceView) -> None:
        """Set a word to a view's address. A tape can relocate only addresses that are set here."""
        self._words[place] = view.address
        if open_taping() is not None:
            self.views = [*(self.views or ()), (place, view)]

    def address(self, view: DeviceView) -> None:
        self.word(0)
        self.point(self.length - 1, view)

    def rewrite_scalar(self, place: Size, scalar: Array) -> None:
        value = scalar if type(scalar) in _BUFFERS else scalar[()].tobytes()
        copy_bytes(self._words, place, value, 16)

    def data(self, operands: list[View]) -> None:
        for operand in operands:
            self.datum(operand)

    def divider(self, extent: Size) -> None:
        """Append a `Divider`, with which a kernel divides by `extent` using a multiplication."""
        extent = max(extent, 1)
        shift: Size = 0
        while (extent - 1) >> shift:
            shift += 1
        self.words(extent, _magic(extent, shift) if extent & (extent - 1) else 1, shift)

    def note(self, number: Size) -> None:
        """Append a small number to the pattern."""
        if self._digits >= _FULL:
            self._earlier, self._digits = (*self._earlier, self._digits), 1
        self._digits = self._digits << _DIGIT_BITS | number

    def short_pattern(self) -> Size:
        """Return the pattern as one word, or 0 if it takes more."""
        return 0 if self._earlier else self._digits

    def pattern_key(self) -> object:
        return (self._earlier, self._digits) if self._earlier else self._digits

    def pattern(self) -> list[int]:
        numbers = []
        for digits in reversed((*self._earlier, self._digits)):
            while digits > 1:
                digits, number = divmod(digits, 1 << _DIGIT_BITS)
                numbers.append(number)
        return numbers[::-1]


def _refuse() -> None:
    raise ValueError(
        f"a kernel's arguments may take {ARGUMENT_BYTES} bytes, and this one's would take more; "
        "use fewer operands or fewer axes in one operation"
    )


def _magic(extent: Size, shift: Size) -> Size:
    """``((2**shift - extent) << 64) // extent + 1``, as the signed word with the same bits."""
    if shift > 31:
        return _wide_magic(extent, shift)
    # Long division in two digits of 32 bits. The first is made signed before it is shifted.
    one: Size = 1
    excess: Size = (one << shift) - extent << 32
    high: Size = excess // extent
    low: Size = (excess % extent << 32) // extent
    return (high - (high >> 31 << 32)) * (one << 32) + low + 1


def _wide_magic(extent: int, shift: int) -> Size:
    magic = (((1 << shift) - extent) << 64) // extent + 1
    return magic - (magic >> 63 << 64)
