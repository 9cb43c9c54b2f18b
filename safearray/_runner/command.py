"""The command's options, and its report when the program ends."""

import argparse
import atexit
import contextlib
import json
import os
import re
import shutil
import signal
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from safearray._runner import baseline, children, program
from safearray._runner.session import Options, Session
from safearray._runner.summary import summarize, unacknowledged
from safearray._status.fault import NO_KINDS, ON_REQUEST, Kind, kind_named

_OPTIONAL = ", ".join(str(kind.name).lower() for kind in ON_REQUEST)
_USAGE = "%(prog)s [options] script.py [args]\n       %(prog)s [options] -m module [args]"


def kinds(text: str) -> Kind:
    found = NO_KINDS
    for name in re.split(r"[\s,|]+", text.strip(" ,")):
        kind = ~NO_KINDS if name.lower() == "all" else kind_named(name)
        if kind is None:
            known = ", ".join(str(each.name).lower() for each in Kind)
            raise argparse.ArgumentTypeError(
                f"unknown kind {name!r}; the kinds are {known} and all"
            )
        found |= kind
    return found


def _optional_kinds(text: str) -> Kind:
    found = kinds(text)
    if found != ~NO_KINDS and (usual := found & ~ON_REQUEST):
        raise argparse.ArgumentTypeError(f"{str(usual.name).lower()} is always recorded")
    return found & ON_REQUEST


def _status(text: str) -> int:
    if not text.isdecimal() or int(text) > 255:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 to 255")
    return int(text)


def _file(text: str) -> Path:
    """Absolute, since the program may change its folder."""
    return Path(text).expanduser().absolute()


def _parser() -> argparse.ArgumentParser:
    description = "Run a NumPy or CuPy program with every operation checked, and report its faults."
    parser = argparse.ArgumentParser("safearray", _USAGE, description, allow_abbrev=False)

    def add(spelling: str, meaning: str, **details: Any) -> None:
        name, _, value = spelling.partition(" ")
        details |= {"metavar": value} if value else {}
        parser.add_argument(name, help=meaning, **details)

    many: dict[str, Any] = {"action": "append", "default": []}
    add("--include PKG", "check this installed package too", **many)
    add("--json FILE", "also write the report to FILE", type=_file)
    add("--error-exitcode N", "exit with N after a new fault", type=_status, default=0)
    add("--strict", "raise at the first fault", action="store_true")
    add("--detect KINDS", f"also record {_OPTIONAL} or all", type=_optional_kinds, **many)
    add("--ignore KINDS", "record no faults of these kinds", type=kinds, **many)
    add("--baseline FILE", "a file of known faults, which are not new", type=_file)
    add("--write-baseline", "write this run's faults to that file", action="store_true")
    add("-m", "run a module, as python -m does", dest="module", nargs=argparse.REMAINDER)
    add("script", "the program and its arguments", nargs=argparse.REMAINDER)
    return parser


def _parse(parser: argparse.ArgumentParser, words: list[str]) -> tuple[Any, list[str]]:
    """The options, and the program's words as they were given, which argparse would alter."""
    arguments = parser.parse_args(words)
    rest = [*(arguments.module or ()), *arguments.script]
    start = len(words) - len(rest)
    if arguments.module is not None and start and words[start - 1].startswith("-m"):
        rest = [*filter(None, [words[start - 1][2:]]), *rest]
    rest = rest[1:] if rest[:1] == ["--"] else rest
    if not rest:
        parser.error("name a script, or a module with -m")
    if arguments.write_baseline and arguments.baseline is None:
        parser.error("--write-baseline needs --baseline FILE")
    return arguments, rest


def _require_writable(path: Path) -> None:
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        reason = "it is a folder" if path.is_dir() else "its folder is missing or read-only"
        raise ValueError(f"cannot write {path}: {reason}")


def _read_baseline(arguments: Any) -> Counter[baseline.Entry]:
    """One that is to be written over must be a baseline too, so that no other file is lost."""
    path = arguments.baseline
    if path is None or (arguments.write_baseline and not (path.exists() and path.stat().st_size)):
        return Counter()
    try:
        return baseline.read(path)
    except FileNotFoundError:
        raise ValueError(f"there is no baseline {path}; make it with --write-baseline") from None
    except (OSError, ValueError) as error:
        raise ValueError(f"cannot use the baseline {path}: {error}") from None


class _Run:
    def __init__(self, arguments: Any, target: str) -> None:
        self._arguments, self.status, self.is_interrupted = arguments, 0, False
        written = [arguments.json, arguments.baseline if arguments.write_baseline else None]
        for path in filter(None, written):
            _require_writable(path)
        if arguments.json and arguments.json in (arguments.baseline, _file(target)):
            raise ValueError(f"--json would write over {arguments.json}")
        self._known = _read_baseline(arguments)
        include = tuple(name.strip() for each in arguments.include for name in each.split(","))
        detected, ignored = (
            Kind(sum({k.value for each in given for k in each}))
            for given in (arguments.detect, arguments.ignore)
        )
        self._session = Session(Options(include, arguments.strict, detected, ignored))
        self._folder = tempfile.mkdtemp(prefix="safearray-")
        children.follow_children(self._session, self._folder)

    def finish(self) -> None:
        """It runs after the program's threads, children and own exit handlers."""
        if children.is_child():
            return
        has_failed = self._report()
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(AttributeError, OSError, ValueError):  # if it is closed
                stream.flush()
        if self.is_interrupted:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            signal.raise_signal(signal.SIGINT)
        if has_failed and not self.status and self._arguments.error_exitcode:
            os._exit(self._arguments.error_exitcode)

    def _report(self) -> bool:
        arguments, findings = self._arguments, children.with_children(self._session.take())
        shutil.rmtree(self._folder, ignore_errors=True)
        faults, known = unacknowledged(findings), []
        if arguments.write_baseline and not (self.status or self.is_interrupted):
            baseline.write(arguments.baseline, known := faults)
        elif arguments.baseline:
            known = baseline.split(faults, self._known, arguments.baseline)[1]
        summary = summarize(findings, known)
        with contextlib.suppress(AttributeError, OSError, ValueError):
            sys.stdout.flush()
        print(summary.text(), file=sys.__stderr__)
        if arguments.write_baseline and (self.status or self.is_interrupted):
            print("safearray: the program failed, so no baseline was written", file=sys.__stderr__)
        if arguments.json:
            arguments.json.write_text(json.dumps(summary.to_dict(), indent=2) + "\n")
        return summary.has_failed()


def main() -> None:
    parser = _parser()
    arguments, words = _parse(parser, sys.argv[1:])
    target, is_module = words[0], arguments.module is not None
    if not sys.flags.safe_path:
        sys.path[0] = program.first_path(target, is_module)
    if not program.exists(target, is_module):
        parser.error(f"there is no {'module' if is_module else 'file'} {target!r}")
    try:
        run = _Run(arguments, target)
    except ValueError as error:
        parser.error(str(error))
    atexit.register(run.finish)
    sys.argv[:] = words
    try:
        program.run(target, is_module)
    except SystemExit as ending:
        run.status = int(bool(ending.code))
        raise
    except BaseException as error:
        run.status, run.is_interrupted = 1, isinstance(error, KeyboardInterrupt)
        sys.excepthook(type(error), program.without_our_frames(error, set()), error.__traceback__)
        sys.exit(1)
