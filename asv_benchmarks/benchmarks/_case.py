"""A case is defined once, and measured both by asv and by `asv_benchmarks.compare`."""

import abc
import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import safearray as sa

from ._inputs import Random
from ._libraries import CHECKED, has_gpu, libraries
from ._meters import Best, Call, PoolPeak, Timer, event_seconds
from ._statement import Statement
from ._targets import Ratio, Target

Operation = Callable[..., Any]


class Skipped(NotImplementedError):
    """The peer cannot run a case, so there is nothing to compare. The base tells asv to skip."""


@dataclass(frozen=True)
class Case:
    """One operation on one set of inputs.

    Attributes
    ----------
    name
        The case's row in the table, and its asv parameter.
    inputs
        Draws the plain arrays that all libraries share.
    operation
        Takes a library's namespace and the inputs as its arrays, and returns the result.
        A `Statement` is timed with no call around it.
    targets
        What safearray must achieve.
    spellings
        The operation for peers that write it differently, or None to leave one out.
    rivals
        Further contestants. Each takes the plain inputs and gives the call to time, or None if
        its library is not installed.
    in_place
        Whether the result is the first input.
    faulty
        Whether the result must carry a fault. If not, it must be clean. None allows either.
    rtol
        How far the result may be from a peer's, where that is more than a few roundings.
    initialized
        Whether the result has values to compare, beside its shape and dtype.
    agree
        Replaces the comparison of dtypes and values. It takes NumPy or CuPy, and two of its arrays.
    """

    name: str
    inputs: Callable[[Random], Sequence[Any]]
    operation: Operation
    targets: Sequence[Target]
    _: KW_ONLY
    spellings: Mapping[str, Operation | None] = field(default_factory=dict)
    rivals: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    in_place: bool = False
    faulty: bool | None = False
    rtol: float | None = None
    initialized: bool = True
    agree: Callable[[Any, Any, Any], bool] | None = None

    def make_inputs(self, device: str) -> Sequence[Any]:
        return self.inputs(Random(device))

    def bind(self, device: str, inputs: Sequence[Any]) -> dict[str, Call]:
        calls = {}
        for name, library in libraries(device).items():
            operation = self.spellings.get(name, self.operation)
            if isinstance(operation, Statement) and not operation.exists_in(library.namespace):
                continue
            if operation:
                arguments = library.namespace, *map(library.wrap, inputs)
                loop = operation.own_loop(*arguments) if isinstance(operation, Statement) else None
                calls[name] = Call(
                    functools.partial(operation, *arguments), not self.in_place, loop
                )
        return calls

    def bind_with_rivals(self, device: str, inputs: Sequence[Any]) -> dict[str, Call]:
        rivals = {name: prepare(*inputs) for name, prepare in self.rivals.items()}
        present = {name: Call(call, not self.in_place) for name, call in rivals.items() if call}
        return self.bind(device, inputs) | present


class Suite(abc.ABC):
    """An asv benchmark with one parameter, the case. Subclasses list the cases."""

    device = "cuda"
    meter: Timer | Best | PoolPeak = Timer(event_seconds)
    mean_targets: Sequence[Ratio] = ()  # for the geometric mean over the cases
    part_of: str | None = None  # another area, whose name selects this suite too
    param_names = ("case",)

    @property
    @abc.abstractmethod
    def cases(self) -> Sequence[Case]: ...

    @property
    def area(self) -> str:
        return type(self).__module__.rpartition(".")[2]

    @property
    def params(self) -> list[str]:
        return [case.name for case in self.cases]

    @property
    def unit(self) -> str:
        return self.meter.unit

    def can_run(self) -> bool:
        return self.device == "cpu" or has_gpu()

    def surroundings(self) -> contextlib.AbstractContextManager[None]:
        """What must be running while a case is measured."""
        return contextlib.nullcontext()

    def setup(self, name: str) -> None:
        if not self.can_run():
            raise NotImplementedError("needs a GPU, Dask or NPBench")  # so asv skips it

    def track_cost(self, name: str) -> float:
        # Not a `time_` method: asv's timer knows neither CUDA events nor device memory.
        case = self.cases[self.params.index(name)]
        calls = case.bind(self.device, case.make_inputs(self.device))
        with self.surroundings():
            return self.meter.measure({CHECKED: calls[CHECKED]})[CHECKED]


class OnDefaultDevice:
    """For suites whose cases create arrays, and may make NumPy warn."""

    device: str

    @contextlib.contextmanager
    def surroundings(self) -> Iterator[None]:
        quiet = warnings.catch_warnings(action="ignore", category=RuntimeWarning)
        with sa.default_device(self.device), quiet:
            yield
