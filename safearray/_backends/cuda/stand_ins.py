"""Describes the kernels that run while the real ones compile. Pure.

A *stand-in* takes a real kernel's argument and gives the same results, more slowly. That of a map
has a *menu* of programs, so that a first run compiles one kernel for all its arithmetic in a dtype.
"""

import functools
from typing import NamedTuple

import numpy as np

from safearray._backends.cuda import codegen
from safearray._backends.cuda.codegen import Kernel, c_type
from safearray._backends.cuda.kernels import MAP_THREADS
from safearray._ir.as_cupy import simple_programs
from safearray._ir.dtypes import DType
from safearray._ir.program import Program
from safearray._ir.table import CAST

LOOPS = "map", "reduce", "judge"
_WORDS_STEP = 128
_WORDS_AFTER_LOCATOR = {"map": 6, "judge": 4}
_MENU_OPERANDS = 4
_SHARED_RANK = 6  # of the stand-in that serves the reductions of tensors, whose ranks vary
_JUDGED = "float16", "bfloat16", "float32", "float64", "complex64", "complex128"


class StandIn(NamedTuple):
    source: str
    name: str
    tile: int  # the elements that a block takes at a time
    threads: int
    place: int = 0  # of the first word of `suffix`
    suffix: tuple[int, ...] = ()  # the rest of a `StandInArgs`
    least_rank: int = 0


def stand_in(kernel: Kernel) -> StandIn:
    if kernel.loop == "reduce":
        return _for_reduction(kernel)
    return _for_map(kernel) if kernel.loop == "map" else _for_judge(kernel)


def _for_reduction(kernel: Kernel) -> StandIn:
    """It keeps the kernel's packs, which decide the order of its sums."""
    inputs = [x if x.is_scalar else x._replace(access="STRIDED") for x in kernel.inputs]
    constants = dict(kernel.constants)
    rank = _SHARED_RANK if 2 < constants["NDIM"] < _SHARED_RANK else 0
    constants["NDIM"] = rank or constants["NDIM"]
    general = kernel._replace(inputs=tuple(inputs), constants=(*constants.items(),), stands_in=True)
    source = codegen.render(general)
    return StandIn(source, kernel.name, kernel.tile, kernel.threads, least_rank=rank)


def _for_judge(kernel: Kernel) -> StandIn:
    dtype = _JUDGED.index(c_type(kernel.program.dtypes[0]))
    members = (_converter("complex128", _JUDGED),)
    return _described(kernel, "", members, False, 1, dict(kernel.constants)["IS_SUM"], [dtype])


def _for_map(kernel: Kernel) -> StandIn:
    program, count = kernel.program, len(kernel.inputs + kernel.outputs)
    dish = _on_menu(program) if kernel.mask == "true" else None
    if dish is None:
        structs, members = _menu_source((program,), kernel.mask != "true", "bool", ("bool",))
        return _described(kernel, structs, members, program.follows_cupy, count, 0, [-1] * count)
    loop, choice = dish
    menu, sources = simple_programs(loop), _safely_cast_to(loop)
    structs, members = _menu_source(menu, False, c_type(loop), sources)
    pairs = zip(program.dtypes, menu[choice].dtypes[: program.inputs], strict=False)
    dtypes = [-1 if given == taken else sources.index(c_type(given)) for given, taken in pairs]
    return _described(kernel, structs, members, True, _MENU_OPERANDS, choice, [*dtypes, -1])


def _on_menu(program: Program) -> tuple[DType, int] | None:
    """The menu's dtype and a place on it, if a program only widens its inputs and runs that."""
    if not program.follows_cupy or program.guards is not None:
        return None
    *casts, last = program.steps
    if program.outputs != last.results or any(x.op is not CAST or x.rules for x in casts):
        return None
    source_of = {step.results[0]: step.args[0] for step in casts}
    if [source_of.get(arg, arg) for arg in last.args] != list(range(program.inputs)):
        return None
    taken = [program.dtypes[value] for value in (*last.args, *last.results)]
    loop = taken[-2]
    for arg in source_of.keys() & last.args:
        is_safe = c_type(program.dtypes[source_of[arg]]) in _safely_cast_to(loop)
        if program.dtypes[arg] != loop or not is_safe:
            return None
    for choice, dish in enumerate(simple_programs(loop)):
        (step,) = dish.steps
        is_alike = (step.op, step.rule, step.optional) == (last.op, last.rule, last.optional)
        if is_alike and list(dish.dtypes) == taken and last.shown == last.args:
            return loop, choice
    return None


@functools.cache
def _safely_cast_to(loop: DType) -> tuple[str, ...]:
    return tuple(c_type(np.dtype(code)) for code in "?bBhHiIqQfdFD" if np.can_cast(code, loop))


def _converter(target: str, sources: tuple[str, ...]) -> str:
    read = f"read_as<{target}, {', '.join(sources)}>(dtype, address)"
    return f"static {target} convert(int64 dtype, const void* address) {{ return {read}; }}"


@functools.lru_cache(64)
def _menu_source(
    menu: tuple[Program, ...], is_masked: bool, loop: str, sources: tuple[str, ...]
) -> tuple[str, tuple[str, ...]]:
    """Render a struct for each program, and the members of K that pick one."""
    structs, cases = [], []
    for choice, program in enumerate(menu):
        structs.append(codegen.render_steps(f"Program{choice}", program))
        lines = [f"read_input(e.v{i}, at[{i}]);" for i in range(program.inputs)]
        if is_masked:
            lines.append(f"if (!*at[{program.inputs}]) return;")
        lines.append("e.run(reporter);")
        for place, value in enumerate(program.outputs, program.inputs + is_masked):
            lines.append(f"write_output(e.v{value}, at[{place}]);")
        cases.append(f"  if (choice == {choice}) {{ Program{choice} e; {' '.join(lines)} }}")
    run = "static void run(int choice, char** at, CompactReporter reporter) {", *cases, "}"
    return "".join(structs), (_converter(loop, sources), *run)


def _described(
    kernel: Kernel,
    structs: str,
    members: tuple[str, ...],
    follows_cupy: bool,
    room: int,
    choice: int,
    dtypes: list[int],
) -> StandIn:
    """Finish a stand-in that has `room` for so many operands, and converts from `dtypes`."""
    constants, bound = dict(kernel.constants), kernel.inputs + kernel.outputs
    ndim, position_ndim, count = constants["NDIM"], constants["POSITION_NDIM"], len(bound)
    length = 2 + 2 * count + (3 + count) * ndim + 4 * position_ndim + 1
    length += _WORDS_AFTER_LOCATOR[kernel.loop] + constants.get("WORDS", 0)
    words = length + -length % _WORDS_STEP
    own = f"THREADS = {MAP_THREADS}, WORDS = {words}, OPERANDS = {room}, STANDS_IN = 1"
    loop = f"{kernel.loop}_stand_in"
    body = structs + codegen.struct("K", [f"static constexpr int {own};", *members])
    entry = codegen.entry_point(f"safearray_{loop}", "StandInArgs", loop, 0)
    source = codegen.includes("stand_ins", follows_cupy) + body + entry
    formats = [
        x for dtype, each in zip(dtypes, bound, strict=True) for x in (dtype, each.is_scalar)
    ]
    suffix = choice, ndim, position_ndim, count, *formats
    return StandIn(source, f"safearray_{loop}", MAP_THREADS, MAP_THREADS, words, suffix)
