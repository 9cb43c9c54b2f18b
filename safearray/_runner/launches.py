"""Notes the Python processes that a program starts and that we may be unable to follow.

A child joins the session through `safearray.pth`, if it has the session's variable. One that has
no journal in the end is named in the report.
"""

import functools
import importlib
import os
import re
import shlex
import shutil
import site
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from safearray._runner.endings import Endings
from safearray._runner.journal import Journal, journals_in
from safearray._runner.options import FOLDER_VARIABLE
from safearray._runner.patches import Patches

Word = str | bytes | os.PathLike[str]
_PYTHON = re.compile(r"(python|pypy)[\d.]*[td]?")
_NO_SITE = re.compile(r"-[bBdEIiOPqRsuv]*S.*")
_SHELLS = {"sh", "bash", "dash", "zsh"}
# These run the command that follows their own options.
_LAUNCHERS = {"env", "mpiexec", "mpirun", "nice", "nohup", "srun", "taskset", "time", "timeout"}
_LONGEST_COMMAND = 200


class Launches:
    def __init__(self, patches: Patches, journal: Journal, folder: str, endings: Endings) -> None:
        self._patches, self._journal, self._folder = patches, journal, folder
        self._endings = endings
        if os.name != "posix":
            return
        # Private. `subprocess`, `multiprocessing` and joblib all start processes through it.
        fork_exec = self._wrap(importlib.import_module("_posixsubprocess"), "fork_exec", self._fork)
        patches.after_import("subprocess", functools.partial(self._reach_subprocess, fork_exec))
        for name in "posix_spawn", "posix_spawnp":
            self._wrap(os, name, self._spawn)
        for name in "execv", "execve":
            self._wrap(os, name, self._exec)
        self._wrap(os, "system", self._system)

    def _wrap(self, module: object, name: str, ours: Callable[..., object]) -> Any:
        real = getattr(module, name)
        wrapper = functools.wraps(real)(functools.partial(ours, real))
        self._patches.set(module, name, wrapper)
        if module is os:  # a pickle names the other
            self._patches.set(sys.modules[os.name], name, wrapper)
        return wrapper

    def _reach_subprocess(self, fork_exec: Any) -> None:
        """That module has its own name for the function, which may be ours already."""
        module = sys.modules["subprocess"]
        if vars(module).get("_fork_exec") in (fork_exec, fork_exec.__wrapped__):
            vars(module)["_fork_exec"] = fork_exec.__wrapped__
            self._patches.set(module, "_fork_exec", fork_exec)

    def _fork(self, real: Callable[..., int], *args: Any) -> int:
        command, variables = _Command(args[0] or ()), args[5]
        prefix = os.fsencode(FOLDER_VARIABLE + "=")
        lacks_ours = variables is not None and not any(v.startswith(prefix) for v in variables)
        if command.python and lacks_ours:
            args = *args[:5], [*variables, prefix + os.fsencode(self._folder)], *args[6:]
        return self._note(command, real(*args), variables is not None)

    def _spawn(
        self, real: Callable[..., int], path: Word, argv: Sequence[Word], env: Any, /, **more: Any
    ) -> int:
        command = _Command(argv)
        process = real(path, argv, self._with_variable(command, env), **more)
        return self._note(command, process, env is not None)

    def _with_variable(self, command: "_Command", env: Mapping[str, str] | None) -> Any:
        return {FOLDER_VARIABLE: self._folder, **env} if command.python and env is not None else env

    def _exec(
        self, real: Callable[..., None], path: Word, argv: Sequence[Word], env: Any = None
    ) -> None:
        command = _Command(argv)
        if os.access(path, os.X_OK):  # `execvp` tries each folder of the path
            if self._endings.will_report():  # which must be now, before the new program runs
                self._journal.write("launch", -1, command.text)
            else:
                self._note(command, -1, env is not None)
            self._endings.finish(True)
        real(path, argv, *[self._with_variable(command, env)] * (env is not None))

    def _system(self, real: Callable[[Word], int], command: Word) -> int:
        parsed = _Command(["sh", "-c", command])
        if not parsed.python or not os.path.isdir(self._folder):
            return real(command)
        before, status = set(journals_in(self._folder)), real(command)
        if before.issuperset(journals_in(self._folder)):
            self._journal.write("launch", -1, parsed.text)
        return status

    def _note(self, command: "_Command", process: int, has_variable: bool) -> int:
        """A child that is sure to join is not noted, since it may be starting when we report."""
        has_variable = has_variable or FOLDER_VARIABLE in os.environ
        if command.python and not (has_variable and command.joins()):
            self._journal.write("launch", process, command.text)
        return process


class _Command:
    def __init__(self, argv: Iterable[Word]) -> None:
        words = [os.fsdecode(word) for word in argv]
        first = os.path.basename(words[0]) if words else ""
        self.text = " ".join(shlex.join(words).split())[:_LONGEST_COMMAND]
        if first in _SHELLS and "-c" in words[1:-1]:
            self.text = " ".join(words[words.index("-c") + 1].split())[:_LONGEST_COMMAND]
            candidates = [word.strip("\"'") for word in re.split(r"[\s;&|()]+", self.text)]
        elif first in _LAUNCHERS or _PYTHON.fullmatch(first):
            candidates = words
        else:
            candidates = _interpreter_of(words[0]) if words else []
        starts = [i for i, w in enumerate(candidates) if _PYTHON.fullmatch(os.path.basename(w))]
        # The interpreter and its arguments. The standard library's helper runs no one's code.
        self.python = (
            candidates[starts[0] :] if starts and "resource_tracker" not in self.text else []
        )

    def joins(self) -> bool:
        executable = shutil.which(self.python[0]) or ""
        is_ours = os.path.dirname(os.path.abspath(executable)) == os.path.dirname(sys.executable)
        is_ours = is_ours and os.path.realpath(executable) == os.path.realpath(sys.executable)
        return is_ours and _has_pth() and not any(map(_NO_SITE.fullmatch, self.python))


def _interpreter_of(program: str) -> list[str]:
    """The words of a script's first line."""
    path = shutil.which(program)
    if path is None or not os.access(path, os.R_OK):
        return []
    with open(path, "rb") as file:
        line = file.readline(_LONGEST_COMMAND)
    return os.fsdecode(line[2:]).split() if line.startswith(b"#!") else []


@functools.cache
def _has_pth() -> bool:
    folders = [*site.getsitepackages(), *[site.getusersitepackages()] * bool(site.ENABLE_USER_SITE)]
    return any(os.path.exists(os.path.join(folder, "safearray.pth")) for folder in folders)
