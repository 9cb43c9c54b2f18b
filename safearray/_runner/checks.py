"""Checks one process, whether it began the session or is a child, and writes to its journal."""

import atexit
import contextlib
import functools
import os
import sys
from typing import TYPE_CHECKING

from safearray import _loader
from safearray._runner import options as stored
from safearray._runner.endings import Endings
from safearray._runner.journal import Journal
from safearray._runner.late_imports import forget_hidden_modules, import_late
from safearray._runner.launches import Launches
from safearray._runner.patches import Patches
from safearray._status.owners import count_as_users, module_variable

if TYPE_CHECKING:
    from safearray._runner.host.explainer import Explainer
    from safearray._runner.library import LibraryWatch
    from safearray._runner.origins.lookout import Lookout
    from safearray._runner.stops import Stops

_running: list["Checks"] = []  # one at most


class Checks:
    """One process's checks. NumPy and CuPy are each watched once the program has imported them."""

    def __init__(self, folder: str, is_child: bool) -> None:
        self.options, included = stored.load(folder)
        self.journal, self.patches, self.is_child = Journal(folder), Patches(), False
        self.explainer: Explainer | None = None
        self._lookout: Lookout | None = None
        self._stops: Stops | None = None
        if self.options.strict or self.options.pdb:
            self._stops = import_late("safearray._runner.stops").Stops(self.options)
        self._library: LibraryWatch | None = None
        self._awaited = {"numpy": "NumPy", "cupy": "CuPy"}
        patches = self.patches
        _running.append(self)
        patches.on_undo(_running.clear)
        count_as_users(included)
        patches.on_undo(count_as_users, [])
        patches.set_variable(stored.FOLDER_VARIABLE, folder)
        self.endings = Endings(patches, self.flush)
        Launches(patches, self.journal, folder, self.endings)
        patches.after_import("numpy", self._watch_numpy)
        patches.after_import("safearray._core.storage", self._watch_library)
        patches.after_import("cupy", self._watch_cupy)
        patches.after_import(stored.NUMBAS_DISPATCHER, self._watch_numba)
        if is_child:
            self._become_child()

    def _watch_numpy(self) -> None:
        from safearray._runner.host.watch import Unwatchable, hear_warnings, hook_numpy

        self._awaited.pop("numpy", None)
        try:
            hooked = hook_numpy(self.patches, self.journal, self.options, self._stops)
            self.explainer, self._lookout = hooked
        except Unwatchable as reason:
            self._watch_library()
            self.journal.write("unseen", f"{hear_warnings(self.patches)}, since {reason}")

    def _watch_library(self) -> None:
        """Begin to gather the faults that the library finds in SafeArrays and CuPy arrays."""
        from safearray._runner.library import LibraryWatch

        if self._library is None:
            self._library = LibraryWatch(self.patches, self.journal, self.options, self._stops)
        if self._lookout is not None:
            self._library.leave_numpy_to_hooks(self._lookout)

    def _watch_cupy(self) -> None:
        from safearray._runner.device import cupy_api

        self._awaited.pop("cupy", None)
        cupy, note_unseen = sys.modules["cupy"], functools.partial(self.journal.write, "unseen")
        if cupy is None:  # the program has set it to None to hide CuPy
            return
        if _loader.CORE != "compiled":
            note_unseen(f"CuPy's operations, since safearray's core is {_loader.CORE}")
            return
        with contextlib.suppress(AttributeError):  # this build of CuPy lacks something we use
            if cupy_api.is_known(cupy):
                watch = import_late("safearray._runner.device.watch")
                self._watch_library()
                with self.patches.all_or_none():
                    watch.CupyWatch(
                        self.patches, cupy, functools.cache(note_unseen), self.options.kernels
                    )
                if self._lookout is not None and self._library is not None:
                    self._library.look_on_gpu(self.patches, self._lookout, cupy.ndarray)
                self.endings.flush_at_sigterm()
                return
        version = getattr(cupy, "__version__", "of no version")
        note_unseen(f"CuPy's operations, since safearray does not know CuPy {version}")

    def _watch_numba(self) -> None:
        watch = import_late("safearray._runner.device.numba_watch")
        note_unseen = functools.cache(functools.partial(self.journal.write, "unseen"))
        watch.NumbaWatch(self.patches, self.options.kernels, note_unseen, self.flush)

    def flush(self) -> None:
        """Write all pending findings to the journal. This waits for the GPU."""
        for name, title in list(self._awaited.items()):
            spec = module_variable(name, "__spec__")
            is_loaded = module_variable(name, "ndarray") is not None  # a lazy module may never load
            if is_loaded and not getattr(spec, "_initializing", False):
                del self._awaited[name]
                self.journal.write("unseen", f"{title}'s operations, since an import hook hid it")
        if self._library is not None:
            self._library.flush()
        if self._lookout is not None:
            sys.modules["safearray._runner.origins.events"].note_missed_lines(self._lookout)
            if self.is_child:  # which may end at any time
                self._lookout.note_lost_flags()

    def expect_users_code(self) -> None:
        """Note that a library is about to run a test, a cell or a new process's task."""
        if self._lookout is not None:
            sys.modules["safearray._runner.hooks"].linger()

    def sweep(self) -> None:
        """Search the variables of the ended program for a NaN or an Inf that has no origin yet."""
        if self._lookout is not None:
            self.flush()
            sys.modules["safearray._runner.hooks"].unwatched(self._lookout.sweep_at_end)

    def _become_child(self) -> None:
        self.is_child = True
        if self._stops is not None:
            self._stops.debugs = False  # the terminal belongs to the parent
        atexit.register(self.flush)
        self.patches.on_undo(atexit.unregister, self.flush)
        self.patches.after_import("multiprocessing.reduction", self._flush_at_messages)

    def _flush_at_messages(self) -> None:
        """Flush at each message, since a pool may kill a worker that has sent its result."""
        pickler = sys.modules["multiprocessing.reduction"].ForkingPickler
        dumps = vars(pickler)["dumps"].__func__

        def flushing(cls: type, /, *args: object, **kwargs: object) -> object:
            data = dumps(cls, *args, **kwargs)
            self.flush()
            return data

        self.patches.set(pickler, "dumps", classmethod(flushing))

    def after_fork(self) -> None:
        """Start afresh in a forked child. The parent reports what was found before the fork."""
        self.journal.restart()
        self.endings.after_fork()
        if self._lookout is not None:
            sys.modules["safearray._runner.hooks"].forget_parent()
        self.expect_users_code()
        if self._library is not None:
            self._library.forget()
        if not self.is_child:
            self._become_child()


def running() -> Checks | None:
    return _running[0] if _running else None


def join_parent() -> None:
    """Join the parent's session. `safearray.pth` calls this at startup if its variable is set."""
    folder = os.environ[stored.FOLDER_VARIABLE]
    if not _running and os.access(folder, os.W_OK):
        Checks(folder, is_child=True)
        scripts = [word for word in sys.orig_argv[1:] if word.endswith(".py")]
        forget_hidden_modules(["", *map(os.path.dirname, scripts[:1])])


def _after_fork() -> None:
    for checks in _running:
        checks.after_fork()


if hasattr(os, "register_at_fork"):  # this cannot be undone, so it is done once
    os.register_at_fork(after_in_child=_after_fork)
