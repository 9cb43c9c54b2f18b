"""The extension that is built from `csrc/`, where `hooks.h` explains the constants."""

from collections.abc import Callable
from contextvars import ContextVar
from types import CodeType, FrameType, FunctionType

ELEMENTWISE: int
FOLD: int
UPDATE_AT: int
FUNCTION: int
KERNEL: int
CONVERSION: int
ASSIGNMENT: int
INDEXING: int
RESIZING: int
SCALAR: int

FAULTS_ON_REALS: int
FAULTS_ON_COMPLEX: int
FAULTS_ON_INTEGERS: int
FLAGS_SHOW_REALS: int
FLAGS_SHOW_COMPLEX: int
IS_FOREIGN: int
IS_UNWATCHED: int
SKIPS_NAN: int
ADDS: int
SUBTRACTS: int
MULTIPLIES: int
DIVIDES: int
FLOORS: int
TAKES_REMAINDER: int
NEGATES: int
TAKES_MAGNITUDE: int
SELECTS: int
WARNS: int
SETS_FIELD: int
RAISES: int

FLAG_DIVIDE: int
FLAG_OVERFLOW: int
FLAG_INVALID: int
MAY_WRAP: int
MADE_NAN: int
MADE_INF: int
ANY_FLAG: int
IN_DOUBT: int
BAD_INDEX: int

USER: int
LIBRARY: int
NUMPY: int
STANDARD: int
OURS: int

def start(
    explain: Callable[..., tuple[int, ...] | Callable[[FrameType | None], None] | None],
    role_of: Callable[[str], int],
    note_library: Callable[[FrameType], int],
    traits: dict[object, int],
    errstate: ContextVar[object],
    is_detecting: bool,
    notes_wraparound: bool,
    /,
) -> None:
    """Set the callbacks. NumPy must have been imported."""

def stop() -> None:
    """Put back every pointer that was swapped."""

def watch_method(function: object, style: int, traits: int, tag: object, /) -> None:
    """Watch a builtin function, a method, or the setting of an attribute."""

def watch_slot(cls: type, slot: str, style: int, traits: int, tag: object, /) -> None:
    """Watch a slot, such as "nb_add", of a type and of its subclasses."""

def count_in(counters: memoryview, /) -> None:
    """Count in this buffer from now on, and forget the verdicts that referred to the last one."""

def skip_while(variable: ContextVar[bool], /) -> None:
    """Watch no call in a context where this variable is true."""

def look_out_with(lookout: object, /) -> None:
    """Have `statements.c` call the methods of an `origins.lookout.Lookout`."""

def hear_lines(set_events: Callable[[CodeType, int], None] | None, disable: object, /) -> None:
    """Begin to follow statements. The arguments are from `sys.monitoring`, where there is one."""

def on_start(code: CodeType, offset: int, /) -> object:
    """The `sys.monitoring` callback for a frame's start. The next two are its companions."""

def on_line(code: CodeType, offset: int, /) -> object: ...
def on_return(code: CodeType, offset: int, value: object, /) -> object: ...
def note_gpu_call() -> None:
    """On Python 3.11, make sure that the end of the running statement is seen."""

def linger() -> None:
    """On Python 3.11, keep tracing through a library that is about to call the user's code."""

def has_given_way() -> bool:
    """Whether statements went unseen because another trace function was set."""

def hold_statement(frame: FrameType | None, /) -> bool:
    """Ask for a look at the end of the frame's statement. Returns False if there can be none."""

def follow_statements(frame: FrameType, count: int, /) -> None:
    """Ask for looks at this thread's next `count` statements, beginning with the frame's."""

def passes_in(frame: FrameType, statement: int, /) -> int:
    """How often we have seen a statement of the frame's code begin."""

def expect_cleaning(calls: int, /) -> None:
    """Pass the lookout the results of this thread's next `calls` functions and assignments."""

def unclaimed_flags() -> int:
    """Return and clear the flags that non-NumPy code has raised outside any open statement."""

def lost_flags() -> int:
    """The flags that no statement on any thread has claimed since the last call."""

def ask_live_threads() -> None:
    """Add the flags of the threads that still run to `lost_flags`. This sends each a signal."""

def forget_parent() -> None:
    """In a forked child, drop the flags and the open statements that are the parent's."""

def member_of(cls: type, name: str, default: object, /) -> object:
    """Look a name up in a class and its bases, without calling a descriptor or a metaclass."""

def unwatched(function: Callable[[], object], /) -> object:
    """Call a function with the hooks off in this thread."""

def specials_of(value: object, /) -> int:
    """Scan an array, number or list for `MADE_NAN` and `MADE_INF`. Others give `IN_DOUBT`."""

def peak_of(array: object, /) -> int | None:
    """The bits of an array's largest finite real or imaginary part. None for other dtypes."""

def redirect(function: FunctionType, target: Callable[..., object] | None, /) -> None:
    """Send a Python function's calls to the target, or with None to the function again."""

def set_mutable(cls: type, is_mutable: bool, /) -> bool:
    """Allow or forbid setting a compiled class's attributes. Returns the previous setting."""

def calls_in(code: CodeType, /) -> list[tuple[int, int]]:
    """The offsets of a code object's known sites, each with its number of calls to NumPy."""

def variable(frame: FrameType, name: str, index: int, is_cell: bool, /) -> object:
    """One variable's value, or None. `f_locals` would keep all the others alive."""

def report_on_sigterm(
    command: tuple[bytes, ...], environment: tuple[bytes, ...], has_python_handler: bool, /
) -> None:
    """Run this command, if any, before SIGTERM ends the process.

    If our Python handler is set, it gets a short time first. Any other handler is left alone.
    """

def leave_sigterm() -> None: ...
def learn_cupy(
    sample: object,
    data: object,
    new: Callable[..., object],
    allocate: Callable[[int], object],
    int64_generic_and_dtype: tuple[type, type, type],
    /,
) -> bool:
    """Whether a matrix that owns `data` has the struct that the functions below expect."""

def new_cupy_array(cls: type, /, *args: object, **kwargs: object) -> object:
    """A faster `cupy.ndarray.__new__`, which CuPy calls for each of its results."""

def header_of(array: object, /) -> bytes | None:
    """A CuPy array's shape, strides and flags, for `array_from`. None unless it is plain."""

def array_from(header: bytes, dtype: object, data: object, /) -> object: ...
def part_of(array: object, key: object, /) -> object:
    """``array[key]``, or None unless that is a view with some elements."""

def signature_of(tag: int, args: tuple[object, ...], options: dict[str, object], /) -> bytes | None:
    """A call's signature (see `device/repeats.py`), or None if an argument cannot be in one."""
