"""A quick way to run the commonest fused function again: one map of its arrays to one result."""

import operator
from collections.abc import Callable
from typing import Any

from safearray._backends.protocol import Backend
from safearray._fuse.execution import Executable
from safearray._ir.dtypes import Raw
from safearray._status.history import CLEAN

# Takes views and scalars. Gives the plan's outcome, or None to decline the call.
Repeat = Callable[[list[Raw], list[Any]], Any]


def repeater(
    executable: Executable, backend: Backend, raws: list[Raw], scalars: list[Any]
) -> Repeat | None:
    """For calls with arrays of the same forms as `raws`, and scalars of the same types."""
    if (only_map := executable.only_map(len(raws))) is None:
        return None
    stage, numbers = only_map
    by_value = [value for value in stage.inputs if value not in numbers]
    positions = numbers | {value: len(raws) + i for i, value in enumerate(by_value)}
    order = [positions[value] for value in stage.inputs]
    pick = operator.itemgetter(*order) if len(order) > 1 else lambda pool: [pool[order[0]]]

    def convert(scalars: list[Any]) -> list[Raw] | None:
        bound = executable.bind(scalars)
        if bound is None or any(history is not CLEAN for history in bound.conversions):
            return None
        return [bound.values[value] for value in by_value]

    if (first := convert(scalars)) is None:
        return None
    run = backend.map_plan(stage.work).run
    latest = scalars, first

    def repeat(raws: list[Raw], scalars: list[Any]) -> Any:
        nonlocal latest
        given, converted = latest
        # By identity, since 0.0 equals -0.0.
        if scalars and not all(map(operator.is_, scalars, given)):
            if (fresh := convert(scalars)) is None:
                return None
            converted = fresh
            latest = scalars, converted
        return run([*pick(raws + converted)], None, None, "K")

    return repeat
