"""Begins to watch NumPy: by hooks if it can, and otherwise by listening for its warnings."""

import functools
import os
import sys
from typing import TYPE_CHECKING

import numpy as np

from safearray import _loader
from safearray._runner.findings import Stopper
from safearray._runner.host import settings
from safearray._runner.journal import Journal
from safearray._runner.options import Options
from safearray._runner.patches import Patches
from safearray._status.fault import Kind

if TYPE_CHECKING:
    from safearray._runner.host.explainer import Explainer
    from safearray._runner.origins.lookout import Lookout


class Unwatchable(Exception):
    """NumPy cannot be hooked. The message is a clause that follows "since" in the report."""


def hook_numpy(
    patches: Patches, journal: Journal, options: Options, stops: Stopper | None
) -> tuple["Explainer", "Lookout"]:
    try:
        from safearray._runner import hooks
    except ImportError:
        raise Unwatchable(f"safearray's core is {_loader.CORE}") from None
    from safearray._runner.host import callers, table
    from safearray._runner.host.explainer import Explainer
    from safearray._runner.origins.events import follow_statements
    from safearray._runner.origins.lookout import Lookout
    from safearray._runner.origins.recorder import Recorder

    unknown = Unwatchable(f"safearray does not know NumPy {np.__version__}")
    if not np.__version__.startswith("2.") or not settings.are_known() or "t" in sys.abiflags:
        raise unknown
    lookout = Lookout(functools.partial(Recorder, journal, options.ignored, stops))
    explainer = Explainer(lookout)
    note_library = functools.partial(callers.note_library_call, journal)
    is_detecting = bool(options.detected) or os.environ.get("SAFEARRAY_DETECT", "0") not in "0"
    modes = is_detecting, Kind.WRAPAROUND not in options.ignored | options.detected
    try:
        traits, errstate = table.traits_of_functions(), settings.variable()
        role_of = functools.lru_cache(callers.role_of)  # it is asked about each function that runs
        hooks.start(explainer.explain, role_of, note_library, traits, errstate, *modes)
        table.watch_all()
    except (AttributeError, ImportError, LookupError, RuntimeError):
        hooks.stop()
        raise unknown from None

    def restart(counters: memoryview) -> None:
        hooks.count_in(counters)
        lookout.recorder.restart()

    patches.on_undo(hooks.stop)
    restart(journal.counters)
    patches.set(journal, "on_restart", restart)
    settings.mark_changes(patches)
    follow_statements(patches, lookout)
    return explainer, lookout


def hear_warnings(patches: Patches) -> str:
    """Fall back on NumPy's warnings. Returns the report's words for what goes unseen."""
    if not settings.are_known():
        return "NumPy's operations"
    settings.listen_unseen(patches)
    return "NumPy's operations, apart from what it warns of"
