"""Whose code a file is: the user's, an installed library's, or an array library's."""

import os
import sys
from typing import Any

USER, LIBRARY, INTERNAL = range(3)
INTERNAL_PACKAGES = ("safearray", "numpy", "cupy", "cupyx", "numba.cuda", "array_api_compat")
OWNERS: dict[str, int] = {}  # by the file's name
OUR_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_STANDARD_LIBRARY = (os.path.dirname(os.__file__) + os.sep, "<frozen ")
_MOST_REMEMBERED = 4096
_included: list[str] = []  # installed files, and folders of them, that count as the user's


def owner_of(filename: str) -> int:
    owner = OWNERS.get(filename)
    if owner is None:
        if len(OWNERS) >= _MOST_REMEMBERED:
            OWNERS.clear()
        owner = OWNERS[filename] = _find_owner(filename)
    return owner


def _find_owner(filename: str) -> int:
    for name in INTERNAL_PACKAGES:
        # The first test is the cheaper by far, and a program imports thousands of files.
        if name.partition(".")[0] in filename and is_in_package(filename, name):
            return INTERNAL
    for path in _included:
        if filename == path or filename.startswith(path + os.sep):
            return USER
    return LIBRARY if _is_installed(filename) or is_standard(filename) else USER


def module_variable(module: str, name: str) -> Any:
    """Return a loaded module's variable, or None. `getattr` would load a lazy one, like `cupyx`."""
    try:
        return object.__getattribute__(sys.modules.get(module), name)
    except AttributeError:
        return None


def is_in_package(filename: str, package: str) -> bool:
    folders = module_variable(package, "__path__") or ()
    return any(filename.startswith(folder + os.sep) for folder in folders)


def _is_installed(filename: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(filename.split(os.sep))


def is_standard(filename: str) -> bool:
    return filename.startswith(_STANDARD_LIBRARY) and not _is_installed(filename)


def is_ours(filename: str) -> bool:
    return filename.startswith(OUR_FOLDER)


def count_as_users(paths: list[str]) -> None:
    """Treat these installed files and folders, and no others, as the user's own code."""
    _included[:] = paths
    OWNERS.clear()
