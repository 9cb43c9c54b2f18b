"""Writes the checked copy of one function, in which each float has a tag."""

from collections import defaultdict
from collections.abc import Iterator

from safearray._backends.cuda.ptx import flow, formats
from safearray._backends.cuda.ptx.atomics import AtomicSums
from safearray._backends.cuda.ptx.flow import Block
from safearray._backends.cuda.ptx.formats import (
    F32,
    F64,
    Floats,
    Format,
    closure,
    registers_in,
    result_format,
    values_of,
    works_on_bits,
    written,
)
from safearray._backends.cuda.ptx.formulas import Formulas, Result
from safearray._backends.cuda.ptx.fusions import free_to_branch
from safearray._backends.cuda.ptx.sites import Sites
from safearray._backends.cuda.ptx.skipped import SkippedDivisions
from safearray._backends.cuda.ptx.source import Source
from safearray._backends.cuda.ptx.stand_ins import StandIns
from safearray._backends.cuda.ptx.syntax import Function, Instruction, Operand, Register
from safearray._backends.cuda.ptx.tags import (
    GIVEN_NAN,
    NO_SITE,
    NOTHING,
    Tag,
    Writer,
    level_of_literal,
    tag_in,
)
from safearray._backends.cuda.ptx.tally import SLOT_PARAMETER, Tally
from safearray._backends.cuda.ptx.watchers import (
    Watchers,
    is_integer_division,
    is_watched_by_operands,
)

_WAITING = {"bar", "barrier", "call", "match", "mbarrier", "redux", "shfl", "vote"}
_MOST_APART = 8  # of the registers that are set in the same several blocks, with a tag each


def checked_name(name: str) -> str:
    return f"{name}$checked"


def checked_heading(function: Function) -> str:
    """The slot's address comes first, since a launch may pass more arguments than are taken."""
    sort = ".visible .entry" if function.is_kernel else ".func"
    parameters = ", ".join(filter(None, [f".param .u64 {SLOT_PARAMETER}", function.parameters]))
    name = checked_name(function.name)
    return f"{sort} {function.results} {name}({parameters}){function.tuning}"


