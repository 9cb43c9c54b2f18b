"""Which steps need no finiteness test of their own on the clean path."""

from safearray._ir.dtypes import kind_of
from safearray._ir.program import ALWAYS, NEVER, Program, Step
from safearray._ir.rules import Family


def steps_shown_later(program: Program) -> set[Step]:
    """The steps whose every NaN or Inf makes the result of a later, tested step non-finite."""
    tested_under: dict[
        int, set[int]
    ] = {}  # for each value, the guards of the tests that it reaches
    shown = set()
    for step in reversed(program.steps):
        if len(step.results) > 1 or any(kind_of(program.dtypes[v]) != "f" for v in step.results):
            continue
        guards = tested_under.get(step.results[0], set())
        if step.rule and step.rule.family is Family.REAL and program.guard_of(step) != NEVER:
            if guards & {ALWAYS, program.guard_of(step)}:
                shown.add(step)
            guards = guards | {program.guard_of(step)}
        for position in step.op.spreads:
            tested_under.setdefault(step.args[position], set()).update(guards)
    return shown
