"""Tags, which say why a value would be a NaN or an Inf, and the PTX that computes them.

A tag is a 32-bit integer beside a value, and means something only while that value is not finite.
Where values meet, the greater tag wins. From the greatest down:

    GIVEN_NAN       the kernel was given a NaN, or its source means one
    GIVEN_NAN - 1   a NaN came back from shared or local memory, or through a call
    GIVEN_INF       as for a NaN
    GIVEN_INF - 1   likewise
    a site's        that instruction made it. Earlier sites have greater tags.
    below NO_SITE   nothing is known, so some instruction that is not watched made it

The first four are the bits of floats, so one multiply-add takes a loaded value into a tag.
"""

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from safearray._backends.cuda.ptx.formats import F64, Format

GIVEN_NAN, GIVEN_INF = 0x7FFFFFFF, 0x7F800000
FIRST_SITE, NO_SITE = 0x7E3FFFFC, 0x7E000000  # a site has four tags, one for each kind
# A kind is added to a site's tag. Each is also the kind's lane in a slot.
DIVIDE_BY_ZERO, INVALID, OVERFLOW = range(3)
PREFIX = "%safearray_"
_ZERO, _ONE = "0f00000000", "0f3F800000"
_TINY = "0f1F800000"  # no sum of floats times 2^-64 comes near a site's tag
_WIDE_TINY = "0d3BF0000000000000"
_EXPONENT_BITS = {"f16": 5, "bf16": 8, "f32": 8, "f64": 11}
_MOST_TERMS = 512
_MOST_COMPARED = 32


class Term(NamedTuple):
    """One part of a tag that has yet to be computed."""

    # "given" or "reloaded" for a value's magnitude, "argument" for that of a function that is
    # only defined above 0, or else "tag"
    sort: str
    operand: str
    type: str = "f32"  # as in an opcode
    site: int = 0  # of that function


Tag = frozenset[Term]
NOTHING: Tag = frozenset()


def tag_in(operand: str | int) -> Tag:
    return frozenset([Term("tag", str(operand))])


def level_of_literal(text: str, format: Format) -> int:
    """The tag of a constant: `GIVEN_NAN`, `GIVEN_INF` or 0."""
    if text[:2].lower() in ("0f", "0d"):
        bits, format = int(text[2:], 16), Format("f32" if len(text) == 10 else "f64", 1)
    else:
        bits = int(text.rstrip("U"), 16 if "x" in text.lower() else 10)
    width = format.bits // format.lanes
    infinity = (1 << width - 1) - (1 << width - 1 - _EXPONENT_BITS[format.scalar])
    largest = max((bits >> lane * width) % (1 << width - 1) for lane in range(format.lanes))
    return GIVEN_NAN if largest > infinity else GIVEN_INF if largest == infinity else 0