class Checking:
    """The copy's body is `lines`. It calls the `opaque` functions as they are."""

    def __init__(
        self, function: Function, source: Source, sites: Sites, opaque: set[str], is_deep: bool
    ) -> None:
        self._function, self._source, self._sites = function, source, sites
        self._opaque, self._is_deep = opaque, is_deep
        instructions = function.instructions()
        writer = Writer(any(map(self._is_reload, instructions)))
        waits = any(each.name in _WAITING for each in instructions)
        self._writer, self._floats, self._tally = writer, Floats(instructions), Tally(writer, waits)
        self._watchers = Watchers(writer, sites, self._tally)
        self._atomics = AtomicSums(writer, self._floats, sites, self._tally)
        self._skipped = SkippedDivisions(instructions, self._floats, source, self._watchers)
        self._stand_ins = StandIns(writer, self._floats)
        formulas = Formulas(instructions, self._floats, source, opaque)
        self._results, self._kept = formulas.results, formulas.kept
        self._tags: dict[Register, Tag] = {}  # of the registers that this block has set

        blocks = flow.blocks_of(function.body or [])
        self._free_to_branch = free_to_branch(blocks, self._floats)
        flow.find_liveness(blocks, self._reads, self._writes)
        self._variables = self._assign_variables(blocks)
        for block in blocks:
            self._write_block(block)
        if any(blocks[-1] in each.successors for each in blocks) or len(blocks) == 1:
            self._tally.leave("")  # the function may run off its end
        self._tally.epilogue()
        zeroed = [f"mov.b32 {name}, 0;" for name in dict.fromkeys(self._variables.values())]
        self.lines = [*writer.declarations(), *self._tally.prologue(), *zeroed, *writer.lines]
        self.has_checks = self._tally.has_checks

    def _reads(self, instruction: Instruction) -> list[Register]:
        """The registers whose tags an instruction needs."""
        earlier = written(instruction) if instruction.guard else []
        if instruction in self._results:
            result, kept = self._results[instruction], self._kept[instruction]
            sources = [*result.inputs, *registers_in(filter(None, [result.term]))] if result else []
            return [*kept, *earlier, *[r for r in sources if r not in kept.values()]]
        is_carrying = result_format(instruction) or works_on_bits(instruction)
        is_storing = instruction.name in ("atom", "red", "st")
        sources = registers_in(values_of(instruction)) if is_carrying or is_storing else []
        return [register for register in sources + earlier if register in self._floats.tracked]

    def _writes(self, instruction: Instruction) -> list[Register]:
        return [*instruction.results, *self._kept[instruction].values()]

    def _assign_variables(self, blocks: list[Block]) -> dict[Register, str]:
        """Name the variables that carry tags from block to block.

        A loop's accumulators share one, which has the greatest of their tags. A tiled product
        would otherwise take twice the registers.
        """
        live = set[Register]().union(*[block.live_in for block in blocks])
        set_in: dict[Register, dict[Block, None]] = defaultdict(dict)
        for block in blocks:
            for register in (
                r for each in block.instructions() for r in self._writes(each) if r in live
            ):
                set_in[register][block] = None
        groups: dict[object, list[Register]] = defaultdict(list)
        for register, places in set_in.items():
            groups[tuple(places) if len(places) > 1 else register].append(register)
        variables = {}
        for group in groups.values():
            shared = self._writer.register()
            for register in group:
                is_one_of_many = len(group) > _MOST_APART
                shares = len(group) == 1 or is_one_of_many or self._is_accumulator(register)
                variables[register] = shared if shares else self._writer.register()
        return variables

    def _is_accumulator(self, register: Register) -> bool:
        def summed(total: Register) -> Iterator[Register]:
            for step in self._floats.definitions[total]:
                if step.name in ("add", "fma", "mad", "mov", "sub"):
                    terms = step.operands[3 if step.name in ("fma", "mad") else 1 :]
                    yield from registers_in(terms)

        return not self._is_deep and register in closure(summed(register), summed)

    def _write_block(self, block: Block) -> None:
        writer, jump = self._writer, block.jump
        for line in block.lines:
            if isinstance(line, Instruction):
                self._write_instruction(line)
            else:
                writer.lines.append(str(line))
        self._carry_tags(block)
        if jump is not None:
            self._skipped.watch(jump)
            is_to_end = jump.name == "bra" and all(b.only_ends() for b in block.successors[:1])
            if (
                jump.name == "ret"
                or (self._function.is_kernel and jump.name == "exit")
                or is_to_end
            ):
                self._tally.leave(jump.guard)
            else:
                writer.lines.append(str(jump))

    def _carry_tags(self, block: Block) -> None:
        writer, variables = self._writer, self._variables
        changed = [variables[r] for r in self._tags if r in block.live_out]
        tags: dict[str, list[Tag]] = {variable: [] for variable in changed}
        for register in block.live_out if changed else ():
            tags.get(variables.get(register, ""), []).append(self._tag_of(register))
        # All are computed before any is set, since one may be made of another.
        values = [writer.new("mov.b32", writer.computed(writer.merged(x))) for x in tags.values()]
        for variable, value in zip(tags, values, strict=True):
            writer.write("mov.b32", variable, value)
        self._tags.clear()
        writer.end_block()

    def _tag_of(self, register: Register) -> Tag:
        if register in self._tags:
            return self._tags[register]
        return tag_in(self._variables[register]) if register in self._variables else NOTHING

    def _tag_of_operand(self, operand: Operand, format: Format | None) -> Tag:
        if (literal := self._floats.literal(operand)) is not None:
            level = level_of_literal(literal, format) if format else 0
            return tag_in(level) if level else NOTHING
        return self._tag_of(operand.register) if operand.register else NOTHING

    def _write_instruction(self, instruction: Instruction) -> None:
        floats, results = self._floats, written(instruction)
        self._tags |= {ours: self._tag_of(its) for its, ours in self._kept[instruction].items()}
        if instruction.name in ("atom", "red", "st") and instruction not in self._results:
            self._check_store(instruction)
        elif is_integer_division(instruction) and not floats.literal(instruction.operands[2]):
            self._watchers.integer_division(instruction)
        tracked = [register for register in results if register in floats.tracked]
        if instruction.name == "call" and instruction.callee not in self._opaque:
            self._call(instruction)
            return
        if not tracked or self._results.get(instruction, True) is None:
            self._copy(instruction)
            return
        if result := self._results.get(instruction):
            tags = self._formula(instruction, result, tracked)
        elif format := result_format(instruction):
            tags = [self._arithmetic(instruction, format)] * len(tracked)
        elif works_on_bits(instruction):
            tags = self._bits(instruction, tracked)
        else:
            tags = self._outside(instruction, tracked)
        for register, tag in zip(tracked, tags, strict=True):
            if instruction.guard:
                tag = self._chosen(instruction.guard, tag, self._tag_of(register))
            self._tags[register] = tag

    def _copy(self, instruction: Instruction) -> None:
        if not self._atomics.copy_watched(instruction):
            self._writer.lines.append(str(instruction))

    def _chosen(self, condition: str, chosen: Tag, otherwise: Tag) -> Tag:
        if chosen == otherwise:
            return chosen
        if condition.startswith("!"):
            condition, chosen, otherwise = condition[1:], otherwise, chosen
        writer = self._writer
        return tag_in(writer.select(condition, writer.computed(chosen), writer.computed(otherwise)))

    def _formula(self, step: Instruction, result: Result, tracked: list[Register]) -> list[Tag]:
        tag = self._writer.merged(map(self._tag_of, result.inputs))
        format = self._floats.formats.get(tracked[0]) if len(tracked) == 1 else None
        stand_in = self._stand_ins.of_product if result.term else self._stand_ins.of_result
        value = format and stand_in(step, format)
        self._copy(step)
        if format and not result.inputs:  # a constant
            return [self._writer.by_value(tracked[0].name, format)] if value else [NOTHING]
        if format and value:
            functions = self._source.statement(result.place).functions
            tag = self._watchers.formula(functions, result.place, value, format, tag)
        if result.term:
            tag |= self._tag_of_operand(result.term, format)
        return [tag] * len(tracked)

    def _arithmetic(self, instruction: Instruction, format: Format) -> Tag:
        writer, watchers, name = self._writer, self._watchers, instruction.name
        if is_watched_by_operands(instruction) and self._is_meant(instruction):
            self._copy(instruction)
            return writer.by_value(instruction.operands[0].text, format)
        operands, of_operands = values_of(instruction), formats.types_of(instruction)[-1]
        tags = [self._tag_of_operand(each, of_operands) for each in operands]
        if name in ("add", "fma") and not self._source.specials_near(instruction.place):
            # Such a constant is a math function's way to overflow, moved away from its line.
            tags = [t for t, x in zip(tags, operands, strict=True) if not self._floats.literal(x)]
        if of_operands is None or {"sat", "satfinite"}.intersection(instruction.modifiers):
            tags = []
        if is_watched_by_operands(instruction):
            tag = watchers.by_operands(instruction, tags)
        elif name in ("min", "max") and format in (F32, F64) and len(instruction.modifiers) <= 2:
            tag = self._extremum(instruction, format, tags)
        else:
            tag = writer.merged(tags[1:] if name == "copysign" else tags)
        is_watched = self._is_deep and watchers.is_deep(instruction)
        value = self._stand_ins.of_result(instruction, format) if is_watched else None
        self._copy(instruction)
        return watchers.arithmetic(instruction, value, format, tag) if value else tag

    def _is_meant(self, instruction: Instruction) -> bool:
        """Whether it is `1.0 / 0.0`, or the `sqrt(x)` that is left of `x < 0 ? NAN : sqrt(x)`."""
        if all(map(self._floats.literal, values_of(instruction))):
            return not formats.ends_in_product(instruction)
        statement = instruction.place and self._source.statement(instruction.place)
        is_chosen = statement and statement.chooses and GIVEN_NAN in statement.specials
        is_exact = instruction.place and instruction.place.is_exact
        return bool(instruction.name == "sqrt" and is_chosen and is_exact)

    def _extremum(self, instruction: Instruction, format: Format, tags: list[Tag]) -> Tag:
        """Take the tag of the operand that `min` or `max` takes. They pass over a NaN."""
        if len(tags) != 2 or "NaN" in instruction.modifiers or tags[0] == tags[1]:
            return self._writer.merged(tags)
        writer, (a, b) = self._writer, [each.text for each in instruction.operands[1:]]
        taken = writer.new(f"{instruction.name}.{format.scalar}", a, b, kind=f"b{format.bits}")
        is_first = writer.test(f"eq.{format.scalar}", taken, a)
        return self._chosen(is_first, *tags)

    def _bits(self, instruction: Instruction, tracked: list[Register]) -> list[Tag]:
        writer, floats, operands = self._writer, self._floats, values_of(instruction)
        is_move, format = floats.is_move(instruction), floats.formats.get(tracked[0])
        of_literals = format and Format(format.scalar, 1) if len(operands) > 1 else format
        of_literals = format if instruction.name == "selp" else of_literals
        tags = [self._tag_of_operand(each, of_literals if is_move else None) for each in operands]
        for n, operand in enumerate(() if is_move else operands):
            if operand.register in floats.computed and operand.register in floats.formats:
                its = floats.formats[operand.register]
                tags[n] = self._watchers.taken_apart(instruction.place, operand.text, its, tags[n])
        if instruction.name == "selp":
            tag = self._chosen(instruction.operands[3].text, *tags)
        elif instruction.name == "shfl":
            tag = self._shuffled(instruction, tags[0])
        else:
            tag = writer.merged(tags)
        self._copy(instruction)
        is_whole = is_move and (len(operands) == 1 or instruction.name == "selp" or
                                all(each.register for each in operands))  # fmt: skip
        return [tag if is_whole else self._put_together(register, tag) for register in tracked]

    def _shuffled(self, instruction: Instruction, tag: Tag) -> Tag:
        writer, moved = self._writer, self._writer.register()
        opcode = ".".join(["shfl", *instruction.modifiers])
        lanes = [each.text for each in instruction.operands[2:]]
        own = writer.new("mov.b32", writer.computed(tag))
        writer.write(opcode, moved, own, *lanes, guard=instruction.guard)
        return tag_in(moved)

    def _put_together(self, register: Register, tag: Tag) -> Tag:
        """A float that is made of bits keeps their tag. If they have none, it was meant."""
        writer, format = self._writer, self._floats.formats.get(register)
        if format is None:
            return tag
        meant = writer.by_value(register.name, format)
        if not tag:
            return meant
        return self._chosen(writer.test("ge.s32", writer.computed(tag), NO_SITE), tag, meant)

    def _outside(self, instruction: Instruction, tracked: list[Register]) -> list[Tag]:
        """The tags of loaded values, and of any that we cannot account for."""
        self._copy(instruction)
        sort = "reloaded" if self._is_reload(instruction) else "given"
        found = [(register.name, self._floats.formats.get(register)) for register in tracked]
        return [
            self._writer.by_value(x, format, sort) if format else NOTHING for x, format in found
        ]

    def _is_reload(self, instruction: Instruction) -> bool:
        is_argument = self._function.is_kernel and instruction.space == "param"
        is_argument &= not any(register.space == "param" for register in instruction.sources)
        return formats.is_reload(instruction) and not is_argument

    def _check_store(self, store: Instruction) -> None:
        writer, floats = self._writer, self._floats
        values = [r for r in registers_in(values_of(store)) if r in floats.formats]
        values = [r for r in values if _stores_whole(store, r)]
        self._note_staged_constants(store)
        if not values:
            return
        guards = {store.space != "global": store.guard}  # by whether it is staged
        if not store.space:
            address = store.operands[store.name == "atom"].text[1:-1].partition("+")[0]
            is_global = writer.new("isspacep.global", address, kind="pred")
            guards = {False: is_global, True: writer.new("not.pred", is_global, kind="pred")}
            for is_staged, guard in guards.items() if store.guard else ():
                guards[is_staged] = writer.new("and.pred", guard, store.guard, kind="pred")
        site = self._sites.add("", store.place)
        made = [
            (r.name, floats.formats[r], self._tag_of(r)) for r in values if r in floats.computed
        ]
        # The registers that a float64's tag holds up to a branch cost more than the branch saves.
        may_branch = store in self._free_to_branch and all(each[1] != F64 for each in made)
        for is_staged, guard in guards.items():
            if made and may_branch:
                self._tally.check_if_special(made, site, guard, is_staged)
            else:
                for value in made:
                    self._tally.check(*value, site, guard, is_staged)
            for register in (r for r in values if is_staged and r not in floats.computed):
                sizes = writer.magnitudes(register.name, floats.formats[register])
                self._tally.note_given(sizes, guard)

    def _note_staged_constants(self, store: Instruction) -> None:
        """The compiler stores a constant as an integer, whatever it is."""
        format = {"32": F32, "64": F64}.get(store.modifiers[-1][1:])
        literals = filter(None, map(self._floats.literal, values_of(store)))
        if (
            format
            and store.space in ("local", "shared")
            and self._source.specials_near(store.place)
        ):
            for level in filter(None, [level_of_literal(text, format) for text in literals]):
                self._tally.note_given([f"0f{level:08X}"], store.guard)

    def _call(self, call: Instruction) -> None:
        writer, operands = self._writer, [each.text for each in call.operands]
        at = operands.index(call.callee)
        arguments = filter(None, ["safearray_argument", *[x[1:-1] for x in operands[at + 1 :]]])
        listed = f"({', '.join(filter(str.strip, arguments))})"
        slot = writer.new("ld.param.u64", f"[{SLOT_PARAMETER}]", kind="b64")
        writer.lines.append("{ .param .b64 safearray_argument;")
        writer.write("st.param.b64", "[safearray_argument]", slot)
        opcode = ".".join(["call", *call.modifiers])
        writer.write(opcode, *operands[:at], checked_name(call.callee), listed, guard=call.guard)
        writer.lines.append("}")
        self._tally.has_checks = True


def _stores_whole(store: Instruction, register: Register) -> bool:
    """Whether a store takes all of a register. A narrower one takes some of a float's bits."""
    kind = [each for each in store.modifiers if each[:1] in "bfsu" and each[-1:].isdigit()][-1]
    scalar, _, lanes = kind.lstrip("bfsu").partition("x")
    return int(scalar) * int(lanes or 1) == register.bits
