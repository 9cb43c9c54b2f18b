"""A session's findings, as its user reads them."""

import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from safearray._runner.excuses import Excuses
from safearray._runner.findings import (
    ARRIVED,
    REASONS,
    Context,
    Findings,
    Growth,
    Note,
    could_explain,
    identity_of,
    place_of,
)
from safearray._runner.story import Entry, arranged
from safearray._status.errors import Errors
from safearray._status.fault import Fault
from safearray._status.report import as_plain_data, explanation
from safearray._status.source import line_at

_MOST_SHOWN = 20  # of each list in the text. The JSON has them all.
_MOST_NOTES = 3  # the longest list in the text. The JSON has every item.
_MOST_CONSEQUENCES, _MOST_GROWING = 5, 4


class Summary(NamedTuple):
    findings: Findings
    errors: Errors  # those that count against the program
    acknowledged: Errors
    known: Errors
    notes: list[Note]
    causes: list[Entry]  # the roots of `errors`, in the order shown
    near_misses: tuple[str, ...] = ()  # why the baseline does not excuse faults it nearly knows

    def text(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        if self.has_failed():
            yield f"safearray: {_counted(len(self.errors), 'fault')}, the likely cause first"
            yield from self.fault_lines()
            if self.errors.truncated:
                yield "safearray: some faults were lost, so this list may be incomplete"
        groups = {"acknowledged by np.errstate": self.acknowledged, "in the baseline": self.known}
        for reason, errors in groups.items():
            if errors:
                yield f"safearray: {_counted(len(errors), 'fault')} {reason}"
                yield from _listed(list(errors))
        yield from self.note_lines()
        yield from self._coverage()

    def fault_lines(self) -> Iterator[str]:
        places = _by_place(self.causes)
        for first, *others in places[:_MOST_SHOWN]:
            yield from ("", *_story_of(first))
            yield from _listed([f"also {_called_from(each.fault)}" for each in others])
            consequences = [c.fault for each in (first, *others) for c in each.consequences]
            yield from _consequences(consequences[first.reason is not None :])
        yield ""
        yield from _listed([first.fault for first, *_ in places[_MOST_SHOWN:]])
        if self.near_misses:
            yield "safearray: the baseline does not excuse these, though it has their code"
        yield from _listed(self.near_misses)

    def note_lines(self) -> Iterator[str]:
        if self.notes:
            verb = "fails" if len(self.notes) == 1 else "fail"
            yield f"safearray: {_counted(len(self.notes), 'note')}, which {verb} no run"
        for reason in REASONS:
            shown: dict[object, str] = {}
            for note in self.notes:
                if note.reason == reason:
                    shown.setdefault(place_of(note.fault), f"{reason}: {note.fault}")
            yield from _listed(list(shown.values()), _MOST_NOTES)

    def _coverage(self) -> Iterator[str]:
        operations, exits = self.findings.operations, self.findings.exits
        checked = _counted(operations, "checked operation")
        other = "other " if self.acknowledged or self.known else ""
        if not operations and not self.has_failed():
            yield "safearray: no operation was checked; --include names a package to check too"
        else:
            yield f"safearray: {checked if self.has_failed() else f'no {other}fault in {checked}'}"
        yield from (f"safearray: not seen: {what}" for what in self.findings.unseen)
        if self.findings.unfollowed:
            yield "safearray: these Python processes were not checked"
        yield from _listed(self.findings.unfollowed)
        if exits:
            yield "safearray: arrays left for unchecked code at these lines"
        yield from _listed([f"{os.path.basename(file)}:{line}: {to}" for file, line, to in exits])

    def has_failed(self) -> bool:
        """Whether there is a new fault, or some were lost and so may have been new."""
        return bool(self.errors) or self.errors.truncated

    def to_dict(self) -> dict[str, Any]:
        exits = [{**place._asdict(), "count": n} for place, n in self.findings.exits.items()]
        entries = [each for cause in self.causes for each in (cause, *cause.consequences)]
        faults = [each for each in entries if each.reason is None]
        places = {id(n.fault): {"in": "notes", "index": at} for at, n in enumerate(self.notes)}
        places |= {id(e.fault): {"in": "faults", "index": at} for at, e in enumerate(faults)}
        growth = {g[:3]: g for cause in self.causes[::-1] for g in cause.context.growth[::-1]}
        return {
            **self.errors.to_dict(),
            "faults": [
                as_plain_data(each.fault)
                | {
                    "follows": each.cause and places[id(each.cause.fault)],
                    "absorbed": each.context.is_absorbed,
                    "loops": {loop.name: loop.value for loop in each.context.loops if loop.name},
                }
                for each in faults
            ],
            "notes": [as_plain_data(each.fault) | {"reason": each.reason} for each in self.notes],
            "growth": [each._asdict() for each in reversed(growth.values())],
            "acknowledged": self.acknowledged.to_dict()["faults"],
            "known": self.known.to_dict()["faults"],
            "coverage": {
                "operations": self.findings.operations,
                "exits": exits,
                "unseen": self.findings.unseen,
                "unfollowed": self.findings.unfollowed,
            },
        }


def summarize(findings: Findings, known: Sequence[Fault] = ()) -> Summary:
    new = _without(unacknowledged(findings), known)
    acknowledged = [fault for fault in findings.faults if fault._is_acknowledged]
    errors, notes = _as_errors(new, findings.is_truncated), _notes_of(findings)
    causes = arranged(list(errors), notes, findings.contexts)
    if errors:
        entries = [each for cause in causes for each in (cause, *cause.consequences)]
        errors._faults = tuple(each.fault for each in entries if each.reason is None)
    return Summary(
        findings,
        errors,
        _as_errors(acknowledged, False),
        _as_errors(list(known), False),
        notes,
        causes,
    )


def _notes_of(findings: Findings) -> list[Note]:
    """The notes in order, less the unsure ones that an earlier finding may explain."""

    def rank(note: Note) -> tuple[int, ...]:
        """Absorbed values and lone numbers, which are mostly sentinels, come last."""
        context = findings.contexts.get(identity_of(note.fault), Context())
        is_lone = note.reason == ARRIVED and not note.fault.shape
        return REASONS.index(note.reason), context.is_absorbed, is_lone, note.fault._time

    notes = sorted(findings.notes, key=rank)
    origins = findings.faults + [each.fault for each in notes if each.reason == ARRIVED]
    firsts = {(f.nan, f.inf, f.kind): f for f in sorted(origins, key=lambda each: -each._time)}
    return [
        note
        for note in notes
        if note.is_sure
        or not any(f is not note.fault and could_explain(f, note.fault) for f in firsts.values())
    ]


def judged(findings: Findings, excuses: Excuses | None, allowed: Sequence[Fault] = ()) -> Summary:
    """Summarize, taking as known the `allowed` faults and those that the baseline excuses."""
    if excuses is None:
        return summarize(findings, allowed)
    faults = unacknowledged(findings)
    new = excuses.new_among(_without(faults, allowed))
    reasons = [(fault, excuses.near_miss(fault)) for fault in new]
    near_misses = tuple(f"{fault}: it has that {reason}" for fault, reason in reasons if reason)
    return summarize(findings, _without(faults, new))._replace(near_misses=near_misses)


def _without(faults: list[Fault], others: Sequence[Fault]) -> list[Fault]:
    """Remove `others` by identity, since two distinct faults may compare equal."""
    left_out = set(map(id, others))
    return [fault for fault in faults if id(fault) not in left_out]


def _by_place(causes: list[Entry]) -> list[list[Entry]]:
    """Group the causes that differ only in their callers."""
    places: dict[object, list[Entry]] = {}
    for cause in causes:
        places.setdefault(place_of(cause.fault), []).append(cause)
    return list(places.values())


def _story_of(cause: Entry) -> Iterator[str]:
    if cause.reason is not None:
        yield f"{cause.reason}: {cause.fault}"
        yield f"    {line_at(cause.fault.filename, cause.fault.lineno)}"
        yield "  That is only a note, but it is the likely cause of:"
        cause = cause.consequences[0]
    heading, *details = explanation(cause.fault).splitlines()
    context = cause.context
    values = [f"{loop.name} = {loop.value:.10g}" for loop in context.loops if loop.name]
    yield heading
    yield from [f"  first when {', '.join(values)}"] * bool(values)
    yield from _listed([_rise_of(each) for each in context.growth], _MOST_GROWING)
    yield from details
    if context.is_absorbed:
        yield "  It seems to have been absorbed: it is not in the values that were next stored."


def _rise_of(growth: Growth) -> str:
    if growth.since is None or growth.until is None:
        return f"{growth.name} had grown from {growth.start:.3g} to {growth.end:.3g}"
    start = f"{growth.start:.3g} at {growth.counter} = {growth.since:.10g}"
    end = f"{growth.end:.3g} at {growth.counter} = {growth.until:.10g}"
    unit = "step" if isinstance(growth.since, int) else f"unit of {growth.counter}"
    rate = f", by a factor of {growth.factor:.3g} per {unit}" if growth.factor else ""
    return f"{growth.name} had grown from {start} to {end}{rate}"


def _consequences(faults: list[Fault]) -> Iterator[str]:
    if faults:
        yield f"  {_counted(len(faults), 'more fault')} followed from it:"
    yield from (f"  {line}" for line in _listed(faults, _MOST_CONSEQUENCES))


def _called_from(fault: Fault) -> str:
    frames = [f"{os.path.basename(f.filename)}:{f.lineno} in {f.name}" for f in fault._callers()]
    calls = _counted(fault.occurrences, "faulty call")
    return f"for {', from '.join(frames[:3]) or 'no caller'}: {fault._extent()}; {calls}"


def _as_errors(faults: list[Fault], is_truncated: bool) -> Errors:
    if not faults and not is_truncated:
        return Errors()
    # Imported late, since it loads NumPy, which the program may never have imported.
    from safearray._status.merging import collect_all

    return collect_all(faults, is_truncated)


def unacknowledged(findings: Findings) -> list[Fault]:
    return [fault for fault in findings.faults if not fault._is_acknowledged]


def _listed(lines: Sequence[object], most: int = _MOST_SHOWN) -> Iterator[str]:
    yield from (f"  {line}" for line in lines[:most])
    if len(lines) > most:
        yield f"  and {len(lines) - most:,} more"


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
