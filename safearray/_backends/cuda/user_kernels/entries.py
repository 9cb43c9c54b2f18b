"""A rewritten module as a cache holds it: its cubin, and then what the host must know of it."""

import functools
import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from safearray._backends.cuda import ptx, slots
from safearray._backends.cuda.ptx.rewriting import Outcome, Rewritten, rewrite
from safearray._backends.cuda.ptx.sites import Site
from safearray._backends.cuda.ptx.source import Source
from safearray._backends.cuda.ptx.syntax import Unsupported

_SEPARATOR = b"\0safearray's checked kernels\0"


class Contents(NamedTuple):
    """What the host knows of a module's checked copies."""

    kernels: dict[str, Outcome]
    sites: list[Site]
    refusal: str  # why no kernel is listed


def refused(reason: str) -> Contents:
    return Contents({}, [], reason)


def make_entry(
    text: str, source: Source, mode: str, assemble: Callable[[Rewritten], bytes], plain: bytes
) -> bytes:
    """Rewrite and assemble some PTX. The entry has the cubin `plain` if no kernel gets a copy."""
    cubin, step = plain, "write"
    try:
        module = rewrite(text, source, mode)
        if any(outcome.has_copy for outcome in module.kernels.values()):
            step = "assemble"
            cubin = assemble(module)
        contents = Contents(module.kernels, module.sites, "")
    except Unsupported as reason:
        contents = refused(str(reason))
    except Exception:  # a kernel that compiled must run, whatever went wrong here
        contents = refused(f"safearray failed to {step} its checks")
    return cubin + _SEPARATOR + json.dumps(contents).encode()


def split_entry(entry: bytes) -> tuple[bytes, Contents]:
    cubin, separator, text = entry.rpartition(_SEPARATOR)
    if not separator:
        return entry, refused("it is compiled by nvcc, to PTX, for linking or for debugging")
    kernels, sites, refusal = json.loads(text)
    outcomes = {name: Outcome(*fields) for name, fields in kernels.items()}
    return cubin, Contents(outcomes, [Site(*fields) for fields in sites], refusal)


@functools.cache
def version() -> str:
    """A digest of the code that makes entries, for their keys."""
    folders = Path(ptx.__file__).parent, Path(__file__).parent
    paths = [Path(slots.__file__), *[p for folder in folders for p in sorted(folder.glob("*.py"))]]
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in paths)).hexdigest()[:16]
