"""Imports the core's compiled modules, if they were built from the sources as those now stand.

The build lies apart, in `_compiled/`, where Python would never find it by itself. So a stale or
partial build cannot be imported: all of the core is compiled, or all of it is interpreted.
"""

import os
import sys
import warnings
import zlib
from importlib.machinery import EXTENSION_SUFFIXES, ExtensionFileLoader, ModuleSpec
from importlib.util import spec_from_file_location

PACKAGE = os.path.dirname(__file__)
BUILD = os.path.join(PACKAGE, "_compiled")
SUFFIX = EXTENSION_SUFFIXES[0]
# Written last. Each line has a source's path in the package, and its checksum.
MANIFEST = os.path.join(BUILD, f"sources{SUFFIX}.txt")
REMEDY = "install safearray again, with a C compiler and Python's headers present"


def checksum(source: str) -> str:
    with open(os.path.join(PACKAGE, source), "rb") as file:
        return str(zlib.crc32(file.read()))


def library_of(source: str) -> str:
    return os.path.join(BUILD, source.removesuffix(".py") + SUFFIX)


class _Finder:
    def __init__(self, sources: list[str]) -> None:
        self._libraries = {
            "safearray." + source.removesuffix(".py").replace("/", "."): library_of(source)
            for source in sources
            if source.endswith(".py")
        }

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if (library := self._libraries.get(name)) is None:
            return None
        return spec_from_file_location(name, library, loader=ExtensionFileLoader(name, library))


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
    sys.meta_path.insert(0, _Finder(list(recorded)))
    return "compiled"


CORE = choose_core()
