"""Builds the extensions of `EXTENSIONS` into the folder where `safearray/_loader.py` looks."""

import importlib.util
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from types import ModuleType

import numpy as np
from setuptools import Distribution, Extension
from setuptools.errors import CCompilerError, ExecError, PlatformError

from build_support.modules import EXTENSIONS, module_name
from build_support.symbols import Project
from build_support.translate import DEFINITIONS, STATEMENTS, translate

ROOT = Path(__file__).parents[1]
_WORK = ROOT / "build" / f"core-{sys.implementation.cache_tag}"
_PACKAGE = ROOT / "safearray"
_NATIVE = "_native.pxd"
_FRAMES = "_frames.h"
# With `infer_types`, a local that is only ever given `Size`s is one too.
_DIRECTIVES = (
    "language_level=3,auto_pickle=False,nonecheck=True,infer_types=True,"
    "binding=False,emit_code_comments=False"
)
# The passes that are turned off take long on Cython's code, and gain it nothing.
_OPTIMIZING = "-O2 -g0 -fno-plt -fno-gcse -fno-schedule-insns2 -fno-tree-vrp"
# Ours would come after the user's `CFLAGS`, and override them.
_FLAGS = [] if os.name == "nt" or os.environ.get("CFLAGS") else _OPTIMIZING.split()


class NoCompilerError(Exception):
    """The compiler, or Python's headers, are missing or broken."""


def _load_loader() -> ModuleType:
    """By its path, since importing the package would load the build that is to be replaced."""
    spec = importlib.util.spec_from_file_location("_loader", _PACKAGE / "_loader.py")
    assert spec and spec.loader
    module, finders = importlib.util.module_from_spec(spec), sys.path_hooks.copy()
    with warnings.catch_warnings(action="ignore"):  # of the stale build that is to be replaced
        spec.loader.exec_module(module)
    sys.path_hooks[:] = finders
    return module


def _write_if_changed(path: Path, text: str) -> None:
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


def _write_cython_sources() -> None:
    project = Project()
    for extension, sources in EXTENSIONS.items():
        for source in sources:
            project.add(module_name(source), (_PACKAGE / source).read_text("utf-8"), extension)
    files = translate(project)
    files["safearray/__init__.py"] = files["safearray/_compiled/__init__.py"] = ""
    files[f"safearray/{_NATIVE}"] = (_PACKAGE / _NATIVE).read_text("utf-8")
    files["importing.pxi"] = Path(__file__).with_name("importing.pxi").read_text("utf-8")
    for path, text in files.items():
        _write_if_changed(_WORK / path, text)


def _compile_c(
    name: str, sources: list[Path], folder: str, flags: list[str], headers: Sequence[Path] = ()
) -> None:
    macros: list[tuple[str, str | None]] = [("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")]
    # The headers' own times would not do: an edit that is unpacked or copied may keep an old one.
    checksums = _WORK / f"{name}.checksums"
    _write_if_changed(checksums, repr(list(map(_load_loader().checksum, (_FRAMES, *headers)))))
    extension = Extension(
        name,
        list(map(str, sources)),
        [np.get_include(), str(_PACKAGE)],
        macros,
        depends=[str(checksums)],
        extra_compile_args=flags,
    )
    command = Distribution({"ext_modules": [extension]}).get_command_obj("build_ext")
    command.build_lib, command.build_temp = folder, str(_WORK / "objects")
    command.ensure_finalized()
    command.run()


def _require_compiler() -> None:
    """Tried apart from our own code, whose failure to compile must never pass for this."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "probe.c")
        source.write_text("#include <Python.h>\nPyMODINIT_FUNC PyInit_probe(void) { return 0; }\n")
        try:
            _compile_c("probe", [source], folder, [])
        except (CCompilerError, ExecError, PlatformError) as error:
            raise NoCompilerError(f"no C compiler builds a Python extension ({error})") from error


def _build_extension(name: str, loader: ModuleType) -> None:
    """Cython and the compiler each leave a file alone that is newer than all that it depends on."""
    path = _WORK / "safearray" / "_compiled" / f"{name}.c"
    source = path.with_suffix(".pyx").relative_to(_WORK)
    command = [sys.executable, "-m", "Cython.Build.Cythonize", "-q", "-X", _DIRECTIVES, str(source)]
    subprocess.run(command, cwd=_WORK, check=True)
    # Tracebacks then show the real source, whose lines are the same.
    text = path.read_text("utf-8").replace(f'{DEFINITIONS}"', '.py"')
    _write_if_changed(path, text.replace(f'{STATEMENTS}"', '.py"'))
    _compile_c(name, [path], loader.BUILD, _FLAGS)


def _build_hooks(files: list[Path], loader: ModuleType) -> None:
    """The one extension that is written in C. As a single unit, its files inline each other."""
    names = [file.relative_to(_PACKAGE).as_posix() for file in files if file.suffix == ".c"]
    _write_if_changed(_WORK / "hooks.c", "".join(f'#include "{name}"\n' for name in names))
    _compile_c(loader.HOOKS, [_WORK / "hooks.c"], loader.BUILD, _FLAGS, files)


def compile_core(say: Callable[[str], object] = print) -> list[Path]:
    """Build what is out of date, and list the build's files. If this fails, none is used."""
    _require_compiler()
    loader = _load_loader()
    manifest = Path(loader.MANIFEST)
    manifest.unlink(missing_ok=True)
    hooks = sorted(_PACKAGE.glob("_runner/csrc/*.[ch]"))
    homes = {source: name for name, sources in EXTENSIONS.items() for source in sources}
    others = _NATIVE, _FRAMES, *(file.relative_to(_PACKAGE).as_posix() for file in hooks)
    homes |= dict.fromkeys(others, loader.HOOKS)
    lines = [f"{source} {loader.checksum(source)} {name}\n" for source, name in homes.items()]
    say("safearray: compiling its core, which takes a minute or two")
    _write_cython_sources()
    largest_first = sorted(EXTENSIONS, key=_size_of, reverse=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        jobs = [pool.submit(_build_extension, name, loader) for name in largest_first]
        jobs.append(pool.submit(_build_hooks, hooks, loader))
        for number, job in enumerate(as_completed(jobs), 1):
            job.result()
            say(f"safearray: compiled {number} of {len(jobs)} extensions")
    manifest.write_text("".join(lines), encoding="utf-8")
    return [manifest, *(Path(loader.library_of(name)) for name in (*EXTENSIONS, loader.HOOKS))]


def _size_of(extension: str) -> int:
    return sum((_PACKAGE / source).stat().st_size for source in EXTENSIONS[extension])
