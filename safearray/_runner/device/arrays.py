"""Passes CuPy's arrays to the library and back, and tells which of CuPy's calls to check."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, Final, final

from safearray._backends.protocol import Backend
from safearray._core.defer.log import ENDS_STATEMENT
from safearray._core.defer.recorder import recorder_of_thread
from safearray._core.defer.terms import Vocabulary
from safearray._core.devices import backend_named, is_only_gpu
from safearray._core.storage import OPEN, Tracked, new_array, ready
from safearray._ir.as_cupy import PLAIN_DTYPES
from safearray._native import Size, identity, thread_serial, unchecked
from safearray._runner.device.cupy_api import CupyArray, Method, Structs
from safearray._status.activity import activity_of_thread
from safearray._status.callsite import outer_frame
from safearray._status.history import CLEAN

NO_OPTIONS: Final[dict[str, Any]] = {}  # shared by all calls, so it must never be changed
_plain_dtypes: dict[object, None] = dict.fromkeys(PLAIN_DTYPES)
# The ids of the frames that are in a call of one of CuPy's functions. What CuPy computes for such
# a frame is an intermediate value, and only the function's result is judged.
_enclosing: dict[int, None] = {}


class Temporary:
    """A result that has yet to be computed, on its way to the next operation of its statement.

    It exists only where the bytecode shows that the operation is ours, so no program can hold one.
    """

    __weakref__: object
    result: object  # the array, once it has been computed
    thread: Size
    # Its thread's list, and its own entry there, until it is computed or an operand.
    waiting: list[Waiting] | None
    entry: Waiting | None

    def result_dtype(self) -> Any:
        raise NotImplementedError

    def finish(self) -> object:
        """Compute it, and return the array."""
        raise NotImplementedError

    def finish_late(self) -> None:
        """The same on its own stream, which may no longer be current."""
        raise NotImplementedError

    def __del__(self) -> None:
        """If an exception has ended its statement, run it before a handler changes its operands."""
        if self.waiting is not None:
            with suppress(MemoryError, RuntimeError):  # CuPy would not have got this far
                self.finish_late()


Waiting = weakref.ref[Temporary]
_thread = threading.local()
_latest_waiting: tuple[int, list[Waiting]] = -1, []


def waiting_in_thread() -> list[Waiting]:
    global _latest_waiting
    latest = _latest_waiting
    thread: Size = latest[0]
    if thread != thread_serial():
        latest = _latest_waiting = thread_serial(), vars(_thread).setdefault("waiting", [])
    return latest[1]


@final
class WatchedCupy:
    """What the handlers need of the CuPy that is being watched. `watch.py` fills it in."""

    ndarray: type[CupyArray]
    temporary: type[Temporary]  # the subclass that has the operators
    vocabulary: Vocabulary
    note_unseen: Callable[[str], None]
    note_call: Callable[[], None] | None  # on Python 3.11, `hooks.note_gpu_call`
    # See `hooks.pyi`.
    signature_of: Method
    header_of: Method
    array_from: Method
    part_of: Method
    allocate: Callable[[int], object]
    current_device: Callable[[], int]
    waits_allowed: Callable[[], bool]
    only_backend: Backend | None  # set once it is open, if there is only one GPU
    is_usable: bool
    # The library's batch has no tapes, and takes the host about 25 us longer than two that do.
    # A GPU takes as long to write and read this much.
    bytes_worth_a_batch: Size

    def __init__(self) -> None:
        self.bytes_worth_a_batch = 2**24

    def begin(
        self,
        ndarray: type[CupyArray],
        vocabulary: Vocabulary,
        note_unseen: Callable[[str], None],
        note_call: Callable[[], None] | None,
        waits_allowed: Callable[[], bool],
    ) -> None:
        self.waits_allowed = waits_allowed
        self.ndarray, self.vocabulary, self.note_unseen = ndarray, vocabulary, note_unseen
        self.only_backend, self.is_usable, self.note_call = None, True, note_call

    def stop_using(self) -> None:
        """Launch nothing more, on any GPU."""
        self.only_backend, self.is_usable = None, False

    def use_structs(self, structs: Structs, cuda: Any) -> None:
        self.allocate, self.current_device = cuda.alloc, cuda.runtime.getDevice
        self.signature_of, self.header_of, self.array_from, self.part_of = structs[:4]

    def give_temporaries(self, base: type, members: dict[str, object]) -> None:
        self.temporary = type("ndarray", (base,), members)


CUPY: Final[WatchedCupy] = WatchedCupy()


def checking_backend() -> Backend | None:
    """The current GPU's backend, or None if the running call is to be left unchecked."""
    return None if is_enclosed() else launching_backend()


