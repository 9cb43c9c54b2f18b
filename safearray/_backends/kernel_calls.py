"""Tells a kernel's launch that it is to be checked, and its caller whether it was."""

from collections.abc import Callable
from threading import local
from typing import Any, Final, final

from safearray._backends.protocol import Backend
from safearray._native import Size
from safearray._status.history import CLEAN, History, merge

_thread = local()
_listing: Size = 0  # the calls of `call_and_list` that are running, in any thread


@final
class KernelCall:
    """One call of a user's kernel, which may make several launches, or none."""

    backend: Backend
    history: History
    _has_checked: bool
    _has_unchecked: bool

    def __init__(self, backend: Backend) -> None:
        self.backend, self.history = backend, CLEAN
        self._has_checked = self._has_unchecked = False

    def add(self, own: History | None) -> None:
        """Take a launch's history, or None if it ran unchecked."""
        if own is None:
            self._has_unchecked = True
        else:
            self._has_checked, self.history = True, merge(self.history, own)

    def was_checked(self) -> bool:
        return self._has_checked and not self._has_unchecked

    def run(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        state: dict[str, Any] = _thread.__dict__
        outer = state.get("call")
        try:
            state["call"] = self
            return function(*args, **kwargs)
        finally:
            state["call"] = outer


def running_call() -> KernelCall | None:
    state: dict[str, Any] = _thread.__dict__
    call: KernelCall | None = state.get("call")
    return call


@final
class LinearLaunch:
    """A launch that CuPy has made, as ``method(function, size, args, 0, threads)``."""

    method: Callable[..., object]
    function: object
    size: int
    args: list[Any]
    threads: int
    checks_itself: bool


def call_and_list(
    function: Callable[..., Any], args: Any, kwargs: dict[str, Any], launches: list[LinearLaunch]
) -> Any:
    """Call a function, and list the launches that CuPy makes for it on the current stream."""
    global _listing
    state: dict[str, Any] = _thread.__dict__
    outer = state.get("launches")
    _listing += 1
    try:
        state["launches"] = launches
        return function(*args, **kwargs)
    finally:
        state["launches"] = outer
        _listing -= 1


def open_list() -> list[LinearLaunch] | None:
    """The list of a running `call_and_list`."""
    launches: list[LinearLaunch] | None = _thread.__dict__.get("launches") if _listing else None
    return launches


@final
class Checker:
    """What launches need of whoever is checking kernels: the command or the library."""

    note_unseen: Callable[[str], None]
    # For a launch outside any `KernelCall`: its GPU, or None to let it be, and its history's taker.
    backend: Callable[[], Backend | None]
    record: Callable[[History], object]
    # Runs a launch between two looks at its operands, given the kernel's name.
    judge_around: Callable[[Backend, str, list[object], Callable[[], None]], History]


@final
class _Checks:
    checker: Checker | None  # rewritten kernels outlive it, in CuPy's caches

    def use(self, checker: Checker | None) -> None:
        self.checker = checker


CHECKS: Final[_Checks] = _Checks()
CHECKS.use(None)
