"""What some deferred operations compute, for the planner. Nodes compare by identity."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from safearray._ir.dtypes import DType, Shape
from safearray._ir.lowering import Update
from safearray._ir.program import Program
from safearray._ir.reduction import Reduction


@dataclass(eq=False)
class Node:
    """By itself, an array or a scalar that is there already.

    Shapes are those of one occurrence. A plan may depend only on which are equal, and on where
    they have a 1.
    """

    shape: Shape
    dtype: DType
    args: tuple[Node, ...] = ()
    number: int | None = field(default=None, kw_only=True)  # of its operation, unless it is ours


@dataclass(eq=False, kw_only=True)
class Mapped(Node):
    """An elementwise operation, as the program that runs it eagerly."""

    program: Program
    selects: bool = False  # its arguments are a condition and two branches


@dataclass(eq=False, kw_only=True)
class Reduced(Node):
    """Its arguments are the value, and the mask if there is one."""

    reduction: Reduction
    axes: Shape = ()  # where it has no operation to give them
    reads_memory: bool = False  # its arguments must be stored, and not computed on the way


@dataclass(eq=False, kw_only=True)
class Scattered(Node):
    """A `ufunc.at` of the one argument. Its shape is the selection's."""

    update: Update


def walk(nodes: Iterable[Node], enters: Callable[[Node], bool] = bool) -> Iterator[Node]:
    """Some nodes and those behind them, each after its arguments. Only some are looked into."""
    seen: set[Node] = set()
    stack = [(node, False) for node in reversed(list(nodes))]
    while stack:
        node, is_ready = stack.pop()
        if is_ready:
            yield node
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            if enters(node):
                stack += [(arg, False) for arg in reversed(node.args)]
