"""Numba never divides an integer by 0: it tests the divisor, and goes on with 0 instead."""

from collections import defaultdict

from safearray._backends.cuda.ptx.formats import Floats
from safearray._backends.cuda.ptx.source import Source
from safearray._backends.cuda.ptx.syntax import Instruction
from safearray._backends.cuda.ptx.watchers import Watchers, is_integer_division


class SkippedDivisions:
    def __init__(
        self, instructions: list[Instruction], floats: Floats, source: Source, watchers: Watchers
    ) -> None:
        self._floats, self._source, self._watchers = floats, source, watchers
        self._setting: dict[str, list[Instruction]] = defaultdict(list)  # by the register's name
        for instruction in instructions:
            for register in instruction.results:
                self._setting[register.name].append(instruction)

    def watch(self, jump: Instruction) -> None:
        """Watch a jump if it is Numba's. Its test may have been moved to an earlier place."""
        tests, place = self._setting[jump.guard.lstrip("! ")], jump.place
        if len(tests) != 1 or place is None or not self._source.only_numba_guards(place):
            return
        (test,) = tests
        if test.name != "setp" or len(test.operands) != 3 or test.modifiers[0] not in ("eq", "ne"):
            return
        divisor = test.operands[1].register
        if divisor is None or self._floats.literal(test.operands[2]) != "0":
            return
        for use in filter(is_integer_division, self._floats.uses[divisor]):
            if use.operands[2].register is divisor and use.place and use.place[:2] == place[:2]:
                self._watchers.skipped_division(use, test)
                return
