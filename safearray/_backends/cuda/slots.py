"""The layout of a slot, from which both the kernels' struct and the host's reading come."""

import numpy as np

from safearray._status.fault import Kind
from safearray._status.origin import Count

# All zero when clean, so that a page of slots needs one memset.
SLOT = np.dtype(
    [
        ("count", np.uint64, len(Kind)),
        # The complement of the lowest position, so that a maximum keeps it.
        ("earliest", np.uint64, len(Kind)),
        # Three bits for each kind: it occurred, it left a NaN, it left an Inf.
        ("verdicts", np.uint64),
    ]
)


def header() -> str:
    """What `status.cuh` needs to have been declared. `math.h` has taken the name OVERFLOW."""
    kinds = [f"{kind.name}ED" if kind is Kind.OVERFLOW else str(kind.name) for kind in Kind]
    fields = [name + "".join(f"[{n}]" for n in SLOT[name].shape) for name in SLOT.names or ()]
    return (
        f"enum Kind {{ {', '.join(kinds)}, KINDS }};\n"
        f"struct Slot {{ unsigned long long {', '.join(fields)}; }};\n"
    )


def decode(slot: np.void) -> list[Count]:
    counts, earliest, verdicts = slot["count"].tolist(), ~slot["earliest"], int(slot["verdicts"])
    return [
        Count(
            kind, counts[n], int(earliest[n]), verdicts >> 3 * n & 2 > 0, verdicts >> 3 * n & 4 > 0
        )
        for n, kind in enumerate(Kind)
        if counts[n]
    ]
