"""Follows histories through a captured call, so that each replay can pass them on the same way.

While the function runs, each storage that it meets has a *mark* for a history. What a storage
holds at the end then says which inputs and which of the graph's slots are behind it.
"""

import contextlib
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from safearray._backends.protocol import Backend
from safearray._core.defer.log import NEEDS_VALUES
from safearray._core.defer.recorder import recorder_of_thread
from safearray._core.storage import OBSERVERS, OPEN, Observer, Storage
from safearray._status.activity import count_call
from safearray._status.fault import NO_KINDS
from safearray._status.history import CLEAN, History, Page, Register, awaiting, known_as, merge
from safearray._status.policy import Scope, Watcher, current_policy, declared_policy
from safearray._status.reactions import react


class _Tracer(Observer):
    def __init__(self, backend: Backend) -> None:
        self.backend, self.thread, self.marks = backend, threading.get_ident(), Page()
        self.inputs: dict[Storage, History] = {}  # with the history that each had
        self.results: weakref.WeakSet[Storage] = weakref.WeakSet()
        self.stream: Any = None
        self.borrowed: set[Storage] = set()

    def made(self, storage: Storage) -> None:
        if self._is_ours(storage):
            self.results.add(storage)

    def met(self, storage: Storage) -> None:
        if not self._is_ours(storage) or (storage.backend.on_host and storage in self.results):
            return
        if storage.backend is not self.backend:
            names = storage.backend.name, self.backend.name
            raise RuntimeError("it uses an array on {} in a capture on {}".format(*names))
        if self.backend.stream() is not self.stream:
            raise RuntimeError("it uses another stream than the one that is being captured")
        if storage in self.inputs:
            return
        if storage not in self.results:
            mark = awaiting(self.marks, 1 << len(self.inputs))
            self.inputs[storage], storage.history = storage.history, mark
        elif storage.exported:
            self.borrowed.add(storage)

    def _is_ours(self, storage: Storage) -> bool:
        return storage.memory is not None and threading.get_ident() == self.thread

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        recorder = recorder_of_thread()
        OBSERVERS.append(self)
        try:
            recorder.is_captured = True
            yield
        finally:
            recorder.is_captured = False
            OBSERVERS.remove(self)
            self.marks.known = -1  # to the histories that have got out
            for storage, history in self.inputs.items():
                storage.history = history


class _Recipe(NamedTuple):
    """How a history comes about in a replay."""

    known: History
    inputs: int  # a bitmask
    slots: tuple[tuple[Page, int], ...]


def is_capturing() -> bool:
    return recorder_of_thread().is_captured


class Captured:
    """One call on a GPU. It keeps alive all that the call has touched."""

    def __init__(self, backend: Backend, function: Callable[[], Any]) -> None:
        _finish_deferred()
        self._graph, self._tracer, watcher = backend.new_graph(), _Tracer(backend), Watcher()
        self._updated: list[tuple[Storage, _Recipe]] = []
        self._replaced: list[tuple[Storage, _Recipe]] = []
        watcher.blocks = 1

        def call() -> Any:
            self._tracer.stream = backend.stream()
            result = function()
            _finish_deferred()
            self._read_recipes(watcher)
            return result

        # What becomes of a fault is for the caller of each replay to say.
        kinds = dict.fromkeys(["strict", "ignored"], NO_KINDS)
        policy = declared_policy().but(
            watchers=(watcher,), filters=(), held=None, stopper=None, **kinds
        )
        with Scope(policy), self._tracer.following():
            self.result = self._graph.record(call)
        self._inputs = list(self._tracer.inputs)

    def _read_recipes(self, watcher: Register) -> None:
        self._own = self._recipe(watcher.history)
        results = [each for each in self._tracer.results if not each.backend.on_host]
        self._replaced += [(each, self._recipe(each.history)) for each in results]
        for number, storage in enumerate(self._tracer.inputs):
            recipe = self._recipe(storage.history)
            if not recipe.inputs >> number & 1:  # it was cleared
                self._replaced.append((storage, recipe))
            elif recipe != (CLEAN, 1 << number, ()):
                self._updated.append((storage, recipe))

    def _recipe(self, history: History) -> _Recipe:
        errors = history.settle()
        slots = dict(history.pending())
        inputs = slots.pop(self._tracer.marks, 0)
        known = known_as(errors) if errors else CLEAN
        for page in [page for page in slots if not self._graph.owns(page)]:
            known = merge(known, awaiting(page, slots.pop(page)))  # by way of a CPU's array
        return _Recipe(known, inputs, tuple(slots.items()))

    def replay(self) -> None:
        count_call()
        _finish_deferred()
        given = [(1 << n, x.history) for n, x in enumerate(self._inputs) if x.history is not CLEAN]
        inherited: dict[int, History] = {}

        def history_of_inputs(inputs: int) -> History:
            if inputs not in inherited:
                history = CLEAN
                for bit, each in given:
                    history = merge(history, each) if bit & inputs else history
                inherited[inputs] = history
            return inherited[inputs]

        def follow(recipe: _Recipe) -> History:
            history = merge(history_of_inputs(recipe.inputs), recipe.known)
            for page, slots in recipe.slots:
                history = merge(history, own[page].of_checks(slots))
            return history

        own = self._graph.replay(history_of_inputs)
        for storage, recipe in self._updated:
            storage.add(follow(recipe))
        for storage, recipe in self._replaced:
            storage.history = follow(recipe)
        policy = current_policy()
        if policy.watchers or policy.waits:
            react(follow(self._own), policy)


def _finish_deferred() -> None:
    if OPEN:
        recorder_of_thread().finish(NEEDS_VALUES)
