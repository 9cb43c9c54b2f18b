"""``%load_ext safearray``: checks every cell, and reports under it."""

import sys
from typing import Any

from safearray._runner.children import Family
from safearray._runner.mirrors import mirror_of
from safearray._runner.session import Options
from safearray._runner.summary import summarize
from safearray._status.events import listen


class _Extension:
    def __init__(self, shell: Any) -> None:
        self.family = Family(Options())
        self.events = {"pre_run_cell": self._begin, "post_run_cell": self._report}
        # Modules that earlier cells have imported, each with its mirror.
        pairs = {name: (value, mirror_of(value)) for name, value in shell.user_ns.items()}
        shell.user_ns.update({name: new for name, (old, new) in pairs.items() if new is not old})

    def _begin(self, *_: Any) -> None:
        listen()  # a kernel may give each cell a context of its own

    def _report(self, *_: Any) -> None:
        summary = summarize(self.family.take())
        if summary.findings.faults or summary.findings.exits:
            print(summary.text(), file=sys.stderr)


_loaded: list[_Extension] = []


def load_ipython_extension(shell: Any) -> None:
    """IPython calls this for ``%load_ext safearray``."""
    _loaded.append(_Extension(shell))
    for event, handler in _loaded[-1].events.items():
        shell.events.register(event, handler)


def unload_ipython_extension(shell: Any) -> None:
    """IPython calls this for ``%unload_ext safearray``."""
    extension = _loaded.pop()
    for event, handler in extension.events.items():
        shell.events.unregister(event, handler)
    extension.family.end()
    for name, value in list(shell.user_ns.items()):
        real = sys.modules.get(value.__name__) if type(value) is type(sys) else None
        if real is not None and mirror_of(real) is value:
            shell.user_ns[name] = real
