"""Loads a plan's kernels, reserves their slots and launches them."""

import weakref
from collections.abc import Callable
from threading import local
from typing import Any, Final, final

from safearray._backends.cuda import codegen
from safearray._backends.cuda.argument import Argument
from safearray._backends.cuda.codegen import Kernel
from safearray._backends.cuda.driver import GraphDriver
from safearray._backends.cuda.pages import DevicePage, Pages
from safearray._backends.cuda.runtime import Runtime, Stream
from safearray._backends.cuda.shortcuts import LaunchParameters, Shortcut
from safearray._backends.cuda.slots import SLOT
from safearray._backends.cuda.stand_ins import LOOPS, stand_in
from safearray._backends.cuda.view import DeviceView
from safearray._backends.protocol import Arrival, NotReady
from safearray._backends.taping import Taping, open_taping
from safearray._ir.dtypes import Shape
from safearray._native import Size, unchecked
from safearray._status.history import CLEAN, History
from safearray._status.origin import Checks
from safearray._status.policy import current_policy

_SLOT_BYTES: Final[Size] = SLOT.itemsize
_SMALL_GRID: Final[Size] = 8  # blocks for each processor
# Many kernels run only once, and compiling them would slow a busy machine. So a stand-in asks for
# its kernel at its 2nd large launch or its 32nd small one. Work is counted in elements.
_WORK_BEFORE_ASKING: Final[Size] = 2**22
_LEAST_WORK: Final[Size] = 2**17
_MOST_WORK: Final[Size] = 2**21
_CAPTURING = (
    "safearray cannot run while a CUDA graph is being captured, because a replay's faults would "
    "reach no register; record the function with safearray.capture instead"
)


@final
class Function:
    """A loaded kernel."""

    handle: int
    threads: Size
    tile: Size  # the elements that a block takes at a time
    short_pattern: Size
    awaited: Arrival | None  # the kernel for which this one stands in
    suffix: tuple[int, ...]  # the words that a stand-in takes after the real kernel's argument
    place_of_suffix: Size
    least_rank: Size  # the axes that a stand-in's walk must be given, if more than the kernel's
    _work: Size
    shortcut: Shortcut
    _loaded: object  # CuPy's function, which unloads the kernel when it is freed

    def __init__(self, loaded: Any, threads: Size, tile: Size, short_pattern: Size) -> None:
        self._loaded, self.handle, self.threads, self.tile = loaded, int(loaded.ptr), threads, tile
        self.short_pattern, self.shortcut = short_pattern, Shortcut()
        self.awaited, self.suffix, self.place_of_suffix, self._work = None, (), 0, 0
        self.least_rank = 0

    def prepare_stand_in(self, argument: Argument, blocks: Size) -> None:
        """Finish a stand-in's argument, and ask for the real kernel once that is worth having."""
        if self.suffix:
            argument.pad(self.place_of_suffix)
            for word in self.suffix:
                argument.word(word)
        if self._work < _WORK_BEFORE_ASKING:
            self._work += min(max(blocks * self.tile, _LEAST_WORK), _MOST_WORK)
            if self._work >= _WORK_BEFORE_ASKING:
                unchecked(Arrival, self.awaited).ask()


