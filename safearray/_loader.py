"""Imports the core's compiled modules, if they were built from the sources as those now stand.

The build lies apart, in `_compiled/`, where Python would never find it by itself. So a stale or
partial build cannot be imported: all of the core is compiled, or all of it is interpreted.
"""

import os
import sys
import warnings
import zlib
from importlib import machinery
from importlib.machinery import EXTENSION_SUFFIXES, ExtensionFileLoader, FileFinder, ModuleSpec
from importlib.util import spec_from_file_location
from types import ModuleType

PACKAGE = os.path.dirname(__file__)
BUILD = os.path.join(PACKAGE, "_compiled")
SUFFIX = EXTENSION_SUFFIXES[0]
# Written last. Each line has a source's path in the package, and its checksum.
MANIFEST = os.path.join(BUILD, f"sources{SUFFIX}.txt")
HOOKS = "_runner/hooks"  # the one module that is written in C, and so cannot be interpreted
REMEDY = "install safearray again, with a C compiler and Python's headers present"


def checksum(source: str) -> str:
    with open(os.path.join(PACKAGE, source), "rb") as file:
        return str(zlib.crc32(file.read()))


def library_of(source: str) -> str:
    return os.path.join(BUILD, source.removesuffix(".py") + SUFFIX)


class _Finder(FileFinder):
    """Serves one folder of the package. An import hook such as pytest's asks it too."""

    def __init__(self, folder: str, libraries: dict[str, str]) -> None:
        if not (folder + os.sep).startswith(PACKAGE + os.sep) or not os.path.isdir(folder):
            raise ImportError("not one of safearray's folders", path=folder)
        super().__init__(folder, (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES))
        self._libraries = libraries

    def find_spec(self, name: str, target: ModuleType | None = None) -> ModuleSpec | None:
        if (library := self._libraries.get(name)) is None:
            return super().find_spec(name, target)
        return spec_from_file_location(name, library, loader=ExtensionFileLoader(name, library))


def _use_build(sources: list[str]) -> None:
    modules = [source for source in sources if source.endswith(".py")]
    libraries = {
        "safearray." + source.removesuffix(".py").replace("/", "."): library_of(source)
        for source in (*modules, HOOKS)
    }
    sys.path_hooks.insert(0, lambda folder: _Finder(folder, libraries))


def _is_unchanged(source: str, recorded: str) -> bool:
    return os.path.exists(os.path.join(PACKAGE, source)) and checksum(source) == recorded


def choose_core() -> str:
    """Put the build in force if it may be used. Says which core runs, and why."""
    if os.environ.get("SAFEARRAY_COMPILED") == "0":
        return "interpreted, since SAFEARRAY_COMPILED is 0"
    if not os.path.exists(MANIFEST):
        return f"interpreted and slow, since it was not built for this Python; {REMEDY}"
    with open(MANIFEST, encoding="utf-8") as manifest:
        recorded = dict(line.split() for line in manifest)
    if changed := [source for source in recorded if not _is_unchanged(source, recorded[source])]:
        state = (
            f"interpreted and slow, since {changed[0]} has changed since it was built; install "
            "safearray again, or in a clone run: python -m build_support"
        )
        warnings.warn(f"safearray's core is {state}", RuntimeWarning, stacklevel=1)
        return state
    _use_build(list(recorded))
    return "compiled"


CORE = choose_core()
