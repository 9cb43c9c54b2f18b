"""What is known of one statement in a checked program, and of the pass that it is in."""

import contextlib
import os
import time
from types import FrameType, ModuleType
from typing import NamedTuple

import numpy as np

from safearray._runner import hooks
from safearray._runner.origins.fates import Reading
from safearray._runner.origins.statements import Layout, Path, Statement
from safearray._runner.origins.values import (
    SPECIAL,
    Contents,
    Owner,
    is_a,
    is_compiled,
    is_empty,
    module_of,
    owner_of_value,
    value_at,
)
from safearray._status.fault import Fault

# The functions that read data, those that may, and those that leave memory as they find it.
_READERS = {"load", "loadtxt", "genfromtxt", "fromfile", "frombuffer", "fromstring", "from_dlpack"}
_CONVERTERS = {"array", "asarray", "asanyarray", "astype", "fromiter", "full", "full_like", "float"}
_UNWRITTEN = {"empty", "empty_like", "ndarray"}
_SHOWING = {"print", "pprint", "write", "writerow", "info", "save", "savez", "savetxt"}
_NUMBERS = float, complex, np.number


class Held(NamedTuple):
    """A fault inside a library, which counts only if its values come back to the user's code."""

    fault: Fault
    is_counted: bool  # it is in the journal already, since NumPy has warned of it


class Watched:
    """A statement, as its passes so far have shown it."""

    looks = 0
    skip = 0  # how many passes were skipped after the last look
    shown_at = 0  # when it was last looked at, if it `shows`
    is_foreign = False  # it uses a library, or compiled code
    is_closed = True  # it writes only results of checked operations, or of the user's code
    reads_data = False  # it reads an array, or an object that may hold one
    calls_users_code = False
    is_on_gpu = False
    literals = 0  # the NaN and Inf that it spells out

    def __init__(self, layout: Layout, statement: Statement) -> None:
        self.layout, self.statement = layout, statement
        self.leaves_unwritten = statement.computes and not _UNWRITTEN.isdisjoint(statement.words)
        # Whether it prints, logs or saves.
        self.shows = statement.computes and not _SHOWING.isdisjoint(statement.words)
        self.given: dict[Path, int] = {}  # the specials in its variables at the last look
        for constant in statement.constants:
            if type(constant) in (float, tuple) or "float" in statement.words:
                self.literals |= _specials_of_constant(constant)

    def lines(self) -> range:
        return range(self.statement.line, self.statement.last_line + 1)

    def place(self) -> str:
        return f"{os.path.basename(self.layout.filename)}:{self.statement.line}"

    def classify(self, frame: FrameType, is_foreign: bool) -> None:
        """Update what is known of the statement from the values that it names now."""
        words, reads_numbers, reads_others, is_open = self.statement.words, False, False, False
        for path in self.statement.reads:
            value = value_at(frame, path)
            if type(value) is int:
                continue
            if type(value) is np.ndarray and value.dtype.kind in "biufc":
                reads_numbers = True
            elif is_a(value, Contents.gpu_array):
                reads_numbers = self.is_on_gpu = True
            elif is_a(value, _NUMBERS):
                if (specials := hooks.specials_of(value) & SPECIAL) and _is_constant(frame, path):
                    self.literals |= specials
            else:
                # Numba copies a kernel's results to the host before we know of its faults.
                self.is_on_gpu |= module_of(type(value)).startswith("numba.cuda")
                owner = owner_of_value(value)
                is_foreign |= owner is Owner.LIBRARY
                is_open |= owner is Owner.STANDARD
                self.calls_users_code |= owner is Owner.USER
                reads_others |= not is_empty(value)
        self.shows = self.shows and not _only_names_data(frame, self.statement)
        converts = (reads_others or not reads_numbers) and not _CONVERTERS.isdisjoint(words)
        is_open |= converts or bool(self.literals) or not _READERS.isdisjoint(words)
        self.is_foreign |= is_foreign
        self.reads_data |= reads_numbers or reads_others
        self.is_closed &= not (is_open or self.is_foreign)

    def name_of_callee(self, frame: FrameType) -> str | None:
        """The name of the first compiled or installed function that the statement names."""
        for path in self.statement.reads:
            value = value_at(frame, path)
            is_method = self.statement.computes and name_of(frame, path) != str(path)
            if (callable(value) or is_method) and owner_of_value(value) is Owner.LIBRARY:
                return path.names[-1]
        return None

    def calls_compiled_code(self, frame: FrameType) -> bool:
        """Whether the statement itself calls compiled code, such as a Numba function."""
        values = [value_at(frame, path) for path in self.statement.reads]
        return any(is_compiled(each) and owner_of_value(each) is Owner.LIBRARY for each in values)

    def outputs(self, frame: FrameType, returned: object) -> list[tuple[str, object]]:
        found = [(name_of(frame, path), value_at(frame, path)) for path in self.statement.writes]
        if returned is not None:
            found.append((f"the result of {self.layout.name}", returned))
        if Contents.gpu_array:
            self.is_on_gpu |= any(is_a(value, Contents.gpu_array) for _, value in found)
        return found

    def variables(self, frame: FrameType) -> list[Path]:
        """The variables that the statement reads, apart from constants such as `np.inf`."""
        reads = self.statement.reads
        return [path for path in reads if not (self.literals and _is_constant(frame, path))]

    def inputs(self, frame: FrameType) -> list[tuple[str, object]]:
        """The names and values of the variables that the statement reads and does not write."""
        paths = [path for path in self.variables(frame) if path not in self.statement.writes]
        return [(name_of(frame, path), value_at(frame, path)) for path in paths]


