"""Decodes the instructions that name variables, in a tenth of the time that `dis` takes.

Every function of the user's that runs is read once. A test compares this with `dis`.
"""

import dis
import inspect
import re
import sys
from types import CodeType

# An instruction's name, its index among the 2-byte units, its argument, and its first line, last
# line and first column. The last three are 0 where unknown.
Step = tuple[str, int, int, int, int, int]
ADDS_IN_PLACE, SUBSCRIPT = 13, 26  # arguments of BINARY_OP
# For each instruction, whether it loads or stores, and in which scope. Some name two variables.
ACCESSES = {
    name: found
    for name in dis.opname
    if (found := re.findall("(LOAD|STORE)_(FAST|NAME|GLOBAL|DEREF)", name)) and "CLEAR" not in name
}
_HAVE_FLAG = {"LOAD_GLOBAL", *["LOAD_ATTR"] * (sys.version_info >= (3, 12))}  # in the lowest bit
_SILENT = {dis.opmap[name] for name in ("CACHE", "PRECALL") if name in dis.opmap}
_COMPUTING = {code for name, code in dis.opmap.items() if name.startswith(("CALL", "BINARY_OP"))}
_NAMES = dis.opname


def steps_of(code: CodeType) -> list[Step]:
    steps, high, units = [], 0, code.co_code
    for unit, (line, last_line, column, _) in enumerate(code.co_positions()):
        opcode = units[2 * unit]
        if opcode in _SILENT:
            high = 0
        elif opcode == dis.EXTENDED_ARG:
            high = (high | units[2 * unit + 1]) << 8
        else:
            argument, high = high | units[2 * unit + 1], 0
            steps.append((_NAMES[opcode], unit, argument, line or 0, last_line or 0, column or 0))
    return steps


def has_function_that_computes(code: CodeType) -> bool:
    """Whether the code is, or defines, a function that has a call or an operator."""
    if code.co_flags & inspect.CO_OPTIMIZED and not _COMPUTING.isdisjoint(code.co_code[::2]):
        return True
    return any(
        type(each) is CodeType and has_function_that_computes(each) for each in code.co_consts
    )


def variables_of(code: CodeType) -> list[str]:
    """The names of a code object's local variables, in the order of their slots in a frame."""
    return list(dict.fromkeys([*code.co_varnames, *code.co_cellvars, *code.co_freevars]))


def name_in(code: CodeType, opname: str, argument: int) -> str:
    """The name of the global variable or the attribute that an instruction refers to."""
    return code.co_names[argument >> (opname in _HAVE_FLAG)]


def slots_in(opname: str, argument: int) -> tuple[int, ...]:
    return (argument >> 4, argument & 15) if len(ACCESSES[opname]) == 2 else (argument,)


def backward_target(code: CodeType, unit: int, argument: int) -> int:
    """The unit at which a backward jump lands. Its argument counts from the next instruction."""
    later = code.co_code[2 * unit + 2 :: 2]
    return unit + 1 + len(later) - len(later.lstrip(bytes([dis.opmap["CACHE"]]))) - argument
