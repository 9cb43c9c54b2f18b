"""Defers the elementwise operations of a statement on CuPy's arrays, to run them as one kernel.

It keeps the rules of "Deferral" in the architecture. An operation only notes its operands and its
origin, since what is particular to their sizes is left to the kernel's tape.
"""

from __future__ import annotations

from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any, Final, final
from weakref import ref

from safearray._backends.protocol import Backend
from safearray._core.defer.deferred import Deferred
from safearray._core.defer.log import ENDS_STATEMENT
from safearray._core.defer.pending import Pending
from safearray._core.defer.recorder import recorder_of_thread
from safearray._core.defer.scopes import Scope
from safearray._core.defer.sites import consumer_of, cool_down, is_automatic, site_at
from safearray._core.defer.terms import CALL, OPERATOR, Term
from safearray._core.driver import bind_operands, submit
from safearray._core.operations import Operation, new_map
from safearray._core.plans import Conversion, Key
from safearray._core.storage import OPEN, Storage, Tracked
from safearray._ir.dtypes import Shape, View
from safearray._ir.shapes import are_equal, joined
from safearray._native import (
    Size,
    frame_code,
    frame_offset,
    identity,
    references_to,
    thread_serial,
    unchecked,
)
from safearray._runner.device.arrays import (
    CUPY,
    NO_OPTIONS,
    Temporary,
    as_array,
    as_operand,
    flush_statement,
    is_on,
    waiting_in_thread,
)
from safearray._runner.device.outlines import Fusion, Outline
from safearray._runner.device.verdicts import Verdicts
from safearray._status.activity import activity_of_thread, count_call
from safearray._status.callsite import calling_frame
from safearray._status.origin import Origin, origin_here
from safearray._status.policy import current_policy, detected_kinds

_MOST_LEAVES: Final[Size] = 24  # of an operand that is fused into its operation
# An expression this long or this large gains at once. Others must first recur more often.
_LONG: Final[Size] = 4  # operations
_LARGE_BYTES: Final[Size] = 2**22  # from this size, a kernel takes longer than its launch
_PATIENCE: Final[Size] = 8
_NOTICEABLE_BYTES: Final[Size] = 2**18
_ONLY_OURS: Final[Size] = 2  # references to an array: its one holder's, and a local variable's


@final
class Outlines:
    """The outlines that end in one ufunc. `lower` takes its operands' kinds, and may give None."""

    root: Key  # then the backend, the detected kinds, and each operand's outline, dtype or type
    lower: Callable[[list[Any]], Any]
    by_cupy: Verdicts

    def __init__(self, lower: Callable[[list[Any]], Any], by_cupy: Verdicts) -> None:
        self.root, self.lower, self.by_cupy = Key(None, None), lower, by_cupy


