"""Puts a program's faults in the order in which to read them, each cause above its effects."""

import cmath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from safearray._runner.findings import ARRIVED, WRAPAROUND, Context, Note, identity_of
from safearray._status.fault import Fault, Kind

_BLOWN_UP = 1e4  # an operand smaller than this may be unrelated to a blow-up
_MOST_CANDIDATES = 200  # earlier entries that are tried as a fault's cause


@dataclass(eq=False)
class Entry:
    """A fault, or a note that may be the cause of one."""

    fault: Fault
    context: Context
    reason: str | None = None
    cause: "Entry | None" = None
    consequences: list["Entry"] = field(default_factory=list)  # filled only in a root

    def root(self) -> "Entry":
        entry = self
        while entry.cause is not None:
            entry = entry.cause
        return entry

    def rank(self) -> int:
        """0 if the faults spread, 1 if all were absorbed but one made a NaN, or else 2.

        An absorbed Inf, as in `1 / inf`, mostly gives the right limit. An absorbed NaN does not.
        """
        faults = [each for each in (self, *self.consequences) if each.reason is None]
        if not all(each.context.is_absorbed for each in faults):
            return 0
        return 1 if any(each.fault.nan for each in faults) else 2


def arranged(
    faults: Sequence[Fault], notes: Sequence[Note], contexts: Mapping[object, Context]
) -> list[Entry]:
    """Return the root causes: first those that spread, and otherwise in the order of `faults`."""
    entries = [Entry(fault, contexts.get(identity_of(fault), Context())) for fault in faults]
    origins = [
        Entry(n.fault, Context(), n.reason) for n in notes if n.reason in (ARRIVED, WRAPAROUND)
    ]
    earlier: list[Entry] = []
    for entry in sorted(entries + origins, key=lambda each: each.fault._time):
        if entry.reason is None:
            entry.cause = _cause_of(entry, earlier[-_MOST_CANDIDATES:])
        if entry.cause is not None:
            entry.root().consequences.append(entry)
        earlier.append(entry)
    return sorted(dict.fromkeys(entry.root() for entry in entries), key=Entry.rank)


def _cause_of(entry: Entry, earlier: list[Entry]) -> Entry | None:
    fault = entry.fault
    earlier = [each for each in earlier if each.fault.chunk == fault.chunk]
    takes_nan = any(cmath.isnan(each) for each in fault.operands)
    takes_inf = any(cmath.isinf(each) for each in fault.operands)
    sources = [e for e in earlier if (takes_nan and e.fault.nan) or (takes_inf and e.fault.inf)]
    if not fault.operands and fault.kind is Kind.INVALID:  # as for a sum of Infs that cancel
        sources = [each for each in earlier if each.fault.inf and _share_a_line(each.fault, fault)]
    if sources:
        return max(reversed(sources), key=lambda each: _likelihood(each, fault))
    blow_ups = [
        e for e in earlier if _is_in_blow_up_of(entry, e) or _are_of_one_call(e.fault, fault)
    ]
    casts = [e for e in earlier if e.reason is None and _is_in_same_elements(e.fault, fault)]
    wraps = [
        each for each in earlier if each.reason == WRAPAROUND and _may_negate(each.fault, fault)
    ]
    return next(iter(blow_ups + casts[-1:] + wraps[-1:]), None)


def _likelihood(source: Entry, fault: Fault) -> tuple[bool, ...]:
    """A sort key for how likely `source` is to have made the fault's NaN or Inf operand."""
    spread = not source.context.is_absorbed
    return (
        _share_a_line(source.fault, fault),
        spread,
        _extent(source.fault) == _extent(fault),
        source.reason is None,
        source.fault.shape != (),
    )


def _extent(fault: Fault) -> object:
    return fault.count, fault.index, fault.shape


def _share_a_line(first: Fault, second: Fault) -> bool:
    return (first.filename, first.lineno) == (second.filename, second.lineno)


def _are_of_one_call(first: Fault, second: Fault) -> bool:
    """Whether both faults are inside one call of a library, which the user fixes as a whole."""
    are_inside = first._is_in_library() and second._is_in_library()
    return are_inside and (first._own_frames(), first._span) == (second._own_frames(), second._span)


def _is_in_same_elements(cast: Fault, fault: Fault) -> bool:
    """Whether a bad index is in the same elements as a bad cast, which may have made it."""
    is_index = fault.kind is Kind.OUT_OF_BOUNDS
    return cast.op == "cast" and is_index and _extent(cast) == _extent(fault)


def _is_in_blow_up_of(entry: Entry, first: Entry) -> bool:
    """Whether `entry` began late in a loop in which `first` shows values growing out of range."""
    loops = {loop[:3] for loop in first.context.loops}
    if loops.isdisjoint(loop[:3] for loop in entry.context.loops) or entry.fault.first_call == 1:
        return False
    if first.context.growth:
        sizes = [max(abs(each.real), abs(each.imag)) for each in entry.fault.operands]
        return entry.fault.kind is Kind.OVERFLOW or not sizes or max(sizes) >= _BLOWN_UP
    return first.fault.first_call != 1 and first.fault.kind is entry.fault.kind is Kind.OVERFLOW


def _may_negate(wrap: Fault, fault: Fault) -> bool:
    """Whether a root or a logarithm met a negative number, where a sum or a product had wrapped."""
    operands = [each for each in fault.operands if not isinstance(each, complex)]
    is_negative = fault.kind is Kind.INVALID and len(operands) == 1 and operands[0] < 0
    functions = [{(f.filename, f.name) for f in each._own_frames()[:1]} for each in (wrap, fault)]
    return is_negative and functions[0] == functions[1]
