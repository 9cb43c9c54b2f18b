"""Takes the events of the user's statements from `csrc/statements.c`, and schedules the looks."""

import functools
import gc
import re
import sys
import time
import weakref
from collections.abc import Callable, Sequence
from types import CodeType, FrameType, FunctionType
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeVar

import numpy as np

from safearray._runner import hooks
from safearray._runner.host.callers import is_printing, parameters_of
from safearray._runner.host.suspects import is_from_program
from safearray._runner.origins.budget import Budget
from safearray._runner.origins.instructions import has_function_that_computes
from safearray._runner.origins.judge import Judge, Named, sorts_in
from safearray._runner.origins.passes import Held, Pass, Watched, add_held, specials_spelled_in
from safearray._runner.origins.recorder import Recorder
from safearray._runner.origins.sightings import sorts_of, span_at
from safearray._runner.origins.statements import Layout
from safearray._runner.origins.sweeps import sweep_module
from safearray._runner.origins.values import NAN, SPECIAL, UNKNOWN, is_a, is_array_like, value_at
from safearray._status.collector import with_collector_paused
from safearray._status.errors import NumericsError
from safearray._status.fault import Fault
from safearray._status.owners import USER, owner_of

if TYPE_CHECKING:
    from safearray._runner.origins.on_gpu import GpuLooks

__tracebackhide__ = True  # from pytest
P = ParamSpec("P")
T = TypeVar("T")
RETIRED = -1  # in place of a number of passes to skip: never look again
# Every one of a statement's first passes is looked at: 3 of them, or 100 if it prints.
_FIRST_PASSES, _FIRST_SHOWN = 3, 100
_MOST_SKIPPED = 1 << 20
_PASSES_TO_RECUR = 16  # a statement that has run so often is on its function's usual path
_MOST_SEARCHES = 8  # for a function that may have run unseen. They are slow, so we then assume one.
_MOST_PASSES = 1000  # the most that are open at once. An exception leaves some behind.


def _guarded(
    method: Callable[Concatenate["Lookout", P], T],
) -> Callable[Concatenate["Lookout", P], T | None]:
    """Keep our own errors, as on an object that another thread changes, from the program."""

    @functools.wraps(method)
    def guarded(lookout: "Lookout", /, *args: P.args, **kwargs: P.kwargs) -> T | None:
        try:
            return method(lookout, *args, **kwargs)
        except RecursionError:
            return None
        except BaseException as error:
            if isinstance(error, NumericsError) or is_from_program(error):
                raise
            lookout.recorder.note_unseen(f"the values of a line, for {error!r:.100}")
            return None

    return guarded


