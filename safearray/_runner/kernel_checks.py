"""Turns the checks inside users' kernels on and off, for the command and for the library."""

import functools
import sys
import warnings
from collections.abc import Callable
from types import ModuleType

from safearray._backends.kernel_calls import CHECKS, Checker
from safearray._backends.protocol import Backend
from safearray._core.commit import recorded
from safearray._core.devices import (
    backend_named,
    compile_checks_into_kernels,
    compile_checks_into_numbas,
    is_only_gpu,
)
from safearray._interop.opaque_kernels import judge_around
from safearray._runner.options import KERNEL_CHECKS, NUMBAS_DISPATCHER
from safearray._runner.patches import Patches
from safearray._status.callsite import warning_level

_by_library = Patches()


def rewrite_kernels(
    patches: Patches,
    cupy: ModuleType,
    mode: str,
    note_unseen: Callable[[str], None],
    backend: Callable[[], Backend | None],
) -> None:
    """Have CuPy compile checks into kernels. The last two are those of a `Checker`."""
    if patches is not _by_library:
        _by_library.undo()
    compile_checks_into_kernels(cupy, mode, patches.set)
    checker = Checker()
    checker.note_unseen, checker.backend = note_unseen, backend
    checker.record, checker.judge_around = recorded, judge_around
    CHECKS.use(checker)
    patches.on_undo(CHECKS.use, None)


def rewrite_numbas_kernels(
    patches: Patches,
    mode: str,
    note_unseen: Callable[[str], None],
    load_cupy: Callable[[], ModuleType | None],
) -> None:
    """Have numba.cuda, which has been imported, run checked copies of its kernels."""
    if patches is not _by_library:
        _by_library.undo()
    try:
        with patches.all_or_none():
            compile_checks_into_numbas(sys.modules[NUMBAS_DISPATCHER], mode, patches.set, load_cupy)
    except (AttributeError, KeyError):
        note_unseen("the inside of numba.cuda's kernels, since safearray does not know this Numba")


def check_kernels(mode: str = "light") -> None:
    """Check inside the kernels that CuPy or Numba compiles from now on, for you or for a library.

    Their faults go to `watch` and `strict`, and to the outputs of a call that has SafeArrays.
    Under the command this does nothing, unless ``--kernels`` is "off".

    Parameters
    ----------
    mode : {"light", "deep", "off"}
        "light" names a quotient, a root or a math function, and otherwise the line that stored
        the value. "deep" names any arithmetic, and is slower.
    """
    if mode not in KERNEL_CHECKS:
        raise ValueError(f"mode must be one of {', '.join(map(repr, KERNEL_CHECKS))}, not {mode!r}")
    _by_library.undo()
    cupy = None if mode == "off" else backend_named("cuda").xp  # the command begins at its import
    if cupy is not None and CHECKS.checker is None:
        current = functools.partial(backend_named, "cuda")
        backend = functools.cache(current) if is_only_gpu() else current
        rewrite_kernels(_by_library, cupy, mode, _warn, backend)
        begin = functools.partial(rewrite_numbas_kernels, _by_library, mode, _warn, lambda: cupy)
        _by_library.after_import(NUMBAS_DISPATCHER, begin)


def _warn(what: str) -> None:
    warnings.warn(f"safearray does not see {what}", RuntimeWarning, stacklevel=warning_level())