@final
class Functions:
    """One plan's kernels, by the pattern of their argument.

    If the runtime allows, a stand-in runs while a worker compiles the real one.
    """

    waits: bool  # whether to wait for the compiler, or else to raise `NotReady`
    _runtime: Runtime
    _describe: Callable[..., Kernel]
    _loaded: dict[object, Function]
    _latest: Function | None

    def __init__(self, runtime: Runtime, describe: Callable[..., Kernel]) -> None:
        self._runtime, self._describe, self._loaded = runtime, describe, {}
        self._latest, self.waits = None, True

    def get(self, argument: Argument, may_stand_in: bool = False) -> Function:
        latest, short = self._latest, argument.short_pattern()
        if latest is not None and short and latest.short_pattern == short:
            return latest
        key = argument.pattern_key()
        function: Function | None = unchecked(Function, self._loaded.get(key))
        if function is not None and function.awaited is not None:
            if may_stand_in and not function.awaited.is_done:
                return function
            function = None
        if function is None:
            function = self._loaded[key] = self._load(argument.pattern(), short, may_stand_in)
        if function.awaited is None:
            self._latest = function
        return function

    def _load(self, pattern: list[int], short: Size, may_stand_in: bool) -> Function:
        runtime, kernel = self._runtime, self._describe(pattern)
        source, sizes = codegen.render(kernel), (kernel.threads, kernel.tile, short)
        if not (kernel.loop in LOOPS and may_stand_in and self.waits and runtime.uses_stand_ins):
            return Function(runtime.load(source, kernel.name, self.waits), *sizes)
        try:
            return Function(runtime.load_if_cached(source, kernel.name), *sizes)
        except NotReady as lack:
            awaited = lack.args[0]
        other = stand_in(kernel)
        function = Function(runtime.load(other.source, other.name), other.threads, other.tile, 0)
        function.awaited, function.suffix = awaited, other.suffix
        function.place_of_suffix, function.least_rank = other.place, other.least_rank
        return function


@final
class TapedChecks:
    """A step of a tape that reserves slots for the launches after it."""

    checks: Checks | None

    def __init__(self, checks: Checks | None) -> None:
        self.checks = checks


@final
class TapedLaunch:
    function: Function
    blocks: Size
    words: bytes
    place_of_stamp: Size
    scalars: list[tuple[int, Any]]
    views: list[tuple[int, DeviceView]]

    def __init__(self, function: Function, blocks: Size, argument: Argument) -> None:
        self.function, self.blocks, self.words = function, blocks, argument.saved()
        self.place_of_stamp, self.scalars = argument.place_of_stamp, argument.scalars or []
        self.views = argument.views or []


@final
class LaunchContext:
    """One thread's open pages, by stream, and the operation that it is launching."""

    __weakref__: object
    pages: dict[int, DevicePage]
    page: DevicePage | None  # the open page of `stream`, which was used last
    argument: Argument
    # A signal handler or finalizer that finds this set takes a new context, and so does the call
    # after a launch that raised.
    busy: bool
    stream: int
    history: History | None
    kept: list[object] | None  # the kernels of a graph, which must stay loaded
    _launch: Callable[..., None]
    _driver: GraphDriver | None
    _parameters: LaunchParameters
    _small_grid: Size  # the most blocks that take a shortcut

    def __init__(self, runtime: Runtime) -> None:
        self.pages, self.argument, self.busy, self._launch = {}, Argument(), False, runtime.launch
        self.page = self.kept = None
        self._driver, self._parameters = runtime.graph_driver, LaunchParameters()
        self._small_grid = _SMALL_GRID * runtime.processors

    def is_recorded(self) -> bool:
        return self.kept is not None

    def function(self, functions: Functions) -> Function:
        """Return the kernel for the argument's pattern. On `NotReady`, free this context first."""
        try:
            return functions.get(self.argument, self.kept is None)  # a graph would keep a stand-in
        except NotReady:
            self.finish()
            raise

    def launch(self, function: Function, blocks: Size) -> None:
        if self.kept is not None:
            self.kept.append(function)
        if function.awaited is not None:
            function.prepare_stand_in(self.argument, blocks)
        taping = open_taping()
        if taping is not None:
            taping.steps.append(TapedLaunch(function, blocks, self.argument))
            taping.awaited = taping.awaited or function.awaited
        handle, table = function.handle, self.argument.table
        if self._driver is not None and self.kept is None and blocks <= self._small_grid:
            self._parameters.set_kernel(handle, 0, table)
            self._parameters.set_sizes(blocks, 1, 1, function.threads, 1, 1)
            if function.shortcut.launch(self._driver, self._parameters, self.stream):
                return
        self._launch(handle, blocks, 1, 1, function.threads, 1, 1, 0, self.stream, table, 0)

    def launch_words(
        self, handle: int, shortcut: Shortcut, grid: Shape, block: Shape, shared: int
    ) -> None:
        """Launch another's kernel, which has a parameter for each word of the argument."""
        table = self.argument.table_of_words()
        (x, y, z), (width, height, depth) = grid, block
        if self._driver is not None and self.kept is None and x * y * z <= self._small_grid:
            self._parameters.set_kernel(handle, shared, table)
            self._parameters.set_sizes(x, y, z, width, height, depth)
            if shortcut.launch(self._driver, self._parameters, self.stream):
                return
        self._launch(handle, x, y, z, width, height, depth, shared, self.stream, table, 0)

    def finish(self) -> History:
        """Free this context for the next launch, and return the operation's own history."""
        history, self.history, self.busy = self.history, None, False
        self.argument.views = None
        assert history is not None
        return history


