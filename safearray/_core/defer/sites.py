"""Says whether the running operation's result is a temporary that comes straight back to us."""

from types import CodeType, FrameType
from typing import Final

from safearray._core.defer.bytecode import read_sites
from safearray._core.defer.terms import OF_SAFEARRAYS, Term, Vocabulary
from safearray._native import (
    Size,
    environment_variable,
    frame_code,
    frame_offset,
    identity,
    unchecked,
)

_MOST_CODES: Final[Size] = 1024
_COOLDOWN: Final[Size] = 64  # calls; after those a site is tried again, as its shapes may differ
_SETTINGS: dict[str, bool] = {
    **dict.fromkeys(["", "1", "on", "true", "yes"], True),
    **dict.fromkeys(["0", "off", "false", "no"], False),
}
# Each code object's terms, by its id. The entry holds the code, so that the id is not reused.
_read: dict[int, tuple[CodeType | None, dict[int, Term]]] = {}
_latest: tuple[CodeType | None, dict[int, Term]] = None, {}


def is_automatic() -> bool:
    """Whether statements fuse with no decorator."""
    text = environment_variable(b"SAFEARRAY_FUSE")
    setting = _SETTINGS.get(text.strip().lower()) if text else True
    if setting is None:
        raise ValueError(f"SAFEARRAY_FUSE must be 0 or 1, got {text!r}")
    return setting


def has_been_read(code: CodeType) -> bool:
    return _latest[0] is code or identity(code) in _read


def site_at(code: CodeType, offset: Size) -> Term | None:
    global _latest
    entry: tuple[CodeType | None, dict[int, Term]] | None = _latest
    if entry is None or entry[0] is not code:
        entry = _read.get(identity(code))
        if entry is None:
            if len(_read) >= _MOST_CODES:
                _read.clear()
            entry = _read[identity(code)] = code, read_sites(code)
        _latest = entry
    sites: dict[int, Term] = entry[1]
    return unchecked(Term, sites.get(offset))


def cool_down(code: CodeType, offset: Size) -> None:
    """Have the operation at that site run at once for its next calls."""
    site = site_at(code, offset)
    if site is not None:
        site.cooldown = _COOLDOWN


def may_defer(frame: FrameType | None) -> bool:
    """Whether the frame's operation is worth offering to a batch. This counts down its cooldown."""
    site = None if frame is None else site_at(frame_code(frame), frame_offset(frame))
    if site is None or site.consumer is None:
        return False
    if site.cooldown:
        site.cooldown -= 1
        return False
    return True


def consumer_of(site: Term | None, frame: FrameType | None, known: Vocabulary) -> Term | None:
    """The only term that takes the site's result, or None unless both can be deferred."""
    if site is None or site.consumer is None:
        return None
    consumer: Term = site.consumer
    both_defer: bool = known.is_deferring(site, frame) and known.is_deferring(consumer, frame)
    return consumer if both_defer else None


def leads_to_where(site: Term | None, frame: FrameType | None) -> bool:
    """Whether the site's result is used only to compute an argument of `where`."""
    consumer = consumer_of(site, frame, OF_SAFEARRAYS)
    while consumer is not None and not OF_SAFEARRAYS.is_where(consumer, frame):
        consumer = consumer_of(consumer, frame, OF_SAFEARRAYS)
    return consumer is not None
