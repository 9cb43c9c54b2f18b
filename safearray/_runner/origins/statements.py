"""Reads a code object's statements, the variables that each names, and its loops."""

import array
import bisect
import inspect
import itertools
import math
import re
from collections.abc import Sequence
from types import CodeType
from typing import NamedTuple

from safearray._runner.origins.instructions import (
    ACCESSES,
    ADDS_IN_PLACE,
    SUBSCRIPT,
    Step,
    backward_target,
    name_in,
    slots_in,
    steps_of,
    variables_of,
)

_ATTRIBUTES = "LOAD_ATTR", "LOAD_METHOD"
_INTO_PARTS = "STORE_SUBSCR", "STORE_SLICE", "STORE_ATTR"
_COMBINING = "CALL", "BUILD_", "BINARY_", "COMPARE_", "LIST_", "DICT_"
_TAKING = "LOAD_", "STORE_", "RETURN_VALUE", "YIELD_VALUE", "POP_TOP"
_GROWING_METHODS = "append", "extend"
_NUMBER_AS_TEXT = re.compile(r"\s*[-+]?([\d.]|nan|inf)", re.IGNORECASE)


class Path(NamedTuple):
    """A variable, and some attributes of it."""

    names: tuple[str, ...]
    slot: int  # a local variable's slot in its frame, or -1 for a global
    is_cell: bool

    def __str__(self) -> str:
        return ".".join(self.names)

    def root(self) -> "Path":
        return self._replace(names=self.names[:1])

    def parent(self) -> "Path":
        """The path without its last attribute, if it has one."""
        return self._replace(names=self.names[:-1] or self.names)


class Statement:
    """A statement, or the heading of a block. Statements that share a line count as one."""

    # Most statements have neither, and a library has thousands of statements.
    constants: tuple[object, ...] = ()
    targets: tuple[Path, ...] = ()  # the variables into whose items it stores

    def __init__(self, line: int) -> None:
        self.line = self.last_line = line
        self.reads: dict[Path, int] = {}  # each with the number of times that it is named
        self.writes: dict[Path, None] = {}  # the variables that it binds or stores into
        self.words: set[str] = set()  # the names of all its variables and attributes
        self.computes = False  # it has a call or an operator
        self.imports = False


def _may_be_special(constant: object) -> bool:
    """Whether a constant may hold a NaN or an Inf, or be text that `float` turns into one."""
    if type(constant) is float:
        return not math.isfinite(constant)
    if type(constant) is tuple:
        return any(type(each) in (float, complex, tuple) for each in constant)
    return type(constant) is str and _NUMBER_AS_TEXT.match(constant) is not None


def _lines_that_continue(spans: set[tuple[int, int]]) -> set[int]:
    """The lines of all spans but for their first. Each item of a long table spans the table."""
    lines, reached = set[int](), 0
    for first, last in sorted(spans):
        lines.update(range(max(first, reached) + 1, last + 1))
        reached = max(reached, last)
    return lines


class Loop(NamedTuple):
    line: int
    last_line: int
    counters: tuple[Path, ...]  # the variable of a `for`, or those that a `while` adds to


