"""Watches the sum that an atomic addition leaves in memory, which no register holds."""

from safearray._backends.cuda.ptx.formats import Floats, Format, types_of, values_of
from safearray._backends.cuda.ptx.sites import Sites
from safearray._backends.cuda.ptx.syntax import Instruction
from safearray._backends.cuda.ptx.tags import NOTHING, Writer
from safearray._backends.cuda.ptx.tally import Tally

# A smaller term cannot take the greatest number of its format to Inf. These are 16 and 2^103.
_LEAST_FOR_FLOAT16, _LEAST_FOR_OTHERS = "0f41800000", "0f73000000"


class AtomicSums:
    def __init__(self, writer: Writer, floats: Floats, sites: Sites, tally: Tally) -> None:
        self._writer, self._floats, self._sites, self._tally = writer, floats, sites, tally

    def copy_watched(self, atomic: Instruction) -> bool:
        """Write an instruction with its check, if it adds a float. Returns whether it has."""
        if atomic.name not in ("atom", "red") or "add" not in atomic.modifiers:
            return False
        (format, *_), terms = [*types_of(atomic), None], values_of(atomic)
        is_vector = any(each in ("v2", "v4", "v8") for each in atomic.modifiers)
        if format is None or is_vector or not terms[0].register or self._floats.literal(terms[0]):
            return False
        writer, kind = self._writer, f"b{format.bits}"
        term = writer.new(f"mov.{kind}", terms[0].text, kind=kind)
        old = self._copy_for_old_value(atomic, term, format)
        lanes = f"x{format.lanes}" * (format.lanes > 1)
        total = writer.new(f"add.rn.{format.scalar}{lanes}", old, term, kind=kind)
        given = writer.level([*writer.magnitudes(old, format), *writer.magnitudes(term, format)])
        made = writer.level(writer.magnitudes(total, format))
        is_new = writer.test("gt.s32", made, given, atomic.guard)
        site = self._sites.add("atomic add", atomic.place)
        self._tally.check(total, format, NOTHING, site, is_new, atomic.space == "shared")
        return True

    def _copy_for_old_value(self, atomic: Instruction, term: str, format: Format) -> str:
        """Return the register that gets the old value, or 0 where the sum cannot overflow."""
        writer, results = self._writer, atomic.results
        if results and (self._floats.uses[results[0]] or atomic.space == "shared"):
            writer.lines.append(str(atomic))
            return results[0].name
        # An atomic whose result is read takes longer, so only a large term gets one.
        least = _LEAST_FOR_FLOAT16 if format.scalar == "f16" else _LEAST_FOR_OTHERS
        size, *others = writer.magnitudes(term, format)
        size = writer.new("max.f32", size, *others) if others else size
        is_large = writer.test("ge.f32", size, least, atomic.guard)
        is_small = writer.test("ltu.f32", size, least, atomic.guard)
        operands = [each.text for each in atomic.operands]
        old = writer.new(f"mov.b{format.bits}", 0, kind=f"b{format.bits}")
        writer.write(".".join([atomic.name, *atomic.modifiers]), *operands, guard=is_small)
        operands = operands[atomic.name == "atom" :]
        writer.write(".".join(["atom", *atomic.modifiers]), old, *operands, guard=is_large)
        return old
