"""Records launches as a CUDA graph, and gives each replay slots of its own."""

import contextlib
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from safearray._backends.cuda.kernels import RELAY_THREADS, relay_kernel
from safearray._backends.cuda.launcher import Functions, Launcher
from safearray._backends.cuda.pages import Slots
from safearray._backends.cuda.plan_poll import PollPlan
from safearray._backends.cuda.runtime import Stream
from safearray._backends.cuda.slots import SLOT, verdict_bits
from safearray._backends.cuda.view import DeviceView, adopted
from safearray._backends.protocol import Graph, Recording
from safearray._ir.dtypes import Raw
from safearray._status.fault import NO_KINDS, Kind
from safearray._status.history import CLEAN, History, Page, merge_all
from safearray._status.origin import Checks
from safearray._status.policy import Policy, current_policy
from safearray._status.replays import CapturedChecks

T = TypeVar("T")
_STAGED_SLOTS = 1024  # in a page, unless one operation takes more


class StagedPage(Slots):
    """The slots that a graph's kernels write. They are clean between replays."""

    captured: CapturedChecks

    def __init__(self, staging: "Staging", capacity: int) -> None:
        self.device, self.stream = staging.private_bytes(capacity * SLOT.itemsize), staging.stream
        Slots.__init__(self, staging.launcher.runtime, self.device.data.ptr, capacity)

    def memory(self) -> tuple[Raw, Stream]:
        return self.device, self.stream


