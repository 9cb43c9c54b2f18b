"""Reads an instance's `__slots__`, without running any code of its class or its metaclass."""

from types import MemberDescriptorType

_BASES_OF, _MEMBERS_OF = (vars(type)[name].__get__ for name in ("__mro__", "__dict__"))


def slots_of(
    instance: object, left_out: type | tuple[()] = ()
) -> dict[MemberDescriptorType, object]:
    """The values that are set, by their descriptors. Subclasses of `left_out` contribute none."""
    found = {}
    for base in _BASES_OF(type(instance)):
        members = _MEMBERS_OF(base)
        if "__slots__" not in members or issubclass(base, left_out):
            continue
        for slot in members.values():
            if type(slot) is MemberDescriptorType and slot.__objclass__ is base:
                try:  # noqa: SIM105  (quicker than `suppress`)
                    found[slot] = slot.__get__(instance)
                except AttributeError:  # it is unset
                    pass
    return found
