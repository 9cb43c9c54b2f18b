"""The two scopes in which operations are deferred. Each says when its batch must be flushed."""

from types import FrameType

from numpy import ndarray

from safearray._backends.views import count_of
from safearray._core.defer.deferred import Deferred
from safearray._core.defer.layouts import snapshot
from safearray._core.defer.log import ENDS_STATEMENT
from safearray._core.defer.pending import Pending
from safearray._core.defer.sites import (
    consumer_of,
    has_been_read,
    is_automatic,
    leads_to_where,
    site_at,
)
from safearray._core.defer.terms import OF_SAFEARRAYS, Term
from safearray._core.operations import Operation
from safearray._core.storage import Storage, Tracked, next_epoch, tracked
from safearray._ir.dtypes import View
from safearray._native import Size, identity, unchecked
from safearray._status.policy import current_policy

_LARGE: Size = 2**18  # elements


class Scope:
    """Decides which operations wait, and what they must copy in order to wait safely."""

    is_function: bool

    def admit(self, pending: Pending, operation: Operation, frame: FrameType | None) -> None:
        """Set `joins_batch` and `is_urgent`, and flush a batch that the operation cannot join."""
        raise NotImplementedError

    def guard(self, pending: Pending, operation: Operation, storage: Storage, view: View) -> View:
        """Return the view, or a copy of it, so that a waiting operation sees no later write."""
        raise NotImplementedError


class Statement(Scope):
    """The scope outside `fuse`. A GPU result waits if its statement gives it straight back."""

    # In the frame with this id, only our code runs up to this offset.
    _frame: Size
    _until: Size

    def __init__(self) -> None:
        self.is_function, self._frame, self._until = False, 0, 0

    def admit(self, pending: Pending, operation: Operation, frame: FrameType | None) -> None:
        backend = operation.backend
        goes_on = not backend.on_host and self._continues(pending, operation, frame)
        # With nothing waiting here, a deferred operand is another thread's.
        if not goes_on and (pending.is_empty() or not _has_deferred(operation)):
            if not pending.logs or not current_policy().recording:
                return
            pending.join(backend, current_policy())
        operation.joins_batch, operation.is_urgent = True, not goes_on

    def guard(self, pending: Pending, operation: Operation, storage: Storage, view: View) -> View:
        # After an exception, a watch would run it late: maybe after a write through a plain array.
        operation.is_urgent = storage.exported and len(pending.watchers) > 0
        return view

    def _continues(self, pending: Pending, operation: Operation, frame: FrameType | None) -> bool:
        """Whether the result comes back to us in its statement, with no foreign code between."""
        if not pending.is_empty() and not self._is_within(pending, operation, frame):
            pending.flush(ENDS_STATEMENT)
        is_first: bool = pending.is_empty()
        if is_first and not has_been_read(operation.code) and not is_automatic():
            return False
        site = site_at(operation.code, operation.offset)
        if site is None or site.consumer is None or (is_first and not is_automatic()):
            return False
        if is_first and site.cooldown and not pending.logs:
            site.cooldown -= 1
            return False
        consumer: Term | None = consumer_of(site, frame, OF_SAFEARRAYS)
        if consumer is None:
            return False
        if not is_first and consumer.offset <= self._until:
            return True
        policy = current_policy()
        if policy.waits or not policy.recording:
            return False
        if not OF_SAFEARRAYS.is_ours(consumer, frame, site):
            return False
        if is_first:
            pending.join(operation.backend, policy)
        self._frame, self._until = identity(frame), consumer.offset
        return True

    def _is_within(self, pending: Pending, operation: Operation, frame: FrameType | None) -> bool:
        """Whether the operation is in the batch's statement, which an exception may have ended."""
        if pending.is_fused or not pending.roots or operation.backend is not pending.backend:
            return False
        latest = unchecked(Deferred, pending.roots[-1])
        if latest.code is not operation.code or not latest.offset < operation.offset <= self._until:
            return False
        return self._frame == identity(frame) and latest.is_held()


def _has_deferred(operation: Operation) -> bool:
    for operand in operation.args:
        x: Tracked | None = tracked(operand)
        if x is not None and x._lazy_storage.memory is None:
            return True
    return False


class FusedCall(Scope):
    """In one call of a fused function, operations wait until a value is needed or it returns."""

    needs_aliases: bool  # the call has read memory that was exported before it began
    _epoch: Size  # storages with this stamp or a later one were made during the call

    def __init__(self) -> None:
        self.is_function, self.needs_aliases, self._epoch = True, False, next_epoch()

    def admit(self, pending: Pending, operation: Operation, frame: FrameType | None) -> None:
        policy, callers = current_policy(), pending.callers_policy
        if not policy.recording:
            return
        pending.join(operation.backend, policy)
        operation.joins_batch = True
        # The function's own strict block raises at the operation, or at a `where` that excuses it.
        is_callers: bool = policy.strict is callers.strict and policy.errstate is callers.errstate
        if policy.waits and not is_callers:
            site = site_at(operation.code, operation.offset)
            operation.is_urgent = not leads_to_where(site, frame)

    def guard(self, pending: Pending, operation: Operation, storage: Storage, view: View) -> View:
        is_new: bool = storage.stamp >= self._epoch
        if storage.exported and (is_new or self._is_aliased(pending, storage)):
            view = snapshot(view, operation.backend)
        elif is_new:
            storage.stamp = 0  # so that it counts towards `large_arrays` only once
        else:
            return view
        pending.large_arrays += count_of(view) >= _LARGE
        return view

    def _is_aliased(self, pending: Pending, storage: Storage) -> bool:
        """Whether the function could write to the storage's memory through a plain array."""
        self.needs_aliases = True
        aliases, backend = pending.aliases, storage.backend
        if aliases is None:
            return True
        for alias in aliases:
            is_alike: bool = isinstance(alias, ndarray) == backend.on_host
            if is_alike and backend.overlaps(alias, storage.memory):
                return True
        return False
