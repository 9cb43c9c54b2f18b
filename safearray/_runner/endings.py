"""Keeps what a process has found when it ends at once: by `os._exit`, or by SIGTERM."""

import contextlib
import functools
import importlib
import os
import signal
from collections.abc import Callable, Sequence
from typing import NoReturn

from safearray._runner.options import FOLDER_VARIABLE
from safearray._runner.patches import Patches

# The public functions of `signal` call this module's, even if they were imported before our patch.
_signal = importlib.import_module("_signal")


class Endings:
    def __init__(self, patches: Patches, flush: Callable[[], None]) -> None:
        self._patches, self._flush = patches, flush
        # In the command's own process. It is told whether the program failed, and gives a status.
        self._report: Callable[[bool], int] | None = None
        self._catch_sigterm: Callable[[], object] | None = None
        self._set_handler, self._get_handler = _signal.signal, _signal.getsignal
        self._resume: Callable[[], None] = lambda: None
        patches.wrap(os, "_exit", self._exit)

    def finish(self, has_failed: bool) -> int:
        """The process is about to end. Gives the exit status that the report calls for."""
        self._flush()
        report, self._report = self._report, None
        return 0 if report is None else report(has_failed)

    def _exit(self, real: Callable[[int], NoReturn], status: int) -> NoReturn:
        try:
            status = self.finish(bool(status)) * (not status) or status
        finally:
            real(status)

    def replace_process(self, execute: Callable[[], None]) -> None:
        """Report before an `exec`, and carry on if that fails."""
        report = self._report
        self.finish(True)
        try:
            execute()
        finally:
            self._report = report
            if report is not None:
                self._resume()

    def report_at_any_end(
        self, report: Callable[[bool], int], resume: Callable[[], None], command: Sequence[str]
    ) -> None:
        """`command` starts a process that makes the same report from the journals."""
        self._report, self._resume = report, resume
        try:
            from safearray._runner import hooks
        except ImportError:
            self.flush_at_sigterm()
            return
        variables = [f"{k}={v}" for k, v in os.environ.items() if k != FOLDER_VARIABLE]
        words, settings = (tuple(map(os.fsencode, each)) for each in (command, variables))
        self._patches.on_undo(hooks.leave_sigterm)
        self._keep_catching(functools.partial(hooks.report_on_sigterm, words, settings))

    def flush_at_sigterm(self) -> None:
        """Use a handler of Python's, which can wait for a GPU, but runs only between two steps."""
        self._patches.on_undo(self._remove_handler)
        self._keep_catching(self._install_handler)

    def _keep_catching(self, catch: Callable[[], object]) -> None:
        """The program sees the default in place of our handler, and may set that again."""
        if not self._patches.has_set(_signal, "signal"):
            self._patches.set(_signal, "signal", self._signal)
            self._patches.set(_signal, "getsignal", self._getsignal)
        self._catch_sigterm = catch
        catch()

    def _signal(self, number: int, handler: object) -> object:
        before = self._set_handler(number, handler)
        if number == signal.SIGTERM and self._catch_sigterm is not None:
            self._catch_sigterm()
        return self._disguised(before)

    def _getsignal(self, number: int) -> object:
        return self._disguised(self._get_handler(number))

    def _disguised(self, handler: object) -> object:
        return _signal.SIG_DFL if handler == self._on_sigterm else handler

    def _install_handler(self) -> None:
        self._replace_handler(_signal.SIG_DFL, self._on_sigterm)

    def _remove_handler(self) -> None:
        self._replace_handler(self._on_sigterm, _signal.SIG_DFL)

    def _replace_handler(self, old: object, new: object) -> None:
        if self._get_handler(signal.SIGTERM) == old:
            with contextlib.suppress(ValueError):  # only the main thread may
                self._set_handler(signal.SIGTERM, new)

    def _on_sigterm(self, number: int, frame: object) -> None:
        try:
            self.finish(True)
        finally:
            self._set_handler(number, _signal.SIG_DFL)
            signal.raise_signal(number)

    def after_fork(self) -> None:
        self._report = self._catch_sigterm = None
        self._remove_handler()

    def will_report(self) -> bool:
        return self._report is not None
