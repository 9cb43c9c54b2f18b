"""What the core asks of a device.

A backend works on *views*. A view has an ndarray's `dtype`, `shape`, `strides`, `ndim`, `size`,
`itemsize` and `flags`, its basic indexing, `reshape` and `transpose`. An operand may also
be a NumPy scalar or a 0-d NumPy array, on any device. `adopt` and `expose` convert from and to the
arrays of the device's own library, `xp`.

A method that computes returns the history of its own faults, and sees no register.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any, Final, TypeVar, final

import numpy as np

from safearray._backends.taping import Taping
from safearray._ir.chain import Chain
from safearray._ir.dtypes import Array, DType, Raw, Shape, View
from safearray._ir.lowering import Update, lower_cast
from safearray._ir.program import Program
from safearray._ir.reduction import Parameters, Reduction
from safearray._ir.rules import Family
from safearray._ir.selection import Selection
from safearray._ir.summary import Summary
from safearray._ir.witness import Witness
from safearray._native import Size, acyclic, pooled
from safearray._status.fault import Kind
from safearray._status.history import History, Page
from safearray._status.origin import Name
from safearray._status.reactions import hear_of

T = TypeVar("T")
_MOST_PLANS = 4096  # a limit, since a program can make any number of fused scatters


@final
@acyclic
@pooled
class Outcome:
    """What a plan made, and the faults of making it."""

    result: View  # the first result, or None if there is none
    others: Sequence[View]
    history: History

    def results(self) -> list[View]:
        return [] if self.result is None else [self.result, *self.others]


def outcome(result: View, history: History) -> Outcome:
    made: Outcome = Outcome.__new__(Outcome)
    made.result, made.others, made.history = result, (), history
    return made


def outcome_of_all(results: list[View], history: History) -> Outcome:
    made = outcome(results[0] if results else None, history)
    if len(results) > 1:
        made.others = results[1:]
    return made


class Arrival:
    """Says whether a kernel that is being compiled in the background is ready."""

    is_done: bool

    def __init__(self) -> None:
        self.is_done = False

    def ask(self) -> None:
        """Have the kernel compiled, if that has been put off."""


class NotReady(Exception):
    """Raised with an `Arrival`, before any write, by a plan that may not wait for its kernel."""


class Plan:
    backend: Backend

    def stop_waiting(self) -> None:
        """From now on, have new kernels compiled in the background, and raise `NotReady`."""


class MapPlan(Plan):
    """Runs an elementwise program on one backend, for operands of any size and layout."""

    def run(self, inputs: list[View], outs: list[View] | None, where: View, order: str) -> Outcome:
        """Compute into `outs`, to whose shape all else broadcasts, or into new arrays in `order`.

        `where` is a mask or None, and needs `outs`. Operands may overlap the outputs.
        """
        raise NotImplementedError

    def fill(self, target: View, key: object, value: View) -> History:
        """Run on one 0-d input, into the part of `target` that a basic index picks."""
        return self.run([value], [self.backend.part(target, key)], None, "K").history


class ReducePlan(Plan):
    """Runs a reduction on one backend, for operands of any size and layout."""

    def run(self, inputs: list[View], axes: Shape, parameters: Parameters) -> Outcome:
        """Reduce over `axes`, which are sorted and non-negative, and which the result lacks."""
        raise NotImplementedError


class ProductsPlan:
    """Sums products of some factors of one dtype on a GPU, and judges each sum by its factors."""

    backend: Backend
    dtype: DType

    def run(self, factors: list[View], depth: Size) -> Outcome:
        """Multiply factors of one rank, which broadcast, and sum the last `depth` axes."""
        raise NotImplementedError


@final
class Already:
    """A context manager that does nothing, for a device that is current already."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        pass


ALREADY_CURRENT: Final[Already] = Already()


class Graph:
    """Work that is recorded once, and run many times."""

    def record(self, function: Callable[[], T]) -> T:
        """Call the function, and capture the work that it queues instead of running it."""
        raise NotImplementedError

    def owns(self, page: Page) -> bool:
        """Whether the page holds slots of this graph's recorded operations."""
        raise NotImplementedError

    def replay(self, history_of_inputs: Callable[[int], History]) -> dict[Page, History]:
        """Launch the graph. Returns, for each page that it owns, the history of this run."""
        raise NotImplementedError


class Recording:
    """Keeps the faults of what we launch while a program captures a graph by itself."""

    def end(self) -> None:
        """Finish when the capture ends, whether or not it gave a graph."""
        raise NotImplementedError

    def collect(self, stream: Any) -> History:
        """Return the history of the graph's launches since the last call, using that stream."""
        raise NotImplementedError