class Link(Temporary):
    """One operation, whose operands may be links too. They have its shape."""

    _outline: Outline
    _outlines: Outlines
    _shape: Shape
    _operands: list[Any] | None  # None once it has run
    _origin: Origin | None  # None if it cannot fault
    _stream: object
    # Where it was called, and the offset up to which only our code runs in that frame.
    _frame: Size
    _code: CodeType
    _offset: Size
    _until: Size

    def result_dtype(self) -> Any:
        return self._outline.dtype

    def result_shape(self) -> Shape:
        return self._shape

    def is_worth_handing_over(self) -> bool:
        """Whether it has yet to run, and is so large that a reduction should compute it."""
        return self._operands is not None and self._bytes() >= CUPY.bytes_worth_a_batch

    def may_be_operand(self) -> bool:
        """Whether it has yet to run, and keeps few arrays alive that CuPy would have freed."""
        if self._operands is None or self._outline.leaves > _MOST_LEAVES:
            return False
        size: Size = self._bytes()
        return size < _NOTICEABLE_BYTES or self._bytes_kept_alive() < 2 * size

    def _bytes_kept_alive(self) -> Size:
        operands = unchecked(list, self._operands)
        total: Size = 0
        for place in range(len(operands)):
            operand = operands[place]
            if self._outline.parts[place] is not None:
                total += unchecked(Link, operand)._bytes_kept_alive()
            elif type(operand) is CUPY.ndarray and references_to(operand) <= _ONLY_OURS:
                base = operand.base
                if base is None or references_to(base) <= _ONLY_OURS:
                    total += operand.nbytes
        return total

    def _bytes(self) -> Size:
        size: Size = self._outline.dtype.itemsize
        extent: Size
        for extent in self._shape:
            size *= extent
        return size

    def finish(self) -> object:
        if self._operands is not None:
            if self._outline.size == 1:  # nothing was fused
                cool_down(self._code, self._offset)
            _stop_waiting(self)
            self.result = self.run(None)
        return self.result

    def finish_late(self) -> None:
        backend = self._outline.backend
        _stop_waiting(self)
        if self.thread == thread_serial() and backend.stream() is self._stream:
            self.finish()
        else:
            with backend.back_on(self._stream):
                self.finish()

    def store(self, target: Any) -> bool:
        """Have its kernel write to `target`. Returns False if it cannot."""
        is_alike: bool = target.dtype == self._outline.dtype and target.shape == self._shape
        if self._operands is None or not is_alike or not is_on(self._outline.backend, target):
            return False
        _stop_waiting(self)
        flush_statement()
        self.run(target)
        return True

    def run(self, target: object) -> object:
        """Compute into `target`, or into a new array."""
        outline, operands, result = self._outline, unchecked(list, self._operands), None
        if outline.size > 1:
            leaves: list[Any] = []
            origins: list[Any] = []
            self._collect(leaves, origins)
            gains_at_once: bool = outline.size >= _LONG or self._bytes() >= _LARGE_BYTES
            fusion = outline.fusion(leaves, 1 if gains_at_once else _PATIENCE)
            result = None if fusion is None else _run_as(fusion, outline, leaves, target, origins)
            leaves.clear()  # so that each part frees its own, as in CuPy
            for place in range(len(operands) if result is None else 0):
                if outline.parts[place] is not None:
                    operands[place] = unchecked(Link, operands[place]).run(None)
        self._operands = None
        if result is None:
            result = _run_as(outline.alone, outline, operands, target, [self._origin])
        if result is None:  # an operand is not aligned
            args = tuple(operands) if target is None else (*operands, target)
            result = self._outlines.by_cupy.run(outline.backend, args, NO_OPTIONS)
        return result

    def _collect(self, leaves: list[Any], origins: list[Any]) -> None:
        operands, parts = unchecked(list, self._operands), self._outline.parts
        for place in range(len(operands)):
            if parts[place] is None:
                leaves.append(operands[place])
            else:
                unchecked(Link, operands[place])._collect(leaves, origins)
        origins.append(self._origin)

    def reduce(self, reduction: Callable[[Tracked], Tracked]) -> object:
        """Have the library run a reduction in the same kernel. Returns None if it cannot."""
        leaves: list[Any] = []
        self._collect(leaves, [])
        backend, recorder = self._outline.backend, recorder_of_thread()
        if OPEN or [
            x for x in leaves if type(x) is CUPY.ndarray and as_operand(x, backend) is None
        ]:
            return None
        _stop_waiting(self)
        scope = recorder.scope
        try:
            recorder.scope = _HANDOVER
            result = as_array(reduction(self._hand_over()))
        finally:
            recorder.scope, self._operands = scope, None
            recorder.flush(ENDS_STATEMENT)
        return result

    def _hand_over(self) -> Tracked:
        """Add it to the library's batch."""
        outline, operands = self._outline, unchecked(list, self._operands).copy()
        for place in range(len(operands)):
            if outline.parts[place] is not None:
                operands[place] = unchecked(Link, operands[place])._hand_over()
            elif type(operands[place]) is CUPY.ndarray:
                operands[place] = as_operand(operands[place], outline.backend)
        call = new_map(operands)
        call.backend = outline.backend
        recorder_of_thread().admit(call, None)
        bind_operands(call, len(operands), len(operands))
        call.lowered, call.order = outline.lowered, "C"
        x: Tracked = submit(call)
        unchecked(Deferred, x._lazy_view).origin = self._origin
        return x


class _Handover(Scope):
    """In this scope every operation joins the batch, and a reduction launches it."""

    def __init__(self) -> None:
        self.is_function = False

    def admit(self, pending: Pending, operation: Operation, frame: FrameType | None) -> None:
        pending.join(operation.backend, current_policy())
        operation.joins_batch = True

    def guard(self, pending: Pending, operation: Operation, storage: Storage, view: View) -> View:
        return view


_HANDOVER: Scope = _Handover()


def _run_as(
    fusion: Fusion, outline: Outline, leaves: list[Any], target: object, origins: list[Any]
) -> object:
    """Run a kernel whose faults belong to operations that were called earlier."""
    activity = activity_of_thread()
    outer, outer_caller = activity.origins, activity.caller
    try:
        activity.origins, activity.caller = origins, identity(calling_frame())
        return fusion.run(outline.backend, leaves, target)
    finally:
        activity.origins, activity.caller = outer, outer_caller


def _stop_waiting(link: Link) -> None:
    waiting, link.waiting = link.waiting, None
    for place in range(0 if waiting is None else len(waiting)):
        if unchecked(list, waiting)[place] is link.entry:  # `remove` would call a link's ``==``
            del unchecked(list, waiting)[place]
            return


