"""Where, when and under what name an operation ran, and the faults that its counts become."""

import sys
import time
from collections.abc import Iterable
from contextvars import ContextVar
from typing import NamedTuple

from safearray._status.callsite import Site, find_site, locate
from safearray._status.controls import CONTROLS, Controls, Scope
from safearray._status.errstate import ERRSTATE, modes_of
from safearray._status.fault import Fault, Kind
from safearray._status.schedulers import Chunk, running_chunk
from safearray._status.settings import Settings

# Monotonic within a process, and comparable between processes as far as their clocks agree.
_EPOCH = time.time_ns() - time.perf_counter_ns()
# A fault's time is in nanoseconds, followed by these bits for its step and kind.
_ORDER_BITS = 24


class Traced(NamedTuple):
    """The name of a step of a fused function, with its line there and its place in the order."""

    op: str
    site: Site
    order: int
    settings: Settings | None = None  # if the function itself changed them for this step


Name = str | Traced


class Check(NamedTuple):
    """One checked step: its name, and the shape that its positions refer to."""

    op: Name
    shape: tuple[int, ...]


class Count(NamedTuple):
    """What a backend found of one kind in one check. `first` is a flat position in C order."""

    kind: Kind
    elements: int
    first: int
    nan: bool
    inf: bool


class _Label(NamedTuple):
    op: Name | None = None
    message: str = ""
    moment: int = 0


_NO_LABEL = _Label()
_label: ContextVar[_Label] = ContextVar("safearray_label", default=_NO_LABEL)

Origin = tuple[Site, int, _Label, Controls, object, Chunk | None]

_frame, _clock = sys._getframe, time.perf_counter_ns
_get_label, _get_controls, _get_errstate = _label.get, CONTROLS.get, ERRSTATE.get


def capture_origin() -> Origin:
    """Note the running operation. This frame and the two above must be safearray's own."""
    chunk = running_chunk()
    return find_site(_frame(3)), _clock(), _get_label(), _get_controls(), _get_errstate(None), chunk


def recorded_as(op: Name, message: str = "") -> Scope:
    """Record the block's faults under a public function's name. The outermost name wins."""
    label = _label.get()
    return Scope(_label, label if label.op else _Label(op, message, label.moment))


def at_one_moment() -> Scope:
    """Order the block's faults by their traced steps, in whatever order its kernels run."""
    return Scope(_label, _label.get()._replace(moment=_clock()))


def make_faults(origin: Origin, step: int, check: Check, counts: Iterable[Count]) -> list[Fault]:
    """The faults that `counts` stand for, in the operation's check number `step`."""
    site, started, label, controls, errstate, chunk = origin
    name = label.op or check.op
    settings = Settings(controls.strict, controls.ignored, errstate)
    if isinstance(name, Traced):
        site, step, settings = name.site, name.order, name.settings or settings
    filename, lineno = locate(site)
    moment = _EPOCH + (label.moment or started) << _ORDER_BITS
    unwarned = modes_of(settings.errstate).unwarned
    return [
        Fault(
            kind=count.kind,
            op=name.op if isinstance(name, Traced) else name,
            count=count.elements,
            index=_unravel(count.first, check.shape),
            shape=check.shape,
            filename=filename,
            lineno=lineno,
            nan=count.nan,
            inf=count.inf,
            message=label.message,
            chunk=chunk,
            _time=moment + step * len(Kind) + count.kind.value.bit_length(),
            _noticed=count.kind in unwarned,
            _response=settings.response(count.kind),
        )
        for count in counts
        if count.kind not in settings.ignored
    ]


def _unravel(position: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    index = []
    for extent in reversed(shape):
        position, coordinate = divmod(position, extent)
        index.append(coordinate)
    return tuple(reversed(index))
