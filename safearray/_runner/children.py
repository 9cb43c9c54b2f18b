"""Carries a session into child processes, each of which appends its findings to a file."""

import atexit
import contextlib
import io
import multiprocessing.reduction
import multiprocessing.spawn
import os
import pickle
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any, NoReturn

from safearray._runner.host import HostArray, plain_view
from safearray._runner.session import Findings, Options, Session

_prepare, _exit_now = multiprocessing.spawn.get_preparation_data, os._exit
_dumps = multiprocessing.reduction.ForkingPickler.dumps


class Family:
    """A session, with those of its process's children."""

    def __init__(self, options: Options, parents_folder: str | None = None) -> None:
        global _family
        self.session, self.is_child = Session(options), False
        self._folder = parents_folder or tempfile.mkdtemp(prefix="safearray-")
        self._read: dict[Path, int] = {}  # how many bytes of each file
        _family = self
        multiprocessing.spawn.get_preparation_data = self._prepare
        multiprocessing.reduction.register(HostArray, _reduce_array)

    def _prepare(self, name: str) -> Any:
        return {**_prepare(name), "safearray": _Inheritance(self.session.options, self._folder)}

    def become_child(self) -> None:
        """A pool kills its workers, so they also report whenever they send something."""
        self.session.forget()
        if not self.is_child:
            self.is_child, os._exit = True, self._exit
            atexit.register(self.report_to_parent)
            multiprocessing.reduction.ForkingPickler.dumps = self._dumps  # type: ignore[method-assign]

    def _dumps(self, *args: Any, **kwargs: Any) -> Any:
        data = _dumps(*args, **kwargs)
        self.report_to_parent()
        return data

    def _exit(self, status: int) -> NoReturn:
        try:
            self.report_to_parent()
        finally:
            _exit_now(status)

    def report_to_parent(self) -> None:
        findings = self.session.take()
        if any(findings):
            path = Path(self._folder, str(os.getpid()))  # which is gone if the parent has ended
            with contextlib.suppress(FileNotFoundError), path.open("ab", buffering=0) as file:
                file.write(pickle.dumps(findings))

    def take(self) -> Findings:
        """What has been found since the last time."""
        found = [self.session.take()]
        for path in Path(self._folder).glob("*"):
            with path.open("rb") as file:
                start = file.seek(self._read.get(path, 0))
                rest = io.BytesIO(file.read())
            with contextlib.suppress(EOFError, pickle.UnpicklingError):  # at what is being written
                while True:
                    found.append(pickle.load(rest))
                    self._read[path] = start + rest.tell()
        return Findings.joined(*found)

    def end(self) -> None:
        global _family
        _family, multiprocessing.spawn.get_preparation_data = None, _prepare
        self.session.end()
        shutil.rmtree(self._folder, ignore_errors=True)


_family: Family | None = None


class _Inheritance:
    """Starts a session as it is unpickled, which is before a spawned child imports the program."""

    def __init__(self, options: Options, folder: str) -> None:
        self._arguments = options, folder, list(sys.path)

    def __reduce__(self) -> tuple[Any, ...]:
        return _begin_spawned, self._arguments


def _begin_spawned(options: Options, folder: str, path: list[str]) -> None:
    if _family is None:
        sys.path[:] = path
        Family(options, folder).become_child()


def _begin_forked() -> None:
    if _family is not None:
        _family.become_child()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_begin_forked)


def _reduce_array(x: Any) -> Any:
    """It stays checked between processes. Plain arrays come here too, as their types are equal."""
    if type(x) is HostArray:
        return _load_array, (plain_view(x),)
    return x.__reduce_ex__(pickle.DEFAULT_PROTOCOL)


def _load_array(data: Any) -> Any:
    return data.view(HostArray)
