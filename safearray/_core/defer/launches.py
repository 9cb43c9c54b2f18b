"""Runs deferred operations: several as one kernel, or one as it would have run at once."""

from typing import Any, Final, final

from safearray._backends.protocol import MapPlan, Outcome, ReducePlan, outcome
from safearray._backends.views import ndim_of
from safearray._core.defer.operations import MAP, REDUCTION, Deferred, views_and_waiting
from safearray._core.plans import Lowered, LoweredReduction
from safearray._ir.dtypes import Shape, View
from safearray._ir.recipes import default_parameters
from safearray._native import Size, unchecked
from safearray._status.history import CLEAN, History, merge

# What a batch must do with an operation's result. With no role, nothing.
NEEDED: Final[Size] = 1
OPTIONAL: Final[Size] = 2
WRITTEN: Final[Size] = 3


@final
class Launch:
    """One stage. *Places* are among the batch's values, and *numbers* among its operations."""

    plan: Any  # None for a scatter
    work: Any
    reads: list[int]
    gives: list[int]
    frees: list[int]
    makes: list[int]  # the number behind each result
    computes: list[int]
    is_early: bool  # it is made for one operation, and is not the last of its shape
    writes: bool
    # Of a reduction that the planner has added.
    axes: Shape
    ndim: Size

    def run(self, batch: list[Deferred], values: list[View]) -> History:
        inputs = [values[place] for place in self.reads]
        first = unchecked(Deferred, batch[self.makes[0]]) if self.makes else None
        made: Outcome
        if isinstance(self.plan, MapPlan):
            made = unchecked(MapPlan, self.plan).run(inputs, self._outs(batch), None, "C")
        elif first is None:
            made = self._find_guard(inputs)
        elif self.plan is None:
            made = outcome(None, first.backend.scatter(self.work, first.details, inputs))
        else:
            made = _reduce(first, self.plan, inputs)
        for position in range(len(self.gives)):
            values[self.gives[position]] = made.others[position - 1] if position else made.result
        for place in self.frees:
            values[place] = None
        return made.history

    def _outs(self, batch: list[Deferred]) -> list[View] | None:
        """None where new arrays in C order serve."""
        is_plain: bool = not self.writes
        for number in self.makes:
            is_plain = is_plain and unchecked(Deferred, batch[number]).order is None
        if is_plain:
            return None
        outs = []
        for number in self.makes:
            each = unchecked(Deferred, batch[number])
            outs.append(each.target if self.writes and each.role == WRITTEN else each.allocate())
        return outs

    def _find_guard(self, inputs: list[View]) -> Outcome:
        parameters = default_parameters(self.work.op, self.work.accumulator)
        made: Outcome = self.plan.run(inputs, self.axes, parameters)
        rank = len(self.axes) + ndim_of(made.result)
        extents = list(made.result.shape)
        for axis in self.axes:
            extents.insert(axis, 1)
        made.result = made.result.reshape(extents[max(0, rank - self.ndim) :])
        return made


@final
class Delivery:
    """One of a batch's results, and where its history comes from."""

    number: Size
    place: Size
    behind: list[int]
    faults: list[tuple[int, int | None]]  # launches, with a bitmask of checks unless it is all

    def history(self, batch: list[Deferred], found: list[History]) -> History:
        history: History = CLEAN
        for number in self.behind:
            history = merge(history, unchecked(Deferred, batch[number]).history)
        entry: tuple[int, int | None]
        for entry in self.faults:
            own = unchecked(History, found[entry[0]])
            history = merge(history, own if entry[1] is None else own.of_checks(entry[1]))
        return history


def _reduce(operation: Deferred, plan: ReducePlan, inputs: list[View]) -> Outcome:
    made = plan.run(inputs, operation.details[0], operation.details[1])
    if ndim_of(made.result) != len(operation.shape):
        made.result = made.result.reshape(operation.shape)
    return made


def run_alone(operation: Deferred) -> History:
    """Its arguments must have run. Gives its own history."""
    args, backend = views_and_waiting(operation), operation.backend
    if operation.kind == MAP:
        outs = None if operation.target is None else [operation.target]
        made = (
            unchecked(Lowered, operation.work).on(backend).run(args, outs, None, operation.details)
        )
    elif operation.kind == REDUCTION:
        made = _reduce(operation, unchecked(LoweredReduction, operation.work).on(backend), args)
    else:
        made = outcome(None, backend.scatter(operation.work, operation.details, args))
    operation.finish(made.result, merge(operation.history, made.history))
    return made.history
