"""Checked elementwise programs. One NumPy call where that is provably clean, else by blocks."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from safearray._backends.cpu.blocks import BLOCK, Block, blocks, memory_order, piece
from safearray._backends.cpu.evaluate import Shortcut, block_size, evaluate_block, find_shortcut
from safearray._backends.cpu.flags import quietly
from safearray._backends.cpu.tally import Tally, first_in_block
from safearray._ir.dtypes import Raw, Shape
from safearray._ir.program import Program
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
    dtypes, arrays = program.output_dtypes, [x for x in inputs if x.ndim] or inputs[:1]
    iterator = np.nditer(
        [*arrays, *[None] * len(dtypes)],
        flags=["zerosize_ok"],
        op_dtypes=[*[None] * len(arrays), *dtypes],
        order=order,
    )
    return iterator.operands[len(arrays) :]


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
    if outs[0].size > block_size(program) or len(outs) > 1:
        inputs = [_safe_to_read(x, outs) for x in inputs]
    if where is not None and _overlaps(where, outs):
        where = where.copy()
    return run_blocks(program, shortcut if where is None else None, inputs, outs, where)


def _overlaps(array: Raw, outs: Sequence[Raw]) -> bool:
    return any(array is out or np.may_share_memory(array, out) for out in outs)


def _safe_to_read(array: Raw, outs: Sequence[Raw]) -> Raw:
    """A copy, if writing one block could change what a later block reads."""
    for out in outs:
        if array is not out and np.may_share_memory(array, out, max_work=1000):  # type: ignore[arg-type, unused-ignore]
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
    shape = outs[0].shape if outs else np.broadcast_shapes(*(x.shape for x in inputs))
    if shortcut and outs[0].size <= BLOCK:
        if _try_block(shortcut, inputs, outs):
            return CLEAN
        shortcut = None
    considered = np.broadcast_to(True if where is None else where, shape)
    tally = Tally()
    for block, args in cut_up(program, inputs, shape, outs):
        targets = [piece(out, block) for out in outs]
        if shortcut and _try_block(shortcut, args, targets):
            continue
        mask = piece(considered, block)
        results = run_block(program, args, tally, mask, shape, block)
        if len(targets) > 1:  # a result may be an operand that another result overwrites
            results = [x.copy() if _overlaps(x, targets) else x for x in results]
        for target, result in zip(targets, results, strict=True):
            np.copyto(target, result, where=where is None or mask)
    return tally.history([Check(name, shape) for name in program.checks])


def cut_up(
    program: Program, inputs: Sequence[Raw], shape: Shape, outs: Sequence[Raw] = ()
) -> Iterator[tuple[Block, list[Raw]]]:
    """The blocks of `shape`, in the memory order of the arrays, with the inputs' pieces."""
    lead = next((x for x in (*outs, *inputs) if x.shape == shape), None)
    order = range(len(shape)) if lead is None else memory_order(lead)
    inputs = [stretched(x, shape) for x in inputs]
    for block in blocks(shape, order, block_size(program)):
        yield block, [piece(x, block) for x in inputs]


def run_block(
    program: Program, args: Sequence[Raw], tally: Tally, mask: Raw, shape: Shape, block: Block
) -> list[Raw]:
    """The outputs for a block of `shape`. Faults are tallied where the block's mask is true."""
    results, findings = evaluate_block(program, args)
    if findings:
        quietly(tally.add_findings, findings, mask, functools.partial(first_in_block, shape, block))
    return results


def stretched(array: Raw, shape: Shape) -> Raw:
    return array if array.shape in ((), shape) else np.broadcast_to(array, shape)


def _try_block(shortcut: Shortcut, args: Sequence[Raw], targets: Sequence[Raw]) -> bool:
    results, clean = shortcut.attempt(args, _NO_OPTIONS)
    if clean:
        for target, result in zip(targets, results if len(targets) > 1 else [results], strict=True):
            target[...] = result
    return clean
