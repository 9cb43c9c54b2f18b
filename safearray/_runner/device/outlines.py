"""The kernels for CuPy's statements, by their *outlines*, which hold no size and no value."""

from __future__ import annotations

from functools import partial
from typing import Any, Final, final

from safearray._backends.protocol import Arrival, Backend, MapPlan, NotReady
from safearray._core.plans import Lowered
from safearray._ir.dtypes import DType
from safearray._ir.graph import Mapped, Node
from safearray._native import Size
from safearray._runner.device.arrays import CUPY
from safearray._runner.device.judging import record, view_of
from safearray._runner.device.repeats import Repeater

_MOST_SHARINGS: Final[Size] = 16  # of one outline


@final
class Outline:
    """An elementwise operation, and for each operand the outline that computes it, if any."""

    backend: Backend
    lowered: Lowered
    dtype: DType
    parts: list[Outline | None]
    size: Size  # its operations
    leaves: Size  # its arrays and numbers
    alone: Fusion  # runs the last operation by itself
    _occurrences: Size
    _fusions: dict[object, Fusion]  # by which of the leaves are one array

    def __init__(self, backend: Backend, lowered: Lowered, parts: list[Outline | None]) -> None:
        self.backend, self.lowered, self.dtype, self.parts = backend, lowered, lowered.dtype, parts
        self.size = 1 + sum([part.size for part in parts if part is not None])
        self.leaves = sum([1 if part is None else part.leaves for part in parts])
        self.alone = Fusion(lowered.on(backend), list(range(len(parts))))
        self._occurrences, self._fusions = 0, {}

    def fusion(self, leaves: list[Any], patience: Size) -> Fusion | None:
        """Its kernel. That is asked for only once the outline has occurred `patience` times."""
        if self._occurrences < patience:
            self._occurrences += 1
            return None
        places = _first_places(leaves)
        fusion = self._fusions.get(places)
        if fusion is None and len(self._fusions) < _MOST_SHARINGS:
            fusion = self._fusions[places] = _fuse(self, leaves, places)
        return fusion


@final
class Fusion:
    """One kernel, which takes some of an outline's leaves in an order of its own."""

    _plan: MapPlan
    _reads: list[int]
    _new: Repeater
    _into: Repeater
    _arrival: Arrival | None

    def __init__(self, plan: MapPlan, reads: list[int]) -> None:
        self._plan, self._reads, self._arrival = plan, reads, None
        self._new = Repeater(partial(_run, plan, False), True, False)
        self._into = Repeater(partial(_run, plan, True), True, True)

    def run(self, backend: Backend, leaves: list[Any], target: object) -> object:
        """Compute into `target` or a new array. Returns None if this kernel cannot, or not yet."""
        if self._arrival is not None and not self._arrival.is_done:
            return None
        args = [leaves[place] for place in self._reads]
        try:
            if target is None:
                return self._new.run(backend, tuple(args))
            args.append(target)
            return self._into.run(backend, tuple(args))
        except NotReady as lack:
            self._arrival = lack.args[0]
            return None


def _run(
    plan: MapPlan, has_target: bool, backend: Backend, args: tuple[Any, ...], _: object
) -> object:
    views = [view_of(x, backend) for x in args]
    if [view for view in views if view is None]:
        return None
    outs = [views.pop()] if has_target else None
    made = plan.run(views, outs, None, "C")
    record(made.history)
    return args[-1] if has_target else backend.owning_array(made.result)


def _first_places(leaves: list[Any]) -> tuple[int, ...] | None:
    """For each leaf, the place at which that array first occurs. None if none occurs twice."""
    places: list[int] | None = None
    for place in range(1, len(leaves)):
        leaf = leaves[place]
        for earlier in range(place if type(leaf) is CUPY.ndarray else 0):
            if leaves[earlier] is leaf:
                places = list(range(len(leaves))) if places is None else places
                places[place] = earlier
                break
    return None if places is None else tuple(places)


def _fuse(outline: Outline, leaves: list[Any], places: tuple[int, ...] | None) -> Fusion:
    # Only now, since a program that fuses nothing need not wait for the planner's modules.
    from safearray._ir.stages import plan_stages

    inputs = [Node((), leaf.dtype) for leaf in leaves]
    taken = [inputs[place] for place in places or range(len(inputs))]
    (stage,), _ = plan_stages([_node_of(outline, taken[::-1], [])], [], (), exact=True)
    plan = outline.backend.new_map_plan(stage.work)
    plan.stop_waiting()
    return Fusion(plan, [inputs.index(node) for node in stage.inputs])


def _node_of(outline: Outline, leaves: list[Node], made: list[Node]) -> Node:
    """Build the graph, taking leaves from the end and numbering each operation after its parts."""
    args = [
        leaves.pop() if part is None else _node_of(part, leaves, made) for part in outline.parts
    ]
    program = outline.lowered.program
    made.append(Mapped((), outline.dtype, tuple(args), number=len(made), program=program))
    return made[-1]
