"""Checks one process, whether it began the session or is a child, and writes to its journal."""

import atexit
import os
import sys
from typing import TYPE_CHECKING

from safearray._runner import options as stored
from safearray._runner.endings import Endings
from safearray._runner.imports import redirect_cupy
from safearray._runner.journal import Journal
from safearray._runner.late_imports import forget_hidden_modules
from safearray._runner.launches import Launches
from safearray._runner.patches import Patches
from safearray._status.owners import count_as_users

if TYPE_CHECKING:
    from safearray._runner.host.explainer import Explainer
    from safearray._runner.library import LibraryWatch
    from safearray._runner.standins.mirrors import Mirrors

_running: list["Checks"] = []  # one at most


class Checks:
    """It imports neither NumPy nor CuPy, and begins to watch each when the program has done so."""

    def __init__(self, folder: str, is_child: bool) -> None:
        self.options, included = stored.load(folder)
        self.journal, self.patches, self.is_child = Journal(folder), Patches(), False
        self.explainer: Explainer | None = None
        self._library: LibraryWatch | None = None
        self._mirrors: Mirrors | None = None
        self._has_met_numpy = False
        patches = self.patches
        _running.append(self)
        patches.on_undo(_running.clear)
        count_as_users(included)
        patches.on_undo(count_as_users, [])
        patches.set_variable(stored.FOLDER_VARIABLE, folder)
        self.endings = Endings(patches, self.flush)
        Launches(patches, self.journal, folder, self.endings)
        redirect_cupy(patches, self.mirror_of)
        patches.after_import("numpy", self._watch_numpy)
        patches.after_import("safearray._core.storage", self._watch_library)
        if is_child:
            self._become_child()

    def _watch_numpy(self) -> None:
        from safearray._runner.host.watch import Unwatchable, hear_warnings, hook_numpy

        self._has_met_numpy = True
        try:
            self.explainer = hook_numpy(self.patches, self.journal, self.options)
        except Unwatchable as reason:
            self._watch_library()
            self.journal.write("unseen", f"{hear_warnings(self.patches)}, since {reason}")

    def _watch_library(self) -> None:
        """Gather the faults of SafeArrays, which stand in for CuPy's arrays too."""
        from safearray._runner.library import LibraryWatch

        if self._library is None:
            self._library = LibraryWatch(self.patches, self.journal, self.options)
        if self.explainer is not None:
            self._library.leave_numpy_to_hooks()

    def mirror_of(self, module: object) -> object:
        """What the program gets for one of CuPy's modules."""
        if self._mirrors is None:
            from safearray._runner.standins.mirrors import Mirrors

            self._watch_library()
            self._mirrors = Mirrors(self.patches)
            self.endings.flush_at_sigterm()
        return self._mirrors.of(module)

    def flush(self) -> None:
        """Write what is not in the journal yet. It waits for a GPU."""
        if "numpy" in sys.modules and not self._has_met_numpy:
            self.journal.write("unseen", "NumPy's operations, since an import hook hid its import")
            self._watch_numpy()
        if self._library is not None:
            self._library.flush()

    def _become_child(self) -> None:
        self.is_child = True
        atexit.register(self.flush)
        self.patches.on_undo(atexit.unregister, self.flush)
        self.patches.after_import("multiprocessing.reduction", self._flush_at_messages)

    def _flush_at_messages(self) -> None:
        """A pool kills its workers once they have sent their results."""
        pickler = sys.modules["multiprocessing.reduction"].ForkingPickler
        dumps = vars(pickler)["dumps"].__func__

        def flushing(cls: type, /, *args: object, **kwargs: object) -> object:
            data = dumps(cls, *args, **kwargs)
            self.flush()
            return data

        self.patches.set(pickler, "dumps", classmethod(flushing))

    def after_fork(self) -> None:
        """What came before is the parent's to report."""
        self.journal.restart()
        self.endings.after_fork()
        if self._library is not None:
            self._library.forget()
        if not self.is_child:
            self._become_child()


def running() -> Checks | None:
    return _running[0] if _running else None


def join_parent() -> None:
    """`safearray.pth` calls this as Python starts, if a session's variable is set."""
    folder = os.environ[stored.FOLDER_VARIABLE]
    if not _running and os.access(folder, os.W_OK):
        Checks(folder, is_child=True)
        scripts = [word for word in sys.orig_argv[1:] if word.endswith(".py")]
        forget_hidden_modules(["", *map(os.path.dirname, scripts[:1])])


def _after_fork() -> None:
    for checks in _running:
        checks.after_fork()


if hasattr(os, "register_at_fork"):  # which cannot be undone, so it is done once
    os.register_at_fork(after_in_child=_after_fork)
