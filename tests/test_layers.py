"""Imports point down only, nothing hides a cycle, and optional libraries load only when used."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import safearray as sa

PACKAGE = Path(sa.__file__).parent
PUBLIC = ["__init__", "__main__", "_api", "dask", "fft", "linalg", "random", "special"]
# Lowest first. Those on one line may not import each other, unless they are public.
LAYERS = [
    ["_loader", "_native"],
    ["_status"],
    ["_ir"],
    ["_ops", "_backends"],
    ["_core"],
    ["_pickle"],
    ["_routines"],
    ["_interop"],
    ["_fuse"],
    ["_array"],
    ["_namespace"],
    ["_runner"],
    PUBLIC,
]
RANKS = {name: rank for rank, names in enumerate(LAYERS) for name in names}
SOURCES = {path.relative_to(PACKAGE).as_posix(): path for path in sorted(PACKAGE.rglob("*.py"))}


def layer_of(source):
    return source.split("/")[0].removesuffix(".py")


def nodes_of(source):
    return list(ast.walk(ast.parse(SOURCES[source].read_text(encoding="utf-8"))))


def imports(source):
    """Those inside functions too, and any string that names one of our modules."""
    for node in nodes_of(source):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, source
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Constant) and re.fullmatch(
            r"safearray\._[\w.]+", str(node.value)
        ):
            yield node.value


def layers_used(source):
    parts = (name.split(".") for name in imports(source))
    names = {[*each, "__init__"][1] for each in parts if each[0] == "safearray"}
    return {name if name in RANKS else "__init__" for name in names} - {layer_of(source)}


def test_every_source_is_in_a_layer():
    assert set(map(layer_of, SOURCES)) == set(RANKS)


@pytest.mark.parametrize("layer", RANKS)
def test_imports_point_down(layer):
    used = {(s, other) for s in SOURCES if layer_of(s) == layer for other in layers_used(s)}
    allowed = PUBLIC if layer in PUBLIC else []
    assert {(s, o) for s, o in used if RANKS[o] >= RANKS[layer] and o not in allowed} == set()


def test_backends_know_nothing_of_each_other():
    for own, other in ("cpu", "cuda"), ("cuda", "cpu"):
        sources = [source for source in SOURCES if source.startswith(f"_backends/{own}/")]
        assert sources
        assert [name for s in sources for name in imports(s) if f"_backends.{other}" in name] == []


def test_only_device_selection_names_a_backends_class():
    def names_one(source):
        return any(re.search(r"_backends\.(cpu\.backend|cuda)\b", n) for n in imports(source))

    above = [source for source in SOURCES if layer_of(source) != "_backends"]
    assert list(filter(names_one, above)) == ["_core/devices.py"]


def test_only_device_selection_asks_whether_a_backend_is_the_cpu():
    asking = re.compile(r"\bis (not )?(devices\.)?CPU\b")
    found = [source for source, path in SOURCES.items() if asking.search(path.read_text("utf-8"))]
    assert found == ["_core/bind.py", "_core/creation.py", "_core/hosted.py"]


def test_nothing_below_interop_knows_dask():
    def code_names(source):
        for node in nodes_of(source):
            yield from (getattr(node, field, None) for field in ("id", "attr", "name", "module"))
            if isinstance(node, ast.Constant) and str(node.value).split(".")[0].isidentifier():
                yield node.value

    below = [source for source in SOURCES if RANKS[layer_of(source)] < RANKS["_interop"]]
    dask = re.compile("dask|distributed", re.I)
    assert [(s, n) for s in below for n in code_names(s) if dask.match(str(n))] == []


def test_no_module_sets_an_attribute_of_what_it_imports():
    def injections(source):
        body = ast.parse(SOURCES[source].read_text(encoding="utf-8")).body
        imported = {
            a.asname or a.name for n in body if isinstance(n, ast.ImportFrom) for a in n.names
        }
        for node in nodes_of(source):
            is_store = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
            if is_store and ast.unparse(node.value) in imported:
                yield source, ast.unparse(node)

    assert [found for source in SOURCES for found in injections(source)] == []


def test_importing_safearray_loads_no_optional_library():
    optional = {"cupy", "cuda", "dask", "ml_dtypes", "scipy", "sklearn", "torch", "xarray"}
    script = "import safearray, sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=PACKAGE.parent, text=True)
    assert "safearray" in loaded.split()
    assert optional.union(["Cython", "cython"]).isdisjoint(loaded.split())
