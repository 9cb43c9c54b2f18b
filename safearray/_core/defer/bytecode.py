"""Reads the expressions of a code object from its instructions.

Any instruction or operator that is not listed here ends every expression. A Python that we have
not studied may give a listed one another meaning, so there nothing is read and no statement fuses.
The stack has no entries for the NULL of a call.
"""

import dis
import sys
from types import CodeType

from safearray._core.defer import terms
from safearray._core.defer.terms import Term
from safearray._status.collector import with_collector_paused

_NEWEST_PYTHON = 3, 15
_SKIPPED = {"EXTENDED_ARG", "KW_NAMES", "NOP", "PRECALL", "PUSH_NULL"}
_LEAVES = {
    "LOAD_CONST": terms.CONSTANT,
    "LOAD_COMMON_CONSTANT": terms.CONSTANT,
    "LOAD_SMALL_INT": terms.CONSTANT,
    "LOAD_FAST": terms.LOCAL,
    "LOAD_FAST_BORROW": terms.LOCAL,
    "LOAD_FAST_CHECK": terms.LOCAL,
    "LOAD_DEREF": terms.CELL,
    "LOAD_GLOBAL": terms.GLOBAL,
    "LOAD_NAME": terms.NAME,
}
_TWO_LOCALS = {"LOAD_FAST_LOAD_FAST", "LOAD_FAST_BORROW_LOAD_FAST_BORROW"}
# The kind of term, and how many entries of the stack it takes.
_FIXED = {
    "LOAD_ATTR": (terms.ATTRIBUTE, 1),
    "LOAD_METHOD": (terms.ATTRIBUTE, 1),
    "BINARY_SUBSCR": (terms.ITEM, 2),
    "COMPARE_OP": (terms.OPERATOR, 2),
    "UNARY_INVERT": (terms.OPERATOR, 1),
    "UNARY_NEGATIVE": (terms.OPERATOR, 1),
    "UNARY_POSITIVE": (terms.OPERATOR, 1),
    "INTRINSIC_UNARY_POSITIVE": (terms.OPERATOR, 1),
    "STORE_SUBSCR": (terms.STORE, 3),
}
_OF_SLICES = {"BINARY_SLICE": "BINARY_SUBSCR", "STORE_SLICE": "STORE_SUBSCR"}
_ARITHMETIC = "+", "-", "*", "/", "//", "%", "**", "<<", ">>", "&", "|", "^"
_BINARY = {
    **{symbol + update: terms.OPERATOR for symbol in _ARITHMETIC for update in ("", "=")},
    **{"[]": terms.ITEM, "@": terms.PRODUCT, "@=": terms.PRODUCT},
}


def why_unreadable() -> str | None:
    if sys.implementation.name == "cpython" and sys.version_info[:2] <= _NEWEST_PYTHON:
        return None
    return "safearray knows the bytecode of CPython up to {}.{}".format(*_NEWEST_PYTHON)


def read_sites(code: CodeType) -> dict[int, Term]:
    """Return each operation's term, under every offset that a frame may show while it runs."""
    if why_unreadable():
        return {}
    return with_collector_paused(_sites_in, code)


def _sites_in(code: CodeType) -> dict[int, Term]:
    reader, sites, start = _Reader(), {}, 0
    instructions = list(dis.get_instructions(code))
    ends = [*(each.offset for each in instructions[1:]), len(code.co_code)]
    for instruction, end in zip(instructions, ends, strict=True):
        if term := reader.read(instruction, end - 2):
            sites.update(dict.fromkeys(range(start, end, 2), term))
        if instruction.opname != "PRECALL":  # which may make the call itself
            start = end
    return sites


class _Reader:
    """Follows the instructions with a stack of terms, in place of the interpreter's values."""

    def __init__(self) -> None:
        self._stack: list[Term] = []
        self._copied: set[Term] = set()
        self._offset = 0

    def read(self, instruction: dis.Instruction, last_offset: int) -> Term | None:
        """Apply an instruction to the stack. Return its term if it is an operation."""
        name, value, count = instruction.opname, instruction.argval, instruction.arg or 0
        self._offset = last_offset
        if instruction.is_jump_target:
            self._stack.clear()
        if name == "CALL_INTRINSIC_1":
            name = instruction.argrepr
        elif name in _OF_SLICES:
            self._bundle(2)
            name = _OF_SLICES[name]
        if name in _FIXED:
            return self._operation(*_FIXED[name], value)
        if name == "BINARY_OP" and instruction.argrepr in _BINARY:
            return self._operation(_BINARY[instruction.argrepr], 2, instruction.argrepr)
        if name in ("CALL", "CALL_KW"):
            self._take(name == "CALL_KW")  # the names of the keywords
            return self._operation(terms.CALL, count + 1, None)
        self._rearrange(name, value, count)
        return None

    def _rearrange(self, name: str, value: object, count: int) -> None:
        if name in _LEAVES:
            self._push(_LEAVES[name], value, []).index = count
        elif name in _TWO_LOCALS and isinstance(value, tuple):
            for each in value:
                self._push(terms.LOCAL, each, [])
        elif name in ("BUILD_SLICE", "BUILD_TUPLE"):
            self._bundle(count)
        elif name == "COPY":
            taken = self._take(count)
            self._stack += [*taken, taken[0]]
            self._copied.add(taken[0])
        elif name == "SWAP":
            first, *between, last = self._take(count)
            self._stack += [last, *between, first]
        elif name not in _SKIPPED:
            self._stack.clear()
            if name == "STORE_FAST_LOAD_FAST" and isinstance(value, tuple):
                self._push(terms.LOCAL, value[1], [])

    def _take(self, count: int) -> list[Term]:
        stack, unknown = self._stack, Term(terms.OTHER, None, [], 0)
        return [stack.pop() if stack else unknown for _ in range(count)][::-1]

    def _push(self, kind: int, value: object, parts: list[Term]) -> Term:
        self._stack.append(Term(kind, value, parts, self._offset))
        return self._stack[-1]

    def _bundle(self, count: int) -> None:
        parts = self._take(count)
        if all(part.kind == terms.CONSTANT for part in parts):
            self._push(terms.CONSTANT, terms.INERT, [])
        else:
            self._push(terms.BUNDLE, None, parts)

    def _operation(self, kind: int, count: int, value: object) -> Term:
        parts = self._take(count)
        term = self._push(kind, value, parts)
        consumed = parts if kind == terms.OPERATOR else []
        if kind == terms.STORE:
            consumed = parts[:1]
            self._stack.clear()
        elif kind == terms.CALL:
            consumed = parts[1:] + (parts[0].parts if parts[0].kind == terms.ATTRIBUTE else [])
        for part in consumed:
            if part not in self._copied:
                part.consumer = term
        return term