def add(
    outlines: Outlines, backend: Backend, args: tuple[Any, ...], out: Any, frame: Any
) -> object:
    """Defer a ufunc's call, or end an expression with it. None leaves the call to run by itself.

    `args` has its inputs, and then `out` if that is not None.
    """
    inputs: Size = len(args) - (out is not None)
    latest = _latest_in_statement(frame)
    until: Size = -1 if out is not None else _proved_until(frame, latest)
    shape = _shape_of(args)
    if shape is None or (until < 0 and latest is None):
        return None
    if out is not None and (type(out) is not CUPY.ndarray or not are_equal(out.shape, shape)):
        return None
    operands: list[Any] = []
    outline = _outline_of(outlines, backend, args, inputs, shape, operands)
    if outline is None or (until < 0 and outline.size == 1) or not _convert(outline, operands):
        return None
    if out is not None and (out.dtype != outline.dtype or not is_on(backend, out)):
        return None
    if not _take_parts(outline, operands):
        return None
    count_call()
    link = unchecked(Link, CUPY.temporary())
    link._outline, link._outlines, link._shape, link._operands = outline, outlines, shape, operands
    link._origin = origin_here() if outline.lowered.can_fault else None
    if until < 0:
        if out is not None:
            flush_statement()
        return link.run(out)
    link._frame, link._code, link._offset = identity(frame), frame_code(frame), frame_offset(frame)
    link._until, link.thread, link.waiting = until, thread_serial(), waiting_in_thread()
    link._stream = backend.stream() if latest is None else latest._stream
    link.entry = ref(link)
    unchecked(list, link.waiting).append(link.entry)
    return link


def _take_parts(outline: Outline, operands: list[Any]) -> bool:
    """Keep the operands from running by themselves. False if a flush has just run one of them."""
    are_waiting: bool = True
    for place in range(len(operands)):
        if outline.parts[place] is not None:
            _stop_waiting(operands[place])
            are_waiting = are_waiting and unchecked(Link, operands[place])._operands is not None
    return are_waiting


def _latest_in_statement(frame: Any) -> Link | None:
    """The running statement's latest link that waits. Those of an interrupted one are launched."""
    waiting = waiting_in_thread()
    if not waiting:
        return None
    latest = unchecked(Link, waiting[-1]())
    if frame is not None and latest._frame == identity(frame) and latest._code is frame_code(frame):
        offset: Size = frame_offset(frame)
        if latest._offset < offset <= latest._until:
            return latest
    flush_statement()
    return None


def _proved_until(frame: Any, latest: Link | None) -> Size:
    """The offset up to which only our code runs and takes this call's result, or else -1."""
    site: Term | None = None if frame is None else site_at(frame_code(frame), frame_offset(frame))
    if site is None or site.consumer is None or OPEN:
        return -1
    policy, consumer = current_policy(), None
    may_wait: bool = (
        policy.recording and not policy.waits and (latest is not None or is_automatic())
    )
    if may_wait and (site.kind == OPERATOR or site.kind == CALL):
        consumer = consumer_of(site, frame, CUPY.vocabulary)
    if consumer is not None and latest is not None and consumer.offset <= latest._until:
        return latest._until
    # A first call must be shown to come from the interpreter, since compiled code needs an array.
    given = None if latest is None else site
    if consumer is not None and CUPY.vocabulary.is_ours(consumer, frame, given):
        return consumer.offset
    cool_down(frame_code(frame), frame_offset(frame))
    return -1


def _shape_of(args: tuple[Any, ...]) -> Shape | None:
    """The shape to which arguments broadcast, or None if they do not, or to no elements."""
    shape: Shape | None = ()
    for value in args:
        if type(value) is CUPY.ndarray:
            shape = joined(unchecked(tuple, shape), value.shape)
        elif type(value) is CUPY.temporary:
            shape = joined(unchecked(tuple, shape), unchecked(Link, value)._shape)
        if shape is None:
            return None
    return None if 0 in unchecked(tuple, shape) else shape


def _outline_of(
    outlines: Outlines,
    backend: Backend,
    args: tuple[Any, ...],
    inputs: Size,
    shape: Shape,
    operands: list[Any],
) -> Outline | None:
    """Fill `operands`, and return the call's outline, or None if our kernels cannot compute it."""
    key: Key = outlines.root.then(backend).then(detected_kinds())
    for place in range(inputs):
        value = args[place]
        if type(value) is CUPY.temporary:
            link = unchecked(Link, value)
            is_alike: bool = link._outline.backend is backend and are_equal(link._shape, shape)
            if is_alike and link.may_be_operand():
                key = key.then(link._outline)
                operands.append(link)
                continue
            value = link.finish()
        if type(value) is CUPY.ndarray and not is_on(backend, value):
            return None
        key = key.then(value.dtype if type(value) is CUPY.ndarray else type(value))
        operands.append(value)
    if key.plan is None:
        kinds = key.parts()[2:]
        lowered = outlines.lower([each.dtype if type(each) is Outline else each for each in kinds])
        parts = [each if type(each) is Outline else None for each in kinds]
        key.plan = False if lowered is None else Outline(backend, lowered, parts)
    return None if key.plan is False else unchecked(Outline, key.plan)


def _convert(outline: Outline, operands: list[Any]) -> bool:
    """Give the numbers their dtypes. Returns False if one of them does not plainly fit."""
    conversion: Conversion
    for conversion in outline.lowered.conversions:
        number = conversion.if_it_fits(operands[conversion.position])
        if number is None:
            return False
        operands[conversion.position] = number
    return True