class Staging:
    """Gives slots to kernels that are being captured, and relays what each replay writes there."""

    def __init__(self, launcher: Launcher) -> None:
        self.launcher = launcher
        self.stream = launcher.runtime.xp.cuda.Stream(non_blocking=True)
        self.kept: list[object] = []  # the objects whose memory or code the graph uses
        self._own_pool = launcher.runtime.private_pool(self)
        self._relay = Functions(launcher.runtime, relay_kernel)
        self._staged: list[StagedPage] = []

    def owns(self, page: Page) -> bool:
        return page in self._staged

    def private_bytes(self, size: int) -> Any:
        """Allocate bytes that no temporary of the graph has ever used."""
        xp = self.launcher.runtime.xp
        with xp.cuda.using_allocator(self._own_pool.malloc):
            return xp.empty(size, np.uint8)

    def reserve(self, checks: Checks | None) -> tuple[int, History]:
        """Reserve slots for the running operation, and return their address and its history."""
        if checks is None:
            return 0, CLEAN
        if not self._staged or self._staged[-1].used + checks.count > self._staged[-1].capacity:
            self._staged.append(StagedPage(self, max(checks.count, _STAGED_SLOTS)))
        page = self._staged[-1]
        return page.address + page.used * SLOT.itemsize, page.reserve(checks)

    def address_of_ignored(self, kinds: Kind) -> int:
        """Return the address of the verdict bits that a replay's caller ignores, or 0 for none."""
        return 0

    def _seal(self) -> None:
        """Make the slots ready for a first replay, by work on the current stream."""
        for page in self._staged:
            page.captured = CapturedChecks(page.origins)
            page.device.data.memset_async(0, page.device.size)
        self.launcher.stream().synchronize()

    def _move_slots(self, staged: StagedPage) -> History:
        context = self.launcher.begin(staged.captured.checks)
        assert context.page is not None
        context.page.mark_as_replay(staged, staged.captured.next_replay())
        context.argument.word(staged.address)
        context.argument.word(staged.used)
        context.launch(self._relay.get(context.argument), -(-staged.used // RELAY_THREADS))
        return context.finish()


class _Loan:
    """Owns a block while an array uses it, then returns it to the capture's free list."""

    def __init__(self, block: object, capture: "FollowedCapture", key: tuple[int, int]) -> None:
        self._block, self._capture, self._key = block, weakref.ref(capture), key

    def __del__(self) -> None:
        if (capture := self._capture()) is not None:
            capture.free.setdefault(self._key, []).append(self._block)


class FollowedCapture(Staging, Recording):
    """Follows a capture that a checked program makes by itself.

    The program's pool may give a freed block to anyone, and the program does not know that the
    graph uses our scratch memory. So what we allocate meanwhile stays ours until the graph goes.
    """

    def __init__(self, launcher: Launcher, stream: Stream) -> None:
        Staging.__init__(self, launcher)
        self._handle = stream.ptr
        self.free: dict[tuple[int, int], list[Any]] = {}  # by the stream and the size
        self._staged.append(StagedPage(self, _STAGED_SLOTS))  # a strict capture forbids `malloc`
        launcher.recordings[self._handle] = self
        launcher.followed.append(self)
        launcher.runtime.allocate = self._allocate

    def _allocate(self, size: int) -> Any:
        cuda = self.launcher.runtime.xp.cuda
        if not self.launcher.is_recording():
            return cuda.alloc(size)
        key = self.launcher.stream().ptr, size
        free = self.free.get(key)
        block = free.pop() if free else cuda.alloc(size)
        loan = _Loan(block, self, key)
        return cuda.MemoryPointer(cuda.UnownedMemory(block.ptr, size, loan, block.device_id), 0)

    def end(self) -> None:
        launcher, runtime = self.launcher, self.launcher.runtime
        del launcher.recordings[self._handle]
        launcher.followed.remove(self)
        others = launcher.followed
        runtime.allocate = others[-1]._allocate if others else runtime.xp.cuda.alloc
        for page in self._staged:
            page.known = -1  # all slots, so that escaped histories read as clean
        self._staged = [page for page in self._staged if page.used]
        with runtime.on(self.stream):
            self._seal()

    def collect(self, stream: Stream | None) -> History:
        with self.launcher.runtime.on(stream or self.launcher.stream()):
            return merge_all([self._move_slots(page) for page in self._staged])


class CudaGraph(Staging, Graph):
    def __init__(self, launcher: Launcher, poll: PollPlan) -> None:
        Staging.__init__(self, launcher)
        # What the function frees stays in this pool, from which nobody else takes memory.
        self._pool, self._poll = launcher.runtime.private_pool(self), poll
        self._questions: list[tuple[int, Kind, DeviceView]] = []
        # For `has_faults` in the graph: the ignored verdict bits on the device, and their kinds.
        self._ignored_word: Any = None
        self._ignored: Kind | None = None
        self._asked = NO_KINDS

    def record(self, function: Callable[[], T]) -> T:
        runtime = self.launcher.runtime
        with runtime.current():
            runtime.prepare_for_capture(self.stream)
            try:
                with (
                    runtime.keeping_fft_plans(self.stream, self.kept),
                    runtime.on(self.stream),
                    runtime.xp.cuda.using_allocator(self._pool.malloc),
                ):
                    result = self._capture(function)
            finally:
                for page in self._staged:
                    page.known = -1  # all slots, so that escaped histories read as clean
            self._seal()
        return result

    def _capture(self, function: Callable[[], T]) -> T:
        self.stream.begin_capture()
        try:
            self.launcher.recordings[self.stream.ptr] = self
            result = function()
        except BaseException:
            with contextlib.suppress(RuntimeError):  # if that has spoilt the capture
                self.stream.end_capture()
            raise
        finally:
            self.launcher.recordings.pop(self.stream.ptr, None)
        self._graph = self.stream.end_capture()
        return result

    def ask_before_replay(self, inputs: int, kinds: Kind) -> int:
        """Return the address of a flag, set before each replay: whether some inputs have faults."""
        answer = adopted(self.launcher.runtime, self.private_bytes(1))
        self._questions.append((inputs, kinds, answer))
        return answer.address

    def address_of_ignored(self, kinds: Kind) -> int:
        if self._ignored_word is None:
            self._ignored_word = self.private_bytes(8).view(np.uint64)
        self._asked |= kinds
        return int(self._ignored_word.data.ptr)

    def _write_ignored(self, policy: Policy) -> None:
        for each in policy.filters:
            if each.kinds & self._asked:
                raise RuntimeError(
                    "has_faults in a graph cannot follow an ignore of some operations or modules "
                    "around its replay; put that ignore inside the captured function"
                )
        if policy.ignored is not self._ignored:
            self._ignored_word.fill(verdict_bits(policy.ignored))
            self._ignored = policy.ignored

    def replay(self, history_of_inputs: Callable[[int], History]) -> dict[Page, History]:
        if not self.launcher.is_current():
            with self.launcher.runtime.current():
                return self.replay(history_of_inputs)
        if self._ignored_word is not None:
            self._write_ignored(current_policy())
        for inputs, kinds, answer in self._questions:
            self._poll.run(history_of_inputs(inputs), kinds, answer)
        self._graph.launch(self.launcher.stream())
        return {page: self._move_slots(page) for page in self._staged}