class Writer:
    """Collects a function's lines, and gives out new registers."""

    def __init__(self, has_reloads: bool) -> None:
        self.has_reloads = has_reloads
        self.lines: list[str] = []
        self._counts = dict.fromkeys(["pred", "b16", "b32", "b64"], 0)
        self._computed: dict[Tag, str] = {}  # in this block

    def declarations(self) -> list[str]:
        return [f".reg .{kind} {PREFIX}{kind}_<{n + 1}>;" for kind, n in self._counts.items()]

    def register(self, kind: str = "b32") -> str:
        self._counts[kind] += 1
        return f"{PREFIX}{kind}_{self._counts[kind]}"

    def write(self, opcode: str, *operands: object, guard: str = "") -> None:
        condition = f"@{guard} " if guard else ""
        self.lines.append(f"{condition}{opcode} {', '.join(map(str, operands))};")

    def new(self, opcode: str, *operands: object, kind: str = "b32") -> str:
        """Write an instruction, and return the new register that has its result."""
        result = self.register(kind)
        self.write(opcode, result, *operands)
        return result

    def test(self, comparison: str, a: object, b: object, also: str = "") -> str:
        """Compare, as by "lt.s32". The result is false unless the predicate `also` is true."""
        relation, _, types = comparison.partition(".")
        opcode = f"setp.{relation}.and.{types}" if also else f"setp.{comparison}"
        return self.new(opcode, a, b, *filter(None, [also]), kind="pred")

    @contextlib.contextmanager
    def only_if(self, condition: str) -> Iterator[None]:
        """Branch around the lines that are written meanwhile, unless a predicate is true."""
        label, computed = f"$safearray_past{len(self.lines)}", self._computed.copy()
        self.write("bra", label, guard=f"!{condition}")
        yield
        self.lines.append(f"{label}:")
        self._computed = computed

    def select(self, condition: str, chosen: object, otherwise: object) -> str:
        return self.new("selp.b32", chosen, otherwise, condition)

    def magnitudes(self, value: str, format: Format) -> list[str]:
        """Each lane of a value as a positive float32, which is finite if the lane is."""
        parts = [value]
        if format.lanes > 1:
            parts = [self.register(f"b{format.scalar[-2:]}") for _ in range(format.lanes)]
            self.write(f"mov.b{format.bits}", f"{{{', '.join(parts)}}}", value)
        return [self.new("abs.f32", self._as_float32(part, format.scalar)) for part in parts]

    def _as_float32(self, value: str, scalar: str) -> str:
        if scalar == "bf16":  # older GPUs have no conversion
            return self.new("shl.b32", self.new("cvt.u32.u16", value), 16)
        conversion = {"f16": "cvt.f32.f16", "f64": "cvt.rz.f32.f64"}.get(scalar)
        return self.new(conversion, value) if conversion else value

    def level(self, magnitudes: Iterable[str], total: str = _ZERO) -> str:
        """`GIVEN_NAN` if any is a NaN, or else `GIVEN_INF` if any is an Inf, or else `total`."""
        for magnitude in magnitudes:
            total = self.new("fma.rn.f32", magnitude, _TINY, total)
        return total

    def by_value(self, value: str, format: Format, sort: str = "given") -> Tag:
        """The tag of a value that comes from outside."""
        if format == F64:  # a conversion is slow, so these are summed first
            return frozenset([Term(sort, self.new("abs.f64", value, kind="b64"), "f64")])
        return frozenset(Term(sort, each) for each in self.magnitudes(value, format))

    def by_argument(self, value: str, type: str, site: int) -> Tag:
        """The tag of a float32 function that has a pole at 0, and is undefined below."""
        return frozenset([Term("argument", self.new("mov.b32", value), type, site)])

    def merged(self, tags: Iterable[Tag]) -> Tag:
        tag = NOTHING.union(*tags)
        return tag if len(tag) <= _MOST_TERMS else tag_in(self.computed(tag))

    def computed(self, tag: Tag) -> str:
        """Compute a tag, and return its register or constant."""
        if tag not in self._computed:
            recent = itertools.islice(reversed(self._computed), _MOST_COMPARED)
            known = max((each for each in recent if each <= tag), key=len, default=NOTHING)
            terms = sorted(tag - known)
            parts = [self._computed[known]] if known else []
            parts += [each.operand for each in terms if each.sort == "tag"]
            parts += self._of_arguments([each for each in terms if each.sort == "argument"])
            if reloaded := self._magnitudes_in([t for t in terms if t.sort == "reloaded"]):
                parts.append(self.new("sub.s32", self.level(reloaded, _ONE), 1))
            given = self._magnitudes_in([each for each in terms if each.sort == "given"])
            if given and (self.has_reloads or not parts):  # a sum would spoil a reloaded NaN's tag
                parts, given = [*parts, self.level(given)], []
            result = parts[0] if parts else "0"
            for part in parts[1:]:
                result = self.new("max.s32", result, part)
            result = self.level(given, self.new("mov.b32", result)) if given else result
            self._computed[tag] = result
        return self._computed[tag]

    def _magnitudes_in(self, terms: list[Term]) -> list[str]:
        """Some float32 magnitudes, which together are as finite as those of the terms."""
        wide = [each.operand for each in terms if each.type == "f64"]
        total = wide[0] if len(wide) == 1 else "0d0000000000000000"
        for magnitude in wide if len(wide) > 1 else ():
            total = self.new("fma.rn.f64", magnitude, _WIDE_TINY, total, kind="b64")
        narrow = [each.operand for each in terms if each.type != "f64"]
        return [*narrow, self._as_float32(total, "f64")] if wide else narrow

    def _of_arguments(self, terms: list[Term]) -> list[str]:
        """A tag for each site. An unrolled loop has many arguments, and only the least counts."""
        least: dict[tuple[int, str], str] = {}
        for _, value, type, site in terms:
            earlier = least.get((site, type))
            least[site, type] = self.new("min.f32", earlier, value) if earlier else value
        tags = []
        for (site, type), value in least.items():
            at_pole = self.select(self.test(f"eq.{type}", value, _ZERO), site + DIVIDE_BY_ZERO, 0)
            tags.append(self.select(self.test(f"lt.{type}", value, _ZERO), site + INVALID, at_pole))
        return tags

    def end_block(self) -> None:
        self._computed.clear()
