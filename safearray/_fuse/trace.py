"""Collects the graph of one run of a function, and what later calls must supply to it."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from safearray._core.resolve import lower
from safearray._fuse.graph import Mapped, Node, Place, Scattered, Value, walk
from safearray._fuse.scalars import Scalar, Tape, concrete
from safearray._ir.dtypes import DType, Shape, native
from safearray._ir.program import Program
from safearray._ir.table import Op
from safearray._status.callsite import find_site, locate
from safearray._status.history import CLEAN
from safearray._status.policy import current_policy
from safearray._status.settings import Settings, settings_of

MOST_STEPS = 1000

ACTIVE: ContextVar["Trace | None"] = ContextVar("safearray_trace", default=None)


def refusal(problem: str, remedy: str, error: type[Exception] = TypeError) -> Exception:
    filename, lineno = locate(find_site())
    return error(f"fuse cannot trace {filename}:{lineno}: {problem}; {remedy}")


class ArrayUse(NamedTuple):
    """An array that a call supplies, by its number, after some changes of view."""

    value: Value
    number: int
    views: tuple[Callable[[Any], Any], ...] = ()
    inherits: bool = True


class ScalarUse(NamedTuple):
    """The scalar operands of one operation, which `convert` prepares as an eager call would.

    It takes the operands and gives the program, the converted operands and any fault's history.
    """

    convert: Callable[[list[Any]], Any]
    operands: tuple[Any, ...]
    program: Program
    values: tuple[tuple[int, Value], ...]  # by position among the converted operands
    place: Place


class _StandIn(NamedTuple):
    """All that lowering asks of an array."""

    dtype: DType


class Trace:
    def __init__(self, array_count: int, tape: Tape) -> None:
        self.array_count = array_count
        self.tape = tape
        self.arrays: list[ArrayUse] = []
        self.captured: list[Any] = []  # arrays that are not arguments; numbered after those
        self.scalars: list[ScalarUse] = []
        self.constants: dict[tuple[DType, bytes], tuple[Value, Any]] = {}
        self.scatters: list[Scattered] = []
        self.reads_shapes = False
        # For each array, the last step that read it and the first that wrote it.
        self.last_read: dict[int, int] = {}
        self.first_write: dict[int, int] = {}
        self.steps = 0
        self.function = ""  # the composed function that is being traced
        self.own_settings: set[Settings] = set()  # of the function's own `with` blocks
        self._policy = current_policy()

    def next_place(self) -> Place:
        self.steps += 1
        if self.steps > MOST_STEPS:
            problem = f"a fused function may have at most {MOST_STEPS} steps"
            raise refusal(problem, "split it into several", ValueError)
        return Place(find_site(), self.steps, self.function, self._settings())

    def _settings(self) -> Settings | None:
        """None where a step follows the caller's, whatever those are at each call."""
        policy, callers = current_policy(), self._policy
        if policy.outer is callers.outer and policy.errstate is callers.errstate:
            return None
        settings = settings_of(policy)
        if policy.watchers != callers.watchers:
            raise refusal("it opens a watch", "put the watch around the call")
        self.own_settings.add(settings)
        return settings

    def add_array(
        self, dtype: DType, shape: Shape, number: int, views: tuple[Any, ...] = ()
    ) -> Value:
        (value,) = Node(shape).giving(native(dtype))
        self.arrays.append(ArrayUse(value, number, views))
        return value

    def call(self, op: Op, operands: Sequence[Any], *options: Any) -> list[Value]:
        """Add a ufunc's step. Operands are values and scalars; options are those of `lower`."""

        def convert(raws: list[Any]) -> Any:
            lowered, history = lower(op, raws, *options)
            return lowered.program, raws, history

        return self.map(convert, operands)

    def map(self, convert: Callable[[list[Any]], Any], operands: Sequence[Any]) -> list[Value]:
        place = self.next_place()
        described = tuple(_StandIn(x.dtype) if type(x) is Value else x for x in operands)
        program, raws, history = convert([concrete(x) for x in described])
        varies = history is not CLEAN or any(type(x) is Scalar for x in operands)
        args, converted = [], []
        for position, raw in enumerate(raws):
            if type(raw) is _StandIn:
                args.append(operands[position])
            elif varies:
                args += Node(()).giving(raw.dtype)
                converted.append((position, args[-1]))
            else:
                args.append(self.constant(raw))
        if varies:
            self.scalars.append(ScalarUse(convert, described, program, tuple(converted), place))
        return self.apply(program, args, place)

    def apply(self, program: Program, args: Sequence[Value], place: Place | None) -> list[Value]:
        shapes = [arg.shape for arg in args]
        try:
            shape = np.broadcast_shapes(*shapes)
        except ValueError:
            problem = f"operands could not be broadcast together with shapes {shapes}"
            raise refusal(problem, "pass arrays whose shapes fit", ValueError) from None
        node = Mapped(shape, tuple(args), program=program, place=place)
        return node.giving(*program.output_dtypes)

    def shape_of(self, value: Value) -> list[Value]:
        """Values that broadcast to the shape of `value`, and bring none of its history."""
        nodes = [node for node in walk([value], (Mapped,)) if not isinstance(node, Mapped)]
        uses = {use.value.node: use for use in self.arrays}
        lenders = []
        for node in nodes:
            if node in uses:
                lenders += Node(node.shape).giving(node.results[0].dtype)
                self.arrays.append(uses[node]._replace(value=lenders[-1], inherits=False))
            elif node.shape:
                raise refusal("it takes the shape of a reduction's result", "use a scalar instead")
        return lenders

    def constant(self, scalar: Any) -> Value:
        key = scalar.dtype, scalar.tobytes()
        if key not in self.constants:
            self.constants[key] = Node(()).giving(scalar.dtype)[0], scalar
        return self.constants[key][0]
