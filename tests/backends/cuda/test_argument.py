"""The words of a kernel's argument, which compiled code works out in 64 bits."""

import ctypes
import random

import pytest

from safearray._backends.cuda.argument import ARGUMENT_BYTES, Argument


def words_of(argument):
    """As the driver finds them."""
    address = ctypes.c_uint64.from_address(argument.table).value
    return list((ctypes.c_uint64 * argument.length).from_address(address))


def test_a_divider_divides_exactly():
    rng, argument = random.Random(0), Argument()
    extents = [*range(1, 1000), *(2**bits + n for bits in range(2, 63) for n in (-1, 0, 1))]
    extents += [rng.randrange(2**bits, 2 ** (bits + 1)) for bits in range(63) for _ in range(30)]
    for extent in [*extents, 2**63 - 1]:
        argument.restart()
        argument.divider(extent)
        stored, magic, shift = words_of(argument)
        assert (stored, shift) == (extent, (extent - 1).bit_length())
        assert magic == ((2**shift - extent) << 64) // extent + 1, extent
        last = (2**63 - 1) // extent * extent
        for n in (0, extent - 1, extent, last - 1, last, 2**63 - 1, rng.randrange(2**63)):
            assert ((n * magic >> 64) + n) % 2**64 >> shift == n // extent  # `Divider::quotient`


def test_an_empty_axis_divides_by_one():
    argument = Argument()
    argument.divider(0)
    assert words_of(argument) == [1, 1, 0]


def test_no_word_is_written_past_the_end():
    argument, capacity = Argument(), ARGUMENT_BYTES // 8
    for n in range(capacity):
        argument.word(-n)
    with pytest.raises(ValueError, match="fewer operands"):
        argument.word(0)
    assert words_of(argument) == [-n % 2**64 for n in range(capacity)]


def test_each_pattern_has_a_key_of_its_own():
    argument, keys = Argument(), set()
    patterns = [
        [n] * length + [last] for n in (0, 1, 127) for length in range(1, 30) for last in (0, 64)
    ]
    for pattern in patterns:
        argument.restart()
        for number in pattern:
            argument.note(number)
        assert argument.pattern() == pattern
        keys.add(argument.pattern_key())
    assert len(keys) == len(patterns)
