"""The spelling of typed Python in Cython. That the result compiles, every build shows."""

import ast
from pathlib import Path
from textwrap import dedent

import pytest

import safearray as sa
from build_support.modules import MODULES
from build_support.translate import Module

SHAPES = """
    @final
    class Box:
        extent: Size
        inner: Box | None
        count: int

        def grown(self, by: Size = 1) -> Box:
            return self

    def volume(box: Box) -> Size:
        return box.extent

    def any_of(*boxes: Box) -> Box:
        return boxes[0]
"""


def translated(source):
    """The lines of the .pyx and the .pxd, for a module that may import `SHAPES` from `shapes`."""
    modules = {}
    for name, text in [("shapes", SHAPES), ("module", source)]:
        modules[name] = Module(name, '"""Docstring."""' + dedent(text), modules)
    return [list(map(str.strip, text.splitlines())) for text in modules["module"].translate()]


def test_every_statement_of_the_core_keeps_its_line():
    """Tracebacks show the Python source at the line numbers of the Cython."""
    texts = {source: (Path(sa.__file__).parent / source).read_text("utf-8") for source in MODULES}
    modules, compared = {}, 0
    for source, text in texts.items():
        name = "safearray." + source.removesuffix(".py").replace("/", ".")
        modules[name] = Module(name, text, modules)
    for (source, text), module in zip(texts.items(), modules.values(), strict=True):
        lines = module.translate().pyx.splitlines()
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Return | ast.Raise) and lines[node.lineno - 1]:  # not inlined
                keyword = type(node).__name__.lower()
                assert lines[node.lineno - 1][node.col_offset :].startswith(keyword), source
                compared += 1
    assert compared > 5 * len(MODULES)


def test_a_long_header_and_text_beyond_ascii_shift_nothing():
    pyx, _ = translated("""
        def f(
            a: Size,
            b: bool,
        ) -> Size:
            é = "π"; n: Size | None = a
            return a
    """)
    assert pyx[1] == "cpdef Size f(Size a, bint b"
    assert pyx[4:7] == ["):", 'é = "π"; n: object = a', "return a"]


def test_a_class_becomes_an_extension_type_with_its_annotations_as_fields():
    pyx, pxd = translated(SHAPES)
    assert "cdef class Box:" in pyx
    fields = ["cdef public Size extent", "cdef public Box inner", "cdef public object count"]
    assert set(fields) <= set(pxd)
    assert "cpdef Box grown(self, Size by=*)" in pxd
    assert "cpdef Box grown(self, Size by=1):" in pyx


@pytest.mark.parametrize("header", ["@dataclass\nclass A:", "class A(NamedTuple):"])
def test_other_classes_stay_as_they_are(header):
    pyx, pxd = translated(f"\n{header}\n    x: Size\n")
    assert pyx[1:] == [*header.splitlines(), "x: Size"]
    assert not any("class" in line for line in pxd)


@pytest.mark.parametrize(
    ("annotation", "c_type"),
    [
        ("int", "object"),  # which must stay unbounded
        ("Size", "Size"),
        ("Size | None", "object"),
        ("bool | None", "object"),
        ("list[int] | None", "list"),
        ("Box | None", "Box"),
        ("Box | int", "object"),
        ("Sequence[Box]", "object"),
    ],
)
def test_annotations_become_c_types(annotation, c_type):
    _, pxd = translated(f"\nfrom shapes import Box\ndef _f(x: {annotation}) -> None: pass\n")
    assert f"cdef object _f({c_type} x)" in pxd


@pytest.mark.parametrize(
    "function",
    [
        "def f(*x: Size) -> None: pass",
        "def f(*, x: Size) -> None: pass",
        "def f(x: Size, /) -> None: pass",
        "def f(x: Size) -> None: yield x",
        "def f(x: Size) -> None: return lambda: x",
        "def f(x: Size) -> None: return any(y for y in x)",
        "@cache\ndef f(x: Size) -> None: pass",
    ],
)
def test_a_function_that_needs_pythons_calls_keeps_them(function):
    pyx, pxd = translated(f"\n{function}\n")
    assert pyx[-1].startswith("def f(")
    assert not any(" f(" in line for line in pxd)


def test_only_what_c_can_reach_is_imported_in_c():
    pyx, pxd = translated("\nfrom shapes import Box, any_of, volume\n")
    imports = [line for line in pxd if line.startswith("from shapes")]
    assert imports == ["from shapes cimport Box", "from shapes cimport volume"]
    assert pyx[1].startswith("from shapes import any_of;")


def test_a_public_variable_can_be_patched_unless_it_is_final():
    _, pxd = translated("\nOPEN = 1\nFIXED: Final[Size] = 2\n_private = 3\n")
    variables = [line for line in pxd if line.startswith("cdef")]
    assert variables == ["cdef Size FIXED", "cdef object _private"]
