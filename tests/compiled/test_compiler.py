"""The build keeps no extension whose source has changed."""

import os

import pytest

pytest.importorskip("setuptools")

from build_support import compiler
from tests.compiled.test_loader import needs_build


@needs_build
def test_a_changed_header_is_compiled_whatever_its_time(tmp_path, monkeypatch):
    monkeypatch.setattr(compiler, "_WORK", tmp_path / "work")
    source, header = tmp_path / "probe.c", tmp_path / "probe.h"
    source.write_text('#include "probe.h"\n')
    for word in "earlier", "later":
        header.write_text(f'const char *word = "the {word} header";\n')
        os.utime(header, (0, 0))
        compiler._compile_c("probe", [source], str(tmp_path / "out"), [], [header])
        (library,) = (tmp_path / "out").iterdir()
        assert f"the {word} header".encode() in library.read_bytes()
