"""The tests that give an instruction's result the tag of its site."""

from safearray._backends.cuda.ptx.formats import (
    F32,
    F64,
    Format,
    result_format,
    types_of,
)
from safearray._backends.cuda.ptx.sites import Sites
from safearray._backends.cuda.ptx.source import OVERFLOWING, WITH_POLES
from safearray._backends.cuda.ptx.syntax import Instruction, Place
from safearray._backends.cuda.ptx.tags import (
    DIVIDE_BY_ZERO,
    GIVEN_INF,
    INVALID,
    NO_SITE,
    OVERFLOW,
    Tag,
    Writer,
    tag_in,
)
from safearray._backends.cuda.ptx.tally import Tally

BY_OPERANDS = {
    **{"div": "divide", "rcp": "reciprocal", "sqrt": "sqrt"},
    **{"rsqrt": "rsqrt", "lg2": "log", "ex2": "exp"},
}
_BY_RESULT = {
    **{"add": "add", "sub": "subtract", "mul": "multiply", "fma": "multiply-add"},
    **{"mad": "multiply-add", "div": "divide", "rcp": "reciprocal", "cvt": "cast"},
    **{"sin": "sin", "cos": "cos"},
}
_ZERO = {F32: "0f00000000", F64: "0d0000000000000000"}
_INF = {F32: "0f7F800000", F64: "0d7FF0000000000000"}
_MINUS_INF = {F32: "0fFF800000"}
_LEAST_OVERFLOWING_POWER = "0f43000000"  # 128


def is_watched_by_operands(instruction: Instruction) -> bool:
    return instruction.name in BY_OPERANDS and result_format(instruction) in (F32, F64)


def is_integer_division(instruction: Instruction) -> bool:
    return instruction.name in ("div", "rem") and not any(types_of(instruction))


class Watchers:
    def __init__(self, writer: Writer, sites: Sites, tally: Tally) -> None:
        self._writer, self._sites, self._tally = writer, sites, tally

    def by_operands(self, instruction: Instruction, tags: list[Tag]) -> Tag:
        """Watch a quotient, a root, a logarithm or an exponential. This goes before it."""
        writer, name, format = self._writer, instruction.name, result_format(instruction) or F32
        values = [each.text for each in instruction.operands[1:]]
        last, zero, plain = values[-1], _ZERO[format], format.scalar
        flushing = f"ftz.{plain}" if format == F32 and "ftz" in instruction.modifiers else plain
        if name in ("lg2", "rsqrt") and format == F32:  # hot loops are full of them
            site = self._sites.shared(BY_OPERANDS[name], instruction.place)
            return writer.merged([*tags, writer.by_argument(last, flushing, site)])
        is_cheap = name in ("ex2", "rsqrt")  # keeping its operands would cost more than it
        kept = () if is_cheap else (plain, len(values))
        site = self._sites.add(BY_OPERANDS[name], instruction.place, *kept)

        is_finite = ""
        if name != "rsqrt":  # which faults at -Inf too
            first = writer.new(f"abs.{plain}", values[0], kind=f"b{format.bits}")
            is_finite = writer.test(f"lt.{plain}", first, _INF[format])
        relation = {"div": "eq", "rcp": "eq", "sqrt": "lt", "ex2": "ge"}.get(name, "le")
        bound = _LEAST_OVERFLOWING_POWER if name == "ex2" else zero
        is_faulty = writer.test(f"{relation}.{flushing}", last, bound, is_finite)
        tag = str(site + {"rcp": DIVIDE_BY_ZERO, "ex2": OVERFLOW}.get(name, INVALID))
        if name in ("div", "rsqrt"):
            is_pole = writer.test(f"{'ne' if name == 'div' else 'eq'}.{flushing}", values[0], zero)
            tag = writer.select(is_pole, site + DIVIDE_BY_ZERO, site + INVALID)
        if not is_cheap:
            self._tally.note_operands(is_faulty, tag, values, format.bits)

        if tags[-1] and name in ("div", "rcp", "ex2"):  # these make a number of an infinity
            size = (
                last if name == "ex2" else writer.new(f"abs.{plain}", last, kind=f"b{format.bits}")
            )
            absorbs = writer.test(
                f"eq.{plain}", size, (_MINUS_INF if name == "ex2" else _INF)[format]
            )
            tags = [*tags[:-1], tag_in(writer.select(absorbs, 0, writer.computed(tags[-1])))]
        return tag_in(writer.select(is_faulty, tag, writer.computed(writer.merged(tags))))

    def integer_division(self, instruction: Instruction) -> None:
        kind = instruction.modifiers[-1]
        values = [each.text for each in instruction.operands[1:]]
        operation = "divide" if instruction.name == "div" else "remainder"
        tag = str(self._sites.add(operation, instruction.place, kind, 2) + DIVIDE_BY_ZERO)
        is_faulty = self._writer.test(f"eq.{kind}", values[1], 0, instruction.guard)
        self._tally.note_operands(is_faulty, tag, values, int(kind[1:]))
        self._tally.count(is_faulty, tag)

    def skipped_division(self, division: Instruction, test: Instruction) -> None:
        """Watch a `test` that branches around an integer division if its divisor is 0."""
        operation = "divide" if division.name == "div" else "remainder"
        kind = test.modifiers[-1].replace("b", "s")
        tag = str(self._sites.add(operation, test.place, kind) + DIVIDE_BY_ZERO)
        self._tally.count(self._writer.test(f"eq.{kind}", test.operands[1].text, 0), tag)

    def is_deep(self, instruction: Instruction) -> bool:
        return instruction.name in _BY_RESULT and "sat" not in instruction.modifiers

    def arithmetic(self, instruction: Instruction, value: str, format: Format, tag: Tag) -> Tag:
        site = self._sites.add(_BY_RESULT[instruction.name], instruction.place)
        return self._by_result(value, format, tag, site, site + OVERFLOW)

    def formula(
        self, functions: tuple[str, ...], place: Place, value: str, format: Format, tag: Tag
    ) -> Tag:
        site = self._sites.add(" or ".join(functions) if place.is_exact else "a formula", place)
        of_inf: int | str = site + OVERFLOW
        if WITH_POLES.intersection(functions):
            of_inf = site + DIVIDE_BY_ZERO
            if OVERFLOWING.intersection(functions) and format in _ZERO:
                is_negative = self._writer.test(f"lt.{format.scalar}", value, _ZERO[format])
                of_inf = self._writer.select(is_negative, of_inf, site + OVERFLOW)
        return self._by_result(value, format, tag, site, of_inf)

    def taken_apart(self, place: Place | None, value: str, format: Format, tag: Tag) -> Tag:
        """Give a tag to a NaN or an Inf that has none, before its bits are worked on."""
        site = self._sites.add("", place)
        return self._by_result(value, format, tag, site, site + OVERFLOW)

    def _by_result(self, value: str, format: Format, tag: Tag, site: int, of_inf: int | str) -> Tag:
        writer = self._writer
        level, cause = writer.level(writer.magnitudes(value, format)), writer.computed(tag)
        is_nan = writer.test("gt.s32", level, GIVEN_INF)
        own = writer.select(is_nan, site + INVALID, of_inf)
        # An Inf that was given does not account for a NaN.
        is_inf_given = writer.test("lt.u32", writer.new("sub.s32", cause, GIVEN_INF - 1), 2, is_nan)
        is_own = writer.new("setp.lt.or.s32", cause, NO_SITE, is_inf_given, kind="pred")
        is_special = writer.test("ge.s32", level, GIVEN_INF)
        return tag_in(writer.select(is_special, writer.select(is_own, own, cause), 0))
