"""Finds the schedule for a batch of operations by its signature, which holds no size or value."""

from typing import Any, Final, final

from safearray._backends.protocol import Arrival
from safearray._backends.views import is_array
from safearray._core.defer.launches import Delivery, Launch
from safearray._core.defer.operations import MAP, Deferred, deferred, shape_of
from safearray._core.defer.schedules import plan_schedule
from safearray._ir.dtypes import Shape
from safearray._ir.shapes import are_equal
from safearray._native import Size, unchecked

MOST_CHAINS: Final[Size] = 1024
MOST_CHAINED_OPERATIONS: Final[Size] = 50_000  # in all of them
_RADIX: Final[Size] = 8192  # over twice the most operations, or inputs, in a batch


@final
class Chain:
    """All batches with one signature."""

    launches: list[Launch] | None  # once it is planned
    deliveries: list[Delivery]
    results: Size
    has_occurred: bool
    arrival: Arrival | None  # of the latest kernel that it lacked


_chains: dict[tuple[Any, ...], Chain] = {}
_chained: Size = 0


def forget_chains() -> None:
    global _chained
    _chains.clear()
    _chained = 0


def find_chain(
    batch: list[Deferred], inputs: list[Any], is_fused: bool, waits: bool
) -> Chain | None:
    """Also fills `inputs`. None where the batch should run step by step."""
    global _chained
    links: list[int] = []
    signature = _signature(batch, inputs, links, is_fused, waits)
    chain = unchecked(Chain, _chains.get(signature))
    if chain is None:
        if len(_chains) >= MOST_CHAINS or _chained > MOST_CHAINED_OPERATIONS:
            forget_chains()
        chain = Chain.__new__(Chain)
        chain.launches, chain.arrival, chain.has_occurred = None, None, False
        _chains[signature] = chain
        _chained += len(batch)
    if chain.launches is None:
        if not waits and not chain.has_occurred:
            chain.has_occurred = True
            return None
        schedule = plan_schedule(batch, inputs, links, is_fused, waits)
        chain.deliveries, chain.results = schedule.deliveries, schedule.results
        chain.launches = schedule.launches
    return chain if chain.arrival is None or chain.arrival.is_done else None


def _signature(
    batch: list[Deferred], inputs: list[Any], links: list[int], is_fused: bool, waits: bool
) -> tuple[Any, ...]:
    parts: list[Any] = [is_fused, waits, unchecked(Deferred, batch[0]).backend]
    shapes: list[Shape] = []
    each: Deferred
    for each in batch:
        word: Size = _place_of_shape(each.shape, shapes) * 16 + each.role * 4 + each.selects * 2
        word += each.kind != MAP and each.is_uniform
        for operand in unchecked(list, each.args):
            arg = deferred(operand)
            place: Size = -1 if arg is not None else _place_of_input(operand, inputs)
            links.append(place)
            word = word * _RADIX + (2 * arg.number if arg is not None else 2 * place + 1)
            if arg is None and (each.kind != MAP or each.selects):
                parts.append(_place_of_shape(shape_of(operand), shapes))
        parts.append(each.work)
        parts.append(word)
    if len(shapes) > 1:
        parts += [tuple([extent == 1 for extent in shape]) for shape in shapes]
    return tuple(parts)


def _place_of_shape(shape: Shape, shapes: list[Shape]) -> Size:
    for place in range(len(shapes)):
        if are_equal(shape, unchecked(tuple, shapes[place])):
            return place
    shapes.append(shape)
    return len(shapes) - 1


def _place_of_input(operand: Any, inputs: list[Any]) -> Size:
    """Scalars are never shared, or the signature would depend on their values."""
    for place in range(len(inputs)):
        if inputs[place] is operand and is_array(operand):
            return place
    inputs.append(operand)
    return len(inputs) - 1
