"""Operations written as source, for calls so short that a function around them would show."""

import ast
import functools
import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

FILENAME = "<statement>"
LOOP = """def loop(_rounds, {parameters}):
    for {varying} in _rounds:
        {source}
"""


def names_in(source: str) -> set[str]:
    return {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}


@functools.cache
def functions_in(source: str) -> frozenset[str]:
    """The library's functions that a statement calls, such as "linalg.norm"."""
    calls = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call))
    names = (ast.unparse(call.func) for call in calls)
    return frozenset(name[3:] for name in names if re.fullmatch(r"np(\.\w+)+", name))


def look_up(xp: Any, name: str) -> Any:
    """The function with a dotted name, or None if the library lacks it."""
    return functools.reduce(lambda parent, part: getattr(parent, part, None), name.split("."), xp)


@dataclass(frozen=True)
class Statement:
    """One line of Python, in which `np` is the library's namespace.

    Attributes
    ----------
    source
        The line. Its result is its value or, if it has none, the first input.
    inputs
        The names of the case's inputs, in order.
    constants
        Other names that it may use.
    derived
        Expressions for further names, which each library works out before it is timed.
    essence
        What to verify in place of `result`, where several results are right. It is not timed.
    """

    source: str
    inputs: Sequence[str]
    constants: Mapping[str, Any] = field(default_factory=dict)
    derived: Mapping[str, str] = field(default_factory=dict)
    essence: str = "result"

    def exists_in(self, xp: Any) -> bool:
        return all(look_up(xp, name) for name in functions_in(self.source))

    def scope(self, xp: Any, *arrays: Any) -> dict[str, Any]:
        scope = {"np": xp, **self.constants, **dict(zip(self.inputs, arrays, strict=True))}
        return scope | {name: eval(source, scope) for name, source in self.derived.items()}

    def run(self, scope: dict[str, Any]) -> Any:
        mode = "eval" if isinstance(ast.parse(self.source).body[0], ast.Expr) else "exec"
        value = eval(compile(self.source, FILENAME, mode), scope)
        return scope[self.inputs[0]] if value is None else value

    def __call__(self, xp: Any, *arrays: Any) -> Any:
        scope = self.scope(xp, *arrays)
        return eval(self.essence, scope | {"result": self.run(scope)})

    def compiled(self, scope: dict[str, Any], varying: str) -> Callable[[Iterable[Any]], None]:
        """A loop like timeit's. Each library needs its own, as Python adapts code to its types."""
        variables = {name: scope[name] for name in (*self.inputs, *self.derived)}
        text = LOOP.format(parameters=", ".join(variables), varying=varying, source=self.source)
        exec(compile(text, FILENAME, "exec"), scope)
        return functools.partial(scope["loop"], **variables)

    def own_loop(self, xp: Any, *arrays: Any) -> Callable[[int], Callable[[], None]]:
        loop = self.compiled(self.scope(xp, *arrays), "_")
        return lambda calls: functools.partial(loop, itertools.repeat(None, calls))
