"""The command's options, and its report when the program ends."""

import argparse
import contextlib
import functools
import json
import os
import re
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from safearray._runner import baseline, program
from safearray._runner.children import Family
from safearray._runner.session import Options
from safearray._runner.summary import summarize, unacknowledged
from safearray._status.fault import ALL_KINDS, NO_KINDS, ON_REQUEST, Kind, kind_named

_OPTIONAL = ", ".join(str(kind.name).lower() for kind in ON_REQUEST)
_BAD_FILE = 2  # as argparse exits
_USAGE = "%(prog)s [options] script.py [args]\n       %(prog)s [options] -m module [args]"


def kinds(text: str) -> Kind:
    found = NO_KINDS
    for name in re.split(r"[\s,|]+", text.strip(" ,")):
        kind = ALL_KINDS if name.lower() == "all" else kind_named(name)
        if kind is None:
            known = ", ".join(str(each.name).lower() for each in Kind)
            raise argparse.ArgumentTypeError(
                f"unknown kind {name!r}; the kinds are {known} and all"
            )
        found |= kind
    return found


def _optional_kinds(text: str) -> Kind:
    found = kinds(text)
    if found != ALL_KINDS and (usual := found & ~ON_REQUEST):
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
    is_writable = os.access(path if path.exists() else path.parent, os.W_OK)
    if path.is_dir() or not path.parent.is_dir() or not is_writable:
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
        self._arguments = arguments
        written = [arguments.json, arguments.baseline if arguments.write_baseline else None]
        for path in filter(None, written):
            _require_writable(path)
        if arguments.json and arguments.json in (arguments.baseline, _file(target)):
            raise ValueError(f"--json would write over {arguments.json}")
        self._known = _read_baseline(arguments)
        detected, ignored = (
            functools.reduce(Kind.__or__, given, NO_KINDS)
            for given in (arguments.detect, arguments.ignore)
        )
        self._family = Family(
            Options(tuple(arguments.include), arguments.strict, detected, ignored)
        )

    def report(self, has_crashed: bool) -> int:
        """Gives the exit status that the report calls for."""
        if self._family.is_child:  # of the program's own fork
            return 0
        arguments, findings = self._arguments, self._family.take()
        self._family.end()
        faults, known = unacknowledged(findings), []
        writes_baseline = arguments.write_baseline and not has_crashed
        if writes_baseline:
            known = faults
        elif arguments.baseline:
            known = baseline.split(faults, self._known, arguments.baseline)[1]
        summary = summarize(findings, known)
        _say(summary.text())
        if arguments.write_baseline and has_crashed:
            _say("safearray: the program failed, so no baseline was written")
        try:
            if writes_baseline:
                baseline.write(arguments.baseline, faults)
            if arguments.json:
                arguments.json.write_text(json.dumps(summary.to_dict(), indent=2) + "\n")
        except OSError as error:
            _say(f"safearray: {error}")
            return _BAD_FILE
        return int(arguments.error_exitcode) if summary.has_failed() else 0


def _say(text: str) -> None:
    """After the program's output. It may have closed either stream."""
    with contextlib.suppress(AttributeError, OSError, ValueError):
        sys.stdout.flush()
    with contextlib.suppress(OSError, ValueError):
        print(text, file=sys.__stderr__, flush=True)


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
    sys.argv[:] = words
    ending = program.run_to_the_end(target, is_module)
    status = run.report(ending is not None)
    raise ending or SystemExit(status)
