"""Builds the modules of `MODULES` into the folder where `safearray/_loader.py` looks."""

import importlib.util
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType

import numpy as np
from setuptools import Distribution, Extension
from setuptools.errors import CCompilerError, ExecError, PlatformError

from build_support.modules import MODULES
from build_support.translate import Module

ROOT = Path(__file__).parents[1]
_WORK = ROOT / "build" / f"core-{sys.implementation.cache_tag}"
_PACKAGE = ROOT / "safearray"
_NATIVE = "_native.pxd"
_FRAMES = "_frames.h"
# With `infer_types`, a local that is only ever given `Size`s is one too.
_DIRECTIVES = "language_level=3,auto_pickle=False,nonecheck=True,infer_types=True"
# They come after the user's `CFLAGS`, which they would override.
_FLAGS = [] if os.name == "nt" or os.environ.get("CFLAGS") else ["-O2", "-g0", "-fno-plt"]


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
    modules: dict[str, Module] = {}
    for source in MODULES:
        name = "safearray." + source.removesuffix(".py").replace("/", ".")
        modules[name] = Module(name, (_PACKAGE / source).read_text("utf-8"), modules)
    for source, module in zip(MODULES, modules.values(), strict=True):
        path, (pyx, pxd) = _WORK / "safearray" / source, module.translate()
        _write_if_changed(path.with_suffix(".pyx"), pyx)
        _write_if_changed(path.with_suffix(".pxd"), pxd)
        for package in Path("safearray", source).parents[:-1]:
            _write_if_changed(_WORK / package / "__init__.py", "")
    native = (_PACKAGE / _NATIVE).read_text("utf-8")
    _write_if_changed(_WORK / "safearray" / _NATIVE, native)


def _write_c(sources: list[str]) -> None:
    """Cython leaves a file alone that is newer than all that it depends on."""
    files = [f"safearray/{source}x" for source in sources]
    command = [sys.executable, "-m", "Cython.Build.Cythonize", "-q", "-X", _DIRECTIVES, *files]
    subprocess.run(command, cwd=_WORK, check=True)


def _compile_c(name: str, sources: list[Path], folder: str, headers: Sequence[Path] = ()) -> None:
    macros: list[tuple[str, str | None]] = [("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")]
    extension = Extension(
        name,
        list(map(str, sources)),
        [np.get_include(), str(_PACKAGE)],
        macros,
        depends=[str(_PACKAGE / _FRAMES), *map(str, headers)],
        extra_compile_args=_FLAGS,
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
            _compile_c("probe", [source], folder)
        except (CCompilerError, ExecError, PlatformError) as error:
            raise NoCompilerError(f"no C compiler builds a Python extension ({error})") from error


def _build(source: str, loader: ModuleType) -> None:
    path = (_WORK / "safearray" / source).with_suffix(".c")
    # Tracebacks then show the real source, whose lines are the same.
    _write_if_changed(path, path.read_text("utf-8").replace('.pyx"', '.py"'))
    _compile_c(source.removesuffix(".py").replace("/", "."), [path], loader.BUILD)


def _build_hooks(files: list[Path], loader: ModuleType) -> None:
    """The one extension that is written in C. As a single unit, its files inline each other."""
    names = [file.relative_to(_PACKAGE).as_posix() for file in files if file.suffix == ".c"]
    _write_if_changed(_WORK / "hooks.c", "".join(f'#include "{name}"\n' for name in names))
    _compile_c(loader.HOOKS.replace("/", "."), [_WORK / "hooks.c"], loader.BUILD, files)


def compile_core() -> list[Path]:
    """Build what is out of date, and list the build's files. If this fails, none is used."""
    _require_compiler()
    loader = _load_loader()
    manifest = Path(loader.MANIFEST)
    manifest.unlink(missing_ok=True)
    hooks = sorted(_PACKAGE.glob("_runner/csrc/*.[ch]"))
    sources = *MODULES, _NATIVE, _FRAMES, *(file.relative_to(_PACKAGE).as_posix() for file in hooks)
    lines = [f"{source} {loader.checksum(source)}\n" for source in sources]
    _write_cython_sources()
    workers = min(os.cpu_count() or 1, 16)
    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(_write_c, [MODULES[start::workers] for start in range(workers)]))
        list(pool.map(lambda source: _build(source, loader), MODULES))
    _build_hooks(hooks, loader)
    manifest.write_text("".join(lines), encoding="utf-8")
    return [manifest, *(Path(loader.library_of(source)) for source in (*MODULES, loader.HOOKS))]
