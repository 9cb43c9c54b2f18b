"""Shares memory with other libraries through DLPack, which carries no history."""

from typing import Any

import numpy as np

from safearray._core import devices
from safearray._core.casts import copy_of
from safearray._core.creation import adopt
from safearray._core.storage import Tracked, exported

_CUDA, _CUDA_MANAGED = 2, 13


def capsule(x: Tracked, stream: Any, max_version: Any, dl_device: Any, copy: bool | None) -> Any:
    stays = dl_device in (None, x._data.__dlpack_device__())
    # CuPy copies only to the host, and nothing may change a scalar.
    if stays and ((copy and not x._backend.on_host) or (x._scalar and copy is None)):
        x, copy = copy_of(x), None
    # CuPy makes `stream` wait for the current stream of the current device.
    with x._backend.current():
        return exported(x).__dlpack__(
            stream=stream, max_version=max_version, dl_device=dl_device, copy=copy
        )


def share(producer: Any) -> Any:
    """A SafeArray on the producer's memory."""
    if isinstance(producer, Tracked):
        return producer
    kind, index = producer.__dlpack_device__()
    xp = devices.gpus.open(index).xp if kind in (_CUDA, _CUDA_MANAGED) else np
    return adopt(xp.from_dlpack(producer))
