"""Builds kernels as shared libraries, through a cache on disk that processes can share."""

import ctypes
import fcntl
import functools
import hashlib
import os
import re
import subprocess
import tempfile
from pathlib import Path

from safearray._backends import cuda
from safearray._backends.cuda import slots

COMPILER = "g++"
CACHE = Path(__file__).parents[2] / "build" / "emulator"
_NATIVE = Path(__file__).with_name("native")
_INCLUDE = Path(cuda.__file__).with_name("include")

_COMMON = "-std=c++17 -pipe -fPIC -ffp-contract=off -fno-exceptions -fno-rtti -fcf-protection=none"
# Compile time is what counts: most kernels run once, on a few elements.
_DEVICE = f"""{_COMMON} -O0 -nostdinc -fno-strict-aliasing -fno-threadsafe-statics
    -fno-asynchronous-unwind-tables -fno-stack-protector -fsanitize=alignment
    -Werror=return-type -Werror=invalid-pch"""
_KERNEL = f"{_DEVICE} -fwhole-program"
_LINK = "-shared -nostdlib -fno-use-linker-plugin -s"


def _digest(*texts):
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:32]


def _build(target, options, *inputs, source=""):
    """Other processes see all of `target` or none of it."""
    with open(target.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if target.exists():
            return
        partial = target.with_suffix(".partial")
        command = [COMPILER, *options.split(), *inputs, "-o", partial]
        done = subprocess.run(command, input=source, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{COMPILER} failed:\n{done.stderr}\n{source}")
        partial.replace(target)


@functools.cache
def _toolchain():
    """The folder that holds all that is built from the present headers."""
    headers = [_NATIVE / "shim.h", *sorted(_INCLUDE.glob("*.cuh"))]
    inputs = Path(__file__), *headers, *sorted(_NATIVE.glob("scheduler.*"))
    version = subprocess.check_output([COMPILER, "--version"], text=True)
    folder = CACHE / _digest(version, slots.header(), *(path.read_text() for path in inputs))
    folder.mkdir(parents=True, exist_ok=True)
    includes = [f'#include "{path}"\n' for path in headers]
    source = "".join([includes[0], slots.header(), *includes[1:]])
    # The headers' inline functions are built once, here. `#pragma interface` keeps them out of
    # each kernel, and `#line` says which header it is meant for.
    options = f"{_DEVICE} {_LINK} -fkeep-inline-functions"
    _build(folder / "inlines.so", options, "-xc++", "-", "-lgcc", source=source)
    interfaces = "".join(f'#line 1 "{path}"\n#pragma interface\n' for path in headers)
    with tempfile.NamedTemporaryFile("w", suffix=".h") as header:
        print(interfaces, source, file=header, flush=True)
        _build(folder / "all.h.gch", _KERNEL, "-xc++-header", header.name)
    _build(folder / "scheduler.so", f"{_COMMON} -O2 -shared", _NATIVE / "scheduler.cpp", "-ldl")
    return folder


@functools.cache
def scheduler():
    """Loaded globally, so that kernels find it, the inlines and the math library unlinked."""
    library = ctypes.PyDLL(_toolchain() / "scheduler.so", ctypes.RTLD_GLOBAL)
    ctypes.PyDLL(_toolchain() / "inlines.so", ctypes.RTLD_GLOBAL)
    address, count = ctypes.c_void_p, ctypes.c_uint
    library.emulator_launch.argtypes = address, count, count, address
    library.emulator_launch.restype = ctypes.c_char_p
    return library


def compile_cubin(source, architecture):
    """The path of a library with an entry point for each kernel in `source`."""
    folder = _toolchain()
    library = folder / f"{_digest(source)}.so"
    if not library.exists():
        kernels = re.findall(r"__global__\s+void\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)", source)
        # These are all precompiled.
        source = re.sub(r'#include "\w+\.cuh"', "", source.replace(slots.header(), ""))
        source += "".join(f"\nEMULATOR_ENTRY({name})" for name in kernels)
        inputs = "-include", folder / "all.h", "-xc++", "-", "-lgcc"
        _build(library, f"{_KERNEL} {_LINK}", *inputs, source=source)
    return os.fsencode(library)
