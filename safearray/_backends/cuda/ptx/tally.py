"""What a thread remembers of its faults, how it writes them to its slot, and how that is read.

A thread counts in registers and reports as it ends, so the kernel's own code need gain no branch.
The assembler decides by the branches which products to fuse with sums, and that decides the bits.

A value that goes to shared or local memory, or into a call, loses its tag. So a thread that puts a
NaN or an Inf of its own there says that it has *staged* one, and a thread that stores one that came
from there says that it has *relayed* one. A launch with both has a fault, unless a value of
the relayed sort that was given has gone there too, and so accounts for it.
"""

import struct
from typing import NamedTuple

import numpy as np

from safearray._backends.cuda.ptx.formats import Format
from safearray._backends.cuda.ptx.sites import Site, site_and_kind
from safearray._backends.cuda.ptx.tags import (
    GIVEN_INF,
    INVALID,
    NO_SITE,
    OVERFLOW,
    PREFIX,
    Tag,
    Writer,
)
from safearray._backends.cuda.slots import SLOT

SLOT_PARAMETER = "safearray_slot"
_END = "$safearray_report"
_OFFSET = {name: field[1] for name, field in (SLOT.fields or {}).items()}
_STAGED_LANE = 3  # its count is of the relayed NaNs, and the next lane's of the Infs
# In the slot's `verdicts`, above the kinds'. `_GIVEN_BIT` is for a NaN, and the next for an Inf.
_STAGED_SHIFT, _GIVEN_BIT, _RELAYED_BIT = 32, 61, 63
_MOST_TERMS_KEPT = 4  # of a tag that is computed behind a branch, since each holds a register
_TAG_BITS, _THREAD_BITS = 22, 10
_PACKED = {"f32": "f", "f64": "d", "s16": "h", "s32": "i", "s64": "q"}
_PACKED |= {"u16": "H", "u32": "I", "u64": "Q"}


class _Blame(NamedTuple):
    """The registers for one thread's faulty values."""

    cause: str  # the greatest of their tags
    found_at: str  # the site of the latest store, for when that tag is no site's


