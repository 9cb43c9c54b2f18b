"""Finds where a check may branch without changing which products the assembler fuses.

It fuses a product into a sum, or into another product, within one block. A new branch between the
two would part them. One elsewhere can change which blocks it joins, and so bring two together.
"""

from collections.abc import Iterator

from safearray._backends.cuda.ptx.flow import Block
from safearray._backends.cuda.ptx.formats import Floats, closure, result_format
from safearray._backends.cuda.ptx.stand_ins import FOLDED, ROUNDINGS, is_fusible
from safearray._backends.cuda.ptx.syntax import Instruction


def free_to_branch(blocks: list[Block], floats: Floats) -> set[Instruction]:
    """The instructions before which a branch can go."""
    places = {i: (block, n) for block in blocks for n, i in enumerate(block.instructions())}
    free = set(places)
    for product in filter(is_fusible, places):
        block, start = places[product]
        for taker in _takers(product, floats):
            its_block, end = places.get(taker, (None, 0))
            if its_block is not block or end <= start:
                return set()
            free.difference_update(block.instructions()[start : end + 1])
    return free


def _takers(product: Instruction, floats: Floats) -> Iterator[Instruction]:
    """The instructions into which a product could be fused."""

    def uses_of(step: Instruction) -> Iterator[Instruction]:
        if step is product or step.name in FOLDED:
            yield from (use for register in step.results for use in floats.uses[register])

    for use in closure([product], uses_of) - {product}:
        if use.name in ("add", "sub", "mul") and result_format(use):
            yield from [use] * (use.name == "mul" or ROUNDINGS.isdisjoint(use.modifiers))
