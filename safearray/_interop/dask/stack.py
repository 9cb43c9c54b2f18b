"""What Dask is doing, read from the call stack, since it tells the code that it runs nothing.

Every private name of Dask's is here. tests/interop/test_dask*.py fail if one changes.
"""

import operator
import sys
from types import ModuleType

from safearray._native import frame_back, frame_code, running_frame
from safearray._status.callsite import calling_frame, module_of
from safearray._status.schedulers import Chunk

# Dask finds a result's dtype and array type by running the code on zeros and on empty arrays.
INFERENCE = frozenset({"apply_infer_dtype", "compute_meta", "meta_from_array", "partial_reduce"})
_modules: dict[str, ModuleType] = sys.modules


def dask_is_inferring() -> bool:
    frame = running_frame() if "dask" in _modules else None
    while frame is not None:
        if frame_code(frame).co_name in INFERENCE and module_of(frame).startswith("dask.array."):
            return True
        frame = frame_back(frame)
    return False


def running_chunk() -> Chunk | None:
    """Return the index of the chunk that this thread is computing, if any.

    A worker's own record of its task will not do: that names only the last of many fused tasks.
    """
    task = getattr(_modules.get("dask._task_spec"), "Task", None)
    if task is None:
        return None
    call, frame = task.__call__.__code__, running_frame()
    while frame is not None:
        chunk = _chunk_in(frame.f_locals["self"].key) if frame_code(frame) is call else None
        if chunk is not None:
            return chunk
        frame = frame_back(frame)
    return None


def is_cutting_shards() -> bool:
    """Whether our caller is where peer-to-peer rechunking cuts a chunk up, to send the pieces."""
    frame = calling_frame()
    is_named: bool = frame is not None and frame.f_code.co_name == "_shard_partition"
    return is_named and module_of(frame).startswith("distributed.")


def _chunk_in(key: object) -> Chunk | None:
    """Return the chunk's index from a task's key, which is an array's name and then that index."""
    try:
        return tuple([operator.index(part) for part in key[1:]]) if isinstance(key, tuple) else None
    except TypeError:
        return None