class Tally:
    """If threads wait for each other, `keeps_exits_apart` gives each way out a report of its own.

    The assembler may have threads that share code meet before it. One that has left early would
    then wait there for others, which wait for it at a barrier.
    """

    def __init__(self, writer: Writer, keeps_exits_apart: bool) -> None:
        self._writer, self._keeps_exits_apart = writer, keeps_exits_apart
        self._exits, self._label = 0, ""
        names = "stored", "stored_at", "staged", "staged_at", "count", "noted"
        registers = [PREFIX + name for name in names]
        self._stored, self._staged = _Blame(*registers[:2]), _Blame(*registers[2:4])
        self._count, self._noted = registers[4:]
        self._relayed = [f"{PREFIX}relayed_{n}" for n in range(2)]  # counts of NaNs and of Infs
        self._given = f"{PREFIX}given"  # the level of all that was given and has been staged
        self._operands = [f"{PREFIX}operand_{n}" for n in range(4)]  # two words for each
        self._registers = [*registers, *self._relayed, self._given, *self._operands]
        self.has_checks = False

    def prologue(self) -> list[str]:
        zeroed = [f"mov.b32 {register}, 0;" for register in self._registers]
        return [f".reg .b32 {', '.join(self._registers)};", *zeroed]

    def note_operands(self, is_faulty: str, tag: str, values: list[str], bits: int) -> None:
        """Keep the operands of the latest faulty instruction, up to the first faulty store."""
        writer = self._writer
        keeps = writer.test("eq.u32", self._count, 0, is_faulty)
        writer.write("mov.b32", self._noted, tag, guard=keeps)
        for value, low, high in zip(values, *[iter(self._operands)] * 2, strict=False):
            if bits == 64:
                whole = writer.new("mov.b64", value, kind="b64")
                writer.write("mov.b64", f"{{{low}, {high}}}", whole, guard=keeps)
            else:
                writer.write("mov.b32" if bits == 32 else "cvt.u32.u16", low, value, guard=keeps)

    def count(self, is_faulty: str, tag: str) -> None:
        """Count a fault that needs no store."""
        self.has_checks = True
        self._writer.write("mov.b32", self._stored.found_at, tag, guard=is_faulty)
        self._writer.write("add.u32", self._count, self._count, 1, guard=is_faulty)

    def note_given(self, magnitudes: list[str], guard: str) -> None:
        """Note values that are being staged, and that the kernel has not made."""
        level = self._writer.level(magnitudes, self._given)
        self._writer.write("mov.b32", self._given, level, guard=guard)

    def check(
        self, value: str, format: Format, tag: Tag, site: int, guard: str, is_staged: bool
    ) -> None:
        """Count a value that is being stored, if it is a NaN or an Inf that has no excuse."""
        writer, blame = self._writer, self._staged if is_staged else self._stored
        self.has_checks, cause = True, writer.computed(tag)
        for magnitude in writer.magnitudes(value, format):
            level = writer.level([magnitude])
            is_special = writer.test("ge.s32", level, GIVEN_INF, guard)
            is_nan = writer.test("gt.s32", level, GIVEN_INF)
            least_excuse = writer.select(is_nan, GIVEN_INF + 1, GIVEN_INF - 1)
            is_own = writer.test("lt.s32", cause, least_excuse, is_special)
            here = writer.select(is_nan, site + INVALID, site + OVERFLOW)
            writer.write("max.s32", blame.cause, blame.cause, cause, guard=is_own)
            writer.write("mov.b32", blame.found_at, here, guard=is_own)
            if not is_staged:
                writer.write("add.u32", self._count, self._count, 1, guard=is_own)
            reloaded = writer.new("sub.s32", level, 1)
            if is_staged:
                is_excused = writer.test("ge.s32", cause, least_excuse, is_special)
                self.note_given([magnitude], writer.test("ne.s32", cause, reloaded, is_excused))
            elif writer.has_reloads:
                is_relayed = writer.test("eq.s32", cause, reloaded, is_special)
                for total, relation in zip(self._relayed, ("gt.s32", "le.s32"), strict=True):
                    is_its = writer.test(relation, level, GIVEN_INF, is_relayed)
                    writer.write("add.u32", total, total, 1, guard=is_its)

    def check_if_special(
        self, values: list[tuple[str, Format, Tag]], site: int, guard: str, is_staged: bool
    ) -> None:
        """The same for several values, behind a branch that only a NaN or an Inf takes."""
        writer = self._writer
        for _, _, tag in values:
            if len(tag) > _MOST_TERMS_KEPT:
                writer.computed(tag)
        is_special = ""
        for value, format, _ in values:
            for size in writer.magnitudes(value, format):
                opcode = "setp.geu.or.f32" if is_special else "setp.geu.f32"
                operands = filter(None, [size, "0f7F800000", is_special])
                is_special = writer.new(opcode, *operands, kind="pred")
        with writer.only_if(is_special):
            for value, format, tag in values:
                self.check(value, format, tag, site, guard, is_staged)

    def leave(self, guard: str) -> None:
        """End the thread, or the call. With nothing to report it ends at once."""
        writer = self._writer
        anything = writer.select(writer.test("ge.s32", self._given, GIVEN_INF), 1, self._count)
        for register in self._staged.found_at, *self._relayed:
            anything = writer.new("or.b32", anything, register)
        writer.write("ret", guard=writer.test("eq.u32", anything, 0, guard))
        self._exits = self._exits + 1 if self._keeps_exits_apart else 1
        writer.write("bra", f"{_END}{self._exits}", guard=guard)

    def epilogue(self) -> None:
        for number in range(1, self._exits + 1):
            self._label = f"{_END}{number}"
            self._report()

    def _report(self) -> None:
        writer = self._writer
        writer.lines.append(f"{self._label}:")
        slot = writer.new("ld.param.u64", f"[{SLOT_PARAMETER}]", kind="b64")
        slot = writer.new("cvta.to.global.u64", slot, kind="b64")
        tag = self._tag_of(self._stored)
        kind = writer.new("and.b32", tag, 3)
        lane = writer.new("mad.wide.u32", kind, 8, slot, kind="b64")
        self._add(lane, self._count, tag, "stored")
        self._claim(slot, kind, tag)
        self._set_verdict(slot, writer.new("mul.lo.u32", kind, 3), "stored")
        self._end_part("stored", "staged", self._staged.found_at)
        tag = self._tag_of(self._staged)
        self._claim(slot, str(_STAGED_LANE), tag)
        kind = writer.new("and.b32", tag, 3)
        self._set_verdict(slot, writer.new("mad.lo.u32", kind, 3, _STAGED_SHIFT), "staged")
        self._end_part("staged")
        for n, relayed in enumerate(self._relayed):
            lane = writer.new("add.u64", slot, 8 * (_STAGED_LANE + n), kind="b64")
            self._add(lane, relayed, "0", f"relayed{n}")
            self._set_verdict(slot, str(_RELAYED_BIT), f"relayed{n}")
            self._end_part(f"relayed{n}")
            # A given NaN hides any Inf in that level, and so stands for both.
            self._skip(f"given{n}", writer.test("le.s32", self._given, GIVEN_INF - n))
            self._set_verdict(slot, str(_GIVEN_BIT + n), f"given{n}")
            self._end_part(f"given{n}")
        writer.write("ret")

    def _end_part(self, part: str, following: str = "", if_set: str = "") -> None:
        """End a part of the epilogue. A `following` one is skipped if a register is 0."""
        self._writer.lines.append(f"{self._label}_{part}:")
        if following:
            self._skip(following, self._writer.test("eq.u32", if_set, 0))

    def _skip(self, part: str, condition: str) -> None:
        self._writer.write("bra", f"{self._label}_{part}", guard=condition)

    def _tag_of(self, blame: _Blame) -> str:
        writer = self._writer
        is_tag = writer.test("ge.s32", blame.cause, NO_SITE)
        is_site = writer.test("lt.s32", blame.cause, GIVEN_INF - 1, is_tag)
        return writer.select(is_site, blame.cause, blame.found_at)

    def _add(self, lane: str, count: str, tag: str, part: str) -> None:
        """Add a count. Of a warp's threads with the same count and tag, only the first goes on."""
        writer = self._writer
        self._skip(part, writer.test("eq.u32", count, 0))
        key = writer.new("mov.b64", f"{{{count}, {writer.new('mov.b32', tag)}}}", kind="b64")
        peers = writer.new("match.any.sync.b64", key, writer.new("activemask.b32"))
        earlier = writer.new("and.b32", peers, writer.new("mov.u32", "%lanemask_lt"))
        self._skip(part, writer.test("ne.u32", earlier, 0))
        total = writer.new("mul.wide.u32", count, writer.new("popc.b32", peers), kind="b64")
        writer.write("red.global.add.u64", f"[{lane}+{_OFFSET['count']}]", total)

    def _linear(self, index: str, size: str) -> str:
        writer, total = self._writer, "0"
        for axis in "zyx":
            at, n = (writer.new("mov.u32", f"%{name}.{axis}") for name in (index, size))
            total = writer.new("mad.lo.u32", n, total, at)
        return total

    def _claim(self, slot: str, lane: str, tag: str) -> None:
        """Leave the thread's number, tag and operands. Maxima keep the first thread's, unlocked."""
        writer = self._writer
        thread = writer.new("cvt.u64.u32", self._linear("tid", "ntid"), kind="b64")
        block = self._linear("ctaid", "nctaid")
        rank = writer.new("mad.wide.u32", block, 1 << _THREAD_BITS, thread, kind="b64")
        short_tag = writer.new("cvt.u64.u32", writer.new("sub.u32", tag, NO_SITE), kind="b64")
        position = writer.new("mad.lo.u64", rank, 1 << _TAG_BITS, short_tag, kind="b64")
        claim, lane = writer.new("not.b64", position, kind="b64"), writer.new("mov.b32", lane)
        address = writer.new("mad.wide.u32", lane, 8, slot, kind="b64")
        earliest = f"[{address}+{_OFFSET['earliest']}]"
        held = writer.new("ld.volatile.global.u64", earliest, kind="b64")
        leads = writer.test("gt.u64", claim, held)
        writer.write("red.global.max.u64", earliest, claim, guard=leads)
        for n, size in enumerate(
            f"%{name}.{axis}" for name in ("nctaid", "ntid") for axis in "xyz"
        ):
            word = f"[{slot}+{_OFFSET['types'] + 4 * n}]"
            writer.write("red.global.max.u32", word, writer.new("mov.u32", size), guard=leads)
        testifies = writer.test("eq.u32", self._noted, tag, leads)
        key = writer.new("not.b32", writer.new("cvt.u32.u64", rank))
        address = writer.new("mad.wide.u32", lane, 8 * len(self._operands), slot, kind="b64")
        for n, piece in enumerate(self._operands):
            keyed = writer.new("mov.b64", f"{{{piece}, {key}}}", kind="b64")
            word = f"[{address}+{_OFFSET['operands'] + 8 * n}]"
            writer.write("red.global.max.u64", word, keyed, guard=testifies)

    def _set_verdict(self, slot: str, bit: str, part: str) -> None:
        writer, verdicts = self._writer, f"[{slot}+{_OFFSET['verdicts']}]"
        mask = writer.new("shl.b64", 1, bit, kind="b64")
        held = writer.new("ld.volatile.global.u64", verdicts, kind="b64")
        self._skip(part, writer.test("ne.u64", writer.new("and.b64", held, mask, kind="b64"), 0))
        held = writer.new("atom.global.or.b64", verdicts, mask, kind="b64")
        # Once a launch has staged and relayed, `has_faults` takes the staged kinds for faults.
        # It cannot wait to see whether a given value accounts for them.
        both = writer.new("or.b64", held, mask, kind="b64")
        kinds = writer.new("bfe.u64", both, _STAGED_SHIFT, _GIVEN_BIT - _STAGED_SHIFT, kind="b64")
        writer.write("red.global.or.b64", verdicts, kinds, guard=writer.test("lt.s64", both, 0))


