"""The CPU. Its views are NumPy's arrays, and a result with no axes may be a NumPy scalar."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, final

import numpy as np
from numpy import asarray, concatenate, empty, ndarray, zeros
from numpy.lib.stride_tricks import as_strided

from safearray._backends.cpu.accumulate import accumulate, reduceat
from safearray._backends.cpu.chain import run_chain
from safearray._backends.cpu.elementwise import shares_elements
from safearray._backends.cpu.flags import quietly
from safearray._backends.cpu.gather import check_bounds, gather
from safearray._backends.cpu.plan_map import plan_map
from safearray._backends.cpu.reduce import CpuReducePlan
from safearray._backends.cpu.scatter import scatter
from safearray._backends.cpu.summary import summarize
from safearray._backends.cpu.tally import history_of_verdict
from safearray._backends.cpu.verdicts import all_finite
from safearray._backends.cpu.witnesses import judge_by_witnesses
from safearray._backends.protocol import (
    ALREADY_CURRENT,
    Backend,
    MapPlan,
    Outcome,
    ReducePlan,
    outcome,
)
from safearray._ir.chain import Chain
from safearray._ir.dtypes import DType, Raw, Shape, View
from safearray._ir.lowering import Update
from safearray._ir.program import Program
from safearray._ir.reduction import Parameters, Reduction
from safearray._ir.rules import Family
from safearray._ir.selection import Selection
from safearray._ir.summary import Summary
from safearray._ir.witness import Witness
from safearray._status.history import History
from safearray._status.origin import Name


@final
class CpuBackend(Backend):
    def __init__(self) -> None:
        Backend.__init__(self, "cpu", np, True)

    def current(self) -> AbstractContextManager[object]:
        return ALREADY_CURRENT

    def adopt(self, array: Raw) -> View:
        return array

    def expose(self, view: View) -> Raw:
        return self.addressable(view)

    def addressable(self, view: View) -> View:
        return view if type(view) is ndarray else asarray(view)

    def from_host(self, array: Raw) -> Raw:
        return array

    def to_host(self, array: Raw | View) -> Raw:
        return self.addressable(array)

    def empty(self, shape: Any, dtype: DType, order: Any) -> View:
        return empty(shape, dtype, order)

    def zeros(self, shape: Any, dtype: DType, order: Any) -> View:
        return zeros(shape, dtype, order)

    def part(self, view: View, key: Any) -> View:
        found = view[key]
        if type(found) is ndarray:
            return found
        return view[(*key, ...) if isinstance(key, tuple) else (key, ...)]

    def element(self, view: View, key: Any) -> View:
        return view[key]

    def flat(self, view: View, order: str) -> View:
        return view.ravel() if order == "C" else view.ravel(order)

    def strided(self, view: View, shape: Shape, strides: Shape) -> View:
        cells = asarray(view).view((np.void, view.itemsize))  # bfloat16 has no array interface
        return as_strided(cells, shape, strides).view(view.dtype)

    def join(self, views: list[View], axis: Any) -> View:
        return concatenate(views, axis)

    def is_view(self, result: Raw | View, source: Raw | View) -> bool:
        base = result.base
        if result is source or (base is not None and (base is source or base is source.base)):
            return True
        return np.may_share_memory(result, source) if result.size else base is not None

    def overlaps(self, a: Raw | View, b: Raw | View) -> bool:
        return shares_elements(a, b)

    def new_map_plan(self, program: Program) -> MapPlan:
        return plan_map(self, program)

    def new_reduce_plan(self, reduction: Reduction) -> ReducePlan:
        return CpuReducePlan(self, reduction)

    def gather(self, selection: Selection, op: Name) -> Outcome:
        return gather(selection, op)

    def scatter(self, update: Update, selection: Selection, values: list[View]) -> History:
        return scatter(update, selection, values)

    def check_bounds(self, selection: Selection, op: Name) -> History:
        return check_bounds(selection, op)

    def nonzero(self, mask: View) -> tuple[View, ...]:
        positions: tuple[View, ...] = mask.nonzero()
        return positions

    def accumulate(
        self, reduction: Reduction, data: View, axis: int, parameters: Parameters
    ) -> Outcome:
        result, history = accumulate(self, reduction, data, axis, parameters)
        return outcome(result, history)

    def reduceat(
        self, reduction: Reduction, data: View, indices: View, axis: int, parameters: Parameters
    ) -> Outcome:
        result, history = reduceat(self, reduction, data, indices, axis, parameters)
        return outcome(result, history)

    def chain(
        self, chain: Chain, operands: list[View], axis: int | None, indices: View | None
    ) -> Outcome:
        result, history = run_chain(chain, [asarray(x) for x in operands], axis, indices)
        return outcome(result, history)

    def summarize(self, data: View) -> Summary:
        return summarize(data)

    def may_be_faulty(self, result: View) -> bool:
        return not all_finite(result)

    def judge(self, result: View, witnesses: list[Witness], family: Family, op: str) -> History:
        verdict = quietly(judge_by_witnesses, result, witnesses, family)
        return history_of_verdict(op, result, verdict)

    def special_function(self, name: str, on_host: Callable[..., Any]) -> Callable[..., Any]:
        return on_host

    def call_foreign(
        self, ufunc: Any, args: list[Raw], loop: list[DType], outs: Any, where: Any, order: str
    ) -> list[Raw]:
        options: dict[str, Any] = {"signature": tuple(loop), "order": order}
        if outs is not None:
            options["out"] = tuple([zeros(outs[0].shape, dtype) for dtype in loop[len(args) :]])
            options["where"] = True if where is None else where
        results = quietly(ufunc, *args, **options)
        return [asarray(result) for result in (results if ufunc.nout > 1 else [results])]