class Layout:
    """A code object's statements and loops. It does not keep the code object alive."""

    counted_line = 0  # that of the statement whose passes stand for the code's calls

    def __init__(self, code: CodeType) -> None:
        self.filename, self.name = code.co_filename, code.co_name
        self.statements = [Statement(0)]  # the first is for the instructions with no line
        cells = {*code.co_cellvars, *code.co_freevars}
        self._locals = [Path((n,), slot, n in cells) for slot, n in enumerate(variables_of(code))]
        steps = steps_of(code)
        self._index_by_line = self._divide(steps)
        self.definition: range | None = None  # its lines, if it is the code of a `def`
        if code.co_flags & inspect.CO_OPTIMIZED and self.name.isidentifier():
            self.definition = range(code.co_firstlineno, max(step[4] for step in steps) + 1)
        self.indices = array.array("I")  # the statement at each unit of the bytecode
        for start, end, line in code.co_lines():
            self.indices.extend([self._index_by_line.get(line or 0, 0)] * ((end - start) // 2))
        self.indices.extend([0] * (len(code.co_code) // 2 - len(self.indices)))
        self._read_names(code, steps)
        self.loops = self._find_loops(code, steps)  # outermost first

    def loops_around(self, line: int) -> list[Loop]:
        return [loop for loop in self.loops if loop.line <= line <= loop.last_line]

    def _divide(self, steps: list[Step]) -> dict[int, int]:
        """Fill `statements`, and return the index of the statement on each line."""
        spans: set[tuple[int, int]] = set()  # the first and last lines of parts of statements
        for before, (name, _, _, line, last_line, column) in itertools.pairwise(steps):
            if last_line > line and name.startswith(_COMBINING):
                # The call that ends a `with` block, and its arguments, span the whole block.
                if not before[0].startswith("LOAD") or before[3:] != (line, last_line, column):
                    spans.add((line, last_line))
            elif (
                0 != before[3] != line != 0
                and name.startswith(_TAKING)
                and before[0].startswith(_COMBINING)
            ):
                spans.add((min(line, before[3]), max(line, before[3])))
        continuing = _lines_that_continue(spans)
        by_line: dict[int, int] = {}
        for line in sorted({step[3] for step in steps} - {0} | continuing):
            if line not in continuing or len(self.statements) == 1:
                self.statements.append(Statement(line))
            self.statements[-1].last_line, by_line[line] = line, len(self.statements) - 1
        return by_line

    def _accesses(self, code: CodeType, name: str, argument: int) -> list[tuple[str, Path]]:
        ways = ACCESSES.get(name, ())
        if ways and ways[0][1] in ("NAME", "GLOBAL"):
            return [(ways[0][0], Path((name_in(code, name, argument),), -1, False))]
        slots = slots_in(name, argument) if ways else ()
        return [(way, self._locals[slot]) for (way, _), slot in zip(ways, slots, strict=True)]

    def _read_names(self, code: CodeType, steps: list[Step]) -> None:
        path: Path | None = None  # the path that is being loaded
        start, by_start = (0, 0), dict[tuple[int, int], Path]()
        statement = self.statements[0]
        for name, _, argument, line, _, column in steps:
            if name in _ATTRIBUTES:
                statement.words.add(word := name_in(code, name, argument))
                if path is not None:
                    if word in _GROWING_METHODS:
                        statement.writes[path] = None
                    path = Path((*path.names, word), path.slot, path.is_cell)
                continue
            if path is not None:
                statement.reads[path] = statement.reads.get(path, 0) + 1
                by_start[start], path = path, None
            if line != start[0]:
                statement = self.statements[self._index_by_line.get(line, 0)]
            start = line, column
            if name in ACCESSES:
                for way, variable in self._accesses(code, name, argument):
                    if path is not None:
                        statement.reads[path] = statement.reads.get(path, 0) + 1
                    statement.words.add(variable.names[0])
                    path = variable if way == "LOAD" else None
                    if path is None:
                        statement.writes[variable] = None
            elif name == "IMPORT_NAME":
                statement.imports = True
            elif name == "LOAD_CONST":
                if _may_be_special(constant := code.co_consts[argument]):
                    statement.constants += (constant,)
            elif name.startswith("CALL") or (name == "BINARY_OP" and argument != SUBSCRIPT):
                statement.computes = True
            elif name in _INTO_PARTS and statement.reads:  # it starts where its variable does
                target = by_start.get(start) or next(reversed(statement.reads))
                attribute = [name_in(code, name, argument)] if name == "STORE_ATTR" else []
                statement.writes[target._replace(names=(*target.names, *attribute))] = None
                statement.targets += (target,) * (not attribute)

    def _find_loops(self, code: CodeType, steps: list[Step]) -> list[Loop]:
        units = [step[1] for step in steps]
        ends: dict[int, int] = {}  # from the index of a loop's first step to that of its last
        for place, (name, unit, argument, *_) in enumerate(steps):
            if "JUMP_BACKWARD" in name and "NO_INTERRUPT" not in name:
                ends[bisect.bisect_left(units, backward_target(code, unit, argument))] = place
        loops = []
        for first, last in ends.items():
            name, unit, argument, *_ = steps[first]
            if name == "FOR_ITER":  # its body may go on after the last jump back
                last = max(last, bisect.bisect_right(units, unit + argument) - 1)
            body = steps[first : last + 1]
            lines = [step[3] for step in body if step[3]]
            if lines and (counters := self._counters_in(code, body)):
                loops.append(Loop(min(lines), max(lines), counters))
        return sorted(loops, key=lambda loop: (loop.line, -loop.last_line))

    def _counters_in(self, code: CodeType, body: Sequence[Step]) -> tuple[Path, ...]:
        is_for = body[0][0] == "FOR_ITER"
        pairs = itertools.pairwise(() if is_for else body)
        updates = [after for step, after in pairs if step[:3:2] == ("BINARY_OP", ADDS_IN_PLACE)]
        stores = [each for each in (body[1:4] if is_for else updates) if each[0] in ACCESSES]
        found = [self._accesses(code, name, argument)[0] for name, _, argument, *_ in stores]
        return tuple(path for way, path in found if way == "STORE")[: 1 if is_for else None]