class Finding(NamedTuple):
    """One kind of fault in one launch. All but the count are of the first thread that had it."""

    kind: int
    count: int  # type: ignore[assignment]  # it hides a method of tuples
    site: Site
    block: int  # counted along x, then y, then z
    thread: int
    grid_size: tuple[int, ...]  # x, y and z
    block_size: tuple[int, ...]
    operands: tuple[int | float, ...]


def read_slot(slot: bytes, sites: list[Site]) -> list[Finding]:
    record = np.frombuffer(slot, SLOT)[0]
    sizes = tuple(record["types"].view(np.uint32)[:6].tolist())
    found: dict[int, Finding] = {}
    counts, verdicts = record["count"].tolist(), int(record["verdicts"])
    relayed = sum(counts[_STAGED_LANE + n] for n in range(2) if not verdicts >> _GIVEN_BIT + n & 1)
    for lane, count in enumerate([*counts[:_STAGED_LANE], relayed]):
        claim = int(record["earliest"][lane])
        if not count or not claim:
            continue
        rank, tag = divmod(claim ^ (2**64 - 1), 1 << _TAG_BITS)
        number, kind = site_and_kind(tag + NO_SITE)
        if kind in found:
            found[kind] = found[kind]._replace(count=found[kind].count + count)
            continue
        block, thread = divmod(rank, 1 << _THREAD_BITS)
        operands = _operands(record["operands"][lane].tolist(), rank, sites[number])
        found[kind] = Finding(
            kind, count, sites[number], block, thread, sizes[:3], sizes[3:], operands
        )
    return list(found.values())


def _operands(words: list[int], rank: int, site: Site) -> tuple[int | float, ...]:
    if any(word >> 32 != ~rank % 2**32 for word in words):
        return ()  # they are another thread's
    data = struct.pack("4I", *[word % 2**32 for word in words])
    layout = _PACKED.get(site.operand_type, "")
    return tuple(struct.unpack_from(layout, data, 8 * n)[0] for n in range(site.operands))
