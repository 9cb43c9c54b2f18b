"""A kernel's one argument, written word by word as the structs of the headers lay it out."""

import struct
from typing import Any, Final, final

import numpy as np

from safearray._backends.cuda.view import DeviceView
from safearray._ir.dtypes import View
from safearray._native import Size, Words, words_at

ARGUMENT_BYTES = 32760  # what a kernel may take since CUDA 12.1
_CAPACITY: Final[Size] = ARGUMENT_BYTES // 8
# For the common types, several times as fast as `tobytes`.
_PACKERS: dict[type, Any] = {np.dtype(c).type: struct.Struct(c).pack_into for c in "fdilq"}


@final
class Argument:
    table: int  # the address of what the driver takes: a table of pointers to arguments
    length: Size  # in words
    _words: Words
    _bytes: Any

    def __init__(self) -> None:
        memory = np.zeros(1 + _CAPACITY, np.int64)
        self.table = memory.ctypes.data
        memory[0] = self.table + 8
        self._words, self.length = words_at(self.table + 8, _CAPACITY), 0
        self._bytes = memory[1:].view(np.uint8).data

    def word(self, value: Size) -> None:
        if self.length == _CAPACITY:
            raise ValueError(
                f"a kernel's arguments may take {ARGUMENT_BYTES} bytes, and this one's would take "
                "more; use fewer operands or fewer axes in one operation"
            )
        self._words[self.length] = value
        self.length += 1

    def datum(self, operand: View | None) -> None:
        """A `Datum`: the address of a view, the value of an operand on the host, or nothing."""
        if isinstance(operand, DeviceView):
            view: DeviceView = operand
            self.word(view.address)
            self.word(0)
            return
        offset: Size = 8 * self.length
        self.word(0)
        self.word(0)
        if (pack := _PACKERS.get(type(operand))) is not None:
            pack(self._bytes, offset, operand)
        elif operand is not None:
            value = operand[()].tobytes()
            self._bytes[offset : offset + len(value)] = value

    def divider(self, extent: Size) -> None:
        """A `Divider`."""
        extent = max(extent, 1)
        shift: Size = 0
        while (extent - 1) >> shift:
            shift += 1
        self.word(extent)
        self.word(_magic(extent, shift) if extent & (extent - 1) else 1)
        self.word(shift)


def _magic(extent: int, shift: int) -> Size:
    """It takes 128 bits to find, and is given as the signed word with the same bits."""
    magic = (((1 << shift) - extent) << 64) // extent + 1
    return magic - (magic >> 63 << 64)