def _only_names_data(frame: FrameType, statement: Statement) -> bool:
    """Whether a statement's words of showing are all variables that hold data, as `info` may."""
    paths = (*statement.reads, *statement.writes)
    data = {path.names[0] for path in paths if not callable(value_at(frame, path.root()))}
    attributes = {name for path in paths for name in path.names[1:]}
    return _SHOWING & statement.words <= data - attributes


def _is_constant(frame: FrameType, path: Path) -> bool:
    """Whether a path is a module's float, such as `np.inf`, or a bare `nan` or `inf`."""
    root = value_at(frame, path.root())
    is_named = is_a(root, ModuleType) or path.names[0] in ("nan", "inf")
    return is_named and is_a(value_at(frame, path), (float, complex))


def name_of(frame: FrameType, path: Path) -> str:
    """A path as text, less the attributes at its end that `value_at` could not follow."""
    while path.names[1:] and value_at(frame, path.parent()) is value_at(frame, path):
        path = path.parent()
    return str(path)


def _specials_of_constant(constant: object) -> int:
    if type(constant) is str:
        with contextlib.suppress(ValueError):
            constant = float(constant)
    return hooks.specials_of(constant) & SPECIAL


def specials_spelled_in(layout: Layout) -> int:
    """The NaN and Inf that some code names, as far as that shows without running it."""
    sorts = 0
    for statement in layout.statements:
        for constant in (*statement.constants, *statement.words & {"inf", "nan"}):
            sorts |= _specials_of_constant(constant)
    return sorts


class Pass:
    """One run of a statement."""

    cost = 0  # the time that our looks took, in nanoseconds
    given: dict[Path, int] | None = None  # the specials in its variables before it, if known
    is_explained = False  # its specials have an origin
    is_blind = False  # it prints something of a library's that we cannot see into
    operands: list[object] | None = None  # the arguments of the library call that is returning
    scans = 0  # how many GPU arrays have been scanned
    is_whole = True  # the GPU looks have scanned every value that it was given

    def __init__(self, watched: Watched, is_due: bool) -> None:
        self.watched, self.is_due, self.began = watched, is_due, time.perf_counter_ns()
        self.read: list[Reading] = []
        self.held: dict[Held, int] = {}  # each with its number of calls
        self.passed: dict[Held, int] = {}  # held faults that were not in what the library returned


def add_held(counts: dict[Held, int], more: dict[Held, int]) -> None:
    for each, calls in more.items():
        counts[each] = counts.get(each, 0) + calls