class Tape:
    """A call's allocations and launches, to be repeated for operands that lie elsewhere."""

    scalars: list[Any]  # the scalar operands of its last launch, which each run replaces

    def run(self, pointers: list[Any], scalars: list[Any] | None) -> History | None:
        """Repeat the call, or return None if that is not possible now.

        `pointers` has the operands' memory, and each new allocation is appended to it.
        """
        raise NotImplementedError


class Backend:
    name: str
    xp: ModuleType
    on_host: bool  # NumPy can read its memory, and reading never waits
    _plans: dict[object, Any]

    def __init__(self, name: str, xp: ModuleType, on_host: bool) -> None:
        self.name, self.xp, self.on_host, self._plans = name, xp, on_host, {}

    def current(self) -> AbstractContextManager[object]:
        """A context in which `xp` works on this device."""
        raise NotImplementedError

    def stream(self) -> Any:
        """Return the stream on which work would be queued now, or None on the host."""
        return None

    def back_on(self, stream: Any) -> AbstractContextManager[object]:
        """A context that queues work on an earlier `stream()`, for which the current one waits."""
        return ALREADY_CURRENT

    def new_graph(self) -> Graph:
        """On a GPU: make an empty graph to record into."""
        raise NotImplementedError

    def follow_capture(self, stream: Any) -> Recording:
        """On a GPU: follow a capture that the program is about to begin on that stream."""
        raise NotImplementedError

    def use_stand_ins(self, wanted: bool) -> None:
        """On a GPU: whether to run a slower kernel while the best one is being compiled."""

    def can_launch(self) -> bool:
        """Whether we may launch now, which we may not during a capture that we do not follow."""
        return True

    def is_recording(self) -> bool:
        return False

    def tape(self, taping: Taping, operands: list[View]) -> Tape | None:
        """Make a tape of a finished call, or return None if it did what a tape cannot repeat."""
        return None

    def owning_array(self, view: View) -> Raw:
        """Turn a result that nothing else refers to into a C-order array that owns its memory."""
        raise NotImplementedError

    def any_fault(self, history: History, kinds: Kind) -> View:
        """Return a 0-d boolean on the device: whether the history has a fault of those kinds."""
        return np.bool(hear_of(history.read(), kinds))

    # Memory.

    def adopt(self, array: Raw) -> View:
        """A view of one of the library's arrays. A view or a host operand stays as it is."""
        raise NotImplementedError

    def expose(self, view: View) -> Raw:
        """The library's array over a view's memory."""
        raise NotImplementedError

    def addressable(self, view: View) -> View:
        """Turn a result, which may be a NumPy scalar, into a view that can be written to."""
        return view

    def from_host(self, array: Array) -> Raw:
        raise NotImplementedError

    def to_host(self, array: Raw | View) -> Raw:
        raise NotImplementedError

    def empty(self, shape: Any, dtype: DType, order: Any) -> View:
        """Allocate. This and `zeros` take `shape` and `order` in any form that NumPy does."""
        raise NotImplementedError

    def zeros(self, shape: Any, dtype: DType, order: Any) -> View:
        raise NotImplementedError

    def copy_plan(self, dtype: DType) -> MapPlan:
        plan: MapPlan = self._plans.get(dtype) or self.remember(
            dtype, self.map_plan(lower_cast(dtype, dtype))
        )
        return plan

    def copy(self, view: View, order: str) -> View:
        return self.copy_plan(view.dtype).run([view], None, None, order).result

    def copy_apart(self, view: View) -> View:
        """On a GPU: copy a forward vector into memory that the program's pool does not count."""
        raise NotImplementedError

    def part(self, view: View, key: object) -> View:
        """The view that a basic index picks, even if that is one element."""
        return view[key]

    def element(self, view: View, key: object) -> View:
        """On the host: a copy of the element that some integers pick."""
        raise NotImplementedError

    def flat(self, view: View, order: str) -> View:
        """As `numpy.ravel`."""
        raise NotImplementedError

    def strided(self, view: View, shape: Shape, strides: Shape) -> View:
        """A view from the same first element, which must reach no others than `view` does."""
        raise NotImplementedError

    def join(self, views: list[View], axis: int | None) -> View:
        """As `numpy.concatenate`."""
        raise NotImplementedError

    def is_view(self, result: Raw | View, source: Raw | View) -> bool:
        """Whether `result`, which some function made from `source`, is a view and not a copy."""
        raise NotImplementedError

    def overlaps(self, a: Raw | View, b: Raw | View) -> bool:
        raise NotImplementedError

    # Plans, which are made once for each program.

    def new_map_plan(self, program: Program) -> MapPlan:
        raise NotImplementedError

    def new_reduce_plan(self, reduction: Reduction) -> ReducePlan:
        raise NotImplementedError

    def products_plan(self, name: str, dtype: DType, count: int, conjugate: bool) -> ProductsPlan:
        """On a GPU: plan a sum of products. The host calls NumPy's own functions instead."""
        raise NotImplementedError

    def remember(self, key: object, plan: T) -> T:
        if len(self._plans) >= _MOST_PLANS:
            self._plans.clear()
        self._plans[key] = plan
        return plan

    def map_plan(self, program: Program) -> MapPlan:
        plan: MapPlan = self._plans.get(program) or self.remember(
            program, self.new_map_plan(program)
        )
        return plan

    def reduce_plan(self, reduction: Reduction) -> ReducePlan:
        plan: ReducePlan = self._plans.get(reduction) or self.remember(
            reduction, self.new_reduce_plan(reduction)
        )
        return plan

    # The same plans, for callers that hold the library's arrays and want those back.

    def elementwise(
        self,
        program: Program,
        inputs: Sequence[Raw],
        outs: Sequence[Raw] | None = None,
        where: Raw | None = None,
        order: str = "K",
    ) -> tuple[Sequence[Raw], History]:
        targets = None if outs is None else self.adopt_all(outs)
        mask = None if where is None else self.adopt(where)
        made = self.map_plan(program).run(self.adopt_all(inputs), targets, mask, order)
        return outs or [self.expose(result) for result in made.results()], made.history

    def reduce(
        self, reduction: Reduction, inputs: Sequence[Raw], axes: Shape, parameters: Parameters
    ) -> tuple[Raw, History]:
        made = self.reduce_plan(reduction).run(self.adopt_all(inputs), axes, parameters)
        return self.expose(made.result), made.history

    def adopt_all(self, arrays: Sequence[Raw]) -> list[View]:
        return [self.adopt(array) for array in arrays]

    # Index arrays.

    def gather(self, selection: Selection, op: Name) -> Outcome:
        raise NotImplementedError

    def scatter(self, update: Update, selection: Selection, values: list[View]) -> History:
        raise NotImplementedError

    def check_bounds(self, selection: Selection, op: Name) -> History:
        """Return the faults of the indices alone, with nothing read or written."""
        raise NotImplementedError

    def nonzero(self, mask: View) -> tuple[View, ...]:
        """Return the positions of a mask, which may be on the host. A GPU waits for their count."""
        raise NotImplementedError

    def argwhere(self, mask: View) -> View:
        """On a GPU, return the positions of `nonzero` as the columns of one new array."""
        raise NotImplementedError

    # Along one axis.

    def accumulate(
        self, reduction: Reduction, data: View, axis: int, parameters: Parameters
    ) -> Outcome:
        raise NotImplementedError

    def reduceat(
        self, reduction: Reduction, data: View, indices: View, axis: int, parameters: Parameters
    ) -> Outcome:
        raise NotImplementedError

    def chain(
        self, chain: Chain, operands: list[View], axis: int | None, indices: View | None
    ) -> Outcome:
        """Run an ordered reduction, over segments if there are `indices`.

        With no `axis`, each element is a line of its own.
        """
        raise NotImplementedError

    def slide(
        self, sums: Reduction, values: View, taps: View, overhang: tuple[int, int]
    ) -> Outcome:
        """On a GPU: sums of products of the taps with each window, which may overhang each end."""
        raise NotImplementedError

    def summarize(self, data: View) -> Summary:
        raise NotImplementedError

    # What a library has computed.

    def may_be_faulty(self, result: View) -> bool:
        """A quick test: False means that the result is finite, and so needs no witnesses."""
        raise NotImplementedError

    def judge(self, result: View, witnesses: list[Witness], family: Family, op: str) -> History:
        """Return the faults of a result for which `may_be_faulty` is true."""
        raise NotImplementedError

    # Other libraries' functions, unchecked, on the library's arrays.

    def special_function(self, name: str, on_host: Callable[..., Any]) -> Callable[..., Any]:
        """This device's version of a function of `scipy.special`."""
        raise NotImplementedError

    def planning(self) -> AbstractContextManager[object]:
        """On a GPU: a context in which cuFFT may make plans. A capture does not record it."""
        raise NotImplementedError

    def transform_rows(self, rows: View, length: int, dtype: DType, forward: bool) -> View:
        """On the current GPU: Fourier transforms of that length along the last axis, unscaled.

        A real `dtype` for the result, or real rows, make the other side half a spectrum.
        """
        raise NotImplementedError

    def solve_in_place(self, a: Raw, b: Raw) -> None:
        """On a GPU, in Fortran order: `a` becomes its LU factors, and `b` the solution."""
        raise NotImplementedError

    def call_foreign(
        self,
        ufunc: np.ufunc,
        args: list[Raw],
        loop: list[DType],
        outs: Sequence[Raw] | None,
        where: Raw | None,
        order: str,
    ) -> list[Raw]:
        """Call another library's ufunc, and return new results in the dtypes of `loop`.

        With `outs`, the results have their shape, and are 0 where the mask is false.
        """
        raise NotImplementedError
