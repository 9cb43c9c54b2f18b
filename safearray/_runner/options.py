"""What to check. A session stores this in its folder, for every process that takes part."""

import importlib.util
import marshal
import os
from importlib.machinery import PathFinder
from typing import NamedTuple

from safearray._status.fault import NO_KINDS, Kind

FOLDER_VARIABLE = "SAFEARRAY_SESSION"  # safearray.pth has this name too
KERNEL_CHECKS = "off", "light", "deep"
NUMBAS_DISPATCHER = "numba.cuda.dispatcher"  # the module that compiles and launches its kernels
_FILE = "options"
_NOT_INCLUDABLE = "numpy", "cupy", "cupyx", "safearray"


class Options(NamedTuple):
    include: tuple[str, ...] = ()
    strict: bool = False
    detected: Kind = NO_KINDS
    ignored: Kind = NO_KINDS
    kernels: str = "light"  # one of KERNEL_CHECKS
    pdb: bool = False
    baseline: str | None = None  # its absolute path
    program: str = ""  # the script's absolute path, or "-m module"


def included_paths(options: Options) -> list[str]:
    packages = [name.strip() for each in options.include for name in each.split(",")]
    return [path for package in packages for path in _paths_of(package)]


def _paths_of(package: str) -> list[str]:
    """The paths of a package or module, found without running any of it."""
    top, *inner = package.split(".")
    if top in _NOT_INCLUDABLE:
        raise ValueError(f"{top} cannot be included, since the checks are built on it")
    spec = importlib.util.find_spec(top) if top.isidentifier() else None
    for part in inner:
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
    if spec is None:
        raise ValueError(f"there is no package {package!r} to include")
    return list(spec.submodule_search_locations or [str(spec.origin)])


def save(folder: str, options: Options, paths: list[str]) -> None:
    fields = options._asdict() | {
        "detected": options.detected.value,
        "ignored": options.ignored.value,
    }
    with open(os.path.join(folder, _FILE), "wb") as file:
        marshal.dump((fields, paths), file, 2)


def load(folder: str) -> tuple[Options, list[str]]:
    """Return the options and the included packages' paths, which a child may fail to find."""
    with open(os.path.join(folder, _FILE), "rb") as file:
        fields, paths = marshal.load(file)
    kinds = {name: Kind(fields[name]) for name in ("detected", "ignored")}
    return Options(**fields | kinds), paths
