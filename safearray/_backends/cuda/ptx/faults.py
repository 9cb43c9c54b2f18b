"""Turns what a rewritten kernel has written to its slot into faults."""

import math

from safearray._backends.cuda.ptx.sites import Site
from safearray._backends.cuda.ptx.tally import Finding, read_slot
from safearray._backends.cuda.slots import OwnLayout
from safearray._native import set_field
from safearray._status.fault import Fault, InKernel, Kind
from safearray._status.origin import Count, Origin, make_faults

_KINDS = Kind.DIVIDE_BY_ZERO, Kind.INVALID, Kind.OVERFLOW  # as `tags.py` numbers them


class KernelName(OwnLayout):
    """The name of a rewritten kernel's one check."""

    sites: list[Site]

    def faults(self, origin: Origin, step: int, slot: bytes) -> list[Fault]:
        found = read_slot(slot, self.sites)
        return [fault for finding in found for fault in _faults_of(finding, origin, step)]


def _faults_of(finding: Finding, origin: Origin, step: int) -> list[Fault]:
    kind, site = _KINDS[finding.kind], finding.site
    is_float = not site.operand_type.startswith(("s", "u"))
    nan, inf = kind is Kind.INVALID, is_float and kind is not Kind.INVALID
    faults = make_faults(origin, step, [Count(kind, finding.count, 0, nan, inf, finding.operands)])
    block = _coordinates(finding.block, finding.grid_size)
    thread = _coordinates(finding.thread, finding.block_size)
    for fault in faults:  # in place, since the fault may have been remembered as unread
        set_field(fault, "index", (finding.block, finding.thread))
        set_field(fault, "shape", (math.prod(finding.grid_size), math.prod(finding.block_size)))
        place = InKernel(site.operation, site.path, site.line, site.text, block, thread)
        set_field(fault, "kernel", place)
    return faults


def _coordinates(number: int, size: tuple[int, ...]) -> tuple[int, ...]:
    return number % size[0], number // size[0] % size[1], number // size[0] // size[1]