def is_enclosed() -> bool:
    """Whether the running call is a step of a call whose result will be judged."""
    return len(_enclosing) > 0 and identity(outer_frame()) in _enclosing


def launching_backend() -> Backend | None:
    """The current GPU's backend, or None if we may launch no kernel for the running call."""
    if activity_of_thread().counter is not None:
        return None
    if CUPY.note_call is not None:
        CUPY.note_call()
    backend = CUPY.only_backend
    if backend is None:
        backend = _open_backend()
    if backend is None or backend.can_launch():
        return backend
    CUPY.note_unseen("the operations in a CUDA graph whose capture CuPy did not begin")
    return None


def _open_backend() -> Backend | None:
    if not CUPY.is_usable:
        return None
    try:
        backend: Backend = backend_named("cuda")
    except RuntimeError as error:
        CUPY.is_usable = False
        CUPY.note_unseen(f"CuPy's operations, since {str(error).partition(', or use')[0]}")
        return None
    backend.use_stand_ins(True)
    if is_only_gpu():
        CUPY.only_backend = backend
    return backend


def is_on(backend: Backend, array: CupyArray) -> bool:
    return backend is CUPY.only_backend or backend.name == f"cuda:{array.data.device_id}"


def as_operand(value: object, backend: Backend) -> Tracked | None:
    """Wrap a plain, non-empty array for the library. Otherwise return None."""
    if type(value) is not CUPY.ndarray or value.dtype not in _plain_dtypes:
        return None
    if not is_on(backend, value):
        return None
    try:
        view = backend.adopt(value)
    except ValueError:  # it is not aligned
        return None
    size: Size = view.size
    return new_array(view, backend, CLEAN, False) if size else None


def dtype_of_plain(value: object) -> Any:
    """The dtype of an exact `cupy.ndarray` or of a temporary. Otherwise None."""
    if type(value) is CUPY.ndarray:
        return value.dtype
    if isinstance(value, Temporary):
        return unchecked(Temporary, value).result_dtype()
    return None


def as_array(x: Tracked) -> object:
    """Compute a result of the library's, and return it as a CuPy array."""
    ready(x)
    return x._lazy_storage.backend.owning_array(x._lazy_view)


def settled(value: object) -> Any:
    """Turn a temporary into a CuPy array. Any other value is returned as it is."""
    return unchecked(Temporary, value).finish() if isinstance(value, Temporary) else value


def call_settled(
    function: Method, args: Sequence[object], kwargs: dict[str, Any] = NO_OPTIONS
) -> Any:
    """Call CuPy's own function, once any temporaries and deferred operations are launched."""
    is_waiting: bool = len(OPEN) > 0 or len(waiting_in_thread()) > 0
    if not (is_waiting or has_temporary(args) or (kwargs and has_temporary(kwargs.values()))):
        return function(*args, **kwargs)
    arguments = [settled(value) for value in args]
    options = {name: settled(value) for name, value in kwargs.items()}
    flush_statement()
    return function(*arguments, **options)


def has_temporary(values: Iterable[object]) -> bool:
    for value in values:
        if isinstance(value, Temporary):
            return True
    return False


def flush_statement() -> None:
    """Launch the statement's deferred operations, before CuPy may overwrite their operands."""
    waiting = waiting_in_thread()
    while waiting:
        unchecked(Temporary, waiting[0]()).finish_late()
    if OPEN:
        recorder = recorder_of_thread()
        if not recorder.scope.is_function and not recorder.is_running:
            recorder.flush(ENDS_STATEMENT)


def enclosed(function: Method, args: Sequence[object], kwargs: dict[str, Any] = NO_OPTIONS) -> Any:
    """Call a function with its CuPy operations unchecked. User code that it calls is checked."""
    caller = identity(outer_frame())
    if caller in _enclosing:
        return function(*args, **kwargs)
    try:
        _enclosing[caller] = None
        return function(*args, **kwargs)
    finally:
        _enclosing.pop(caller, None)
