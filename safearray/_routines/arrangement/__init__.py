"""Functions that describe, view, move or overwrite values without computing new ones."""

from safearray._routines.arrangement import (  # noqa: F401
    bits,
    copies,
    joins,
    metadata,
    padding,
    selection,
    sets,
    shapes,
    sorting,
    splicing,
    taking,
    writes,
)
