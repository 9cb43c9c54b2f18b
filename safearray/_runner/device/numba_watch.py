"""Has numba.cuda's kernels checked under the command, in a program that may not use CuPy at all."""

import contextlib
import ctypes
import sys
from collections.abc import Callable
from types import ModuleType

from safearray._core import devices
from safearray._runner.device.arrays import CUPY
from safearray._runner.kernel_checks import rewrite_numbas_kernels
from safearray._runner.late_imports import import_late
from safearray._runner.options import NUMBAS_DISPATCHER
from safearray._runner.patches import Patches


class NumbaWatch:
    """`flush` must wait for the GPU, and write down all that has been found."""

    def __init__(
        self,
        patches: Patches,
        mode: str,
        note_unseen: Callable[[str], None],
        flush: Callable[[], None],
    ) -> None:
        self._note_unseen, self._flush, self._refusal = note_unseen, flush, ""
        if mode != "off":
            rewrite_numbas_kernels(patches, mode, note_unseen, self._load_cupy)
        with contextlib.suppress(AttributeError):
            device = sys.modules[NUMBAS_DISPATCHER].driver.Device
            real = device.reset
            patches.set(device, "reset", lambda gpu: self._reset(real, gpu))

    def _load_cupy(self) -> ModuleType | None:
        """Our slots are CuPy's memory. Its import sets off the checks of its own."""
        cupy = sys.modules.get("cupy")
        if cupy is None and not self._refusal:
            try:
                cupy = import_late("cupy")
            except ImportError:
                self._refusal = "that needs CuPy; install safearray's cuda12 or cuda13 extra"
        if self._refusal:
            self._note_unseen(f"numba.cuda's kernels, since {self._refusal}")
        return None if self._refusal else cupy

    def _reset(self, real: Callable[[object], None], gpu: object) -> None:
        """`numba.cuda.close` destroys all that the process has on a GPU, and so our slots too."""
        backends = devices.gpus.opened()
        if backends and not self._refusal:
            self._flush()
            self._refusal = "the program has reset the GPU"
            CUPY.stop_using()
            cupy = backends[0].xp
            pools = cupy.get_default_memory_pool(), cupy.get_default_pinned_memory_pool()
            # Freeing any of it, even at exit, would hand the driver a stale address.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object((backends, pools)))
        real(gpu)
