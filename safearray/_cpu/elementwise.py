"""Checked elementwise programs. One NumPy call where that is provably clean, else by blocks."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from safearray._cpu.blocks import BLOCK, Block, blocks, memory_order, piece
from safearray._cpu.evaluate import Shortcut, evaluate, find_shortcut
from safearray._cpu.flags import quietly
from safearray._cpu.tally import Tally, first_in_block
from safearray._ops.dtypes import Raw, Shape
from safearray._ops.program import Program
from safearray._status.history import CLEAN, History
from safearray._status.origin import Check

_NO_OPTIONS: dict[str, Any] = {}


def elementwise(
    program: Program,
    inputs: Sequence[Raw],
    outs: Sequence[Raw] | None = None,
    where: Raw | None = None,
    order: str = "K",
) -> tuple[Sequence[Raw], History]:
    shortcut = find_shortcut(program)
    if outs is not None:
        return outs, _write(program, shortcut, inputs, outs, where)
    if shortcut is None:
        outs = _allocate(program, inputs, order)
    else:
        results, clean = shortcut.attempt(inputs, _NO_OPTIONS if order == "K" else {"order": order})
        if type(results) is np.ndarray:
            outs = (results,)
        else:
            outs = tuple(map(np.asarray, results if type(results) is tuple else [results]))
        if clean:
            return outs, CLEAN
    return outs, run_blocks(program, None, inputs, outs, None)


def _allocate(program: Program, inputs: Sequence[Raw], order: Any) -> Sequence[Raw]:
    """Outputs laid out as NumPy would lay them out."""
    dtypes = program.output_dtypes
    iterator = np.nditer(
        [*inputs, *[None] * len(dtypes)],
        flags=["zerosize_ok"],
        op_dtypes=[*[None] * len(inputs), *dtypes],
        order=order,
    )
    return iterator.operands[len(inputs) :]


def _write(
    program: Program,
    shortcut: Shortcut | None,
    inputs: Sequence[Raw],
    outs: Sequence[Raw],
    where: Raw | None,
) -> History:
    # A fault is judged from the operands, so they must outlive any call that may make one.
    operands = inputs if where is None else [*inputs, where]
    if shortcut and not (shortcut.rule and any(_overlaps(x, outs) for x in operands)):
        options = {"out": tuple(outs), "where": True if where is None else where}
        if shortcut.attempt(inputs, options)[1]:
            return CLEAN
        shortcut = None
    if outs[0].size > BLOCK or len(outs) > 1:
        inputs = [_safe_to_read(x, outs) for x in inputs]
    if where is not None and _overlaps(where, outs):
        where = where.copy()
    return run_blocks(program, shortcut if where is None else None, inputs, outs, where)


def _overlaps(array: Raw, outs: Sequence[Raw]) -> bool:
    return any(array is out or np.may_share_memory(array, out) for out in outs)


def _safe_to_read(array: Raw, outs: Sequence[Raw]) -> Raw:
    """A copy, if writing one block could change what a later block reads."""
    for out in outs:
        if array is not out and np.may_share_memory(array, out, max_work=1000):
            same_layout = (array.shape, array.strides) == (out.shape, out.strides)
            if not same_layout or array.ctypes.data != out.ctypes.data:
                return array.copy()
    return array


def run_blocks(
    program: Program,
    shortcut: Shortcut | None,
    inputs: Sequence[Raw],
    outs: Sequence[Raw],
    where: Raw | None,
) -> History:
    """Fill `outs` block by block, trying `shortcut` on each block before judging it."""
    lead = outs[0] if outs else inputs[0]
    shape = lead.shape
    if shortcut and lead.size <= BLOCK:
        if _try_block(shortcut, inputs, outs):
            return CLEAN
        shortcut = None
    inputs = [_stretched(x, shape) for x in inputs]
    considered = np.broadcast_to(True if where is None else where, shape)
    tally = Tally()
    for block in blocks(shape, memory_order(lead)):
        args = [piece(x, block) for x in inputs]
        targets = [piece(out, block) for out in outs]
        if not (shortcut and _try_block(shortcut, args, targets)):
            mask = piece(considered, block)
            quietly(_judge_block, program, args, targets, mask, where is None, tally, shape, block)
    return tally.history([Check(name, shape) for name in program.checks])


def _stretched(array: Raw, shape: Shape) -> Raw:
    return array if array.shape in ((), shape) else np.broadcast_to(array, shape)


def _try_block(shortcut: Shortcut, args: Sequence[Raw], targets: Sequence[Raw]) -> bool:
    results, clean = shortcut.attempt(args, _NO_OPTIONS)
    if clean:
        for target, result in zip(targets, results if len(targets) > 1 else [results], strict=True):
            target[...] = result
    return clean


def _judge_block(
    program: Program,
    args: Sequence[Raw],
    targets: Sequence[Raw],
    mask: Raw,
    unmasked: bool,
    tally: Tally,
    shape: Shape,
    block: Block,
) -> None:
    results, findings = evaluate(program, args)
    tally.add_findings(findings, mask, functools.partial(first_in_block, shape, block))
    for target, result in zip(targets, results, strict=True):
        np.copyto(target, result, where=unmasked or mask)
