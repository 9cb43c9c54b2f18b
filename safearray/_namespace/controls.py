"""`strict`, `ignore` and `watch`."""

import functools
import inspect
import threading
from collections.abc import Callable, Iterable
from typing import Any, Self, TypeVar, overload

from safearray._status.errors import NO_ERRORS, Errors
from safearray._status.fault import NO_KINDS, Kind
from safearray._status.history import CLEAN, History, Page, merge
from safearray._status.policy import current_policy, pop, push
from safearray._status.reactions import noticed

F = TypeVar("F", bound=Callable[..., Any])
Kinds = Kind | str | Iterable[Kind | str] | None

_MOST_RECENT_PAGES = 4


def _chosen(kinds: Any) -> Kind:
    return ~NO_KINDS if kinds is None else _as_kinds(kinds)


def _as_kinds(kinds: Any) -> Kind:
    if isinstance(kinds, Kind):
        return kinds
    if isinstance(kinds, str) and kinds.upper() in Kind.__members__:
        return Kind[kinds.upper()]
    if isinstance(kinds, Iterable) and not isinstance(kinds, str | bytes):
        return functools.reduce(Kind.__or__, map(_as_kinds, kinds), NO_KINDS)
    error = ValueError if isinstance(kinds, str) else TypeError
    raise error(f"unknown kind {kinds!r}; the kinds are {', '.join(Kind.__members__)}")


def _is_function(argument: Any) -> bool:
    """Whether a control was used as a bare decorator, with no parentheses."""
    return callable(argument) and not isinstance(argument, type)


class _Setting:
    """A context manager and decorator that makes some kinds strict and others ignored."""

    def __init__(self, strict: Kind = NO_KINDS, ignored: Kind = NO_KINDS) -> None:
        self._strict, self._ignored = strict, ignored

    def __enter__(self) -> None:
        outer = current_policy()
        push(
            strict=outer.strict & ~self._ignored | self._strict,
            ignored=outer.ignored & ~self._strict | self._ignored,
        )

    def __exit__(self, *exception: object) -> None:
        pop()

    def __call__(self, function: F) -> F:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(
                "a generator runs after its call has returned; put a with block around the "
                "statements inside it"
            )

        def call(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        async def call_coroutine(*args: Any, **kwargs: Any) -> Any:
            with self:
                return await function(*args, **kwargs)

        wrapper: Any = call_coroutine if inspect.iscoroutinefunction(function) else call
        wrapped: F = functools.update_wrapper(wrapper, function)  # type: ignore[assignment]
        return wrapped


@overload
def strict(kinds: Kinds = None) -> _Setting: ...
@overload
def strict(kinds: F) -> F: ...
def strict(kinds: Any = None) -> Any:
    """Raise `NumericsError` from the faulty operation itself. On a GPU, every operation waits.

    A context manager and a decorator. For each kind, the innermost `strict` or `ignore` wins, and
    both outrank `numpy.errstate`. A bad scatter index raises before anything is written; after
    any other fault, an in-place target has been written and keeps the fault.

    Parameters
    ----------
    kinds : Kind, str or an iterable of them, optional
        By default, every kind.
    """
    return strict()(kinds) if _is_function(kinds) else _Setting(strict=_chosen(kinds))


@overload
def ignore(kinds: Kinds = None) -> _Setting: ...
@overload
def ignore(kinds: F) -> F: ...
def ignore(kinds: Any = None) -> Any:
    """Record no new faults of some kinds. Results still inherit their operands' history.

    A context manager and a decorator, for code that makes NaN or Inf on purpose.

    Parameters
    ----------
    kinds : Kind, str or an iterable of them, optional
        By default, every kind.
    """
    return ignore()(kinds) if _is_function(kinds) else _Setting(ignored=_chosen(kinds))


class watch:
    """Collect every fault made in a ``with`` block, on any array, temporaries included.

    Nothing waits until `errors` is read. Watches nest, and each sees all of its block's faults.
    """

    def __init__(self) -> None:
        self._history = CLEAN
        self._recent: dict[Page, int] = {}  # pending slots that are not yet in the history
        self._lock = threading.RLock()
        self._open = 0

    @property
    def errors(self) -> Errors:
        """The faults so far. On a GPU, reading them waits for the block's work."""
        errors: Errors = noticed(self._merged().read())
        return errors

    def __enter__(self) -> Self:
        with self._lock:
            self._open += 1
        push(watchers=(*current_policy().watchers, self._add))
        return self

    def __exit__(self, *exception: object) -> None:
        pop()
        with self._lock:
            self._open -= 1

    def _add(self, own: History) -> None:
        """On every operation's path, so it takes no lock for slots that are pending."""
        if self._open:  # a task that began in the block may outlive it
            (errors, pages), recent = own.state, self._recent
            for page in pages:
                # One thread fills a page. If `_merged` comes between, it only gets slots twice.
                recent[page] = recent.get(page, 0) | pages[page]
            if errors is not NO_ERRORS or len(recent) > _MOST_RECENT_PAGES:
                self._merged(errors)

    def _merged(self, errors: Errors = NO_ERRORS) -> History:
        with self._lock:
            pages = self._recent.copy()
            self._history = merge(self._history, History(errors, pages))
            # Taken out only now, so that Ctrl-C loses none. Other threads may have added slots.
            taken = {page: self._recent.pop(page, 0) for page in pages}
            if taken != pages:
                self._history = merge(self._history, History(NO_ERRORS, taken))
            return self._history