class Lookout:
    """`csrc/statements.c` calls these methods, with the hooks off."""

    def __init__(self, make_recorder: Callable[[Callable[[FrameType], Layout]], Recorder]) -> None:
        self.recorder = make_recorder(self.layout_of)
        self.gpu: GpuLooks | None = None
        self._layouts: dict[int, tuple[Layout, list[Watched | None], object]] = {}  # by code's id
        self._passes: dict[int, Pass] = {}  # by the frame's id
        self._main: tuple[dict[str, object], Layout] | None = None
        self._may_call_back = False  # the program has a function that a library could call unseen
        self._searches = 0
        self._judge, self._budget = Judge(self.recorder, self.layout_of), Budget()

    def layout_of(self, frame: FrameType) -> Layout:
        code = frame.f_code
        if id(code) not in self._layouts:
            layout = with_collector_paused(Layout, code)
            remover = weakref.ref(code, functools.partial(self._layouts.pop, id(code)))
            self._layouts[id(code)] = layout, [None] * len(layout.statements), remover
            if not self._may_call_back and not _is_librarys_text(frame):
                self._may_call_back = has_function_that_computes(code)
            self.recorder.spelled |= specials_spelled_in(layout)
            if layout.name == "<module>" and frame.f_globals.get("__name__") == "__main__":
                self._main = self._main or (frame.f_globals, layout)
        return self._layouts[id(code)][0]

    def _watched(self, frame: FrameType, index: int) -> Watched:
        layout = self.layout_of(frame)
        known = self._layouts[id(frame.f_code)][1]
        watched = known[index] = known[index] or Watched(layout, layout.statements[index])
        return watched

    def _pass_in(self, frame: FrameType, index: int) -> Pass:
        watched, run = self._watched(frame, index), self._passes.get(id(frame))
        if run is None or run.watched is not watched:
            run = self._passes[id(frame)] = Pass(watched, False)
        return run

    def _running_pass(self, frame: FrameType) -> Pass:
        return self._pass_in(frame, self.layout_of(frame).indices[frame.f_lasti // 2])

    @_guarded
    def index_statements(self, frame: FrameType) -> bytes:
        """The index of the statement at each unit of the bytecode. All 0 means not to follow it."""
        if _is_generated(frame.f_code, frame.f_globals) or _counts_references(frame):
            return bytes(2 * len(frame.f_code.co_code))  # 4 bytes for each 2-byte unit
        return self.layout_of(frame).indices.tobytes()

    @_guarded
    def sample(self, frame: FrameType, count: int) -> None:
        if not _counts_references(frame):
            self.recorder.growths.sample(frame, count)

    @_guarded
    def begin(self, frame: FrameType, index: int) -> None:
        """A statement that is due for a look is about to run."""
        if len(self._passes) >= _MOST_PASSES:
            self._passes.clear()
        watched = self._watched(frame, index)
        run = self._passes[id(frame)] = Pass(watched, True)
        if self.gpu is not None:
            self.gpu.begin(run)
        if self.recorder.seen or self._judge.has_unwritten:
            values = (value_at(frame, path) for path in watched.statement.reads)
            run.read = self.recorder.fates.read_in(values)
            if not watched.looks:
                watched.classify(frame, False)
            if not watched.is_closed:
                self._judge.note_given(run, frame)
            run.cost = time.perf_counter_ns() - run.began

    @_guarded
    def begin_on_gpu(self, frame: FrameType, index: int) -> None:
        """A statement whose beginning we missed is about to give the GPU its first work."""
        if self.gpu is not None:
            self.gpu.begin(self._pass_in(frame, index))

    def hold(self, frame: FrameType | None, held: Sequence[Held]) -> None:
        """Hold a library's faults until we see whether they come back to the frame's statement."""
        if frame is None or not hooks.hold_statement(frame):
            self.recorder.stop_at([each.fault for each in held if each.is_counted])
            return
        add_held(self._running_pass(frame).held, dict.fromkeys(held, 1))

    @_guarded
    def follow(self, faults: list[Fault], frame: FrameType | None) -> None:
        """Follow up the faults that the frame's operation has just added to the journal."""
        self.recorder.count(faults, frame)

    def hear_of(self, fault: Fault, calls: int) -> None:
        """Note a fault in a SafeArray or a CuPy array that has just been added to the journal."""
        self.recorder.account_for(sorts_of(fault))
        if self.gpu is not None:
            self.gpu.hear_of(fault, calls)

    @_guarded
    def cleaned(self, frame: FrameType, result: object, given: list[object] | FrameType) -> None:
        """Check a result of NumPy's or a library's, while a fault awaits its cleaner."""
        operands = given if isinstance(given, list) else parameters_of(given)
        self.recorder.discards.meet(frame, result, operands)

    @_guarded
    def came_back(
        self,
        frame: FrameType,
        index: int,
        flags: int,
        all_flags: int,
        is_explained: bool,
        value: object,
        giver: FrameType | None,
    ) -> bool:
        """Look at a value that a library or NumPy has returned in the middle of a statement.

        `giver` is the library's frame, or None. Returns whether the specials have an origin.
        """
        began, run, judge = time.perf_counter_ns(), self._pass_in(frame, index), self._judge
        run.watched.classify(frame, giver is not None)
        run.is_explained |= is_explained
        name, span, operands = None, None, None if giver is None else parameters_of(giver)
        if giver is not None and operands and is_printing(giver):
            value, flags, operands = operands[0], all_flags, None
        elif giver is not None:
            name, span = _name_of_function(giver), span_at(frame.f_code, frame.f_lasti)
        named = [(name or run.watched.name_of_callee(frame) or "a result", value)]
        held, run.held = run.held, {}
        found = judge.scan(named, bool(flags or held), bool(flags or held), is_fresh=True)
        if self.gpu is not None:
            self.gpu.scan(run, frame, named, True)
        run.operands = operands
        add_held(run.passed, judge.confirm(run, frame, found, held))
        run.is_blind |= run.watched.shows and _may_show_specials(value, sorts_in(found))
        if span or flags or sorts_in(found) & SPECIAL & ~self.recorder.seen:
            judge.find_origin(run, frame, found, flags, span)
        run.operands = None
        run.cost += time.perf_counter_ns() - began
        return run.is_explained

    @_guarded
    def judge_result(
        self, frame: FrameType, name: str, args: Sequence[object], result: object, flags: int
    ) -> None:
        """Judge a call by its result, where NumPy warned but the replay found no fault."""
        run, span = self._running_pass(frame), span_at(frame.f_code, frame.f_lasti)
        found = self._judge.scan([(name, result)], True, True, is_fresh=True)
        # Some ufuncs warn of a NaN that they were given, and no variable need hold that operand.
        operands = [(name, x) for x in args if x is not result]
        if sorts_in(self._judge.scan(operands, False, True, is_fresh=True)) & NAN:
            flags &= ~hooks.FLAG_INVALID
        self._judge.find_origin(run, frame, found, flags, span, is_heard=True)

    @_guarded
    def end(
        self,
        frame: FrameType,
        index: int,
        flags: int,
        is_explained: bool,
        is_foreign: bool,
        is_late: bool,
        returned: object,
    ) -> tuple[bool, int]:
        """Look at an ended statement. Returns whether it is explained, and the passes to skip.

        `is_late` says that we missed its beginning, so the flags may be an earlier statement's.
        """
        began, run = time.perf_counter_ns(), self._pass_in(frame, index)
        del self._passes[id(frame)]
        watched, judge = run.watched, self._judge
        watched.looks += 1
        watched.classify(frame, is_foreign)
        outputs = watched.outputs(frame, returned)
        run.is_explained |= is_explained
        add_held(run.passed, run.held)
        judge.has_unwritten |= watched.leaves_unwritten
        is_open = not watched.is_closed and (not watched.leaves_unwritten or flags)
        if run.passed or is_open:
            judge.end(run, frame, outputs, flags)
        elif spoilt := _spoilt_numbers(outputs):  # Python's own arithmetic is not checked
            judge.find_origin(run, frame, judge.scan(spoilt, False, True), flags, None)
        elif watched.shows and not outputs:
            judge.check_inputs(watched, frame, watched.inputs(frame))
        elif not outputs and (spoilt := _spoilt_numbers(watched.inputs(frame))):
            judge.check_inputs(watched, frame, spoilt)
        if flags and not run.is_explained:
            self._note_lost(watched, flags, is_late)
        self.recorder.fates.pass_on(frame, run.read, [value for _, value in outputs], returned)
        needs_each_pass = self.gpu is not None and self.gpu.end(run, frame, outputs)
        run.cost += time.perf_counter_ns() - began
        is_budgeted = not needs_each_pass and (watched.shows or not watched.is_closed)
        if is_budgeted and watched.looks > (_FIRST_SHOWN if watched.shows else _FIRST_PASSES):
            self._budget.spend(run.cost, self.gpu is not None)
        skip = 0 if needs_each_pass else _passes_to_skip(run, outputs, self._budget.share)
        return run.is_explained, skip

    def _note_lost(self, watched: Watched, flags: int, is_late: bool) -> None:
        """Report flags that a statement's values do not explain, unless they are a library's."""
        if watched.statement.imports:
            return
        if not (watched.is_foreign or watched.is_on_gpu):
            self.recorder.note_lost(flags, f" at {watched.place()}")
        elif flags & hooks.FLAG_OVERFLOW and (is_late or self._may_call_back):
            self.recorder.note_doubtful_overflow(f" by the end of {watched.place()}")

    @_guarded
    def overflowed_in_task(self) -> None:
        """Hear of an overflow under a library that no line of the user's called, as in a pool."""
        if sys.version_info < (3, 12) and not self._may_call_back:
            self._searches += 1
            self._may_call_back = self._searches > _MOST_SEARCHES or _holds_unseen_function()
        if self._may_call_back:
            self.recorder.note_doubtful_overflow("")

    @_guarded
    def sweep(self, frame: FrameType, flags: int) -> None:
        """Search the variables, since a line that we were not looking at has raised flags."""
        self._judge.sweep(frame, flags, None)

    @_guarded
    def sweep_at_end(self) -> None:
        if self._main is not None:
            variables, layout = self._main
            flags = hooks.unclaimed_flags()
            sweep_module(variables, layout, flags, self.recorder)
            self.recorder.note_lost(flags, "")
            if self.gpu is not None:
                self.gpu.sweep(variables, layout)
        hooks.ask_live_threads()
        self.note_lost_flags()

    def note_lost_flags(self) -> None:
        """Report what the flags of all threads show of the passes that had no look."""
        if flags := hooks.lost_flags():
            self.recorder.note_lost(flags, "")


def _holds_unseen_function() -> bool:
    """Whether the process has a function of the user's that computes, such as a pickled one.

    Python 3.11 may run it with no event.
    """
    return any(
        owner_of(each.__code__.co_filename) == USER
        and not _is_generated(each.__code__, each.__globals__)
        and has_function_that_computes(each.__code__)
        for each in gc.get_objects()
        if type(each) is FunctionType
    )


def _counts_references(frame: FrameType) -> bool:
    """Whether the code calls `getrefcount`, whose answers our own references would change."""
    return "getrefcount" in frame.f_code.co_names


def _is_librarys_text(frame: FrameType) -> bool:
    """Whether a library is running a string with `exec`, as SciPy does to define methods."""
    if frame.f_code.co_filename != "<string>" or frame.f_back is None:
        return False
    return owner_of(frame.f_back.f_code.co_filename) != USER


def _is_generated(code: CodeType, variables: dict[str, object]) -> bool:
    """Whether the code has no source to show, like a dataclass's `__init__`."""
    home = variables.get("__file__")
    if code.co_filename == "<string>":
        is_command = variables.get("__name__") == "__main__" and home is None  # `python -c`
        is_expression = all((line or 0) <= 1 for *_, line in code.co_lines()) and not is_command
        if is_expression or code.co_name != "<module>":
            return True
    return code.co_filename.startswith("<") and isinstance(home, str) and owner_of(home) != USER


def _name_of_function(frame: FrameType) -> str | None:
    """The name to report for a frame: its class's for a constructor, and None for a wrapper."""
    *outer, name = frame.f_code.co_qualname.split(".")
    if "<locals>" in outer or name == "__call__":
        return None
    return outer[-1] if name in ("__init__", "__new__") and outer else name.strip("_")


def _may_show_specials(value: object, sorts: int) -> bool:
    """Whether a printed value, such as a library's table of results, may show a NaN or an Inf."""
    return bool(re.search(r"\b(nan|inf)\b", value) if type(value) is str else sorts & UNKNOWN)


def _spoilt_numbers(named: Named) -> Named:
    numbers = [each for each in named if is_a(each[1], (float, complex, np.inexact))]
    return [each for each in numbers if hooks.specials_of(each[1]) & SPECIAL]


def _must_be_counted(watched: Watched) -> bool:
    """Whether the story of a blow-up on a GPU needs the number of a statement's passes.

    That gives a loop's variable at a fault. Outside loops, one statement times the samples.
    """
    layout, line = watched.layout, watched.statement.line
    if layout.loops_around(line):
        return True
    layout.counted_line = layout.counted_line or line
    return layout.counted_line == line


def _passes_to_skip(run: Pass, outputs: Named, share: float) -> int:
    """How many passes to skip, so that looks take only their share of the statement's time."""
    watched = run.watched
    if watched.shows:
        # A print is quick, so budget by the time between prints and not by its own time.
        now = time.perf_counter_ns()
        interval, watched.shown_at = (now - watched.shown_at) / (watched.skip + 1), now
        watched.skip = int(run.cost / interval / share) * (watched.looks >= _FIRST_SHOWN)
        return min(watched.skip, _MOST_SKIPPED)
    if watched.is_closed and watched.is_on_gpu and watched.looks == 1:
        return _PASSES_TO_RECUR
    if watched.is_closed:
        return _MOST_SKIPPED if watched.is_on_gpu and _must_be_counted(watched) else RETIRED
    if not watched.is_foreign and not any(is_array_like(value) for _, value in outputs):
        return RETIRED
    if run.is_due and watched.looks >= _FIRST_PASSES:
        duration = max(1, time.perf_counter_ns() - run.began - run.cost)
        skip = run.cost / duration / share
        # A line runs slowly while we look at it, so its skips, once needed, only grow.
        watched.skip = min(int(max(skip, watched.skip * 1.25) if skip >= 1 else 0), _MOST_SKIPPED)
    return watched.skip
