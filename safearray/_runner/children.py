"""Carries a session into child processes, each of which leaves its findings in a file."""

import atexit
import multiprocessing.reduction
import multiprocessing.spawn
import os
import pickle
import signal
import sys
import threading
import uuid
from pathlib import Path
from typing import Any, NoReturn

from safearray._runner.host import HostArray, plain_view
from safearray._runner.session import Findings, Options, Session


class _Inheritance:
    """Starts a session as it is unpickled, which is before a spawned child imports the program."""

    def __init__(self, options: Options, folder: str) -> None:
        self._arguments = options, folder, list(sys.path)

    def __reduce__(self) -> tuple[Any, ...]:
        return _begin_spawned, self._arguments


def _begin_spawned(options: Options, folder: str, path: list[str]) -> None:
    if _session is None:
        sys.path[:] = path
        follow_children(Session(options), folder)
        _leave_findings_at_exit()


_session: Session | None = None
_folder = ""
_is_child = False
_prepare, _exit_now = multiprocessing.spawn.get_preparation_data, os._exit


def follow_children(session: Session, folder: str) -> None:
    global _session, _folder
    _session, _folder = session, folder

    def prepare(name: str) -> Any:
        return {**_prepare(name), "safearray": _Inheritance(session.options, folder)}

    def begin_forked() -> None:
        session.begin_child()
        _leave_findings_at_exit()

    multiprocessing.spawn.get_preparation_data = prepare
    multiprocessing.reduction.register(HostArray, _reduce_array)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=begin_forked)


def _reduce_array(x: Any) -> Any:
    """It stays checked between processes. Plain arrays come here too, as their types are equal."""
    if type(x) is HostArray:
        return _load_array, (plain_view(x),)
    return x.__reduce_ex__(pickle.DEFAULT_PROTOCOL)


def _load_array(data: Any) -> Any:
    return data.view(HostArray)


def _leave_findings_at_exit() -> None:
    """A child may end by returning, by `os._exit`, or by the signal with which a pool stops it."""
    global _is_child
    if not _is_child:
        _is_child = True
        atexit.register(_leave_findings)
        os._exit = _exit
    is_main = threading.current_thread() is threading.main_thread()
    if is_main and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _terminate)


def _exit(status: int) -> NoReturn:
    try:
        _leave_findings()
    finally:
        _exit_now(status)


def _terminate(number: int, frame: object) -> None:
    global _is_terminated
    _is_terminated = True
    if not _is_writing:
        _leave_findings()


_is_writing = _is_terminated = False


def _leave_findings() -> None:
    global _is_writing
    _is_writing = True
    try:
        findings = _session and _session.take()
        if findings and any(findings) and os.path.isdir(_folder):
            path = Path(_folder, uuid.uuid4().hex)
            path.write_bytes(pickle.dumps(findings))
            path.rename(path.with_suffix(".pickle"))
    finally:
        _is_writing = False
        if _is_terminated:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTERM)


def is_child() -> bool:
    return _is_child


def with_children(findings: Findings) -> Findings:
    for path in Path(_folder).glob("*.pickle"):
        findings = findings.joined(pickle.loads(path.read_bytes()))
    return findings
