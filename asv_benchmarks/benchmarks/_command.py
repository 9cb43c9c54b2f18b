"""Runs a case in this process as the command would."""

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from unittest import mock

from safearray._runner.options import Options
from safearray._runner.session import Session
from safearray._status import owners

from ._case import Case
from ._libraries import CHECKED, CUPY, finish_compiling
from ._meters import Call

LOOP = """
def loop(calls):
    for _ in range(calls):
        result = CALL
    return c if result is None else result
"""


@contextlib.contextmanager
def as_under_the_command() -> Iterator[None]:
    """The lines that hold the clock are no part of the program, and would be new to each check."""
    packages = (*owners.INTERNAL_PACKAGES, __name__.partition(".")[0])
    with mock.patch.object(owners, "INTERNAL_PACKAGES", packages):
        session = Session(Options())
        try:
            yield
        finally:
            session.end()


@dataclass(frozen=True)
class Loop:
    """A call that a program makes again and again. If it gives None, its result is `c`."""

    source: str
    names: Callable[..., dict[str, Any]]  # takes the contestant's name, and the case's inputs

    def __call__(self, contestant: str, inputs: Sequence[Any]) -> Call:
        setting = as_under_the_command if contestant == CHECKED else contextlib.nullcontext
        scope = self.names(contestant, *inputs)
        exec(compile(LOOP.replace("CALL", self.source), "program.py", "exec"), scope)

        def once() -> Any:
            with setting():
                return scope["loop"](1)

        def prepare(calls: int) -> Callable[[], Any]:
            """The setting begins before the clock starts, and ends when the loop is dropped."""
            stack = contextlib.ExitStack()
            stack.enter_context(setting())
            for _ in range(2):  # a new check tapes a call anew, and looks at its line less and less
                scope["loop"](calls)
                finish_compiling()
            loop = functools.partial(scope["loop"], calls)
            weakref.finalize(loop, stack.close)
            return loop

        return Call(once, allocates_result=False, own_loop=prepare)


class LoopCase(Case):
    """Its operation is a `Loop`, which runs on CuPy alone and under the command."""

    def bind(self, device: str, inputs: Sequence[Any]) -> dict[str, Call]:
        return {name: self.operation(name, inputs) for name in (CUPY, CHECKED)}
