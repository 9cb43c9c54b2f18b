"""Calls a function with its operations deferred."""

from typing import Any

from safearray._core.defer.log import ENDS_STATEMENT, RETURNS
from safearray._core.defer.recorder import Recorder, recorder_of_thread
from safearray._core.storage import next_epoch, tracked
from safearray._fuse.arguments import Wrapped, wrapped_result
from safearray._ir.dtypes import SCALAR_TYPES
from safearray._native import Size
from safearray._status.policy import current_policy, holding_faults
from safearray._status.reactions import enforce_held

_scalar_types: dict[Any, None] = dict.fromkeys([*SCALAR_TYPES, type(None), str])


class Deferring:
    _function: Any

    def __init__(self, function: Any) -> None:
        self._function = function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if _are_ours(args) and (not kwargs or _are_ours(tuple(kwargs.values()))):
            result = _call(self._function, args, kwargs)
        else:
            given = Wrapped(args, kwargs)
            try:
                result = _call(self._function, given.args, given.kwargs)
            finally:
                given.restore()
            given.warn_of_updates()
        return result if tracked(result) is not None else wrapped_result(result)


def _are_ours(arguments: tuple[Any, ...]) -> bool:
    for x in arguments:
        if tracked(x) is None and type(x) not in _scalar_types:
            return False
    return True


def _call(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    recorder = recorder_of_thread()
    if recorder.in_function and not recorder.is_paused:
        return function(*args, **kwargs)
    recorder.finish(ENDS_STATEMENT)
    policy = current_policy()
    if not policy.waits or policy.held is not None:
        return _call_deferring(recorder, function, args, kwargs)
    with holding_faults():
        result = _call_deferring(recorder, function, args, kwargs)
        enforce_held()
    return result


def _call_deferring(
    recorder: Recorder, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    was_in_function: bool = recorder.in_function
    was_paused: bool = recorder.is_paused
    epoch: Size = recorder.epoch
    policy = recorder.policy
    recorder.users += 1
    try:
        recorder.in_function, recorder.is_paused = True, False
        recorder.epoch, recorder.policy = next_epoch(), current_policy()
        recorder.update_listing()
        try:
            return function(*args, **kwargs)
        finally:
            recorder.finish(RETURNS)
    finally:
        recorder.in_function, recorder.is_paused = was_in_function, was_paused
        recorder.epoch, recorder.policy = epoch, policy
        recorder.users -= 1
        recorder.update_listing()
