"""Imports point down only, and optional libraries load only when used."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import safearray as sa

PACKAGE = Path(sa.__file__).parent
# Lowest first. Packages on one line may not import each other; all else is above them.
LAYERS = [["_status"], ["_ir"], ["_backends"], ["_core"], ["_routines"]]
RANKS = {name: rank for rank, names in enumerate(LAYERS) for name in names}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", RANKS)
def test_imports_point_down(layer):
    paths = list((PACKAGE / layer).rglob("*.py"))
    names = {name for path in paths for name in imports(path) if name.startswith("safearray.")}
    used = {name.split(".")[1] for name in names} - {layer}
    assert paths
    assert {name for name in used if RANKS.get(name, len(LAYERS)) >= RANKS[layer]} == set()


def test_backends_never_see_a_register():
    for path in (PACKAGE / "_backends").rglob("*.py"):
        assert not any(name.endswith(".Register") for name in imports(path)), path


def test_importing_safearray_loads_no_optional_library():
    optional = {"cupy", "cuda", "dask", "ml_dtypes", "scipy", "sklearn", "torch", "xarray"}
    script = "import safearray, sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=PACKAGE.parent, text=True)
    assert "safearray" in loaded.split()
    assert optional.isdisjoint(loaded.split())
