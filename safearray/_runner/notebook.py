"""``%load_ext safearray``: checks every cell, and reports under it."""

import atexit
import sys
from types import ModuleType
from typing import Any

from safearray._runner.options import Options
from safearray._runner.session import Session
from safearray._runner.summary import summarize


class _Extension:
    def __init__(self, shell: Any) -> None:
        self.session, self._variables = Session(Options()), shell.user_ns
        patches = self.session.checks.patches
        shell.events.register("post_run_cell", self._report)
        patches.on_undo(shell.events.unregister, "post_run_cell", self._report)
        atexit.register(self.session.end)
        patches.on_undo(atexit.unregister, self.session.end)
        # Earlier cells may have imported CuPy, and later ones will hold our stand-ins for it.
        self._replace_modules(self.session.checks.mirror_of)
        patches.on_undo(self._replace_modules, lambda module: sys.modules[module.__name__])

    def _replace_modules(self, replacement: Any) -> None:
        for name, value in list(self._variables.items()):
            if type(value) is ModuleType and value.__name__.partition(".")[0] in ("cupy", "cupyx"):
                self._variables[name] = replacement(value)

    def _report(self, outcome: Any) -> None:
        if outcome is not None and outcome.error_in_exec is not None:
            self.session.blame(outcome.error_in_exec)
        findings = self.session.take()
        if any(findings._replace(operations=0)):
            print(summarize(findings).text(), file=sys.stderr)


_loaded: list[_Extension] = []


def load_ipython_extension(shell: Any) -> None:
    """IPython calls this for ``%load_ext safearray``."""
    _loaded.append(_Extension(shell))


def unload_ipython_extension(shell: Any) -> None:
    """IPython calls this for ``%unload_ext safearray``."""
    _loaded.pop().session.end()
