"""Makes the checks of a captured call pass for those of each replay, with its time and policy."""

from collections import defaultdict
from time import perf_counter_ns
from typing import Any

from safearray._status.origin import (
    Checks,
    Origin,
    Traced,
    checks_of,
    copy_of_origin,
    find_check,
    may_be_silenced,
)
from safearray._status.policy import Policy, current_policy


class Script:
    """The checks of some captured operations, one for each slot."""

    def __init__(self, notes: list[Origin]) -> None:
        found = [find_check(note, step) for note in notes for step in range(note.checks.count)]
        self.origins = [origin for origin, *_ in found]
        checks: Checks | None = None
        for number, (_, name, shape, step) in reversed(list(enumerate(found))):
            checks = checks_of((Traced(name, number, step),), shape, checks)
        self.checks = checks
        times = sorted({t for each in self.origins for t in (each.started, each.call_started)})
        self.ranks = {time: rank for rank, time in enumerate(times)}
        self.calls: dict[Any, set[int]] = defaultdict(set)  # by instruction
        for each in self.origins:
            self.calls[each.code, each.offset].add(each.call)
        self.may_be_silenced = any(map(may_be_silenced, self.origins))
        self._errstate, self._replays, self._ended = current_policy().errstate, 0, 0

    def next_replay(self) -> "Replay":
        started = max(perf_counter_ns(), self._ended)
        self._replays, self._ended = self._replays + 1, started + len(self.ranks)
        return Replay(self, self._replays - 1, started)

    def policy_of(self, captured: Policy, now: Policy) -> Policy:
        """What the function has said for itself holds, and so does what its caller says now."""
        return captured.but(
            strict=now.strict,
            ignored=captured.ignored | now.ignored,
            filters=captured.filters + now.filters,
            errstate=now.errstate if captured.errstate is self._errstate else captured.errstate,
        )


class Replay:
    """Gives the origin of each check, as the list of a fused kernel's operations does."""

    __slots__ = ("_earlier", "_policy", "_script", "_started")

    def __init__(self, script: Script, earlier: int, started: int) -> None:
        self._script, self._earlier, self._started = script, earlier, started
        self._policy = current_policy()

    def __getitem__(self, number: int) -> Origin:
        script = self._script
        origin = copy_of_origin(script.origins[number])
        calls = script.calls[origin.code, origin.offset]
        origin.call = self._earlier * len(calls) + sum(call <= origin.call for call in calls)
        origin.started = self._started + script.ranks[origin.started]
        origin.call_started = self._started + script.ranks[origin.call_started]
        origin.policy = script.policy_of(origin.policy, self._policy)
        return origin

    def may_be_silenced(self) -> bool:
        return self._script.may_be_silenced or bool(self._policy.ignored or self._policy.filters)
