"""Runs a call from a tape, once a call with the same signature has been taped.

A *signature* has all that decides a call's launches: the function, its options, and its operands'
types, shapes, strides and overlaps. It has no address, and not the value of a number.
"""

import itertools
from typing import Any, Final, final

import numpy as np

from safearray._backends.protocol import Arrival, Backend, NotReady, Tape
from safearray._backends.taping import Taping, begin_taping, end_taping, open_taping
from safearray._core.defer.recorder import recorder_of_thread
from safearray._core.plans import Conversion
from safearray._core.storage import OPEN
from safearray._native import Size, unchecked
from safearray._runner.device.arrays import CUPY
from safearray._runner.device.judging import record
from safearray._status.activity import calls_so_far, count_call
from safearray._status.policy import current_policy, detected_kinds

NUMBERS_VARY, WRITES_LAST = 1, 2  # the lowest bits of a tag, as in hooks.h
_MOST_SIGNATURES: Final[Size] = 32768
_TAG_STEP = 2 * max(NUMBERS_VARY, WRITES_LAST)
_tags = itertools.count(0, _TAG_STEP)
_NUMBERS: Any = int, float, complex, np.generic
_SEEN_ONCE: Any = object()
_UNTAPEABLE: Any = object()
_DECLINED: Any = object()
_repeats: dict[Any, Any] = {}  # by the signature: a `Repeat`, an `Arrival`, or one of those three


def new_tag(has_numbers: bool, writes_last: bool) -> int:
    """Stands for a function in signatures. The numbers that it `has` are operands, not options."""
    return next(_tags) | NUMBERS_VARY * has_numbers | WRITES_LAST * writes_last


@final
class Repeat:
    backend: Backend
    tape: Tape
    arrays: list[int]  # their positions among the arguments
    conversions: list[Conversion]  # of the numbers among them
    is_counted: bool
    result: Size  # its place among the pointers, or -1 if the call gives its last argument
    header: Any
    dtype: Any

    def run(self, args: tuple[Any, ...]) -> Any:
        """None if this call is not like the taped one after all."""
        scalars: list[Any] | None = None
        if self.conversions:
            scalars = _converted(self.conversions, args)
            if scalars is None:
                return None
        pointers = [args[position].data for position in self.arrays]
        if self.is_counted:
            count_call()
        history = self.tape.run(pointers, scalars)
        if history is None:
            return None
        record(history)
        if self.result < 0:
            return args[-1]
        return CUPY.array_from(self.header, self.dtype, pointers[self.result])


def _converted(conversions: list[Conversion], args: tuple[Any, ...]) -> list[Any] | None:
    scalars = []
    conversion: Conversion
    for conversion in conversions:
        try:
            scalar = conversion.plainly(args[conversion.position])
        except OverflowError:
            return None
        if scalar is None:
            return None
        scalars.append(scalar)
    return scalars


def repeated(
    backend: Backend, tag: Any, args: tuple[Any, ...], options: dict[str, Any], general: Any
) -> Any:
    """What ``general(backend, args, options)`` gives, with none of its steps deferred.

    That is a new array, or else `args[-1]`, or None if it leaves such calls to CuPy. Only its
    launches and its count are repeated, so it must have no other effect. While it is being taped,
    it may raise `NotReady`.
    """
    is_plain: bool = not OPEN and detected_kinds() is None and not backend.is_recording()
    signature = CUPY.signature_of(tag, args, options) if is_plain else None
    if signature is None:
        return _at_once(general, backend, args, options)
    known = _repeats.get(signature)
    if type(known) is Repeat and unchecked(Repeat, known).backend is backend:
        result = unchecked(Repeat, known).run(args)
        if result is not None:
            return result
    elif known is _SEEN_ONCE or (isinstance(known, Arrival) and known.is_done):
        try:
            return _taped(signature, tag, general, backend, args, options)
        except NotReady as lack:
            _repeats[signature] = lack.args[0]
            return None
    elif known is _DECLINED:
        return None
    elif known is None:
        if len(_repeats) >= _MOST_SIGNATURES:
            _repeats.clear()
        _repeats[signature] = _SEEN_ONCE
    return _at_once(general, backend, args, options)


def forget_tapes() -> None:
    _repeats.clear()


def is_being_taped() -> bool:
    return open_taping() is not None


def _at_once(general: Any, backend: Backend, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    recorder = recorder_of_thread()
    was_paused: bool = recorder.is_paused
    try:
        recorder.is_paused = was_paused or not OPEN
        return general(backend, args, options)
    finally:
        recorder.is_paused = was_paused


def _taped(
    signature: Any,
    tag: Any,
    general: Any,
    backend: Backend,
    args: tuple[Any, ...],
    options: dict[str, Any],
) -> Any:
    before: Size = calls_so_far()
    taping: Taping | None = begin_taping() if current_policy().recording else None
    try:
        result = _at_once(general, backend, args, options)
    finally:
        if taping is not None:
            end_taping()
    calls: Size = calls_so_far() - before
    if taping is not None and result is None:
        _repeats[signature] = _DECLINED
    elif taping is not None and calls <= 1:  # or else another thread has counted too
        repeat = _repeat_of(taping, backend, args, result, bool(tag & NUMBERS_VARY))
        if repeat is not None:
            repeat.is_counted = calls == 1
        _repeats[signature] = _UNTAPEABLE if repeat is None else repeat
    return result


def _repeat_of(
    taping: Taping, backend: Backend, args: tuple[Any, ...], result: Any, has_numbers: bool
) -> Repeat | None:
    repeat: Repeat = Repeat.__new__(Repeat)
    repeat.backend, repeat.result, repeat.conversions = backend, -1, []
    repeat.arrays = [at for at in range(len(args)) if type(args[at]) is CUPY.ndarray]
    operands = [backend.adopt(args[position]) for position in repeat.arrays]
    tape = backend.tape(taping, operands)
    if tape is None:
        return None
    repeat.tape = tape
    if result is not args[-1]:
        made = [view.address == result.data.ptr for view in taping.views]
        repeat.header, repeat.dtype = CUPY.header_of(result), result.dtype
        if True not in made or repeat.header is None:
            return None
        repeat.result = len(operands) + made.index(True)
    if not has_numbers or not taping.steps:
        return repeat
    numbers = [at for at in range(len(args)) if isinstance(args[at], _NUMBERS)]
    if len(numbers) != len(tape.scalars):
        return None
    repeat.conversions = [
        Conversion(numbers[i], tape.scalars[i].dtype) for i in range(len(numbers))
    ]
    again = _converted(repeat.conversions, args)
    if again is None or [x.tobytes() for x in again] != [x.tobytes() for x in tape.scalars]:
        return None
    return repeat
