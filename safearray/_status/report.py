"""Faults as text, as an HTML table and as plain data."""

import dataclasses
import html
import itertools
import linecache
from collections.abc import Iterator, Sequence
from typing import Any

from safearray._status.fault import Fault

_COLUMNS = ("Fault", "Operation", "Count", "First at", "Shape", "Place", "Source", "Message")


def source_line(fault: Fault) -> str:
    if fault.filename == "<string>":  # shared by every `eval`, and by the command of `python -c`
        return ""
    return linecache.getline(fault.filename, fault.lineno).strip()


def text_lines(faults: Sequence[Fault]) -> Iterator[str]:
    """Each run of faults from one line of source is followed by that line."""
    for _, group in itertools.groupby(faults, lambda fault: (fault.filename, fault.lineno)):
        run = list(group)
        yield from map(str, run)
        if source := source_line(run[0]):
            yield f"    {source}"


def html_table(faults: Sequence[Fault], caption: str) -> str:
    def row(tag: str, cells: Sequence[object]) -> str:
        return f"<tr>{''.join(f'<{tag}>{html.escape(str(cell))}</{tag}>' for cell in cells)}</tr>"

    rows = [row("td", _cells(fault)) for fault in faults]
    # The classes keep a notebook's MathJax from reading dollar signs as mathematics.
    return (
        f'<table class="tex2jax_ignore mathjax_ignore"><caption>{html.escape(caption)}</caption>'
        f"<thead>{row('th', _COLUMNS)}</thead><tbody>{''.join(rows)}</tbody></table>"
    )


def _cells(fault: Fault) -> tuple[object, ...]:
    first = fault.index if fault.chunk is None else f"{fault.index} of chunk {fault.chunk}"
    place = f"{fault.filename}:{fault.lineno}"
    what = fault.kind.name, fault.op, fault.count
    return (*what, first, fault.shape, place, source_line(fault), fault.message)


def as_plain_data(fault: Fault) -> dict[str, Any]:
    names = (field.name for field in dataclasses.fields(fault) if field.repr)
    values = {name: getattr(fault, name) for name in names}
    plain = {name: list(v) if isinstance(v, tuple) else v for name, v in values.items()}
    return {**plain, "kind": fault.kind.name, "source": source_line(fault)}