@final
class Launcher:
    """Gives each launch on one device its context and its slots."""

    runtime: Runtime
    processors: Size
    recordings: dict[int, Any]  # the graphs that we are capturing, by their streams
    followed: list[Any]  # a checked program's own captures, which other streams may join
    _index: int
    _is_alone: bool  # the process sees no other GPU
    _current_device: Callable[[], int]
    _current_stream: Callable[[int], Stream]
    _pages: Pages
    _thread: local

    def __init__(self, runtime: Runtime) -> None:
        self.runtime, self.processors, self._index = runtime, runtime.processors, runtime.index
        self._current_device, self._current_stream = runtime.current_device, runtime.current_stream
        self._pages, self._thread, self._is_alone = Pages(runtime), local(), runtime.is_alone
        self.recordings, self.followed = {}, []

    def is_current(self) -> bool:
        return self._is_alone or self._current_device() == self._index

    def stream(self) -> Stream:
        return self._current_stream(self._index)

    def is_recording(self) -> bool:
        if not self.recordings:
            return False
        stream = self.stream()
        if stream.ptr in self.recordings:
            return True
        return len(self.followed) > 0 and stream.ptr != 0 and stream.is_capturing()

    def begin(self, checks: Checks | None) -> LaunchContext:
        """Take a slot for each check, and start the argument. The device must be current."""
        taping = open_taping()
        if taping is not None:
            _tape_checks(taping, checks)
        stream = self.stream()
        handle = stream.ptr
        if handle and stream.is_capturing():
            return self._begin_recorded(handle, checks)
        context = unchecked(LaunchContext, getattr(self._thread, "context", None))
        if context is None or context.busy:
            context = self._open_context()
        context.busy = True
        count: Size = 0 if checks is None else checks.count
        # Opening a page also gives a new thread the CUDA context that a launch needs.
        page: DevicePage | None = context.page
        if page is None or context.stream is not handle:
            page = context.pages.get(handle)
        if page is None or page.used + count > page.capacity:
            with self.runtime.apart_from_captures():
                page = self._pages.open_page(context.pages, stream, count)
        first = page.used
        context.stream, context.page = handle, page
        context.history = CLEAN if checks is None else page.reserve(checks)
        context.argument.restart()
        context.argument.word(page.address + first * _SLOT_BYTES)
        return context

    def _begin_recorded(self, stream: int, checks: Checks | None) -> LaunchContext:
        graph = self.recordings.get(stream) or (self.followed[-1] if self.followed else None)
        if graph is None:
            raise RuntimeError(_CAPTURING)
        context = LaunchContext(self.runtime)
        address, context.history = graph.reserve(checks)
        context.stream, context.kept = stream, graph.kept
        context.argument.word(address)
        return context

    def _open_context(self) -> LaunchContext:
        context = self._thread.context = LaunchContext(self.runtime)
        # A context that is replaced, or whose thread ends, leaves its pages to `open_page`.
        weakref.finalize(context, self._pages.abandoned.append, context.pages)
        return context


def _tape_checks(taping: Taping, checks: Checks | None) -> None:
    """Put checks on the tape. It is spoiled if the policy drops or renames their faults."""
    policy = current_policy()
    for step in range(0 if checks is None else checks.count):
        name = unchecked(Checks, checks).describe(step)[0]
        taping.is_spoiled |= not policy.recording or policy.name not in (None, name)
    taping.steps.append(TapedChecks(checks))
