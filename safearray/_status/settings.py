"""What `strict`, `ignore` and `np.errstate` together make of a fault."""

from typing import Any, NamedTuple

from safearray._status.controls import CONTROLS
from safearray._status.errstate import ERRSTATE, modes_of
from safearray._status.fault import NO_KINDS, Kind


class Settings(NamedTuple):
    strict: Kind
    ignored: Kind
    errstate: object

    @property
    def meaning(self) -> tuple[object, ...]:
        """Equal for settings that do the same, which two values of `errstate` never are."""
        return self.strict, self.ignored, modes_of(self.errstate)

    def response(self, kind: Kind) -> tuple[str, Any] | None:
        """What the operation itself must do about a fault: NumPy's mode, and its handler."""
        modes = modes_of(self.errstate)
        if kind in self.strict or kind in modes.raised:
            return "raise", None
        return (modes.handled[kind], modes.handler) if kind in modes.handled else None


def current_settings() -> Settings:
    controls = CONTROLS.get()
    return Settings(controls.strict, controls.ignored, ERRSTATE.get(None))


def must_wait(strict: Kind, ignored: Kind, errstate: object) -> bool:
    """Whether some kind of fault would need a response."""
    if strict is not NO_KINDS:
        return True
    urgent = NO_KINDS if errstate is None else modes_of(errstate).urgent
    return urgent is not NO_KINDS and urgent not in ignored
