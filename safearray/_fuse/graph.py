"""What a traced function computes. Nodes and values compare by identity."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from safearray._ir.dtypes import DType, Shape
from safearray._ir.program import Program
from safearray._ir.recipes import Recipe
from safearray._ir.table import Op
from safearray._status.callsite import Site
from safearray._status.origin import Name, Traced
from safearray._status.settings import Settings


class Place(NamedTuple):
    """Where in the function an operation stands."""

    site: Site
    order: int
    function: str = ""  # the public name that a composed function records under
    settings: Settings | None = None  # inside a `with` block of the function's own

    def name(self, op: Name) -> Traced:
        """An operand's cast comes before the operation."""
        assert isinstance(op, str)
        return Traced(
            self.function or op, self.site, 2 * self.order + (op != "cast"), self.settings
        )


@dataclass(eq=False)
class Value:
    node: Node
    dtype: DType

    @property
    def shape(self) -> Shape:
        return self.node.shape


@dataclass(eq=False)
class Node:
    """By itself, an array or a scalar that each call supplies. Shapes are those of the trace."""

    shape: Shape
    args: tuple[Value, ...] = ()
    results: list[Value] = field(default_factory=list)

    def giving(self, *dtypes: DType) -> list[Value]:
        self.results = [Value(self, dtype) for dtype in dtypes]
        return self.results


@dataclass(eq=False, kw_only=True)
class Mapped(Node):
    """An elementwise operation, as the program that runs it eagerly."""

    program: Program
    place: Place | None = None  # None if it cannot fault
    selects: bool = False  # its arguments are a boolean condition and two branches


@dataclass(eq=False, kw_only=True)
class Reduced(Node):
    """Its arguments are the value, and the mask if there is one."""

    recipe: Recipe
    place: Place | None = None
    dtype: DType | None = None
    options: dict[str, Any]  # as `run_reduction` takes them


@dataclass(eq=False, kw_only=True)
class Scattered(Node):
    """A `ufunc.at`. Its arguments are the target, the index arrays and any operand."""

    op: Op
    place: Place
    indices: int
    selected: Shape

    @property
    def index_values(self) -> tuple[Value, ...]:
        return self.args[1 : 1 + self.indices]


def walk(values: Iterable[Value], through: tuple[type[Node], ...] = (Node,)) -> Iterator[Node]:
    """The nodes behind some values, each after its arguments. Only some kinds are looked into."""
    seen: set[Node] = set()
    stack = [(value.node, False) for value in reversed(list(values))]
    while stack:
        node, is_ready = stack.pop()
        if is_ready:
            yield node
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            if isinstance(node, through):
                stack += [(arg.node, False) for arg in reversed(node.args)]
