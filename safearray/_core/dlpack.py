"""Shares memory with other libraries through DLPack, which carries no history."""

import ctypes
from typing import Any

import numpy as np

from safearray._core import devices
from safearray._core.casts import copy_of
from safearray._core.creation import adopt
from safearray._core.storage import Tracked, exported

_CUDA, _CUDA_MANAGED = 2, 13
_IS_COPIED = 2
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Versioned(ctypes.Structure):
    """The start of a DLManagedTensorVersioned."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
    )


def capsule(x: Tracked, stream: Any, max_version: Any, dl_device: Any, copy: bool | None) -> Any:
    stays = dl_device in (None, x._raw.__dlpack_device__())
    if stays and x._scalar and copy is None:  # which nothing may change
        copy = True
    is_copied = bool(stays and copy and not x._backend.on_host)  # CuPy copies only to the host
    if is_copied:
        x, copy = copy_of(x), None
    # CuPy makes `stream` wait for the current stream of the current device.
    with x._backend.current():
        made = exported(x).__dlpack__(
            stream=stream, max_version=max_version, dl_device=dl_device, copy=copy
        )
    if is_copied and max_version and max_version[0] >= 1:
        _Versioned.from_address(_pointer_in(made, b"dltensor_versioned")).flags |= _IS_COPIED
    return made


def share(producer: Any) -> Any:
    """A SafeArray on the producer's memory."""
    if isinstance(producer, Tracked):
        return producer
    kind, index = producer.__dlpack_device__()
    xp = devices.gpus.open(index).xp if kind in (_CUDA, _CUDA_MANAGED) else np
    return adopt(xp.from_dlpack(producer))
