"""A session's findings, as its user reads them."""

import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from safearray._runner.excuses import Excuses
from safearray._runner.findings import Findings, place_of
from safearray._status.errors import Errors
from safearray._status.fault import Fault

_MOST_SHOWN = 20  # of each list in the text. The JSON has them all.


class Summary(NamedTuple):
    findings: Findings
    errors: Errors  # those that count against the program
    acknowledged: Errors
    known: Errors
    near_misses: tuple[str, ...] = ()  # why the baseline does not excuse some that it nearly knows

    def text(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        if self.has_failed():
            yield f"safearray: {_counted(len(self.errors), 'fault')}, the earliest first"
            yield from self.fault_lines()
            if self.errors.truncated:
                yield "safearray: some faults were lost, so this list may be incomplete"
        groups = {"acknowledged by np.errstate": self.acknowledged, "in the baseline": self.known}
        for reason, errors in groups.items():
            if errors:
                yield f"safearray: {_counted(len(errors), 'fault')} {reason}"
                yield from _listed(list(errors))
        yield from self._coverage()

    def fault_lines(self) -> Iterator[str]:
        places = _by_place(self.errors)
        for first, *others in places[:_MOST_SHOWN]:
            yield from ("", _as_errors([first], False).explain())
            yield from _listed([f"also {_called_from(fault)}" for fault in others])
        yield ""
        yield from _listed([first for first, *_ in places[_MOST_SHOWN:]])
        if self.near_misses:
            yield "safearray: the baseline does not excuse these, though it has their code"
        yield from _listed(self.near_misses)

    def _coverage(self) -> Iterator[str]:
        operations, exits = self.findings.operations, self.findings.exits
        checked = _counted(operations, "checked operation")
        other = "other " if self.acknowledged or self.known else ""
        if not operations:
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
        """Faults that were dropped may have been new ones."""
        return bool(self.errors) or self.errors.truncated

    def to_dict(self) -> dict[str, Any]:
        exits = [{**place._asdict(), "count": n} for place, n in self.findings.exits.items()]
        return {
            **self.errors.to_dict(),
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
    return Summary(
        findings,
        _as_errors(new, findings.is_truncated),
        _as_errors(acknowledged, False),
        _as_errors(list(known), False),
    )


def judged(findings: Findings, excuses: Excuses | None, allowed: Sequence[Fault] = ()) -> Summary:
    """Against a baseline."""
    if excuses is None:
        return summarize(findings, allowed)
    faults = unacknowledged(findings)
    new = excuses.new_among(_without(faults, allowed))
    reasons = [(fault, excuses.near_miss(fault)) for fault in new]
    near_misses = tuple(f"{fault}: it has that {reason}" for fault, reason in reasons if reason)
    return summarize(findings, _without(faults, new))._replace(near_misses=near_misses)


def _without(faults: list[Fault], others: Sequence[Fault]) -> list[Fault]:
    """By identity, since two distinct faults may compare equal."""
    left_out = set(map(id, others))
    return [fault for fault in faults if id(fault) not in left_out]


def _by_place(errors: Errors) -> list[list[Fault]]:
    """Each with the same fault for other callers."""
    places: dict[object, list[Fault]] = {}
    for fault in errors:
        places.setdefault(place_of(fault), []).append(fault)
    return list(places.values())


def _called_from(fault: Fault) -> str:
    frames = [f"{os.path.basename(f.filename)}:{f.lineno} in {f.name}" for f in fault._callers()]
    calls = _counted(fault.occurrences, "faulty call")
    return f"for {', from '.join(frames[:3]) or 'no caller'}: {fault._extent()}; {calls}"


def _as_errors(faults: list[Fault], is_truncated: bool) -> Errors:
    if not faults and not is_truncated:
        return Errors()
    # Not sooner: it loads NumPy, which the program may never have imported.
    from safearray._status.merging import collect_all

    return collect_all(faults, is_truncated)


def unacknowledged(findings: Findings) -> list[Fault]:
    return [fault for fault in findings.faults if not fault._is_acknowledged]


def _listed(lines: Sequence[object]) -> Iterator[str]:
    yield from (f"  {line}" for line in lines[:_MOST_SHOWN])
    if len(lines) > _MOST_SHOWN:
        yield f"  and {len(lines) - _MOST_SHOWN:,} more"


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
