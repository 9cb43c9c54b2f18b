"""A call's allocations and launches, to be repeated for operands that differ only in address."""

from __future__ import annotations

from typing import Any, Final, final

from safearray._backends.cuda.argument import Argument
from safearray._backends.cuda.cublas import TapedProduct
from safearray._backends.cuda.launcher import Desk, Launcher, TapedChecks, TapedLaunch
from safearray._backends.cuda.overlap import reach
from safearray._backends.cuda.taping import Taping
from safearray._backends.cuda.view import DeviceView
from safearray._native import Size, unchecked
from safearray._status.history import CLEAN, History, merge

_NOWHERE: Final[Size] = -1
_AMBIGUOUS: Final[Size] = -2


@final
class Address:
    """A word that points into one of the call's buffers: its operands, then its allocations."""

    word: Size
    buffer: Size
    offset: Size

    def __init__(self, word: Size, buffer: Size, offset: Size) -> None:
        self.word, self.buffer, self.offset = word, buffer, offset


@final
class Tape:
    scalars: list[Any]  # those of its last launch, which every run gives anew
    _launcher: Launcher
    _sizes: list[int]  # of the allocations
    _steps: list[Any]
    _addresses: list[list[Address]]  # for each step
    _allocate: Any

    def run(self, pointers: list[Any], scalars: list[Any] | None) -> History | None:
        """`pointers` are the operands', and gain the allocations'. None if it cannot run now."""
        launcher = self._launcher
        step: Any
        for step in self._steps:
            if type(step) is TapedProduct and not unchecked(TapedProduct, step).gemm.is_usable():
                return None
        for size in self._sizes:
            pointers.append(self._allocate(size))
        history: History = CLEAN
        desk: Desk | None = None
        for position in range(len(self._steps)):
            step, addresses = self._steps[position], self._addresses[position]
            if type(step) is TapedChecks:
                history = history if desk is None else merge(history, desk.finish())
                desk = launcher.begin(unchecked(TapedChecks, step).checks)
            elif type(step) is TapedLaunch:
                is_last: bool = position == len(self._steps) - 1
                _launch(
                    unchecked(Desk, desk), step, addresses, pointers, scalars if is_last else None
                )
            else:
                matrices = [_located(address, pointers) for address in addresses]
                unchecked(TapedProduct, step).run(matrices[0], matrices[1], matrices[2])
        return history if desk is None else merge(history, desk.finish())


def _located(address: Address, pointers: list[Any]) -> Size:
    start: Size = pointers[address.buffer].ptr
    return start + address.offset


def _launch(
    desk: Desk,
    launch: TapedLaunch,
    addresses: list[Address],
    pointers: list[Any],
    scalars: list[Any] | None,
) -> None:
    argument: Argument = desk.argument
    argument.restore(launch.words, launch.place_of_stamp)
    address: Address
    for address in addresses:
        argument.rewrite(address.word, _located(address, pointers))
    for position in range(0 if scalars is None else len(scalars)):
        argument.rewrite_scalar(launch.scalars[position][0], unchecked(list, scalars)[position])
    desk.launch(launch.function, launch.blocks)


def tape_of(taping: Taping, launcher: Launcher, operands: list[DeviceView]) -> Tape | None:
    """None if the call did more than a tape can, or a word's buffer cannot be told."""
    if taping.is_spoiled:
        return None
    tape: Tape = Tape.__new__(Tape)
    tape._launcher, tape._allocate, tape._steps = launcher, launcher.runtime.allocate, taping.steps
    tape._sizes = [view.size * view.itemsize for view in taping.views]
    tape._addresses, tape.scalars = [], []
    buffers = operands + taping.views
    for step in taping.steps:
        words = [] if type(step) is TapedChecks else step.numbers()
        addresses = [_address_in(buffers, place, words[place]) for place in range(len(words))]
        found = [address for address in addresses if address.buffer != _NOWHERE]
        if [address for address in found if address.buffer == _AMBIGUOUS]:
            return None
        tape._addresses.append(found)
        tape.scalars = [each[1] for each in step.scalars] if type(step) is TapedLaunch else []
    return tape


def _address_in(buffers: list[DeviceView], place: Size, word: Size) -> Address:
    """A word is known for an address by its value, so that no plan can forget to say so."""
    found = Address(place, _NOWHERE, 0)
    for buffer in range(len(buffers)):
        view: DeviceView = buffers[buffer]
        if word == view.address:
            return Address(place, buffer, 0)
        if view.address - reach(view, True) <= word < view.address + reach(view, False):
            is_first: bool = found.buffer == _NOWHERE
            found = Address(place, buffer if is_first else _AMBIGUOUS, word - view.address)
    return found
