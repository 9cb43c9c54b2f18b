"""What `strict`, `ignore` and `np.errstate` together make of a fault."""

from typing import Any, NamedTuple

from safearray._status.errstate import modes_of
from safearray._status.fault import Kind
from safearray._status.policy import Policy


class Settings(NamedTuple):
    """The part of a policy that a step of a fused function may have for itself."""

    strict: Kind
    ignored: Kind
    errstate: object

    @property
    def meaning(self) -> tuple[object, ...]:
        """Equal for settings that do the same, which two values of `errstate` never are."""
        return self.strict, self.ignored, modes_of(self.errstate)


def settings_of(policy: Policy) -> Settings:
    return Settings(policy.strict, policy.ignored, policy.errstate)


def response(settings: Settings | Policy, kind: Kind) -> tuple[str, Any] | None:
    """What the operation itself must do about a fault: NumPy's mode, and its handler."""
    modes = modes_of(settings.errstate)
    if kind in settings.strict or kind in modes.raised:
        return "raise", None
    return (modes.handled[kind], modes.handler) if kind in modes.handled else None
